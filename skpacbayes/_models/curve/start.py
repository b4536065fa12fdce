"""What is learned from a set of rows before a curve is sampled: noise, prior and modes.

The posterior and the anchor both begin here, each with its own rows. Nothing here is random.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skpacbayes._core.gaussian import LowRankGaussian
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import Units, WorkingLoss
from skpacbayes._models.curve.descent import Descent, Squares, distinct_modes, local_factors
from skpacbayes._models.curve.function import Curve, x_of
from skpacbayes._models.curve.prior import CurvePrior, prior_at_fit
from skpacbayes._models.curve.search import find_optima, least_squares
from skpacbayes._models.curve.twins import TwinRegion, find_twins, nearest_twin_region
from skpacbayes._models.linear.scaling import unit_scaling
from skpacbayes._models.linear.start import Screening, Start, at_scale, student_widening
from skpacbayes._models.settings import Settings
from skpacbayes._types import Array

_SEARCH_ROWS, _SEARCH_ROWS_PER_PARAMETER = 400, 30
_N_STEPS, _LAST_STEPS = 40, 300
_MOST_OPTIMA = 24
_UNDETERMINED = 0.85  # of the prior's spread, if the data leave so much
_PULL, _N_PULLS = 0.1, 4  # nats for a factor of e, and rounds in which that pull is renewed
_UNNOTICED = 1.0  # variances of the noise
_LOADING = 0.2
_TANGENT_PRIOR = 10.0  # posterior sds
_FAR = 30.0  # sds of the noise, beyond which a built-in loss other than the squared one is straight
_SMOOTHING = 0.02  # sds of the noise, over which a loss's slope is read


@dataclass(frozen=True)
class CurveStart:
    """`squares` is the trusted rows' least squares, weighted by the inverse variance of the noise.

    `tangent` is the start of the linear model that touches the curve at the first of the `modes`,
    in coordinates in which the posterior is round. It sets the risk, γ and the noise. `factor` is
    the root of the curvature there. The parameters marked `undetermined` keep much of their prior.
    """

    rows: Rows
    squares: Squares
    prior: CurvePrior
    modes: Descent
    factor: Array
    region: TwinRegion
    undetermined: Array
    tangent: Start
    has_default_prior: bool

    @property
    def noise(self) -> float:
        return self.tangent.scaling.y_scale

    def sharpened(self, factor: float) -> Squares:
        """Return the least squares of a posterior whose γ is `factor` times the Bayes-like one."""
        return replace(self.squares, weights=factor * self.squares.weights)


def search_sample(rows: Rows, curve: Curve) -> Array:
    """Return the positions of the rows on which optima are searched for."""
    return rows.sample(max(_SEARCH_ROWS, _SEARCH_ROWS_PER_PARAMETER * len(curve.p0)))


def curve_start(
    screening: Screening, curve: Curve, settings: Settings, placed: CurvePrior | None, hints: Array
) -> CurveStart:
    """Search from `p0`, from `hints` and far around. With no `placed` prior, one is adapted."""
    rows, outliers = screening.rows, screening.outliers
    whole = least_squares(curve, x_of(rows), rows.y, np.ones(len(rows)))
    sample = search_sample(rows, curve)
    if placed is not None:
        hints = np.vstack([hints, placed.loc.clip(curve.lower, curve.upper)])
    if screening.responses is not None:
        hints = np.vstack([hints, screening.responses.predictor.params])
    weights = rows.weights * ~outliers
    squares = replace(whole, weights=weights / weights[~outliers].mean())
    optima = _optima(squares, sample[~outliers[sample]], hints)

    dof = int(np.sum(~outliers)) - len(curve.p0)
    noise = math.sqrt(optima.costs[0] / dof) if dof > 0 else float(rows.y.std()) or 1.0
    noise = max(noise, squares.least_noise)
    widening = student_widening(max(dof, 1))
    residuals = rows.y - optima.fitted[0]
    loss = WorkingLoss(settings.loss, noise, 1.0)
    per_weight = (
        settings.loss.gamma_per_row(at_scale(residuals[~outliers], noise), noise) / widening**2
    )
    trusted = ~outliers if settings.is_robust else np.ones(len(rows), dtype=bool)
    squares = replace(squares, weights=rows.weights * trusted / (noise * widening) ** 2)

    if placed is None:
        prior, region, starts = _default_prior(settings, squares, optima)
    else:  # a prior of the user's means what it says, so each twin has its share
        prior, region = placed, TwinRegion(curve.p0, np.empty((0, len(curve.p0))))
        starts = np.vstack([find_twins(squares, optima)[:_MOST_OPTIMA], optima.params])
    if not loss.traits.quadratic:
        if loss.traits.formula:  # a far row pulls the same from nearer, and hides no small gain
            squares = squares.toward(optima.fitted[0] + residuals.clip(-_FAR * noise, _FAR * noise))
        squares = replace(
            squares, weigh=partial(_by_loss, loss, per_weight * rows.weights * trusted)
        )
    modes, factors = _modes(squares, prior, region, starts)

    undetermined = _undetermined(factors[0], prior, modes.params[0])
    slopes = squares.slopes(modes.params[:1], modes.fitted[:1])[0][0]
    X = np.linalg.solve(factors[0].T, slopes).T * math.sqrt(squares.weights.sum())
    zeros, sd = np.zeros(len(curve.p0)), 1 / (noise * math.sqrt(squares.weights.sum()))
    straightened = replace(rows.with_columns(X), y=rows.y - modes.fitted[0])
    tangent = Start(
        **vars(replace(screening, rows=straightened)),
        settings=settings,
        scaling=unit_scaling(len(zeros), Units(0.0, noise), fit_intercept=False),
        loss=loss,
        theta=zeros,
        prior_scale=1.0,
        gamma_per_weight=per_weight,
        n_fitted=len(curve.p0),
        fixed_prior=LowRankGaussian.independent(zeros, zeros + _TANGENT_PRIOR * sd),
    )
    squares = replace(
        squares, loc=prior.loc, precision=prior.precision(modes.params[0]), weigh=None
    )
    if not loss.traits.quadratic:
        squares = squares.toward(modes.fitted[0])  # so that least squares, too, is least there
    return CurveStart(
        rows,
        squares,
        prior,
        modes,
        factors[0],
        region,
        undetermined,
        tangent,
        placed is None,
    )


def _optima(squares: Squares, sample: Array, hints: Array) -> Descent:
    """Search on the sample, and finish on all the rows, where the curve must be finite."""
    found = find_optima(squares.on(sample), hints).params[:_MOST_OPTIMA]
    if not np.isfinite(squares.curve.values(squares.x, found[0])).all():
        found = find_optima(squares, hints).params[:_MOST_OPTIMA]
    ends = squares.descend(found, _LAST_STEPS, margin=1.0)
    return ends.take(np.argsort(ends.costs, kind="stable")[: np.isfinite(ends.costs).sum()])


def _default_prior(
    settings: Settings, squares: Squares, optima: Descent
) -> tuple[CurvePrior, TwinRegion, Array]:
    """Place the prior on the best fit's twin nearest to `p0`. Return also the optima it admits."""

    def around(best: Descent) -> tuple[CurvePrior, Array]:
        prior = prior_at_fit(settings.prior, squares, best)
        return prior, local_factors(_unsheared(squares), best, prior.precision(best.params))[0]

    prior, factor = around(optima.take(slice(1)))
    # Optima along a flat ridge give one curve, but are no twins.
    is_flat = _undetermined(factor, prior, optima.params[0]).any()
    twins = find_twins(squares, _drawn_back(squares, optima.take(slice(1))) if is_flat else optima)
    if not np.array_equal(twins[0], optima.params[0]):
        fitted = squares.curve.values(squares.x, twins[:1])
        prior, factor = around(Descent(twins[:1], fitted, optima.costs[:1]))
    region = nearest_twin_region(twins, squares.amplitudes, factor)
    return prior, region, np.vstack([twins[:1], optima.params[region.admits(optima.params)]])


def _drawn_back(squares: Squares, best: Descent) -> Descent:
    """Return from far out on a flat ridge toward `p0`, as far as the data hardly notice.

    A curve that never levels off has its optimum at infinity, which is no place for a prior.
    """
    curve, misfit = squares.curve, np.square(squares.y - best.fitted[0]) @ squares.weights
    for _ in range(_N_PULLS):
        precision = _PULL / (np.square(curve.units) + np.square(best.params[0] - curve.p0))
        nearer = replace(squares, loc=curve.p0, precision=precision).descend(best.params, _N_STEPS)
        if not np.square(squares.y - nearer.fitted[0]) @ squares.weights < misfit + _UNNOTICED:
            break
        best = nearer
    return best


def _modes(
    squares: Squares, prior: CurvePrior, region: TwinRegion, starts: Array
) -> tuple[Descent, Array]:
    """Let the prior, and any other loss than the squared one, move the optima."""
    for _ in range(2):
        squares = replace(squares, loc=prior.loc, precision=prior.precision(starts[0]))
        ends = squares.descend(starts, _N_STEPS)
        starts = ends.params
    misfits = ends.costs - np.square(ends.params - prior.loc) @ squares.precision
    factors = local_factors(_unsheared(squares), ends, prior.precision(ends.params))
    heights = prior.log_density(ends.params) + prior.log_stretch(ends.params)
    heights[~region.admits(ends.params)] = -np.inf
    kept = distinct_modes(ends, factors, heights - misfits / 2)
    return ends.take(kept), factors[kept]


def _by_loss(
    loss: WorkingLoss, gammas: Array, residuals: Array, starts: Array
) -> tuple[Array, Array]:
    """Return twice the loss in nats, and the weights of iteratively reweighted least squares."""
    sizes = (residuals / loss.y_scale).clip(-1e100, 1e100)
    far = np.copysign(np.abs(sizes).clip(_SMOOTHING), sizes)
    weights = (loss(1.01 * far) - loss(0.99 * far)) / (0.02 * far * far)
    gammas = gammas * loss.unit
    return 2 * loss(sizes) @ gammas, gammas * np.fmax(weights, 0) / loss.y_scale**2


def _unsheared(squares: Squares) -> Squares:
    return replace(squares, amplitudes=squares.amplitudes[:0])


def _undetermined(factor: Array, prior: CurvePrior, params: Array) -> Array:
    """Mark the parameters that take part in a direction which the data leave to the prior."""
    root = np.linalg.inv(factor) * np.sqrt(prior.precision(params))[:, None]
    directions, sds, _ = np.linalg.svd(root)
    return np.linalg.norm(directions[:, sds > _UNDETERMINED], axis=1) > _LOADING

"""What is learned from a set of rows before a curve is sampled: suspects, noise, prior and modes.

The posterior and the anchor both begin here, each with its own rows. Nothing here is random.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._fitting.curve.prior import adapted_prior
from skpacbayes._fitting.settings import Settings
from skpacbayes._fitting.start import Start, at_scale, student_widening
from skpacbayes._models.curve.descent import Descent, Squares
from skpacbayes._models.curve.function import Curve, x_of
from skpacbayes._models.curve.modes import distinct_modes, local_factors
from skpacbayes._models.curve.prior import CurvePrior
from skpacbayes._models.curve.search import find_optima, least_squares
from skpacbayes._models.curve.twins import Fence, fence_off, find_twins
from skpacbayes._models.linear.scaling import Scaling
from skpacbayes._robust.curve import curve_suspects, trimmed_optimum
from skpacbayes._types import Array
from skpacbayes.losses import RegressionLoss

_SEARCH_ROWS, _SEARCH_ROWS_PER_PARAMETER = 400, 30
_N_STEPS, _LAST_STEPS = 40, 300
_MOST_OPTIMA = 24
_UNDETERMINED = 0.85  # of the prior's spread, if the data leave so much
_PULL, _N_PULLS = 0.1, 4  # nats for a factor of e, and rounds in which that pull is renewed
_UNNOTICED = 1.0  # variances of the noise
_LOADING = 0.2
_FAR = 30.0  # sds of the noise, beyond which a built-in loss other than the squared one is straight
_SMOOTHING = 0.02  # sds of the noise, over which a loss's slope is read


@dataclass(frozen=True)
class CurveSettings:
    """The user's choices. With no `placed` prior, that of `shared` is scaled to the start."""

    curve: Curve
    shared: Settings
    placed: CurvePrior | None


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
    fence: Fence
    undetermined: Array
    tangent: Start
    has_default_prior: bool

    @property
    def noise(self) -> float:
        return self.tangent.scaling.y_scale

    def sharpened(self, factor: float) -> Squares:
        """Return the least squares of a posterior whose γ is `factor` times the Bayes-like one."""
        return replace(self.squares, weights=factor * self.squares.weights)


def find_curve_start(rows: Rows, settings: CurveSettings, hints: Array) -> CurveStart:
    """Search from `p0`, from `hints` and far around. Every row must have a positive weight."""
    curve, shared = settings.curve, settings.shared
    whole = least_squares(curve, x_of(rows), rows.y, np.ones(len(rows)))
    sample = rows.sample(max(_SEARCH_ROWS, _SEARCH_ROWS_PER_PARAMETER * len(curve.p0)))
    outliers = np.zeros(len(rows), dtype=bool)
    if settings.placed is not None:
        hints = np.vstack([hints, settings.placed.loc.clip(curve.lower, curve.upper)])
    if shared.looks_for_outliers:
        outliers, params = _suspects(rows, whole, sample)
        hints = np.vstack([hints, params])
    weights = rows.weights * ~outliers
    squares = replace(whole, weights=weights / weights[~outliers].mean())
    optima = _optima(squares, sample[~outliers[sample]], hints)

    dof = int(np.sum(~outliers)) - len(curve.p0)
    noise = math.sqrt(optima.costs[0] / dof) if dof > 0 else float(rows.y.std()) or 1.0
    noise = max(noise, squares.least_noise)
    widening = student_widening(max(dof, 1))
    scaling, residuals = _tangent_scaling(len(curve.p0), noise), rows.y - optima.fitted[0]
    loss = WorkingLoss(shared.loss, noise, 1.0)
    assert isinstance(shared.loss, RegressionLoss)
    per_weight = (
        shared.loss.gamma_per_row(at_scale(residuals[~outliers], noise), noise) / widening**2
    )
    trusted = ~outliers if shared.is_robust else np.ones(len(rows), dtype=bool)
    squares = replace(squares, weights=rows.weights * trusted / (noise * widening) ** 2)

    if settings.placed is None:
        prior, fence, starts = _default_prior(shared, squares, optima)
    else:  # a prior of the user's means what it says, so each twin has its share
        prior, fence = settings.placed, Fence(curve.p0, np.empty((0, len(curve.p0))))
        starts = np.vstack([find_twins(squares, optima)[:_MOST_OPTIMA], optima.params])
    if not loss.traits.quadratic:
        if loss.traits.formula:  # a far row pulls the same from nearer, and hides no small gain
            squares = squares.toward(optima.fitted[0] + residuals.clip(-_FAR * noise, _FAR * noise))
        squares = replace(
            squares, weigh=partial(_by_loss, loss, per_weight * rows.weights * trusted)
        )
    modes, factors = _modes(squares, prior, fence, starts)

    undetermined = _undetermined(factors[0], prior, modes.params[0])
    slopes = squares.slopes(modes.params[:1], modes.fitted[:1])[0][0]
    X = np.linalg.solve(factors[0].T, slopes).T * math.sqrt(squares.weights.sum())
    none = np.zeros(len(rows), dtype=bool)
    tangent = Start(
        settings=shared,
        rows=replace(rows, X=X, index=np.arange(len(rows)), y=rows.y - modes.fitted[0]),
        outliers=outliers,
        far=none,
        screened=none,
        scaling=scaling,
        loss=loss,
        theta=np.zeros(len(curve.p0)),
        prior_scale=1.0,
        gamma_per_weight=per_weight,
        n_fitted=len(curve.p0),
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
        fence,
        undetermined,
        tangent,
        settings.placed is None,
    )


def _suspects(rows: Rows, squares: Squares, sample: Array) -> tuple[Array, Array]:
    params, is_noise = trimmed_optimum(squares.on(sample))
    sizes = np.abs(squares.y - squares.curve.values(squares.x, params))
    if not np.isfinite(sizes).all():
        params, is_noise = trimmed_optimum(squares)
        return curve_suspects(rows, squares, params, is_noise)
    return curve_suspects(rows, squares, params, sizes <= sizes[sample[is_noise]].max())


def _optima(squares: Squares, sample: Array, hints: Array) -> Descent:
    """Search on the sample, and finish on all the rows, where the curve must be finite."""
    found = find_optima(squares.on(sample), hints).params[:_MOST_OPTIMA]
    if not np.isfinite(squares.curve.values(squares.x, found[0])).all():
        found = find_optima(squares, hints).params[:_MOST_OPTIMA]
    ends = squares.descend(found, _LAST_STEPS, margin=1.0)
    return ends.take(np.argsort(ends.costs, kind="stable")[: np.isfinite(ends.costs).sum()])


def _default_prior(
    settings: Settings, squares: Squares, optima: Descent
) -> tuple[CurvePrior, Fence, Array]:
    """Place the prior on the best fit's twin nearest to `p0`. Return also the optima it admits."""

    def around(best: Descent) -> tuple[CurvePrior, Array]:
        prior = adapted_prior(settings.prior, squares, best)
        return prior, local_factors(_unsheared(squares), best, prior.precision(best.params))[0]

    prior, factor = around(optima.take(slice(1)))
    # Optima along a flat ridge give one curve, but are no twins.
    is_flat = _undetermined(factor, prior, optima.params[0]).any()
    twins = find_twins(squares, _drawn_back(squares, optima.take(slice(1))) if is_flat else optima)
    if not np.array_equal(twins[0], optima.params[0]):
        fitted = squares.curve.values(squares.x, twins[:1])
        prior, factor = around(Descent(twins[:1], fitted, optima.costs[:1]))
    fence = fence_off(twins, squares.amplitudes, factor)
    return prior, fence, np.vstack([twins[:1], optima.params[fence.admits(optima.params)]])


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
    squares: Squares, prior: CurvePrior, fence: Fence, starts: Array
) -> tuple[Descent, Array]:
    """Let the prior, and any other loss than the squared one, move the optima."""
    for _ in range(2):
        squares = replace(squares, loc=prior.loc, precision=prior.precision(starts[0]))
        ends = squares.descend(starts, _N_STEPS)
        starts = ends.params
    misfits = ends.costs - np.square(ends.params - prior.loc) @ squares.precision
    factors = local_factors(_unsheared(squares), ends, prior.precision(ends.params))
    heights = prior.log_density(ends.params) + prior.log_stretch(ends.params)
    heights[~fence.admits(ends.params)] = -np.inf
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


def _tangent_scaling(n_params: int, noise: float) -> Scaling:
    zeros = np.zeros(n_params)
    return Scaling(zeros, zeros + 1, 0.0, noise, zeros > 0, fit_intercept=False, n_outputs=1)

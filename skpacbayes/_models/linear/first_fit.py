"""The first fit of any family: Newton steps, while the evidence chooses the prior's scale."""

import math
from dataclasses import replace

import numpy as np

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._families.noise import LEAST_SCALE
from skpacbayes._families.real import Real
from skpacbayes._models.linear.design import Design, make_design
from skpacbayes._models.linear.newton import fit_gaussian, newton_step
from skpacbayes._models.linear.placed_prior import adapted_prior, excess_of_columns
from skpacbayes._models.linear.ridge import FirstFit, fit_ridge
from skpacbayes._models.linear.scaling import Scaling, unit_scaling
from skpacbayes._models.linear.surrogate import Surrogate
from skpacbayes._traits import traits
from skpacbayes._types import Array

_MOST_ROUNDS, _MOST_STEPS = 8, 15
_SETTLED_SCALES = np.array([0.25, 0.01])  # changes in the logs of the prior's scale and the noise's
_SETTLED_STEP = 0.05  # the relative length of a step that changes the scale too little to matter
# The evidence can have two modes, and columns such as a year and its square need the far end.
# On a coarser grid, a scale that creeps upward would stall between two points.
_LOG_SCALES = np.linspace(-3, 4, 281) * math.log(10)
# A scale below 1 is charged its logarithm, as in ridge: the evidence alone would shrink one or two
# weak coefficients to exactly 0, and their intervals with them.
_CHARGE = np.minimum(_LOG_SCALES, 0) - 1e-3 * np.abs(_LOG_SCALES)
# Separable classes ask for ever steeper fits. The search ends where the scores' sd reaches this
# many log odds, and most probabilities are near 0 or 1 already. The scale is then at least 1. That
# floor sets in as a power of the sd, so that the scale does not jump when one pair falls short.
_STEEPEST, _ONSET = 7.0, 6
# Grid points that the scale may fall by in one step. Expanded around a steep fit, the loss looks
# flat, and a much smaller scale would seem to cost nothing.
_MOST_FALL = 4
_SAMPLE, _SAMPLE_PER_COLUMN = 2**13, 10  # rows of a class that are enough to show the scale


def first_fit(design: Design, near: FirstFit | None = None, top: float = math.inf) -> FirstFit:
    """Fit the family's `first_loss`. `near` is an earlier fit in the same scaling.

    The prior's scale is at most `top`. With no dispersion, only that scale is found if there are
    several outputs or more columns than rows, and the prior then stands in for the posterior.
    """
    family = design.rows.family
    if not family.has_dispersion:
        return _fit_in_nats(design, top)
    return (
        fit_ridge(design, top)
        if traits(family.first_loss).quadratic
        else _fit_quasi(design, near, top)
    )


def _fit_quasi(design: Design, near: FirstFit | None, top: float) -> FirstFit:
    """Alternate the fit with ridge on its working responses, which gives Pearson's dispersion.

    A smoothed fit would move with the dispersion, and where events are few the two would run away.
    """
    rows, scaling = design.rows, design.scaling
    surrogate = Surrogate(design, WorkingLoss(rows.family.first_loss), is_smoothed=False)
    blind = _blind_scale(design)
    fit: Gaussian | Array = np.zeros(design.width) if near is None else near.posterior
    prior_scale, scale = (1.0, blind) if near is None else (near.prior_scale, near.scale)
    for _ in range(_MOST_ROUNDS):
        gamma = rows.weights.sum() / (2 * scale**2)
        fit = fit_gaussian(surrogate, adapted_prior(scaling, prior_scale), gamma, fit)
        ridge = _working_ridge(design, fit.mean, top)
        # Zeros can be fitted exactly, so only the other rows vouch for a small dispersion.
        spare = max(rows.family.n_inner(rows) - ridge.n_fitted, 0.0)
        floored = max(ridge.scale, blind * 0.5 ** (spare / 2))
        changes = np.log([ridge.prior_scale / prior_scale, floored / scale])
        prior_scale, scale = ridge.prior_scale, floored
        if np.all(np.abs(changes) < _SETTLED_SCALES):
            break
    assert isinstance(fit, Gaussian)
    return replace(ridge, posterior=fit, scale=scale)


def _working_ridge(design: Design, theta: Array, top: float) -> FirstFit:
    """Fit the responses as they look from `theta`, where the link is taken to be straight."""
    responses, information = design.linearised(design.scores(theta))
    weights = design.rows.weights * information[:, 0]
    typical = float(weights.mean())
    working = replace(design.rows, y=responses[:, 0], weights=weights / typical, family=Real())
    ridge = fit_ridge(make_design(working, replace(design.scaling, y_center=0.0)), top)
    return replace(ridge, scale=ridge.scale * math.sqrt(typical / design.rows.weights.mean()))


def _blind_scale(design: Design) -> float:
    """Return the root of the dispersion about one rate for all rows."""
    rows = design.rows
    center = rows.family.units(rows, center=True).center
    scores = np.full((len(rows), 1), center - design.scaling.y_center)
    responses, information = design.linearised(scores)
    if not rows.y.any():
        return math.sqrt(2 * information.sum())  # the half event that the centre assumes
    dispersion = np.average((information * np.square(responses - scores))[:, 0], 0, rows.weights)
    return math.sqrt(max(dispersion, information.mean() * max(LEAST_SCALE**2, 0.5 ** len(rows))))


def _fit_in_nats(design: Design, top: float) -> FirstFit:
    """Search the scales after each step, at that step's curvature, pooled over the contrasts."""
    rows, scaling = design.rows, design.scaling
    found = rows.family.contrasts(rows, max(_SAMPLE, _SAMPLE_PER_COLUMN * scaling.width))
    if not found or scaling.constant.all():
        return FirstFit(adapted_prior(scaling, 1.0), 1.0, 1.0, 0.0, len(rows))
    contrasts = [_Contrast(some, intercept, scaling) for some, intercept in found]
    # The k(k - 1)/2 pairs of k classes hold only k - 1 independent contrasts.
    share = 4 / (1 + math.sqrt(1 + 8 * len(contrasts)))
    best, end = 0, np.searchsorted(_LOG_SCALES, math.log(top), "right")
    for _ in range(_MOST_STEPS):
        evidence, lowest = sum(each.evidence() for each in contrasts), max(best - _MOST_FALL, 0)
        best = lowest + int(np.argmax((share * evidence + _CHARGE)[lowest:end]))
        moves, lengths, steepness = np.transpose([each.step(best) for each in contrasts])
        steepness *= rows.n_classes > 0
        if steepness.min() > _STEEPEST or moves.sum() <= _SETTLED_STEP**2 * lengths.sum():
            break
    # With far more columns than rows, a small scale would leave the classes to the intercept.
    least = max(excess_of_columns(len(rows), scaling), least_scale(steepness))
    scale, first = max(math.exp(_LOG_SCALES[best]), least), contrasts[0]
    is_whole = scaling.n_outputs == 1 and not first.is_rotated
    posterior = first.fit if is_whole else adapted_prior(scaling, scale)
    dof = max(len(rows) - first.n_fitted, 0.0)
    return FirstFit(posterior, 1.0, scale, first.n_fitted, dof, steepness)


def least_scale(steepness: Array | float) -> float:
    """Return the floor on the prior's scale, given the sd of each contrast's scores."""
    return float(np.mean(np.minimum(steepness / _STEEPEST, 1.0) ** _ONSET))


class _Contrast:
    """A problem of one output, on its way to the mode. Of several outputs, it fits a difference."""

    def __init__(self, rows: Rows, intercept: float, scaling: Scaling) -> None:
        self._widening = math.sqrt(min(scaling.n_outputs, 2))
        design = make_design(rows, replace(scaling, n_outputs=1))
        self.is_rotated, self.n_fitted = design.is_wide, 0.0
        if self.is_rotated:  # into as many columns as there are rows
            columns = design.dense()[:, : len(scaling.x_scale)]
            sizes, directions = np.linalg.eigh(columns @ columns.T)
            plain = unit_scaling(
                len(rows), scaling.score_units, fit_intercept=scaling.fit_intercept
            )
            design = make_design(rows.with_columns(directions * np.sqrt(sizes.clip(0))), plain)
        self._surrogate = Surrogate(design, WorkingLoss(rows.family.first_loss))
        self._is_slope, self._total = design.scaling.is_slope, float(rows.weights.sum())
        first = design.scaling.by_parameter(0 * design.scaling.x_scale, intercept, 0.0)
        self.fit = self._prior(0.0).at(first)

    def _prior(self, log_scale: float) -> Gaussian:
        prior = adapted_prior(self._surrogate.design.scaling, math.exp(log_scale))
        return prior.widened(self._widening)

    def evidence(self) -> Array:
        """Return the log evidence of each scale, with the loss expanded around the present fit."""
        value, slopes, curvature = self._surrogate.expand(self.fit.mean)
        if len(curvature) < len(self.fit.mean):
            curvature = curvature.T @ curvature
        self._expansion, gram = (value, slopes, curvature), self._total * curvature
        cross = gram @ self.fit.mean - self._total * self._surrogate.design.pull_back(slopes)
        # The intercept and the extra parameters come last, and are integrated out.
        n = int(self._is_slope.sum())
        own = gram[n:, n:] + np.diag(1 / self._prior(0.0).variances[n:])
        links = np.linalg.solve(own, gram[n:, :n])
        sizes, directions = np.linalg.eigh(gram[:n, :n] - gram[:n, n:] @ links)
        pulls = np.square((cross[:n] - cross[n:] @ links) @ directions)
        variances = np.exp(2 * _LOG_SCALES)[:, None] * self._widening**2
        self._gains = gains = sizes.clip(0) * variances
        return 0.5 * np.sum(pulls * variances / (1 + gains) - np.log1p(gains), axis=1)

    def step(self, choice: int) -> tuple[float, float, float]:
        """Move toward the mode under one of the scales.

        Return the squared lengths of the step and of the coefficients, and the scores' sd.
        """
        surrogate, earlier, prior = self._surrogate, self.fit.mean, self._prior(_LOG_SCALES[choice])
        self.fit = newton_step(surrogate, self._expansion, prior, self._total, earlier)[0]
        self.n_fitted = len(earlier) - float(np.sum(1 / (1 + self._gains[choice])))
        # Half way, since more uncertainty means more curvature, and so less uncertainty.
        surrogate.smooth_toward(self.fit, 0.5)
        scores, shares = surrogate.design.scores(self.fit.mean)[:, 0], surrogate.weights
        steepness = math.sqrt(shares @ np.square(scores - shares @ scores))
        move, length = np.square([self.fit.mean - earlier, self.fit.mean]) @ self._is_slope
        return move, length, steepness

"""The first fit under a log link: ridge on the working responses, until its scales settle."""

import math
from dataclasses import replace

import numpy as np

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._families.noise import LEAST_SCALE
from skpacbayes._families.real import Real
from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._models.linear.conditioning import curvature_of
from skpacbayes._models.linear.design import Design, make_design
from skpacbayes._models.linear.placed_prior import adapted_prior
from skpacbayes._models.linear.ridge import Ridge, fit_ridge
from skpacbayes._models.linear.surrogate import Surrogate
from skpacbayes._models.linear.variational import fit_gaussian
from skpacbayes._models.linear.working import working_responses
from skpacbayes._types import Array

_MOST_ROUNDS = 8
_LEAST_CURVATURE = 0.05  # of the expected one; above a power of 2 a row's own can be negative
_SETTLED = np.array([0.25, 0.01])  # changes in the logs of the prior's scale and the noise's


def fit_log_link(design: Design, near: Ridge | None = None) -> Ridge:
    """Return the fit of a `Positive` family. Its `scale` is the root of Pearson's dispersion.

    `near` is an earlier fit in the same scaling, from which this one sets out.
    """
    rows, scaling = design.rows, design.scaling
    surrogate = _Unsmoothed(design, WorkingLoss(rows.family.plugin), rows.weights)
    blind = _blind_scale(design)
    fit: Gaussian | Array = np.zeros(design.width) if near is None else near.posterior
    prior_scale, scale = (1.0, blind) if near is None else (near.prior_scale, near.scale)
    for _ in range(_MOST_ROUNDS):
        gamma = rows.weights.sum() / (2 * scale**2)
        fit = fit_gaussian(surrogate, adapted_prior(scaling, prior_scale), gamma, fit)
        ridge = _working_ridge(design, fit.mean)
        # Zeros can be fitted exactly, so only the other rows vouch for a small dispersion.
        spare = max(np.count_nonzero(rows.y) - ridge.n_fitted, 0.0)
        floored = max(ridge.scale, blind * 0.5 ** (spare / 2))
        changes = np.log([ridge.prior_scale / prior_scale, floored / scale])
        prior_scale, scale = ridge.prior_scale, floored
        if np.all(np.abs(changes) < _SETTLED):
            break
    assert isinstance(fit, Gaussian)
    return replace(ridge, posterior=fit, scale=scale)


class _Unsmoothed(Surrogate):
    """The mean deviance itself, so that a fit is at the mode.

    A smoothed fit moves with the dispersion, and where events are few the two would run away.
    """

    def smooth_toward(self, gaussian: Gaussian, pace: float) -> None:
        pass

    def value(self, theta: Array) -> float:
        return float(self.weights @ self.loss(self.design.residuals(theta)))

    def expand(self, theta: Array) -> tuple[float, Array, Array]:
        scores, power = self.design.scores(theta), self.design.rows.family.power
        responses, information = working_responses(self.design, scores)
        misses, weights = responses - scores, 2 * information * self.weights[:, None]
        curvatures = weights * np.maximum(1 + (power - 1) * misses, _LEAST_CURVATURE)
        return self.value(theta), -weights * misses, curvature_of(self.design, curvatures[:, 0])


def _working_ridge(design: Design, theta: Array) -> Ridge:
    """Fit the responses as they look from `theta`, where the link is taken to be straight."""
    responses, information = working_responses(design, design.scores(theta))
    weights = design.rows.weights * information[:, 0]
    typical = float(weights.mean())
    working = replace(design.rows, y=responses[:, 0], weights=weights / typical, family=Real())
    ridge = fit_ridge(make_design(working, replace(design.scaling, y_center=0.0)))
    return replace(ridge, scale=ridge.scale * math.sqrt(typical / design.rows.weights.mean()))


def _blind_scale(design: Design) -> float:
    """Return the root of the dispersion about one rate for all rows."""
    rows = design.rows
    center = rows.family.scaling(rows.y, rows.weights, center=True, offset=rows.offset)[0]
    scores = np.full((len(rows), 1), center - design.scaling.y_center)
    responses, information = working_responses(design, scores)
    if not rows.y.any():
        return math.sqrt(2 * information.sum())  # the half event that the centre assumes
    dispersion = np.average((information * np.square(responses - scores))[:, 0], 0, rows.weights)
    return math.sqrt(max(dispersion, information.mean() * max(LEAST_SCALE**2, 0.5 ** len(rows))))

"""The first fit of a regression: ridge under N(0, I), with its residual scale."""

import math
from dataclasses import dataclass

import numpy as np

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._models.linear.conditioning import condition, curvature_of
from skpacbayes._models.linear.design import Design
from skpacbayes._models.linear.placed_prior import standard_prior

# Relative to the spread of y. An exact fit would have infinite γ, and below this scale a Gram
# matrix with collinear columns no longer resolves the prior.
LEAST_SCALE = 1e-5
_MOST_STEPS = 6


@dataclass(frozen=True)
class Ridge:
    """`scale` is the noise, in standardised units, that `posterior` assumes."""

    posterior: Gaussian
    scale: float
    dof: float


def guarded_scale(sum_of_squares: float, dof: float) -> float:
    """Return the residual scale, held away from 0 while there are few degrees of freedom.

    The guard is a made-up residual that fades as fast as the chance of an accidental exact fit,
    so precise data keep their precision.
    """
    guard = 0.5**dof
    return max(math.sqrt((sum_of_squares + guard) / (dof + 2 * guard)), LEAST_SCALE)


def fit_ridge(design: Design) -> Ridge:
    """Alternate the ridge fit, whose penalty is the noise variance, with that variance."""
    # Weights count as repeats, but small ones do not take degrees of freedom away.
    weights = design.rows.weights / min(design.rows.weights.mean(), 1.0)
    prior = standard_prior(design.scaling)
    curvature = curvature_of(design, weights)
    theta, residuals, scale = prior.mean, design.targets, 1.0
    for _ in range(_MOST_STEPS):
        posterior = condition(prior, curvature, scale**-2)
        # A step from the last fit, not a fresh solution: it also removes that fit's rounding.
        pull = design.pull_back((weights * residuals)[:, None]) / scale**2
        theta = theta + posterior.solve(pull - theta)
        residuals = design.residuals(theta)
        dof = max(weights.sum() - design.width + posterior.variances.sum(), 0.0)
        squares = float(weights @ np.square(residuals))
        # A fit that uses up most of the rows follows their noise, and its own residuals cannot
        # show that. The generalised cross-validation error can, and half of it sets a floor.
        unseen = min(squares * weights.sum() / max(dof, 1e-9) ** 2, 2.0)
        assumed, scale = scale, max(guarded_scale(squares, dof), math.sqrt(unseen / 2))
        if abs(math.log(scale / assumed)) < 0.002:
            break
    return Ridge(posterior.at(theta), assumed, dof)

"""The first fit under the squared error: ridge, with its own prior scale and noise."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._families.noise import LEAST_SCALE, guarded_scale
from skpacbayes._models.linear.conditioning import condition, curvature_of
from skpacbayes._models.linear.design import Design
from skpacbayes._models.linear.placed_prior import adapted_prior, excess_of_columns
from skpacbayes._types import Array

_WIDE_SPREAD = 2.0  # the least sd of the prior's scores, if the columns far outnumber the rows
_MOST_STEPS = 6
# Penalties for one row. The evidence can have two modes, so all of them are tried.
_PENALTIES = np.geomspace(1e-13, 1e4, 171)


@dataclass(frozen=True)
class FirstFit:
    """`scale` is the noise, in standardised units, that `posterior` assumes.

    The fit spends `n_fitted` effective parameters, and leaves `dof` degrees of freedom.
    """

    posterior: Gaussian
    scale: float
    prior_scale: float
    n_fitted: float
    dof: float
    steepness: Array | float = 0.0  # for classes, the sd of each contrast's scores


def fit_ridge(design: Design, top: float = math.inf) -> FirstFit:
    """Choose the prior's scale, at most `top`, then alternate the fit with its noise variance."""
    # Weights count as repeats, but small ones do not take degrees of freedom away.
    weights = design.rows.weights / min(design.rows.weights.mean(), 1.0)
    curvature = curvature_of(design, weights)
    prior_scale, scale = _likeliest_scales(design, weights, curvature)
    least = _WIDE_SPREAD * excess_of_columns(len(design), design.scaling) / math.sqrt(design.width)
    prior_scale = max(min(prior_scale, top), least)
    prior = adapted_prior(design.scaling, prior_scale)
    theta, residuals = prior.mean, design.targets
    for _ in range(_MOST_STEPS):
        posterior = condition(prior, curvature, scale**-2)
        # A step from the last fit, not a fresh solution: it also removes that fit's rounding.
        pull = design.pull_back((weights * residuals)[:, None]) / scale**2
        theta = theta + posterior.solve(pull - prior.gradient(theta))
        residuals = design.residuals(theta)
        n_fitted = design.width - float(np.sum(posterior.variances / prior.variances))
        dof = max(weights.sum() - n_fitted, 0.0)
        squares = float(weights @ np.square(residuals))
        # A fit that uses up most of the rows follows their noise, and its own residuals cannot
        # show that. The generalised cross-validation error can, and half of it sets a floor.
        unseen = min(squares * weights.sum() / max(dof, 1e-9) ** 2, 2.0)
        assumed, scale = scale, max(guarded_scale(squares, dof), math.sqrt(unseen / 2))
        if abs(math.log(scale / assumed)) < 0.002:
            break
    return FirstFit(posterior.at(theta), assumed, prior_scale, n_fitted, dof)


def _likeliest_scales(design: Design, weights: Array, curvature: Array) -> tuple[float, float]:
    """Return the scales of the coefficients and of the noise that have the largest evidence.

    The noise variance and the intercept are integrated out. A prior scale below 1 is charged its
    logarithm, which makes it flat there: the evidence alone would shrink one or two weak
    coefficients to exactly 0, and their intervals with them.
    """
    total, has_intercept = weights.sum(), design.scaling.fit_intercept
    targets = design.targets - has_intercept * (weights @ design.targets) / total
    if design.is_wide:
        rows, roots = curvature[:, : design.width - has_intercept], np.sqrt(weights)
        rows = rows - has_intercept * np.outer(roots, roots @ rows / total)
        sizes, directions = linalg.eigh(rows @ rows.T, driver="evd")
        pulls = np.square((roots * targets) @ directions) * sizes.clip(0)
    else:
        gram, cross = curvature, design.pull_back((weights * targets)[:, None])
        if has_intercept:
            gram, cross = (
                gram[:-1, :-1] - np.outer(gram[-1, :-1], gram[-1, :-1]) / total,
                cross[:-1],
            )
        sizes, directions = linalg.eigh(gram, driver="evd")
        pulls = np.square(cross @ directions)
    sizes, dof = sizes.clip(0), max(total - has_intercept, 1.0)
    penalties = _PENALTIES * max(total, sizes.max() / 20)
    left = weights @ np.square(targets) - np.sum(pulls / (sizes + penalties[:, None]), axis=1)
    noises = np.maximum(left / dof, LEAST_SCALE**2)
    log_scales = 0.5 * np.log(noises / penalties)
    fit = np.where(noises > LEAST_SCALE**2, 1.0, left.clip(0) / dof / LEAST_SCALE**2)
    evidence = -0.5 * (
        np.log1p(sizes / penalties[:, None]).sum(axis=1) + dof * (np.log(noises) + fit)
    )
    best = np.argmax(evidence + np.minimum(log_scales, 0) - 1e-3 * np.abs(log_scales))
    return math.exp(log_scales[best]), math.sqrt(noises[best])

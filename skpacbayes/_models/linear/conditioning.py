"""A Gaussian prior, conditioned on the curvature of a risk."""

import math
from dataclasses import replace

import numpy as np
from scipy import linalg

from skpacbayes._core.gaussian import MOST_CURVATURE, DenseGaussian, Gaussian, LowRankGaussian
from skpacbayes._models.linear.design import Design
from skpacbayes._types import Array

_JITTER = 2e-15  # per parameter, relative to the diagonal: just enough for Cholesky to succeed


def from_precision(mean: Array, precision: Array) -> DenseGaussian:
    """Return the Gaussian with this precision, which is overwritten."""
    precision.flat[:: len(mean) + 1] *= 1 + _JITTER * (len(mean) + 8)
    try:
        return DenseGaussian(mean, linalg.cholesky(precision, lower=True))
    except ValueError as error:  # not finite, or not positive definite
        raise ValueError(
            "The posterior is too sharp in some directions and too flat in others for float64. "
            "Bring gamma, temperature and prior_scale nearer to their defaults."
        ) from error


def curvature_of(design: Design, weights: Array) -> Array:
    """Return the Hessian Zᵀ diag(weights) Z in the form that `condition` takes."""
    if design.is_wide:
        return design.dense() * np.sqrt(weights)[:, None]
    return design.full_gram(weights)


def condition(prior: Gaussian, curvature: Array, strength: float) -> Gaussian:
    """Return `prior` with ``strength * Hessian`` added to its precision.

    A square `curvature` is the Hessian. One with fewer rows is a factor F of it, FᵀF.
    """
    if len(curvature) < len(prior.mean):
        if isinstance(prior, LowRankGaussian):
            return _condition_low_rank(prior, curvature * math.sqrt(strength))
        curvature = curvature.T @ curvature
    precision = strength * curvature
    if isinstance(prior, LowRankGaussian) and not prior.stretch.size:
        precision.flat[:: len(precision) + 1] += prior.scales**-2.0
    else:
        factor = prior.precision_factor()
        precision += factor.T @ factor
    return from_precision(prior.mean, precision)


def _condition_low_rank(prior: LowRankGaussian, factor: Array) -> LowRankGaussian:
    earlier = prior.basis * np.sqrt(np.maximum(prior.stretch**-2.0 - 1, 0))
    # QR makes the basis orthonormal whatever the rank; the density is exact only if it is.
    span, triangle = linalg.qr(np.hstack([earlier, (factor * prior.scales).T]), mode="economic")
    rotation, singular, _ = linalg.svd(triangle, full_matrices=False)
    stretch = (1 + np.minimum(np.square(singular), MOST_CURVATURE)) ** -0.5
    return replace(prior, basis=span @ rotation, stretch=stretch)


def score_variances(gaussian: Gaussian, design: Design) -> Array:
    """Return the variance of each row's score, for a single output."""
    parts, n_extras = design.parts(design.width), len(design.scaling.extras)
    if isinstance(gaussian, DenseGaussian):
        columns = np.ascontiguousarray(gaussian.root.T[: design.width])
        pulled = (design.dot(columns, part) for part in parts)
    else:
        pulled = (gaussian.pull(np.pad(design.dense(p), [(0, 0), (0, n_extras)])) for p in parts)
    return np.concatenate([np.einsum("ij,ij->i", rows, rows) for rows in pulled])

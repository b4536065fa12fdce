"""Gaussians with exact densities: proposals, anchors and local fits."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.special import gammaln

from skpacbayes._models.linear.design import Design
from skpacbayes._storage import stored
from skpacbayes._types import Array

_JITTER = 2e-15  # per parameter, relative to the diagonal: just enough for Cholesky to succeed
_MOST_CURVATURE = 1e20  # beyond this, 1 + (stretch - 1) loses the stretch


@dataclass(frozen=True)
class Gaussian(ABC):
    """The law of ``mean + z @ root``, z being a row of standard normals."""

    mean: Array

    @abstractmethod
    def spread(self, z: Array) -> Array:
        """Return z @ root."""

    @abstractmethod
    def pull(self, gradient: Array) -> Array:
        """Return gradient @ rootᵀ: a gradient in θ, as a gradient in z."""

    @abstractmethod
    def whiten(self, theta: Array) -> Array:
        """Return the z of `theta`."""

    @abstractmethod
    def precision_factor(self) -> Array:
        """Return F such that FᵀF is the precision."""

    @abstractmethod
    def score_variances(self, design: Design) -> Array:
        """Return the variance of each row's score, for a single output."""

    @abstractmethod
    def widened(self, factor: float) -> "Gaussian":
        """Return this Gaussian with its spread multiplied by `factor`."""

    @property
    @abstractmethod
    def variances(self) -> Array:
        """The marginal variances."""

    @property
    @abstractmethod
    def log_det(self) -> float:
        """The log determinant of the root."""

    @abstractmethod
    def gradient(self, theta: Array) -> Array:
        """Return the gradient of minus the log density."""

    def at(self, mean: Array) -> "Gaussian":
        """Return this Gaussian moved to `mean`. It shares whatever has been computed."""
        moved = replace(self, mean=mean)
        moved.__dict__.update({**self.__dict__, "mean": mean})
        return moved

    def color(self, z: Array) -> Array:
        return self.mean + self.spread(z)

    def solve(self, gradient: Array) -> Array:
        """Return the covariance times `gradient`."""
        return self.spread(self.pull(gradient))

    def log_density(self, theta: Array) -> Array:
        z = self.whiten(theta)
        distances = np.einsum("...j,...j->...", z, z)
        return standard_log_density(distances, len(self.mean), math.inf) - self.log_det

    def site(self, mean: Array, near: "Gaussian | None") -> "Gaussian":
        """Return the Gaussian that stands for this one when it serves as a prior: itself."""
        return self


@stored("dense_gaussian")
@dataclass(frozen=True)
class DenseGaussian(Gaussian):
    """`factor` is the lower Cholesky factor of the precision."""

    factor: Array

    @cached_property
    def root(self) -> Array:
        return linalg.lapack.dtrtri(self.factor, lower=1)[0]

    def spread(self, z: Array) -> Array:
        return z @ self.root

    def pull(self, gradient: Array) -> Array:
        return gradient @ self.root.T

    def whiten(self, theta: Array) -> Array:
        return (theta - self.mean) @ self.factor

    def gradient(self, theta: Array) -> Array:
        return self.whiten(theta) @ self.factor.T

    def precision_factor(self) -> Array:
        return self.factor.T

    def score_variances(self, design: Design) -> Array:
        columns = np.ascontiguousarray(self.root.T)
        products = (design.dot(columns, part) for part in design.parts(design.width))
        return np.concatenate([np.einsum("ij,ij->i", product, product) for product in products])

    def widened(self, factor: float) -> Gaussian:
        return replace(self, factor=self.factor / factor)

    def reshaped(self, covariance: Array) -> Gaussian:
        """Return the Gaussian that has this covariance in our whitened coordinates."""
        return replace(self, factor=self.factor @ np.linalg.cholesky(linalg.inv(covariance)))

    @property
    def variances(self) -> Array:
        return np.einsum("ij,ij->j", self.root, self.root)

    @cached_property
    def log_det(self) -> float:
        return -float(np.log(self.factor.diagonal()).sum())


@stored("low_rank_gaussian")
@dataclass(frozen=True)
class LowRankGaussian(Gaussian):
    """Independent with sd `scales`, but stretched by `stretch` along the orthonormal `basis`.

    With more parameters than rows, the data shrink only as many directions as there are rows.
    """

    scales: Array
    basis: Array
    stretch: Array

    @classmethod
    def independent(cls, mean: Array, scales: Array) -> "LowRankGaussian":
        return cls(mean, scales, np.empty((len(mean), 0)), np.empty(0))

    def _stretched(self, z: Array, power: int) -> Array:
        if not self.stretch.size:
            return z
        return z + ((z @ self.basis) * (self.stretch**power - 1)) @ self.basis.T

    def spread(self, z: Array) -> Array:
        return self._stretched(z, 1) * self.scales

    def pull(self, gradient: Array) -> Array:
        return self._stretched(gradient * self.scales, 1)

    def whiten(self, theta: Array) -> Array:
        return self._stretched((theta - self.mean) / self.scales, -1)

    def gradient(self, theta: Array) -> Array:
        return self._stretched((theta - self.mean) / self.scales, -2) / self.scales

    def precision_factor(self) -> Array:
        return self._stretched(np.diag(1 / self.scales), -1).T

    def score_variances(self, design: Design) -> Array:
        pulled = (self.pull(design.dense(part)) for part in design.parts(design.width))
        return np.concatenate([np.einsum("ij,ij->i", rows, rows) for rows in pulled])

    def widened(self, factor: float) -> Gaussian:
        return replace(self, scales=self.scales * factor)

    @property
    def variances(self) -> Array:
        shares = 1 + np.square(self.basis) @ (np.square(self.stretch) - 1)
        return np.square(self.scales) * np.maximum(shares, 1 / _MOST_CURVATURE)

    @cached_property
    def log_det(self) -> float:
        return float(np.log(self.scales).sum() + np.log(self.stretch).sum())


def standard_log_density(distances: Array, n_dimensions: int, df: float) -> Array:
    """Return the standard Student-t's log density (Gaussian for infinite `df`) at squared norms."""
    if math.isinf(df):
        return -0.5 * (distances + n_dimensions * math.log(2 * math.pi))
    power = (df + n_dimensions) / 2
    constant = gammaln(power) - gammaln(df / 2) - n_dimensions / 2 * math.log(df * math.pi)
    return constant - power * np.log1p(distances / df)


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
    stretch = (1 + np.minimum(np.square(singular), _MOST_CURVATURE)) ** -0.5
    return replace(prior, basis=span @ rotation, stretch=stretch)

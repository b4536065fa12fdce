"""Gaussians with exact densities: proposals, anchors and local fits."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.special import gammaln

from skpacbayes._storage import stored
from skpacbayes._types import Array

MOST_CURVATURE = 1e20  # beyond this, 1 + (stretch - 1) loses the stretch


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

    def widened(self, factor: float) -> Gaussian:
        return replace(self, scales=self.scales * factor)

    @property
    def variances(self) -> Array:
        shares = 1 + np.square(self.basis) @ (np.square(self.stretch) - 1)
        return np.square(self.scales) * np.maximum(shares, 1 / MOST_CURVATURE)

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

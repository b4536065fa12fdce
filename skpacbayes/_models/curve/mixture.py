"""A mixture of Gaussians with an exact density, drawn by a fixed map from standard normals."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from skpacbayes._threads import slices
from skpacbayes._types import Array

_TILE = 2**16


@dataclass(frozen=True)
class Mixture:
    """Component k has mass ``masses[k]``, and is standard in ``factors[k] @ (point - means[k])``.

    The factors are upper triangular. Each component is itself split into copies that are `widths`
    times as wide and take `shares` of its mass, which gives it heavy tails.
    """

    masses: Array
    means: Array
    factors: Array
    widths: tuple[float, ...] = (1.0,)
    shares: tuple[float, ...] = (1.0,)

    @cached_property
    def roots(self) -> Array:
        return np.linalg.inv(self.factors)

    @cached_property
    def _joint(self) -> Array:
        joint = np.outer(self.shares, self.masses)
        return joint / joint.sum()

    @cached_property
    def log_peaks(self) -> Array:
        """The log of each copy's mass times its density at its mean, (n_widths, n_components)."""
        log_dets = np.log(np.abs(np.einsum("kjj->kj", self.factors))).sum(axis=1)
        per_axis = np.log(self.widths)[:, None] + 0.5 * math.log(2 * math.pi)
        return np.log(self._joint) + log_dets - self.means.shape[1] * per_axis

    def place(self, normals: Array) -> Array:
        """Map standard normals to draws. The last column picks the copy, and the rest the point."""
        picked = np.searchsorted(np.cumsum(self._joint)[:-1], ndtr(normals[:, -1]))
        width, component = np.divmod(picked, len(self.masses))
        z = normals[:, :-1] * np.array(self.widths)[width, None]
        points = np.empty(z.shape)
        for k in np.unique(component):
            points[component == k] = self.means[k] + z[component == k] @ self.roots[k].T
        return points

    def whiten(self, points: Array) -> Array:
        """Return (n_components, n_parameters, n_points)."""
        return self.factors @ (np.ascontiguousarray(points.T) - self.means[..., None])

    def log_density(self, points: Array) -> Array:
        densities, spreads = np.empty(len(points)), 2 * np.square(self.widths)[:, None, None]
        for part in slices(len(points), _TILE // self.means.size):
            z = self.whiten(points[part])
            terms = self.log_peaks[..., None] - np.einsum("kji,kji->ki", z, z) / spreads
            terms = terms.reshape(-1, terms.shape[-1])
            top = terms.max(axis=0).clip(-1e300)
            # Clipped, since exp is slow where it underflows. What that adds is lost to rounding.
            densities[part] = top + np.log(np.exp((terms - top).clip(-60)).sum(axis=0))
        return densities

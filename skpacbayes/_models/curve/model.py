"""A curve behind the core's seam, in coordinates in which its posterior is nearly standard normal.

A `Chart` is a distribution q over the parameters, with an exact density, and a fixed map θ(u) that
takes standard normals u to draws from it. Any density p of the parameters is then the image of the
density φ(u)·p(θ(u))/q(θ(u)), which has the same mass. The prior and the anchor both gain that
factor, so it cancels in a certificate, and the sealed run never needs to know of bends or modes.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from skpacbayes._core.gaussian import standard_log_density
from skpacbayes._core.model import Model, Scorer
from skpacbayes._core.rows import Rows
from skpacbayes._models.curve.descent import Basis, Squares
from skpacbayes._models.curve.function import TILE, Curve, x_of
from skpacbayes._threads import slices
from skpacbayes._types import Array

_TILE = 2**16
_LEAST_TILE_ROWS = 256  # a function that takes one draw at a time needs long runs of rows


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


@dataclass(frozen=True)
class Shear:
    """A bijection that measures amplitudes from their best values given the other parameters.

    The unit is their conditional spread, so the weights of `squares` must be inverse variances. It
    is triangular, and its Jacobian is exact whether or not the amplitudes are really linear.
    """

    squares: Squares

    def to_params(self, points: Array) -> tuple[Array, Array]:
        """Return the parameters, and the log determinant of their Jacobian in the points."""
        positions, params = self.squares.amplitudes, points.copy()
        centers, roots, log_dets = self._frames(points)
        params[:, positions] = centers + (roots @ points[:, positions, None])[..., 0]
        return params, log_dets

    def to_points(self, params: Array) -> tuple[Array, Array]:
        """Invert `to_params`, and return the same determinant."""
        positions, points = self.squares.amplitudes, params.copy()
        centers, roots, log_dets = self._frames(params)
        gaps = (params[:, positions] - centers)[..., None]
        points[:, positions] = np.linalg.solve(roots, gaps)[..., 0]
        return points, log_dets

    def _frames(self, points: Array) -> tuple[Array, Array, Array]:
        squares, positions = self.squares, self.squares.amplitudes
        size = len(positions)
        centers, roots = np.zeros((len(points), size)), np.zeros((len(points), size, size))
        prior = squares.loc[positions], squares.precision[positions]
        step = 2 * TILE // (len(squares.y) * (size + 1))
        for part in slices(len(points) if size else 0, step):
            basis = Basis.at(squares.curve, squares.x, points[part], positions)
            centers[part], roots[part] = basis.solve(squares.y, squares.weights, *prior)
        total = centers.sum(axis=1) + roots.sum(axis=(1, 2))
        is_lost = ~np.isfinite(total) | (np.einsum("sjj->sj", roots) <= 0).any(axis=1)
        centers[is_lost], roots[is_lost] = 0.0, np.eye(size)
        return centers, roots, np.log(np.einsum("sjj->sj", roots)).sum(axis=1)


@dataclass(frozen=True)
class Chart:
    """The distribution of the parameters whose sheared points follow `mixture`."""

    shear: Shear
    mixture: Mixture

    def log_density(self, params: Array) -> Array:
        points, log_dets = self.shear.to_points(params)
        return self.mixture.log_density(points) - log_dets

    def place(self, normals: Array) -> tuple[Array, Array]:
        """Map (n_draws, n_params + 1) standard normals to draws, and give their log density."""
        points = self.mixture.place(normals)
        params, log_dets = self.shear.to_params(points)
        return params, self.mixture.log_density(points) - log_dets


@dataclass(frozen=True)
class CurveModel(Model):
    """Its coordinates are the normals of `chart`: one more than the curve has parameters."""

    curve: Curve
    chart: Chart
    _last: list[tuple[Array, Array, Array]] = field(default_factory=list, repr=False)

    def params(self, theta: Array) -> Array:
        return self._placed(theta)[0]

    def log_jacobians(self, theta: Array) -> Array:
        """Return what a log density of the parameters gains in these coordinates, at each draw."""
        return self._placed(theta)[1]

    def scorer(self, theta: Array, rows: Rows) -> Scorer:
        """A value that is not finite becomes infinity, which has the largest loss.

        No probe can show that a function keeps the draws of a batch apart. So unless the user has
        promised it, what is certified comes from one call for each draw.
        """
        params, curve = self.params(theta), replace(self.curve, broadcasts=self.curve.promised)

        def scores(part: slice) -> Array:
            values = curve.values(x_of(rows.take(part)), params)
            values[~np.isfinite(values)] = np.inf
            return np.ascontiguousarray(values.T)[:, None]

        least = 1 if curve.broadcasts else _LEAST_TILE_ROWS
        return Scorer(scores, max(4 * TILE // len(theta), least))

    def _placed(self, theta: Array) -> tuple[Array, Array]:
        """The prior, the risk and the anchor ask about the same draws in turn."""
        for known, params, gains in self._last[:1]:
            if np.array_equal(known, theta):
                return params, gains
        with np.errstate(all="ignore"):
            params, log_chart = self.chart.place(theta)
        squares = np.einsum("ij,ij->i", theta, theta)
        gains = standard_log_density(squares, theta.shape[1], math.inf) - log_chart
        self._last[:] = [(theta.copy(), params, gains)]
        return params, gains

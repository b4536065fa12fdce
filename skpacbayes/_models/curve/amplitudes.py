"""The parameters in which a curve is linear, such as heights and baselines.

Given the others, least squares has a closed form for them. That straightens the narrow, bent
valleys in which both an optimiser and a sampler would crawl.
"""

from dataclasses import dataclass

import numpy as np

from skpacbayes._models.curve.function import Curve
from skpacbayes._types import Array

_ROUNDING = 1e-10
_CANCELLED = 1e-14  # of the largest parameter
_JITTER = 1e-13  # on a unit diagonal, for each amplitude: equal columns stay solvable
_LARGEST = 1e140  # whose square can be summed


def find_amplitudes(curve: Curve, x: Array, probes: Array) -> Array:
    """Return the positions of parameters in which the curve is jointly linear at all `probes`."""
    found: list[int] = []
    others = np.roll(probes, 1, axis=0)
    for position in range(probes.shape[1]):
        trial = np.isin(np.arange(probes.shape[1]), [*found, position])
        ends = np.where(trial, others, probes)
        alone = np.where(np.arange(len(trial)) == position, others, probes)
        values = curve.values(x, np.stack([probes, (probes + ends) / 2, ends, alone]))
        is_finite = (np.abs(values) < _LARGEST).all(axis=(0, 2))
        first, middle, last, moved = values[:, is_finite]
        rounding = _ROUNDING * (np.abs(first) + np.abs(last)).max(axis=1)
        bends = np.abs(first + last - 2 * middle).max(axis=1)
        is_straight = bends <= rounding
        # In low + (high - low) / 1, a wild guess at low rounds away the digits of high.
        may_cancel = bends <= _CANCELLED * np.abs([probes, ends]).max(axis=(0, 2))[is_finite]
        is_linear = np.all(is_straight | may_cancel) and 2 * is_straight.sum() > len(bends)
        if is_linear and np.any(is_straight & (np.abs(moved - first).max(axis=1) > 1e4 * rounding)):
            found.append(position)
    return np.array(found, dtype=int)


@dataclass(frozen=True)
class Basis:
    """Curves as ``offset + (amplitudes - origin) @ columns``, one for each set of parameters.

    Where the function is not finite, `columns` and `offset` are zeros.
    """

    origin: Array
    offset: Array
    columns: Array

    @classmethod
    def at(cls, curve: Curve, x: Array, params: Array, positions: Array) -> "Basis":
        """The amplitudes in `params` are not read."""
        lower, upper, units = (each[positions] for each in (curve.lower, curve.upper, curve.units))
        origin = np.clip(0.0, lower, upper)
        steps = np.where(origin + units / 2 <= upper, units, -units) / 2
        values = curve.varied(x, params, positions, origin + np.vstack([0 * steps, np.diag(steps)]))
        values[~(np.abs(values).max(axis=(1, 2)) < _LARGEST)] = 0
        return cls(origin, values[:, 0], (values[:, 1:] - values[:, :1]) / steps[:, None])

    def solve(self, y: Array, weights: Array, loc: Array, precision: Array) -> tuple[Array, Array]:
        """Minimise Σ weights·residual² + Σ precision·(amplitude - loc)².

        Return the minimisers, and upper triangular roots of the inverse curvatures.
        """
        columns, eye = self.columns, np.eye(len(self.origin))
        weighted = columns * weights[..., None, :]
        gram = weighted @ columns.swapaxes(1, 2) + precision[..., None] * eye
        norms = np.sqrt(np.einsum("sjj->sj", gram)).clip(1 / _LARGEST)
        unit = gram / norms[:, None] / norms[..., None]
        unit[~np.isfinite(unit).all(axis=(1, 2))] = eye
        factor = np.linalg.cholesky(unit + _JITTER * len(eye) * eye)
        root = np.linalg.inv(factor.swapaxes(1, 2)) / norms[..., None]
        shift, residuals = np.zeros(norms.shape), y - self.offset
        for _ in range(2):  # the second pass removes the rounding of the first
            left = residuals - (shift[:, None] @ columns)[:, 0]
            pull = (weighted @ left[..., None])[..., 0] + precision * (loc - self.origin - shift)
            shift += (root @ (pull[:, None] @ root).swapaxes(1, 2))[..., 0]
        return self.origin + shift, root

"""A curve's optima as Gaussians."""

import numpy as np

from skpacbayes._models.curve.descent import Descent, Squares
from skpacbayes._types import Array

_SAME_MODE = 1.0  # posterior sds
_LEAST_MASS = -9.0  # nats below the heaviest mode
_MOST_MODES = 12


def local_factors(squares: Squares, optima: Descent, precisions: Array) -> Array:
    """Return upper triangular roots of the Gauss-Newton curvature, with the prior's `precisions`.

    The weights must be inverse variances. The factors are for sheared points, whose amplitudes
    are standard normal and leave the other parameters their marginal spread.
    """
    curve, (n_optima, n_params) = squares.curve, optima.params.shape
    slopes = squares.slopes(optima.params, optima.fitted)[0]
    # Against a bound, the density falls as fast as the data pull.
    pulls = (slopes @ ((squares.y - optima.fitted) * squares.weights)[..., None])[..., 0]
    is_held = (optima.params <= curve.lower) | (optima.params >= curve.upper)
    own = np.hypot(np.sqrt(precisions + is_held * pulls**2), 3 / (curve.upper - curve.lower))
    stacked = np.concatenate(
        [slopes * np.sqrt(squares.weights), own[..., None] * np.eye(n_params)], 2
    )
    others = np.setdiff1d(np.arange(n_params), squares.amplitudes)
    whole = triangle(stacked[:, np.append(squares.amplitudes, others)].swapaxes(1, 2))
    factors, first = np.tile(np.eye(n_params), (n_optima, 1, 1)), len(squares.amplitudes)
    factors[:, others[:, None], others] = whole[:, first:, first:]
    return factors


def triangle(matrices: Array) -> Array:
    """Return upper triangular R with RᵀR = MᵀM, without forming that product."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def distinct_modes(optima: Descent, factors: Array, heights: Array) -> Array:
    """Return the positions of the optima that hold mass and differ, the highest first."""
    masses = heights - np.log(np.abs(np.einsum("kjj->kj", factors))).sum(axis=1)
    order = np.argsort(-heights, kind="stable")
    kept = [int(order[0])]
    for k in order[1:][masses[order[1:]] > masses[order[0]] + _LEAST_MASS]:
        gaps = np.einsum("kij,kj->ki", factors[kept], optima.params[k] - optima.params[kept])
        if np.all(np.linalg.norm(gaps, axis=1) > _SAME_MODE):
            kept.append(int(k))
    return np.array(kept[:_MOST_MODES])

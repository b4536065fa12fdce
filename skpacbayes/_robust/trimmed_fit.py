"""A first guess at the clean rows of a regression: those near the best fit to half of them."""

import numpy as np

from skpacbayes._models.linear.design import Design
from skpacbayes._robust.leverage import NORMAL_MAD
from skpacbayes._types import Array

CORE = 2.2  # scales
_RANDOM_STARTS = 24
_RANDOM_START_WIDTH = 12  # wider random subsets are hardly ever clean
_PENALTY = 1e-3  # keeps collinear subsets solvable
_CORE_STEPS = 6


def least_trimmed_squares(design: Design) -> Array:
    """Return the fit that concentration steps reach from many starts, widened to its core."""
    n_rows, width = len(design), design.width
    n_half, targets = (n_rows + width + 1) // 2, design.targets

    def fit(members: Array) -> Array:
        grams = design.grams(members, slice(None)) + _PENALTY * np.eye(width)
        pulls = design.tdot(members * targets[:, None], slice(None))
        return np.linalg.solve(grams, pulls.T[..., None])[..., 0].T

    def smallest(sizes: Array, count: int) -> Array:
        return (sizes <= np.partition(sizes, count - 1, axis=0)[count - 1] * (1 + 1e-9)) * 1.0

    central = np.abs(targets - np.median(targets))[:, None]
    starts = [np.ones((n_rows, 1)), smallest(central, n_half)]
    if width <= _RANDOM_START_WIDTH:
        lots = np.random.default_rng(0).random((n_rows, _RANDOM_STARTS))
        starts.append(smallest(lots, width + 1))
    members = np.hstack(starts)
    for n_starts in (_RANDOM_STARTS, _RANDOM_STARTS, 4, 4, 2, 2, 1):
        theta = fit(members)
        squares = np.square(targets[:, None] - design.dot(theta, slice(None)))
        best = np.argsort(np.sort(squares, axis=0)[:n_half].sum(axis=0), kind="stable")[:n_starts]
        members = smallest(squares[:, best], n_half)
    theta, core = theta[:, best[0]], np.ones(n_rows, dtype=bool)
    for _ in range(_CORE_STEPS):
        sizes = np.abs(design.residuals(theta))
        scale = np.median(sizes[core]) / NORMAL_MAD * (1 + width / core.sum())
        core, earlier = sizes <= max(CORE * scale, np.median(sizes)), core
        theta = fit(1.0 * core[:, None])[:, 0]
        if np.mean(core != earlier) < 0.005:
            break
    return theta

"""Rows that stand apart from the others in X or in y alone, before any fit."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import median_abs_deviation
from sklearn.metrics.pairwise import euclidean_distances

from skpacbayes._core.rows import Rows
from skpacbayes._robust.apart import apart_limits
from skpacbayes._robust.codes import codes
from skpacbayes._robust.leverage import NORMAL_MAD, far_distances
from skpacbayes._types import Array

_TIED = 0.25  # a value that takes this share of the rows is a spike, and shows no spread
_CLUMP = 0.2  # of the usual distance to a row's neighbours


@dataclass(frozen=True)
class Outlying:
    """`far` rows are far out in X, perhaps in a long tail. A gap lies before those `apart`.

    `codes` numbers the code that each row holds, or is -1.
    """

    far: Array
    apart: Array
    codes: Array


def outlying_in_x(rows: Rows) -> Outlying:
    (held, in_category), (far, distances) = codes(rows), far_distances(rows)
    apart = far & values_apart(distances) if far.any() else far
    if 3 * np.count_nonzero(far | (held >= 0)) > 2 * len(rows):  # too few rows would be left
        held = np.full(len(rows), -1)
    return Outlying(far | (held >= 0), (apart & ~in_category) | (held >= 0), held)


def values_apart(values: Array) -> Array:
    """Return the mask of the entries of a vector that lie beyond a deep valley."""
    ordered, half, step = np.sort(values), len(values) // 2, spike_step(values)
    first = np.argmin(ordered[half:] - ordered[: len(values) - half])
    core = ordered[first : first + half + 1]  # the shortest half, however many lie far away
    if not np.ptp(core) and not step:
        return values != core[0]
    scale = max(np.ptp(core) / (2 * NORMAL_MAD), step)
    for _ in range(3):
        core = values[np.abs(values - np.median(core)) <= 3 * scale]
        scale = max(median_abs_deviation(core) / NORMAL_MAD, step) or scale
    gaps = values - np.median(core)
    low, high = apart_limits(gaps / scale, (len(values) - 1) // 2, 1, lambda _, is_deep: is_deep)
    return (gaps < low * scale) | (gaps > high * scale)


def spike_step(values: Array) -> float:
    """Return a short step from a spike to the other values, or 0 if there is no spike.

    A few values beside a spike cannot vouch for each other, and a minority that is tied far from
    the others is a code. Neither gives a step.
    """
    distinct, counts = np.unique(values, return_counts=True)
    others = values[values != distinct[counts.argmax()]]
    if not min(30, 0.1 * len(values)) < len(others) < (1 - _TIED) * len(values):
        return 0.0
    step, middle = np.quantile(np.abs(others - distinct[counts.argmax()]), [0.25, 0.5])
    is_code = 2 * len(others) > len(values) and middle > 4 * (middle - step) and len(distinct) > 10
    return 0.0 if is_code else float(step)


def in_clump(points: Array) -> Array:
    """Mark the points that are near copies of many others: they would outvote the rest."""
    distances = euclidean_distances(np.arcsinh(points), squared=True)  # far rows must not round
    rank = min(max(4, len(points) // 50), len(points) - 1)
    reach = np.partition(distances, rank, axis=1)[:, rank]
    return reach < _CLUMP**2 * np.median(reach)

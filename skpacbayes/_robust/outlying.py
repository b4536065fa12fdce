"""Rows that stand apart from the others in X or in y alone, before any fit."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import median_abs_deviation
from sklearn.metrics.pairwise import euclidean_distances

from skpacbayes._core.rows import Rows
from skpacbayes._robust.apart import apart_limits
from skpacbayes._robust.codes import codes
from skpacbayes._robust.leverage import NORMAL_MAD, far_distances, far_values
from skpacbayes._robust.pattern import is_predictable
from skpacbayes._types import Array

_TIED = 0.25  # a value that takes this share of the rows is a spike, and shows no spread
_GROSS = 8.0  # sds of the other values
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


def outlying_in_y(rows: Rows, among: Array, step: float) -> tuple[Array, Array]:
    """Return the rows of `among` whose y stands apart, and all rows whose y is far out.

    A second hump of y that is not very far, and that X predicts, is the signal itself.
    """
    apart, far = np.zeros(len(rows), dtype=bool), far_values(rows.y) & (step == 0)
    apart[among] = values_apart(rows.y[among])
    bulk = rows.y[among & ~apart]
    is_moderate = (
        apart.any() and np.median(np.abs(rows.y[apart] - bulk.mean())) < _GROSS * bulk.std()
    )
    if is_moderate and is_predictable(rows.take(among), apart[among]):
        return np.zeros_like(apart), far & ~among
    return apart, far


def _unrounded(values: Array) -> Array:
    """Spread tied values over their step, so that the space between whole numbers is no valley."""
    distinct, places, counts = np.unique(np.sort(values), return_index=True, return_counts=True)
    if len(distinct) < 5 or 2 * counts.max() > len(values):
        return values
    spread = np.empty(len(values))
    ranks = (np.arange(len(values)) - np.repeat(places, counts) + 0.5) / np.repeat(counts, counts)
    spread[np.argsort(values, kind="stable")] = ranks - 0.5
    return values + spread * np.quantile(np.diff(distinct), 0.25)


def values_apart(values: Array) -> Array:
    """Return the mask of the entries of a vector that lie beyond a deep valley."""
    step, values = spike_step(values), _unrounded(values)
    ordered, half = np.sort(values), len(values) // 2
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
    distances.partition(rank, axis=1)
    reach = distances[:, rank]
    return reach < _CLUMP**2 * np.median(reach)

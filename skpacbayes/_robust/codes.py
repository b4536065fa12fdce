"""Rows that share a value far out in one column, such as -999 for "missing"."""

import numpy as np
from scipy import sparse

from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.scaling import TILE
from skpacbayes._threads import slices
from skpacbayes._types import Array

_SAMPLE = 4096  # rows that the codes are learned on
_MOST_SHARE = 0.45
# A code lies this many sds of the column's other values from their mean, and beyond a gap of one.
_DISTANCE = 4.0
_TIGHTNESS = 0.3  # its own width, as a share of that gap
_PASSES = 2  # one code can hide a smaller one


def coded_rows(rows: Rows) -> Array:
    """Return the mask of rows that hold a code."""
    return codes(rows) >= 0


def codes(rows: Rows) -> Array:
    """Return a number for the code that each row holds, or -1.

    A dummy's 1 is no code, since the other values do not vary.
    """
    sample, limits = rows.take(rows.sample(_SAMPLE)).read(), []
    for part in slices(rows.n_columns, 4 * TILE // sample.shape[0]):
        values = sample[:, part].toarray() if sparse.issparse(sample) else sample[:, part]
        center, found = np.median(values, axis=0), np.full((2, values.shape[1]), np.inf)
        gaps = values - center
        for _ in range(_PASSES):
            ordered = np.sort(gaps, axis=0)
            found = np.minimum(found, [_upper_limit(-ordered[::-1]), _upper_limit(ordered)])
            gaps = np.where((gaps < -found[0]) | (gaps > found[1]), 0.0, gaps)
            if np.isinf(found).all():
                break
        limits.append(center + found * [[-1], [1]])
    low, high = np.hstack(limits)
    columns, held = np.flatnonzero(np.isfinite(low) | np.isfinite(high)), np.full(len(rows), -1)
    for part in slices(len(rows) * bool(len(columns)), 4 * TILE // rows.n_columns):
        values = rows.read(part)[:, columns]
        values = values.toarray() if sparse.issparse(values) else values
        beyond = np.hstack([values < low[columns], values > high[columns]])
        held[part] = np.where(beyond.any(axis=1), beyond.argmax(axis=1), -1)
    return held


def _upper_limit(ordered: Array) -> Array:
    """Return a point in the gap below each sorted column's top code, or infinity."""
    n = len(ordered)
    counts = np.arange(1, n)[:, None]
    means = np.cumsum(ordered[:-1], axis=0) / counts
    sds = np.sqrt((np.cumsum(np.square(ordered[:-1]), axis=0) / counts - means**2).clip(0))
    gaps = np.diff(ordered, axis=0)
    is_code = (
        (n - counts >= 2)
        & (n - counts <= _MOST_SHARE * n)
        & (ordered[:-1] > ordered[0])
        & (gaps > sds)
        & (ordered[1:] - means > _DISTANCE * sds)
        & (ordered[-1] - ordered[1:] < _TIGHTNESS * gaps)
    )
    return np.where(is_code, ordered[:-1] + gaps / 2, np.inf).min(axis=0, initial=np.inf)

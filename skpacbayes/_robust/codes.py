"""Rows that share a value far out in one column, such as -999 for "missing"."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.scaling import TILE
from skpacbayes._threads import slices
from skpacbayes._types import Array, Matrix

_SAMPLE = 4096  # rows that the codes are learned on
_MOST_SHARE = 0.45
# A code lies this many sds of the column's other values from their mean, and this share of the
# way there is empty.
_DISTANCE, _GAP = 4.0, 0.3
_TIGHTNESS = 0.3  # its own width, as a share of that gap
_GROSS_DISTANCE = 20.0  # no category lies as far
_PASSES = 2  # one code can hide a smaller one


def coded_rows(rows: Rows) -> Array:
    """Return the mask of rows that hold a code."""
    return codes(rows)[0] >= 0


def codes(rows: Rows) -> tuple[Array, Array]:
    """Return a number for the code that each row holds, or -1, and the rows of numeric categories.

    A dummy's 1 is no code, since the other values do not vary. Nor is a value whose rows differ
    from the rest in other columns too: a gap strikes at random, and a category does not.
    """
    found = _codes(rows, _DISTANCE)
    # Among many columns and few rows, moderate ones are found by chance in most rows.
    return found if np.mean(found[0] >= 0) < _MOST_SHARE else _codes(rows, _GROSS_DISTANCE)


def _codes(rows: Rows, distance: float) -> tuple[Array, Array]:
    sample, limits = rows.take(rows.sample(_SAMPLE)).read(), []
    for part in slices(rows.n_columns, 4 * TILE // sample.shape[0]):
        values = sample[:, part].toarray() if sparse.issparse(sample) else sample[:, part]
        center, found = np.median(values, axis=0), np.full((2, values.shape[1]), np.inf)
        gaps = values - center
        for _ in range(_PASSES):
            ordered = np.sort(gaps, axis=0)
            found = np.minimum(
                found, [_upper_limit(-ordered[::-1], distance), _upper_limit(ordered, distance)]
            )
            gaps = np.where((gaps < -found[0]) | (gaps > found[1]), 0.0, gaps)
            if np.isinf(found).all():
                break
        limits.append(center + found * [[-1], [1]])
    low, high = np.hstack(limits)
    columns, held = np.flatnonzero(np.isfinite(low) | np.isfinite(high)), np.full(len(rows), -1)
    is_category = np.array(
        [
            _is_category(sample, j, sign * limit[j], sign)
            for sign, limit in ((-1, low), (1, high))
            for j in columns.tolist()
        ],
        dtype=np.bool_,
    )
    in_category = np.zeros(len(rows), dtype=bool)
    for part in slices(len(rows) * bool(len(columns)), 4 * TILE // rows.n_columns):
        values = rows.read(part)[:, columns]
        values = values.toarray() if sparse.issparse(values) else values
        beyond = np.hstack([values < low[columns], values > high[columns]])
        in_category[part] = beyond[:, is_category].any(axis=1)
        beyond &= ~is_category
        held[part] = np.where(beyond.any(axis=1), beyond.argmax(axis=1), -1)
    return held, in_category


def _is_category(sample: Matrix, column: int, limit: float, sign: int) -> bool:
    values = sample[:, [column]]
    members = sign * (values.toarray() if sparse.issparse(values) else values)[:, 0] > limit
    if not members.any():
        return False
    rest = StandardScaler(with_mean=False).fit(sample[~members])
    distances = np.abs(sample[members].mean(axis=0) - rest.mean_) / rest.scale_
    return bool(distances.max() < _GROSS_DISTANCE) and differ_broadly(
        sample[members], sample[~members]
    )


def differ_broadly(members: Matrix, others: Matrix) -> bool:
    """Return whether rows differ from others in several columns, as another population does."""
    rest, some = StandardScaler(with_mean=False).fit(others), members[:256]
    z = ((some.toarray() if sparse.issparse(some) else some) - rest.mean_) / rest.scale_
    return bool(np.sum(np.abs(z.clip(-3, 3).mean(axis=0)) > 0.5 + 3 / np.sqrt(len(z))) > 2)


def _upper_limit(ordered: Array, distance: float) -> Array:
    """Return a point in the gap below each sorted column's top code, or infinity."""
    n = len(ordered)
    counts = np.arange(1, n)[:, None]
    means = np.cumsum(ordered[:-1], axis=0) / counts
    sds = np.sqrt((np.cumsum(np.square(ordered[:-1]), axis=0) / counts - means**2).clip(0))
    gaps = np.diff(ordered, axis=0)
    is_code = (
        (n - counts >= 2)
        & (n - counts <= _MOST_SHARE * n)
        & (np.mean(ordered == 0, axis=0) < 0.5)
        & (ordered[:-1] > ordered[0])
        & (gaps > _GAP * (ordered[1:] - means))
        & (ordered[1:] - means > distance * sds)
        & (ordered[-1] - ordered[1:] < _TIGHTNESS * gaps)
    )
    return np.where(is_code, ordered[:-1] + gaps / 2, np.inf).min(axis=0, initial=np.inf)

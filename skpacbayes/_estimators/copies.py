"""A warning for certified rows that are copies of anchor rows, and so not independent of them.

Independent rows coincide too, where columns take few values, and the certificate is then right.
So copies count only if the columns are fine enough to rule chance out. Id columns are left out.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from skpacbayes._types import Array
from skpacbayes._warnings import warn

_MANY = 0.1  # of the distinct certified rows, so that a common row, such as all zeros, counts once
_LEAST_COPIES = 10
_LEAST_LEVELS = 20  # a column with fewer values is discrete
_N_GLANCED = 2000  # rows on which to count them
_MOST_COLUMNS = 64  # read from a wide table
_NEARLY_ALL = 0.95
_SPARSE_GRID = 20  # a continuous column could hold this many times the values that it does
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses nothing


def warn_if_copied(X: Any, y: Array, anchor_rows: Array, certified_rows: Array) -> None:
    """`X` is as the user gave it, and `y` holds responses or class codes."""
    if min(len(anchor_rows), len(certified_rows)) < _LEAST_COPIES:
        return
    stride = len(y) // _N_GLANCED + 1
    fine: list[Array] = []
    coarse: list[Array] = []
    for column in (y, *(column for column in _columns(X) if not _is_id(column, stride))):
        is_fine = column.dtype != object and len(np.unique(column[::stride])) >= _LEAST_LEVELS
        (fine if is_fine else coarse).append(column)
    # Values heap on a lone column, as wages do, so it cannot rule chance out. It does clear most
    # tables, at the cost of one sort.
    if len(fine) < 2 or not _copied_share(_keys(fine[:1]), anchor_rows, certified_rows):
        return
    keys = _keys(fine + coarse)
    if not (share := _copied_share(keys, anchor_rows, certified_rows)):
        return
    distinct = np.unique(keys, return_index=True)[1]
    if _rules_out_chance([column[distinct] for column in fine]):
        warn(
            f"{share:.0%} of the distinct certified rows copy an anchor row, on continuous columns "
            "where chance cannot explain it. The certificate assumes independent rows, and may be "
            "far too low. If rows were repeated by oversampling or a join, fit on the rows from "
            "before that step, with class_weight or sample_weight for emphasis. If one subject "
            "gave several rows, pass each row's subject to fit as groups=. Keep rows that are "
            "separate observations and happen to be equal: dropping those voids it too."
        )


def _columns(X: Any) -> Iterator[Array]:
    if sparse.issparse(X):
        X = sparse.csr_array(X)
        fullest = np.argsort(-np.bincount(X.indices, minlength=X.shape[1]))[:_MOST_COLUMNS]
        # The product tells apart rows that differ elsewhere. Cut small, it counts as discrete.
        mixed = X @ np.random.default_rng(0).random(X.shape[1])
        yield from ((_keys([mixed]) >> np.uint64(bit)).astype(np.uint8) % 16 for bit in (8, 24, 40))
        for column in sparse.csr_array(X[:, fullest].T):
            if column.nnz >= X.shape[0] / 2:
                yield column.toarray().ravel()
        return
    if not hasattr(X, "shape"):
        X = np.asarray(X, dtype=object)
    if len(X.shape) != 2:
        return
    for position in range(0, X.shape[1], (X.shape[1] - 1) // _MOST_COLUMNS + 1):
        is_array = isinstance(X, np.ndarray)  # for which _safe_indexing is slow
        column = np.asarray(X[:, position] if is_array else _safe_indexing(X, position, axis=1))
        try:
            yield column if column.dtype.kind in "fiub" else column.astype(float)
        except (TypeError, ValueError):  # text
            yield column.astype(object)


def _is_id(column: Array, stride: int) -> bool:
    """Say whether whole numbers or text name each row, as they would even among copies."""
    glanced = column[::stride]
    if column.dtype.kind == "f" and not np.array_equal(glanced, np.round(glanced)):
        return False
    return all(len(_distinct(_keys([part]))) == len(part) for part in (glanced, column))


def _keys(columns: list[Array]) -> Array:
    """Hash each row to 64 bits."""
    keys = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        if column.dtype == object:
            column = np.fromiter(map(hash, map(str, column)), np.int64, len(column))
        keys ^= np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # adding 0 turns -0 into 0
        keys ^= keys >> np.uint64(32)
        keys *= _MIXER
    return keys


def _distinct(keys: Array) -> Array:
    keys = np.sort(keys)
    return keys[np.r_[True, keys[1:] != keys[:-1]]]


def _copied_share(keys: Array, anchor_rows: Array, certified_rows: Array) -> float:
    """Return the share of distinct certified rows that the anchor rows hold too, or 0 if few."""
    anchor, certified = _distinct(keys[anchor_rows]), _distinct(keys[certified_rows])
    count = len(np.intersect1d(anchor, certified, assume_unique=True))
    return count / len(certified) if count >= max(_LEAST_COPIES, _MANY * len(certified)) else 0.0


def _rules_out_chance(columns: list[Array]) -> bool:
    """Say whether distinct rows seldom agree even in part, so that none should agree in full."""
    enough = _NEARLY_ALL * len(columns[0])
    for column in columns:
        values = np.unique(column[np.isfinite(column)]).astype(float)
        if len(values) >= enough and np.ptp(values) > (
            _SPARSE_GRID * len(values) * np.diff(values).min()
        ):
            return True
    halves = columns[::2], columns[1::2]
    return all(len(half) > 1 and len(_distinct(_keys(half))) >= enough for half in halves)

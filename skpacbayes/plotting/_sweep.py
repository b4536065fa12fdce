"""Rows in which one column is set, in turn, to each of several of its own values.

Every value is copied from a cell of the table, so the column keeps its type: a category, a time
zone or an integer reaches the model as it did in `fit`.
"""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from skpacbayes._features.cells import (
    Cells,
    frame_or_array,
    label,
    looks_like_dates,
    named_columns,
    parse_dates,
    read_column,
)
from skpacbayes._types import Array

_TAIL = 0.005  # left out at each end, so that a wild value does not take up the whole axis
_GAP = "(missing)"
_N_LISTED = 20  # names in an error message


@dataclass(frozen=True)
class Sweep:
    """The column at `position` of `table` holds `values` in the rows `donors`.

    `n_left_out` counts the rare categories that were not taken.
    """

    table: Any
    position: int
    name: str
    values: Array
    donors: Array
    n_left_out: int = 0

    def rows(self, sample: Array, donors: Array) -> Any:
        """Return the rows `sample` once for each of `donors`, with that row's value set."""
        table, position = self.table, self.position
        rows = _safe_indexing(table, np.tile(sample, len(donors)))
        cells = _safe_indexing(table, position, axis=1)
        cells = _safe_indexing(cells, np.repeat(donors, len(sample)))
        if hasattr(rows, "iloc"):
            rows = rows.reset_index(drop=True)
            rows.isetitem(position, cells.reset_index(drop=True))
        elif hasattr(rows, "with_columns"):
            rows = rows.with_columns(cells)
        else:
            rows[:, position] = cells
        return rows


def plan_sweep(X: Any, feature: Any, n_points: int) -> Sweep:
    """Choose at most `n_points` values of the column that `feature` names."""
    if sparse.issparse(X):
        raise ValueError("X must be a frame or a dense array. A few thousand rows are enough.")
    if not hasattr(X, "columns") and np.ndim(X) == 1:
        X = X.to_frame() if hasattr(X, "to_frame") else np.asarray(X)[:, None]
    table = frame_or_array(X)
    columns = list(named_columns(table))
    position = _position(feature, [name for name, _ in columns])
    name, column = columns[position]
    cells = read_column(name, column)
    if cells.gaps.all():
        raise ValueError(f"Column {name!r} holds no values.")
    if cells.kind == "text" and looks_like_dates(cells):
        cells = parse_dates(cells)
    if cells.kind == "text":
        return Sweep(table, position, name, *_levels(cells, column, n_points))
    donors = _spread(cells, n_points)
    values = cells.values[donors]
    if cells.kind == "dates":
        values = np.round(1e3 * values).astype("datetime64[ms]")
        name += " (UTC)" * (cells.zones is not None)
    return Sweep(table, position, name, values, donors)


def _position(feature: Any, names: list[str]) -> int:
    if isinstance(feature, str) and names.count(feature) == 1:
        return names.index(feature)
    is_position = isinstance(feature, Integral) and not isinstance(feature, bool)
    if is_position and -len(names) <= feature < len(names):
        return int(feature) % len(names)
    raise ValueError(
        f"feature must be the position of one of the {len(names)} columns of X, or its name, such "
        f"as {names[:_N_LISTED]}; got {feature!r}."
    )


def _spread(cells: Cells, n_points: int) -> Array:
    """Return rows whose values rise, half of them evenly spaced and half at even quantiles."""
    given = np.flatnonzero(~cells.gaps)
    distinct, firsts = np.unique(cells.values[given], return_index=True)
    ends = [_TAIL, 1 - _TAIL]
    low, high = np.quantile(cells.given, ends, method="nearest")
    if len(distinct) <= n_points:
        return given[firsts]
    quantiles = np.quantile(cells.given, np.linspace(*ends, n_points // 2 + 2), method="nearest")
    wanted = np.append(np.linspace(low, high, n_points - n_points // 2), quantiles[1:-1])
    return given[firsts[np.unique(np.searchsorted(distinct, wanted))]]


def _levels(cells: Cells, column: Any, n_points: int) -> tuple[Array, Array, int]:
    """Return the commonest levels, in their declared order or else sorted, and a row of each."""
    levels, donors, counts = np.unique(cells.values, return_index=True, return_counts=True)
    declared = getattr(column.dtype, "categories", None)
    ranks = {label(level): rank for rank, level in enumerate([] if declared is None else declared)}
    commonest = np.argsort(-counts, kind="stable")[:n_points]
    kept = sorted(commonest, key=lambda k: (not levels[k], ranks.get(levels[k], 0), k))
    names = np.array([levels[k] or _GAP for k in kept], dtype=object)
    return names, donors[kept], len(levels) - len(kept)

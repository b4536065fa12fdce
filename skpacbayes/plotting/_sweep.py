"""Rows in which one column is set, in turn, to each of several of its own values.

Every value is copied from a cell of the table, so the column keeps its type: a category, a time
zone or an integer reaches the model as it did in `fit`.
"""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from skpacbayes._features.cells import (
    DAY,
    Cells,
    frame_or_array,
    looks_like_dates,
    named_columns,
    parse_dates,
    read_column,
)
from skpacbayes._features.frames import (
    column_names,
    declared_levels,
    is_frame,
    take_rows,
    with_columns,
)
from skpacbayes._features.spelling import label
from skpacbayes._types import Array

_TAIL = 0.005  # left out at each end, so that a wild value does not take up the whole axis
_GAP = "(missing)"
_N_LISTED = 20  # names in an error message


# Points further apart than an hour or a day would catch a daily or weekly cycle at random phases.
# Each is then an average over a whole number of these cycles: (spacing, length, name).
_CYCLES = ((DAY, 7 * DAY, "week"), (DAY / 24, DAY, "day"))


@dataclass(frozen=True)
class Sweep:
    """For each of `values`, the rows `sample` of `table` take the cells of the rows in `donors`.

    `donors` has shape (n_values, n_sampled), and the cells are in the column at `position`.
    """

    table: Any
    position: int
    sample: Array
    title: str
    values: Array
    donors: Array

    def rows(self, which: slice) -> Any:
        """Return the sampled rows once for each of these values."""
        donors = self.donors[which]
        _, column = list(named_columns(self.table))[self.position]
        rows = take_rows(self.table, np.tile(self.sample, len(donors)))
        return with_columns(rows, {self.position: take_rows(column, donors.ravel())})


def plan_sweep(X: Any, feature: Any, n_points: int, n_rows: int) -> Sweep:
    """Choose at most `n_points` values of the column that `feature` names, and `n_rows` rows."""
    if sparse.issparse(X):
        raise ValueError("X must be a frame or a dense array. A few thousand rows are enough.")
    own_name = None
    if not is_frame(X) and np.ndim(X) == 1:  # a curve's x
        own_name, X = next(iter(column_names(X)), None), np.asarray(X)[:, None]
    table = frame_or_array(X)
    columns = [(str(own_name or name), column) for name, column in named_columns(table)]
    position = _position(feature, [name for name, _ in columns])
    name, column = columns[position]
    cells = read_column(name, column)
    if cells.gaps.all():
        raise ValueError(f"Column {name!r} holds no values.")
    if cells.kind == "text" and looks_like_dates(cells):
        cells = parse_dates(cells)
    size = min(n_rows, len(table))
    sample = np.random.default_rng(0).choice(len(table), size, replace=False)
    if cells.kind == "text":
        values, donors, note = _levels(cells, column, n_points)
    elif cells.kind == "dates":
        values, donors, note = _dates(cells, n_points, size)
    else:
        donors, note = _spread(cells, n_points), ""
        values = cells.values[donors]
        if all(isinstance(cell, bool | np.bool_) for cell in np.asarray(column)[donors]):
            values = values.astype(bool).astype(str)
    donors = np.broadcast_to(donors.reshape(len(values), -1), (len(values), size))
    return Sweep(table, position, sample, name + note, values, donors)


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
    if len(distinct) <= n_points:
        return given[firsts]
    levels = np.linspace(_TAIL, 1 - _TAIL, n_points // 2 + 2)
    low, *quantiles, high = np.quantile(cells.given, levels, method="nearest")
    wanted = np.append(np.linspace(low, high, n_points - n_points // 2), quantiles)
    return given[firsts[np.unique(np.searchsorted(distinct, wanted))]]


def _dates(cells: Cells, n_points: int, size: int) -> tuple[Array, Array, str]:
    donors, note = _spread(cells, n_points)[:, None], " (UTC)" * (cells.zones is not None)
    first, last = cells.values[donors[[0, -1], 0]]
    spacing = (last - first) / n_points
    cycle = next(
        (each for each in _CYCLES if spacing > each[0] and last - first >= 2 * each[1]), None
    )
    if cycle is not None and len(np.unique(cells.given)) > n_points:
        count = math.ceil(spacing / cycle[1])
        donors = _windows(cells, first, last, count * cycle[1], size)
        note += f", averaged over each {f'{count} {cycle[2]}s' if count > 1 else cycle[2]}"
    seconds = cells.values[donors].mean(axis=1)
    return np.round(1e3 * seconds).astype("datetime64[ms]"), donors, note


def _windows(cells: Cells, first: float, last: float, width: float, size: int) -> Array:
    """Return `size` rows spread over each whole window that holds any, as (n_windows, size)."""
    order = np.argsort(cells.values)  # the gaps come last
    edges = np.searchsorted(cells.values[order], np.arange(first, last + 1, width))
    starts, counts = edges[:-1, None], np.diff(edges)[:, None]
    return order[(starts + counts * np.arange(size) // size)[counts[:, 0] > 0]]


def _levels(cells: Cells, column: Any, n_points: int) -> tuple[Array, Array, str]:
    """Return the commonest levels, in their declared order or else sorted, and a row of each."""
    levels, donors, counts = np.unique(cells.values, return_index=True, return_counts=True)
    ranks = {label(level): rank for rank, level in enumerate(declared_levels(column))}
    commonest = np.argsort(-counts, kind="stable")[:n_points]
    kept = sorted(commonest, key=lambda k: (not levels[k], ranks.get(levels[k], 0), k))
    names = np.array([levels[k] or _GAP for k in kept], dtype=object)
    note = f" (the commonest {len(kept)} of {len(levels):,} levels)" * (len(kept) < len(levels))
    return names, donors[kept], note

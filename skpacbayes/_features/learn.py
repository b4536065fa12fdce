"""The recipes for a `Table`. Each is handed the anchor rows, and can reach no others."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._features.cells import Cells
from skpacbayes._features.dictionary import by_relevance, learn_dictionary
from skpacbayes._features.encoders import Levels, learn, pooled
from skpacbayes._features.table import Table
from skpacbayes._models.linear.blocks import BlockFit, Layout
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._types import Array
from skpacbayes._warnings import warn

# Columns of a dictionary. A label says less than a number does, and its posterior costs more to
# sample, so a classifier gets fewer; several classes share a number of parameters.
_MOST_COLUMNS, _MOST_FOR_CLASSES, _MOST_PARAMETERS = 400, 240, 640
_MOST_WHEN_LONG, _ROWS_PER_COLUMN = 720, 8  # a long table can afford more, and gains from them
_COLUMNS_PER_ROW = 2.5  # of the anchor's, so that all rows usually outnumber the columns
_OWN_SHARE = 0.9  # of the room, if the table must be cut to fit
_SPARE_SHARE = 0.1  # of the room, for what may be appended beyond the projection
_NEVER_POOLED = 200  # levels; a table of many such columns is refused instead


def learn_table(columns: Sequence[Cells], is_named: bool, *, is_random: bool = True) -> Table:
    encoders = tuple(learn(cells, is_random=is_random) for cells in columns)
    return Table(encoders, is_named, (), None, {})


def projected_widths(table: Table, columns: Sequence[Cells], rows: Rows, share: float) -> Array:
    """Return how many columns each encoder may come to, if `rows` are this `share` of all.

    Levels that one unit holds foretell those that the anchor rows lack (Good and Turing).
    """
    widths = np.array([len(each.names) for each in table.encoders], dtype=float)
    units = np.arange(len(rows)) if rows.groups is None else rows.groups
    for j, (each, cells) in enumerate(zip(table.encoders, columns, strict=True)):
        if isinstance(each, Levels) and not each.is_pooled:
            held = np.unique((each.read(cells) + 1) * (1 + units.max()) + units) // (
                1 + units.max()
            )
            widths[j] += np.sum(np.bincount(held) == 1) / share
    return widths


def with_pools(table: Table, columns: Sequence[Cells], widths: Array, room: int) -> Table:
    """Pool the rarest levels of the large categories, to leave at most `room` projected columns."""
    large = {
        j: each
        for j, each in enumerate(table.encoders)
        if isinstance(each, Levels) and widths[j] > _NEVER_POOLED
    }
    if not large or (free := int(room - np.delete(widths, list(large)).sum())) < 0:
        return table
    counts = np.sort(np.concatenate([np.bincount(large[j].read(columns[j]) + 1) for j in large]))
    least, encoders = 1 + counts[::-1][free:].max(initial=0), list(table.encoders)
    for j, each in large.items():
        encoders[j] = each = pooled(each, columns[j], least)
        warn(
            f"Column {each.name!r} has more levels than the limit on parameters leaves room for. "
            f"The {len(each.levels):,} commonest are kept, and all the others count as one."
        )
    return replace(table, encoders=tuple(encoders))


def with_dictionary(
    table: Table,
    rows: Rows,
    room: int,
    n_reserved: int,
    judge: Callable[[Rows, Layout], Any],
    rng: np.random.Generator,
) -> Table:
    """Add curves and interactions, to make at most `room` columns in all.

    `rows` hold what `table` encodes, which may grow to `n_reserved` columns. `judge` gives the
    `Verdict` on the rows.
    """
    rows = rows.with_columns(rows.read().toarray()) if table.is_sparse else rows
    free = int((1 - _SPARE_SHARE) * room) - n_reserved
    if free < 0:
        table = _narrowed(table, rows, max(int(_OWN_SHARE * room), 1))
        rows = replace(rows, X=rows.X[:, table.kept])
        free = room - rows.n_columns
    size = min(free, _size(rows))

    def learned_on(some: Rows) -> Table:
        return replace(table, dictionary=learn_dictionary(some, size, copy.deepcopy(rng)))

    # A straight model takes a steep region for outliers. So the first dictionary sees the suspects
    # that are near in X, drawn in to the range of the trusted y.
    found = judge(rows, table.layout())
    usual = rows.y[~found.is_wrong]
    tamed = replace(rows, y=rows.y.clip(usual.min(), usual.max()))
    first = learned_on(tamed.take(~(found.is_wrong & found.far)))
    curved = judge(replace(rows, X=first.expand(rows.X)), first.layout()).is_wrong
    final = learned_on(rows.take(~curved)) if np.any(curved | found.is_wrong) else first
    if not final.dictionary:
        return final
    trusted = replace(rows, X=final.expand(rows.X)).take(~curved)
    scaling = fit_scaling(trusted, fit_intercept=True, center=True)
    return replace(final, guide=BlockFit(trusted, scaling, final.layout()).variances())


def _size(rows: Rows) -> int:
    """Return how many columns a dictionary should have, given its anchor rows."""
    usual = _MOST_COLUMNS
    if rows.n_classes:
        usual = min(_MOST_FOR_CLASSES, _MOST_PARAMETERS // rows.n_outputs)
    long = min(len(rows) // _ROWS_PER_COLUMN, _MOST_WHEN_LONG) // rows.n_outputs
    return min(max(usual, long), int(_COLUMNS_PER_ROW * len(rows)))


def _narrowed(table: Table, rows: Rows, most: int) -> Table:
    warn(
        f"The table makes {rows.n_columns:,} columns before its rarest levels, too many for the "
        f"limit on parameters. features='flexible' keeps the {min(most, rows.n_columns):,} that "
        "are most correlated with y, and no level that the anchor rows lack."
    )
    return replace(table, kept=np.sort(by_relevance(rows)[:most]))

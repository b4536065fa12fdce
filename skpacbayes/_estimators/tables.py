"""``features="auto"`` and ``"flexible"`` in a fit: which rows each step of a `Table` may see."""

import math
from functools import partial
from typing import Any

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._errors.responses import Verdict, judge_responses
from skpacbayes._features.cells import read_columns
from skpacbayes._features.frames import is_frame
from skpacbayes._features.learn import learn_table, projected_widths, with_dictionary, with_pools
from skpacbayes._features.table import MOST_INDICATOR_BYTES, Table
from skpacbayes._models.linear.blocks import Layout
from skpacbayes._models.linear.hypotheses import LinearClass
from skpacbayes._models.settings import MOST_DIRECTIONS, MOST_PARAMETERS, Settings
from skpacbayes._types import Array, Matrix

_CAUTION = 1.1  # the anchor rows give the number of all rows only roughly
_LEVELS_SHARE = 0.85  # of the room, which leaves a dictionary some


def reads_tables(features: Any) -> bool:
    return isinstance(features, str) and features in ("auto", "flexible")


def fit_table(
    features: str,
    rows: Rows,
    anchor_rows: Array,
    fraction: float,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[Table, Matrix, float]:
    """Return the transformer, its output, and the price of a choice that saw all rows.

    ``rows.X`` is the table as the user gave it. The anchor rows are the share `fraction` of the
    rows or groups. The others only append columns, and say whether there is room for those.
    """
    columns, anchor, is_flexible = read_columns(rows.X), rows.take(anchor_rows), features != "auto"
    anchor_columns = [cells.take(anchor_rows) for cells in columns]
    # A prior that the user has set applies to the contrasts, unless it only multiplies the blocks'.
    is_learned = settings.prior_scale is None or is_flexible or settings.is_sparse
    is_random = is_learned and settings.standardize and settings.fit_intercept
    table = learn_table(anchor_columns, is_named=is_frame(rows.X), is_random=is_random)
    n_rows = _CAUTION * (len(anchor) / fraction + 4)
    room = most = _room(n_rows, rows.n_outputs)
    if is_flexible:  # whose columns are dense
        most = int(min(_LEVELS_SHARE * room, MOST_INDICATOR_BYTES / 8 / n_rows))
    widths, price = projected_widths(table, anchor_columns, anchor, fraction), 0.0
    if widths.sum() > most and widths.sum() > _width(table):
        price = math.log(2)  # the anchor rows fix two tables, and all rows choose between them
    if _width(table.with_appended(columns) if price else table) > most:
        table = with_pools(table, anchor_columns, widths, most)
    # This count sees all rows, and can only refuse. "flexible" narrows a table that is too wide.
    limit = math.inf if is_flexible else _room(len(rows), rows.n_outputs)
    is_dense = is_flexible or not table.is_sparse
    table.with_appended(columns).check_room(len(rows), rows.n_outputs, limit, is_dense=is_dense)
    if not _width(table):
        raise ValueError(
            f"No column of X tells the {len(anchor)} anchor rows apart. There, each of "
            f"{[cells.name for cells in columns[:10]]} holds only gaps, or one level, or text that "
            "never repeats."
        )
    if is_flexible and anchor.weights.any():
        n_reserved = int(projected_widths(table, anchor_columns, anchor, fraction).sum())
        n_reserved = max(min(n_reserved, most), _width(table))
        anchor = anchor.with_columns(table.encode(anchor_columns))
        anchor = rows.family.absorb_weights(anchor.take(anchor.weights > 0)).detached()
        judge = partial(_judge, settings=settings)
        table = with_dictionary(table, anchor, room, n_reserved, judge, rng)
    table = table.with_appended(columns)
    return table, table.encode(columns), price


def _width(table: Table) -> int:
    return len(table.layout().blocks)


def _judge(rows: Rows, layout: Layout, settings: Settings) -> Verdict:
    if not (settings.is_robust or settings.screen):
        return Verdict.of_trusted(rows)
    return judge_responses(rows, LinearClass(settings, layout))[0]


def _room(n_rows: float, n_outputs: int) -> int:
    """Return the most columns that the limits on parameters allow, beside an intercept."""
    is_short = n_rows * n_outputs <= MOST_DIRECTIONS
    return max((MOST_PARAMETERS if is_short else MOST_DIRECTIONS) // n_outputs - 1, 1)

"""``features="auto"`` and ``"flexible"`` in a fit: which rows each step of a `Table` may see."""

import math
from functools import partial
from typing import Any

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._errors.responses import judge_responses
from skpacbayes._features.cells import read_columns
from skpacbayes._features.frames import is_frame
from skpacbayes._features.learn import learn_table, with_dictionary
from skpacbayes._features.table import Table
from skpacbayes._models.linear.blocks import Layout
from skpacbayes._models.linear.hypotheses import LinearClass
from skpacbayes._models.settings import MOST_DIRECTIONS, MOST_PARAMETERS, Settings
from skpacbayes._types import Array

_CAUTION = 1.1  # the anchor rows give the number of all rows only roughly


def reads_tables(features: Any) -> bool:
    return isinstance(features, str) and features in ("auto", "flexible")


def fit_table(
    features: str,
    rows: Rows,
    anchor_rows: Array,
    fraction: float,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[Table, Array]:
    """Return the transformer and its output. ``rows.X`` is the table as the user gave it.

    The anchor rows are the share `fraction` of the rows or groups. Of the others, only the last
    step sees anything.
    """
    columns = read_columns(rows.X)
    anchor_columns = [cells.take(anchor_rows) for cells in columns]
    table = learn_table(anchor_columns, is_named=is_frame(rows.X))
    # This count sees all rows, and can only refuse. "flexible" narrows a table that is too wide.
    most = _room(len(rows), rows.n_outputs) if features == "auto" else math.inf
    table.with_appended(columns).check_room(len(rows), rows.n_outputs, most)
    own = table.encode(anchor_columns)
    if not own.size:
        raise ValueError(
            f"No column of X tells the {len(own)} anchor rows apart. There, each of "
            f"{[cells.name for cells in columns[:10]]} holds only gaps, or one level, or text that "
            "never repeats."
        )
    anchor = rows.take(anchor_rows).with_columns(own)
    if features == "flexible" and anchor.weights.any():
        anchor = rows.family.absorb_weights(anchor.take(anchor.weights > 0)).detached()
        room = _room(_CAUTION * (len(own) / fraction + 4), rows.n_outputs)
        table = with_dictionary(table, anchor, room, partial(_suspects, settings=settings), rng)
    table = table.with_appended(columns)
    return table, table.encode(columns)


def _suspects(rows: Rows, layout: Layout, settings: Settings) -> Array:
    if not (settings.is_robust or settings.screen):
        return np.zeros(len(rows), dtype=bool)
    return judge_responses(rows, LinearClass(settings, layout))[0].is_wrong


def _room(n_rows: float, n_outputs: int) -> int:
    """Return the most columns that the limits on parameters allow, beside an intercept."""
    is_short = n_rows * n_outputs <= MOST_DIRECTIONS
    return max((MOST_PARAMETERS if is_short else MOST_DIRECTIONS) // n_outputs - 1, 1)

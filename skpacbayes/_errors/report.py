"""The list of a table's doubted values, as users see it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skpacbayes._errors.cells import KINDS, Doubts
from skpacbayes._render import Block, Grid, Rendered, Verbatim
from skpacbayes._storage import Stored
from skpacbayes._types import Array

_N_LINES = 20
_DIGITS = 4  # of a suggested value
_NINES = 10.0 ** np.arange(2, 10) - 1  # a reader knows these for codes, even if they occur once
MEANINGS = {
    "decimal": "a misplaced decimal point",
    "sign": "a wrong sign",
    "unit": "another unit",
    "code": "a code for a missing value",
    "wild": "an unexplained value",
    "exchanged": "exchanged with another cell",
    "row": "a total, or a row that is wrong throughout",
    "range": "far outside the training range",
    "shift": "one of a group that lies apart",
    "label": "a wrong label",
}


@dataclass(frozen=True, eq=False, repr=False)
class ErrorReport(Stored, Rendered):
    """The doubted values of a table, and what they should be. Print it, or call `to_frame`.

    ``len(report)`` counts them. The arrays hold one entry for each, in the order of the rows.

    Attributes
    ----------
    rows : ndarray
        The row's label in a frame's index, or else its position.
    columns : ndarray of str
        The column's name, or "x3". A response has y's own name, or "y".
    values, suggested : ndarray
        What the table holds, and what it probably should.
    kinds : ndarray of str
        "decimal", "sign" or "unit", if undoing a factor gives a likely value. "code" for a value
        that stands for a gap. "exchanged" for two cells of a row, and "row" for a total or a row
        that is wrong throughout. "wild" if no accident explains the value. "range" if it is only
        known to lie far outside the training range. For responses, also "shift" and "label".
    probabilities : ndarray of float
        That the value is wrong, under the model of the errors. It is 0.5 for "range".
    repaired : ndarray of bool
        Whether `predict` or `transform` alters the value.
    positions : ndarray of int, of shape (n_doubted, 2)
        The positions of the row, and of the column in `names`.
    names : list of str
        All the columns that were examined, with y last.
    n_rows : int
    """

    rows: Array
    columns: Array
    values: Array
    suggested: Array
    kinds: Array
    probabilities: Array
    repaired: Array
    positions: Array
    names: list[str]
    n_rows: int

    def __len__(self) -> int:
        return len(self.rows)

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with one line for each doubted value.

        Its columns are row, column, value, suggested, kind, probability and repaired.
        """
        import pandas as pd

        names = ["row", "column", "value", "suggested", "kind", "probability", "repaired"]
        return pd.DataFrame(dict(zip(names, vars(self).values(), strict=False))).infer_objects()

    def _blocks(self) -> list[Block]:
        if not len(self):
            return [Verbatim(f"No value is doubted in {_count(self.n_rows, 'row')}.")]
        n_doubted = len(np.unique(self.positions[:, 0]))
        title = f"{_count(len(self), 'value')} doubted, in {n_doubted:,} of {self.n_rows:,} rows:"
        if len(self) <= _N_LINES:
            return [Verbatim("\n".join([title, *map(self._line, range(len(self)))]))]
        groups = list(zip(self.positions[:, 1].tolist(), self.kinds.tolist(), strict=True))
        # Every column and kind gives one example before any gives a second.
        counts: Counter[tuple[int, str]] = Counter()
        turns = []
        for group in groups:
            turns.append(counts[group])
            counts[group] += 1
        shown = np.sort(np.argsort(turns, kind="stable")[:_N_LINES])
        more = f"and {len(self) - _N_LINES:,} more: to_frame() has them all."
        table = [[self.names[j], MEANINGS[k], f"{n:,}"] for (j, k), n in counts.most_common()]
        return [
            Verbatim("\n".join([title, *map(self._line, shown), more])),
            Grid([["column", "most common errors", "values"], *table[:_N_LINES]], n_numbers=1),
        ]

    def _line(self, i: int) -> str:
        kind, value, suggested = self.kinds[i], self.values[i], self.suggested[i]
        meaning = MEANINGS[kind]
        if kind == "exchanged":
            is_partner = (self.positions[:, 0] == self.positions[i, 0]) & (self.values == suggested)
            meaning = next((f"exchanged with {name}" for name in self.columns[is_partner]), meaning)
        elif kind == "unit":
            factor, side = max((value / suggested, "large"), (suggested / value, "small"))
            meaning += f", {factor:.3g} times too {side}"
        if kind == "label":
            claim = f"{value!r} is probably {suggested!r}"
        elif kind == "range":
            claim = f"{value:.10g} is " + (f"held to {suggested:g}" if self.repaired[i] else "odd")
        elif kind in ("decimal", "sign", "exchanged"):
            claim = f"{value:.10g} is probably {suggested:.10g}"
        else:
            digits = max(_DIGITS, len(f"{abs(suggested):.0f}"))
            claim = f"{value:.10g} is probably about {suggested:.{digits}g}"
        return f"row {self.rows[i]}, {self.columns[i]}: {claim} ({meaning})"


def report_errors(
    doubts: Doubts,
    names: Sequence[str],
    index: Sequence[Any] | None = None,
    *,
    n_rows: int,
    responses: Doubts | None = None,
    y_name: str = "y",
) -> ErrorReport:
    """Return the report of the doubted cells of the columns `names`, and of doubted `responses`.

    `index` labels the rows. The values of `responses` may be objects, such as class labels.
    """
    names = list(map(str, names))
    if responses is not None:
        last = np.full(len(responses), len(names))
        doubts = Doubts.join([doubts, Doubts(**{**vars(responses), "columns": last})])
        names.append(y_name)
    kinds = np.array(KINDS, dtype=object)[doubts.kinds]
    wild = np.flatnonzero(kinds == "wild")
    kinds[wild[np.isin(np.abs(doubts.values[wild].astype(float)), _NINES)]] = "code"
    labels = range(n_rows) if index is None else index
    return ErrorReport(
        rows=np.fromiter((labels[row] for row in doubts.rows), object, len(doubts)),
        columns=np.array(names, dtype=object)[doubts.columns],
        values=doubts.values,
        suggested=doubts.suggested,
        kinds=kinds,
        probabilities=doubts.probabilities,
        repaired=doubts.repaired,
        positions=np.column_stack([doubts.rows, doubts.columns]),
        names=names,
        n_rows=n_rows,
    )


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"

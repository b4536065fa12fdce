"""``repair=``: the two models of a table's cells that a fit may use.

One judges the training rows, and may see all of them. The other is part of what is deployed: it is
learned from the anchor rows alone, acts on one row at a time, and never reads y.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._errors.cells import KINDS, CellModel, Doubts, Limits, learn_limits
from skpacbayes._errors.cells_learning import judge_training, learn_cells
from skpacbayes._errors.cells_switches import repairs_harm
from skpacbayes._errors.report import MEANINGS
from skpacbayes._features.cells import named_columns, parse_numbers, read_column, some
from skpacbayes._features.frames import is_frame, take_rows, with_columns
from skpacbayes._storage import stored
from skpacbayes._types import Array
from skpacbayes._warnings import warn
from skpacbayes.exceptions import ContaminationWarning

_MOST_LEVELS = 10  # of a text column, as indicators
# Whether `predict` repairs is decided on all rows, so the two options share δ in these masses.
_MASS_OF_REPAIR = 0.1
_MOST_APART, _FEW_APART = 0.05, 5  # a share and a count of rows, that the two models may read apart


@stored("cell_reader")
@dataclass(frozen=True)
class CellReader:
    """How the model of the cells sees a table: its numbers, and then indicators of common levels.

    `numbers` and the keys of `levels` are positions of columns.
    """

    numbers: Array
    levels: dict[int, list[str]]

    @classmethod
    def learn(cls, X: Any, *, reads_codes: bool = True) -> "CellReader":
        """Unless it `reads_codes`, it leaves out whole numbers, which may stand for categories."""
        if _is_matrix(X) and reads_codes:
            return cls(np.arange(X.shape[1]), {})
        numbers, levels = [], {}
        for position, (name, column) in enumerate(named_columns(X)):
            with suppress(TypeError, ValueError):  # a user's transformer may read more than we do
                cells = read_column(name, column)
                values, counts = np.unique(cells.given, return_counts=True)
                common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
                if cells.kind == "text":
                    levels[position] = values[common[counts[common] > 1]].tolist()
                elif cells.kind == "numbers" and len(values) > 1:
                    numbers += [position] * bool(reads_codes or (values % 1).any())
        return cls(np.array(numbers, dtype=int), {j: each for j, each in levels.items() if each})

    @property
    def judged(self) -> Array:
        """Mark the numbers among the columns of `read`."""
        n_levels = sum(map(len, self.levels.values()))
        return np.arange(len(self.numbers) + n_levels) < len(self.numbers)

    def read(self, X: Any, *, with_levels: bool = True) -> Array:
        if _is_matrix(X):
            return X if len(self.numbers) == X.shape[1] else X[:, self.numbers]
        columns = list(named_columns(X))
        parts = [np.empty((X.shape[0], 0)), *(_numbers(*columns[j]) for j in self.numbers)]
        for position, common in self.levels.items() if with_levels else ():
            cells = read_column(*columns[position])
            is_level = cells.values[:, None] == np.array(common, dtype=object)
            parts.append(np.where(cells.gaps[:, None], np.nan, is_level))
        return np.column_stack(parts)

    def placed(self, doubts: Doubts) -> Doubts:
        """Number the columns of doubts about `read` as the table does."""
        return replace(doubts, columns=self.numbers[doubts.columns])


@stored("table_judge")
@dataclass(frozen=True)
class TableJudge:
    """A model of the cells, for tables as the user gives them."""

    reader: CellReader
    model: CellModel

    @classmethod
    def for_predict(cls, rows: Rows, *, reads_codes: bool, is_dirty: bool) -> "TableJudge":
        """``rows.X`` is the table. Nothing is learned from its rows outside ``rows.index``."""
        X = take_rows(rows.X, rows.index)
        reader = CellReader.learn(X, reads_codes=reads_codes)
        model = learn_cells(
            reader.read(X),
            _targets(rows),
            judged=reader.judged,
            weights=rows.weights,
            is_dirty=is_dirty,
        )
        return cls(reader, model)

    @classmethod
    def for_fit(cls, rows: Rows, *, reads_codes: bool) -> "tuple[TableJudge, Doubts]":
        """Learn from all the rows and their y, and return their doubts too."""
        reader = CellReader.learn(rows.X, reads_codes=reads_codes)
        model, doubts = judge_training(
            reader.read(rows.X), _targets(rows), judged=reader.judged, weights=rows.weights
        )
        return cls(reader, model), reader.placed(doubts)

    def judge(self, X: Any, y: Array | None = None) -> Doubts:
        return self.reader.placed(self.model.judge(self.reader.read(X), y))

    def does_harm(self, rows: Rows, made: Doubts) -> bool:
        """Return whether the repairs that it `made` of the table ``rows.X`` spoil the fit of y."""
        made = replace(made, columns=np.searchsorted(self.reader.numbers, made.columns))
        return repairs_harm(self.reader.read(rows.X), _targets(rows), made)

    def in_step(self, doubts: Doubts, made: Doubts, shape: Any) -> "tuple[TableJudge, Doubts]":
        """Withdraw the common repairs among `doubts` that `predict` has not `made` too.

        A model that is fitted to one reading of a column cannot predict from another.
        """
        ours, theirs = (each.rows * shape[1] + each.columns for each in (doubts, made))
        is_apart = doubts.repaired & ~np.isin(ours, theirs[made.repaired])
        places = doubts.kinds, np.searchsorted(self.reader.numbers, doubts.columns)
        counts, code = np.zeros(self.model.held.shape), KINDS.index("code")
        np.add.at(counts, places, is_apart)
        stays = counts <= max(_MOST_APART * shape[0], _FEW_APART)
        stays[code] = counts[code] <= _FEW_APART  # the fit would never have met that value
        model = replace(
            self.model, switches=self.model.switches & stays, held=self.model.held & stays
        )
        return replace(self, model=model), replace(doubts, repaired=doubts.repaired & stays[places])


@stored("repair")
@dataclass(frozen=True)
class Repair:
    """What a linear estimator knows of its table's cells.

    `judge` has seen all the training rows, and `deployed` is what `predict` applies, if anything.
    `limits` are the ranges of the repaired training rows, as `reader` gives them.
    """

    reader: CellReader
    limits: Limits
    judge: TableJudge | None
    deployed: TableJudge | None

    def doubts(self, X: Any, y: Array | None = None) -> Doubts:
        """Return the doubted cells, among which are all that `predict` alters, as `repaired`."""
        found = self._absurd(X) if self.judge is None else self.judge.judge(X, y)
        made = found.take(slice(0)) if self.deployed is None else self.deployed.judge(X)
        made, width = made.take(made.repaired), X.shape[1]
        ours, theirs = (each.rows * width + each.columns for each in (found, made))
        found = replace(found, repaired=np.isin(ours, theirs))
        return Doubts.join([found, made.take(~np.isin(theirs, ours))])

    def for_fit(self, X: Any, y: Array | None) -> Any:
        """Return X as the posterior saw its training rows."""
        return X if self.judge is None else repaired(X, self.judge.judge(X, y))

    def for_predict(self, X: Any, names: Sequence[str]) -> Any:
        """Return X as `predict` reads it, and warn of errors that training did not hold."""
        if self.deployed is not None:
            assert self.judge is not None
            found = self.deployed.judge(X)
            X, held = repaired(X, found), self._held()
            is_new = found.repaired & ~held[found.kinds, found.columns]
            _warn_of(
                found.take(is_new), names, "was read as {:.4g}. Pass repair=False if it is right"
            )
        remedy = "was left as it is, so its prediction may be absurd. Check it, or pass repair=True"
        _warn_of(self._absurd(X), names, remedy)
        return X

    def notes(self, names: Sequence[str]) -> tuple[str, ...]:
        """Say which errors each column held in training."""
        if self.judge is None or not (held := self._held()).any():
            return ()
        meanings = np.array([MEANINGS[kind] for kind in KINDS])
        lines = [f"  {names[j]}: {'; '.join(meanings[m])}" for j, m in enumerate(held.T) if m.any()]
        new_rows = "does not repair" if self.deployed is None else "repairs"
        opening = (
            f"These errors were repaired for the fit (find_errors). predict {new_rows} new rows."
        )
        return ("\n".join([opening, *lines]),)

    def _held(self) -> Array:
        """Mark the kinds of error, (n_kinds, n_columns), that were repaired in training."""
        assert self.judge is not None
        numbers = self.judge.reader.numbers
        held = np.zeros((len(KINDS), numbers.max(initial=0) + 1), dtype=bool)
        held[:, numbers] = self.judge.model.held[:, : len(numbers)]
        return held

    def _absurd(self, X: Any) -> Doubts:
        return self.reader.placed(self.limits.absurd(self.reader.read(X, with_levels=False)))


def has_cells(X: Any) -> bool:
    """A sparse matrix, or a list of documents, has no cells to judge."""
    return is_frame(X) or (isinstance(X, np.ndarray) and X.ndim == 2)


def price_of_choice(*, repairs: bool) -> float:
    return -math.log(_MASS_OF_REPAIR if repairs else 1 - _MASS_OF_REPAIR)


def learn_ranges(X: Any, *, reads_codes: bool) -> tuple[CellReader, Limits]:
    reader = replace(CellReader.learn(X, reads_codes=reads_codes), levels={})
    return reader, learn_limits(reader.read(X))


def repaired(X: Any, doubts: Doubts) -> Any:
    """Return X itself, or a copy with the repairs made."""
    if not len(made := doubts.take(doubts.repaired)):
        return X
    if _is_matrix(X):
        return made.apply(X)
    columns = list(named_columns(X))
    new = {j: _numbers(*columns[j]).copy() for j in np.unique(made.columns).tolist()}
    for j, values in new.items():
        values[made.rows[made.columns == j]] = made.suggested[made.columns == j]
    return with_columns(X, new)


def wrong_rows(doubts: Doubts, n_rows: int) -> Array:
    """Mark the rows that are wrong throughout, such as a line of totals."""
    is_row = doubts.repaired & (doubts.kinds == KINDS.index("row"))
    return np.isin(np.arange(n_rows), doubts.rows[is_row])


def _targets(rows: Rows) -> Array:
    return np.eye(rows.n_classes)[rows.y] if rows.n_classes else rows.y


def _is_matrix(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind == "f"


def _numbers(name: str, column: Any) -> Array:
    cells = read_column(name, column)
    cells = parse_numbers(cells) if cells.kind == "text" else cells
    if cells.kind not in ("numbers", "gaps"):
        raise ValueError(f"Column {name!r} held numbers in fit, and now holds {cells.kind}.")
    return np.where(cells.gaps, np.nan, cells.data)


def _warn_of(doubts: Doubts, names: Sequence[str], outcome: str) -> None:
    if not len(columns := np.unique(doubts.columns)):
        return
    own, others = doubts.take(doubts.columns == columns[0]), [names[j] for j in columns[1:]]
    more = f" So do {some(others)}; find_errors lists them all." if others else ""
    warn(
        f"Column {names[columns[0]]!r} holds {len(own)} doubtful value(s) of a kind that the "
        f"training rows did not. The first, {own.values[0]:.6g} at position {own.rows[0]}, "
        f"{outcome.format(own.suggested[0])}.{more}",
        ContaminationWarning,
    )

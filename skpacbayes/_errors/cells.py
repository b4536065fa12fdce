"""The wrong cells of a table, and what they should be: X judged against X, one row at a time."""

from dataclasses import dataclass, replace

import numpy as np

from skpacbayes._errors.cells_margins import DECIMAL_FACTORS
from skpacbayes._errors.cells_panel import (
    LEAST_RATE,
    SIGN,
    UNIT,
    USUAL_CODES,
    WILD,
    ZERO,
    Examined,
    Gaussian,
    Panel,
)
from skpacbayes._storage import stored
from skpacbayes._types import Array

KINDS = ("decimal", "sign", "unit", "code", "wild", "exchanged", "row", "range", "shift", "label")
_DECIMAL, _SIGN, _UNIT, _CODE, _WILD, _EXCHANGED, _ROW, _RANGE = range(8)
_WIDENING = 0.5  # of the trusted range, on each side
_ODDS_TO_HOLD = 0.02
_ABSURD = 5.0  # training ranges beyond the training range
_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Doubts:
    """Doubted values, one to each position of these arrays. `kinds` are positions in `KINDS`."""

    rows: Array
    columns: Array
    values: Array
    suggested: Array
    kinds: Array
    probabilities: Array
    repaired: Array

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Array | slice) -> "Doubts":
        return Doubts(*(field[chosen] for field in vars(self).values()))

    def apply(self, X: Array) -> Array:
        """Return a copy of X with the repairs made."""
        X, made = np.array(X, dtype=float), self.take(self.repaired)
        X[made.rows, made.columns] = made.suggested
        return X

    @staticmethod
    def join(parts: "list[Doubts]") -> "Doubts":
        """Return all the doubts, in the order of rows and then of columns."""
        empty = [np.empty(0, dtype) for dtype in (int, int, float, float, int, float, bool)]
        fields = zip(empty, *(vars(part).values() for part in parts), strict=True)
        joined = Doubts(*map(np.concatenate, fields))
        return joined.take(np.lexsort((joined.columns, joined.rows)))


@stored("cell_limits")
@dataclass(frozen=True)
class Limits:
    """The range of each column. It is infinite where a column is not judged."""

    low: Array
    high: Array

    def absurd(self, X: Array) -> Doubts:
        """Return the cells that lie several whole ranges away, without repairing them."""
        return self.beyond(X, _ABSURD, repaired=False)

    def beyond(self, X: Array, ranges: float, *, repaired: bool) -> Doubts:
        """Return the cells outside the range widened by `ranges`, with its ends as suggestions."""
        margin = ranges * (self.high - self.low)
        low, high = self.low - margin, self.high + margin
        least, most = extremes(X)
        columns = np.flatnonzero((least < low) | (most > high))
        rows, places = np.nonzero((X[:, columns] < low[columns]) | (X[:, columns] > high[columns]))
        at = columns[places]
        values, n = X[rows, at].astype(float), len(rows)
        held = np.clip(values, low[at], high[at])
        return Doubts(
            rows, at, values, held, np.full(n, _RANGE), np.full(n, 0.5), np.full(n, repaired)
        )


def learn_limits(X: Array, judged: Array | None = None) -> Limits:
    """Return the ranges of the `judged` columns that vary, less a trifle: no value is kept."""
    low, high = extremes(X)
    is_limited = (low < high) & (True if judged is None else judged)
    trifle = 1e-6 * np.where(is_limited, high - low, 0)
    return Limits(
        np.where(is_limited, low + trifle, -np.inf), np.where(is_limited, high - trifle, np.inf)
    )


def extremes(X: Array) -> Array:
    """Return the least and the greatest value of each column, (2, n_columns)."""
    return np.array([np.fmin.reduce(X, initial=np.inf), np.fmax.reduce(X, initial=-np.inf)], float)


@stored("cell_model")
@dataclass(frozen=True)
class CellModel:
    """What is usual in a table, and which accidents it has.

    Attributes
    ----------
    panels : tuple of Panel
        Each judged column is judged in one of them.
    fillers : tuple of Gaussian
        For each panel, the law of the unwarped columns. A lost value is filled with its best linear
        prediction, which costs a linear model no more than dropping the column from that row.
    limits : Limits
        The range of the training values that were trusted, within which a lost value is filled.
    switches : bool ndarray of shape (n_kinds, n_columns)
        The doubts that lead to a repair.
    held : bool ndarray of shape (n_kinds, n_columns)
        The repairs that the training rows needed.
    bounds : Limits
        The range of the repaired training rows, in the columns of many values.
    holds : bool
        Whether a far value that may well be wrong is held to `bounds`, widened by half.
    """

    panels: tuple[Panel, ...]
    fillers: tuple[Gaussian, ...]
    limits: Limits
    switches: Array
    held: Array
    bounds: Limits
    holds: bool

    @property
    def is_dirty(self) -> bool:
        return bool(self.held.any())

    def judge(self, X: Array, y: Array | None = None) -> Doubts:
        """Return the cells of X that are likelier wrong than right.

        Only a model that learned y as a column reads it: to find wrong cells, never to fill them.
        """
        parts, n_extra = [], len(self.limits.low) - X.shape[1]
        for start in range(0, len(X), _BLOCK_ROWS):
            block = X[(rows := slice(start, start + _BLOCK_ROWS))].astype(float, copy=False)
            if n_extra:
                block = np.column_stack(
                    [block, np.full(len(block), np.nan if y is None else y[rows])]
                )
            odds, doubts = np.zeros(block.shape), []
            for panel, filler in zip(self.panels, self.fillers, strict=True):
                cells, ratios = panel.examine(own := block[:, panel.columns])
                by_accident = panel.odds(cells, ratios)
                odds[cells.rows, panel.columns[cells.columns]] = by_accident.sum(axis=0)
                found = doubt(panel, own, cells, by_accident)
                doubts.append(self._filled(found, own, panel, filler, X.shape[1]))
            found = self._hold(block, Doubts.join(doubts), odds)
            parts.append(replace(found, rows=found.rows + start))
        return Doubts.join(parts)

    def switched_off(self, found: Doubts) -> "tuple[CellModel, Doubts]":
        """Return a model and its doubts that repair nothing."""
        none, found = np.zeros_like(self.held), replace(found, repaired=found.repaired & False)
        return replace(self, switches=none, held=none), found

    def repair(self, X: Array) -> Array:
        return self.judge(X).apply(X)

    def _filled(
        self, found: Doubts, X: Array, panel: Panel, filler: Gaussian, width: int
    ) -> Doubts:
        is_y = panel.columns == width
        found = found.take(~is_y[found.columns])
        rows, places = np.unique(found.rows, return_inverse=True)
        known = replace(found, rows=places).apply(X[rows])
        guesses = filler.predict(known, np.isnan(known) | is_y)[0]
        columns = panel.columns[found.columns]
        ends = self.limits.low[columns], self.limits.high[columns]
        filled = np.clip(guesses[places, found.columns], *ends)
        return replace(
            found,
            columns=columns,
            suggested=np.where(np.isnan(found.suggested), filled, found.suggested),
            repaired=self.switches[found.kinds, columns],
        )

    def _hold(self, X: Array, found: Doubts, odds: Array) -> Doubts:
        """Following a far value that is wrong costs much, so low `odds` suffice to hold it back."""
        if not self.holds:
            return found
        escapes = self.bounds.beyond(found.apply(X), _WIDENING, repaired=True)
        escapes = escapes.take(odds[escapes.rows, escapes.columns] > _ODDS_TO_HOLD)
        keys = [part.rows * X.shape[1] + part.columns for part in (found, escapes)]
        escapes = replace(escapes, values=X[escapes.rows, escapes.columns])
        return Doubts.join([found.take(~np.isin(*keys)), escapes])


def doubt(panel: Panel, X: Array, cells: Examined, odds: Array) -> Doubts:
    """Name the accident of each doubted cell of a panel. A lost value is suggested NaN."""
    is_wrong = odds.sum(axis=0) > 1
    cells, odds = cells.take(is_wrong), odds[:, is_wrong]
    total, accidents, each = odds.sum(axis=0), odds.argmax(axis=0), np.arange(len(cells.rows))
    accidents[(accidents < ZERO) & (2 * odds[accidents, each] < total)] = WILD
    factors = panel.factors(cells.columns)[np.minimum(accidents, UNIT), each]
    suggested = np.where(accidents < ZERO, cells.values / factors, np.nan)
    is_decimal = (factors == DECIMAL_FACTORS[:, None]).any(axis=0)
    is_code = (accidents == ZERO) | ((accidents == WILD) & np.isin(cells.values, USUAL_CODES))
    kinds = np.select(
        [is_code, accidents == WILD, accidents == SIGN, is_decimal],
        [_CODE, _WILD, _SIGN, _DECIMAL],
        _UNIT,
    )

    n_wrong = np.bincount(cells.rows, minlength=len(X))[cells.rows]
    if len(pairs := np.flatnonzero(n_wrong == 2)):
        others = cells.values[pairs.reshape(-1, 2)[:, ::-1].ravel()]
        exchanged, together = _rivals_of_pairs(panel, X, cells.take(pairs), others, total[pairs])
        suggested[pairs[exchanged > 1]] = others[exchanged > 1]
        kinds[pairs[exchanged > 1]] = _EXCHANGED
        total[pairs] = np.minimum(np.maximum(total[pairs], exchanged), (1 + exchanged) / together)
    is_row = (n_wrong > 2) & (2 * n_wrong > panel.judged.sum())
    suggested[is_row], kinds[is_row] = np.nan, _ROW

    rows, at = np.nonzero(panel.ties.is_code(X) & panel.judged)
    n = len(rows)
    found = Doubts(
        rows=np.append(cells.rows, rows),
        columns=np.append(cells.columns, at),
        values=np.append(cells.values, X[rows, at]),
        suggested=np.append(suggested, np.full(n, np.nan)),
        kinds=np.append(kinds, np.where(X[rows, at] == panel.ties.totals[at], _ROW, _CODE)),
        probabilities=np.append(total / (1 + total), np.ones(n)),
        repaired=np.ones(len(total) + n, bool),
    )
    return found.take(found.probabilities > 0.5)


def _rivals_of_pairs(
    panel: Panel, X: Array, cells: Examined, others: Array, odds: Array
) -> tuple[Array, Array]:
    """For rows with two doubted cells, return the odds of two rivals against two accidents.

    One is that the cells were exchanged. The other is that they are right, and extreme together.
    """
    alone, swapped = panel.density(cells, np.array([cells.values, others]))
    exchanged = (
        (swapped / alone / odds).reshape(-1, 2).prod(axis=1) * LEAST_RATE / panel.judged.sum() ** 2
    )
    rows, place = X[cells.rows], (np.arange(len(odds)), cells.columns)
    means, scales = panel.predict(
        panel.warps.scores(rows), np.isnan(rows) | panel.ties.is_code(rows)
    )
    given_other = panel.density(
        replace(cells, means=means[place], scales=scales[place]), cells.values
    )
    log_gains = np.log(given_other / alone).reshape(-1, 2).min(axis=1)
    together = np.exp((log_gains - np.log(odds).reshape(-1, 2).sum(axis=1)).clip(-200, 200))
    return exchanged.repeat(2), together.repeat(2)

"""Which responses are wrong: each is either right, or was made by one of a few accidents."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from skpacbayes._core.rows import Rows
from skpacbayes._errors.cells import KINDS, Doubts
from skpacbayes._errors.responses_laws import explain_labels, explain_others
from skpacbayes._errors.responses_leverage import Spreads
from skpacbayes._errors.responses_mixture import CHARGE, rates_of_rows
from skpacbayes._errors.responses_search import explain_numbers, is_central
from skpacbayes._models.hypotheses import HypothesisClass
from skpacbayes._storage import stored
from skpacbayes._threads import slices
from skpacbayes._types import Array

_SAMPLE, _SAMPLE_PER_COLUMN = 2048, 8  # rows that are learned from; a label says a quarter as much
_SAMPLE_PER_STRATUM = 256
_MANY_FAR, _WORSE = 0.02, 2 / 3  # of all rows; and of the inner rows' chance of their label
_BLOCK = 2**14  # rows that are judged at a time
# By the family's `right_law`.
_EXPLAIN = {
    "real": explain_numbers,
    "log": explain_numbers,
    "label": explain_labels,
    "own": explain_others,
}


@dataclass(frozen=True)
class Verdict:
    """For each row: the log odds that y is wrong, the likeliest accident, and what y probably was.

    `far` marks the rows that lie far out in X, right or wrong. There, X may be what is wrong.
    """

    log_odds: Array
    kinds: Array
    suggested: Array
    far: Array

    @property
    def probabilities(self) -> Array:
        return expit(self.log_odds)

    @property
    def is_wrong(self) -> Array:
        return self.log_odds > 0

    @classmethod
    def of_trusted(cls, rows: Rows) -> "Verdict":
        n_rows = len(rows)
        return cls(
            np.full(n_rows, -np.inf), np.full(n_rows, "wild"), rows.y, np.zeros(n_rows, bool)
        )


@stored("response_model")
@dataclass(frozen=True)
class ResponseModel:
    """All that judges new rows. It holds no training row."""

    spreads: Spreads
    predictor: Any
    law: Any
    rates: Array
    spill: float

    def judge(self, rows: Rows) -> Verdict:
        """Judge rows that have the columns of the fit, whether they were in it or are new."""
        parts = [vars(self._judge(rows.take(part))).values() for part in slices(len(rows), _BLOCK)]
        return Verdict(*map(np.concatenate, zip(*parts, strict=True)))

    def doubts(self, rows: Rows) -> Doubts:
        """Return the responses that are more likely wrong than right, as column 0."""
        verdict = self.judge(rows)
        found = np.flatnonzero(verdict.is_wrong)
        kinds = np.array([KINDS.index(kind) for kind in verdict.kinds[found]], dtype=int)
        values = rows.y[found], verdict.suggested[found], kinds, verdict.probabilities[found]
        return Doubts(found, 0 * found, *values, repaired=np.zeros(len(found), dtype=bool))

    def outlier_scores(self, rows: Rows, cells: Doubts) -> Array:
        """Return the log odds that y or one of the doubted `cells` is wrong, whichever are higher.

        For a number they are put as so many sds of normal noise, and even odds are a score of 5.
        """
        log_odds = self.judge(rows).log_odds
        np.maximum.at(log_odds, cells.rows, logit(cells.probabilities.clip(0.51, 1 - 1e-15)))
        return log_odds if rows.n_classes else np.sqrt(2 * np.logaddexp(log_odds + 5**2 / 2, 0))

    def _judge(self, rows: Rows) -> Verdict:
        with np.errstate(all="ignore"):
            held, excess, law = self.predictor(rows), self.spreads.excess(rows), self.law
            joint = law.log_likelihoods(rows, held, excess) + np.log(
                rates_of_rows(self.rates, self.spill, excess)
            )
            kinds = 1 + joint[:, 1:].argmax(axis=1)
            log_odds, suggested = law.log_odds(rows, held, joint), law.suggested(rows, held, kinds)
        return Verdict(log_odds, np.array(self.law.kinds)[kinds], suggested, excess > 1)


def judge_responses(
    rows: Rows, model: HypothesisClass[Any]
) -> tuple[Verdict, ResponseModel | None]:
    """Learn from the rows of a fit, whose weights are positive, and judge them.

    There is no model if every explanation calls most of the rows wrong.
    """
    columns, picked = model.own_columns(rows), _sample(rows)
    some = rows if len(picked) == len(rows) else rows.take(picked)
    usual = is_central(some.y) if rows.family.right_law == "real" else slice(None)
    with np.errstate(all="ignore"):
        spreads = Spreads.learn(some.take(usual), columns)
        excess, explain = spreads.excess(some), _EXPLAIN[rows.family.right_law]
        best = explain(some, excess, model)
        # Where many far labels are wrong, the limit may have grown through the nearer of them.
        if rows.n_classes and np.mean((best.right < 0.5) & (excess > 1)) > _MANY_FAR:
            other, is_inner = explain(some, 2 * excess, model), excess <= 0.5
            chances = np.exp(other.law.log_densities(some, other.held)[:, 0])
            shortfalls = _WORSE * (is_inner @ chances) / is_inner.sum() - chances
            if other.evidence > -math.inf and shortfalls @ (~is_inner & (excess <= 1)) > CHARGE:
                best, spreads = other, replace(spreads, limit=spreads.limit / 2)
    if best.evidence == -math.inf:
        return Verdict.of_trusted(rows), None
    judge = ResponseModel(spreads, best.held.predictor, best.law, best.rates, best.spill)
    verdict = judge.judge(rows)
    for members in rows.family.strata(rows):  # a class with no row left would vanish
        if verdict.is_wrong[members].all():
            verdict.log_odds[members] = -math.log(2)
    return verdict, replace(judge, law=best.law.without_weights(best))


def _sample(rows: Rows) -> Array:
    """Return the rows that are learned from, with some of each class and of each rare column."""
    most = max(_SAMPLE, _SAMPLE_PER_COLUMN * rows.n_columns) * (4 if rows.n_classes else 1)
    picked = rows.sample(most)
    if len(picked) == len(rows):
        return picked
    groups = rows.family.strata(rows)
    is_rare = np.ones(len(picked)) @ (rows.take(picked).read() != 0) < _SAMPLE_PER_COLUMN
    if is_rare.any():
        held = rows.X[:, np.flatnonzero(is_rare)][rows.index] != 0
        groups.append(np.flatnonzero(held @ np.ones(is_rare.sum())))
    scarce = [each for each in groups if len(each) * most < _SAMPLE_PER_STRATUM * len(rows)]
    more = [each[rows.take(each).sample(_SAMPLE_PER_STRATUM)] for each in scarce]
    return np.unique(np.concatenate([picked, *more]))


@stored("suspect_report")
@dataclass(frozen=True)
class SuspectReport:
    """What `summary` says of the suspect rows, of which `n_far` lie far out in X.

    `means` are those of a regression's y, with the suspects and without them. `n_cells` more rows
    are suspect for a cell alone.
    """

    n_suspects: int
    n_far: int
    n_rows: int
    is_label: bool
    cautions: tuple[str, ...] = ()
    means: tuple[float, ...] = ()
    pattern: str | None = None
    n_cells: int = 0

    @classmethod
    def of(cls, rows: Rows, outliers: Array, far: Array, n_rows: int) -> "SuspectReport":
        parts = (rows, rows.take(~outliers)) if outliers.any() and not rows.n_classes else ()
        means = tuple(float(np.average(part.y, weights=part.weights)) for part in parts)
        return cls(
            int(outliers.sum()),
            int(np.sum(outliers & far)),
            n_rows,
            rows.n_classes > 0,
            means=means,
        )

    def __str__(self) -> str:
        doubt = [f"{self.pattern}, so they may be real."] if self.pattern else []
        shift = "The mean of y is {:.4g} with all rows, and {:.4g} with the trusted ones."
        means = [shift.format(*self.means)] if self.means else []
        return " ".join([self._count(), *means, *doubt, *self.cautions])

    def _count(self) -> str:
        if not (total := self.n_suspects + self.n_cells):
            return f"None of the {self.n_rows} training rows is suspect."
        near = (
            "a label that is more likely wrong than right"
            if self.is_label
            else "a y that stands apart from the noise of the others"
        )
        reasons = [
            (self.n_suspects - self.n_far, f"has {near}", f"have {near}"),
            (self.n_far, "lies far out in X and does not fit", "lie far out in X and do not fit"),
            (self.n_cells, "holds a doubted cell", "hold a doubted cell"),
        ]
        why = ", and ".join(f"{n} {one if n == 1 else many}" for n, one, many in reasons if n)
        verb = "is" if total == 1 else "are"
        return f"{total} of the {self.n_rows} training rows {verb} suspect (suspect_): {why}."

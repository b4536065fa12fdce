"""The laws of class labels and of any other response, if it is right and after each accident."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from skpacbayes._core.rows import Rows
from skpacbayes._errors.responses_leverage import dense
from skpacbayes._errors.responses_mixture import (
    CHARGE,
    LOG_RANGE,
    N_STEPS,
    VISIBLE,
    Explanation,
    ResponseLaw,
    View,
    likeliest,
    log_wild,
)
from skpacbayes._models.hypotheses import HypothesisClass
from skpacbayes._models.linear.held_out import HeldOut
from skpacbayes._storage import stored
from skpacbayes._types import Array

_MOST_OF_A_CLASS = 1 / 3  # that wrong labels may supply; more is a class that X hardly predicts
_STEEPER = 2.0  # wrong labels flatten a fit, so their search sets out from a steeper one
_STRONGEST = 12  # columns; an interaction that bends a fit has strong main effects


@stored("label_law")
@dataclass(frozen=True)
class LabelLaw(ResponseLaw):
    """P(label j) = (1 - Σ `rates`) softmax_j(`steepness` · scores + `shifts`) + `rates`_j.

    Wrong labels flatten a fit and move its boundary, which the steepness and the shifts undo.
    A label that is unrelated to X follows the classes' `shares`.
    """

    steepness: float
    shifts: Array
    rates: Array
    shares: Array
    n_learned: float

    kinds = ("right", "label", "label")
    sizes = (0, 1, 1)

    @classmethod
    def learn(cls, rows: Rows, held: HeldOut, right: Array, near: Array) -> "LabelLaw":
        """Return the best of three laws: no wrong labels, one rate for all classes, one for each.

        A missing interaction looks like wrong labels, so the first is credited with the best one.
        """
        near = near | (right > 0.5)
        logits, y, n_classes = _logits(held)[near], rows.y[near], rows.n_classes
        plain = cls._fit(logits, y, np.zeros((0, n_classes)))
        laws = [(*cls._fit(logits, y, np.ones((1, n_classes))), 2)]
        each = cls._fit(logits, y, np.eye(n_classes))
        if np.all(each[1].rates * (1 - each[1].shares) <= _MOST_OF_A_CLASS * each[1].shares):
            laws.append((*each, 1 + n_classes))
        cost, law = min(
            ((cost + CHARGE * size, law) for cost, law, size in laws), key=lambda pair: pair[0]
        )
        if cost < plain[0] and cost < plain[0] - _gain_of_a_product(
            rows.take(near), plain[1]._logs(logits)
        ):
            return law
        return plain[1]

    @classmethod
    def _fit(cls, logits: Array, y: Array, ties: Array) -> tuple[float, "LabelLaw"]:
        """`ties`, (n_rates, n_classes), marks the classes that share each rate."""
        (n_rows, n_classes), center = logits.shape, logits.mean(axis=0)
        own, logits = np.eye(n_classes)[:, y], np.ascontiguousarray((logits - center).T)
        # The search moves in about the standard errors, and the rates as roots of their odds.
        units = np.repeat([2, 2, 0.5], [1, n_classes, len(ties)]) / math.sqrt(n_rows)

        def cost(point: Array) -> tuple[float, Array]:
            (log_steepness,), shifts, roots = np.split(units * point, [1, 1 + n_classes])
            scores, odds = np.exp(log_steepness) * logits, roots**2 @ ties
            chances = softmax(scores + shifts[:, None], axis=0)
            right = np.einsum("ij,ij->j", chances, own)
            totals = right + odds[y] + 1e-12
            pulls = (chances - own) * (right / totals)
            by_odds = n_rows / (1 + odds.sum()) - own @ (1 / totals)
            by_steepness = np.vdot(pulls, scores) + log_steepness
            slopes = np.r_[by_steepness, pulls.sum(axis=1), 2 * roots * (ties @ by_odds)]
            value = n_rows * math.log1p(odds.sum()) - np.log(totals).sum() + log_steepness**2 / 2
            return value, units * slopes

        steeper = _STEEPER if len(ties) else 1.0
        first = np.r_[math.log(steeper), steeper * center, [(0.1 / n_classes) ** 0.5] * len(ties)]
        options = {"gtol": 0.05, "ftol": 1e-6, "maxiter": 60}
        found = minimize(cost, first / units, jac=True, method="L-BFGS-B", options=options)
        (log_steepness,), shifts, roots = np.split(units * found.x, [1, 1 + n_classes])
        steepness, odds = math.exp(min(log_steepness, 9)), roots**2 @ ties
        rates, shares = odds / (1 + odds.sum()), (own.sum(axis=1) + 1) / (n_rows + n_classes)
        return found.fun, cls(steepness, shifts - steepness * center, rates, shares, len(ties))

    def _logs(self, logits: Array) -> Array:
        return log_softmax(self.steepness * logits + self.shifts, axis=1)

    def first_rates(self) -> Array:
        return np.array([1 - self.rates.sum(), 1e-4, self.rates.sum()])

    def log_densities(self, rows: Rows, held: HeldOut) -> Array:
        right = self._logs(_logits(held))[np.arange(len(rows)), rows.y]
        wrong = np.log((self.rates + 1e-12) / np.sum(self.rates + 1e-12))[rows.y]
        return np.column_stack([right, np.log(self.shares)[rows.y], wrong])

    def log_odds(self, rows: Rows, held: HeldOut, joint: Array) -> Array:
        """A label that is drawn at random may be the right one."""
        same = self._logs(_logits(held))[np.arange(len(rows)), rows.y]
        wrong = np.logaddexp(joint[:, 1], joint[:, 2] + np.log(-np.expm1(same)))
        return wrong - np.logaddexp(joint[:, 0], joint[:, 2] + same)

    def suggested(self, rows: Rows, held: HeldOut, kinds: Array) -> Array:
        return self._logs(_logits(held)).argmax(axis=1)


def explain_labels(rows: Rows, excess: Array, model: HypothesisClass[Any]) -> Explanation:
    """Run EM from the near rows and then, if it rejects far rows, from those as well."""
    fit, near = model.refits(rows, excess <= 1)[0]
    view = View(rows, fit, partial(LabelLaw.learn, near=near), excess, np.ones(len(rows)))
    first = view.explain(1.0 * near)
    if np.all(first.right[~near] > 0.5):
        return first
    return likeliest([first, view.explain(np.maximum(first.right, ~near), 2)])


def _logits(held: HeldOut) -> Array:
    """Return a score for each class, flattened by its uncertainty (MacKay 1992)."""
    scores = held.scores / np.sqrt(1 + math.pi / 8 * held.variances)
    return np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores


def _gain_of_a_product(rows: Rows, log_chances: Array) -> float:
    """Return the nats gained by the product of two columns that Rao's test picks, less a charge."""
    chances, X = np.exp(log_chances), rows.read()
    centered, squares = (
        log_chances - log_chances.mean(axis=0),
        X.multiply(X) if hasattr(X, "multiply") else X * X,
    )
    ones = np.full(len(rows), 1 / len(rows))
    sds = np.sqrt((ones @ squares - (ones @ X) ** 2).clip(0))
    strengths = np.linalg.norm(X.T @ centered, axis=1) / np.where(sds > 0, sds, np.inf)
    Z = dense(X[:, np.argsort(-strengths, kind="stable")[:_STRONGEST]])
    Z = (Z - Z.mean(axis=0)) / (Z.std(axis=0) + 1e-100)
    first, second = np.triu_indices(Z.shape[1])
    products, known = Z[:, first] * Z[:, second], np.column_stack([Z, np.ones(len(Z))])
    roots = np.sqrt(np.sum(chances * (1 - chances), axis=1, keepdims=True))
    news = products - known @ np.linalg.lstsq(roots * known, roots * products, rcond=1e-8)[0]
    is_own = np.eye(rows.n_classes)[rows.y]
    pulls = (is_own - chances).T @ news
    steps = pulls * (rows.n_classes - 1) / (np.square(roots * news).sum(axis=0) + 1)
    best = np.argmax(np.sum(pulls * steps, axis=0))
    moved = (
        log_softmax(log_chances + np.outer(news[:, best], steps[:, best] * size), 1)
        for size in (0.5, 1, 2)
    )
    gain = max(np.vdot(is_own, each - log_chances) for each in moved)
    return max(gain - math.log(len(first)) - CHARGE * (rows.n_classes - 1), 0.0)


@stored("own_law")
@dataclass(frozen=True)
class OwnLaw(ResponseLaw):
    """A family's own law, widened by `dispersion`. The root of its deviance serves as a residual.

    `unit` is the noise as a change of the first score, and `marks` are quantiles of that score.
    A censored response that the model allows has a deviance near 0, and so is never doubted.
    """

    unit: float
    marks: Array
    dispersion: float
    least_peak: float
    n_learned: float

    kinds = ("right", "wild", "wild")
    sizes = (0, 1, 1)

    @classmethod
    def learn(cls, rows: Rows, held: HeldOut, right: Array) -> "OwnLaw":
        kept = right >= min(0.5, right.max())
        unit = math.sqrt(np.median(held.variances[kept, 0]) * kept.sum() / max(held.n_fitted, 1))
        marks = np.quantile(held.scores[kept, 0], np.linspace(0.05, 0.95, 10))
        own, peaks = cls(unit, marks, 1.0, -np.inf, 0)._own_and_peaks(rows, held)
        dispersion = 2 * float(np.mean((peaks - own)[kept]))
        is_wider = kept.sum() * (dispersion - 1 - math.log(max(dispersion, 1))) / 2 > CHARGE
        least_peak = float(np.quantile(peaks[kept], 0.05)) - LOG_RANGE
        return cls(unit, marks, dispersion if is_wider else 1.0, least_peak, is_wider)

    def normal_scores(self, rows: Rows, held: HeldOut) -> Array:
        own, peaks = self._own_and_peaks(rows, held)
        return np.sqrt(2 * (peaks - own) / self.dispersion)

    def _own_and_peaks(self, rows: Rows, held: HeldOut) -> tuple[Array, Array]:
        """Return each y's log density at its scores, and at the first score that suits it best."""
        places, steps = np.zeros((len(rows), 1)), np.linspace(-1, 1, 7)
        for width in 2 * LOG_RANGE / 3.0 ** np.arange(6):
            tried = places + width * steps
            logs = _log_density(rows, held, held.scores[:, :1] + self.unit * np.sinh(tried))
            places = np.take_along_axis(tried, logs.argmax(axis=1)[:, None], axis=1)
        own = _log_density(rows, held, held.scores[:, :1])[:, 0]
        return own, np.maximum(logs.max(axis=1).clip(self.least_peak), own)

    def log_densities(self, rows: Rows, held: HeldOut) -> Array:
        own, peaks = self._own_and_peaks(rows, held)
        widening = self.dispersion + held.variances[:, 0] / self.unit**2
        z = np.sqrt(2 * (peaks - own) / self.dispersion)
        right = peaks - (peaks - own) / widening - np.log(widening) / 2
        wild = peaks + log_wild(z, VISIBLE) + math.log(2 * math.pi / self.dispersion) / 2
        others = _log_density(rows, held, np.tile(self.marks, (len(rows), 1)))
        unrelated = np.logaddexp(logsumexp(others, axis=1) - math.log(len(self.marks)), wild)
        return np.column_stack([right, unrelated - math.log(2), wild])

    def suggested(self, rows: Rows, held: HeldOut, kinds: Array) -> Array:
        if not rows.n_classes:
            return rows.family.mean(held.scores[:, 0])
        each = (replace(rows, y=np.full(len(rows), code)) for code in range(rows.n_classes))
        return np.hstack([_log_density(one, held, held.scores[:, :1]) for one in each]).argmax(1)


def explain_others(rows: Rows, excess: Array, model: HypothesisClass[Any]) -> Explanation:
    """Run EM from a fit that is concentrated on its best rows, and from all rows."""
    fit, near = model.refits(rows, excess <= 1)[0]
    view, kept = View(rows, fit, OwnLaw.learn, excess, np.ones(len(rows))), near
    for _ in range(N_STEPS - 1):
        held = fit(replace(rows, weights=rows.weights * kept))
        sizes = OwnLaw.learn(rows, held, 1.0 * kept).normal_scores(rows, held)
        kept = near & (sizes <= max(0.6 * VISIBLE, np.median(sizes[near])))
    found = [view.explain(1.0 * kept)]
    return likeliest(
        [*found, view.explain(np.ones(len(rows)))] if found[0].accuses else found
    ).settled()


def _log_density(rows: Rows, held: HeldOut, first: Array) -> Array:
    """Return the family's log densities with `first`, (n_rows, m), in place of the first score."""
    scores = np.repeat(held.scores[..., None], first.shape[1], axis=2)
    scores[:, 0] = first
    return np.fmax(rows.family.log_density(scores, rows), -1e100)

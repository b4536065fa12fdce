"""The laws of class labels and of any other response, if it is right and after each accident."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from skpacbayes._core.rows import Rows
from skpacbayes._errors.responses_leverage import dense
from skpacbayes._errors.responses_mixture import (
    CHARGE,
    N_STEPS,
    Explanation,
    ResponseLaw,
    View,
    likeliest,
)
from skpacbayes._models.hypotheses import HypothesisClass
from skpacbayes._models.linear.held_out import HeldOut
from skpacbayes._storage import stored
from skpacbayes._types import Array

_MOST_OF_A_CLASS = 1 / 3  # that wrong labels may supply; more is a class that X hardly predicts
_STEEPER = 2.0  # wrong labels flatten a fit, so their search sets out from a steeper one
_CONCENTRATED = 1.8  # the normal score within which rows are kept, on the way to a first fit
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
        logits, y, n_classes = _logits(rows, held)[near], rows.y[near], rows.n_classes
        plain = cls._fit(logits, y, np.zeros((0, n_classes)))
        laws = [(*cls._fit(logits, y, np.ones((1, n_classes))), 2)]
        # On an ordered scale, a wrong label shows most at the two ends.
        for ties in [np.eye(n_classes), np.eye(n_classes)[[0, -1]]][: 1 + rows.family.is_ordered]:
            each = cls._fit(logits, y, ties)
            if np.all(each[1].rates * (1 - each[1].shares) <= _MOST_OF_A_CLASS * each[1].shares):
                laws.append((*each, 1 + len(ties)))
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
        right = self._logs(_logits(rows, held))[np.arange(len(rows)), rows.y]
        wrong = np.log((self.rates + 1e-12) / np.sum(self.rates + 1e-12))[rows.y]
        return np.column_stack([right, np.log(self.shares)[rows.y], wrong])

    def log_odds(self, rows: Rows, held: HeldOut, joint: Array) -> Array:
        """A label that is drawn at random may be the right one."""
        same = self._logs(_logits(rows, held))[np.arange(len(rows)), rows.y]
        wrong = np.logaddexp(joint[:, 1], joint[:, 2] + np.log(-np.expm1(same)))
        return wrong - np.logaddexp(joint[:, 0], joint[:, 2] + same)

    def suggested(self, rows: Rows, held: HeldOut, kinds: Array) -> Array:
        return self._logs(_logits(rows, held)).argmax(axis=1)


def explain_labels(rows: Rows, excess: Array, model: HypothesisClass[Any]) -> Explanation:
    """Run EM from the near rows and then, if it rejects far rows, from those as well."""
    fit, near = model.refits(rows, excess <= 1)[0]
    view = View(rows, fit, partial(LabelLaw.learn, near=near), excess, np.ones(len(rows)))
    first = view.explain(1.0 * near)
    if np.all(first.right[~near] > 0.5):
        return first
    return likeliest([first, view.explain(np.maximum(first.right, ~near), 2)])


def _logits(rows: Rows, held: HeldOut) -> Array:
    """Return a score for each class, flattened by its uncertainty (MacKay 1992)."""
    logits = rows.family.logits(held.scores[..., None])[..., 0]
    scores = logits / np.sqrt(1 + math.pi / 8 * held.variances)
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
    """A family's own law against its own accidents. `scales` are what it learns for them."""

    scales: tuple[float, ...]
    kinds: tuple[str, ...]
    sizes: tuple[int, ...]

    n_learned = 0

    @classmethod
    def learn(cls, rows: Rows, held: HeldOut, right: Array) -> "OwnLaw":
        scales = rows.family.error_scales(rows, held.scores, right >= min(0.5, right.max()))
        count = rows.family.n_accidents
        return cls(scales, ("right", *["wild"] * count), (0, *[1] * count))

    def _rivals(self, rows: Rows, held: HeldOut) -> list[Array]:
        return rows.family.rivals(rows, held.scores, held.variances[:, 0], self.scales)

    def normal_scores(self, rows: Rows, held: HeldOut) -> Array:
        return self._rivals(rows, held)[0]

    def log_densities(self, rows: Rows, held: HeldOut) -> Array:
        return np.fmax(np.column_stack(self._rivals(rows, held)[1:]), -1e100)

    def suggested(self, rows: Rows, held: HeldOut, kinds: Array) -> Array:
        return rows.family.mean(held.scores[:, 0])


def explain_others(rows: Rows, excess: Array, model: HypothesisClass[Any]) -> Explanation:
    """Run EM from a fit that is concentrated on its best rows, from the usual, and from all."""
    (refit, near), known = model.refits(rows, excess <= 1)[0], {}

    def fit(weighted: Rows) -> HeldOut:
        """The runs often meet, and a fit of nearly the same weights serves as well."""
        if (key := (weighted.weights > 0).tobytes()) not in known:
            known[key] = refit(weighted)
        return known[key]

    view = View(rows, fit, OwnLaw.learn, excess, np.ones(len(rows)))
    usual = near & rows.family.is_usual(rows)
    kept = usual = usual if usual.any() else near
    for _ in range(N_STEPS - 2):
        held = fit(replace(rows, weights=rows.weights * kept))
        sizes = OwnLaw.learn(rows, held, 1.0 * kept).normal_scores(rows, held)
        kept = near & (sizes <= max(_CONCENTRATED, np.median(sizes[near])))
    found = [view.explain(1.0 * start) for start in (kept, usual)]
    if found[1].accuses and not usual.all():
        found.append(view.explain(np.ones(len(rows))))
    return likeliest(found).settled()

"""Finitely many fitted members: their risks, and their exact weights.

The bounds hold for all weights at once, so γ, R̂ and the rule may use the certified rows freely.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logit, ndtri, softmax

from skpacbayes import bounds
from skpacbayes._certificates.issue import issue_certificate
from skpacbayes._core.gather import Deployed, measure_draws
from skpacbayes._core.measurement import Assumption, Draws, Measurement, Terms
from skpacbayes._core.model import Model, Scorer
from skpacbayes._core.options import Options
from skpacbayes._core.quantity import MeanLoss
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._quantities.capped_loss import CappedLoss
from skpacbayes._threads import slices
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.risks import _tuned_by_stratum

TILE = 2**20  # scores held at a time
_SURE = 700.0  # the log odds that stand for a probability of 1
_OUTLIER_SCALES = 5.0
_LEAST_SCALE = 1e-9  # as a share of the clip, so that an exact fit leaves γ finite
_DELTA = Options().delta
# Factors on the Bayes-like γ. Among equal bounds the first wins, so 1 leads.
_GAMMA_FACTORS = (1.0, *np.geomspace(2.0**-10, 2.0**6, 25))


@dataclass(frozen=True)
class FiniteModel(Model):
    """A row of X holds each member's prediction: a response, or a class code that scores 1.

    If X has a third axis, it holds the classes' probabilities, whose logarithms are the scores.
    """

    def scorer(self, theta: Array, rows: Rows) -> Scorer:
        def scores(part: slice) -> Array:
            predictions = rows.X[np.ix_(rows.index[part], theta)]
            if predictions.ndim == 3:
                return _log_odds(predictions.transpose(0, 2, 1))
            predictions = predictions[:, None]
            if rows.n_classes > 2:
                return 1.0 * (predictions == np.arange(rows.n_classes)[:, None])
            return 2.0 * predictions - 1 if rows.n_classes else predictions.astype(float)

        return Scorer(scores, max(1, TILE // (len(theta) * rows.n_outputs)))


def _log_odds(probabilities: Array) -> Array:
    """With two classes, a probability that equals a threshold gets exactly its score, and ties."""
    if probabilities.shape[1] == 2:
        return logit(probabilities[:, 1:]).clip(-_SURE, _SURE)
    return np.log(probabilities.clip(math.exp(-_SURE)), order="C")


@dataclass(frozen=True)
class _Pilot:
    """What the best member shows: the arguments of `Risk.tune`, and the scale of γ and the loss."""

    losses: Array
    outliers: Array
    gamma_per_row: float = 1.0
    scale: float = 1.0


def member_risks(rows: Rows, quantity: MeanLoss, risk: Any, *, capped: bool) -> tuple[Array, float]:
    """Return the members' risks on rows of positive weight, and γ for one unit of weight."""
    if isinstance(quantity, CappedLoss):
        pilot = _best_member(rows, quantity, is_robust=traits(risk).robust)
    else:
        # An error cannot be told from a bad label, and costs no more. To discard the errors as
        # outliers would give every good member a risk of 0.
        pilot = _Pilot(np.ones(len(rows)), np.zeros(len(rows), dtype=bool))
    strata = rows.family.strata(rows) if risk._is_by_stratum else [np.arange(len(rows))]
    tuned = _tuned_by_stratum(risk, strata, pilot.losses, pilot.outliers)[0]
    totals = np.zeros(rows.n_columns)
    for chunk in slices(rows.n_columns, TILE // len(rows)):
        scores = FiniteModel().scorer(np.arange(rows.n_columns)[chunk], rows).scores(slice(None))
        if isinstance(quantity, CappedLoss) and not capped:
            losses = quantity.plugin(rows.y - scores[:, 0].T, pilot.scale)
        else:
            losses = quantity.cap * np.minimum(quantity.losses(scores, rows).T, 1.0)
        for each, members in zip(tuned, strata, strict=True):
            if len(weights := rows.weights[members]):
                totals[chunk] += weights.sum() * each._estimate(losses[:, members], weights)
    return totals / rows.weights.sum(), pilot.gamma_per_row


def _best_member(rows: Rows, loss: CappedLoss, *, is_robust: bool) -> _Pilot:
    def spread(residuals: Array) -> float:
        if is_robust:
            return float(np.median(np.abs(residuals))) / ndtri(0.75)
        return math.sqrt(np.average(np.square(residuals), weights=rows.weights))

    residuals = min((rows.y - member[rows.index] for member in rows.X.T), key=spread)
    outliers = is_robust & (np.abs(residuals) > _OUTLIER_SCALES * spread(residuals))
    good, plugin = residuals[~outliers], loss.plugin
    scale = math.sqrt(np.average(np.square(good), weights=rows.weights[~outliers]))
    scale = max(scale, _LEAST_SCALE * loss.clip)
    with np.errstate(divide="ignore"):
        per_row = plugin.gamma_per_row(good, scale)
    if not math.isfinite(per_row):
        per_row = plugin.gamma_per_row(np.array([-scale, scale]), scale)
    working = WorkingLoss(plugin, 1.0, scale)
    floored = rows.family.floored_losses(working, np.zeros((len(rows), 1)), residuals)
    return _Pilot(floored, outliers, per_row, scale)


@dataclass(frozen=True)
class Weighing:
    """The checked parameters that turn losses into weights."""

    rule: str
    risk: Any
    gamma: float | str
    temperature: float


@dataclass(frozen=True)
class FiniteClass:
    """The members' predictions on the `certified` rows, which `prior` has not seen."""

    certified: Rows
    prior: Array
    terms: Terms
    assumptions: tuple[Assumption, ...]

    def measurement(self, weights: Array, member: int | None = None) -> Measurement:
        """`member` is the one that predicts, if one was drawn by these weights."""
        kept = np.flatnonzero(weights)
        weights, masses = weights[kept], self.prior[kept]
        draws = Draws(FiniteModel(), kept, weights, np.log(weights) - np.log(masses), masses)
        deployed = Deployed(None if member is None else int(np.searchsorted(kept, member)))
        return measure_draws(draws, deployed, self.certified, self.terms, self.assumptions)


def weigh(members: FiniteClass, weighing: Weighing) -> tuple[Array, float]:
    """Return the members' weights, and γ, which is infinite under Occam's rule."""
    prior, quantity, is_occam = members.prior, members.terms.quantity, weighing.rule == "occam"
    rows = members.certified.take(members.certified.weights > 0)
    risks, auto = np.zeros(len(prior)), 0.0
    if len(rows):
        risks, per_row = member_risks(rows, quantity, weighing.risk, capped=is_occam)
        auto = float(rows.weights.sum()) * per_row
    if is_occam:
        return _occam_choice(risks / quantity.cap, prior, len(members.certified)), math.inf

    unlabelled = replace(members.certified, subgroups=None)
    trial = replace(members, certified=unlabelled, terms=members.terms.bare())

    def certified(gamma: float) -> float:
        measurement = trial.measurement(_gibbs_weights(risks, prior, gamma))
        return issue_certificate(measurement, Options()).value

    if weighing.gamma == "bound":
        gamma = float(min((auto * factor for factor in _GAMMA_FACTORS), key=certified))
    else:
        gamma = auto if weighing.gamma == "auto" else float(weighing.gamma)
    gamma /= weighing.temperature
    return _gibbs_weights(risks, prior, gamma), gamma


def _gibbs_weights(risks: Array, prior: Array, gamma: float) -> Array:
    excess = risks - risks.min()
    with np.errstate(over="ignore", invalid="ignore"):
        return softmax(np.log(prior) - np.where(excess > 0, gamma * excess, 0))


def _occam_choice(shares: Array, prior: Array, n: int) -> Array:
    prices = bounds.occam_bound(empirical=0 * prior, prior_mass=prior, n=max(n, 1), delta=_DELTA)
    return (np.arange(len(prior)) == np.argmin(shares + prices)).astype(float)

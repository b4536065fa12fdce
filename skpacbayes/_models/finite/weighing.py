"""Exact weights on a finite class, and their evidence.

The bounds hold for all weights at once, so γ, R̂ and the rule may use the certified rows freely.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from skpacbayes import bounds
from skpacbayes._core.assumptions import Assumption
from skpacbayes._core.evidence import Draws, Evidence, Terms
from skpacbayes._core.gather import Deployed, gather_evidence
from skpacbayes._core.issue import issue_certificate
from skpacbayes._core.options import Options
from skpacbayes._core.rows import Rows
from skpacbayes._models.finite.member_risks import member_risks
from skpacbayes._models.finite.model import FiniteModel
from skpacbayes._types import Array

_DELTA = Options().delta
# Factors on the Bayes-like γ. Among equal bounds the first wins, so 1 leads.
_GAMMA_FACTORS = (1.0, *np.geomspace(2.0**-10, 2.0**6, 25))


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

    def evidence(self, weights: Array, member: int | None = None) -> Evidence:
        """`member` is the one that predicts, if one was drawn by these weights."""
        kept = np.flatnonzero(weights)
        weights, masses = weights[kept], self.prior[kept]
        draws = Draws(FiniteModel(), kept, weights, np.log(weights) - np.log(masses), masses)
        deployed = Deployed(None if member is None else int(np.searchsorted(kept, member)))
        return gather_evidence(draws, deployed, self.certified, self.terms, self.assumptions)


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
        evidence = trial.evidence(_gibbs_weights(risks, prior, gamma))
        return issue_certificate(evidence, Options()).value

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

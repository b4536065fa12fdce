"""Exact weights on a finite class, and their evidence.

The bounds hold for all weights at once, so γ, R̂ and the rule may use the certified rows freely.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from skpacbayes import bounds
from skpacbayes._core.assumptions import Assumption
from skpacbayes._core.evidence import Evidence, summarise_losses
from skpacbayes._core.issue import issue_certificate
from skpacbayes._core.options import Options
from skpacbayes._models.finite.outcomes import Outcomes, Pilot
from skpacbayes._models.finite.risks import TILE, member_risks
from skpacbayes._threads import slices
from skpacbayes._types import Array
from skpacbayes.risks import EmpiricalMean

_DELTA = Options().delta
# Factors on the Bayes-like γ. Among equal bounds the first wins, so 1 leads.
_GAMMA_FACTORS = (1.0, *np.geomspace(2.0**-10, 2.0**6, 25))
_STAKES = np.geomspace(1e-3, 0.95, 64)
_TYPICAL_KL = 1.0


@dataclass(frozen=True)
class Weighing:
    """The checked parameters that turn losses into weights."""

    rule: str
    risk: Any
    gamma: float | str
    temperature: float


@dataclass(frozen=True)
class FiniteClass:
    """Members measured on the certified rows. `prior` and `stake` have not seen those rows."""

    outcomes: Outcomes
    prior: Array
    stake: float | None
    assumptions: tuple[Assumption, ...]
    has_learned_anchor: bool

    def evidence(self, weights: Array, *, is_single: bool = False) -> Evidence:
        outcomes, kept = self.outcomes, np.flatnonzero(weights)
        n, weights, tile_rows = len(outcomes.y), weights[kept], max(1, TILE // len(weights))
        tandem, predictor = None, "mean"
        if outcomes.loss is None:
            wrong = (outcomes.shares(kept, rows) @ weights for rows in slices(n, tile_rows))
            tandem = min(sum(float(mass @ mass) for mass in wrong) / max(n, 1), 1.0)
            predictor = "vote"
        return Evidence(
            weights=weights,
            complexities=np.log(weights) - np.log(self.prior[kept]),
            losses=summarise_losses(
                lambda rows: outcomes.shares(kept, rows), n, weights, tile_rows
            ),
            loss=outcomes.loss,
            predictor="single" if is_single else predictor,
            assumptions=self.assumptions,
            has_learned_anchor=self.has_learned_anchor,
            stake=self.stake,
            prior_masses=self.prior[kept],
            tandem=tandem,
        )


def weigh(members: FiniteClass, weighing: Weighing, row_weights: Array) -> tuple[Array, float]:
    """Return the members' weights, and γ, which is infinite under Occam's rule."""
    outcomes, prior, rows = members.outcomes, members.prior, np.flatnonzero(row_weights)
    risks, auto = np.zeros(len(prior)), 0.0
    if len(rows):
        weights, is_robust = row_weights[rows], type(weighing.risk) is not EmpiricalMean
        pilot = outcomes.pilot(rows, weights, is_robust=is_robust)
        risks = _risks(outcomes, weighing, pilot, rows, weights)
        auto = float(weights.sum()) * pilot.gamma_per_row
    if weighing.rule == "occam":
        return _occam_choice(risks, prior, outcomes), math.inf

    def certified(gamma: float) -> float:
        evidence = members.evidence(_gibbs_weights(risks, prior, gamma))
        return issue_certificate(evidence, Options()).value

    if weighing.gamma == "bound":
        gamma = float(min((auto * factor for factor in _GAMMA_FACTORS), key=certified))
    else:
        gamma = auto if weighing.gamma == "auto" else float(weighing.gamma)
    gamma /= weighing.temperature
    return _gibbs_weights(risks, prior, gamma), gamma


def choose_stake(shares: Array, n_certified: int) -> float:
    """Return the betting bound's η for losses like `shares`, which must be of anchor rows."""
    # One loss at the cap keeps a lucky pilot from staking everything.
    losses = np.append(np.minimum(shares, 1.0), 1.0)
    budget = (_TYPICAL_KL - math.log(_DELTA)) / max(n_certified, 1)
    growth = np.array([np.log1p(-stake * losses).mean() for stake in _STAKES])
    return float(_STAKES[np.argmin(-np.expm1(growth - budget) / _STAKES)])


def _risks(
    outcomes: Outcomes, weighing: Weighing, pilot: Pilot, rows: Array, weights: Array
) -> Array:
    def losses_of(members: slice) -> Array:
        if weighing.rule == "occam" and outcomes.loss is not None:
            return outcomes.loss.cap * np.minimum(outcomes.shares(members, rows).T, 1)
        return outcomes.fitted_losses(members, rows, pilot)

    n_members, groups = len(outcomes.predictions), outcomes.groups(rows)
    return member_risks(losses_of, n_members, weighing.risk, pilot, groups, weights)


def _gibbs_weights(risks: Array, prior: Array, gamma: float) -> Array:
    excess = risks - risks.min()
    with np.errstate(over="ignore", invalid="ignore"):
        return softmax(np.log(prior) - np.where(excess > 0, gamma * excess, 0))


def _occam_choice(risks: Array, prior: Array, outcomes: Outcomes) -> Array:
    cap = 1.0 if outcomes.loss is None else outcomes.loss.cap
    prices = bounds.occam_bound(
        empirical=np.zeros(len(prior)), prior_mass=prior, n=max(len(outcomes.y), 1), delta=_DELTA
    )
    return (np.arange(len(prior)) == np.argmin(risks / cap + prices)).astype(float)

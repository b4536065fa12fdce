"""The sealed run: the only sampling code that a certificate trusts.

It follows a frozen `Plan` once, with fresh randomness. Nothing here may adapt to the particles,
and no caller may run it again because it went badly. Then the cloud is properly weighted: the
expectation of Ẑ · mean(h(draws)) is the integral of h · exp(-γR̂) · π, mixed or not.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from skpacbayes._core.model import Target
from skpacbayes._core.moves import Rung, move, refresh
from skpacbayes._core.proposal import Cloud, Proposal, weight_ess
from skpacbayes._types import Array


@dataclass(frozen=True)
class Plan:
    """A proposal with an exact density, and a ladder of rungs that ends at beta = 1.

    The proposal makes `surplus` times `n_draws` offers, of which the first rung keeps `n_draws`.
    """

    proposal: Proposal
    rungs: tuple[Rung, ...]
    n_draws: int
    surplus: float = 1.0


@dataclass(frozen=True)
class SealedRun:
    """Draws of weight Ẑ/P each. `log_target` is the -γR̂ + log π that the run itself used.

    `pick` is the index of one draw, chosen blind.

    The other fields only describe the run; the last two hold one value for each rung.
    """

    theta: Array
    log_target: Array
    log_normaliser: float
    pick: int
    ess: float
    weight_ess: Array
    acceptance: Array


def seal(plan: Plan, target: Target, rng: np.random.Generator) -> SealedRun:
    """Reweight, resample and move, rung by rung, from the proposal to the posterior."""
    proposal = plan.proposal
    cloud = Cloud.draw(target, proposal, round(plan.surplus * plan.n_draws), rng)
    beta, log_normaliser = 0.0, 0.0
    record = np.ones((2, len(plan.rungs)))
    for step, rung in enumerate(plan.rungs):
        log_weights = (rung.beta - beta) * cloud.log_ratio
        log_normaliser += float(logsumexp(log_weights)) - math.log(len(cloud))
        cloud, beta = cloud.resample(log_weights, plan.n_draws, rng), rung.beta
        record[0, step] = weight_ess(log_weights)
        for _ in range(rung.n_moves):
            moved = move(cloud, target, proposal, rung, rng)
            cloud = moved.cloud
            record[1, step] -= (1 - moved.acceptance) / rung.n_moves
    cloud = refresh(cloud, target, proposal, rng)
    log_target = cloud.log_ratio + proposal.white_log_density(cloud.z)
    theta, pick = proposal.gaussian.color(cloud.z), int(rng.integers(len(cloud)))
    return SealedRun(theta, log_target, log_normaliser, pick, cloud.ess(), *record)

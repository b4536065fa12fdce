"""Adaptive tempered SMC, which tunes a ladder and its moves on its own particles."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from skpacbayes._core.cloud import Cloud, weight_ess
from skpacbayes._core.moves import WIDEST_ANGLE, move
from skpacbayes._core.plan import Rung
from skpacbayes._core.proposal import Proposal
from skpacbayes._core.target import Target
from skpacbayes._types import Array

_ACCEPTANCE = 0.25
_LEAP_ACCEPTANCE = 0.65
_MOST_LEAPS = 6
# Progress is the share of its position that a particle forgets, added over moves.
_RUNG_PROGRESS = 1.0
_FINAL_PROGRESS = 1.5
_ALL_BUT_EXACT = 0.9  # a proposal with this share of effective draws leaves little to repair
# Progress is an average, and hides the particles that sit on a peak, of which there are more the
# more moves are rejected.
_STICKINESS = 0.7


@dataclass(frozen=True)
class Pilot:
    """The last cloud of an adaptive run, and rungs with as many moves as each would like."""

    proposal: Proposal
    cloud: Cloud
    rungs: tuple[Rung, ...]


def temper(
    target: Target,
    proposal: Proposal,
    cloud: Cloud,
    rng: np.random.Generator,
    *,
    least_ess: float,
    most_rungs: int,
    most_moves: int,
) -> Pilot:
    """Take the proposal's `cloud` to the target in the longest steps that keep `least_ess`."""
    rungs: list[Rung] = []
    rung = Rung(beta=0.0, angle=WIDEST_ANGLE, n_moves=0)
    while rung.beta < 1:
        is_last = len(rungs) + 1 >= most_rungs
        beta = 1.0 if is_last else _next_beta(cloud.log_ratio, rung.beta, least_ess)
        log_weights = (beta - rung.beta) * cloud.log_ratio
        cloud = cloud.resample(log_weights, rng)
        if not rungs and beta < 1 and target.force is not None:
            rung = replace(rung, angle=0.7, n_leaps=1)
        rung, progress = replace(rung, beta=beta), 0.0
        wanted = _RUNG_PROGRESS if beta < 1 else _FINAL_PROGRESS
        if not rungs and beta == 1 and weight_ess(log_weights) > _ALL_BUT_EXACT:
            wanted = _RUNG_PROGRESS / 2
        for _ in range(most_moves):
            moved = move(cloud, target, proposal, rung, rng)
            cloud, progress = moved.cloud, progress + moved.progress
            rung = _adapted(rung, moved.acceptance, target.is_rough)
            if progress >= (wanted if target.is_rough else _RUNG_PROGRESS / 2):
                break
        if target.is_rough:
            wanted /= max(moved.acceptance, 0.1) ** _STICKINESS
        rungs.append(replace(rung, n_moves=math.ceil(wanted / max(moved.progress, 1e-4))))
    return Pilot(proposal, cloud, tuple(rungs))


def within_budget(rungs: tuple[Rung, ...], budget: float) -> tuple[Rung, ...]:
    """Cap every rung's moves at the same work, the last at twice that, to fit `budget`."""
    wanted = np.array([rung.n_moves * rung.work for rung in rungs], dtype=float)
    shares = np.append(np.ones(len(rungs) - 1), 2.0)
    if wanted.sum() <= budget:
        return rungs
    level = brentq(lambda cap: np.minimum(wanted, cap * shares).sum() - budget, 0, wanted.max())
    allowed = np.minimum(wanted, level * shares)
    pairs = zip(rungs, allowed, strict=True)
    return tuple(replace(rung, n_moves=max(1, round(work / rung.work))) for rung, work in pairs)


def _next_beta(log_ratio: Array, beta: float, least_ess: float) -> float:
    finite = log_ratio[np.isfinite(log_ratio)]
    finite = finite - finite.max()

    def spare(log_step: float) -> float:
        return weight_ess(math.exp(log_step) * finite) - least_ess

    longest = math.log1p(-beta)
    if spare(longest) >= 0:
        return 1.0
    shortest = math.log(1e-3 * (1 - least_ess) / -finite.min())
    step = math.exp(brentq(spare, shortest, longest, xtol=1e-3))
    return min(beta + max(step, 1e-12 * beta), 1.0)


def _adapted(rung: Rung, acceptance: float, is_rough: bool) -> Rung:
    """Scale the angle toward the acceptance rate that suits the kind of move."""
    if rung.n_leaps and not is_rough:
        factor = np.clip(((1.02 - _LEAP_ACCEPTANCE) / (1.02 - acceptance)) ** 0.5, 0.4, 1.5)
        angle = min(rung.angle * float(factor), math.pi / 2)
        return replace(rung, angle=angle, n_leaps=min(math.ceil(1.2 / angle), _MOST_LEAPS))
    factor = np.clip((acceptance + 0.02) / (_ACCEPTANCE + 0.02), 0.3, 2.0) ** 0.8
    return replace(rung, angle=min(rung.angle * float(factor), WIDEST_ANGLE))

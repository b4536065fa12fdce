"""Adaptive tempered SMC, which tunes a ladder, its moves and its proposal on its own particles."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.optimize import brentq

from skpacbayes._core.gaussian import DenseGaussian, Gaussian
from skpacbayes._core.model import Target
from skpacbayes._core.moves import WIDEST_ANGLE, Rung, move
from skpacbayes._core.proposal import Cloud, Proposal, paired_normals, weight_ess
from skpacbayes._types import Array

_ACCEPTANCE = 0.25
_LEAP_ACCEPTANCE = 0.65
_MOST_LEAPS = 6
# Progress is the share of its position that a particle forgets, added over moves.
_RUNG_PROGRESS = 1.0
_FINAL_PROGRESS = 1.5
# Progress is an average, and hides the particles that sit on a peak, of which there are more the
# more moves are rejected.
_STICKINESS = 0.7
_MOST_STEPS = 6
_REACH = 2.0  # slopes are read over this many sd, so that they rise above a rough surface
_STEP_LENGTHS = np.array([0.0, 0.25, 0.5, 1.0, 2.0, 4.0])
_N_PROBES = 32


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
        cloud = cloud.resample((beta - rung.beta) * cloud.log_ratio, len(cloud), rng)
        if not rungs and beta < 1 and target.force is not None:
            rung = replace(rung, angle=0.7, n_leaps=1)
        rung, progress = replace(rung, beta=beta), 0.0
        wanted = _RUNG_PROGRESS if beta < 1 else _FINAL_PROGRESS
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


def recenter(target: Target, proposal: Gaussian, size: int, rng: np.random.Generator) -> Gaussian:
    """Walk the mean uphill along slopes regressed from the target's values alone."""
    n_parameters = len(proposal.mean)
    if 4 * n_parameters > size:
        return proposal
    for _ in range(_MOST_STEPS):
        z = _REACH * paired_normals(size // 2 * 2, n_parameters, rng)
        heights = target.log_density(proposal.color(z))
        if not np.isfinite(heights).all():
            break
        step = proposal.spread(linalg.lstsq(z, heights - heights.mean())[0])
        probes = proposal.color(paired_normals(_N_PROBES, n_parameters, rng))
        along = (probes + _STEP_LENGTHS[:, None, None] * step).reshape(-1, n_parameters)
        levels = target.log_density(along).reshape(-1, _N_PROBES).mean(axis=1)
        proposal = proposal.at(proposal.mean + _STEP_LENGTHS[levels.argmax()] * step)
        if levels.max() < levels[0] + math.sqrt(n_parameters):
            break
    return proposal


def refit(proposal: Gaussian, z: Array, n_effective: float) -> Gaussian:
    """Match the moments of whitened draws, shrunk as far as `n_effective` of them deserve."""
    n_parameters = z.shape[1]
    shift = z.mean(axis=0)
    gaps = z - shift
    # James-Stein: a shift no longer than its own sampling error is not taken.
    trust = max(0.0, 1 - gaps.var() * n_parameters / n_effective / (shift @ shift + 1e-300))
    moved = proposal.at(proposal.color(trust * shift))
    if not isinstance(moved, DenseGaussian):
        return moved
    share = n_effective / (n_effective + 2 * n_parameters)
    covariance = share * gaps.T @ gaps / len(z) + (1 - share) * np.eye(n_parameters)
    return moved.reshaped(covariance)

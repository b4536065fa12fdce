"""Metropolis moves that leave a rung invariant. Each particle moves on its own.

A rotation of the whitened position with a fresh velocity preserves the proposal exactly
(preconditioned Crank-Nicolson), so only the target's departure from it is ever rejected. Kicks
from the force between half rotations make the move Hamiltonian. The force may be wrong: any
function of the position keeps the map reversible and its volume fixed.
"""

import math
from dataclasses import dataclass

import numpy as np

from skpacbayes._core.gaussian import Gaussian, LowRankGaussian
from skpacbayes._core.model import Force, Target
from skpacbayes._core.proposal import Cloud, Proposal, paired_uniforms
from skpacbayes._types import Array

_JITTER = 2.0  # each particle's angle is within this factor of the rung's
WIDEST_ANGLE = _JITTER * math.pi / 2  # at which every proposal is an independent draw


@dataclass(frozen=True)
class Rung:
    """The target ``proposal**(1 - beta) * posterior**beta``, and the moves made on it.

    A move is `n_leaps` steps through about `angle` that follow the target's force, or, with no
    leaps, one step that ignores it.
    """

    beta: float
    angle: float
    n_moves: int
    n_leaps: int = 0

    @property
    def work(self) -> int:
        """The cost of one move, in evaluations of the risk."""
        return 1 + 2 * self.n_leaps


@dataclass(frozen=True)
class Moved:
    """`progress` is the expected share of its position that a particle forgot."""

    cloud: Cloud
    acceptance: float
    progress: float


def move(
    cloud: Cloud, target: Target, proposal: Proposal, rung: Rung, rng: np.random.Generator
) -> Moved:
    """Make one of the rung's moves."""
    jitter = _JITTER ** (0.3 if rung.n_leaps else 1.0)
    angles = rung.angle * jitter ** (2 * paired_uniforms(len(cloud), rng) - 1)
    angles = np.minimum(angles, math.pi / 2)[:, None]
    velocity = proposal.velocities(len(cloud), rng, cloud.z)
    if rung.n_leaps and target.force is not None:
        assert math.isinf(proposal.df)  # the heat of a leap is a Gaussian's
        z, heat = _leap(cloud.z, velocity, target.force, proposal.gaussian, rung, angles)
    else:
        z, heat = np.cos(angles) * cloud.z + np.sin(angles) * velocity, np.zeros(len(cloud))
    moved, chances = _accept(cloud, Cloud.at(z, target, proposal), rung.beta, heat, rng)
    forgotten = 1 - np.cos(np.minimum(angles[:, 0] * max(rung.n_leaps, 1), math.pi / 2))
    return Moved(moved, float(chances.mean()), float(np.mean(chances * forgotten)))


def refresh(cloud: Cloud, target: Target, proposal: Proposal, rng: np.random.Generator) -> Cloud:
    """At beta = 1, redraw the directions that a low-rank proposal leaves to the prior."""
    if not isinstance(proposal.gaussian, LowRankGaussian):
        return cloud
    fresh, basis = proposal.velocities(len(cloud), rng, cloud.z), proposal.gaussian.basis
    z = fresh + (cloud.z - fresh) @ basis @ basis.T
    return _accept(cloud, Cloud.at(z, target, proposal), 1.0, np.zeros(len(cloud)), rng)[0]


def _leap(
    z: Array, velocity: Array, force: Force, proposal: Gaussian, rung: Rung, angles: Array
) -> tuple[Array, Array]:
    """Return the end of the trajectory, and the Gaussian energy that the kicks added."""
    basis = force.basis
    start = (z, velocity) if basis is None else (z @ basis, velocity @ basis)
    position, speed = _rotate(*start, angles / 2)
    for leap in range(1, rung.n_leaps + 1):
        speed += rung.beta * angles * force.kick(position, proposal)
        position, speed = _rotate(position, speed, angles if leap < rung.n_leaps else angles / 2)
    heat = _energy(position) + _energy(speed) - _energy(start[0]) - _energy(start[1])
    if basis is None:
        return position, heat
    # Off the basis nothing kicks, so the particle only rotates there.
    cos, sin = np.cos(rung.n_leaps * angles), np.sin(rung.n_leaps * angles)
    return cos * z + sin * velocity + (position - cos * start[0] - sin * start[1]) @ basis.T, heat


def _rotate(position: Array, speed: Array, angles: Array) -> tuple[Array, Array]:
    cos, sin = np.cos(angles), np.sin(angles)
    return cos * position + sin * speed, cos * speed - sin * position


def _energy(rows: Array) -> Array:
    return 0.5 * np.einsum("ij,ij->i", rows, rows)


def _accept(
    cloud: Cloud, offer: Cloud, beta: float, heat: Array, rng: np.random.Generator
) -> tuple[Cloud, Array]:
    log_chances = beta * (offer.log_ratio - cloud.log_ratio) - heat
    chances = np.where(np.isnan(log_chances), 0.0, np.exp(np.minimum(log_chances, 0)))
    taken = paired_uniforms(len(cloud), rng) <= chances
    z = np.where(taken[:, None], offer.z, cloud.z)
    return Cloud(z, np.where(taken, offer.log_ratio, cloud.log_ratio), cloud.founders), chances

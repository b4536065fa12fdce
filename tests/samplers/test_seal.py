"""A sealed run is properly weighted whatever its plan: E[Ẑ mean h(θ)] = ∫ h exp(-γR̂) dπ."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from skpacbayes._core import moves
from skpacbayes._core.gaussian import DenseGaussian, LowRankGaussian
from skpacbayes._core.model import Force, Target
from skpacbayes._core.moves import Rung
from skpacbayes._core.proposal import Proposal
from skpacbayes._core.seal import Plan, seal

# R̂ = |θ - CENTER|² / 2 under a standard normal prior, at γ = 2.
CENTER = np.array([1.0, -0.5])
EVIDENCE = np.pi * stats.multivariate_normal(cov=1.5 * np.eye(2)).pdf(CENTER)
MEAN, VARIANCE = 2 / 3 * CENTER, 1 / 3
PRIOR = LowRankGaussian.independent(np.zeros(2), np.ones(2))
SKEWED = DenseGaussian(np.array([0.2, 0.3]), np.array([[0.9, 0.0], [0.4, 1.1]]))
LOW_RANK = LowRankGaussian(
    np.zeros(2), np.array([1.3, 1]), np.array([[0.6], [0.8]]), np.array([0.7])
)
PLANS = {
    "no moves": Plan(Proposal(SKEWED), (Rung(1.0, 1.0, 0),), 3),
    "surplus": Plan(Proposal(SKEWED), (Rung(1.0, 1.0, 0),), 3, 2.4),
    "surplus and a ladder": Plan(Proposal(SKEWED), (Rung(0.5, 1.0, 1), Rung(1.0, 1.0, 0)), 2, 3.0),
    "one draw": Plan(Proposal(SKEWED), (Rung(0.5, 1.0, 1), Rung(1.0, 1.0, 1)), 1),
    "ladder": Plan(Proposal(SKEWED), (Rung(0.2, 0.5, 1), Rung(0.6, 3.0, 1), Rung(1.0, 0.7, 2)), 4),
    "leaps on a wrong force": Plan(
        Proposal(SKEWED), (Rung(0.4, 0.6, 1, 2), Rung(1.0, 0.9, 1, 2)), 6
    ),
    "heavy tails": Plan(Proposal(SKEWED, 3.0), (Rung(0.1, 1.0, 2), Rung(1.0, 2.0, 2)), 4),
    "heavy tails, low rank": Plan(Proposal(LOW_RANK, 3.0), (Rung(1.0, 1.0, 1),), 4),
    "low rank": Plan(Proposal(LOW_RANK), (Rung(0.5, 1.0, 1), Rung(1.0, 1.0, 1)), 4),
}
TARGET = Target(
    risk=lambda theta: 0.5 * np.sum((theta - CENTER) ** 2, axis=1),
    prior=PRIOR,
    gamma=2.0,
    guess=PRIOR,
    cost=1.0,
    is_rough=False,
    force=Force(lambda z, proposal: z - 2 * np.tanh(z - 1)),
)


def worst_z_score(plan, n_runs=3000, target=TARGET):
    rng = np.random.default_rng(0)
    estimates = []
    for _ in range(n_runs):
        run = seal(plan, target, rng)
        moments = [1, *run.theta.mean(axis=0), np.mean((run.theta - MEAN) ** 2)]
        estimates.append(np.exp(run.log_normaliser) * np.array(moments))
    truth = EVIDENCE * np.array([1, *MEAN, VARIANCE])
    return np.max(np.abs(np.mean(estimates, axis=0) - truth) / stats.sem(estimates))


@pytest.mark.parametrize("name", PLANS)
def test_the_cloud_is_properly_weighted(name):
    assert worst_z_score(PLANS[name]) < 3.5


def test_leaps_in_a_subspace_are_properly_weighted():
    target = replace(TARGET, force=replace(TARGET.force, basis=LOW_RANK.basis))
    plan = replace(PLANS["leaps on a wrong force"], proposal=Proposal(LOW_RANK))
    assert worst_z_score(plan, target=target) < 3.5


def test_a_move_that_forgets_its_heat_is_caught(monkeypatch):
    monkeypatch.setattr(moves, "_energy", lambda rows: np.zeros(len(rows)))
    assert worst_z_score(PLANS["leaps on a wrong force"], 1000) > 5

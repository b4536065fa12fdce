"""The default explorer."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skpacbayes._checks import check_count, check_number
from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.model import Target
from skpacbayes._core.moves import WIDEST_ANGLE, Rung
from skpacbayes._core.proposal import Cloud, Proposal, weight_ess
from skpacbayes._core.seal import Plan, seal
from skpacbayes._migrations import migrate_plugin
from skpacbayes._storage import PickledByPublicName
from skpacbayes._types import Array
from skpacbayes.samplers._temper import Pilot, recenter, refit, temper, within_budget

_PILOT_SIZE = 256
_LADDER_PILOT_SIZE = 128  # enough where the pilot cannot refit the proposal
_LEAST_ESS = 0.6
_CLOSE = 0.7  # the share of effective draws from a guess that needs no search
# From a close guess, more offers are cheaper than moves. With this many for each draw, over the
# square of their effective share, resampling copies about one draw in 100. An exact guess needs 1.
_SURPLUS, _EXACT = 1.3, 0.99
_MOST_REFITS = 3
_LEAST_REFIT_ESS = 10
_FAR_OFF = 4.0  # mean squared shift, in variances of the proposal
_LONG_LADDER = 8
_MOST_RUNS = 32  # each keeps all its draws
# The sealed run's budget is in evaluations of the whole cloud. A small problem gets as many as
# fit a nominal time, and a large one a fixed number, so that its time is linear in its rows.
# No clock is read: a seed gives the same draws on a slow machine.
_NOMINAL_NANOSECONDS = 5e8
_LEAST_BUDGET, _MOST_BUDGET = 40, 400
_BUDGET_PER_PARAMETER = 0.5


@dataclass(frozen=True)
class Exploration:
    """A plan, and whatever the explorer wants the user to see.

    `chains` hold parameters in the target's coordinates, with leading axes (n_chains, n_steps).
    """

    plan: Plan
    diagnostics: dict[str, Any] = field(default_factory=dict)
    chains: dict[str, Array] = field(default_factory=dict)


class Explorer(PickledByPublicName, BaseEstimator):
    """What the explorers share: a last adaptive run that fixes the ladder."""

    effort: float

    def _explore(self, target: Target, n_draws: int, rng: np.random.Generator) -> Exploration:
        raise NotImplementedError

    def _budget(self, target: Target) -> float:
        least = max(_LEAST_BUDGET, _BUDGET_PER_PARAMETER * min(len(target.guess.mean), 600))
        affordable = min(_NOMINAL_NANOSECONDS / (target.cost * 2 * _PILOT_SIZE), _MOST_BUDGET)
        return check_number("effort", self.effort) * max(least, affordable)

    def _pilot(
        self,
        target: Target,
        gaussian: Gaussian,
        budget: float,
        rng: np.random.Generator,
        least_ess: float = _LEAST_ESS,
    ) -> Pilot:
        proposal = _with_margin(gaussian) if _can_refit(target) else Proposal(gaussian)
        cloud = Cloud.draw(target, proposal, _PILOT_SIZE, rng)
        return _climb(target, proposal, cloud, budget, rng, least_ess)


class TemperedSMC(Explorer):
    """The default sampler: sequential Monte Carlo, starting from a Gaussian approximation.

    It draws models from a Gaussian that is close to the posterior, and corrects them in steps. Each
    step copies the draws that suit the posterior better, drops the others, and moves them all a
    little at random. If the Gaussian is very close, it draws more models than are needed and keeps
    some by their weights, with no move.

    Parameters
    ----------
    effort : float, default=1.0
        Multiplies the limit on the work that a fit may do. An easy fit uses only a small part of
        it. Raise it after a ``ConvergenceWarning``.
    ess_target : float in (0, 1), default=0.6
        The share of the draws that should effectively survive each step. A higher share gives more
        and smaller steps, and a steadier ``posterior_.log_evidence``.
    n_moves : int or "auto", default="auto"
        The number of random moves at each step. "auto" takes as many as needed, within `effort`.
    n_runs : int, default=1
        With more than 1, the sampler is run that often, each time with its own tuning and random
        numbers, and ``to_arviz()`` gives a chain for each run, so that R-hat has a meaning. The
        further runs only check the first, which alone predicts and is certified.

    Examples
    --------
    >>> from skpacbayes import MoMGibbsRegressor
    >>> careful = MoMGibbsRegressor(sampler=TemperedSMC(effort=4), n_draws=1024)
    """

    def __init__(
        self,
        *,
        effort: float = 1.0,
        ess_target: float = _LEAST_ESS,
        n_moves: int | str = "auto",
        n_runs: int = 1,
    ) -> None:
        self.effort = effort
        self.ess_target = ess_target
        self.n_moves = n_moves
        self.n_runs = n_runs

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrate_plugin(self, state))

    def _explore(self, target: Target, n_draws: int, rng: np.random.Generator) -> Exploration:
        n_runs = check_count("n_runs", self.n_runs)
        if n_runs > _MOST_RUNS:
            raise ValueError(f"n_runs={n_runs} is too many: the limit is {_MOST_RUNS}.")
        checks = [
            seal(self._plan(target, n_draws, own), target, own).theta
            for own in rng.spawn(n_runs - 1)
        ]
        chains = {"rerun": np.array(checks)} if checks else {}
        return Exploration(self._plan(target, n_draws, rng), chains=chains)

    def _plan(self, target: Target, n_draws: int, rng: np.random.Generator) -> Plan:
        least_ess = check_number("ess_target", self.ess_target, 0, 1)
        n_moves = check_count("n_moves", self.n_moves, words=("auto",))
        budget = self._budget(target)
        guess = Proposal(target.guess)
        size = _PILOT_SIZE if _has_few_parameters(target) else _LADDER_PILOT_SIZE
        cloud = Cloud.draw(target, guess, size, rng)
        if _can_refit(target) and weight_ess(cloud.log_ratio) < _CLOSE:
            guess = Proposal(recenter(target, target.guess, _PILOT_SIZE, rng))
            cloud = Cloud.draw(target, guess, _PILOT_SIZE, rng)
        share = weight_ess(cloud.log_ratio)
        # Where the guess may miss long tails, a pilot's weights flatter it.
        enough = least_ess**2 if target.has_short_tails else max(least_ess, _CLOSE)
        if n_moves == "auto" and share >= enough:
            surplus = 1.0 if share > _EXACT else float(np.clip(budget, 1, _SURPLUS / share**2))
            return Plan(guess, (Rung(1.0, WIDEST_ANGLE, 0),), n_draws, surplus)
        if _has_few_parameters(target) and share < _CLOSE:
            # A smooth target that the guess misses is skewed, and needs a rough one's care.
            rough = replace(target, is_rough=True)
            pilot = self._search(rough, guess.gaussian, budget, rng, least_ess)
        else:
            pilot = _climb(target, guess, cloud, budget, rng, least_ess)
        if n_moves == "auto":
            rungs = within_budget(pilot.rungs, budget)
        else:
            rungs = tuple(replace(rung, n_moves=n_moves) for rung in pilot.rungs)
        return Plan(pilot.proposal, rungs, n_draws)

    def _search(
        self,
        target: Target,
        proposal: Gaussian,
        budget: float,
        rng: np.random.Generator,
        least_ess: float,
    ) -> Pilot:
        """Move and reshape the proposal while that shortens the ladder."""
        pilot = self._pilot(target, proposal, budget, rng, least_ess)
        for _ in range(_MOST_REFITS):
            if len(pilot.rungs) == 1:
                break
            # A pilot that has collapsed onto one peak can show only that the posterior is far off.
            ess, shift = pilot.cloud.ess(), pilot.cloud.z.mean(axis=0)
            if ess < _LEAST_REFIT_ESS and np.mean(shift**2) < _FAR_OFF:
                break
            proposal = refit(pilot.proposal.gaussian, pilot.cloud.z, ess)
            earlier, pilot = pilot, self._pilot(target, proposal, budget, rng, least_ess)
            if len(pilot.rungs) > len(earlier.rungs):
                return earlier
            if len(pilot.rungs) < _LONG_LADDER or len(pilot.rungs) > 0.8 * len(earlier.rungs):
                break
        return pilot


def _has_few_parameters(target: Target) -> bool:
    """In many dimensions a pilot is too small to improve on the guess."""
    return 4 * len(target.guess.mean) < _PILOT_SIZE


def _climb(
    target: Target,
    proposal: Proposal,
    cloud: Cloud,
    budget: float,
    rng: np.random.Generator,
    least_ess: float,
) -> Pilot:
    return temper(
        target,
        proposal,
        cloud,
        rng,
        least_ess=least_ess,
        most_rungs=int(np.clip(budget / 2, 10, 1000)),
        most_moves=max(2, int(budget / 16)) if _can_refit(target) else 2,
    )


def _can_refit(target: Target) -> bool:
    return target.is_rough and _has_few_parameters(target)


def _with_margin(gaussian: Gaussian) -> Proposal:
    """Cover a rough target's outer peaks, at a cost of under a nat in any dimension."""
    n_parameters = len(gaussian.mean)
    return Proposal(
        gaussian.widened(1 + 0.6 / math.sqrt(n_parameters)), max(3, n_parameters**2 / 4)
    )

"""The default explorer."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skpacbayes._checks import check_count, check_number
from skpacbayes._target.gaussian import Gaussian
from skpacbayes._target.target import Target
from skpacbayes.samplers._plan import Plan
from skpacbayes.samplers._proposal import recenter, refit
from skpacbayes.samplers._temper import Pilot, temper, within_budget

_PILOT_SIZE = 256
_LEAST_ESS = 0.6
_MOST_REFITS = 3
_MARGIN = 1.2  # particles stick in the tails of a proposal that is too narrow
_SHORT_LADDER = 1  # no refit is worth its pilot
_LONG_LADDER = 8
# The sealed run's budget is in evaluations of the whole cloud. A small problem gets as many as
# fit a nominal time, and a large one a fixed number, so that its time is linear in its rows.
# No clock is read: a seed gives the same draws on a slow machine.
_NOMINAL_NANOSECONDS = 5e8
_LEAST_BUDGET, _MOST_BUDGET = 40, 400
_BUDGET_PER_PARAMETER = 0.5


@dataclass(frozen=True)
class Exploration:
    """A plan, and whatever the explorer wants the user to see."""

    plan: Plan
    diagnostics: dict[str, Any] = field(default_factory=dict)


class Explorer(BaseEstimator):
    """What the explorers share: a last adaptive run that fixes the ladder."""

    effort: float

    def _explore(self, target: Target, n_draws: int, rng: np.random.Generator) -> Exploration:
        raise NotImplementedError

    def _budget(self, target: Target) -> float:
        least = max(_LEAST_BUDGET, _BUDGET_PER_PARAMETER * min(len(target.guess.mean), 1000))
        affordable = min(_NOMINAL_NANOSECONDS / (target.cost * 2 * _PILOT_SIZE), _MOST_BUDGET)
        return check_number("effort", self.effort) * max(least, affordable)

    def _pilot(
        self,
        target: Target,
        proposal: Gaussian,
        budget: float,
        rng: np.random.Generator,
        least_ess: float = _LEAST_ESS,
    ) -> Pilot:
        return temper(
            target,
            proposal,
            rng,
            size=_PILOT_SIZE,
            least_ess=least_ess,
            most_rungs=int(np.clip(budget / 2, 10, 1000)),
            most_moves=2 if target.force is not None else max(2, int(budget / 16)),
        )


class TemperedSMC(Explorer):
    """Explore by a variational Gaussian fit, then adaptive tempered sequential Monte Carlo.

    Parameters
    ----------
    effort : float, default=1.0
        Multiplies the most work that a fit may spend on rungs and moves. An easy posterior uses
        a small part of that; raise it after a ``ConvergenceWarning``.
    ess_target : float in (0, 1), default=0.6
        The share of the particles that each reweighting should keep effective. A higher share
        gives a longer ladder and a steadier log evidence.
    n_moves : int or "auto", default="auto"
        MCMC moves at each rung. "auto" takes as many as the particles need, within `effort`.

    Examples
    --------
    >>> from skpacbayes import MoMGibbsRegressor
    >>> careful = MoMGibbsRegressor(sampler=TemperedSMC(effort=4), n_draws=1024)
    """

    def __init__(
        self, *, effort: float = 1.0, ess_target: float = _LEAST_ESS, n_moves: int | str = "auto"
    ) -> None:
        self.effort = effort
        self.ess_target = ess_target
        self.n_moves = n_moves

    def _explore(self, target: Target, n_draws: int, rng: np.random.Generator) -> Exploration:
        least_ess = check_number("ess_target", self.ess_target, 0, 1)
        n_moves = check_count("n_moves", self.n_moves, words=("auto",))
        budget, proposal = self._budget(target), target.guess
        if target.is_rough:
            proposal = recenter(target, proposal, _PILOT_SIZE, rng)
        pilot = self._pilot(target, proposal, budget, rng, least_ess)
        # A few hundred draws cannot improve on the variational fit of a smooth target, nor on
        # anything in many dimensions.
        can_refit = target.is_rough and 4 * len(proposal.mean) <= _PILOT_SIZE
        longest = _SHORT_LADDER
        for _ in range(_MOST_REFITS if can_refit else 0):
            if len(pilot.rungs) <= longest:
                break
            proposal = refit(proposal, pilot.cloud.z, pilot.cloud.ess()).widened(_MARGIN)
            longest = max(_LONG_LADDER, int(budget / 4))
            pilot = self._pilot(target, proposal, budget, rng, least_ess)
        if n_moves == "auto":
            rungs = within_budget(pilot.rungs, budget)
        else:
            rungs = tuple(replace(rung, n_moves=n_moves) for rung in pilot.rungs)
        return Exploration(Plan(proposal, rungs, n_draws))

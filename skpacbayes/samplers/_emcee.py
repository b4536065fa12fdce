"""Exploring with emcee's ensemble sampler."""

import emcee
import numpy as np

from skpacbayes._checks import check_count
from skpacbayes._core.model import Target
from skpacbayes._core.seal import Plan
from skpacbayes.samplers._smc import Exploration, Explorer
from skpacbayes.samplers._temper import refit, within_budget

_MOST_PARAMETERS = 200
_KEPT_STEPS = 250
_LEAST_TIMES = 50  # emcee's rule: a chain of fewer autocorrelation times underestimates that time


class Emcee(Explorer):
    """Use emcee's ensemble sampler to find the posterior.

    A certificate cannot rest on emcee's own chain, because its walkers move by each other's
    positions. So the second half of the chain only gives the starting point of a final run like
    that of `TemperedSMC`, which makes the draws. The chain is kept in ``posterior_.diagnostics``.
    emcee is slow past a few tens of parameters, and more than 200 are refused.

    If that half spans fewer than 50 autocorrelation times, the true time may be well above the one
    measured. ``diagnostics["emcee_is_short"]`` is then True, and `summary` says so.

    Parameters
    ----------
    n_walkers : int or "auto", default="auto"
        At least twice the number of parameters; "auto" is four times, and at least 32.
    n_steps : int, default=1000
        Steps of the ensemble, of which the first half are discarded.
    effort : float, default=1.0
        As in `TemperedSMC`, for the final run.

    Examples
    --------
    >>> from skpacbayes import GibbsRegressor
    >>> model = GibbsRegressor(sampler=Emcee(n_steps=4000))
    """

    def __init__(
        self, *, n_walkers: int | str = "auto", n_steps: int = 1000, effort: float = 1.0
    ) -> None:
        self.n_walkers = n_walkers
        self.n_steps = n_steps
        self.effort = effort

    def _explore(self, target: Target, n_draws: int, rng: np.random.Generator) -> Exploration:
        guess, budget = target.guess, self._budget(target)
        n_parameters = len(guess.mean)
        if n_parameters > _MOST_PARAMETERS:
            raise ValueError(
                f"The emcee explorer takes at most {_MOST_PARAMETERS} parameters, and this model "
                f"has {n_parameters}. Use sampler='smc'."
            )
        n_steps = check_count("n_steps", self.n_steps, 4)
        n_walkers = check_count("n_walkers", self.n_walkers, 2 * n_parameters + 2, words=("auto",))
        n_walkers = max(32, 4 * n_parameters) if n_walkers == "auto" else n_walkers
        sampler = emcee.EnsembleSampler(
            n_walkers,
            n_parameters,
            lambda z: target.log_density(guess.color(z)),
            vectorize=True,
            # DESnookerMove is left out because it is biased.
            moves=[(emcee.moves.DEMove(), 0.8), (emcee.moves.StretchMove(), 0.2)],
        )
        seed = np.random.RandomState(rng.integers(2**32)).get_state()
        start = emcee.State(rng.standard_normal((n_walkers, n_parameters)), random_state=seed)
        sampler.run_mcmc(start, n_steps)
        chain = sampler.get_chain(discard=n_steps // 2)
        with np.errstate(invalid="ignore"):  # a walker that never moved has no autocorrelation
            times = emcee.autocorr.integrated_time(chain, tol=0)
        slowest = float(np.nan_to_num(times, nan=len(chain)).clip(1, len(chain)).max())

        proposal = refit(guess, chain.reshape(-1, n_parameters), n_walkers * len(chain) / slowest)
        pilot = self._pilot(target, proposal, budget, rng)
        diagnostics = {
            "emcee_autocorrelation_time": slowest,
            "emcee_is_short": len(chain) < _LEAST_TIMES * slowest,
            "emcee_acceptance": float(sampler.acceptance_fraction.mean()),
        }
        thinned = guess.color(chain[:: -(-len(chain) // _KEPT_STEPS)].swapaxes(0, 1))
        plan = Plan(pilot.proposal, within_budget(pilot.rungs, budget), n_draws)
        return Exploration(plan, diagnostics, {"emcee": thinned})

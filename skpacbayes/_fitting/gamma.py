"""Choices of γ that need trial fits. They are part of exploring: the sealed run comes after."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from skpacbayes._certificates.issue import issue_certificate
from skpacbayes._core.gather import Deployed, measure_draws
from skpacbayes._core.measurement import Terms
from skpacbayes._core.options import Options
from skpacbayes._core.rows import Rows
from skpacbayes._core.run import weigh_run
from skpacbayes._core.seal import seal
from skpacbayes._models.hypotheses import Posed
from skpacbayes._models.linear.problem import Problem
from skpacbayes._models.linear.sandwich import Stretch
from skpacbayes._models.linear.start import student_widening
from skpacbayes.samplers import TemperedSMC

_TRIAL_DRAWS = 256
_BOUND_RANGE = (math.log(1e-3), math.log(10))  # around the Bayes-like value
_BOUND_TRIALS = 7
_CALIBRATION_STEPS = 2
_LEAST_RATIO = 0.1  # an exact fit would ask for an infinite γ


def gamma_for_bound(
    posterior_at: Callable[[float], Posed],
    auto: float,
    certified: Rows,
    terms: Terms,
    rng: np.random.Generator,
) -> float:
    """Return the γ whose trial run has the smallest default certificate."""
    seed = int(rng.integers(2**63))
    certified = replace(certified, subgroups=None)

    def bound(log_factor: float) -> float:
        posed = posterior_at(auto * math.exp(log_factor))
        trial_rng = np.random.default_rng(seed)
        plan = TemperedSMC(effort=0.15)._explore(posed.target, _TRIAL_DRAWS, trial_rng).plan
        run = seal(plan, posed.target, trial_rng)
        draws = weigh_run(run, posed.model, posed.target, terms)
        measurement = measure_draws(draws, Deployed(), certified, terms.bare(), ())
        return issue_certificate(measurement, Options()).value

    options = {"maxiter": _BOUND_TRIALS, "xatol": 0.2}
    best = minimize_scalar(bound, bounds=_BOUND_RANGE, method="bounded", options=options)
    return auto * math.exp(best.x)


def calibrated_gamma(problem: Problem) -> float:
    """Return the γ at which the draws' variances are the sandwich's, in the mean over slopes."""
    if problem.start.loss.traits.flat:
        raise ValueError(
            "gamma='calibrated' cannot be used with the zero_one loss, which leaves the size of "
            "the coefficients undetermined."
        )
    scaling, gamma = problem.start.scaling, problem.auto_gamma
    informed = scaling.by_parameter(~scaling.constant, False, False)
    for _ in range(_CALIBRATION_STEPS * informed.any()):
        stretch = Stretch(problem, gamma)
        ratio = np.mean((stretch.variances / stretch.fit.variances)[informed])
        gamma /= max(ratio * student_widening(stretch.dof) ** 2, _LEAST_RATIO)
    return gamma

"""Choices of γ that need trial runs. They are part of exploring: the sealed run comes after."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import ndtr, ndtri, stdtrit

from skpacbayes._certificates.issue import issue_certificate
from skpacbayes._core.gather import Deployed, measure_draws
from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.measurement import Terms
from skpacbayes._core.model import Target
from skpacbayes._core.options import Options
from skpacbayes._core.rows import Rows
from skpacbayes._core.run import weigh_run
from skpacbayes._core.seal import SealedRun, seal
from skpacbayes._models.hypotheses import Posed
from skpacbayes._models.linear.conditioning import score_variances
from skpacbayes._models.linear.problem import Problem, make_target
from skpacbayes._types import Array
from skpacbayes.samplers import TemperedSMC

_TRIAL_DRAWS = 256
_BOUND_RANGE = (math.log(1e-3), math.log(10))  # around the Bayes-like value
_BOUND_TRIALS = 7
_CALIBRATION_STEPS = 3
_LEVEL = 0.9


def _trial(target: Target, seed: int, effort: float) -> SealedRun:
    rng = np.random.default_rng(seed)
    return seal(TemperedSMC(effort=effort)._explore(target, _TRIAL_DRAWS, rng).plan, target, rng)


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
        run = _trial(posed.target, seed, effort=0.15)
        draws = weigh_run(run, posed.model, posed.target, terms)
        measurement = measure_draws(draws, Deployed(), certified, terms.bare(), ())
        return issue_certificate(measurement, Options()).value

    options = {"maxiter": _BOUND_TRIALS, "xatol": 0.2}
    best = minimize_scalar(bound, bounds=_BOUND_RANGE, method="bounded", options=options)
    return auto * math.exp(best.x)


def calibrated_gamma(problem: Problem, rng: np.random.Generator) -> float:
    """Return the γ at which 90% intervals cover 90% of the time, on average over coefficients.

    The sampling variance is the sandwich estimate for the start's smooth fit. A robust risk adds
    the square of its posterior's shift from that fit, which is noise of its own making.
    """
    start = problem.start
    if start.loss.traits.flat:
        raise ValueError(
            "gamma='calibrated' cannot be used with the zero_one loss, which leaves the size of "
            "the coefficients undetermined."
        )
    scaling, gamma = start.scaling, problem.auto_gamma
    informed = scaling.by_parameter(~scaling.constant, False, False)
    if not informed.any():
        return gamma
    fit = problem.gaussian(gamma)
    sandwich = _sandwich_variances(problem, fit, gamma * problem.sharpness)
    for step in range(_CALIBRATION_STEPS):
        fit = problem.gaussian(gamma)
        claimed, actual = fit.variances, sandwich
        if start.settings.is_robust:
            theta = _trial(make_target(problem, gamma), int(rng.integers(2**63)), effort=0.5).theta
            extra = np.mean(np.square(theta.mean(axis=0) - fit.mean)[informed] / claimed[informed])
            claimed, actual = theta.var(axis=0), sandwich + extra * claimed
        ratios = np.sqrt((claimed[informed] + 1e-300) / (actual[informed] + 1e-300))
        # The first step goes all the way; later ones average out the trial runs' noise.
        gamma /= _widening(ratios) ** (2 if step < 2 else 1)
    return gamma


def _widening(ratios: Array) -> float:
    """Return the factor on intervals, now `ratios` of the right width, that gives the coverage."""
    reach = ndtri((1 + _LEVEL) / 2)

    def excess(log_factor: float) -> float:
        return float(np.mean(2 * ndtr(reach * ratios * math.exp(log_factor)) - 1)) - _LEVEL

    limit = math.log(10)
    if excess(-limit) * excess(limit) > 0:
        return math.exp(-math.copysign(limit, excess(0)))
    return math.exp(brentq(excess, -limit, limit, xtol=1e-3))


def _sandwich_variances(problem: Problem, fit: Gaussian, gamma: float) -> Array:
    """Return the summed squares of each row's pull on the fit, or of each group's."""
    surrogate = problem.start.surrogate
    design = surrogate.design
    slopes = gamma * surrogate.loss.unit * surrogate.expand(fit.mean)[1]
    if design.rows.family.has_dispersion:
        # A residual is smaller than its error by the row's leverage.
        information = design.linearised(design.scores(fit.mean))[1][:, 0]
        variances = score_variances(fit, design) * information
        leverage = variances * (problem.start.n_fitted / variances.sum())
        slopes = slopes / (1 - leverage.clip(max=0.9))[:, None]
    groups, n_groups = design.rows.groups, design.rows.n_units
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
    total = np.zeros(len(fit.mean) if groups is None else (n_groups, len(fit.mean)))
    for part in design.parts(len(fit.mean)):
        pulls = fit.solve(design.row_gradients(slopes[part, None], part)[:, 0])
        if groups is None:
            total += np.square(pulls).sum(axis=0)
        else:
            np.add.at(total, groups[part], pulls)
    if groups is None:
        return total
    # The groups' pulls add up to nothing, which costs a degree of freedom, and with few of them
    # the estimate is itself uncertain.
    dof = max(n_groups - 1, 1)
    widening = stdtrit(dof, (1 + _LEVEL) / 2) / ndtri((1 + _LEVEL) / 2)
    return np.square(total).sum(axis=0) * widening**2 * n_groups / dof

"""A linear model's posterior for each γ, as the samplers see it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skpacbayes._core.gaussian import DenseGaussian, Gaussian, LowRankGaussian
from skpacbayes._core.model import Target
from skpacbayes._models.linear.batched_risk import BatchedRisk
from skpacbayes._models.linear.newton import rescale_to_prior
from skpacbayes._models.linear.placed_prior import PlacedPrior
from skpacbayes._models.linear.start import Start
from skpacbayes._models.linear.tiles import full_force, subspace_force
from skpacbayes._models.settings import Settings
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.risks import Risk, _is_plain_mean

_FLOAT32_NOISE = 0.01  # nats of rounding in γR̂, at worst, for which float32 tiles are used
# Beyond this, float64 rounds γR̂ by more than a thousandth of a nat, and KL̂ is a difference of
# such numbers.
MOST_NATS = 1e13
_GRADIENT_PARAMETERS = 64  # from here on, a gradient is worth its cost


@dataclass(frozen=True)
class Problem:
    """A start with its `risks`, one for each stratum of the rows `start.in_risk`.

    Near the fit, R̂ rises `sharpness` times as fast as the trusted rows' mean loss. `first_fit` is
    the Gaussian fit at `first_gamma`.
    """

    start: Start
    risks: list[Risk]
    sharpness: float
    auto_gamma: float
    prior: PlacedPrior | Gaussian
    first_fit: Gaussian
    first_gamma: float

    def gaussian(self, gamma: float) -> Gaussian:
        if gamma == self.first_gamma:
            return self.first_fit
        return self.start.fit(self.prior, gamma * self.sharpness, self.first_fit)


def make_target(problem: Problem, gamma: float) -> Target:
    start, risks, smooth_gamma = problem.start, problem.risks, gamma * problem.sharpness
    prior, fit = problem.prior, problem.gaussian(gamma)
    rows, loss = start.rows.take(start.in_risk), start.loss
    _check_resolvable(start, gamma, fit)
    is_zero_one = loss.traits.flat
    guess = _along_its_ray(rescale_to_prior(fit, prior), prior) if is_zero_one else fit
    risk = _batched_risk(start, risks, gamma, guess)
    force = None
    if loss.traits.formula == "log_loss" and len(guess.mean) >= _GRADIENT_PARAMETERS:
        site, surrogate = prior.site(guess.mean, guess), start.surrogate
        if isinstance(guess, LowRankGaussian):
            force = subspace_force(surrogate.design, smooth_gamma * surrogate.weights, site, guess)
        else:
            weights = (start.rows.weights * start.trusted)[start.in_risk][risk.order]
            force = full_force(risk.tiles, smooth_gamma * weights / weights.sum(), site)
    cost = risk.cost + 20 * len(guess.mean) + len(guess.mean) * min(len(guess.mean), len(rows)) / 10
    is_rough = is_zero_one or not _is_plain_mean(risks)
    has_short_tails = loss.traits.quadratic and isinstance(prior, Gaussian)
    return Target(risk, prior, gamma, guess, cost, is_rough, force, has_short_tails)


def _along_its_ray(fit: Gaussian, prior: PlacedPrior | Gaussian) -> Gaussian:
    """Give the length of θ, which the 0-1 loss ignores, the spread that the prior leaves it."""
    if not isinstance(fit, DenseGaussian):
        return fit
    site, ray = prior.site(fit.mean, fit), fit.whiten(2 * fit.mean)
    curvature = np.sum(np.square(site.whiten(site.mean + fit.mean))) + len(ray)
    return fit.reshaped(np.eye(len(ray)) + np.outer(ray, ray) / curvature)


def _batched_risk(start: Start, risks: list[Any], gamma: float, guess: Gaussian) -> BatchedRisk:
    """Return the risk in float32, unless its rounding would show in the log density."""
    rows, loss = start.rows.take(start.in_risk), start.loss
    is_built_in = loss.traits.formula and traits(start.settings.risk).formula
    if is_built_in and not loss.traits.log_link:
        risk = BatchedRisk(rows, start.scaling, loss, risks, guess.mean, np.float32)
        # A score is rounded in proportion to its terms, which cancel if X is collinear.
        terms = guess.variances.sum() + (guess.mean @ guess.mean if rows.n_classes else 0.0)
        with np.errstate(over="ignore", invalid="ignore"):
            nats = gamma * risk(guess.mean[None])[0]
        rounding = risk.rounding + 8 * math.sqrt(terms / len(rows)) / loss.scale
        if nats * rounding * 2.0**-24 < _FLOAT32_NOISE:
            return risk
        del risk
    risk = BatchedRisk(rows, start.scaling, loss, risks, guess.mean, np.float64)
    if not is_built_in:
        check_draws_are_separate(risk, start.settings, gamma, guess)
    return risk


def check_draws_are_separate(
    risk: Callable[[Array], Array], settings: Settings, gamma: float, guess: Gaussian
) -> None:
    """Particles that affect each other's density are not properly weighted."""
    probes = guess.color(np.random.default_rng(0).standard_normal((8, len(guess.mean))))
    if not np.allclose(gamma * risk(probes)[:2], gamma * risk(probes[:2]), rtol=1e-9, atol=1e-4):
        raise ValueError(
            f"Under loss={settings.loss!r} and "
            f"risk={settings.risk!r}, a "
            "draw's risk is random or depends on the other draws, which would void the "
            "certificate. A reduction over the rows needs axis=1."
        )


def _check_resolvable(start: Start, gamma: float, fit: Gaussian) -> None:
    nats = gamma * start.surrogate.loss.unit * start.surrogate.value(fit.mean)
    if not nats < MOST_NATS:
        raise ValueError(
            f"gamma times the risk is about {nats:.1e}, more than float64 can resolve "
            f"({MOST_NATS:.0e}). Lower gamma (now {gamma:.3g}), or use a robust risk if y holds "
            "extreme values."
        )

"""Newton's method, and with it the Gaussian variational fit of exp(-γ · surrogate) · prior."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._models.linear.conditioning import condition
from skpacbayes._models.linear.placed_prior import PlacedPrior
from skpacbayes._models.linear.surrogate import Expansion, Surrogate
from skpacbayes._types import Array

_MOST_STEPS = 40
_MOST_HALVINGS = 30
# On separable data a wider spread means much more curvature, and so a narrower spread. The pace at
# which the smoothing follows the fit is halved whenever the two overshoot each other.
_FIRST_PACE, _LEAST_PACE = 0.75, 0.1
_SETTLED = 0.02  # nats; the fit is a proposal or an anchor, and neither needs to be exact


def newton_step(
    surrogate: Surrogate, expansion: Expansion, prior: Gaussian, strength: float, mean: Array
) -> tuple[Gaussian, float]:
    """Step from `mean`, where `expansion` was taken. Return the new fit, and the nats promised."""
    value, slopes, curvature = expansion
    local = condition(prior, curvature, strength)
    gradient = strength * surrogate.design.pull_back(slopes) + prior.gradient(mean)
    step = -local.solve(gradient)
    if -0.5 * float(gradient @ step) > 1:
        height = strength * value - prior.log_density(mean)
        for _ in range(_MOST_HALVINGS):
            moved = mean + step
            if strength * surrogate.value(moved) - prior.log_density(moved) < height:
                break
            step /= 2
    return local.at(mean + step), -0.5 * float(gradient @ step)


def fit_gaussian(
    surrogate: Surrogate, prior: PlacedPrior | Gaussian, gamma: float, start: Array | Gaussian
) -> Gaussian:
    """Alternate Newton steps on the mean with updates of the covariance.

    `gamma` is in the user's units. `start` is a point, or an earlier fit.
    """
    strength = gamma * surrogate.loss.unit
    fit, mean = (start, start.mean) if isinstance(start, Gaussian) else (None, start)
    pace, change = _FIRST_PACE, 0.0
    for _ in range(_MOST_STEPS):
        site = prior.site(mean, fit)
        local, gain = newton_step(surrogate, surrogate.expand(mean), site, strength, mean)
        change, earlier = 0.0 if fit is None else local.log_det - fit.log_det, change
        drift = math.inf if fit is None else change**2 / len(mean)
        if change * earlier < 0 and abs(change) > abs(earlier) / 2:
            pace = max(pace / 2, _LEAST_PACE)
        fit, mean = local, local.mean
        if drift < _SETTLED / 8 and gain < _SETTLED * math.sqrt(len(mean)):
            break
        surrogate.smooth_toward(fit, pace)
    assert fit is not None
    return fit


def rescale_to_prior(fit: Gaussian, prior: PlacedPrior | Gaussian) -> Gaussian:
    """Move a fit along its ray to where the prior's mass is.

    The 0-1 loss ignores the length of θ, so the prior alone settles it.
    """
    # The p - 1 directions across the ray widen with it, and the one along it does not.
    n_across = max(len(fit.mean) - 1, 1)
    noise = np.random.default_rng(0).standard_normal((8, len(fit.mean)))
    draws = fit.color(np.vstack([noise, -noise]))

    def cost(log_factor: float) -> float:
        return -prior.log_density(math.exp(log_factor) * draws).mean() - n_across * log_factor

    factor = math.exp(minimize_scalar(cost, bounds=(-8, 8), method="bounded").x)
    return fit.widened(factor).at(factor * fit.mean)

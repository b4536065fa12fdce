"""A second hump of log residuals that overlaps the first, as when some amounts are multiplied.

No valley need lie between the two. The second counts only if two copies of one hump describe the
residuals clearly better than any single hump does, however skewed or long its tails.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, gammaln

from skpacbayes._types import Array

_LEAST_ROWS = 50
_BIN = 0.08  # in asinh of the scales
_EVIDENCE = 4.0  # nats, for the second hump's three parameters
_NATS_PER_SUSPECT = 0.05  # on many rows, any small flaw in the single hump would be evidence
_LEAST_SHIFT = 1.5  # scales
_LOG_ODDS = (-7.0, -0.5)  # of the second hump: up to 38% of the rows
_SKEWS = (-0.8, 3.0)


def shoulder_limit(sizes: Array) -> float:
    """Return the residual, in scales, above which a second hump is the likelier; or infinity."""
    if len(sizes) < _LEAST_ROWS:
        return math.inf
    _, bins, counts = np.unique(
        np.floor(np.arcsinh(sizes) / _BIN), return_inverse=True, return_counts=True
    )
    points = np.bincount(bins, sizes) / counts

    def fit(log_density: Callable[..., Array], first: list[float], *bounds: tuple) -> tuple:
        def cost(values: Array) -> Array:
            # One pass gives the cost and its differences.
            nearby = values + 1e-6 * np.eye(len(values) + 1, len(values), -1)
            costs = -log_density(points, *nearby.T[..., None]) @ counts / len(sizes)
            return costs[0], (costs[1:] - costs[0]) / 1e-6  # type: ignore[return-value]

        best = minimize(cost, first, jac=True, bounds=bounds, options={"ftol": 0.01 / len(sizes)})
        return best.fun * len(sizes), best.x

    place, spread = (-20.0, 20.0), (-2.0, 2.0)
    single = min(
        fit(_log_gamma, [0, 0.2, 0.01], place, spread, (-3.0, 3.0))[0],
        fit(_johnson, [0, 0.5, 0, 0], place, (-3.0, 4.0), (-5.0, 5.0), (-4.0, 2.0))[0],
    )
    shift = max(float(np.quantile(sizes, 0.96)), _LEAST_SHIFT)
    limits = (place, spread, _SKEWS, (_LEAST_SHIFT, 1e4), (0.0, 2.0), _LOG_ODDS)
    double, values = fit(
        lambda *given: np.logaddexp(*_two_humps(*given)), [0, 0, 0.2, shift, 0.1, -2.2], *limits
    )
    needed = _EVIDENCE + _NATS_PER_SUSPECT * len(sizes) * expit(values[-1])
    DEBUG.append((round(single - double, 1), round(needed, 1), values.round(2).tolist()))
    if single - double < needed:
        return math.inf
    grid = values[0] + np.linspace(0, values[3] + 3, 400)
    is_second = np.less(*_two_humps(grid, *values))
    return float(grid[is_second.argmax()]) if is_second.any() else math.inf


DEBUG = []


def _log_gamma(x: Array, center: Array, log_scale: Array, skew: Array) -> Array:
    """The log density of a Gamma's logarithm: normal for a `skew` of 0, and mirrored below 0."""
    skew = np.where(np.abs(skew) < 1e-3, 1e-3, skew)
    shape, bent = skew**-2.0, (skew * (x - center) * np.exp(-log_scale))
    # The series keeps the digits that the exact constant loses as the shape grows.
    constant = np.where(
        shape > 100,
        0.5 * math.log(2 * math.pi) + 1 / (12 * shape),
        gammaln(shape) - (shape - 0.5) * np.log(shape) + shape,
    )
    falls = shape * (np.expm1(bent.clip(max=200)) - bent)
    # Far out the fall is eased, so that one wild row cannot stop the search.
    return -np.where(falls < 20, falls, 20 + np.log1p(np.abs(falls - 20))) - constant - log_scale


def _johnson(x: Array, center: Array, log_width: Array, mean: Array, log_sd: Array) -> Array:
    gaps = x - center
    z = (np.arcsinh(gaps * np.exp(-log_width)) - mean) * np.exp(-log_sd)
    slopes = np.hypot(gaps, np.exp(log_width))
    return -0.5 * (z**2 + math.log(2 * math.pi)) - log_sd - np.log(slopes)


def _two_humps(
    x: Array,
    center: Array,
    log_scale: Array,
    skew: Array,
    shift: Array,
    log_widening: Array,
    log_odds: Array,
) -> tuple[Array, Array]:
    first = _log_gamma(x, center, log_scale, skew) - np.logaddexp(0, log_odds)
    second = _log_gamma(x, center + shift, log_scale + log_widening, skew)
    return first, second - np.logaddexp(0, -log_odds)

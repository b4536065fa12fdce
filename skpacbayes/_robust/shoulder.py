"""A second hump of log residuals that overlaps the first, as when some amounts are multiplied.

No valley need lie between the two. The second counts if two copies of one hump describe the
residuals clearly better than any hump from a Gamma's to a lognormal's, and about as well as one
with a tail of any length.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, gammaln

from skpacbayes._types import Array

_LEAST_ROWS = 20
_BIN = 0.08  # in asinh of the scales
_EVIDENCE = 3.0  # nats, for the second hump's three parameters
# Real amounts are often a blend, such as of visits and of stays in hospital. Those humps overlap so
# much that each row of the second adds little evidence.
_NATS_PER_SUSPECT = 0.2
_TIE, _TIE_SHARE = 1.0, 0.15  # nats, and the share of the gain, that a long tail may do better by
_LEAST_SHIFT, _LEAST_FACTOR = 1.5, 6.0  # between the humps: in scales, and as a factor on y
# Fewer rows are a tail and more are a population, unless a valley sets them apart.
_SHARES = (0.03, 0.2)
_PLACE, _SPREAD, _WIDENING, _ODDS = (-20.0, 20.0), (-2.0, 2.0), (0.0, 1.0), (-3.5, -0.5)
_EXPECTED_SKEWS = (-0.15, 3.0)  # up to a little longer than a lognormal
_STEP = 1e-6


def shoulder_limit(sizes: Array, log_scale: float) -> float:
    """Return the residual above which a second hump is the likelier, or infinity.

    The residuals are in scales, and a scale is a difference of `log_scale` in log y.
    """
    if len(sizes) < _LEAST_ROWS:
        return math.inf
    bins = np.unique(np.floor(np.arcsinh(sizes) / _BIN), return_inverse=True)[1]
    counts = np.bincount(bins)
    fit = partial(_likeliest, np.bincount(bins, sizes) / counts, counts)
    least = max(_LEAST_SHIFT, math.log(_LEAST_FACTOR) / log_scale)
    first = [0, 0, 0.2, max(float(np.quantile(sizes, 0.95)), least), 0.1, -2.2]
    limits = [_PLACE, _SPREAD, (-0.8, 3.0), (least, np.inf), _WIDENING, _ODDS]
    double, values = fit(lambda *given: np.logaddexp(*_two_humps(*given)), first, limits)
    share = expit(values[-1])
    if not _SHARES[0] < share < _SHARES[1]:
        return math.inf
    gain = fit(_log_gamma, [0, 0.2, 0.01], [_PLACE, _SPREAD, _EXPECTED_SKEWS])[0] - double
    if gain < _EVIDENCE + _NATS_PER_SUSPECT * share * len(sizes):
        return math.inf
    longest = min(
        fit(_log_gamma, [0, 0.2, -0.2], [_PLACE, _SPREAD, (-3.0, 0.0)])[0],
        fit(_johnson, [0, 0.5, 0, 0], [_PLACE, (-3.0, 4.0), (-5.0, 5.0), (-4.0, 2.0)])[0],
    )
    grid = values[0] + np.linspace(0, values[3] + 3, 400)
    is_second = np.less(*_two_humps(grid, *values))
    if double - longest > _TIE + _TIE_SHARE * gain or not is_second.any():
        return math.inf
    return float(grid[is_second.argmax()])


def _likeliest(
    points: Array,
    counts: Array,
    log_density: Callable[..., Array],
    first: list[float],
    limits: list[tuple[float, float]],
) -> tuple[float, Array]:
    """Return the least cost in nats of the binned residuals, and the parameters that have it."""
    total = counts.sum()

    def cost(values: Array) -> tuple[float, Array]:
        nearby = values + _STEP * np.eye(len(values) + 1, len(values), -1)
        costs = -log_density(points, *nearby.T[..., None]) @ counts / total
        return costs[0], (costs[1:] - costs[0]) / _STEP

    best = minimize(cost, first, jac=True, bounds=limits, options={"ftol": 0.01 / total})
    return best.fun * total, best.x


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

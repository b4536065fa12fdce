"""Distributions of a count and of an amount at a given mean and exposure, and their fits."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special, stats
from scipy.optimize import brentq, minimize, minimize_scalar

from skpacbayes._families.noise import LEAST_SCALE
from skpacbayes._storage import stored
from skpacbayes._types import Array

LOG_MEAN_REACH = 250.0  # beyond any y that is accepted; a variance up to its square is finite
MOST_COUNT = 1e7  # larger counts are as good as amounts


class Law(ABC):
    """Distributions with given log means `scores` and log exposures `offset`."""

    @abstractmethod
    def relative_variance(self, scores: Array, offset: Array) -> Array:
        """Return the variance over the squared mean."""

    @abstractmethod
    def tails(self, y: Array, scores: Array, offset: Array, lots: Array) -> tuple[Array, Array]:
        """Return the chances of less than y and of more. `lots` in (0, 1) share out that of y."""

    @abstractmethod
    def quantiles(self, z: Array, scores: Array, offset: Array) -> Array:
        """Return the quantiles at normal scores."""


@stored("count_law")
@dataclass(frozen=True)
class _Counts(Law):
    """The negative binomial with a variance of mean × (1 + `linear` + `quadratic` × mean).

    The last term is divided by the exposure to the power `fading`. That is 0 if rows differ in a
    lasting way, and 1 if their differences average out over a long exposure.
    """

    linear: float
    quadratic: float
    fading: float

    def relative_variance(self, scores: Array, offset: Array) -> Array:
        return (1 + self.linear) * np.exp(-scores) + self.quadratic * np.exp(-self.fading * offset)

    def parameters(self, scores: Array, offset: Array) -> tuple[Array, Array]:
        mean = np.exp(scores)
        excess = self.linear + self.quadratic * mean * np.exp(-self.fading * offset)
        return mean / excess, 1 / (1 + excess)

    def tails(self, y: Array, scores: Array, offset: Array, lots: Array) -> tuple[Array, Array]:
        n, p = self.parameters(scores, offset)
        own = stats.nbinom.pmf(y, n, p)
        below, above = stats.nbinom.cdf(y - 1, n, p), stats.nbinom.sf(y, n, p)
        return below + lots * own, above + (1 - lots) * own

    def quantiles(self, z: Array, scores: Array, offset: Array) -> Array:
        # The exact quantile is a search, which would take long or fail far outside the data.
        z, inside = z.clip(-7, 7), scores.clip(-30, math.log(MOST_COUNT))
        counts = stats.nbinom.ppf(special.ndtr(z), *self.parameters(inside, offset))
        return np.round(counts * np.exp((scores - inside).clip(0)))


@stored("amount_law")
@dataclass(frozen=True)
class _Amounts(Law):
    """Zero if none of a Poisson number of events occurs, and otherwise a Gamma amount.

    A row expects ``exp(log_events)`` events for each unit of e m^(2 - p).
    """

    power: float
    log_events: float
    log_dispersion: float

    def parameters(self, scores: Array, offset: Array) -> tuple[Array, Array]:
        """Return the chance of a positive amount, and its Gamma shape."""
        log_sizes = log_information(self.power, scores, offset)
        chance = chance_of_any(self.log_events + log_sizes)
        log_shapes = log_sizes - np.log(chance) - self.log_dispersion
        return chance, np.exp(log_shapes.clip(-8, -2 * math.log(LEAST_SCALE)))

    def relative_variance(self, scores: Array, offset: Array) -> Array:
        chance, shape = self.parameters(scores, offset)
        return (1 - chance + 1 / shape) / chance

    def tails(self, y: Array, scores: Array, offset: Array, lots: Array) -> tuple[Array, Array]:
        chance, shape = self.parameters(scores, offset)
        x, zeros = y * np.exp(-scores) * chance * shape, 1 - chance
        below = np.where(y > 0, zeros + chance * special.gammainc(shape, x), lots * zeros)
        return below, np.where(y > 0, chance * special.gammaincc(shape, x), 1 - below)

    def quantiles(self, z: Array, scores: Array, offset: Array) -> Array:
        chance, shape = self.parameters(scores, offset)
        below, above = (special.ndtr(z) - (1 - chance)) / chance, special.ndtr(-z) / chance
        x = np.where(
            above < 0.5,
            special.gammainccinv(shape, above.clip(max=0.5)),
            special.gammaincinv(shape, below.clip(0, 0.5)),
        )
        least = np.finfo(float).tiny * (self.power >= 2)
        return np.maximum(x / shape * np.exp(scores) / chance, least)


def log_information(power: float, scores: Array, offset: Array) -> Array:
    """Return the log of e m^(2 - p), for log means that hold the log exposures."""
    return (offset + (2 - power) * (scores - offset)).clip(-2 * LOG_MEAN_REACH, 2 * LOG_MEAN_REACH)


def chance_of_any(log_events: Array) -> Array:
    return -np.expm1(-np.exp(log_events.clip(-30, 30)))


def fit_counts(y: Array, scores: Array, offset: Array, weights: Array) -> _Counts:
    typical, middle = max(float(y.mean()), 1e-3), float(offset.mean())

    def law(values: Array) -> _Counts:
        quadratic = math.exp(values[1] + values[2] * middle) / typical
        return _Counts(math.exp(values[0]), quadratic, float(values[2]))

    def cost(values: Array) -> float:
        n, p = law(values).parameters(scores.clip(-30, 30), offset)
        chances = n * np.log(p) + y * np.log1p(-p) - special.betaln(n, y + 1) - np.log(n + y)
        # If the exposures do not vary, the fading stays halfway.
        return (values[2] - 0.5) ** 2 - float(weights @ chances)

    pearson = np.average(np.square(y - np.exp(scores)), weights=weights) / typical
    first = np.array([*[math.log(np.clip((pearson - 1) / 2, 0.05, 1e8))] * 2, 0.5])
    options = {"xatol": 0.2, "fatol": 0.1, "initial_simplex": first + np.eye(4, 3) * [1, 1, 0.3]}
    limits = [(-9, 20), (-9, 20), (0, 1)]
    return law(minimize(cost, first, method="Nelder-Mead", bounds=limits, options=options).x)


def fit_log_events(log_sizes: Array, is_positive: Array, weights: Array) -> float:
    """Return the log of the events for each unit of size at which as many rows would be 0."""
    if is_positive.all():
        return math.inf
    share = (weights @ is_positive + 0.25) / (weights.sum() + 0.5)

    def gap(log_events: float) -> float:
        return np.average(chance_of_any(log_events + log_sizes), weights=weights) - share

    return float(brentq(gap, -30 - log_sizes.max(), 30 - log_sizes.min(), xtol=1e-6))


def fit_amounts(power: float, y: Array, scores: Array, offset: Array, weights: Array) -> _Amounts:
    log_sizes, paid = log_information(power, scores, offset), y > 0
    log_events = fit_log_events(log_sizes, paid, weights)
    if not paid.any():
        return _Amounts(power, log_events, -log_events)
    log_chances = np.log(chance_of_any(log_events + log_sizes[paid]))
    log_ratios = np.log(y[paid]) - scores[paid] + log_chances
    misses, log_shapes = np.expm1(log_ratios) - log_ratios, log_sizes[paid] - log_chances
    # The Gamma's deviance is near φ χ², and exactly so as its shape grows.
    dispersion = np.average(2 * misses * np.exp(log_shapes), weights=weights[paid])
    first = math.log(max(dispersion, LEAST_SCALE**2 * np.exp(log_shapes).mean()))

    def cost(log_dispersion: float) -> float:
        shapes = np.exp((log_shapes - log_dispersion).clip(-8, 16))
        stirling = special.gammaln(shapes) - shapes * (np.log(shapes) - 1)
        return float(weights[paid] @ (shapes * misses + stirling))

    best = minimize_scalar(cost, bounds=(first - 3, first), options={"xatol": 0.02})
    is_near_normal = np.median(log_shapes) - first > 5
    return _Amounts(power, log_events, first if is_near_normal else float(best.x))

"""The law of a new count or amount.

The family's own distribution says how the noise depends on the mean and on the exposure. It turns
each training response into a normal score, and whatever those scores show that it gets wrong is
corrected as additive noise on them.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats
from scipy.optimize import brentq, minimize, minimize_scalar

from skpacbayes._core.rows import Rows
from skpacbayes._families.noise import (
    LEAST_SCALE,
    AdditiveNoise,
    Noise,
    additive_noise,
    sample_positions,
)
from skpacbayes._storage import stored
from skpacbayes._types import Array, Matrix
from skpacbayes.losses import Tweedie

LOG_MEAN_REACH = 250.0  # beyond any y that is accepted; a variance up to its square is finite
MOST_COUNT = 1e7  # larger counts are as good as amounts
_SAMPLE = 4096  # rows on which a law's parameters are fitted
_MOST_SCORE = 37.0  # the normal tail beyond it underflows
_MOST_SPREAD = 10.0  # of a log mean: more says nothing more, and its variance would overflow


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


@stored("positive_noise")
@dataclass(frozen=True)
class PositiveNoise(Noise):
    """`correction` describes the training rows' normal scores under `law`.

    Their squared residuals are `excess` times its variances, and their mean deviance is
    `dispersion`.
    """

    power: float
    law: Law
    correction: AdditiveNoise
    excess: float
    dispersion: float

    def at(self, X: Matrix) -> "PositiveNoise":
        correction = self.correction.at(X)
        return self if correction is self.correction else replace(self, correction=correction)

    def std(self, scores: Array, spread: Array, offset: Array | None = None) -> Array:
        scores, offset = _within_reach(scores, offset)
        excess = self.excess * self.correction.relative_sizes(scores) ** 2
        noise = excess * self.law.relative_variance(scores, offset)
        uncertainty = np.expm1(np.square(spread.clip(max=_MOST_SPREAD)))
        return np.exp(scores) * np.sqrt(noise + uncertainty)

    def interval(
        self, levels: Array, scores: Array, spread: Array, offset: Array | None = None
    ) -> Array:
        scores, offset = _within_reach(scores, offset)
        z = self.correction.residual_quantiles(levels, scores, 0.0)
        # The mean's uncertainty and the noise share a normal score as two lognormals would.
        noise = np.sqrt(np.log1p(self.law.relative_variance(scores, offset)))
        spread = spread.clip(max=LOG_MEAN_REACH)
        total = np.hypot(spread, noise)
        moved = scores[:, None] + special.ndtri(levels) * (spread**2 / total)[:, None]
        z = (z * (noise / total)[:, None]).clip(-_MOST_SCORE, _MOST_SCORE)
        return self.law.quantiles(z, moved.clip(-LOG_MEAN_REACH, LOG_MEAN_REACH), offset[:, None])

    def distances(self, y: Array, scores: Array, offset: Array | None = None) -> Array:
        return np.sqrt(_deviances(self.power, y, *_within_reach(scores, offset)) / self.dispersion)


def positive_noise(power: float, rows: Rows, scores: Array, dof: float) -> PositiveNoise:
    """Describe responses about the log means `scores` of a fit that leaves `dof` degrees."""
    y, weights = rows.y, rows.weights / rows.weights.mean()
    scores, offset = _within_reach(scores, rows.offset)
    some = sample_positions(len(y), _SAMPLE)
    law: Law
    if power == 1 and np.array_equal(y, np.round(y)) and y.max() < MOST_COUNT:
        law = fit_counts(y[some], scores[some], offset[some], weights[some])
    else:
        law = fit_amounts(power, y[some], scores[some], offset[some], weights[some])
    below, above = law.tails(y, scores, offset, even_lots(y, scores))
    z = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    correction = additive_noise(scores, z.clip(-_MOST_SCORE, _MOST_SCORE), weights, dof, 1.0, rows)
    local = correction.at(rows.X[rows.index]) if correction.columns else correction
    squares = np.square(((y * np.exp(-scores)).clip(max=1e100) - 1) / local.relative_sizes(scores))
    guard = 0.5**dof  # as in `guarded_scale`
    excess = (weights @ (squares / law.relative_variance(scores, offset)) + guard) / (dof + guard)
    unit = np.exp(log_information(power, scores, offset)).mean()
    deviance = weights @ _deviances(power, y, scores, offset) + guard * unit
    dispersion = max(deviance / (dof + guard), unit * LEAST_SCALE**2)
    return PositiveNoise(power, law, correction, float(excess), float(dispersion))


def _within_reach(scores: Array, offset: Array | None) -> tuple[Array, Array]:
    offset = np.zeros(len(scores)) if offset is None else offset
    return scores.clip(-LOG_MEAN_REACH, LOG_MEAN_REACH), offset


def _deviances(power: float, y: Array, scores: Array, offset: Array) -> Array:
    """Return the deviances of the rates times the exposures, which have one scale for all rows."""
    return Tweedie(power)._at_scores(y, scores) * np.exp((power - 1) * offset)


def even_lots(y: Array, scores: Array) -> Array:
    """Return numbers that fill (0, 1) evenly among the rows of one response and a like score."""
    lots = np.empty(len(y))
    lots[np.lexsort([scores, y])] = (np.arange(1, len(y) + 1) * (math.sqrt(5) - 1) / 2) % 1
    return lots

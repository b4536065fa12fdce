"""The law of a new count or amount.

The family's own law says how the noise depends on the mean and on the exposure. It turns each
training response into a normal score, and whatever those scores show that it gets wrong is
corrected as additive noise on them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from skpacbayes._core.rows import Rows
from skpacbayes._families.noise import (
    LEAST_SCALE,
    AdditiveNoise,
    Noise,
    additive_noise,
    sample_positions,
)
from skpacbayes._families.positive_laws import (
    LOG_MEAN_REACH,
    MOST_COUNT,
    Law,
    fit_amounts,
    fit_counts,
    log_information,
)
from skpacbayes._storage import stored
from skpacbayes._types import Array, Matrix
from skpacbayes.losses import Tweedie

_SAMPLE = 4096  # rows on which a law's parameters are fitted
_MOST_SCORE = 37.0  # the normal tail beyond it underflows
_MOST_SPREAD = 10.0  # of a log mean: more says nothing more, and its variance would overflow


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

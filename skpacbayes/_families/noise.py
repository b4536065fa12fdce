"""The spread of a regression's responses about its prediction. It knows no model."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from skpacbayes._core.rows import Rows
from skpacbayes._families.noise_profile import ColumnSizes, Profile, fit_column_sizes, fit_profile
from skpacbayes._storage import stored
from skpacbayes._types import Array, Matrix

# Relative to the spread of y. An exact fit would have infinite γ, and below this scale a Gram
# matrix with collinear columns no longer resolves the prior.
LEAST_SCALE = 1e-5
_MOST_QUANTILES = 399
_LEAST_DOF = 30  # below this the residuals say little about their own shape
_PROFILE_ROWS = 16_384
_ORDINARY, _MOST_RETURNS = np.array([1e-4, 1 - 1e-4]), 3  # quantiles of the noise, and rounds
_N_FLOORS, _NATS_FOR_FLOOR = 24, 1.0
_NO_PRECISIONS = (
    "sample_weight gives the precision or the trials of each new row. That needs a fit whose "
    "sample_weight varied, and which has no censoring. Under a log link, pass exposure instead."
)


class Noise(ABC):
    """The law of a new response, given its row's `scores`.

    Those are the posterior's mean scores, in the user's units and with any `offset` added.
    `spread` is the sd of the draws' scores about them. All have shape (n_rows,).
    """

    def at(self, X: Matrix) -> "Noise":
        """Return the law of the rows X, of which `std` and `interval` then speak."""
        return self

    def of_weights(self, weights: Array) -> "Noise":
        """Return the law of rows whose noise has these precisions. Call it before `at`."""
        raise ValueError(_NO_PRECISIONS)

    @abstractmethod
    def std(self, scores: Array, spread: Array, offset: Array | None = None) -> Array:
        """Return the root mean square distance of a new response from the prediction."""

    @abstractmethod
    def interval(
        self, levels: Array, scores: Array, spread: Array, offset: Array | None = None
    ) -> Array:
        """Return quantiles of a new response, (n_rows, n_levels)."""

    @abstractmethod
    def distances(self, y: Array, scores: Array, offset: Array | None = None) -> Array:
        """Return how far each response is from its prediction, in sd of the noise."""


@stored("noise")
@dataclass(frozen=True)
class AdditiveNoise(Noise):
    """`scale` is the root mean square of all the noise, in y's units.

    `profile` gives its centre and its size at each prediction, and without one they are 0 and
    `scale`. `columns` gives each row a factor on that size, and `at` sets those as `factors`.
    The product is held to the training rows' `reach`. `shape` holds evenly spaced quantiles of the
    noise in these terms.

    If the weights varied, a row of weight w has the `standard` noise times √(`floor` + 1 / w), and
    `of_weights` sets those as `stretches`.
    """

    scale: float
    dof: float
    shape: Array
    profile: Profile | None = None
    columns: ColumnSizes | None = None
    reach: tuple[float, float] = (0.0, math.inf)
    factors: Array | float = 1.0
    standard: "AdditiveNoise | None" = None
    floor: float = 0.0
    stretches: Array | float = 1.0

    def of_weights(self, weights: Array) -> "AdditiveNoise":
        if self.standard is None:
            raise ValueError(_NO_PRECISIONS)
        return replace(self.standard, stretches=np.sqrt(self.floor + 1 / weights))

    def at(self, X: Matrix) -> "AdditiveNoise":
        return self if self.columns is None else replace(self, factors=self.columns(X))

    def relative_sizes(self, scores: Array) -> Array | float:
        """Return each row's size over `scale`, if the columns have a say in it, and otherwise 1."""
        return 1.0 if self.columns is None else self._at(scores)[1] / self.scale

    def std(self, scores: Array, spread: Array, offset: Array | None = None) -> Array:
        centers, sizes = self._at(scores)
        return np.hypot(np.hypot(spread, sizes), centers)

    def interval(
        self, levels: Array, scores: Array, spread: Array, offset: Array | None = None
    ) -> Array:
        return scores[:, None] + self.residual_quantiles(levels, scores, spread)

    def distances(self, y: Array, scores: Array, offset: Array | None = None) -> Array:
        # Not the local size: a cluster of bad rows would be measured against itself.
        return np.abs(y - scores) / self.scale

    def residual_quantiles(self, levels: Array, scores: Array, spread: Array | float) -> Array:
        centers, sizes = self._at(scores)
        return centers[:, None] + np.hypot(spread, sizes)[:, None] * self.quantiles(levels)

    def _at(self, scores: Array) -> tuple[Array, Array]:
        if self.profile is None:
            return np.zeros(len(scores)), np.full(len(scores), self.scale) * self.stretches
        centers, sizes = self.profile(scores)
        return centers * self.stretches, (sizes * self.factors).clip(*self.reach) * self.stretches

    def quantiles(self, levels: Array) -> Array:
        """Return quantiles of the shape; past the observed ones, a Student-t's tail."""
        student = stats.t(max(self.dof, 1.0)).ppf
        if not self.shape.size:
            return student(levels)
        known = np.arange(1, len(self.shape) + 1) / (len(self.shape) + 1)
        inner = levels.clip(known[0], known[-1])
        return np.interp(inner, known, self.shape) + student(levels) - student(inner)


def guarded_scale(sum_of_squares: float, dof: float) -> float:
    """Return the residual scale, held away from 0 while there are few degrees of freedom.

    The guard is a made-up residual that fades as fast as the chance of an accidental exact fit,
    so precise data keep their precision.
    """
    guard = 0.5**dof
    return max(math.sqrt((sum_of_squares + guard) / (dof + 2 * guard)), LEAST_SCALE)


def additive_noise(
    predictions: Array,
    residuals: Array,
    weights: Array,
    dof: float,
    unit: float,
    rows: Rows | None = None,
) -> AdditiveNoise:
    """Describe the residuals of a fit that leaves `dof` degrees of freedom.

    `unit` is the spread of y, which stands in for the noise while there are next to none. The size
    of the noise may follow the columns of `rows`.
    """
    residuals, weights = residuals / unit, weights / weights.mean()
    scale, size = guarded_scale(weights @ np.square(residuals), dof), _rms(residuals, weights)
    if dof < _LEAST_DOF or size <= scale / 10:
        return AdditiveNoise(scale * unit, dof, np.empty(0))
    some = sample_positions(len(predictions), _PROFILE_ROWS)
    sample, spare = (predictions[some], residuals[some]), dof * len(some) / len(predictions)
    level = Profile(np.zeros(1), np.array([np.average(residuals, weights=weights)]), np.zeros(1))
    profile = fit_profile(*sample, weights[some], spare)
    columns, n_fitted, factors = None, 0.0, np.ones(len(residuals))
    if rows and (found := fit_column_sizes(rows.take(some), *sample, profile or level, spare)):
        profile, columns, n_fitted = found
        factors = columns(rows.X)[rows.index]
    if profile is None:
        return AdditiveNoise(scale * unit, dof, _shape(residuals / size, weights))
    centers, sizes = profile(predictions)
    sizes *= factors
    standard = (residuals - centers) / sizes
    factor = max(_rms(standard, weights), LEAST_SCALE**2)
    # New rows also meet the errors of the profile itself.
    widening = scale / size * (1 + (len(profile.knots) / 2 + n_fitted) / dof)
    log_sizes = profile.log_sizes + math.log(factor * widening * unit)
    profile = replace(profile, centers=profile.centers * unit, log_sizes=log_sizes)
    sizes *= factor * widening * unit
    shape, reach = _shape(standard / factor, weights), (float(sizes.min()), float(sizes.max()))
    return AdditiveNoise(scale * unit, dof, shape, profile, columns, reach)


def residual_noise(rows: Rows, predictions: Array, dof: float, unit: float) -> AdditiveNoise:
    """Describe the noise of a new row, both if its weight is unknown and if it is known.

    Each row counts once: weights may be precisions, and a new row is no likelier to be precise.
    """
    residuals, alike = rows.y - predictions, replace(rows, weights=np.ones(len(rows)))
    noise = additive_noise(predictions, residuals, alike.weights, dof, unit, alike)
    if not np.ptp(rows.weights):
        return noise
    floor = _floor(np.abs(residuals) + LEAST_SCALE * noise.scale, 1 / rows.weights)
    stretches = np.sqrt(floor + 1 / rows.weights)
    unit /= float(np.median(stretches))
    standard = additive_noise(predictions, residuals / stretches, alike.weights, dof, unit, alike)
    return replace(noise, standard=standard, floor=floor)


def _floor(gaps: Array, variances: Array) -> float:
    """Return the likeliest variance to add to every row's: even a mean of many rows has noise."""
    floors = np.append(0.0, np.geomspace(variances.min() / 10, variances.max() * 100, _N_FLOORS))
    costs = [
        len(gaps) * np.log(np.mean(gaps / sizes)) + np.log(sizes).sum()
        for sizes in (np.sqrt(floor + variances) for floor in floors)
    ]
    return float(floors[np.argmin(costs + _NATS_FOR_FLOOR * (floors > 0))])


def noise_of_good_rows(
    rows: Rows, scores: Array, trusted: Array, n_fitted: float, unit: float
) -> Noise | None:
    """Describe the `trusted` rows' noise, with those suspects that it makes ordinary.

    A search for bad rows that knows one size of noise cuts off the tails of a noisy level.
    """
    for _ in range(_MOST_RETURNS):
        dof = max(trusted.sum() - n_fitted, 0.0)
        noise = rows.family.noise(rows.take(trusted), scores[trusted], dof, unit)
        if noise is None or trusted.all():
            break
        others = rows.take(~trusted)
        if (local := noise.at(others.X[others.index])) is noise:
            break
        ends = local.interval(_ORDINARY, scores[~trusted, 0], np.zeros(len(others)), others.offset)
        if not (is_ordinary := (ends[:, 0] <= others.y) & (others.y <= ends[:, 1])).any():
            break
        trusted = trusted.copy()
        trusted[~trusted] = is_ordinary
    return noise


def sample_positions(n_rows: int, most: int) -> Array:
    """Return the positions of at most `most` rows, picked blind."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.random.default_rng(0).choice(n_rows, most, replace=False)


def _rms(values: Array, weights: Array) -> float:
    return math.sqrt(np.average(np.square(values), weights=weights))


def _shape(values: Array, weights: Array) -> Array:
    """Return evenly spaced quantiles. The weights have a mean of 1."""
    order, count = np.argsort(values), min(len(values), _MOST_QUANTILES)
    ranks = (np.cumsum(weights[order]) + (1 - weights[order]) / 2) / (len(values) + 1)
    return np.interp(np.arange(1, count + 1) / (count + 1), ranks, values[order])

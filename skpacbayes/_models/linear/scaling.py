"""Standardised coordinates, and the way between them and the user's units."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

from skpacbayes._core.rows import Rows
from skpacbayes._families.family import Units
from skpacbayes._storage import stored
from skpacbayes._threads import slices
from skpacbayes._types import Array

_LONE = 8.0  # sds from which a value may hold most of its column's variance by itself
TILE = 2**17  # elements in a tile: with its temporaries, about the size of a core's cache


@stored("frame")
@dataclass(frozen=True)
class Scaling:
    """The model ``(y - y_center) / y_scale = θ · [(x - x_center) / x_scale, 1]``.

    A parameter vector holds one such θ for each output, end to end; without an intercept there is
    no 1 and no centring. Then come the family's extra parameters, measured from `extras`.
    `constant` marks columns that were all zeros in these coordinates. `references` are those of
    `against_references`. Under a sparse prior, `relevance` is each column's chance of mattering.
    """

    x_center: Array
    x_scale: Array
    y_center: float
    y_scale: float
    constant: Array
    fit_intercept: bool
    n_outputs: int
    extras: Array
    references: Array | None = None
    relevance: Array | None = None

    @property
    def width(self) -> int:
        return len(self.x_scale) + self.fit_intercept

    @property
    def n_linear(self) -> int:
        return self.n_outputs * self.width

    @property
    def n_parameters(self) -> int:
        return self.n_linear + len(self.extras)

    @property
    def score_units(self) -> Units:
        return Units(self.y_center, self.y_scale, self.extras)

    def by_parameter(self, columns: Array, intercept: Any, extra: Any) -> Array:
        """Spread one value for each column, and two more, over a parameter vector."""
        one = np.append(columns, intercept)[: self.width]
        return np.append(np.tile(one, self.n_outputs), np.full(len(self.extras), extra))

    @property
    def is_slope(self) -> Array:
        return self.by_parameter(np.ones(len(self.x_scale), dtype=bool), False, False)

    def positions(self, columns: Array) -> Array:
        """Return where these columns' coefficients stand, (n_outputs, n)."""
        return columns + self.width * np.arange(self.n_outputs)[:, None]

    @property
    def units(self) -> Array:
        """The size of each parameter's unit in the user's units."""
        return self.by_parameter(self.y_scale / self.x_scale, self.y_scale, 1.0)

    def raw(self) -> "Scaling":
        """Return the user's own coordinates."""
        zeros = np.zeros_like(self.x_center)
        return Scaling(
            zeros,
            zeros + 1,
            0.0,
            1.0,
            self.constant,
            self.fit_intercept,
            self.n_outputs,
            0 * self.extras,
        )

    def convert(self, theta: Array, other: "Scaling") -> Array:
        """Express parameters, (..., n_parameters), in `other`."""
        linear, extras = np.split(theta, [self.n_linear], axis=-1)
        shaped = linear.reshape(-1, self.n_outputs, self.width)
        ratios = (self.units / other.units)[: self.n_linear]
        converted = shaped * ratios.reshape(self.n_outputs, -1)
        if self.fit_intercept:
            # Subtract the centres first: each may dwarf the spread, as with timestamps.
            shift = shaped[..., :-1] @ ((other.x_center - self.x_center) / self.x_scale)
            offset = self.y_center - other.y_center
            converted[..., -1] += (offset + self.y_scale * shift) / other.y_scale
        extras = extras + (self.extras - other.extras)
        return np.concatenate([converted.reshape(linear.shape), extras], axis=-1)

    def slopes(self, theta: Array) -> Array:
        """Return what multiplies the model's own columns, (..., n_outputs, n_columns)."""
        return replace(self, references=None).in_user_units(theta, True)[0]

    def in_user_units(self, theta: Array, is_classifier: bool) -> tuple[Array, Array]:
        """Split parameters, (..., n_parameters), into coefficients and intercepts."""
        outputs = (self.n_outputs,) if is_classifier else ()
        raw = self.convert(theta, self.raw())[..., : self.n_linear]
        raw = raw.reshape(*theta.shape[:-1], *outputs, self.width)
        if self.fit_intercept:
            coef, shift = against_references(raw[..., :-1], self.references)
            return coef, raw[..., -1] + shift
        return raw, np.zeros(raw.shape[:-1])

    def log_jacobian(self, other: "Scaling") -> float:
        """Return what a log density in `other` gains when it is written in this scaling."""
        return float(np.sum(np.log(self.units) - np.log(other.units)))


def against_references(coef: Array, references: Array | None) -> tuple[Array, Array | float]:
    """Turn levels' own effects into contrasts, or back. Return also what the intercept gains.

    `references` gives each column's reference level as a column, or -1. The reference's place takes
    the contrast of a new level, whose effect is 0.
    """
    if references is None or not (is_own := references == np.arange(len(references))).any():
        return coef, 0.0
    contrasts = coef * ~is_own - coef[..., references] * (references >= 0)
    return contrasts, coef[..., is_own].sum(axis=-1)


def fit_scaling(
    rows: Rows, *, fit_intercept: bool, center: bool, spare: Rows | None = None
) -> Scaling:
    """Standardise on `rows`. A column that varies on next to none of them looks to `spare` too."""
    center = center and fit_intercept
    x_center, x_scale = _moments(rows, center)
    if spare is not None and len(spare) > len(rows):
        is_known = _reach(rows, x_center) < max(_LONE, np.sqrt(len(rows) / 3)) * x_scale
        if not is_known.all():
            x_scale = np.where(is_known, x_scale, np.maximum(x_scale, _moments(spare, center)[1]))
    units = rows.family.units(rows, center=center)
    constant = x_scale == 0
    x_scale[constant] = 1.0
    return Scaling(
        x_center,
        x_scale,
        units.center,
        units.scale,
        constant,
        fit_intercept,
        rows.n_outputs,
        units.extras,
    )


def unit_scaling(n_columns: int, units: Units, *, fit_intercept: bool) -> Scaling:
    """Return the scaling of one output that leaves X as it is."""
    zeros = np.zeros(n_columns)
    return Scaling(
        zeros, zeros + 1, units.center, units.scale, zeros > 0, fit_intercept, 1, units.extras
    )


def _reach(rows: Rows, center: Array) -> Array:
    """Return each column's largest distance from its centre."""
    if sparse.issparse(rows.X):
        return np.abs(np.array(min_max_axis(rows.read(), axis=0)) - center).max(axis=0)
    parts = slices(len(rows), TILE // rows.n_columns)
    return np.max([np.abs(rows.read(part) - center).max(axis=0) for part in parts], axis=0)


def _moments(rows: Rows, center: bool) -> tuple[Array, Array]:
    """Return each column's weighted mean (or 0) and its root mean square about that."""
    weights = rows.weights / rows.weights.sum()
    if sparse.issparse(rows.X):
        X = rows.read()
        low, high = min_max_axis(X, axis=0)
        mean, variance = mean_variance_axis(X, axis=0, weights=weights * len(rows))
        mean, sd = np.where(low == high, low, mean), np.sqrt(variance) * (low < high)
    else:
        # Measured from the first row, a constant column is exactly zero and an offset is harmless.
        origin, shift, square = rows.read(slice(1))[0], 0.0, 0.0
        parts = slices(len(rows), TILE // rows.n_columns)
        for part in parts:
            shift += weights[part] @ (rows.read(part) - origin)
        for part in parts:
            square += weights[part] @ np.square(rows.read(part) - origin - shift)
        mean, sd = origin + shift, np.sqrt(square)
    return (mean, sd) if center else (np.zeros_like(mean), np.hypot(mean, sd))

"""The losses of finitely many members on rows that none of them has seen."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from skpacbayes._quantities.capped_loss import CappedLoss
from skpacbayes._types import Array

_OUTLIER_SCALES = 5.0
_LEAST_SCALE = 1e-9  # as a share of the clip, so that an exact fit leaves γ finite


@dataclass(frozen=True)
class Pilot:
    """What the best member shows: the arguments of `Risk.tune`, and the scale of γ and the loss."""

    losses: Array
    outliers: Array
    gamma_per_row: float = 1.0
    scale: float = 1.0


@dataclass(frozen=True)
class Outcomes(ABC):
    """`predictions`, (n_members, n_rows), beside `y`. `loss` is None for the error rate."""

    predictions: Array
    y: Array
    loss: CappedLoss | None

    @abstractmethod
    def shares(self, members: Any, rows: Any) -> Array:
        """Return the certified loss over its cap, not yet capped, as (n_rows, n_members)."""

    @abstractmethod
    def fitted_losses(self, members: slice, rows: Array, pilot: Pilot) -> Array:
        """Return the losses that R̂ is taken of, as (n_members, n_rows)."""

    @abstractmethod
    def pilot(self, rows: Array, weights: Array, *, is_robust: bool) -> Pilot:
        """Describe the best member's fit of `rows`."""

    @abstractmethod
    def groups(self, rows: Array) -> list[Array]:
        """Return the positions within `rows` to which a risk is applied apart."""


class Votes(Outcomes):
    """Class codes under the 0-1 loss."""

    def shares(self, members: Any, rows: Any) -> Array:
        return np.ascontiguousarray((self.predictions[:, rows][members] != self.y[rows]).T)

    def fitted_losses(self, members: slice, rows: Array, pilot: Pilot) -> Array:
        return (self.predictions[members][:, rows] != self.y[rows]).astype(float)

    def pilot(self, rows: Array, weights: Array, *, is_robust: bool) -> Pilot:
        # An error cannot be told from a bad label, and costs no more. To discard the errors as
        # outliers would give every good member a risk of 0.
        return Pilot(np.ones(len(rows)), np.zeros(len(rows), dtype=bool))

    def groups(self, rows: Array) -> list[Array]:
        codes = self.y[rows]
        return [np.flatnonzero(codes == code) for code in np.unique(codes)]


class Responses(Outcomes):
    """Real predictions under a loss of the residual."""

    loss: CappedLoss

    def shares(self, members: Any, rows: Any) -> Array:
        residuals = np.ascontiguousarray((self.y[rows] - self.predictions[:, rows][members]).T)
        with np.errstate(over="ignore"):
            return self.loss(residuals) / self.loss.cap

    def fitted_losses(self, members: slice, rows: Array, pilot: Pilot) -> Array:
        return self.loss.plugin(self.y[rows] - self.predictions[members][:, rows], pilot.scale)

    def pilot(self, rows: Array, weights: Array, *, is_robust: bool) -> Pilot:
        def spread(residuals: Array) -> float:
            if is_robust:
                return _median_size(residuals) / ndtri(0.75)
            return math.sqrt(np.average(np.square(residuals), weights=weights))

        y, plugin = self.y[rows], self.loss.plugin
        residuals = min((y - member[rows] for member in self.predictions), key=spread)
        outliers = is_robust & (np.abs(residuals) > _OUTLIER_SCALES * spread(residuals))
        good = residuals[~outliers]
        scale = math.sqrt(np.average(np.square(good), weights=weights[~outliers]))
        scale = max(scale, _LEAST_SCALE * self.loss.clip)
        with np.errstate(divide="ignore"):
            per_row = plugin.gamma_per_row(good, scale)
        if not math.isfinite(per_row):
            per_row = plugin.gamma_per_row(np.array([-scale, scale]), scale)
        floored = np.copysign(np.maximum(np.abs(residuals), scale / 2), residuals)
        return Pilot(plugin(floored, scale), outliers, per_row, scale)

    def groups(self, rows: Array) -> list[Array]:
        return [np.arange(len(rows))]


def _median_size(residuals: Array) -> float:
    return float(np.median(np.abs(residuals)))

"""A curve's unnormalised posterior, in the user's parameters and in a chart's coordinates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skpacbayes._core.gaussian import DenseGaussian
from skpacbayes._core.model import Density, Target
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._models.curve.function import TILE, Curve, x_of
from skpacbayes._models.curve.model import CurveModel
from skpacbayes._models.curve.prior import CurvePrior
from skpacbayes._models.curve.twins import TwinRegion
from skpacbayes._storage import stored
from skpacbayes._threads import slices, thread_map
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.losses import RegressionLoss
from skpacbayes.risks import _is_plain_mean

_FARTHEST = 1e100  # sds of the noise, so that a loss is finite wherever the curve is
_NANOSECONDS_PER_PARAMETER = 3  # for one row
_NANOSECONDS_PER_CALL = 10_000
_BLOCK_DRAWS = 64


class CurveRisk:
    """The risk of the rows `in_risk`, or infinity if the curve is not finite on one of `rows`.

    `cost` is a rough count of nanoseconds a draw, by which the explorer budgets its work.
    """

    def __init__(
        self, curve: Curve, rows: Rows, in_risk: Array, loss: WorkingLoss, risk: Any
    ) -> None:
        self._curve, self._loss, self._risk, self._blocks = curve, loss, risk, None
        used, self._is_mean = np.flatnonzero(in_risk), _is_plain_mean([risk])
        self.cost = float(len(rows) * (_NANOSECONDS_PER_PARAMETER * len(curve.p0) + 4))
        self.cost += 0 if curve.broadcasts else _NANOSECONDS_PER_CALL
        self._step = TILE // len(rows)
        if traits(risk).formula == "median_of_means" and not self._is_mean:
            # Packed blocks follow the rows' values, and not their positions.
            ranks = np.argsort(np.lexsort([rows.y[used], *rows.take(used).read().T]))
            used = used[risk._order(ranks, risk._suspects)]
            self._blocks = risk._blocks(rows.weights[used], risk._suspects, float)
            self.cost += 5 * self._blocks.n_means
            self._step = min(self._step, _BLOCK_DRAWS)
        self._x = x_of(rows.take(np.append(used, np.flatnonzero(~in_risk))))
        self._y, self._weights = rows.y[used], rows.weights[used]

    def __call__(self, params: Array) -> Array:
        chunks = [params[part] for part in slices(len(params), self._step)]
        return np.concatenate(list(thread_map(self._evaluate, chunks)))

    def _evaluate(self, params: Array) -> Array:
        values, risks = self._curve.values(self._x, params), np.full(len(params), np.inf)
        with np.errstate(over="ignore", invalid="ignore"):
            is_finite = np.isfinite(values.sum(axis=1))
            residuals = values if is_finite.all() else values[is_finite]
            residuals = (self._y - residuals[:, : len(self._y)]) / self._loss.y_scale
        if is_finite.any():
            losses = self._loss(residuals.clip(-_FARTHEST, _FARTHEST, out=residuals))
            risks[is_finite] = self._reduce(losses)
        return risks

    def _reduce(self, losses: Array) -> Array:
        unit, blocks = self._loss.unit, self._blocks
        if self._is_mean:
            return losses @ self._weights * (unit / self._weights.sum())
        if blocks is None:
            return self._risk._estimate(np.minimum(losses, _FARTHEST) * unit, self._weights)
        columns = np.ascontiguousarray(losses.T)
        return unit * blocks.mean_of_medians(s.cells @ columns[s.part] for s in blocks.stretches)


@stored("curve_density")
@dataclass(frozen=True)
class CurveDensity:
    """All of exp(-γR̂) π but the rows. `in_risk` marks the training rows that R̂ uses.

    `noise` sets the loss's threshold.
    """

    curve: Curve
    loss: RegressionLoss
    noise: float
    risk: Any
    prior: CurvePrior
    region: TwinRegion
    gamma: float
    in_risk: Array
    has_sample_weight: bool

    def on(self, rows: Rows) -> "BoundDensity":
        loss = WorkingLoss(self.loss, self.noise, 1.0)
        return BoundDensity(self, CurveRisk(self.curve, rows, self.in_risk, loss, self.risk))


@dataclass(frozen=True)
class BoundDensity:
    """The density with its training rows."""

    density: CurveDensity
    risk: CurveRisk

    def __call__(self, params: Array) -> Array:
        """Return -γR̂ + log π, or -inf outside the bounds and where the curve is not finite."""
        with np.errstate(over="ignore", invalid="ignore"):
            heights = self._log_prior(params) - self.density.gamma * self.risk(params)
        return np.where(np.isfinite(heights), heights, -np.inf)

    def target(self, model: CurveModel) -> Target:
        size, n_amplitudes = len(model.curve.p0) + 1, len(model.chart.shear.squares.amplitudes)
        n_calls = 1 + (min(n_amplitudes, 2) if model.curve.broadcasts else n_amplitudes)
        cost = self.risk.cost * n_calls + 10 * model.chart.mixture.means.size + 500
        return Target(
            risk=lambda theta: self.risk(model.params(theta)),
            prior=_InChart(self._log_prior, model),
            gamma=self.density.gamma,
            guess=DenseGaussian(np.zeros(size), np.eye(size)),
            cost=cost,
            is_rough=False,  # the chart is fitted to the target itself, and to no stand-in
        )

    def _log_prior(self, params: Array) -> Array:
        density = self.density
        return np.where(density.region.admits(params), density.prior.log_density(params), -np.inf)


@dataclass(frozen=True)
class _InChart(Density):
    of_params: Callable[[Array], Array]
    model: CurveModel

    def log_density(self, theta: Array) -> Array:
        return self.of_params(self.model.params(theta)) + self.model.log_jacobians(theta)

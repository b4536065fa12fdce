"""R̂ for a batch of a curve's parameters."""

from typing import Any

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._models.curve.function import TILE, Curve, x_of
from skpacbayes._models.risk import estimate, is_plain_mean
from skpacbayes._threads import slices, thread_map
from skpacbayes._traits import traits
from skpacbayes._types import Array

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
        used, self._is_mean = np.flatnonzero(in_risk), is_plain_mean([risk])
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
            return estimate(self._risk, np.minimum(losses, _FARTHEST) * unit, self._weights)
        columns = np.ascontiguousarray(losses.T)
        return unit * blocks.mean_of_medians(s.cells @ columns[s.part] for s in blocks.stretches)

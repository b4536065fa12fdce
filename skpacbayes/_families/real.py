"""A real response, which the score predicts directly."""

from typing import Any

import numpy as np

from skpacbayes._core.measurement import Terms
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import AnchorFit, Family, Units, WorkingLoss, family_of
from skpacbayes._families.smoothing import smoothed
from skpacbayes._quantities.capped_loss import capped_loss
from skpacbayes._quantities.catalogue import regressor_terms
from skpacbayes._types import Array
from skpacbayes.losses import RegressionLoss, SquaredError


class Real(Family):
    argument, has_dispersion, first_loss = "residual", True, SquaredError()
    right_law = "real"

    def __init__(self, plugin: Any = first_loss, n_classes: int = 0) -> None:
        self.plugin = plugin

    def units(self, rows: Rows, *, center: bool) -> Units:
        # Measured from the first row, a constant y is exactly zero and an offset is harmless.
        y, shares = rows.y, rows.weights / rows.weights.sum()
        shift = shares @ (y - y[0])
        mean, sd = y[0] + shift, np.sqrt(shares @ np.square(y - y[0] - shift))
        if not center:
            mean, sd = 0.0, np.hypot(mean, sd)
        return Units(float(mean), float(sd) or min(abs(float(mean)), 1.0) or 1.0)

    def targets(self, rows: Rows, units: Units) -> Array:
        return (rows.y - units.center) / units.scale

    def arguments(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        return (y - scores[:, 0].T).T

    def derivatives(
        self, loss: WorkingLoss, scores: Array, y: Array, spread: Array | None
    ) -> tuple[Array, Array, Array]:
        t = y - scores[:, 0, 0]
        if spread is None or loss.traits.quadratic:  # smoothing only adds a constant to it
            return t * t, -2 * t[:, None], np.full((len(t), 1, 1), 2.0)
        values, slopes, curvatures = smoothed(lambda nodes: loss(nodes.T).T, t, spread)
        return values, -slopes[:, None], curvatures[:, None, None]

    def linearised(self, rows: Rows, units: Units, scores: Array) -> tuple[Array, Array]:
        return self.targets(rows, units)[:, None], np.ones_like(scores)

    def floored_losses(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        residuals = self.arguments(loss, scores, y)
        return loss.unit * loss(np.copysign(np.abs(residuals).clip(loss.scale / 2), residuals))

    def terms(
        self, anchor: Rows, fit: AnchorFit | None, clip: float | None, threshold: float
    ) -> Terms:
        found = () if fit is None else (fit.noise, fit.trusted.y - fit.scores[:, 0])
        return regressor_terms(capped_loss(self.plugin, clip, anchor.y, *found), anchor)


family_of.register(RegressionLoss, Real)

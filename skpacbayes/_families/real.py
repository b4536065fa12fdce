"""A real response, which the score predicts directly."""

import numpy as np

from skpacbayes._families.family import Family
from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._types import Array


class Real(Family):
    def scaling(
        self, y: Array, weights: Array, *, center: bool, offset: Array | None = None
    ) -> tuple[float, float]:
        # Measured from the first row, a constant y is exactly zero and an offset is harmless.
        shares = weights / weights.sum()
        shift = shares @ (y - y[0])
        mean, sd = y[0] + shift, np.sqrt(shares @ np.square(y - y[0] - shift))
        if not center:
            mean, sd = 0.0, np.hypot(mean, sd)
        return float(mean), float(sd) or min(abs(float(mean)), 1.0) or 1.0

    def arguments(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        return (y - scores[:, 0].T).T

    def floored_losses(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        residuals = self.arguments(loss, scores, y)
        return loss.unit * loss(np.copysign(np.abs(residuals).clip(loss.scale / 2), residuals))

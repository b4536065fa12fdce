"""The fitted posterior's density, rebuilt from a few stored numbers and the user's own data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.rows import Rows
from skpacbayes._families.working_loss import Loss, WorkingLoss
from skpacbayes._models.linear.batched_risk import BatchedRisk
from skpacbayes._models.linear.placed_prior import PlacedPrior
from skpacbayes._models.linear.scaling import Frame
from skpacbayes._storage import stored
from skpacbayes._types import Array


@stored("definition")
@dataclass(frozen=True)
class Definition:
    """`in_risk` marks the training rows that R̂ uses; `class_weights` are the resolved ones."""

    frame: Frame
    loss: Loss
    scale: float
    risks: list[Any]
    prior: PlacedPrior | Gaussian
    gamma: float
    in_risk: Array
    class_weights: Array | None
    has_sample_weight: bool

    def log_posterior(self, raw: Array, rows: Rows, center: Array) -> Array:
        """Return -γR̂ + log π at parameters in the user's units, π being a density in those.

        `raw` has shape (n_sets, n_outputs, n_columns + 1), with the intercept last.
        """
        frame, rows = self.frame, rows.take(self.in_risk)
        if self.class_weights is not None:
            rows = replace(rows, weights=rows.weights * self.class_weights[rows.y])
        loss = WorkingLoss(self.loss, frame.y_scale, self.scale)
        risk = BatchedRisk(rows, frame, loss, self.risks, center, np.float64)
        theta = frame.raw().convert(raw[..., : frame.width].reshape(len(raw), -1), frame)
        log_prior = self.prior.log_density(theta) + frame.raw().log_jacobian(frame)
        return log_prior - self.gamma * risk(theta)

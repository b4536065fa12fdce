"""The fitted posterior's density, rebuilt from a few stored numbers and the user's own data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.rows import Rows
from skpacbayes._families.working_loss import Loss, WorkingLoss
from skpacbayes._models.linear.batched_risk import BatchedRisk
from skpacbayes._models.linear.placed_prior import PlacedPrior
from skpacbayes._models.linear.scaling import Scaling
from skpacbayes._storage import stored
from skpacbayes._types import Array


@stored("definition")
@dataclass(frozen=True)
class LogPosterior:
    """`in_risk` marks the training rows that R̂ uses; `class_weights` are the resolved ones.

    `repeats` is the mean sample weight if that set γ, and otherwise 1.
    """

    scaling: Scaling
    loss: Loss
    scale: float
    risks: list[Any]
    prior: PlacedPrior | Gaussian
    gamma: float
    in_risk: Array
    class_weights: Array | None
    has_sample_weight: bool
    repeats: float = 1.0

    def __call__(self, raw: Array, rows: Rows, center: Array) -> Array:
        """Return -γR̂ + log π at parameters in the user's units, π being a density in those.

        `raw` has shape (n_sets, n_outputs, n_columns + 1), with the intercept last.
        """
        scaling, rows = self.scaling, rows.family.absorb_weights(rows).take(self.in_risk)
        if self.class_weights is not None:
            rows = replace(rows, weights=rows.weights * self.class_weights[rows.y])
        loss = WorkingLoss(self.loss, scaling.y_scale, self.scale)
        risk = BatchedRisk(rows, scaling, loss, self.risks, center, np.float64)
        theta = scaling.raw().convert(raw[..., : scaling.width].reshape(len(raw), -1), scaling)
        log_prior = self.prior.log_density(theta) + scaling.raw().log_jacobian(scaling)
        return log_prior - self.gamma * risk(theta)

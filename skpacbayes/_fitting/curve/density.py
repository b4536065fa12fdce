"""A curve's unnormalised posterior, in the user's parameters and in a chart's coordinates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skpacbayes._core.gaussian import DenseGaussian
from skpacbayes._core.rows import Rows
from skpacbayes._core.target import Density, Target
from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._models.curve.function import Curve
from skpacbayes._models.curve.model import CurveModel
from skpacbayes._models.curve.prior import CurvePrior
from skpacbayes._models.curve.risk import CurveRisk
from skpacbayes._models.curve.twins import Fence
from skpacbayes._storage import stored
from skpacbayes._types import Array
from skpacbayes.losses import RegressionLoss


@stored("curve_density")
@dataclass(frozen=True)
class CurveDensity:
    """All of exp(-γR̂) π but the rows. `in_risk` marks the training rows that R̂ uses.

    `noise` sets the loss's threshold. `repeats` is the mean sample weight if that set γ, or else 1.
    """

    curve: Curve
    loss: RegressionLoss
    noise: float
    risk: Any
    prior: CurvePrior
    fence: Fence
    gamma: float
    in_risk: Array
    has_sample_weight: bool = False
    repeats: float = 1.0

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
        return np.where(density.fence.admits(params), density.prior.log_density(params), -np.inf)


@dataclass(frozen=True)
class _InChart(Density):
    of_params: Callable[[Array], Array]
    model: CurveModel

    def log_density(self, theta: Array) -> Array:
        return self.of_params(self.model.params(theta)) + self.model.log_jacobians(theta)

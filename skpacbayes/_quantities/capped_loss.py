"""A regression loss with a cap. Nothing in it may come from the certified rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.stats import median_abs_deviation

from skpacbayes._core.quantity import Quantity
from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._storage import stored
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.losses import RegressionLoss


@stored("capped_loss")
@dataclass(frozen=True)
class CappedLoss(Quantity):
    """A regression loss, capped at its value for a residual of `clip`.

    `scale` is the typical residual that sets a threshold such as Huber's. It is not the one that
    the posterior uses, which has seen every row.
    """

    plugin: RegressionLoss
    clip: float
    scale: float

    @cached_property
    def cap(self) -> float:
        return float(self(np.array([-self.clip, self.clip])).max())

    @property
    def degree(self) -> int | None:
        return traits(self.plugin).degree

    @property
    def name(self) -> str:
        formula, settings = traits(self.plugin).formula, vars(self.plugin)
        if formula == "huber":
            return f"huber (threshold {settings['epsilon'] * self.scale:.4g})"
        if formula == "quantile":
            return f"quantile ({settings['quantile']:g})"
        return formula or repr(self.plugin)

    def losses(self, scores: Array, y: Array) -> Array:
        residuals = np.subtract(y[:, None], scores[:, 0], out=scores[:, 0])
        with np.errstate(over="ignore"):
            return np.divide(self(residuals), self.cap, out=residuals)

    def __call__(self, residuals: Array) -> Array:
        """Return the losses, in the user's units and before the cap."""
        return WorkingLoss(self.plugin, 1.0, self.scale)(residuals)


def capped_loss(
    plugin: RegressionLoss, clip: float | None, anchor_y: Array, scale: float | None = None
) -> CappedLoss:
    """Fix the certified loss. With no `clip`, it is twice a robust scale of the anchor's y."""
    if clip is None:
        clip = 2 * _robust_scale(anchor_y)
    loss = CappedLoss(plugin, clip, clip / 2 if scale is None else scale)
    probes = clip * np.array([[0.3, -1.0], [-2.0, 5.0]])
    if not np.allclose(loss(probes)[:1, :1], loss(probes[:1, :1]), rtol=1e-9, atol=0):
        raise ValueError(f"The loss {plugin!r} must treat each residual on its own, and does not.")
    if not 0 < loss.cap < np.inf:
        raise ValueError(
            f"The loss {plugin!r} is {loss.cap:g} for a residual of clip={clip:g}, and must be "
            "positive and finite there. Pass another clip."
        )
    return loss


def _robust_scale(y: Array) -> float:
    """Return the normalised MAD, leaving out a value that takes half of the rows."""
    center = np.median(y)
    others = np.abs(y[y != center] - center)
    if len(others) == 0:
        return min(abs(float(center)), 1.0) or 1.0
    if 2 * len(others) > len(y):
        return float(median_abs_deviation(y, scale="normal"))
    return float(np.median(others))

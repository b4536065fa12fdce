"""A loss plug-in as a function of standardised residuals."""

from dataclasses import dataclass

import numpy as np

from skpacbayes._traits import Traits, traits
from skpacbayes._types import Array
from skpacbayes.losses import ClassificationLoss, RegressionLoss, Tweedie

Loss = RegressionLoss | Tweedie | ClassificationLoss


@dataclass(frozen=True)
class WorkingLoss:
    """``unit * self(t)`` is the loss in the user's units, t being a residual ÷ `y_scale`.

    The built-in losses never leave standardised units, so y's units cannot overflow float32, and
    change no bit of a tile. `scale` is the typical t. For margins both scales are 1.
    """

    plugin: Loss
    y_scale: float = 1.0
    scale: float = 1.0

    @property
    def traits(self) -> Traits:
        return traits(self.plugin)

    @property
    def unit(self) -> float:
        return self.y_scale ** (self.traits.degree or 0)

    @property
    def probabilistic(self) -> bool:
        return isinstance(self.plugin, ClassificationLoss) and self.plugin.probabilistic

    @property
    def step(self) -> float:
        """A change in a score over which the loss can be smoothed at first."""
        return self.scale

    def at(self, part: slice) -> "WorkingLoss":
        """Return the loss of a run of the rows to which a family has bound this one."""
        return self

    def information(self, t: Array) -> Array | float:
        """Return how much each row says about its score, up to a common factor."""
        return 1.0

    def __call__(self, t: Array) -> Array:
        """Return the losses of `t`, whose first axis is that of the rows."""
        plugin = self.plugin
        assert not isinstance(plugin, Tweedie), "a deviance must be bound to its rows"
        if isinstance(plugin, ClassificationLoss):
            if self.traits.formula:
                return plugin(t)
            return self._checked(plugin(t.astype(float)), t)
        if self.traits.formula:
            return plugin(t, self.scale)
        return self._checked(plugin(t.astype(float) * self.y_scale, self.scale * self.y_scale), t)

    def _checked(self, losses: Array, t: Array) -> Array:
        losses = np.asarray(losses, dtype=float)
        if losses.shape != t.shape or not losses.min(initial=0) >= 0:
            raise ValueError(
                f"The loss {self.plugin!r} must return one non-negative number for each input, "
                f"and no NaN. For shape {t.shape} it gave shape {losses.shape}, with minimum "
                f"{losses.min(initial=np.inf):g}."
            )
        return losses

"""A loss plug-in as a function of standardised residuals, and the margins of class scores."""

from dataclasses import dataclass

import numpy as np

from skpacbayes._types import Array
from skpacbayes.losses import _CLASSIFICATION_LOSSES, _DEGREES, ClassificationLoss, RegressionLoss

Loss = RegressionLoss | ClassificationLoss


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
    def unit(self) -> float:
        return self.y_scale ** _DEGREES.get(type(self.plugin), 0)

    @property
    def probabilistic(self) -> bool:
        return isinstance(self.plugin, ClassificationLoss) and self.plugin.probabilistic

    def __call__(self, t: Array) -> Array:
        plugin = self.plugin
        if isinstance(plugin, ClassificationLoss):
            if type(plugin) in _CLASSIFICATION_LOSSES.values():
                return plugin(t)
            return self._checked(plugin(t.astype(float)), t)
        if type(plugin) in _DEGREES:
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


def soft_max(scores: Array, temperature: float = 1.0) -> tuple[Array, Array]:
    """Return the log-sum-exp over axis 1 and the softmax, which overwrites `scores`."""
    top = scores.max(axis=1, keepdims=True)
    scores -= top
    if temperature != 1:
        scores /= temperature
    total = np.exp(scores, out=scores).sum(axis=1, keepdims=True)
    scores /= total
    return (top + temperature * np.log(total))[:, 0], scores


def split_scores(scores: Array, y: Array) -> Array:
    """Return each row's score for its own class, and set that entry of `scores` to -inf.

    `scores` has shape (n_rows, n_classes, ...).
    """
    own = (np.arange(len(y)), y)
    scores_of_own = scores[own]
    scores[own] = -np.inf
    return scores_of_own


def margins(scores: Array, y: Array, *, soft: bool) -> Array:
    """Return margins (n_rows, ...) from scores (n_rows, n_outputs, ...), which are overwritten."""
    if scores.shape[1] == 1:
        return (scores[:, 0].T * (2.0 * y - 1)).T
    own = split_scores(scores, y)
    return own - (soft_max(scores)[0] if soft else scores.max(axis=1))

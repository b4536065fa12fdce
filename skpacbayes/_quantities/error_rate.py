"""The share of rows that a classifier gets wrong, and what leads from the draws' to `predict`'s."""

from dataclasses import dataclass

import numpy as np

from skpacbayes._core.quantity import Quantity
from skpacbayes._families.classes import margins
from skpacbayes._storage import stored
from skpacbayes._types import Array


@stored("error_rate")
@dataclass(frozen=True)
class ErrorRate(Quantity):
    """A tie counts as an error."""

    clip: None = None

    @property
    def name(self) -> str:
        return "zero_one"

    def losses(self, scores: Array, y: Array) -> Array:
        if scores.shape[1] > 1:
            return margins(scores, y, soft=False) <= 0
        scores *= (2.0 * y - 1)[:, None, None]
        return scores[:, 0] <= 0


def doubts(scores: Array, y: Array, weights: Array) -> Array:
    """Return an upper bound on each row's mean of 1 - p(y | x), over equally weighted draws.

    float32 is several times faster. Its cast, exponential and pairwise sum lose less than
    50 · 2⁻²⁴ in all, and the result is raised by more than three times that.
    """
    is_binary = scores.shape[1] == 1
    with np.errstate(over="ignore"):
        odds = scores[:, 0] if is_binary else margins(scores.copy(), y, soft=True)
        odds = odds.astype(np.float32, order="C")
        np.exp(odds, out=odds)
    odds += 1
    means = np.divide(1, odds, out=odds).sum(axis=1).astype(float) / len(weights)
    return np.minimum(np.where(is_binary & (y == 0), 1 - means, means) + 1e-5, 1)


def tandem_errors(scores: Array, y: Array, weights: Array) -> Array:
    """Return the chance that two independent draws both err on each row."""
    return np.square(ErrorRate().losses(scores.copy(), y) @ weights).clip(max=1)

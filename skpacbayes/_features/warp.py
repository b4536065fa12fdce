"""A monotone map that spreads a column's values evenly, whatever its units, skew or outliers."""

from dataclasses import dataclass

import numpy as np

from skpacbayes._storage import stored
from skpacbayes._types import Array

_QUANTILES = np.linspace(0, 1, 17)
_DUMMY_SPAN = 2.0  # as far as an even dummy spans in sds; a rare level lies no further out


@stored("warp")
@dataclass(frozen=True)
class Warp:
    """The broken line through `knots` and `heights`, which is flat beyond its ends."""

    column: int
    knots: Array
    heights: Array

    def __call__(self, X: Array) -> Array:
        return np.interp(X[:, self.column], self.knots, self.heights)

    def inverse(self, heights: Array | float) -> Array:
        return np.asarray(np.interp(heights, self.heights, self.knots))


def learn_warp(X: Array, column: int) -> Warp:
    """Mix a column's ranks, which resolve its bulk, with its values, which resolve its tails."""
    values = np.sort(X[:, column])
    if len(distinct := np.unique(values)) == 2:
        return Warp(column, distinct, np.array([0, _DUMMY_SPAN]))
    knots = np.unique(np.quantile(values, _QUANTILES))
    ranks = sum(np.searchsorted(values, knots, side) for side in ("left", "right")) / len(values)
    heights = np.sqrt(3) * ranks + (knots - knots[0]) / values.std()
    return Warp(column, knots, heights / np.interp(values, knots, heights).std())

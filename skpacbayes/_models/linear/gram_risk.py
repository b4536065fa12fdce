"""Squared loss from Gram matrices: after one pass, a risk costs nothing in the number of rows.

The matrices are those of [Z, r], r being the residuals of a centre close to the draws. Those of
[Z, y] would cancel to nothing when the fit is almost exact.
"""

import numpy as np

from skpacbayes._blocks import Blocks
from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.scaling import TILE, Scaling
from skpacbayes._threads import slices, thread_map
from skpacbayes._types import Array, Matrix


class GramMean:
    """The weighted mean squared residual."""

    def __init__(self, rows: Rows, scaling: Scaling, center: Array) -> None:
        design, weights = make_design(rows, scaling), rows.weights / rows.weights.sum()
        residuals = design.residuals(center)
        self._center, self._gram = center, design.full_gram(weights)
        self._cross = design.pull_back((weights * residuals)[:, None])
        self._constant = weights @ np.square(residuals)

    def __call__(self, theta: Array) -> Array:
        shift = self._center - theta
        return self._constant + np.einsum("ij,ij->i", shift @ self._gram + 2 * self._cross, shift)


class GramBlocks:
    """The median of the blocks' mean squared residuals, from a Gram matrix for each cell."""

    def __init__(
        self, rows: Rows, scaling: Scaling, center: Array, blocks: Blocks, dtype: type
    ) -> None:
        self._center, self._blocks, self._dtype = center, blocks, dtype
        self._pairs = np.triu_indices(scaling.width + 1)
        residuals = make_design(rows, scaling).residuals(center)
        self._grams = [
            self._cell_grams(rows, scaling, residuals, stretch.cells, stretch.part.start)
            for stretch in blocks.stretches
        ]

    def _cell_grams(
        self, rows: Rows, scaling: Scaling, residuals: Array, cells: Matrix, offset: int
    ) -> Array:
        first, second = self._pairs
        packed, lengths = np.empty((cells.shape[0], len(first))), np.diff(cells.indptr)
        steps = np.arange(lengths.max())
        for part in slices(len(lengths), TILE // (len(steps) * scaling.width)):
            # A short cell repeats its last row, with weight 0.
            entries = cells.indptr[:-1][part, None] + np.minimum(steps, lengths[part, None] - 1)
            weights = cells.data[entries] * (steps < lengths[part, None])
            members = offset + cells.indices[entries].ravel()
            tile = make_design(rows.take(members), scaling).dense()
            tile = np.column_stack([tile, residuals[members]]).reshape(*entries.shape, -1)
            grams = (tile * weights[..., None]).transpose(0, 2, 1) @ tile
            packed[part] = grams[:, first, second] * np.where(first == second, 1, 2)
        return packed

    def __call__(self, theta: Array) -> Array:
        shifts = np.vstack([(self._center - theta).T, np.ones(len(theta))])

        def evaluate(draws: slice) -> Array:
            products = shifts[self._pairs[0], draws] * shifts[self._pairs[1], draws]
            with np.errstate(over="ignore"):  # an infinite mean still sorts last
                means = ((grams @ products).astype(self._dtype) for grams in self._grams)
                return self._blocks.mean_of_medians(means)

        parts = slices(len(theta), max(64, 4 * TILE // max(self._blocks.tile, len(self._pairs[0]))))
        return np.concatenate(list(thread_map(evaluate, parts)))

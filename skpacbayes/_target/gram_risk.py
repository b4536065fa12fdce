"""Squared loss from Gram matrices: after one pass, a risk costs nothing in the number of rows.

The matrices are those of [Z, r], r being the residuals of a centre close to the draws. Those of
[Z, y] would cancel to nothing when the fit is almost exact.
"""

import numpy as np

from skpacbayes._blocks import mean_of_medians
from skpacbayes._target.design import make_design
from skpacbayes._target.frame import TILE, Frame
from skpacbayes._target.rows import Rows
from skpacbayes._threads import slices, thread_map
from skpacbayes._types import Array, Matrix


class GramMean:
    """The weighted mean squared residual."""

    def __init__(self, rows: Rows, frame: Frame, center: Array) -> None:
        design, weights = make_design(rows, frame), rows.weights / rows.weights.sum()
        residuals = design.residuals(center)
        self._center, self._gram = center, design.full_gram(weights)
        self._cross = design.pull_back((weights * residuals)[:, None])
        self._constant = weights @ np.square(residuals)

    def __call__(self, theta: Array) -> Array:
        shift = self._center - theta
        return self._constant + np.einsum("ij,ij->i", shift @ self._gram + 2 * self._cross, shift)


class GramBlocks:
    """The median of the blocks' mean squared residuals."""

    def __init__(
        self, rows: Rows, frame: Frame, center: Array, blocks: Matrix, n_blocks: int
    ) -> None:
        self._center, self._n_blocks = center, n_blocks
        self._pairs = first, second = np.triu_indices(frame.width + 1)
        self._grams = np.empty((len(first), blocks.shape[0]))
        residuals = make_design(rows, frame).residuals(center)
        lengths = np.diff(blocks.indptr)
        steps = np.arange(lengths.max())
        for part in slices(len(lengths), TILE // (len(steps) * frame.width)):
            # A short block repeats its last row, with weight 0.
            entries = blocks.indptr[:-1][part, None] + np.minimum(steps, lengths[part, None] - 1)
            weights = blocks.data[entries] * (steps < lengths[part, None])
            members = blocks.indices[entries].ravel()
            tile = make_design(rows.take(members), frame).dense()
            tile = np.column_stack([tile, residuals[members]]).reshape(*entries.shape, -1)
            grams = (tile * weights[..., None]).transpose(0, 2, 1) @ tile
            self._grams[:, part] = (grams[:, first, second] * np.where(first == second, 1, 2)).T

    def __call__(self, theta: Array) -> Array:
        shifts = np.column_stack([self._center - theta, np.ones(len(theta))])

        def evaluate(draws: slice) -> Array:
            products = shifts[draws, self._pairs[0]] * shifts[draws, self._pairs[1]]
            return mean_of_medians(products @ self._grams, self._n_blocks)

        parts = slices(len(theta), max(32, TILE // max(self._grams.shape)))
        return np.concatenate(list(thread_map(evaluate, parts)))

"""R̂ for a batch of draws, by the fastest path that the loss and the risk allow.

The squared loss comes from Gram matrices, so that after one pass it costs nothing in the number of
rows. They are those of [Z, r], r being the residuals of a centre close to the draws. Those of
[Z, y] would cancel to nothing when the fit is almost exact.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from skpacbayes._blocks import Blocks
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.scaling import TILE, Scaling
from skpacbayes._models.linear.tiles import LossTiles
from skpacbayes._threads import slices, thread_map
from skpacbayes._traits import traits
from skpacbayes._types import Array, Matrix
from skpacbayes.risks import MedianOfMeans, _is_plain_mean

_GRAM_ELEMENTS = 2**20  # block Gram matrices may take this many numbers, or as many as X stores
_MOST_DRAWS = 128
_MOST_MEANS = 2**22
_PER_BLOCK = 3  # nanoseconds to gather a block and select among them
# From so many rows, packed blocks are summed in float64. Their rounding would rule out float32
# tiles, and their cost is small beside the tiles'. Squared loss seldom needs tiles.
_LONG = 2**16
_LEAST_DRAWS = 16  # in a chunk that spans all rows; with fewer, reading Z takes all the time


class BatchedRisk:
    """The map from parameters, (n_draws, n_parameters), to R̂ in the user's units.

    `risks` holds a tuned `Risk` for each class (one, in a regression), or one plain function for
    all rows. `order` gives the rows in the order in which they are held, and `cost` a rough count
    of nanoseconds a draw, from the shapes alone, by which the explorer budgets its work.
    `rounding` is the relative error of a risk, at worst, in units of that of one loss.
    """

    def __init__(
        self,
        rows: Rows,
        scaling: Scaling,
        loss: WorkingLoss,
        risks: list[Any],
        center: Array,
        dtype: type,
    ) -> None:
        self._scaling, self._loss, self._risks = scaling, loss, risks
        self._center, self._dtype = center, dtype
        self._block_dtype = dtype
        members = rows.family.strata(rows)
        formulas = {traits(risk).formula for risk in risks}
        kind = formulas.pop() if len(formulas) == 1 else None
        if _is_plain_mean(risks):
            kind = "mean"
        elif kind == "median_of_means":
            is_packed = risks[0]._suspects is not None
            if is_packed and len(rows) >= _LONG and not loss.traits.quadratic:
                self._block_dtype = np.float64
            keys = _row_keys(rows, scaling) if is_packed else rows.index
            members = [
                stratum[risk._order(keys[stratum], risk._suspects)]
                for risk, stratum in zip(risks, members, strict=True)
                if len(stratum)
            ]
        self.order = np.concatenate(members)
        self._rows = rows.take(self.order)
        self._is_squared = loss.traits.quadratic
        self.cost = len(rows) * rows.n_outputs * (1 + scaling.width / 40)
        self.rounding = 32 / math.sqrt(len(rows))
        self._evaluate: Callable[[Array], Array]
        if kind == "mean":
            self._evaluate = self._mean_path()
        elif kind == "median_of_means":
            self._evaluate = self._block_path()
            if self._block_dtype is dtype:
                self.rounding += 8 / math.sqrt(min(risk._counts(len(rows))[1] for risk in risks))
        else:
            self.cost += len(rows) * (2 if kind == "trimmed_mean" else 12)
            evaluate = self._by_object if risks[0]._is_by_stratum else self._by_function
            self._evaluate = _chunked(evaluate, TILE // len(self.tiles.rows))

    def __call__(self, theta: Array) -> Array:
        return self._loss.unit * self._evaluate(theta)

    @cached_property
    def tiles(self) -> LossTiles:
        return LossTiles(self._rows, self._scaling, self._loss, self._center, self._dtype)

    def _mean_path(self) -> Callable[[Array], Array]:
        if self._is_squared and len(self._rows) > self._scaling.width:
            self.cost = self._scaling.width**2 / 10
            return GramMean(self._rows, self._scaling, self._center)
        return self.tiles.mean

    def _blocks(self, risk: MedianOfMeans, part: slice) -> Blocks:
        weights = self._rows.weights[part]
        blocks = risk._blocks(weights, risk._suspects, self._block_dtype)
        # Packed cells are few, and so their sums are long.
        if risk._suspects is not None and self._block_dtype is self._dtype:
            self.rounding += math.sqrt(len(weights)) / blocks.n_cells / 3
        return blocks

    def _block_path(self) -> Callable[[Array], Array]:
        rows, width, risk = self._rows, self._scaling.width, self._risks[0]
        if self._is_squared and len(rows) > risk._counts(len(rows))[0] * rows.n_columns:
            blocks = self._blocks(risk, slice(None))
            n_elements = blocks.n_cells * (width + 1) * (width + 2) // 2
            if n_elements <= max(_GRAM_ELEMENTS, rows.X.size):
                self.cost = n_elements / 16 + _median_cost(blocks)
                return GramBlocks(rows, self._scaling, self._center, blocks, self._block_dtype)
        paths = []
        for stratum in self.tiles.strata:
            blocks = self._blocks(self._risks[stratum.label], stratum.part)
            paths.append((stratum, blocks))
            self.cost += sum(stretch.cells.nnz for stretch in blocks.stretches) / 5
            self.cost += _median_cost(blocks)

        def evaluate(theta: Array) -> Array:
            total = np.zeros(len(theta))
            for stratum, blocks in paths:
                means = (
                    self.tiles.cell_means(theta, stratum.within(stretch.part), stretch.cells)
                    for stretch in blocks.stretches
                )
                total += stratum.share * blocks.mean_of_medians(means)
            return total

        # A stretch must fit in the outer cache, and the means of all blocks in memory.
        tile = max(blocks.tile for _, blocks in paths)
        n_means = max(blocks.n_means for _, blocks in paths)
        return _chunked(evaluate, min(4 * TILE // tile, _MOST_MEANS // n_means))

    def _by_object(self, theta: Array) -> Array:
        total = np.zeros(len(theta))
        for stratum in self.tiles.strata:
            risk, weights = self._risks[stratum.label], self._rows.weights[stratum.part]
            losses = self.tiles.losses(theta, stratum, "F").T
            if traits(risk).formula == "trimmed_mean":  # it commutes with units, so float32 will do
                total += stratum.share * risk._estimate(losses, weights)
            else:
                total += stratum.share * self._in_user_units(risk, losses, weights)
        return total

    def _by_function(self, theta: Array) -> Array:
        losses = np.empty((len(theta), len(self._rows)))
        for stratum in self.tiles.strata:
            losses[:, self.order[stratum.part]] = self.tiles.losses(theta, stratum, "F").T
        return self._in_user_units(self._risks[0], losses)

    def _in_user_units(self, risk: Any, losses: Array, weights: Array | None = None) -> Array:
        unit = self._loss.unit
        return risk._estimate(np.multiply(losses, unit, dtype=float), weights) / unit


def _row_keys(rows: Rows, scaling: Scaling) -> Array:
    """Return a number for each row that depends on neither its position nor the units."""
    design = make_design(rows, scaling)
    direction = np.random.default_rng(0).standard_normal(scaling.n_parameters)
    return design.scores(direction)[:, 0] + design.targets + rows.weights / rows.weights.max()


def _median_cost(blocks: Blocks) -> float:
    return _PER_BLOCK * blocks.n_means + sum(mix.nnz for mix in blocks.mixes) / 5


def _chunked(evaluate: Callable[[Array], Array], step: int) -> Callable[[Array], Array]:
    """Evaluate about `step` draws at a time, because a robust risk needs all of a draw's losses."""
    step = int(np.clip(step // _LEAST_DRAWS * _LEAST_DRAWS, _LEAST_DRAWS, _MOST_DRAWS))

    def evaluate_all(theta: Array) -> Array:
        chunks = [theta[draws] for draws in slices(len(theta), step)]
        return np.concatenate(list(thread_map(evaluate, chunks)))

    return evaluate_all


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

        step = min(4 * TILE // self._blocks.tile, TILE // len(self._pairs[0]))
        parts = slices(len(theta), max(32, step))
        return np.concatenate(list(thread_map(evaluate, parts)))

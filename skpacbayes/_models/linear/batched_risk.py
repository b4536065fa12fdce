"""R̂ for a batch of draws, by the fastest path that the loss and the risk allow."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from skpacbayes._blocks import Blocks
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.gram_risk import GramBlocks, GramMean
from skpacbayes._models.linear.scaling import TILE, Scaling
from skpacbayes._models.linear.tiles import LossTiles
from skpacbayes._threads import slices, thread_map
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.risks import MedianOfMeans, _is_plain_mean

_GRAM_ELEMENTS = 2**20  # block Gram matrices may take this many numbers, or as many as X stores
_MOST_DRAWS = 128
_MOST_MEANS = 2**22
_PER_BLOCK = 3  # nanoseconds to gather a block and select among them
# From so many rows, packed blocks are summed in float64. Their rounding would rule out float32
# tiles, and their cost is small beside the tiles'.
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
            self._block_dtype = np.float64 if is_packed and len(rows) >= _LONG else dtype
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
                    stretch.cells @ self.tiles.losses(theta, stratum.within(stretch.part), "C")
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

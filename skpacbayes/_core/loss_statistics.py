"""The losses of all draws on all certified rows, boiled down in one pass."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skpacbayes._storage import stored
from skpacbayes._threads import slices, thread_map
from skpacbayes._types import Array

# Each divides the next, so one set of sums serves all. Long blocks are the only use of the last.
_BLOCK_GRID = (5, 15, 45, 135, 405, 1215)
_ALWAYS_USEFUL, _LEAST_LENGTH = 135, 8
# Losses, as shares of the cap, are rounded up to floats with 8 bits of mantissa: by 0.2% on
# average. Their bits are then their bin. The cap is an edge, and the last bin reaches to infinity.
_DROPPED_BITS = 44
_FIRST_BIN, _LAST_BIN = np.array([2.0**-20, 2.0**30]).view(np.int64) >> _DROPPED_BITS
_PIECE = 2**14  # rows in one piece of work for a thread


@stored("losses")
@dataclass(frozen=True)
class LossStatistics:
    """The draws' losses on the certified rows, as shares of the cap.

    `levels` and `masses` are their weighted histogram, rounded up and not capped. `means` and
    `capped_means` hold one value for each draw, and `block_medians` one row of them for each
    number of blocks in `block_grid`.
    """

    n: int
    levels: Array
    masses: Array
    means: Array
    capped_means: Array
    block_grid: Array
    block_medians: Array


def loss_statistics(
    losses_of: Callable[[slice], Array], n: int, weights: Array, tile_rows: int, kind: type
) -> LossStatistics:
    """Summarise the losses that ``losses_of(rows)`` gives as (n_rows, n_draws).

    Their `kind` is float for shares of the cap, or bool for errors. Each row is read once. The rows
    must be in an order that does not depend on the data, and each draw needs a positive weight.
    """
    grid = [k for k in _BLOCK_GRID if k <= min(n, max(_ALWAYS_USEFUL, n // _LEAST_LENGTH))]
    edges = np.arange(max(grid, default=1) + 1) * n // max(grid, default=1)

    # float32 counts errors exactly, in half the memory.
    dtype = np.float32 if n < 2**24 and kind is bool else np.float64
    is_even = np.ptp(weights) == 0

    def add_up(run: slice) -> tuple[int, Array, Array, Array]:
        first, last = np.searchsorted(edges, [run.start, run.stop - 1], side="right") - 1
        sums, capped = np.zeros((last - first + 1, len(weights)), dtype), np.zeros(len(weights))
        histogram = np.zeros(_LAST_BIN - _FIRST_BIN + 1)
        for part in slices(run.stop - run.start, tile_rows, run.start):
            losses = losses_of(part)
            _add_to_blocks(sums, losses, edges[first : last + 2] - part.start)
            if losses.dtype != bool:
                masses = weights[0] if is_even else np.tile(weights, len(losses))
                np.add.at(histogram, _bins(losses).ravel(), masses)
                capped += losses.clip(-np.inf, 1, out=losses).sum(axis=0)  # faster than minimum
        return first, sums, capped, histogram

    sums, capped = np.zeros((len(edges) - 1, len(weights)), dtype), np.zeros(len(weights))
    histogram = np.zeros(_LAST_BIN - _FIRST_BIN + 1)
    for first, piece, piece_capped, piece_histogram in thread_map(add_up, slices(n, _PIECE)):
        sums[first : first + len(piece)] += piece
        capped += piece_capped
        histogram += piece_histogram

    means, capped = sums.sum(axis=0).astype(float) / max(n, 1), capped / max(n, 1)
    if histogram.any():
        used = np.flatnonzero(histogram)
        levels = ((used + _FIRST_BIN) << _DROPPED_BITS).view(float)
        levels[used + _FIRST_BIN == _LAST_BIN] = np.inf
        masses = histogram[used] / n
    else:
        rate = min(float(weights @ means), 1.0)
        levels, masses, capped = np.array([0.0, 1.0]), np.array([1 - rate, rate]), means
    medians = [_block_medians(sums[:, draws], edges, grid) for draws in slices(len(weights), 512)]
    grid_array = np.array(grid, dtype=int)
    return LossStatistics(n, levels, masses, means, capped, grid_array, np.hstack(medians))


def _block_medians(sums: Array, edges: Array, grid: list[int]) -> Array:
    """Return each draw's median of block means for each number of blocks, from the finest sums."""
    medians = np.empty((len(grid), sums.shape[1]))
    for row, n_blocks in reversed(list(enumerate(grid))):
        if len(sums) > n_blocks:
            edges = edges[:: len(sums) // n_blocks]
            sums = sums.reshape(n_blocks, -1, sums.shape[1]).sum(axis=1)
        block_means = np.divide(sums.T, np.diff(edges).astype(sums.dtype), order="C")
        block_means.sort(axis=1)
        medians[row] = np.nextafter(block_means[:, n_blocks // 2], np.inf)  # the division rounded
    return medians


def _add_to_blocks(sums: Array, losses: Array, edges: Array) -> None:
    """Add the rows of a tile to the blocks whose `edges` are counted from its first row."""
    cuts = edges.clip(0, len(losses))
    # Errors are counted in bytes where they can be, which is eight times less work.
    dtype = np.min_scalar_type(len(losses)) if losses.dtype == bool else float
    values = losses.view(np.uint8) if losses.dtype == bool else losses
    for block in np.flatnonzero(cuts[1:] > cuts[:-1]):
        sums[block] += np.add.reduce(values[cuts[block] : cuts[block + 1]], dtype=dtype)


def _bins(losses: Array) -> Array:
    bins = np.clip(losses, 2.0**-20, 2.0**30).view(np.int64)
    bins += (1 << _DROPPED_BITS) - 1 - (_FIRST_BIN << _DROPPED_BITS)
    bins >>= _DROPPED_BITS
    return bins

"""The fixed partitions of median of means.

They depend on the numbers of rows and of suspects alone, so the risk is one function of the
parameters, whatever the seed. Stored models draw them again, so a change to them is a new storage
format.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from skpacbayes._threads import slices
from skpacbayes._types import Array, Matrix

# Partitions mix rows within stretches of the shuffled order about this long, so that block sums
# read memory that is in the cache. Each partition is still uniform, because of the shuffle.
_STRETCH = 2048
# A long block is a union of this many cells. All partitions share the cells, so one more
# partition costs no pass over the rows.
_CELLS = 4
_LEAST_CELL = 4  # rows
_CACHED_BLOCKS = 4096
# A cell whose mean is extreme seldom joins the median block. With this many cells in a packed block
# that costs about 1% of efficiency. Few blocks get more, so that their partitions differ.
_PACKED_CELLS, _LEAST_PACKED_CELLS = 8, 64
_LEAST_RUN = 300  # medians for each block, from which a selection network repays its many calls


@dataclass(frozen=True)
class Stretch:
    """`cells` is the CSR matrix that takes weighted means of the rows `part`."""

    part: slice
    cells: Matrix


@dataclass(frozen=True)
class Blocks:
    """`mixes` join the means of all stretches' cells into blocks, a few partitions at a time.

    A mix has the first block of each of its partitions, then the second, so that a selection
    network reads long runs. With no `mixes` a stretch's cells are its blocks, for each
    partition in turn.
    """

    stretches: list[Stretch]
    mixes: list[Matrix]
    n_blocks: int
    n_partitions: int

    @property
    def n_means(self) -> int:
        return self.n_blocks * self.n_partitions

    @property
    def tile(self) -> int:
        """The most numbers that one sparse product reads or writes for a draw."""
        return max(max(matrix.shape) for matrix in [self.stretches[0].cells, *self.mixes[:1]])

    @property
    def n_cells(self) -> int:
        return sum(stretch.cells.shape[0] for stretch in self.stretches)

    def mean_of_medians(self, cell_means: Iterable[Array]) -> Array:
        """Return one risk for each draw, given (n_cells, n_draws) for each stretch in turn."""
        if not self.mixes:
            means = [each.reshape(self.n_partitions, -1, each.shape[1]) for each in cell_means]
            return _medians(means).mean(axis=0, dtype=float)
        cells = np.concatenate(list(cell_means))
        blocks = ((mix @ cells).reshape(self.n_blocks, -1, cells.shape[1]) for mix in self.mixes)
        medians = [_medians([each.swapaxes(0, 1)]) for each in blocks]
        return np.concatenate(medians).mean(axis=0, dtype=float)


def _medians(pieces: list[Array]) -> Array:
    """Return medians over the blocks of all pieces, each (n_partitions, n_blocks, n_draws).

    The pieces may be overwritten.
    """
    (n_partitions, _, n_draws), n_blocks = pieces[0].shape, sum(each.shape[1] for each in pieces)
    middle = n_blocks // 2
    if n_blocks % 2 and n_partitions * n_draws >= _LEAST_RUN * n_blocks:
        runs = [run for each in pieces for run in each.swapaxes(0, 1)]
        spare = np.empty_like(runs[0])
        for low, high in _median_network(n_blocks):  # NaN sorts last
            np.fmin(runs[low], runs[high], out=spare)
            np.maximum(runs[low], runs[high], out=runs[high])
            runs[low], spare = spare, runs[low]
        return runs[middle]
    means = np.empty((n_partitions, n_draws, n_blocks), pieces[0].dtype)
    np.concatenate([each.swapaxes(1, 2) for each in pieces], axis=2, out=means)
    means.partition(middle, axis=-1)
    medians = means[..., middle].astype(float)
    return medians if n_blocks % 2 else (medians + means[..., :middle].max(axis=-1)) / 2


@cache
def _median_network(size: int) -> list[tuple[int, int]]:
    """Return the comparisons of Batcher's odd-even merge sort on which the median depends."""
    powers = [2**k for k in range((size - 1).bit_length())]
    pairs = [
        (low, low + gap)
        for merged in powers
        for gap in reversed(powers[: merged.bit_length()])
        for first in range(gap % merged, size - gap, 2 * gap)
        for low in range(first, min(first + gap, size - gap))
        if low // (2 * merged) == (low + gap) // (2 * merged)
    ]
    needed, kept = {size // 2}, []
    for pair in reversed(pairs):
        if needed.intersection(pair):
            needed.update(pair)
            kept.append(pair)
    return kept[::-1]


def shuffled_order(n_rows: int) -> Array:
    """Return the order in which `make_blocks` expects the rows."""
    return np.random.default_rng([n_rows, 0]).permutation(n_rows)


def make_blocks(weights: Array, n_blocks: int, n_partitions: int, dtype: type = float) -> Blocks:
    """Partition rows of these positive weights. `dtype` is that of the losses to come."""
    n_rows, rng = len(weights), np.random.default_rng([len(weights), 1])
    is_long = n_rows >= _LEAST_CELL * _CELLS * n_blocks
    n_cells, n_rounds = (_CELLS * n_blocks, 1) if is_long else (n_blocks, n_partitions)
    stretches, masses = _make_cells(weights, n_cells, n_rounds, rng, dtype)
    edges = _CELLS * np.arange(n_blocks + 1)
    mixes = _mixes(masses, edges, np.empty(0), n_partitions, rng, dtype) if is_long else []
    return Blocks(stretches, mixes, n_blocks, n_partitions)


def packed_order(keys: Array, suspects: Array) -> Array:
    """Return the order in which `make_packed_blocks` expects the rows: the suspects come last.

    It depends on the rows' `keys`, and not on their positions.
    """
    ranked = np.argsort(keys, kind="stable")
    trusted = ranked[~suspects[ranked]]
    return np.concatenate([trusted[shuffled_order(len(trusted))], ranked[suspects[ranked]]])


def make_packed_blocks(
    weights: Array, n_suspects: int, n_blocks: int, n_partitions: int, dtype: type = float
) -> Blocks:
    """Give the last `n_suspects` rows one block of each partition, and the other rows the rest.

    However many the suspects are, they then move the median by half a block.
    """
    n_trusted, n_clean = len(weights) - n_suspects, n_blocks - (n_suspects > 0)
    if n_blocks == 1 or n_trusted < n_clean:
        return make_blocks(weights, n_blocks, n_partitions, dtype)
    rng = np.random.default_rng([n_trusted, 2])
    n_cells = min(n_clean * max(_PACKED_CELLS, _LEAST_PACKED_CELLS // n_clean), n_trusted)
    stretches, masses = _make_cells(weights[:n_trusted], n_cells, 1, rng, dtype)
    parts = list(slices(n_suspects, _STRETCH, n_trusted))
    for part in parts:
        shares = weights[None, part] / weights[part].sum()
        stretches.append(Stretch(part, sparse.csr_array(shares, dtype=dtype)))
    spoiled = np.array([weights[part].sum() for part in parts])
    edges = np.arange(n_clean + 1) * n_cells // n_clean
    mixes = _mixes(masses, edges, spoiled, n_partitions, rng, dtype)
    return Blocks(stretches, mixes, n_blocks, n_partitions)


def _mixes(
    masses: Array, edges: Array, last: Array, n_rounds: int, rng: np.random.Generator, dtype: type
) -> list[Matrix]:
    """Shuffle cells and cut them at `edges`. Further cells, of masses `last`, make one block."""
    mixes, size, masses = [], len(masses), np.append(masses, last)
    edges = np.union1d(edges, len(masses))
    for some in slices(n_rounds, _CACHED_BLOCKS // (len(edges) - 1)):
        members = np.tile(np.arange(len(masses), dtype=np.int32), (some.stop - some.start, 1))
        members[:, :size] = rng.permuted(members[:, :size], axis=1)
        by_block = np.arange(len(members) * (len(edges) - 1)).reshape(len(members), -1).T.ravel()
        mixes.append(_means(masses, members, edges, dtype)[0][by_block])
    return mixes


def _make_cells(
    weights: Array, n_cells: int, n_rounds: int, rng: np.random.Generator, dtype: type
) -> tuple[list[Stretch], Array]:
    """Cut the rows into cells, `n_rounds` times over; return the stretches and cells' weights."""
    n_rows, stretches, totals = len(weights), [], []
    n_stretches = int(np.clip(n_rows // _STRETCH, 1, n_cells))
    for cells in np.array_split(np.arange(n_cells), n_stretches):
        edges = np.append(cells, cells[-1] + 1) * n_rows // n_cells
        part = slice(int(edges[0]), int(edges[-1]))
        members = np.tile(np.arange(part.stop - part.start, dtype=np.int32), (n_rounds, 1))
        means, masses = _means(
            weights[part], rng.permuted(members, axis=1), edges - edges[0], dtype
        )
        stretches.append(Stretch(part, means))
        totals.append(masses)
    return stretches, np.concatenate(totals)


def _means(weights: Array, members: Array, edges: Array, dtype: type) -> tuple[Matrix, Array]:
    """Cut each row of `members` at `edges`; return the means' matrix, and their weights."""
    starts = np.append(edges[:-1] + len(weights) * np.arange(len(members))[:, None], members.size)
    shares = weights[members.ravel()]
    totals = np.add.reduceat(shares, starts[:-1])
    shares = (shares / np.repeat(totals, np.diff(starts))).astype(dtype)
    entries = shares, members.ravel(), starts.astype(np.int32)
    return sparse.csr_array(entries, (len(totals), len(weights))), totals

"""The fixed partitions of median of means.

They depend on the number of rows alone, so the risk is one function of the parameters, whatever
the seed. Stored models draw them again, so a change to them is a new storage format.
"""

from collections.abc import Iterable
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Stretch:
    """`cells` is the CSR matrix that takes weighted means of the rows `part`."""

    part: slice
    cells: Matrix


@dataclass(frozen=True)
class Blocks:
    """`mixes` join the means of all stretches' cells into blocks, a few partitions at a time.

    With no `mixes` a stretch's cells are its blocks, for each partition in turn.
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

    def mean_of_medians(self, cell_means: Iterable[Array]) -> Array:
        """Return one risk for each draw, given (n_cells, n_draws) for each stretch in turn."""
        if self.mixes:
            cells = np.concatenate(list(cell_means))
            blocks = (self._by_partition([mix @ cells], mix.shape[0]) for mix in self.mixes)
            return np.concatenate([_medians(means) for means in blocks]).mean(axis=0)
        return _medians(self._by_partition(cell_means, self.n_means)).mean(axis=0)

    def _by_partition(self, pieces: Iterable[Array], n_means: int) -> Array:
        """Join the pieces as (n_partitions, n_draws, n_blocks), while each is in the cache."""
        n_partitions, first = n_means // self.n_blocks, 0
        for piece in pieces:
            if first == 0:
                means = np.empty((n_partitions, piece.shape[1], self.n_blocks), piece.dtype)
            shaped = piece.reshape(n_partitions, -1, piece.shape[1]).transpose(0, 2, 1)
            means[..., first : first + shaped.shape[2]] = shaped
            first += shaped.shape[2]
        return means


def _medians(means: Array) -> Array:
    middle = means.shape[-1] // 2
    means.partition(middle, axis=-1)
    medians = means[..., middle].astype(float)
    return medians if means.shape[-1] % 2 else (medians + means[..., :middle].max(axis=-1)) / 2


def shuffled_order(n_rows: int) -> Array:
    """Return the order in which `make_blocks` expects the rows."""
    return np.random.default_rng([n_rows, 0]).permutation(n_rows)


def make_blocks(weights: Array, n_blocks: int, n_partitions: int, dtype: type = float) -> Blocks:
    """Partition rows of these positive weights. `dtype` is that of the losses to come."""
    n_rows, rng = len(weights), np.random.default_rng([len(weights), 1])
    is_long = n_rows >= _LEAST_CELL * _CELLS * n_blocks
    n_cells, n_rounds = (_CELLS * n_blocks, 1) if is_long else (n_blocks, n_partitions)
    n_stretches = int(np.clip(n_rows // _STRETCH, 1, n_cells))
    stretches, totals = [], []
    for cells in np.array_split(np.arange(n_cells), n_stretches):
        edges = np.append(cells, cells[-1] + 1) * n_rows // n_cells
        part = slice(int(edges[0]), int(edges[-1]))
        means, masses = _random_means(weights[part], edges - edges[0], n_rounds, rng)
        stretches.append(Stretch(part, means.astype(dtype)))
        totals.append(masses)
    mixes = []
    if is_long:
        masses, edges = np.concatenate(totals), _CELLS * np.arange(n_blocks + 1)
        for some in slices(n_partitions, _CACHED_BLOCKS // n_blocks):
            mixes.append(_random_means(masses, edges, some.stop - some.start, rng)[0].astype(dtype))
    return Blocks(stretches, mixes, n_blocks, n_partitions)


def _random_means(
    weights: Array, edges: Array, n_rounds: int, rng: np.random.Generator
) -> tuple[Matrix, Array]:
    """Shuffle and cut at `edges`, `n_rounds` times; return the means' matrix, and their weights."""
    size = len(weights)
    members = rng.permuted(np.tile(np.arange(size, dtype=np.int32), (n_rounds, 1)), axis=1).ravel()
    starts = np.append(edges[:-1] + size * np.arange(n_rounds)[:, None], len(members))
    totals = np.add.reduceat(weights[members], starts[:-1])
    shares = weights[members] / np.repeat(totals, np.diff(starts))
    return sparse.csr_array((shares, members, starts.astype(np.int32)), (len(totals), size)), totals

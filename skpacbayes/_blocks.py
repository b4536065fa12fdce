"""The fixed partitions of median of means.

They depend on the number of rows alone, so the risk is one function of the parameters, and a
`random_state` changes the draws but not the posterior.
"""

import numpy as np
from scipy import sparse

from skpacbayes._types import Array, Matrix

# Partitions mix rows within stretches of the shuffled order about this long, so that block sums
# read memory that is in the cache. Each partition is still uniform, because of the shuffle.
_STRETCH = 4096
_SORTED = 1024  # up to this many blocks, numpy's vectorised sort beats its selection


def shuffled_order(n_rows: int) -> Array:
    """Return the order in which `block_matrix` expects the rows."""
    return np.random.default_rng([n_rows, 0]).permutation(n_rows)


def block_matrix(weights: Array, n_blocks: int, n_partitions: int) -> Matrix:
    """Return the CSR matrix, (n_partitions * n_blocks, n_rows), that takes weighted block means."""
    n_rows = len(weights)
    rng = np.random.default_rng([n_rows, 1])
    # Long blocks need a long stretch, or the partitions would resemble each other.
    n_stretches = max(1, n_rows // max(_STRETCH, 4 * (n_rows // n_blocks) ** 2))
    stretches = np.array_split(np.arange(n_rows, dtype=np.int32), n_stretches)
    columns = np.concatenate([rng.permutation(s) for _ in range(n_partitions) for s in stretches])
    starts = np.arange(n_partitions * n_blocks + 1) * n_rows // n_blocks
    values = weights[columns]
    values /= np.repeat(np.add.reduceat(values, starts[:-1]), np.diff(starts))
    shape = (n_partitions * n_blocks, n_rows)
    return sparse.csr_array((values, columns, starts.astype(np.int32)), shape=shape)


def mean_of_medians(block_means: Array, n_blocks: int) -> Array:
    """Reduce (n_draws, n_partitions * n_blocks) to (n_draws,). The input may be overwritten."""
    means = np.ascontiguousarray(block_means).reshape(len(block_means), -1, n_blocks)
    middle = n_blocks // 2
    if n_blocks <= _SORTED:
        means.sort(axis=-1)
    else:
        means.partition(middle, axis=-1)
    medians = means[..., middle].astype(float)
    if n_blocks % 2 == 0:
        medians = (medians + means[..., :middle].max(axis=-1)) / 2
    return medians.mean(axis=-1)

"""The split into anchor rows and certified rows. It is given no data, so it cannot look at any."""

import numpy as np

from skpacbayes._types import Array


def split_rows(n_rows: int, fraction: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the anchor rows, sorted, and the certified rows, in random order.

    Consecutive runs of the certified rows serve as the blocks of the median-of-means certificate.
    """
    n_anchor = max(1, min(round(fraction * n_rows), n_rows - 1)) if fraction > 0 else 0
    order = rng.permutation(n_rows)
    return np.sort(order[:n_anchor]), order[n_anchor:]

"""The split into anchor rows and certified rows. It is given no data, so it cannot look at any."""

import numpy as np

from skpacbayes._types import Array


def split_rows(
    n_rows: int, fraction: float, rng: np.random.Generator, groups: Array | None = None
) -> tuple[Array, Array]:
    """Return the anchor rows, sorted, and the certified rows, in random order.

    With `groups`, which are codes from 0 up, it is the groups that are split and put in order.
    Consecutive runs of the certified rows serve as the blocks of the median-of-means certificate.
    """
    n_units = n_rows if groups is None else int(groups.max()) + 1
    n_anchor = max(1, min(round(fraction * n_units), n_units - 1)) if fraction > 0 else 0
    order = rng.permutation(n_units)
    if groups is not None:
        places = np.argsort(order)[groups]
        order, n_anchor = np.argsort(places, kind="stable"), int(np.sum(places < n_anchor))
    return np.sort(order[:n_anchor]), order[n_anchor:]

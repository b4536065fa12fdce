"""The betting bound's η. Any value is valid, so long as it comes from the anchor rows alone."""

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._types import Array

_STAKES = 1 - np.exp(-np.geomspace(0.01, 6, 48))
_CONFIDENCE_NATS = 3.2  # log(1/δ) at the default δ, with the stake's share of it


def choose_stake(shares: Array, rows: Rows, n_certified: int, kl: float) -> float:
    """Return the best η for losses like `shares`, (n_rows, n_draws), of these anchor rows."""
    losses = np.minimum(shares, 1.0)
    if rows.groups is not None:
        codes = np.unique(rows.groups, return_inverse=True)[1]
        sums = np.zeros((codes.max() + 1, losses.shape[1]))
        np.add.at(sums, codes, losses)
        losses = sums / np.bincount(codes)[:, None]
    # The anchor rows may flatter, and may all be 0, so one more unit has the largest loss.
    levels, counts = np.unique(np.ceil(256 * losses) / 256, return_counts=True)
    levels, counts = np.append(levels, 1.0), np.append(counts, losses.shape[1])
    growth = np.log1p(-_STAKES[:, None] * levels) @ counts / counts.sum()
    budget = (kl + _CONFIDENCE_NATS) / max(n_certified, 1)
    return float(_STAKES[np.argmin(-np.expm1(growth - budget) / _STAKES)])

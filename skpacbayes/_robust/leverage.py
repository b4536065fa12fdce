"""Which rows lie far from the bulk of X.

A row's distance is the root mean square of its columns' deviations from their medians. Each side
of each column has its own scale, taken from the entries that lie on that side. So a set dummy is
one unit out however rare it is, and a long tail is measured against that tail.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.stats import median_abs_deviation

from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.scaling import TILE
from skpacbayes._threads import slices
from skpacbayes._types import Array

NORMAL_MAD = 0.6745  # the median absolute value of a standard normal
_SAMPLE = 4096  # rows that the yardstick is learned on
_CORE = 0.6  # the nearest share of the rows, from which the bulk is grown
_MOST_PASSES = 6
_SPREADS = 5.0  # a far row is this many spreads beyond the median distance,
_RATIO = 2.0  # this many times that distance,
_LEAST_DEVIATION = 2.0  # and this far out in some column


@dataclass(frozen=True)
class _Yardstick:
    center: Array
    below: Array
    above: Array

    def squares(self, values: Array, columns: Array | slice = slice(None)) -> Array:
        gaps = values - self.center[columns]
        gaps /= np.where(gaps > 0, self.above[columns], self.below[columns])
        return np.square(gaps.clip(-1e100, 1e100))

    def measure(self, rows: Rows) -> tuple[Array, Array]:
        """Return each row's distance, and whether any of its columns is far out."""
        limit = _LEAST_DEVIATION**2
        if sparse.issparse(rows.X):
            X = rows.read()
            stored, zeros = self.squares(X.data, X.indices), self.squares(0 * self.center)
            X.data = stored - zeros[X.indices]
            totals = X @ np.ones(X.shape[1]) + zeros.sum()
            X.data = (stored > limit).astype(float) - (zeros > limit)[X.indices]
            beyond = X @ np.ones(X.shape[1]) + np.sum(zeros > limit) > 0
        else:
            totals, beyond = np.empty(len(rows)), np.empty(len(rows), dtype=bool)
            for part in slices(len(rows), TILE // rows.n_columns):
                squares = self.squares(rows.read(part))
                totals[part], beyond[part] = squares.sum(axis=1), (squares > limit).any(axis=1)
        return np.sqrt(totals.clip(0) / rows.n_columns), beyond


def far_rows(rows: Rows) -> Array:
    """Return the mask of far-out rows."""
    return _far_from_bulk(rows)[0]


def far_distances(rows: Rows) -> tuple[Array, Array]:
    """Return the mask of far-out rows, and every row's distance."""
    far, yardstick = _far_from_bulk(rows)
    return far, yardstick.measure(rows)[0]


def far_values(values: Array) -> Array:
    """Return the mask of far-out entries of a vector."""
    return _far_from_bulk(Rows.of(values[:, None], values))[0]


def _far_from_bulk(rows: Rows) -> tuple[Array, _Yardstick]:
    sample = rows.take(rows.sample(_SAMPLE))
    distances, _ = _learn(sample, None).measure(sample)
    # Rows of dummies tie exactly, and rounding must not decide between them.
    bulk = distances <= np.quantile(distances, _CORE) * (1 + 1e-9)
    for _ in range(_MOST_PASSES):
        yardstick = _learn(sample, bulk)
        distances, beyond = yardstick.measure(sample)
        typical = np.median(distances[bulk])
        spread = median_abs_deviation(distances[bulk]) / NORMAL_MAD
        limit = max(typical + _SPREADS * spread, _RATIO * typical)
        bulk, earlier = ~(beyond & (distances > limit)), bulk
        if np.mean(bulk != earlier) < 0.002:
            break
    if len(sample) < len(rows):
        distances, beyond = yardstick.measure(rows)
    return beyond & (distances > limit), yardstick


def _learn(sample: Rows, bulk: Array | None) -> _Yardstick:
    """Take the scales from the rows of `bulk` or, before there is one, from the MAD."""
    X = sample.read()
    pieces = []
    for part in slices(sample.n_columns, 4 * TILE // len(sample)):
        values = X[:, part].toarray() if sparse.issparse(X) else X[:, part]
        center = np.median(values if bulk is None else values[bulk], axis=0)
        gaps = values - center
        if bulk is None:
            sides = np.tile(np.median(np.abs(gaps), axis=0) / NORMAL_MAD, (2, 1))
        else:
            sides = _side_scales(gaps[bulk])
        for fallback in (sides[::-1], _side_scales(gaps), np.inf):
            sides = np.where(sides > 0, sides, fallback)
        pieces.append(np.vstack([center, sides]))
    return _Yardstick(*np.hstack(pieces))


def _side_scales(gaps: Array) -> Array:
    """Return the root mean square of the negative gaps and of the positive ones, (2, n_columns)."""
    sides = (np.minimum(gaps, 0), np.maximum(gaps, 0))
    squares = [np.einsum("ij,ij->j", side, side) for side in sides]
    return np.sqrt(squares / np.maximum([np.count_nonzero(side, axis=0) for side in sides], 1))

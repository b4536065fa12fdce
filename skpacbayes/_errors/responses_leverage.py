"""Which rows lie far out in X, and which columns are better read on a logarithmic scale."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from skpacbayes._core.rows import Rows
from skpacbayes._storage import stored
from skpacbayes._threads import slices
from skpacbayes._types import Array, Matrix

NORMAL_MAD = 0.6745  # the median absolute value of a standard normal
_TIED = 0.02  # the most that one value counts for, so that a code cannot pass for the bulk
_FAR = 4.25  # robust sds
_GAP = 1.5  # the ratio of a far row's distance to that of 95% of the nearer ones
_SKEWED = 2.0  # the ratio of a column's upper half to its lower, between the outer deciles
_SIGNED = 1.5  # the sd of log |x| that comes of crossing 0 alone; about 1.1 for a normal x
_TILE = 2**18  # cells that are held densely at a time


@stored("column_spreads")
@dataclass(frozen=True)
class Spreads:
    """The `centers` and `scales` of some `columns`, (2, n_columns): raw, and in logs.

    `usual` is each column's median. A row is far from a distance of `limit` scales. A negative
    scale in logs marks a column of both signs, of which the sizes are read.
    """

    columns: Array
    usual: Array
    centers: Array
    scales: Array
    limit: float = 1.0

    @classmethod
    def learn(cls, rows: Rows, columns: Array) -> "Spreads":
        X, pieces = read_columns(rows, columns), []
        for part in slices(len(columns), _TILE // len(rows)):
            values = np.sort(dense(X[:, part]), axis=0)
            capped = _capped(values)
            is_signed = _quantiles(capped, [0.25])[0] < 0
            sizes = np.where(is_signed, np.abs(capped), capped)
            logs = np.log(np.where(sizes > 0, sizes, np.nan))
            center, scale = np.stack([_center_and_scale(each) for each in (capped, logs)], axis=1)
            scale[0, scale[0] == 0] = np.inf
            # The smaller sizes tell how many decades are spanned, and no wild cell is among them.
            spare = (center[1] - _quantiles(logs, [0.25])[0]) / NORMAL_MAD - _SIGNED
            scale[1, is_signed] = np.where(spare > 0, -spare, np.nan)[is_signed]
            pieces.append(np.vstack([values[len(values) // 2], center, scale]))
        usual, centers, scales = np.split(np.hstack(pieces), [1, 3])
        # The limit grows through a long tail, and stops at a gap.
        distances = cls(columns, usual[0], centers, scales).excess(rows)
        limit, earlier = max(_FAR, np.quantile(distances, 0.25, method="higher")), 0.0
        while limit > earlier:
            reach = np.quantile(distances[distances <= limit], 0.95, method="higher")
            limit, earlier = max(limit, _GAP * reach), limit
        return cls(columns, usual[0], centers, scales, limit)

    def excess(self, rows: Rows) -> Array:
        """Return each row's distance in units of the `limit`.

        It is a 4-norm, which sees one far cell, and also many that are each a little far.
        """
        pieces = []
        for part in slices(len(rows), max(_TILE // rows.n_columns, 256)):
            X = read_columns(rows.take(part), self.columns)
            if sparse.issparse(X):
                X = sparse.csr_array(X)
                X.data = self._powers(X.data, X.indices)
            else:
                X = self._powers(X, slice(None))
            pieces.append(X @ np.ones(len(self.columns)))
        return np.concatenate(pieces) ** 0.25 / self.limit

    def _powers(self, values: Array, columns: Array | slice) -> Array:
        """A cell is as near as either scale makes it. A 0 stands for "none", and is never far."""
        centers, scales = self.centers[:, columns], self.scales[:, columns]
        with np.errstate(all="ignore"):
            sizes = np.where(scales[1] < 0, np.abs(values), values)
            raw, logs = (values - centers[0]) / scales[0], (np.log(sizes) - centers[1]) / scales[1]
            squares = np.fmin(raw * raw, logs * logs).clip(max=1e100)
        return squares * squares * ((values != 0) & (values != self.usual[columns]))


def knees(X: Array) -> Array:
    """Return for each skewed column the size from which `warp` takes logs, and 0 for the others."""
    lowest, low, middle, high = _quantiles(_capped(np.sort(X, axis=0)), [0.03, 0.1, 0.5, 0.9])
    sizes = _capped(np.sort(np.where(X == 0, np.nan, np.abs(X)), axis=0))
    is_skewed = (high - middle > _SKEWED * (middle - low)) & (middle > low)
    # Logs of both signs would part the values into two humps.
    return is_skewed * np.nan_to_num(np.where(lowest < 0, *_quantiles(sizes, [0.5, 0.02])))


def warp(values: Array, knee: Array | float) -> Array:
    """Return asinh(values / knee), or the values themselves where the knee is 0."""
    return np.where(knee > 0, np.arcsinh(values / np.where(knee > 0, knee, 1.0)), values)


def unwarp(values: Array, knee: float) -> Array:
    return knee * np.sinh(values.clip(-300, 300)) if knee else values


def read_columns(rows: Rows, columns: Array) -> Matrix:
    return rows.read() if len(columns) == rows.n_columns else rows.read()[:, columns]


def dense(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def _capped(ordered: Array) -> Array:
    """Blank the surplus copies of each value in sorted columns."""
    most, capped = int(_TIED * len(ordered)) + 1, ordered.copy()
    capped[most:][ordered[most:] == ordered[:-most]] = np.nan
    return capped


def _quantiles(values: Array, levels: list[float]) -> Array:
    """Return the columns' quantiles without their NaN, far faster than `numpy.nanquantile`."""
    places = np.outer(levels, np.sum(~np.isnan(values), axis=0) - 1).clip(0)
    ordered, columns = np.sort(values, axis=0), np.arange(values.shape[1])
    below, above = (ordered[side(places).astype(int), columns] for side in (np.floor, np.ceil))
    return (below + above) / 2


def _center_and_scale(values: Array) -> Array:
    center = _quantiles(values, [0.5])[0]
    return np.stack([center, _quantiles(np.abs(values - center), [0.5])[0] / NORMAL_MAD])

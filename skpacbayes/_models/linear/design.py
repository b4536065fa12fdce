"""The linear model, and its standardised design matrix Z.

Z is read a tile at a time, and never held whole in float64.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from skpacbayes._core.model import Model, Scorer
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._models.linear.scaling import TILE, Scaling
from skpacbayes._quantities.margins import split_scores
from skpacbayes._threads import slices, thread_map
from skpacbayes._types import Array, Matrix

_BLOCK = 4096  # rows
_CACHED = 2**20  # a dense Z of up to this many elements is simply kept
# Entries are held to this in float32, so that their squares stay finite. A row so far out is
# discarded by a robust risk either way, and standardising on it, as the mean does, brings it in.
FLOAT32_REACH = 1e15


class Design(ABC):
    """Products with Z, whose last column is 1 if there is an intercept."""

    least_tile = 1  # rows below which a tile's overhead outweighs its work

    def __init__(self, rows: Rows, scaling: Scaling) -> None:
        self.rows, self.scaling, self.width = rows, scaling, scaling.width

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_wide(self) -> bool:
        return len(self) < self.width

    @property
    def targets(self) -> Array:
        """The responses on the scale of the standardised scores, or the class codes."""
        return self.rows.family.targets(self.rows, self.scaling.score_units)

    def bound(self, loss: WorkingLoss) -> WorkingLoss:
        """Return `loss` as it applies to these rows."""
        return self.rows.family.bind(loss, self.rows, self.scaling.score_units)

    def linearised(self, scores: Array) -> tuple[Array, Array]:
        """Return the responses as they look from `scores`, and their weights."""
        return self.rows.family.linearised(self.rows, self.scaling.score_units, scores)

    def parts(self, n_values: int = 1) -> list[slice]:
        """Cut the rows into tiles, for work that holds `n_values` numbers for each row."""
        return slices(len(self), max(self.least_tile, TILE // max(n_values, min(self.width, 256))))

    def scorer(self, theta: Array, factor: float = 1.0) -> Callable[[slice], Array]:
        """Return the map from a run of rows to their scores, (n_rows, n_scores, n_draws).

        `factor` multiplies the outputs, and not the extra parameters.
        """
        linear, extras = np.split(theta, [self.scaling.n_linear], axis=1)
        shaped = linear.reshape(len(theta), -1, self.width).transpose(2, 1, 0)
        columns = np.multiply(shaped, factor, order="C").reshape(self.width, -1)

        def scores(part: slice) -> Array:
            tile = self.dot(columns, part).reshape(-1, self.scaling.n_outputs, len(theta))
            if not extras.size:
                return tile
            return np.hstack([tile, np.broadcast_to(extras.T, (len(tile), *extras.T.shape))])

        return scores

    def scores(self, theta: Array) -> Array:
        """Return the scores of one parameter vector, (n_rows, n_scores)."""
        return np.concatenate(list(map(self.scorer(theta[None]), self.parts())))[..., 0]

    def pull_back(self, values: Array) -> Array:
        """Turn a gradient in the scores, (n_rows, n_scores), into one in the parameters."""
        linear, extras = np.split(values, [self.scaling.n_outputs], axis=1)
        total = np.sum([self.tdot(linear[part], part) for part in self.parts()], axis=0)
        return np.append(total.T, extras.sum(axis=0))

    def row_gradients(self, values: Array, part: slice) -> Array:
        """Return `pull_back` of each row on its own, for `values` (n_rows, m, n_scores)."""
        linear, extras = np.split(values, [self.scaling.n_outputs], axis=-1)
        products = linear[..., None] * self.dense(part)[:, None, None]
        return np.concatenate([products.reshape(*values.shape[:2], -1), extras], axis=-1)

    def residuals(self, theta: Array) -> Array:
        return self.targets - self.scores(theta)[:, 0]

    def full_gram(self, weights: Array) -> Array:
        """Return Zᵀ diag(weights) Z."""
        total = np.zeros((self.width, self.width))
        for part in self.parts():
            total += self.grams(weights[part, None], part)[0]
        return total

    @abstractmethod
    def dot(self, columns: Array, part: slice | Array) -> Array:
        """Return Z[part] @ columns."""

    @abstractmethod
    def tdot(self, values: Array, part: slice) -> Array:
        """Return Z[part].T @ values."""

    @abstractmethod
    def grams(self, weights: Array, part: slice) -> Array:
        """Return a Gram matrix of Z[part] for each column of `weights`, (m, width, width)."""

    @abstractmethod
    def dense(self, part: slice | Array = slice(None)) -> Array:
        """Return Z[part], which must not be changed."""


class _DenseDesign(Design):
    def __init__(self, rows: Rows, scaling: Scaling, dtype: type) -> None:
        super().__init__(rows, scaling)
        self._whole: Array | None = None
        if dtype is np.float32 or len(rows) * self.width <= _CACHED:
            reach = FLOAT32_REACH if dtype is np.float32 else np.inf
            whole: Array = np.empty((len(rows), self.width), dtype)
            for part in self.parts():
                whole[part] = np.clip(self.dense(part), -reach, reach)
            self._whole = whole

    def dense(self, part: slice | Array = slice(None)) -> Array:
        if self._whole is not None:
            return self._whole[part]
        X = self._centered(part)
        tile = np.empty((len(X), self.width))
        np.divide(X, self.scaling.x_scale, out=tile[:, : X.shape[1]])
        tile[:, X.shape[1] :] = 1.0
        return tile

    def _centered(self, part: slice | Array) -> Array:
        X = self.rows.read(part)
        X -= self.scaling.x_center
        return X

    def dot(self, columns: Array, part: slice | Array) -> Array:
        if self._whole is not None or columns.shape[1] > 1:
            return self.dense(part) @ columns
        # One column is cheaper to scale than the tile.
        slopes, intercept = np.split(columns, [self.rows.n_columns])
        return self._centered(part) @ (slopes / self.scaling.x_scale[:, None]) + intercept.sum()

    def tdot(self, values: Array, part: slice) -> Array:
        if self._whole is not None or values.shape[1] > 1:
            return self.dense(part).T @ values
        slopes = self._centered(part).T @ values / self.scaling.x_scale[:, None]
        return np.vstack([slopes, values.sum()])[: self.width]

    def grams(self, weights: Array, part: slice) -> Array:
        tile = self.dense(part)
        if weights.shape[1] == 1 and weights.min(initial=0) == 0:
            roots = tile * np.sqrt(weights)
            return (roots.T @ roots)[None]  # which BLAS sees to be symmetric, for half the work
        if weights.shape[1] < self.width // 2:
            return np.stack([(tile.T * column) @ tile for column in weights.T])
        # With many matrices it is cheaper to weight the rows' products than the rows.
        grams, columns = np.empty((self.width, self.width, weights.shape[1])), tile.T.copy()
        pairs = np.array(np.triu_indices(self.width))
        for some in slices(pairs.shape[1], TILE // len(tile)):
            first, second = pairs[:, some]
            grams[first, second] = grams[second, first] = columns[first] * columns[second] @ weights
        return grams.transpose(2, 0, 1)


class _SparseDesign(Design):
    """Z = S - 1 shiftᵀ, with S as sparse as X."""

    least_tile = 2048

    def __init__(self, rows: Rows, scaling: Scaling, dtype: type) -> None:
        super().__init__(rows, scaling)
        X, ones = sparse.csr_array(rows.read()), sparse.csr_array(np.ones((len(rows), 1)))
        # A column whose centre exceeds its spread is mostly non-zero already. Centre it outright,
        # because the late subtraction would cancel.
        outright = (np.abs(scaling.x_center) > scaling.x_scale) | scaling.constant
        X = X - ones @ sparse.csr_array((scaling.x_center * outright)[None])
        X.data /= scaling.x_scale[X.indices]
        if dtype is np.float32:
            np.clip(X.data, -FLOAT32_REACH, FLOAT32_REACH, out=X.data)
        whole = sparse.hstack([X, ones], format="csr") if scaling.fit_intercept else X
        self._whole: Matrix = whole.astype(dtype, copy=False)
        shift = scaling.x_center * ~outright / scaling.x_scale
        self._shift: Array = np.append(shift, 0.0)[: self.width].astype(dtype)

    def dense(self, part: slice | Array = slice(None)) -> Array:
        return self._whole[part].toarray() - self._shift

    def dot(self, columns: Array, part: slice | Array) -> Array:
        product = self._whole[part] @ columns
        product -= self._shift @ columns
        return product

    def tdot(self, values: Array, part: slice) -> Array:
        return self._whole[part].T @ values - np.outer(self._shift, values.sum(axis=0))

    def grams(self, weights: Array, part: slice) -> Array:
        tile = self._whole[part]
        grams = np.empty((weights.shape[1], self.width, self.width))
        for gram, column in zip(grams, weights.T, strict=True):
            cross = np.outer(tile.T @ column - column.sum() / 2 * self._shift, self._shift)
            gram[:] = (tile.T @ (sparse.diags_array(column) @ tile)).toarray() - cross - cross.T
        return grams

    def full_gram(self, weights: Array) -> Array:
        return self.grams(weights[:, None], slice(None))[0]


def make_design(rows: Rows, scaling: Scaling, dtype: type = np.float64) -> Design:
    """Return the design of `rows` in `scaling`. In float32 it is standardised once and kept."""
    return (_SparseDesign if sparse.issparse(rows.X) else _DenseDesign)(rows, scaling, dtype)


@dataclass(frozen=True)
class LinearModel(Model):
    scaling: Scaling

    def scorer(self, theta: Array, rows: Rows) -> Scorer:
        scaling, design, offset = self.scaling, make_design(rows, self.scaling), rows.offset
        uncentred = design.scorer(theta, scaling.y_scale)
        centers = np.append(np.full(scaling.n_outputs, scaling.y_center), scaling.extras)[:, None]

        def scores(part: slice) -> Array:
            tile = uncentred(part)
            if centers.any():
                tile += centers
            if offset is not None:
                tile[:, 0] += offset[part, None]
            return tile

        n_values = len(centers) * len(theta)
        tile_rows = max(design.least_tile // 8, TILE // n_values, scaling.width // 8)
        scorer = Scorer(lambda part: rows.family.logits(scores(part)), tile_rows)
        if rows.familiar is None or not (cells := rows.unfamiliar()).nnz:
            return scorer
        coef = scaling.slopes(theta).T

        def extremes(part: slice) -> list[Array]:
            return list(map(rows.family.logits, _extremes(scores, cells, coef, rows.y, part)))

        return replace(scorer, n_unfamiliar=np.diff(cells.indptr), extremes=extremes)

    def convert(self, theta: Array, other: "LinearModel") -> Array:
        return self.scaling.convert(theta, other.scaling)

    def log_jacobian(self, other: "LinearModel") -> float:
        return self.scaling.log_jacobian(other.scaling)


def _extremes(
    scores: Callable[[slice], Array], cells: Matrix, coef: Array, y: Array, part: slice
) -> list[Array]:
    """Return the worst scores over all ways of keeping or dropping the unfamiliar `cells`.

    With one output they are the lowest and the highest. With several, every rival gets its largest
    lead, and one of them then takes the others' probability, which is the worst for Brier's score.
    """
    tile, edges = scores(part), cells.indptr[part.start : part.stop + 1]
    if edges[0] == edges[-1]:
        return [tile]
    counts, entries = np.diff(edges), slice(edges[0], edges[-1])
    terms = cells.data[entries, None, None] * coef[cells.indices[entries]]
    rows = np.flatnonzero(counts)
    by_row = partial(np.add.reduceat, indices=edges[rows] - edges[0])
    if coef.shape[1] == 1:
        highest = tile.copy()
        tile[rows, :1] -= by_row(terms.clip(min=0))
        highest[rows, :1] -= by_row(terms.clip(max=0))
        return [tile, highest]
    own = y[part][rows]
    terms -= terms[np.arange(len(terms)), own.repeat(counts[rows]), None]
    leads = tile[rows] - by_row(terms.clip(max=0))
    own_scores = split_scores(leads, own)
    tile[rows] = -np.inf
    tile[rows, own], tile[rows, own - 1] = own_scores, logsumexp(leads, axis=1)
    return [tile]


def reduce_scores(
    X: Matrix, theta: Array, scaling: Scaling, reduce: Callable[[Array], Array]
) -> Array:
    """Apply `reduce` to standardised scores, (n_rows, n_scores, n_draws), and join its rows.

    Unless X is an array, it is read a block at a time, and so may be encoded only then.
    """
    n_values = (scaling.n_outputs + len(scaling.extras)) * len(theta)

    def reduced(block: Matrix) -> Array:
        scores = make_design(Rows.of(block, np.zeros(block.shape[0])), scaling).scorer(theta)
        parts = slices(block.shape[0], TILE // max(n_values, min(scaling.width, 2048)))
        return np.concatenate(list(thread_map(lambda part: reduce(scores(part)), parts)))

    if isinstance(X, np.ndarray):
        return reduced(X)
    return np.concatenate([reduced(X[rows]) for rows in slices(X.shape[0], _BLOCK)])

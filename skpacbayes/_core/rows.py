"""Labelled, weighted rows that do not copy X, and their split, which is given no data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from skpacbayes._threads import slices
from skpacbayes._types import Array, Matrix

_TILE = 2**20  # cells
_ONE_FOR_EACH_ROW = ("index", "y", "weights", "groups", "subgroups")


@dataclass(frozen=True)
class Rows:
    """The rows `index` of X, with their weights, and their responses or class codes `y`.

    Rows with one code in `groups` may depend on each other. `side` holds what else the family
    must know of each row, such as its exposure. `familiar` has an entry for each column: NaN, or
    the one value that all anchor rows hold there. Any other value in such a column is unfamiliar.
    """

    X: Matrix
    index: Array
    y: Array
    weights: Array
    family: Any  # a Family, which the core only passes on
    groups: Array | None = None
    subgroups: Array | None = None
    side: Mapping[str, Array] = field(default_factory=dict)
    familiar: Array | None = None

    @classmethod
    def of(cls, X: Matrix, y: Array, weights: Array | None = None, family: Any = None) -> "Rows":
        weights = np.ones(len(y)) if weights is None else weights
        return cls(X, np.arange(len(y)), y, weights, family)

    def __len__(self) -> int:
        return len(self.index)

    @property
    def n_columns(self) -> int:
        return self.X.shape[1]

    @property
    def n_outputs(self) -> int:
        return self.family.n_outputs

    @property
    def n_classes(self) -> int:
        return self.family.n_classes

    @property
    def offset(self) -> Array | None:
        """What the side inputs add to each row's score, if anything."""
        return self.family.offset(self) if self.side else None

    @property
    def n_units(self) -> int:
        """The number of independent units: groups if there are any, and otherwise rows."""
        return len(self) if self.groups is None else len(np.unique(self.groups))

    def unit_shares(self) -> Array:
        """Return each row's share of its unit."""
        if self.groups is None:
            return np.ones(len(self))
        return 1 / np.bincount(self.groups)[self.groups]

    def take(self, which: Array | slice) -> "Rows":
        cut: dict[str, Any] = {name: getattr(self, name) for name in _ONE_FOR_EACH_ROW}
        cut = {name: values[which] for name, values in cut.items() if values is not None}
        return replace(self, **cut, side={name: each[which] for name, each in self.side.items()})

    def with_columns(self, X: Matrix) -> "Rows":
        """Return these rows with another X, which has one row for each of them."""
        return replace(self, X=X, index=np.arange(len(self)))

    def read(self, part: slice | Array = slice(None)) -> Matrix:
        """Return a fresh float64 copy of a run of these rows of X."""
        X = self.X[self.index[part]]
        return np.ascontiguousarray(X, float) if isinstance(X, np.ndarray) else X.astype(float)

    def unfamiliar(self) -> Matrix:
        """Return how far each unfamiliar entry lies from the familiar value, as a CSR array."""
        assert self.familiar is not None
        columns = np.flatnonzero(~np.isnan(self.familiar))
        values, pieces = self.familiar[columns], []
        for part in slices(len(self), max(_TILE // self.n_columns, 256)):
            cells = self.X[self.index[part]][:, columns]
            pieces.append(sparse.csr_array(cells - values if values.any() else cells, dtype=float))
        found = sparse.vstack([sparse.csr_array((0, len(columns))), *pieces], format="csr")
        parts = found.data, columns[found.indices], found.indptr
        return sparse.csr_array(parts, shape=(len(self), self.n_columns))

    def detached(self) -> "Rows":
        """Return these rows with their own X, through which no other row can be reached."""
        return self.with_columns(self.X[self.index])

    def sample(self, most: int) -> Array:
        """Return the positions of at most `most` rows; the choice depends on their number alone."""
        if len(self) <= most:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).choice(len(self), most, replace=False))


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

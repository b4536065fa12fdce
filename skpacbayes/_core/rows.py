"""A selection of labelled, weighted rows that does not copy X."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skpacbayes._types import Array, Matrix

_ONE_FOR_EACH_ROW = ("index", "y", "weights", "groups", "subgroups", "offset")


@dataclass(frozen=True)
class Rows:
    """The rows `index` of X, with their weights, and their responses or class codes `y`.

    Rows with one code in `groups` may depend on each other. An `offset` is added to a row's score.
    """

    X: Matrix
    index: Array
    y: Array
    weights: Array
    family: Any  # a Family, which the core only passes on
    groups: Array | None = None
    subgroups: Array | None = None
    offset: Array | None = None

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
        return replace(self, **{name: v[which] for name, v in cut.items() if v is not None})

    def read(self, part: slice = slice(None)) -> Matrix:
        """Return a fresh float64 copy of a run of these rows of X."""
        X = self.X[self.index[part]]
        return np.ascontiguousarray(X, float) if isinstance(X, np.ndarray) else X.astype(float)

    def detached(self) -> "Rows":
        """Return these rows with their own X, through which no other row can be reached."""
        return replace(self, X=self.X[self.index], index=np.arange(len(self)))

    def sample(self, most: int) -> Array:
        """Return the positions of at most `most` rows; the choice depends on their number alone."""
        if len(self) <= most:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).choice(len(self), most, replace=False))

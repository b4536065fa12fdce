"""A selection of labelled, weighted rows that does not copy X."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skpacbayes._types import Array, Matrix


@dataclass(frozen=True)
class Rows:
    """The rows `index` of X, with their weights, and their responses or class codes `y`."""

    X: Matrix
    index: Array
    y: Array
    weights: Array
    family: Any  # a Family, which the core only passes on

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

    def take(self, which: Array | slice) -> "Rows":
        return replace(self, index=self.index[which], y=self.y[which], weights=self.weights[which])

    def read(self, part: slice = slice(None)) -> Matrix:
        """Return a fresh float64 copy of a run of these rows of X."""
        X = self.X[self.index[part]]
        return np.ascontiguousarray(X, float) if isinstance(X, np.ndarray) else X.astype(float)

    def detached(self) -> "Rows":
        """Return these rows with their own X, through which no other row can be reached."""
        return Rows.of(self.X[self.index], self.y, self.weights, self.family)

    def sample(self, most: int) -> Array:
        """Return the positions of at most `most` rows; the choice depends on their number alone."""
        if len(self) <= most:
            return np.arange(len(self))
        return np.sort(np.random.default_rng(0).choice(len(self), most, replace=False))

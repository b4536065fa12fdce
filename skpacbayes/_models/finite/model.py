"""Finitely many fitted members behind the core's seam. A parameter is a member's position."""

from dataclasses import dataclass

import numpy as np

from skpacbayes._core.model import Model, Scorer
from skpacbayes._core.rows import Rows
from skpacbayes._types import Array

TILE = 2**20  # scores held at a time


@dataclass(frozen=True)
class FiniteModel(Model):
    """A row of X holds each member's prediction: a response, or a class code that scores 1."""

    def scorer(self, theta: Array, rows: Rows) -> Scorer:
        def scores(part: slice) -> Array:
            predictions = rows.X[np.ix_(rows.index[part], theta)][:, None]
            if rows.n_classes > 2:
                return 1.0 * (predictions == np.arange(rows.n_classes)[:, None])
            return 2.0 * predictions - 1 if rows.n_classes else predictions.astype(float)

        return Scorer(scores, max(1, TILE // (len(theta) * rows.n_outputs)))

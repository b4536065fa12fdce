"""The linear model behind the core's seam."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skpacbayes._core.model import Model, Scorer
from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.scaling import TILE, Scaling
from skpacbayes._threads import slices, thread_map
from skpacbayes._types import Array, Matrix


@dataclass(frozen=True)
class LinearModel(Model):
    scaling: Scaling

    def scorer(self, theta: Array, rows: Rows) -> Scorer:
        scaling = self.scaling
        design, columns = make_design(rows, scaling), scaling.y_scale * _columns(theta, scaling)

        def scores(part: slice) -> Array:
            product = design.dot(columns, part)
            if scaling.y_center:
                product += scaling.y_center
            if rows.offset is not None:
                product += rows.offset[part, None]
            return product.reshape(-1, scaling.n_outputs, len(theta))

        return Scorer(
            scores, max(design.least_tile // 8, TILE // columns.shape[1], scaling.width // 8)
        )

    def convert(self, theta: Array, other: "LinearModel") -> Array:
        return self.scaling.convert(theta, other.scaling)

    def log_jacobian(self, other: "LinearModel") -> float:
        return self.scaling.log_jacobian(other.scaling)


def reduce_scores(
    X: Matrix, theta: Array, scaling: Scaling, reduce: Callable[[Array], Array]
) -> Array:
    """Apply `reduce` to standardised scores, (n_rows, n_outputs, n_draws), and join its rows."""
    design, columns = (
        make_design(Rows.of(X, np.zeros(X.shape[0])), scaling),
        _columns(theta, scaling),
    )

    def evaluate(part: slice) -> Array:
        return reduce(design.dot(columns, part).reshape(-1, scaling.n_outputs, len(theta)))

    parts = slices(len(design), TILE // max(columns.shape[1], min(scaling.width, 2048)))
    return np.concatenate(list(thread_map(evaluate, parts)))


def _columns(theta: Array, scaling: Scaling) -> Array:
    """Arrange draws so that Z times them reshapes to scores (n_rows, n_outputs, n_draws)."""
    shaped = theta.reshape(len(theta), scaling.n_outputs, scaling.width)
    return np.ascontiguousarray(shaped.transpose(2, 1, 0)).reshape(scaling.width, -1)

"""The linear model behind the core's seam."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skpacbayes._core.model import Model, Scorer
from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.scaling import TILE, Frame
from skpacbayes._threads import slices, thread_map
from skpacbayes._types import Array, Matrix


@dataclass(frozen=True)
class LinearModel(Model):
    frame: Frame

    def scorer(self, theta: Array, rows: Rows) -> Scorer:
        frame = self.frame
        design, columns = make_design(rows, frame), frame.y_scale * _columns(theta, frame)

        def scores(part: slice) -> Array:
            product = design.dot(columns, part)
            if frame.y_center:
                product += frame.y_center
            return product.reshape(-1, frame.n_outputs, len(theta))

        return Scorer(
            scores, max(design.least_tile // 8, TILE // columns.shape[1], frame.width // 8)
        )

    def convert(self, theta: Array, other: "LinearModel") -> Array:
        return self.frame.convert(theta, other.frame)

    def log_jacobian(self, other: "LinearModel") -> float:
        return self.frame.log_jacobian(other.frame)


def reduce_scores(X: Matrix, theta: Array, frame: Frame, reduce: Callable[[Array], Array]) -> Array:
    """Apply `reduce` to standardised scores, (n_rows, n_outputs, n_draws), and join its rows."""
    design, columns = make_design(Rows.of(X, np.zeros(X.shape[0])), frame), _columns(theta, frame)

    def evaluate(part: slice) -> Array:
        return reduce(design.dot(columns, part).reshape(-1, frame.n_outputs, len(theta)))

    parts = slices(len(design), TILE // max(columns.shape[1], min(frame.width, 2048)))
    return np.concatenate(list(thread_map(evaluate, parts)))


def _columns(theta: Array, frame: Frame) -> Array:
    """Arrange draws so that Z times them reshapes to scores (n_rows, n_outputs, n_draws)."""
    shaped = theta.reshape(len(theta), frame.n_outputs, frame.width)
    return np.ascontiguousarray(shaped.transpose(2, 1, 0)).reshape(frame.width, -1)

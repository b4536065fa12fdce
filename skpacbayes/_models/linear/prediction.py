"""Predictions of the draws, a tile of rows at a time."""

from collections.abc import Callable

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._families.working_loss import soft_max
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.model import draw_columns
from skpacbayes._models.linear.scaling import TILE, Frame
from skpacbayes._threads import slices, thread_map
from skpacbayes._types import Array, Matrix


def reduce_scores(X: Matrix, theta: Array, frame: Frame, reduce: Callable[[Array], Array]) -> Array:
    """Apply `reduce` to standardised scores, (n_rows, n_outputs, n_draws), and join its rows."""
    design = make_design(Rows.of(X, np.zeros(X.shape[0])), frame)
    columns = draw_columns(theta, frame)

    def evaluate(part: slice) -> Array:
        return reduce(design.dot(columns, part).reshape(-1, frame.n_outputs, len(theta)))

    parts = slices(len(design), TILE // max(columns.shape[1], min(frame.width, 2048)))
    return np.concatenate(list(thread_map(evaluate, parts)))


def class_probabilities(scores: Array, *, soft: bool) -> Array:
    """Return each draw's probabilities or its one-hot vote, (n_rows, n_classes, n_draws)."""
    if scores.shape[1] == 1:
        scores = np.concatenate([np.zeros_like(scores), scores], axis=1)
    if soft:
        return soft_max(scores)[1]
    return 1.0 * (scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])[:, None])


def mean_probabilities(scores: Array, *, soft: bool) -> Array:
    """Return the mean over the draws of `class_probabilities`, (n_rows, n_classes)."""
    if scores.shape[1] > 1 or not soft:
        return class_probabilities(scores, soft=soft).mean(axis=2)
    # Each class is summed on its own, so that a probability near 0 keeps its digits.
    odds = np.exp(scores[:, 0].clip(-700, 700))
    first = 1 / (1 + odds)
    totals = np.column_stack([first.sum(axis=1), np.einsum("ij,ij->i", first, odds)])
    return totals / totals.sum(axis=1, keepdims=True)

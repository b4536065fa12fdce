"""From a classifier's scores, (n_rows, n_outputs, ...), to margins and probabilities."""

import numpy as np

from skpacbayes._types import Array


def soft_max(scores: Array, temperature: float = 1.0) -> tuple[Array, Array]:
    """Return the log-sum-exp over axis 1 and the softmax, which overwrites `scores`."""
    top = scores.max(axis=1, keepdims=True)
    scores -= top
    if temperature != 1:
        scores /= temperature
    total = np.exp(scores, out=scores).sum(axis=1, keepdims=True)
    scores /= total
    return (top + temperature * np.log(total))[:, 0], scores


def split_scores(scores: Array, y: Array) -> Array:
    """Return each row's score for its own class, and set that entry of `scores` to -inf.

    `scores` has shape (n_rows, n_classes, ...).
    """
    own = (np.arange(len(y)), y)
    scores_of_own = scores[own]
    scores[own] = -np.inf
    return scores_of_own


def margins(scores: Array, y: Array, *, soft: bool) -> Array:
    """Return margins (n_rows, ...) from scores (n_rows, n_outputs, ...), which are overwritten."""
    if scores.shape[1] == 1:
        return (scores[:, 0].T * (2.0 * y - 1)).T
    own = split_scores(scores, y)
    return own - (soft_max(scores)[0] if soft else scores.max(axis=1))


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

"""Responses on the scale of the scores, on which weighted least squares is one Newton step."""

import numpy as np
from scipy.special import expit

from skpacbayes._models.linear.design import Design
from skpacbayes._types import Array

_SUREST = 15.0  # log odds


def working_responses(design: Design, scores: Array) -> tuple[Array, Array]:
    """Return the responses as they look from `scores`, and their weights, (n_rows, n_outputs).

    Each of several classes is taken against the rest.
    """
    rows = design.rows
    if rows.n_classes:
        labels = rows.y[:, None] == np.arange(rows.n_classes)[-rows.n_outputs :]
        chances = expit(scores.clip(-_SUREST, _SUREST))
        weights = chances * (1 - chances)
        return scores + (labels - chances) / weights, weights
    return rows.family.linearised(design.targets, scores, rows, design.scaling.y_center)

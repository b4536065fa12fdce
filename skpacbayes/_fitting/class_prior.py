"""The scale of a classifier's prior."""

from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.scaling import Scaling


def classifier_prior_scale(rows: Rows, scaling: Scaling) -> float:
    return 1.0

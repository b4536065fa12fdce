"""Whether a few rows that the start trusts decide a least-squares fit."""

import numpy as np

from skpacbayes._models.linear.design import Design
from skpacbayes._robust.leverage import NORMAL_MAD
from skpacbayes._robust.verdict import hear
from skpacbayes._types import Array

_FAR = 5.0  # robust scales
_FEW = 0.1  # of the rows
_MOST_OF_THE_LOSS = 0.5


def sway(design: Design, theta: Array) -> tuple[int, float]:
    """Count the rows that `theta` misses by far, and say how much they spoil the others' fit.

    The second figure is the others' leave-one-out RMSE with those rows ÷ without them. It is 1 if
    the rows are not few, or do not carry most of the loss.
    """
    residuals = design.residuals(theta)
    gaps = np.abs(residuals - np.median(residuals))
    far = gaps > _FAR * np.median(gaps) / NORMAL_MAD
    squares = np.square(residuals)
    if far.mean() > _FEW or squares[far].sum() <= _MOST_OF_THE_LOSS * squares.sum():
        return int(far.sum()), 1.0
    whole, part = (hear(design, kept, 0.0) for kept in (np.ones_like(far), ~far))
    with_them, without = (np.mean(np.square(each.errors[~far])) for each in (whole, part))
    return int(far.sum()), float(np.sqrt(with_them / max(without, part.ridge.scale**2)))

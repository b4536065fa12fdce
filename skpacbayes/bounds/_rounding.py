"""Upward rounding, so that floating-point error cannot make a bound too small."""

import math
from typing import Any

import numpy as np

from skpacbayes._types import Array

# Some hundreds of float64 rounding errors: more than any formula here accumulates.
MARGIN = 1e-13


def round_up(value: float | Array, cap: float = math.inf) -> Any:
    """Return `value`, which is not negative, raised by the margin and limited to `cap`.

    A number comes back as a float, and an array as an array.
    """
    with np.errstate(over="ignore"):
        raised = np.minimum(np.multiply(value, 1 + MARGIN), cap)
    return raised if raised.ndim else float(raised)

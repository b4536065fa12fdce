"""Value, slope and curvature of a function under Gaussian noise in its argument.

Stein's identity needs only the function's values, so kinks and jumps are welcome.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from skpacbayes._types import Array

N_NODES = 9
_NODES, _MASSES = hermegauss(N_NODES)
_MOMENTS = np.stack([np.ones(N_NODES), _NODES, _NODES**2 - 1]) * _MASSES / _MASSES.sum()


def smoothed(function: Callable[[Array], Array], points: Array, spread: Array) -> Array:
    """Return the expected value, slope and curvature at each point, (3, n_points)."""
    # A second difference over a much smaller spread would be rounding error.
    spread = np.maximum(spread, 1e-5 * np.abs(points))
    moments = _MOMENTS @ function(points + _NODES[:, None] * spread)
    moments[1:] /= spread
    moments[2] /= spread
    return moments

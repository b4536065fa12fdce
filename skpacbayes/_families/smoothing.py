"""Value, slope and curvature of a function under Gaussian noise in its argument.

Stein's identity needs only the function's values, so kinks and jumps are welcome.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import ndtr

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


# The logistic distribution as a mixture of three normals, (weight, sd); its cdf is off by less
# than 1e-4 (Monahan and Stefanski 1992).
_LOGISTIC = ((0.2522016, 1 / 0.9079308), (0.5852251, 1 / 0.5777873), (0.1625733, 1 / 0.3640377))


def smoothed_ramp(points: Array, spread: Array) -> Array:
    """`smoothed` for max(0, -t), in closed form.

    On separable data the fit rests on tails three or four sd out, where quadrature is blind.
    """
    z = points / spread
    tail, density = ndtr(-z), np.exp(-0.5 * np.square(z.clip(-30, 30))) / np.sqrt(2 * np.pi)
    return np.stack([spread * density - points * tail, -tail, density / spread])


def smoothed_log_loss(points: Array, spread: Array) -> Array:
    """`smoothed` for log(1 + exp(-t)), which is the ramp under logistic noise."""
    weights, sds = np.array(_LOGISTIC).T
    return weights @ smoothed_ramp(points, np.sqrt(np.square(spread) + sds[:, None] ** 2))

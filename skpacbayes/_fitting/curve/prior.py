"""Where a curve's prior stands, and how wide it is, when the user has not said."""

import math

import numpy as np

from skpacbayes._models.curve.descent import Descent, Squares
from skpacbayes._models.curve.function import Curve
from skpacbayes._models.curve.prior import CurvePrior, place_prior
from skpacbayes.priors import Prior, StudentTPrior

_GUESS_WIDTH = 5.0  # times the size of a guess
# Times the size of a fitted value. A wider prior lets the sheer volume of a flat ridge, such as
# that of a growth curve which never levels off, outweigh the data.
_VALUE_WIDTH = 2.0
_SPREAD_WIDTH = 5.0  # times the spread that one row would leave


def cauchy() -> Prior:
    return StudentTPrior(df=1.0)


def prior_at_p0(curve: Curve) -> CurvePrior:
    """Return a prior that has seen no data, and so may serve as an anchor."""
    return place_prior(cauchy(), curve.p0, _GUESS_WIDTH * curve.units, curve)


def adapted_prior(family: Prior, squares: Squares, best: Descent) -> CurvePrior:
    """Centre `family` on the best fit. It then depends on neither `p0` nor the units."""
    curve, params, amplitudes = squares.curve, best.params[0], squares.amplitudes
    slopes = squares.slopes(best.params, best.fitted)[0][0] * np.sqrt(squares.weights)
    norms = np.linalg.norm(slopes, axis=1)
    spreads = math.sqrt(np.count_nonzero(squares.weights)) / norms.clip(1e-140)
    # On a plateau a slope says nothing of a parameter's size.
    sizes = np.fmin(spreads, np.maximum(curve.units, np.abs(params) / 2))
    if len(live := amplitudes[norms[amplitudes] > 1e-100]):
        unit = slopes[live] / norms[live, None]
        inflation = np.linalg.pinv(unit @ unit.T, 1e-12, hermitian=True).diagonal().clip(1)
        sizes[live] = spreads[live] * np.sqrt(inflation)
    scales = np.maximum(_VALUE_WIDTH * np.abs(params), _SPREAD_WIDTH * sizes)
    return place_prior(family, params, scales, curve)

"""How the centre and the size of residuals change with the prediction.

Each is a broken line, with as many pieces as the residuals give clear evidence for. Noise that is
the same everywhere gets no profile at all.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skpacbayes._storage import stored
from skpacbayes._types import Array

_N_KNOTS = (2, 3, 5, 9, 17)
_ROWS_PER_KNOT = 20
_END_ROWS = 5  # lie beyond each outer knot, so that no lone prediction holds a piece
_NATS_PER_KNOT, _NATS_FOR_ANY = 2.0, 1.0
_STEPS = 6
_LEAST_SIZE = 0.02  # of the mean residual: where a fit is exact, new rows may still not be


@stored("noise_profile")
@dataclass(frozen=True)
class Profile:
    """`centers` and `log_sizes` are the values at the predictions `knots`, and level outside."""

    knots: Array
    centers: Array
    log_sizes: Array

    def __call__(self, predictions: Array) -> tuple[Array, Array]:
        """Return the centre and the size of the noise at each prediction."""
        log_sizes = np.interp(predictions, self.knots, self.log_sizes)
        return np.interp(predictions, self.knots, self.centers), np.exp(log_sizes)


@dataclass(frozen=True)
class _Line:
    """A broken line, and the nats by which it beats a level one."""

    knots: Array
    values: Array
    nats: float

    def __call__(self, x: Array) -> Array:
        return np.interp(x, self.knots, self.values)


def fit_profile(predictions: Array, residuals: Array, weights: Array, dof: float) -> Profile | None:
    """Return the profile of the residuals, or None. Its sizes are right up to a common factor."""
    n_effective = min(weights.sum() ** 2 / (weights @ weights), dof)
    if n_effective < 2 * _ROWS_PER_KNOT:
        return None
    shares, middle = weights / weights.sum(), float(np.average(residuals, weights=weights))
    grids = _grids(predictions, n_effective)
    level = _Line(predictions[:1], np.zeros(1), 0.0)

    def best(fit: Callable[[Array], tuple[Array, float]]) -> _Line:
        lines = [level]
        for knots in grids:
            values, gain = fit(hat_basis(predictions, knots))
            price = _NATS_FOR_ANY + _NATS_PER_KNOT * (len(knots) - 1)
            lines.append(_Line(knots, values, n_effective * gain - price))
            if len(knots) > 3 and max(line.nats for line in lines[-2:]) < 0:
                break
        return max(lines, key=lambda line: line.nats)

    size = best(lambda hats: _fit_sizes(hats, np.abs(residuals - middle), shares))
    center = level
    # A fit that spends many of its rows leaves a trend in its residuals that new rows do not share.
    if dof > 0.8 * len(residuals):
        precisions = shares * np.exp(-2 * size(predictions))
        center = best(lambda hats: _fit_centers(hats, residuals - middle, precisions))
    if center is not level:
        gaps = np.abs(residuals - middle - center(predictions))
        size = best(lambda hats: _fit_sizes(hats, gaps, shares))
    elif size is level:
        return None
    knots = np.union1d(center.knots, size.knots)
    return Profile(knots, middle + center(knots), size(knots))


def hat_basis(predictions: Array, knots: Array) -> Array:
    """Return each knot's share in a broken line at each prediction, (n_knots, n_rows)."""
    return np.array([np.interp(predictions, knots, one) for one in np.eye(len(knots))])


def relative_gaps(gaps: Array, shares: Array) -> Array:
    """Return the gaps over their mean, and held away from 0."""
    gaps = np.maximum(gaps / (shares @ gaps or 1.0), _LEAST_SIZE)
    return gaps / (shares @ gaps)


def _grids(predictions: Array, n_effective: float) -> list[Array]:
    """Return sets of knots at quantiles of the predictions, the coarsest first."""
    end = max(_END_ROWS / n_effective, 0.005)
    quantiles = np.quantile(predictions, np.linspace(0, 1, _N_KNOTS[-1]).clip(end, 1 - end))
    counts = [count for count in _N_KNOTS if count * _ROWS_PER_KNOT <= n_effective]
    grids = [np.unique(quantiles[:: (_N_KNOTS[-1] - 1) // (count - 1)]) for count in counts]
    return [knots for knots in grids if len(knots) > 1]


def smoother_of(hats: Array, weights: Array) -> Array:
    """Return the map from values at the rows to the least-squares values at the knots."""
    weighted = hats * weights
    return np.linalg.pinv(weighted @ hats.T, 1e-10, hermitian=True) @ weighted


def _fit_centers(hats: Array, residuals: Array, weights: Array) -> tuple[Array, float]:
    """Return a least-squares line, and the nats that it gains for each row."""
    values = smoother_of(hats, weights) @ residuals
    before, after = (weights @ np.square(r) for r in (residuals, residuals - values @ hats))
    return values, 0.5 * math.log((before + 1e-300) / (after + 1e-6 * before + 1e-300))


def _fit_sizes(hats: Array, gaps: Array, shares: Array) -> tuple[Array, float]:
    """Return the logs of the mean gap by a Gamma regression, and the nats gained for each row.

    The gain is divided by the gaps' own dispersion, so that a long tail is not taken for a trend.
    """
    gaps = relative_gaps(gaps, shares)
    smoother, weighted = smoother_of(hats, shares), hats * shares
    values = np.log((weighted @ gaps + 1e-12) / (weighted.sum(axis=1) + 1e-12))
    for _ in range(_STEPS):
        values += (smoother @ (gaps * np.exp(-values @ hats) - 1)).clip(-1, 1)
    ratios = gaps * np.exp(-values @ hats)
    dispersion = max(shares @ np.square(ratios - 1), 0.3)  # a Gaussian's is 0.57
    return values, float(1 - shares @ (ratios + values @ hats)) / dispersion

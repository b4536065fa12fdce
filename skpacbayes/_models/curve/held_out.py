"""The weighted fit of a curve, with each row scored as if it had been left out, and its starts."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import ndtri

from skpacbayes._core.rows import Rows
from skpacbayes._models.curve.descent import Squares
from skpacbayes._models.curve.function import Curve, x_of
from skpacbayes._models.curve.search import find_optima, least_squares
from skpacbayes._models.curve.start import search_sample
from skpacbayes._models.linear.held_out import MOST_LEVERAGE, Fit, HeldOut
from skpacbayes._storage import stored
from skpacbayes._types import Array

_KEPT_SHARES = np.array([0.8, 0.55])
_N_OPTIMA, _N_STEPS = 3, 25
_LEAST_DOF = 4  # among fewer spare rows, some always lie close to a curve
_WINDOW = 7
_CORE = 2.5  # scales of the noise
_REACH = 1e100  # stands in where the curve is not finite


@stored("curve_predictor")
@dataclass(frozen=True)
class CurvePredictor:
    curve: Curve
    params: Array
    variance: float

    def __call__(self, rows: Rows) -> HeldOut:
        fitted = _finite(self.curve.values(x_of(rows), self.params))[:, None]
        return HeldOut(fitted, np.full(fitted.shape, self.variance), 0.0, self)


def curve_refits(curve: Curve, rows: Rows, near: Array) -> list[tuple[Fit, Array]]:
    """Return fits that set out from least trimmed squares and from least squares, with their rows.

    The search sees the `near` rows alone, since a curve could bend to a code in x.
    """
    squares = least_squares(curve, x_of(rows), rows.y, rows.weights / rows.weights.mean())
    n_params, sample = len(curve.p0), search_sample(rows, curve)
    tame = sample[(near & ~_is_wild(squares.x, squares.y))[sample]]
    inner = squares.on(tame if len(tame) >= n_params + _LEAST_DOF else sample)
    optima = find_optima(inner, np.empty((0, n_params)))
    distinct = np.unique(np.round(inner.nats(optima.costs), 1), return_index=True)[1][:_N_OPTIMA]
    starts, n_rows = np.vstack([optima.params[distinct], curve.p0]), len(inner.y)
    counts = np.unique(np.maximum(_KEPT_SHARES * n_rows + n_params / 2, n_params + _LEAST_DOF))
    counts, found = counts[counts < n_rows - 0.5].astype(int), []
    # The weights may or may not be the precisions of the noise.
    for weights in [np.ones(len(rows)), squares.weights][: 1 + bool(np.ptp(rows.weights))]:
        own = weights[tame if len(inner.y) == len(tame) else sample]
        weigh = partial(_trim, own, np.repeat(counts, len(starts)))
        ends = replace(inner, weigh=weigh).descend(np.tile(starts, (len(counts), 1)), _N_STEPS)
        for i, count in enumerate(counts):
            best = i * len(starts) + np.argmin(ends.costs[i * len(starts) :][: len(starts)])
            edge = np.sort(np.abs(inner.y - ends.fitted[best]) * np.sqrt(own))[count - 1]
            sizes = np.abs(rows.y - curve.values(squares.x, ends.params[best])) * np.sqrt(weights)
            limit = max(_CORE / ndtri((1 + count / n_rows) / 2), 1) * edge + squares.least_noise
            found.append((ends.params[best], near & (sizes <= limit)))
    found.append((optima.params[0], near & ~_is_wild(squares.x, squares.y)))
    found.append((optima.params[0], np.ones(len(rows), dtype=bool)))
    by_rows = {kept.tobytes(): (params, kept) for params, kept in found if kept.any()}
    return [(partial(_held_out_fit, squares, params), kept) for params, kept in by_rows.values()]


def _held_out_fit(squares: Squares, params: Array, rows: Rows) -> HeldOut:
    """The curve is taken to be straight in its parameters, as far as one row moves them."""
    used, weights = rows.weights > 0, rows.weights
    some = replace(squares, weights=weights / weights[used].mean()).on(used)
    params = some.descend(params[None], _N_STEPS).params
    fitted = _finite(squares.curve.values(squares.x, params[0]))
    slopes = np.where(used[:, None], 0.0, squares.slopes(params, fitted[None])[0][0].T)
    slopes[used] = some.slopes(params, fitted[None, used])[0][0].T
    inner = slopes[used] * np.sqrt(weights[used, None])
    norms = np.linalg.norm(inner, axis=0).clip(1e-140)
    _, lengths, axes = np.linalg.svd(inner / norms, full_matrices=False)
    reach = _finite(np.square(slopes / norms @ axes.T / lengths.clip(1e-7)).sum(axis=1))
    rest, errors = 1 - (reach * weights).clip(max=MOST_LEVERAGE), np.where(used, rows.y - fitted, 0)
    variances = _finite(reach / rest * (weights @ errors**2) / max(used.sum() - params.size, 1))
    predictor = CurvePredictor(squares.curve, params[0], float(np.median(variances)))
    scores = fitted - errors * (1 / rest - 1)
    return HeldOut(scores[:, None], variances[:, None], params.size, predictor)


def _finite(values: Array) -> Array:
    return np.nan_to_num(values, nan=_REACH).clip(-_REACH, _REACH)


def _is_wild(x: Array, y: Array) -> Array:
    """Mark responses so far from their neighbours' that they would derail a search."""
    is_wild = np.ones(len(y), dtype=bool)
    for column in np.atleast_2d(x):
        order = np.lexsort([np.random.default_rng(0).random(len(y)), column])
        smooth = median_filter(y[order], _WINDOW, mode="mirror")
        gaps = np.abs(y[order] - smooth)
        is_wild[order] &= gaps > max(
            np.ptp(np.quantile(smooth, [0.01, 0.99])) / 2, 6 * np.median(gaps)
        )
    return is_wild


def _trim(weights: Array, counts: Array, residuals: Array, starts: Array) -> tuple[Array, Array]:
    squares = weights * np.square(residuals)
    limits = np.take_along_axis(np.sort(squares, axis=1), counts[starts, None] - 1, axis=1)
    return np.sum(squares, axis=1, where=squares <= limits) + 0 * limits[:, 0], weights * (
        squares <= limits
    )

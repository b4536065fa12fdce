"""The suspect rows of a curve: those that stand apart from the best curve through the others."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import gammaln

from skpacbayes._core.rows import Rows
from skpacbayes._models.curve.descent import Descent, Squares
from skpacbayes._models.curve.search import find_optima
from skpacbayes._robust.apart import apart_limits
from skpacbayes._robust.leverage import NORMAL_MAD
from skpacbayes._robust.pattern import is_predictable
from skpacbayes._robust.verdict import local_scale
from skpacbayes._types import Array

_KEPT_SHARES = np.array([0.92, 0.8, 0.68, 0.55])
_N_STARTS, _N_STEPS = 3, 25
_MOST_PASSES = 5
_LEAST_DOF = 4  # among fewer spare rows, some always lie close to a curve
_WINDOW = 7
_FAR = 10.0  # median distances from the median
_SPOILED = 30.0  # variances of the noise that the others' squared errors may gain
_LINEAR = 10.0  # the leverage up to which a slope tells how far a curve can bend
_LOG_RANGE = 6.0  # an outlier may be of any size over this many e-folds


def trimmed_optimum(squares: Squares) -> tuple[Array, Array]:
    """Return the parameters that best explain the rows as noise and outliers, and the noise's rows.

    Least trimmed squares, at several shares, offers the candidates.
    """
    n_rows, n_params = len(squares.y), len(squares.loc)
    least = max((n_rows + n_params + 1) // 2, n_params + _LEAST_DOF)
    is_tame = ~_is_wild(squares.x, squares.y)
    tame = squares.on(is_tame) if is_tame.sum() >= least else squares
    optima = find_optima(tame, np.empty((0, n_params)))
    if least >= n_rows:
        return optima.params[0], np.ones(n_rows, dtype=bool)
    first = np.unique(np.round(tame.nats(optima.costs), 1), return_index=True)[1][:_N_STARTS]
    starts = np.vstack([optima.params[first], squares.curve.p0])
    is_central = is_tame & ~_is_far(squares.x)
    if least <= is_central.sum() < is_tame.sum():
        central = find_optima(squares.on(is_central), starts[:1]).params[0]
        starts = np.vstack([starts, central])
    counts = np.unique(np.maximum(_KEPT_SHARES * len(tame.y), least).astype(int))
    trimmed = replace(squares, weigh=partial(_trim, np.repeat(counts, len(starts))))
    ends = trimmed.descend(np.tile(starts, (len(counts), 1)), _N_STEPS)
    params = np.vstack([starts, ends.params])
    counts = _explain(squares, squares.curve.values(squares.x, params), least)[1]
    ends = replace(squares, weigh=partial(_trim, counts)).descend(params, _N_STEPS)
    nats, counts = _explain(squares, ends.fitted, least)
    best = int(np.argmin(nats))
    kept = _trim(counts, squares.y - ends.fitted[[best]], np.array([best]))[1][0] > 0
    return ends.params[best], kept


def curve_suspects(rows: Rows, squares: Squares, params: Array, kept: Array) -> tuple[Array, Array]:
    """Refit until the rows left out are those that stand apart. Return them, and the last fit."""
    n_rows, n_params = len(rows), len(params)
    most = min((n_rows - 1) // 2, n_rows - n_params - _LEAST_DOF)
    for _ in range(_MOST_PASSES * (most > 0)):
        fit = replace(squares, weights=1.0 * kept).descend(params[None], _N_STEPS)
        params, sizes = fit.params[0], _sizes(squares, fit, kept)

        def is_credible(marked: Array, is_deep: bool, fit: Descent = fit) -> bool:
            return is_deep or not follows_x(rows, marked, fit.fitted[0])

        low, high = apart_limits(sizes, most, n_params, is_credible)
        kept, earlier = (sizes >= low) & (sizes <= high), kept
        if np.array_equal(kept, earlier):
            break
    return ~kept, params


def follows_x(rows: Rows, marked: Array, fitted: Array) -> bool:
    """Return whether the marked rows lie together, as where a curve has the wrong shape."""
    return is_predictable(rows, marked, rows.read()[:, 0] if rows.n_columns == 1 else fitted)


def _is_wild(x: Array, y: Array) -> Array:
    """Mark responses so far from their neighbours' that they would derail a search."""
    is_wild = np.ones(len(y), dtype=bool)
    for column in np.atleast_2d(x):
        order = np.lexsort([np.random.default_rng(0).random(len(y)), column])
        smooth = median_filter(y[order], _WINDOW, mode="mirror")
        gaps = np.abs(y[order] - smooth)
        span = np.ptp(np.quantile(smooth, [0.05, 0.95]))
        is_wild[order] &= gaps > max(span / 2, 6 * np.median(gaps))
    return is_wild


def _is_far(x: Array) -> Array:
    """Mark rows so far out in x that a curve could bend to them alone, as to a code for missing."""
    gaps = np.abs(np.atleast_2d(x) - np.median(x, axis=-1, keepdims=True))
    usual = np.median(gaps, axis=1, keepdims=True)
    return np.sum((gaps > _FAR * usual) & (usual > 0), axis=0) > 0


def _trim(counts: Array, residuals: Array, starts: Array) -> tuple[Array, Array]:
    squares = np.square(residuals)
    limits = np.take_along_axis(np.sort(squares, axis=1), counts[starts, None] - 1, axis=1)
    weights = 1.0 * (squares <= limits)
    return np.sum(squares * weights, axis=1), weights


def _explain(squares: Squares, fitted: Array, least: int) -> tuple[Array, Array]:
    """Return the nats of each curve's best story, and how many of its residuals that calls noise.

    The story is Gaussian noise, outliers of any size, and which rows are which.
    """
    n_rows, n_params = len(squares.y), len(squares.loc)
    sizes = np.fmin(np.abs(squares.y - fitted), 1e140) + squares.least_noise
    order = np.argsort(sizes, axis=1)
    sizes = np.take_along_axis(sizes, order, axis=1)
    # An outlier's y need not be explained by a prediction that is wilder than itself.
    gaps = np.abs(squares.y - np.median(squares.y))
    surprises = np.minimum(sizes, (gaps + np.quantile(gaps, 0.75) + squares.least_noise)[order])
    counts = np.arange(least, n_rows + 1)
    dof = counts - n_params
    noise = (
        dof / 2 * np.log(2 * math.pi * math.e * np.cumsum(sizes**2, axis=1)[:, least - 1 :] / dof)
    )
    each = np.cumsum(np.log(2 * _LOG_RANGE * surprises), axis=1)[:, least - 1 :]
    which = -gammaln(counts + 1) - gammaln(n_rows - counts + 1)
    nats = noise + each[:, -1:] - each + which
    return nats.min(axis=1), counts[nats.argmin(axis=1)]


def _sizes(squares: Squares, fit: Descent, kept: Array) -> Array:
    """Return the residuals in units of the noise around them, allowing for each row's leverage.

    Far rows are excused only if the curve can reach them without spoiling its fit of the others.
    """
    slopes, residuals = squares.slopes(fit.params, fit.fitted)[0][0], squares.y - fit.fitted[0]
    slopes /= np.linalg.norm(slopes[:, kept], axis=1, keepdims=True).clip(1e-140)
    left, lengths, _ = np.linalg.svd(slopes[:, kept], full_matrices=False)
    leverage = np.square((left / lengths.clip(1e-7)).T @ slopes).sum(axis=0)
    sizes = residuals / np.sqrt(np.where(kept, 1 - leverage, 1 + leverage).clip(1e-3))
    inner = np.abs(sizes[kept])
    # The mean steadies the median among few rows, and where many residuals are tied.
    scale = max(np.median(inner) / NORMAL_MAD, inner.mean(), squares.least_noise)
    excused = ~kept & (leverage > _LINEAR) & (np.abs(sizes) < _SPOILED * scale)
    if excused.any():
        bent = replace(squares, weights=1.0 * (kept | excused)).descend(fit.params, _N_STEPS)
        before, after = (np.square(squares.y - each.fitted[0])[kept].sum() for each in (fit, bent))
        is_reached = np.abs(squares.y - bent.fitted[0]) < _SPOILED * scale
        is_lost = excused & ~(is_reached & (after < before + _SPOILED * scale**2))
        sizes[is_lost] = residuals[is_lost] / math.sqrt(1 + _LINEAR)
    return sizes / scale / local_scale(fit.fitted[0], sizes / scale, kept)

"""How the centre and the size of residuals change with the prediction, and with the columns.

Against the prediction, each is a broken line, with as many pieces as the residuals give clear
evidence for. Against the columns, the logarithm of the size has a shrunken regression, to which
each column gives a slope and a V. Their prior is a Student-t whose scale the evidence chooses, so
that one noisy level among many keeps its size. Noise that is the same everywhere gets neither.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from skpacbayes._core.rows import Rows
from skpacbayes._storage import stored
from skpacbayes._threads import slices
from skpacbayes._types import Array, Matrix

_N_KNOTS = (2, 3, 5, 9, 17)
_ROWS_PER_KNOT = 20
_END_ROWS = 5  # lie beyond each outer knot, so that no lone prediction holds a piece
_NATS_PER_KNOT, _NATS_FOR_ANY = 2.0, 1.0
_STEPS = 6
_LEAST_SIZE = 0.02  # of the mean residual: where a fit is exact, new rows may still not be
_MOST_COLUMNS, _TILE = 32, 2**18
_SCALES = np.geomspace(0.01, 3, 18)  # of the change in the log size over a column's whole range
_PRIOR_DOF = 1.0
_LEAST_NATS = 3.0  # of evidence against noise that follows the prediction alone
_COLUMN_STEPS = 8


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


@stored("noise_columns")
@dataclass(frozen=True)
class ColumnSizes:
    """The factor by which a row's `columns` multiply its noise.

    The `coef`, (2, n_columns), are those of asinh((x - center) / scale) and of its absolute value,
    x being held between `low` and `high`.
    """

    columns: Array
    center: Array
    scale: Array
    low: Array
    high: Array
    coef: Array

    def __call__(self, X: Matrix) -> Array:
        logs = []
        for part in slices(X.shape[0], _TILE // max(X.shape[1], _MOST_COLUMNS)):
            values = _dense(X[part][:, self.columns]).clip(self.low, self.high)
            warped = np.arcsinh((values - self.center) / self.scale)
            logs.append(warped @ self.coef[0] + np.abs(warped) @ self.coef[1])
        return np.exp(np.concatenate(logs))


def fit_column_sizes(
    rows: Rows, predictions: Array, residuals: Array, profile: Profile, dof: float
) -> tuple[Profile, ColumnSizes, float] | None:
    """Refit the sizes of `profile` together with the columns, by a Gamma regression.

    Return both, and the columns' effective number of parameters; or None if they add nothing.
    """
    shares = rows.weights / rows.weights.sum()
    n_effective, given = min(1 / (shares @ shares), dof), hat_basis(predictions, profile.knots)
    gaps = relative_gaps(np.abs(residuals - profile(predictions)[0]), shares)
    smoother, logs = smoother_of(given, shares), np.log(profile(predictions)[1])
    logs += math.log(shares @ (gaps * np.exp(-logs)))
    columns = _candidates(rows, gaps * np.exp(-logs), shares, n_effective)
    values = np.vstack([_dense(rows.read(part)[:, columns]) for part in _parts(rows)])
    low, high, center = values.min(axis=0), values.max(axis=0), values.mean(axis=0)
    scale = np.abs(values - center).mean(axis=0) + (low == high)
    warped = np.arcsinh((values - center) / scale)
    features = np.hstack([warped, np.abs(warped)])
    spans = np.ptp(features, axis=0)
    used = np.append(low < high, ((low < values) & (values < high)).any(axis=0)) & (spans > 0)
    if not used.any():
        return None
    features = features[:, used] / spans[used]
    own = features - given.T @ (smoother @ features)
    gram, widths = (own.T * shares) @ own, np.ones(own.shape[1])
    for step in range(_COLUMN_STEPS):
        ratios = gaps * np.exp(-logs)
        precision = n_effective / max(shares @ np.square(ratios - 1), 0.3)  # 0.57 for a Gaussian
        working = logs + ratios - 1
        sizes, axes = np.linalg.eigh(precision * gram * np.outer(widths, widths))
        pulls = (precision * widths * ((shares * working) @ own)) @ axes
        variances = 1 / (sizes.clip(0) + _SCALES[:, None] ** -2)
        evidence = 0.5 * (variances @ pulls**2 + np.log(variances.T / _SCALES**2).sum(axis=0))
        best = int(np.argmax(evidence))
        if not step and evidence[best] < _LEAST_NATS:
            return None
        standard = axes @ (variances[best] * pulls)
        coef = widths * standard
        logs += (own @ coef + smoother @ working @ given - logs).clip(-1, 1)
        squares = widths**2 * (standard**2 + axes**2 @ variances[best]) / _SCALES[best] ** 2
        widths = np.sqrt((_PRIOR_DOF + squares) / (_PRIOR_DOF + 1))
    whole = np.zeros(len(used))
    whole[used] = coef / spans[used]
    fitted = ColumnSizes(columns, center, scale, low, high, whole.reshape(2, -1))
    profile = replace(profile, log_sizes=smoother @ (logs - features @ coef))
    return profile, fitted, float(sizes @ variances[best])


def _candidates(rows: Rows, ratios: Array, shares: Array, n_effective: float) -> Array:
    """Return all the columns or, of many, those whose correlation chance would hardly give."""
    if rows.n_columns <= _MOST_COLUMNS:
        return np.arange(rows.n_columns)
    misses, origin, sums = ratios - shares @ ratios, _dense(rows.read(slice(1))), 0.0
    for part in _parts(rows):
        X, some = _dense(rows.read(part)) - origin, shares[part]
        sums += np.array([some @ X, some @ np.square(X), (some * misses[part]) @ X])
    mean, square, cross = np.asarray(sums)
    nats = n_effective / 2 * cross**2 / ((square - mean**2) * (shares @ misses**2)).clip(1e-300)
    best = np.argsort(-nats)[:_MOST_COLUMNS]
    return np.sort(best[nats[best] > math.log(rows.n_columns) + _LEAST_NATS])


def _parts(rows: Rows) -> list[slice]:
    return slices(len(rows), _TILE // rows.n_columns)


def _dense(X: Matrix) -> Array:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)

"""How the size of residuals changes with the columns: a shrunken regression of its logarithm.

Each column gives a slope and a V. Their prior is a Student-t whose scale the evidence chooses, so
that one noisy level among many keeps its size, and noise that is even gets no regression at all.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from skpacbayes._core.rows import Rows
from skpacbayes._families.noise_profile import Profile, hat_basis, relative_gaps, smoother_of
from skpacbayes._storage import stored
from skpacbayes._threads import slices
from skpacbayes._types import Array, Matrix

_MOST_COLUMNS, _TILE = 32, 2**18
_SCALES = np.geomspace(0.01, 3, 18)  # of the change in the log size over a column's whole range
_PRIOR_DOF = 1.0
_LEAST_NATS = 3.0  # of evidence against noise that follows the prediction alone
_STEPS = 8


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
    for step in range(_STEPS):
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

"""How far each row lies from a fit of the trusted rows."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from skpacbayes._families.noise import LEAST_SCALE, guarded_scale
from skpacbayes._models.linear.conditioning import score_variances
from skpacbayes._models.linear.design import Design, make_design
from skpacbayes._models.linear.ridge import FirstFit, fit_ridge
from skpacbayes._robust.leverage import NORMAL_MAD
from skpacbayes._types import Array

_CLEARLY = 5.0  # nats
_MOST_ALLOWANCE = 2.0  # far from the data every residual has an excuse


@dataclass(frozen=True)
class Verdict:
    """The fit of the `kept` rows. `errors` are what it misses each row by, were that left out.

    `sizes` are the residuals in units of the noise around them, whose usual size is `scale`.
    """

    kept: Array
    ridge: FirstFit
    fitted: Array
    errors: Array
    sizes: Array
    scale: float


def hear(design: Design, kept: Array, least_scale: float) -> Verdict:
    """Fit the `kept` rows of `design`, and measure all of its rows by that fit."""
    ridge = fit_ridge(make_design(design.rows.take(kept), design.scaling))
    residuals = design.residuals(ridge.posterior.mean)
    leverage = score_variances(ridge.posterior, design) / ridge.scale**2
    share = np.where(kept, 1 - leverage, 1 + leverage).clip(1e-12)
    most = _MOST_ALLOWANCE * math.sqrt(1 + ridge.n_fitted / max(ridge.dof, 1))
    allowance = np.sqrt(share).clip(max=most)
    sizes, fitted = residuals / allowance, design.targets - residuals
    least = max(guarded_scale(0.0, ridge.dof) * np.median(allowance[kept]), LEAST_SCALE)
    scale = max(np.median(np.abs(sizes[kept])) / NORMAL_MAD, least, least_scale)
    sizes /= scale * local_scale(fitted, sizes / scale, kept)
    return Verdict(kept, ridge, fitted, residuals / np.minimum(share, 1), sizes, scale)


def local_scale(fitted: Array, sizes: Array, kept: Array) -> Array:
    """Return by how much the noise exceeds its usual size among kept rows with a like fit."""
    order = np.flatnonzero(kept)[np.argsort(fitted[kept], kind="stable")]
    window = max(7, round(math.sqrt(len(order)) / 2)) | 1
    if len(order) < 2 * window:
        return np.ones(len(fitted))
    medians = median_filter(np.abs(sizes[order]), window, mode="mirror") / NORMAL_MAD
    return np.interp(fitted, fitted[order], medians / (1 + 2 / math.sqrt(window))).clip(1)


def gains_by_leaving_out(part: Verdict, whole: Verdict) -> bool:
    """Return whether two Gaussians, for the rows kept and the rest, clearly beat one for all.

    Among few rows, some half can always be found that happens to lie near a line.
    """
    inner, outer = part.errors[part.kept], part.errors[whole.kept & ~part.kept]
    n, m = len(inner) + len(outer), len(outer)
    variances = [np.mean(inner**2), outer.var() + (outer.mean() / m) ** 2]
    costs = np.log(np.add([*variances, np.mean(whole.errors[whole.kept] ** 2)], LEAST_SCALE**2))
    return bool(
        costs @ [n - m, m, -n] / 2 + m * math.log(n / m) + (n - m) * math.log(n / (n - m))
        < -_CLEARLY
    )

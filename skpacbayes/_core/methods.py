"""Each method's bound on the mean risk of the draws, from the measurement."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from skpacbayes import bounds
from skpacbayes._core.measurement import Measurement
from skpacbayes._core.options import Options
from skpacbayes._core.tally import Histogram
from skpacbayes._types import Array
from skpacbayes.risks import SoftTruncation

LEAST_ROWS = 10  # a bound on fewer is reported as the worst value, which is always true
_CATONI_GRID = 8
# Soft truncation's best λ is √(2A / nM), for A = KL + log(1/δ). These are the values of A tried.
_COMPLEXITY_GRID = (4.0, 16.0, 64.0, 256.0, 1024.0)
_STAKE_SHARE = 0.85  # of δ, for an η that was fixed in advance; the rest covers a poor choice


def capped_bound(measurement: Measurement, options: Options, delta: float) -> float:
    """Bound the default quantity, as a share of its cap."""
    losses = measurement.losses
    if losses.n < LEAST_ROWS:
        return 1.0
    if options.method == "occam":
        assert measurement.prior_masses is not None
        each = bounds.occam_bound(
            empirical=np.minimum(losses.capped_means + (options.n_bad or 0) / losses.n, 1),
            prior_mass=measurement.prior_masses,
            n=losses.n,
            delta=delta,
        )
        return float(measurement.weights @ each)
    mean = float(measurement.weights @ losses.capped_means)
    if options.method != "betting":
        return mean_bound(mean, losses.n, measurement.kl, options, delta)
    histogram = Histogram(losses.levels.clip(max=1), losses.masses, losses.n)
    return histogram_bound(histogram, measurement.kl, options, delta, measurement.stake, mean)


def histogram_bound(
    histogram: Histogram,
    kl: float,
    options: Options,
    delta: float,
    stake: float | None = None,
    mean: float | None = None,
) -> float:
    """Bound a loss in [0, 1] from its histogram, and its exact `mean` if that is known.

    A `stake` must have been fixed without the certified rows.
    """
    n, mean = histogram.n, histogram.mean if mean is None else mean
    if options.method != "betting" or n < LEAST_ROWS:
        return mean_bound(mean, n, kl, options, delta)
    levels, masses = bounds.worst_case_losses(
        empirical=histogram.levels, weights=histogram.masses, n=n, n_bad=min(options.n_bad or 0, n)
    )
    betting = partial(bounds.betting_bound, empirical=levels, weights=masses, kl=kl, n=n)
    rest = delta if stake is None else (1 - _STAKE_SHARE) * delta
    # The kl bound follows from the same event, and does not suffer the histogram's rounding.
    value = min(betting(delta=rest), mean_bound(mean, n, kl, options, rest))
    return value if stake is None else min(value, betting(delta=_STAKE_SHARE * delta, eta=stake))


def mean_bound(mean: float, n: int, kl: float, options: Options, delta: float) -> float:
    """Bound a loss in [0, 1] of which only the empirical mean is known."""
    if n < LEAST_ROWS:
        return 1.0
    empirical = min(mean + (options.n_bad or 0) / n, 1.0)
    if options.method == "catoni":
        grid = np.geomspace(2 * math.sqrt(n), 4 * n, _CATONI_GRID)
        return min(
            bounds.catoni_bound(empirical=empirical, kl=kl, n=n, delta=delta / len(grid), lam=lam)
            for lam in grid
        )
    formulas = {"mcallester": bounds.mcallester_bound, "tandem": bounds.tandem_bound}
    formula = formulas.get(options.method, bounds.kl_bound)
    return formula(empirical=empirical, kl=kl, n=n, delta=delta)


def unclipped_bound(measurement: Measurement, options: Options, delta: float) -> float:
    """Bound the unclipped loss, in the user's units."""
    n, weights = measurement.losses.n, measurement.weights
    if n < LEAST_ROWS:
        return math.inf
    means = measurement.cap * measurement.uncapped.means
    if options.method == "soft_truncation":
        return _soft_truncation(measurement, options, delta)
    if options.method == "median_of_means":
        return _median_of_means(measurement, options, delta)
    if not np.isfinite(means).all():
        return math.inf
    if options.method == "kurtosis":
        each = _each_draw(
            bounds.kurtosis_bound, measurement, means, delta, kurtosis=options.kurtosis
        )
        return float(weights @ each)
    assert options.sigma is not None
    mean, sigma = float(weights @ means), options.sigma
    if options.method == "subgaussian":
        return bounds.subgaussian_bound(
            empirical=mean, kl=measurement.kl, n=n, delta=delta, sigma=sigma
        )
    with np.errstate(over="ignore"):
        chi2 = max(float(np.expm1(logsumexp(measurement.complexities + np.log(weights)))), 0.0)
    return bounds.variance_bound(empirical=mean, chi2=chi2, n=n, delta=delta, sigma=sigma)


def _soft_truncation(measurement: Measurement, options: Options, delta: float) -> float:
    assert options.second_moment is not None
    losses, values = measurement.uncapped, []
    for complexity in _COMPLEXITY_GRID:
        lam = math.sqrt(2 * complexity / (losses.n * options.second_moment))
        # ψ rises, so the histogram's rounding errs on the safe side.
        softened = SoftTruncation(scale=1 / lam)(measurement.cap * losses.levels, losses.masses)
        value = bounds.soft_truncation_bound(
            empirical=float(softened),
            kl=measurement.kl,
            n=losses.n,
            delta=delta / len(_COMPLEXITY_GRID),
            second_moment=options.second_moment,
            lam=lam,
            n_bad=min(options.n_bad or 0, losses.n),
        )
        values.append(value)
    return min(values)


def _median_of_means(measurement: Measurement, options: Options, delta: float) -> float:
    losses = measurement.uncapped
    each = [
        _each_draw(
            bounds.median_of_means_bound,
            measurement,
            measurement.cap * medians,
            delta / len(losses.block_grid),
            n_blocks=int(n_blocks),
            sigma=options.sigma,
            kurtosis=options.kurtosis,
            n_bad=min(options.n_bad or 0, losses.n),
        )
        for n_blocks, medians in zip(losses.block_grid, losses.block_medians, strict=True)
    ]
    # Every draw meets its bound for every K at once, so each may take its own best.
    return float(measurement.weights @ np.min(each, axis=0))


def _each_draw(
    formula: Callable[..., Any],
    measurement: Measurement,
    estimates: Array,
    delta: float,
    **moments: Any,
) -> Array:
    """Return bounds that hold for all draws at once. A finite class needs only a union bound."""
    n = measurement.losses.n
    if measurement.prior_masses is None:
        log_u = np.log(measurement.weights) - measurement.complexities
        each = formula(empirical=estimates, n=n, delta=delta, log_u=log_u, **moments)
    else:
        each = np.empty(len(estimates))
        for mass in np.unique(measurement.prior_masses):
            alike = measurement.prior_masses == mass
            each[alike] = formula(empirical=estimates[alike], n=n, delta=delta * mass, **moments)
    if measurement.quantity.clip is None and moments.get("kurtosis") is not None:
        # An error rate meets the kurtosis assumption from 1 / κ up, and nowhere below it.
        return np.maximum(each, 1 / moments["kurtosis"])
    return each

"""Bounds for each particle of a cloud, or for one hypothesis, under a heavy-tailed loss."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skpacbayes._checks import check_count, check_number
from skpacbayes._types import Array
from skpacbayes.bounds._arguments import (
    MARGIN,
    check_bad_rows,
    check_confidence,
    check_losses,
    check_pairing,
    check_values,
    round_up,
)
from skpacbayes.bounds._intervals import log_rate_at_level

# The power s in E[(1 - s) U^-s] <= 1, for a p-value U. It must not depend on the data.
_POWER = 0.9


def median_of_means_bound(
    *,
    empirical: ArrayLike,
    n: int,
    delta: float = 0.05,
    n_blocks: int,
    sigma: float | None = None,
    kurtosis: float | None = None,
    n_bad: int = 0,
    log_u: ArrayLike | None = None,
) -> Any:
    """Bound the risk from a median of means, with heavy tails and bad rows.

    Let p be the rate at which a Binomial(`n_blocks`, p) count reaches
    ``(n_blocks + 1) / 2 - n_bad`` with probability equal to the level (see `log_u`), and let
    ``w = sqrt((1 - p) / (p * (n // n_blocks)))``. The bound is ``empirical + sigma * w``, or
    ``empirical / (1 - sqrt(kurtosis - 1) * w)``. Give exactly one of `sigma` and `kurtosis`.
    Either is an assumption: an estimate from the same rows certifies nothing.

    Parameters
    ----------
    empirical : float or array-like of shape (n_particles,)
        Median of the block means of the loss, on a partition that was fixed without the rows
        and has at least ``n // n_blocks`` rows in each block. Not negative.
    n : int
        Number of rows.
    delta : float, default=0.05
        Probability that the bound fails, in (0, 1).
    n_blocks : int
        Odd, at most `n`, and fixed without the rows. For the best of G, pass ``delta / G``.
    sigma : float, default=None
        Positive upper bound on the standard deviation of the loss.
    kurtosis : float, default=None
        Upper bound, at least 1, on ``E[loss^2] / E[loss]^2``, both being finite.
    n_bad : int, default=0
        Number of rows that an adversary may have replaced. The bound is ``inf`` unless they are
        fewer than half of `n_blocks`.
    log_u : float or array-like of shape (n_particles,), default=None
        Logarithm of each particle's weight under the anchor. The bounds then hold for all
        particles at once, each at the level ``min(delta, (0.1 * delta * u) ** (1 / 0.9))``.
        By default the level is `delta`, and each bound holds on its own, for a hypothesis that
        was fixed without the rows.

    Returns
    -------
    float or ndarray of shape (n_particles,)
        Upper bound on the true, unclipped risk of each hypothesis. May be ``inf``.

    Examples
    --------
    >>> from skpacbayes.bounds import median_of_means_bound
    >>> bounds = median_of_means_bound(
    ...     empirical=[0.1, 0.2], n=1000, n_blocks=51, sigma=1, log_u=[-10, -10]
    ... )
    >>> bounds.round(4)
    array([0.6014, 0.7014])
    """
    risks, log_level = _check_particles(empirical, delta, log_u)
    n, n_blocks = check_count("n", n), check_count("n_blocks", n_blocks)
    if n_blocks % 2 == 0 or n_blocks > n:
        raise ValueError(f"n_blocks must be odd and at most n = {n}; got {n_blocks}.")
    if (sigma is None) == (kurtosis is None):
        raise ValueError("Give exactly one of sigma and kurtosis.")

    n_low = (n_blocks + 1) // 2 - check_bad_rows(n_bad, n)
    if n_low > 0:
        log_rate = log_rate_at_level(n_low, n_blocks, log_level)
    else:
        log_rate = np.full_like(log_level, -np.inf)
    with np.errstate(over="ignore", invalid="ignore"):
        width = np.exp(-log_rate / 2) * np.sqrt(-np.expm1(log_rate) / (n // n_blocks))
        if sigma is not None:
            return round_up(risks + check_number("sigma", sigma) * width)
        kurtosis = check_number("kurtosis", kurtosis, 1.0, ends="[)")
        return _inflate(risks, math.sqrt(kurtosis - 1) * width)


def kurtosis_bound(
    *,
    empirical: ArrayLike,
    n: int,
    delta: float = 0.05,
    kurtosis: float,
    log_u: ArrayLike | None = None,
) -> Any:
    """Bound the risk by a multiple of the empirical mean, whatever the scale of the loss.

    It is ``empirical / (1 - sqrt(2 * kurtosis * log(1 / level) / n))``, or ``inf`` if that
    denominator is not positive. It allows no bad rows.

    Parameters
    ----------
    empirical : float or array-like of shape (n_particles,)
        Mean on the rows of a loss that is never negative.
    n : int
        Number of rows.
    delta : float, default=0.05
        Probability that the bound fails, in (0, 1).
    kurtosis : float
        Upper bound, at least 1, on ``E[loss^2] / E[loss]^2``, both being finite. Under squared
        loss, 3 needs the residual itself to be Gaussian; Gaussian noise is not enough. Under 0-1
        loss the ratio is 1 over the error rate.
    log_u : float or array-like of shape (n_particles,), default=None
        Logarithm of each particle's weight under the anchor. The bounds then hold for all
        particles at once, each at the level ``min(delta, (0.1 * delta * u) ** (1 / 0.9))``.
        By default the level is `delta`, and each bound holds on its own, for a hypothesis that
        was fixed without the rows.

    Returns
    -------
    float or ndarray of shape (n_particles,)
        Upper bound on the true, unclipped risk of each hypothesis. May be ``inf``.

    Examples
    --------
    >>> from skpacbayes.bounds import kurtosis_bound
    >>> round(kurtosis_bound(empirical=0.1, n=1000, kurtosis=3, log_u=-10), 4)
    0.1469
    """
    risks, log_level = _check_particles(empirical, delta, log_u)
    n, kurtosis = check_count("n", n), check_number("kurtosis", kurtosis, 1.0, ends="[)")
    with np.errstate(over="ignore"):
        return _inflate(risks, np.sqrt(-2 * log_level * kurtosis / n))


def _check_particles(
    empirical: ArrayLike, delta: float, log_u: ArrayLike | None
) -> tuple[Array, Array]:
    """Return each particle's estimate and the logarithm of its level."""
    risks, log_delta = check_losses("empirical", empirical, math.inf), -check_confidence(delta)
    if log_u is None:
        return risks, np.array(log_delta)
    log_weights = check_values("log_u", log_u, -math.inf, math.inf)
    check_pairing(risks, "log_u", log_weights)
    with np.errstate(over="ignore"):
        log_level = (math.log(1 - _POWER) + log_delta + log_weights) / _POWER
    return risks, np.minimum(log_level, log_delta)


def _inflate(risks: Array, shortfall: Array) -> Any:
    """Return risks / (1 - shortfall), and inf wherever shortfall is not a number below 1."""
    denominator = 1 - shortfall * (1 + MARGIN)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return round_up(np.where(denominator > 0, risks / denominator, np.inf))

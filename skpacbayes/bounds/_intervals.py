"""Confidence intervals for a mean or a share. Each errs on the side that enlarges a bound."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import betainc, betaincc, betaincinv, betaln
from sklearn.utils import check_random_state

from skpacbayes._checks import check_choice, check_number
from skpacbayes._types import Array
from skpacbayes.bounds._arguments import check_confidence, check_finite, round_up
from skpacbayes.bounds._bounded import invert_kl

# The incomplete beta function loses digits as its value nears the underflow threshold.
_SMALLEST_LOG_LEVEL = -500.0
# Relative margin on a probability found through the incomplete beta function.
_BETA_MARGIN = 1e-11


def mean_interval(
    *,
    sample: ArrayLike,
    sigma: float,
    delta: float = 0.05,
    method: str = "median_of_means",
    random_state: int | np.random.RandomState | None = 0,
) -> tuple[float, float]:
    """A two-sided confidence interval for a mean (Guedj and Pujol 2021, sections 2 and 3).

    Parameters
    ----------
    sample : array-like of shape (n,)
        Independent values from one distribution.
    sigma : float
        Positive. The sub-Gaussian constant for ``"subgaussian"``, and otherwise an upper bound
        on the standard deviation. An estimate from `sample` voids the guarantee.
    delta : float, default=0.05
        Probability that the interval misses the mean, in (0, 1).
    method : {"median_of_means", "chebyshev", "subgaussian"}, default="median_of_means"
        - ``"median_of_means"``: the median of ``K = ceil(8 log(1 / delta))`` block means, plus
          or minus ``2 sigma / sqrt(n // K)``. It needs ``K <= n``. The paper's
          ``4 sigma sqrt(2 log(1 / delta) / n)`` is the same when nothing is rounded, and can
          cover too seldom otherwise.
        - ``"chebyshev"``: the mean, plus or minus ``sigma / sqrt(n * delta)``.
        - ``"subgaussian"``: the mean, plus or minus ``sigma sqrt(2 log(2 / delta) / n)``. The
          paper's ``2 sigma sqrt(log(1 / delta) / n)`` is valid and wider for ``delta < 1/2``.
    random_state : int, RandomState or None, default=0
        Shuffles the values into blocks, so that a sorted sample does no harm.

    Returns
    -------
    low, high : float
        The ends of the interval.

    Examples
    --------
    >>> from skpacbayes.bounds import mean_interval
    >>> low, high = mean_interval(sample=[1, 3] * 40, sigma=1, method="chebyshev")
    >>> round(low, 4), round(high, 4)
    (1.5, 2.5)
    """
    values = check_finite("sample", sample)
    if values.ndim != 1:
        raise ValueError(f"sample must be one-dimensional; got shape {values.shape}.")
    n, sigma, confidence = values.size, check_number("sigma", sigma), check_confidence(delta)
    check_choice("method", method, ("median_of_means", "chebyshev", "subgaussian"))

    if method == "median_of_means":
        n_blocks = math.ceil(8 * confidence)
        if n_blocks > n:
            raise ValueError(
                f"delta = {delta:g} needs {n_blocks} blocks, but sample has {n} values; "
                'raise delta or use method="chebyshev".'
            )
        block = check_random_state(random_state).permutation(n) % n_blocks
        centre = float(np.median(np.bincount(block, values / np.bincount(block)[block])))
        width = 2 / math.sqrt(n // n_blocks)
    else:
        centre = math.fsum(values / n)
        if method == "chebyshev":
            width = 1 / math.sqrt(n * float(delta))
        else:
            width = math.sqrt(2 * (math.log(2) + confidence) / n)
    radius = round_up(sigma * width)
    return math.nextafter(centre - radius, -math.inf), math.nextafter(centre + radius, math.inf)


def largest_rate(k: int, n: int, delta: float) -> float:
    """Return the largest p with P(Binomial(n, p) <= k) >= delta, erring upward."""
    chernoff = invert_kl(k / n, -math.log(delta) / n)
    if k == n or math.log(delta) < _SMALLEST_LOG_LEVEL:
        return chernoff

    def excess(p: float) -> float:
        return betaincc(k + 1, n - k, p) - delta

    if excess(chernoff) >= 0:  # For k = 0 Chernoff's bound is exact.
        return chernoff
    root = brentq(excess, 0.0, chernoff, xtol=1e-300, rtol=1e-14, maxiter=500)
    return min(root * (1 + _BETA_MARGIN), chernoff)


def log_rate_at_level(k: int, n: int, log_level: Array) -> Array:
    """Return log p, where P(Binomial(n, p) >= k) = exp(log_level), erring downward."""
    # A union over the sets of k trials bounds the tail by C(n, k) p^k. This inverse cannot
    # underflow, and it becomes exact as p tends to 0.
    log_choose = -math.log(k) - betaln(k, n - k + 1)
    union = (log_level - log_choose) / k * (1 + _BETA_MARGIN) - _BETA_MARGIN

    level = np.exp(np.maximum(log_level, _SMALLEST_LOG_LEVEL))
    rate = betaincinv(k, n - k + 1, level) * (1 - _BETA_MARGIN)
    # The inverse is iterative, so it counts only where the tail itself confirms it.
    confirmed = (
        (log_level >= _SMALLEST_LOG_LEVEL) & (rate > 0) & (betainc(k, n - k + 1, rate) <= level)
    )
    return np.log(rate, out=np.array(union), where=confirmed)

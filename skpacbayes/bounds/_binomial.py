"""Inverses of the two binomial tails, erring on the side that enlarges a bound."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import betainc, betaincc, betaincinv, betaln

from skpacbayes._types import Array
from skpacbayes.bounds._bounded import invert_kl

# The incomplete beta function loses digits as its value nears the underflow threshold.
_SMALLEST_LOG_LEVEL = -500.0
# Relative margin on a probability found through the incomplete beta function.
_BETA_MARGIN = 1e-11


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

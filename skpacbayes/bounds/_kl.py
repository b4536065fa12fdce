"""The KL divergence of two coins: its inverse, and its exponential moment."""

import math

from scipy.optimize import brentq
from scipy.special import gammaincc

from skpacbayes.bounds._rounding import MARGIN, round_up

# From here on, Stirling's series is more precise than log n! + n - n log n, which cancels.
_STIRLING_FROM = 30
_BELOW_ONE = math.nextafter(1.0, 0.0)


def log_xi(n: int) -> float:
    """Return log xi(n), where xi(n) = sum_k C(n, k) (k/n)^k (1 - k/n)^(n - k).

    xi(n) is one plus Ramanujan's Q(n), which is n! (e/n)^n times the regularised upper incomplete
    gamma function at (n + 1, n).
    """
    x = float(n)
    if n < _STIRLING_FROM:
        log_scale = math.log(math.factorial(n) / n**n) + x
    else:
        # The series ends on a positive term, so it errs upward (by less than 3e-14).
        series = (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x
        log_scale = math.log(2 * math.pi * x) / 2 + series
    return (log_scale + math.log(gammaincc(x + 1, x))) * (1 + MARGIN)


def invert_kl(empirical: float, budget: float) -> float:
    """Return the largest p with kl(empirical || p) <= budget, erring upward.

    `empirical` lies in [0, 1], and `budget` in [0, inf].
    """
    q, budget = float(empirical), float(budget)
    if q >= 1 or budget == math.inf:
        return 1.0
    if q == 0:
        return round_up(-math.expm1(-budget), 1.0)

    def excess(p: float) -> float:
        # log1p keeps the digits that cancel when p is near q, but loses some when p is near 1.
        gap = p - q
        rise = math.log1p(gap / q) if gap < q else math.log(p) - math.log(q)
        fall = math.log1p(-gap / (1 - q)) if gap < 1 - p else math.log((1 - p) / (1 - q))
        return -q * rise - (1 - q) * fall - budget

    # kl(q || p) >= (p - q)^2 / (2p) puts the root below this.
    top = min(q + math.sqrt(2 * q) * math.sqrt(budget) + 2 * budget, _BELOW_ONE)
    if excess(top) <= 0:
        return round_up(top, 1.0)
    return round_up(brentq(excess, q, top, xtol=1e-323, rtol=1e-15, maxiter=1000), 1.0)

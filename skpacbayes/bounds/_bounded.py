"""PAC-Bayes bounds for a loss in [0, 1]. Only the betting bound needs more than its mean."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import gammaincc

from skpacbayes._checks import check_count, check_number
from skpacbayes._types import Array
from skpacbayes.bounds._arguments import (
    MARGIN,
    check_complexity,
    check_histogram,
    check_risk,
    round_up,
)

# From here on, Stirling's series is more precise than log n! + n - n log n, which cancels.
_STIRLING_FROM = 30
_BELOW_ONE = math.nextafter(1.0, 0.0)
# The range of -log(1 - eta) that is searched. At its top, eta is two floats below 1.
_SEARCH_RANGE = (1e-30, 36.0)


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


def mcallester_bound(*, empirical: float, kl: float, n: int, delta: float = 0.05) -> float:
    """McAllester's bound (1999, 2003) for a loss in [0, 1].

    It is ``empirical + sqrt((kl + log(4n / delta)) / (2n - 1))``, and never below `kl_bound`.

    Parameters
    ----------
    empirical : float
        Mean loss on the rows, averaged over the posterior, in [0, 1].
    kl : float
        KL divergence of the posterior from a prior that did not see the rows. May be ``inf``.
    n : int
        Number of rows.
    delta : float, default=0.05
        Probability that the bound fails, in (0, 1).

    Returns
    -------
    float
        Upper bound on the true risk averaged over the posterior, at most 1.

    Examples
    --------
    >>> from skpacbayes.bounds import mcallester_bound
    >>> round(mcallester_bound(empirical=0.1, kl=5, n=1000), 4)
    0.1903
    """
    empirical, n = check_risk("empirical", empirical), check_count("n", n)
    complexity = check_complexity(kl, delta) + math.log(4 * n)
    return round_up(empirical + math.sqrt(complexity / (2 * n - 1)), 1.0)


def kl_bound(*, empirical: float, kl: float, n: int, delta: float = 0.05) -> float:
    """The PAC-Bayes-kl bound (Seeger, Maurer) for a loss in [0, 1].

    It is the largest p with ``kl(empirical || p) <= (kl + log(xi(n) / delta)) / n``. The constant
    ``xi(n) = sum_k C(n, k) (k/n)^k (1 - k/n)^(n - k)`` is computed exactly; it is below the usual
    ``2 sqrt(n)`` for n > 1.

    Parameters
    ----------
    empirical : float
        Mean loss on the rows, averaged over the posterior, in [0, 1].
    kl : float
        KL divergence of the posterior from a prior that did not see the rows. May be ``inf``.
    n : int
        Number of rows.
    delta : float, default=0.05
        Probability that the bound fails, in (0, 1).

    Returns
    -------
    float
        Upper bound on the true risk averaged over the posterior, at most 1.

    Examples
    --------
    >>> from skpacbayes.bounds import kl_bound
    >>> round(kl_bound(empirical=0.1, kl=5, n=1000), 4)
    0.152
    """
    empirical, n = check_risk("empirical", empirical), check_count("n", n)
    return invert_kl(empirical, (check_complexity(kl, delta) + log_xi(n)) / n)


def catoni_bound(*, empirical: float, kl: float, n: int, delta: float = 0.05, lam: float) -> float:
    """Catoni's bound for a loss in [0, 1].

    It is ``(1 - exp(-(lam * empirical + kl + log(1 / delta)) / n)) / (1 - exp(-lam / n))``.

    Parameters
    ----------
    empirical : float
        Mean loss on the rows, averaged over the posterior, in [0, 1].
    kl : float
        KL divergence of the posterior from a prior that did not see the rows. May be ``inf``.
    n : int
        Number of rows.
    delta : float, default=0.05
        Probability that the bound fails, in (0, 1).
    lam : float
        Positive, and fixed without the rows. For the best of G values, pass ``delta / G``.

    Returns
    -------
    float
        Upper bound on the true risk averaged over the posterior, at most 1.

    Examples
    --------
    >>> from skpacbayes.bounds import catoni_bound
    >>> round(catoni_bound(empirical=0.1, kl=5, n=1000, lam=400), 4)
    0.1421
    """
    empirical, n = check_risk("empirical", empirical), check_count("n", n)
    rate = check_number("lam", lam) / n
    exponent = rate * empirical + check_complexity(kl, delta) / n
    if exponent >= rate:
        return 1.0
    return round_up(math.expm1(-exponent) / math.expm1(-rate), 1.0)


def betting_bound(
    *,
    empirical: ArrayLike,
    kl: float,
    n: int,
    delta: float = 0.05,
    weights: ArrayLike | None = None,
    eta: float | None = None,
) -> float:
    """The betting bound for a loss in [0, 1].

    It is the least ``(1 - exp(mean(log(1 - eta * loss)) - budget)) / eta`` over eta in (0, 1],
    with ``budget = (kl + log(xi(n) / delta)) / n`` as in `kl_bound`. It equals `kl_bound` for
    0-1 losses, never exceeds it, and is much smaller when the losses vary little.

    Parameters
    ----------
    empirical : float or array-like of shape (n_values,)
        The losses in [0, 1] of single hypotheses on single rows, pooled over the posterior and
        the rows, or the *upper* edges of their histogram. Losses that were first averaged over
        the posterior give a false bound. A number is the mean loss, and stands for the worst
        case: 0-1 losses.
    kl : float
        KL divergence of the posterior from a prior that did not see the rows. May be ``inf``.
    n : int
        Number of rows.
    delta : float, default=0.05
        Probability that the bound fails, in (0, 1).
    weights : array-like of shape (n_values,), default=None
        Mass of each value, scaled here to add up to 1. Equal masses by default.
    eta : float, default=None
        A stake in (0, 1] that was fixed without the rows, which takes ``log xi(n)`` out of the
        budget. A poor stake can give more than `kl_bound`; to take the smaller of the two, give
        each ``delta / 2``.

    Returns
    -------
    float
        Upper bound on the true risk averaged over the posterior, at most 1.

    Examples
    --------
    >>> from skpacbayes.bounds import betting_bound
    >>> round(betting_bound(empirical=[0.0, 0.2], kl=5, n=1000), 4)
    0.116
    >>> round(betting_bound(empirical=[0.0, 1.0], weights=[900, 100], kl=5, n=1000), 4)
    0.152
    """
    losses, masses = check_histogram(empirical, weights)
    n, complexity = check_count("n", n), check_complexity(kl, delta)
    if eta is not None:
        eta = check_number("eta", eta, 0.0, 1.0, ends="(]")
        return _bound_at(eta, losses, masses, complexity / n)

    budget = (complexity + log_xi(n)) / n
    # The kl bound is this same bound on the worst losses with the given mean. It rests on the
    # same event, so the smaller of the two is free.
    worst_case = invert_kl(float(np.sum(masses * losses)), budget)
    if np.all((losses == 0) | (losses == 1)):
        return worst_case
    return min(worst_case, _bound_at(_best_stake(losses, masses, budget), losses, masses, budget))


def _bound_at(eta: float, losses: Array, masses: Array, budget: float) -> float:
    # Near 1 the logarithm magnifies the rounding of the product, so the product is rounded up.
    lost = np.minimum(np.nextafter(eta * losses, 1.0), eta)
    with np.errstate(divide="ignore"):
        log_wealth = float(np.sum(masses * np.log1p(-lost)))
    return round_up(-math.expm1(log_wealth - budget) / eta, 1.0)


def _best_stake(losses: Array, masses: Array, budget: float) -> float:
    """Return the eta that minimises the bound. Every eta is valid, so an error only loosens it."""

    def slope(x: float) -> float:
        # Increases with eta = 1 - exp(-x), and has the sign of the bound's derivative.
        lost = -math.expm1(-x) * losses
        return masses @ np.log1p(-lost) + math.log1p(masses @ (lost / (1 - lost))) - budget

    low, high = _SEARCH_RANGE
    if slope(high) <= 0:
        return -math.expm1(-high)
    return -math.expm1(-brentq(slope, low, high, rtol=1e-7, disp=False))

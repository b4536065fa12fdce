"""The betting bound, which uses the whole distribution of a loss in [0, 1]."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from skpacbayes._checks import check_count, check_number
from skpacbayes._types import Array
from skpacbayes.bounds._arguments import check_complexity, check_histogram, round_up
from skpacbayes.bounds._bounded import invert_kl, log_xi

# The range of -log(1 - eta) that is searched. At its top, eta is two floats below 1.
_SEARCH_RANGE = (1e-30, 36.0)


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

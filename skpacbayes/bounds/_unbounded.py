"""PAC-Bayes bounds for an unbounded loss, under an assumption on its tails."""

import math

from skpacbayes._checks import check_count, check_flag, check_number
from skpacbayes.bounds._arguments import (
    check_bad_rows,
    check_complexity,
    check_confidence,
    check_risk,
    round_up,
)

# The largest value of the truncation x - x^3 / 6, reached at sqrt(2).
_TRUNCATION_CEILING = 2 * math.sqrt(2) / 3


def subgaussian_bound(
    *,
    empirical: float,
    kl: float,
    n: int,
    delta: float = 0.05,
    sigma: float,
    kl_is_cap: bool = False,
) -> float:
    """The PAC-Bayes bound for a sub-Gaussian loss.

    It is ``empirical + sigma * sqrt(2 (kl + log(sqrt(n) / delta)) / (n - 1))``.

    Guedj and Pujol (2021, Proposition 4) print
    ``empirical + sigma * sqrt(2 (kl + log(1 / delta)) / n)``. Its proof tunes a parameter to the
    KL, so after seeing the data, and it can fail for a posterior that depends on the data. It
    holds when `kl` is a cap fixed in advance.

    Parameters
    ----------
    empirical : float
        Mean loss on the rows, averaged over the posterior. Not negative.
    kl : float
        KL divergence of the posterior from a prior that did not see the rows. May be ``inf``.
    n : int
        Number of rows.
    delta : float, default=0.05
        Probability that the bound fails, in (0, 1).
    sigma : float
        Positive, with ``log E exp(t (loss - risk)) <= t^2 sigma^2 / 2`` for every t. The standard
        deviation of the loss is in general too small.
    kl_is_cap : bool, default=False
        Whether `kl` is a limit, fixed without the rows, that the posterior's KL does not exceed.
        The printed form is then used.

    Returns
    -------
    float
        Upper bound on the true risk averaged over the posterior. May be ``inf``.

    Examples
    --------
    >>> from skpacbayes.bounds import subgaussian_bound
    >>> round(subgaussian_bound(empirical=0.1, kl=5, n=1000, sigma=1), 4)
    0.2514
    """
    empirical, n = check_risk("empirical", empirical, math.inf), check_count("n", n)
    complexity, sigma = check_complexity(kl, delta), check_number("sigma", sigma)
    if check_flag("kl_is_cap", kl_is_cap):
        budget = complexity / n
    else:
        budget = (complexity + math.log(n) / 2) / (n - 1) if n > 1 else math.inf
    return round_up(empirical + sigma * math.sqrt(2 * budget))


def variance_bound(
    *, empirical: float, chi2: float, n: int, delta: float = 0.05, sigma: float
) -> float:
    """The PAC-Bayes bound for a loss of finite variance (Guedj and Pujol 2021, Proposition 5).

    It is ``empirical + sigma * sqrt((chi2 + 1) / (n * delta))``.

    Parameters
    ----------
    empirical : float
        Mean loss on the rows, averaged over the posterior. Not negative.
    chi2 : float
        Chi-squared divergence of the posterior from a prior that did not see the rows, in
        [0, inf]. It is at least ``exp(kl) - 1``.
    n : int
        Number of rows.
    delta : float, default=0.05
        Probability that the bound fails, in (0, 1).
    sigma : float
        Positive upper bound on the standard deviation of the loss.

    Returns
    -------
    float
        Upper bound on the true risk averaged over the posterior. May be ``inf``.

    Examples
    --------
    >>> from skpacbayes.bounds import variance_bound
    >>> round(variance_bound(empirical=0.1, chi2=7, n=1000, sigma=1), 4)
    0.5
    """
    empirical, n = check_risk("empirical", empirical, math.inf), check_count("n", n)
    chi2, sigma = check_number("chi2", chi2, ends="[]"), check_number("sigma", sigma)
    check_confidence(delta)
    return round_up(empirical + sigma * math.sqrt((chi2 + 1) / n) / math.sqrt(delta))


def soft_truncation_bound(
    *,
    empirical: float,
    kl: float,
    n: int,
    delta: float = 0.05,
    second_moment: float,
    lam: float,
    n_bad: int = 0,
) -> float:
    """The PAC-Bayes bound for a loss with a finite second moment, by soft truncation.

    It is ``empirical + lam * second_moment / 2 + (kl + log(1 / delta)) / (n * lam)``, and each
    bad row adds ``(2 sqrt(2) / 3) / (n * lam)``. Holland's bound for this kind of estimator, as
    Guedj and Pujol (2021, section 4.5.2) quote it, has an o(1/n) term; this one has none.

    Parameters
    ----------
    empirical : float
        ``mean(psi(lam * loss)) / lam`` on the rows, averaged over the posterior, where ``psi(x)``
        is ``x - x^3 / 6`` up to ``sqrt(2)`` and constant beyond. Losses are not negative.
    kl : float
        KL divergence of the posterior from a prior that did not see the rows. May be ``inf``.
    n : int
        Number of rows.
    delta : float, default=0.05
        Probability that the bound fails, in (0, 1).
    second_moment : float
        Positive upper bound on the expected square of the loss.
    lam : float
        Positive, and fixed without the rows. For the best of G values, pass ``delta / G``.
    n_bad : int, default=0
        Number of rows that an adversary may have replaced.

    Returns
    -------
    float
        Upper bound on the true risk averaged over the posterior. May be ``inf``.

    Examples
    --------
    >>> from skpacbayes.bounds import soft_truncation_bound
    >>> round(soft_truncation_bound(empirical=0.1, kl=5, n=1000, second_moment=1, lam=0.1), 4)
    0.23
    """
    empirical, n = check_risk("empirical", empirical, math.inf), check_count("n", n)
    second_moment, lam = check_number("second_moment", second_moment), check_number("lam", lam)
    complexity = check_complexity(kl, delta) + check_bad_rows(n_bad, n) * _TRUNCATION_CEILING
    return round_up(empirical + lam * second_moment / 2 + complexity / n / lam)

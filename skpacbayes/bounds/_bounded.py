"""PAC-Bayes bounds for a loss in [0, 1] that need only its mean."""

import math

from skpacbayes._checks import check_count, check_number
from skpacbayes.bounds._arguments import check_complexity, check_risk
from skpacbayes.bounds._kl import invert_kl, log_xi
from skpacbayes.bounds._rounding import round_up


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

"""Bounds for one hypothesis, or for finitely many, fixed without the rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skpacbayes._checks import check_count, check_number
from skpacbayes.bounds._arguments import (
    check_confidence,
    check_losses,
    check_pairing,
    check_risk,
    round_up,
)
from skpacbayes.bounds._bounded import invert_kl, kl_bound
from skpacbayes.bounds._intervals import largest_rate


def occam_bound(
    *,
    empirical: ArrayLike,
    prior_mass: ArrayLike,
    n: int,
    delta: float = 0.05,
    loss_range: float = 1.0,
) -> Any:
    """Occam's bound, which holds for all hypotheses of a finite class at once.

    It is ``empirical + loss_range * sqrt(log(1 / (prior_mass * delta)) / (2n))``.

    Parameters
    ----------
    empirical : float or array-like of shape (n_hypotheses,)
        Mean loss of each hypothesis on the rows, in [0, `loss_range`].
    prior_mass : float or array-like of shape (n_hypotheses,)
        Mass of each hypothesis, fixed without the rows. Over the whole class the masses must
        add up to at most 1; they are not rescaled.
    n : int
        Number of rows.
    delta : float, default=0.05
        Probability that the bound fails, in (0, 1).
    loss_range : float, default=1.0
        The loss lies in [0, `loss_range`].

    Returns
    -------
    float or ndarray of shape (n_hypotheses,)
        Upper bound on the true risk of each hypothesis, at most `loss_range`.

    Examples
    --------
    >>> from skpacbayes.bounds import occam_bound
    >>> occam_bound(empirical=[0.1, 0.11], prior_mass=[0.01, 0.5], n=1000).round(4)
    array([0.1616, 0.1529])
    """
    n, loss_range = check_count("n", n), check_number("loss_range", loss_range)
    risks = check_losses("empirical", empirical, loss_range)
    masses = check_losses("prior_mass", prior_mass)
    check_pairing(risks, "prior_mass", masses)
    if (total := np.broadcast_arrays(risks, masses)[1].sum()) > 1 + 1e-9:
        raise ValueError(f"prior_mass must add up to at most 1 over the hypotheses; got {total:g}.")
    with np.errstate(divide="ignore"):
        complexity = check_confidence(delta) - np.log(masses)
    return round_up(risks + loss_range * np.sqrt(complexity / (2 * n)), loss_range)


def tandem_bound(*, empirical: float, kl: float, n: int, delta: float = 0.05) -> float:
    """The tandem bound on the error of a weighted vote (Masegosa et al. 2020).

    It is four times `kl_bound` on the rate at which two draws both err, with twice the KL. It
    needs the exact posterior: it does not hold for pairs of particles from one sampled cloud.

    Parameters
    ----------
    empirical : float
        Mean over the rows of the squared posterior mass of the hypotheses that err, in [0, 1].
    kl : float
        KL divergence of the posterior from a prior that did not see the rows. May be ``inf``.
    n : int
        Number of rows.
    delta : float, default=0.05
        Probability that the bound fails, in (0, 1).

    Returns
    -------
    float
        Upper bound on the error rate of the weighted hard vote, at most 1.

    Examples
    --------
    >>> from skpacbayes.bounds import tandem_bound
    >>> round(tandem_bound(empirical=0.0, kl=1, n=1000), 4)
    0.0346
    """
    kl = check_number("kl", kl, ends="[]")
    return min(1.0, 4 * kl_bound(empirical=empirical, kl=2 * kl, n=n, delta=delta))


def holdout_bound(
    *, n: int, delta: float = 0.05, n_errors: int | None = None, empirical: float | None = None
) -> float:
    """Bound the risk of one model from rows that it never saw.

    Give exactly one of `n_errors` and `empirical`.

    Parameters
    ----------
    n : int
        Number of held-out rows.
    delta : float, default=0.05
        Probability that the bound fails, in (0, 1).
    n_errors : int, default=None
        Number of errors under 0-1 loss. The bound is the exact binomial one: the ``1 - delta``
        quantile of ``Beta(n_errors + 1, n - n_errors)``.
    empirical : float, default=None
        Mean of any loss in [0, 1]. The bound is the largest p with
        ``kl(empirical || p) <= log(1 / delta) / n``.

    Returns
    -------
    float
        Upper bound on the true risk, at most 1.

    Examples
    --------
    >>> from skpacbayes.bounds import holdout_bound
    >>> round(holdout_bound(n=1000, n_errors=100), 4)
    0.117
    """
    n, confidence = check_count("n", n), check_confidence(delta)
    if (n_errors is None) == (empirical is None):
        raise ValueError("Give exactly one of n_errors and empirical.")
    if empirical is not None:
        return invert_kl(check_risk("empirical", empirical), confidence / n)
    count = check_count("n_errors", n_errors, 0)
    if count > n:
        raise ValueError(f"n_errors must be at most n = {n}; got {count}.")
    return largest_rate(count, n, float(delta))

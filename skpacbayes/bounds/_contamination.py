"""Corrections of a bound, or of its input, for rows that are outliers."""

import math

import numpy as np
from numpy.typing import ArrayLike

from skpacbayes._checks import check_count, check_number
from skpacbayes._types import Array
from skpacbayes.bounds._arguments import check_bad_rows, check_histogram, check_risk, round_up


def clean_risk_bound(*, bound: float, contamination: float, loss_range: float = math.inf) -> float:
    """Turn a bound under random contamination into one on clean data.

    It is ``bound / (1 - contamination)``. Whatever `bound` assumes about moments must hold for
    the contaminated distribution.

    Parameters
    ----------
    bound : float
        Upper bound on the risk under the distribution of the rows, outliers included.
    contamination : float
        Each row is an outlier with at most this probability, independently. In [0, 1).
    loss_range : float, default=inf
        The loss lies in [0, `loss_range`].

    Returns
    -------
    float
        Upper bound on the risk on clean data, at most `loss_range`.

    Examples
    --------
    >>> from skpacbayes.bounds import clean_risk_bound
    >>> round(clean_risk_bound(bound=0.18, contamination=0.1), 4)
    0.2
    """
    loss_range = check_number("loss_range", loss_range, ends="(]")
    contamination = check_number("contamination", contamination, 0.0, 1.0, ends="[)")
    return round_up(check_risk("bound", bound, loss_range) / (1 - contamination), loss_range)


def worst_case_losses(
    *, empirical: ArrayLike, n: int, n_bad: int, weights: ArrayLike | None = None
) -> tuple[Array, Array]:
    """The worst losses in [0, 1] that the rows can have had before some were replaced.

    Mass ``n_bad / n`` moves from the lowest losses to loss 1. Pass the result to
    `betting_bound`, or its mean to another bound for a loss in [0, 1], with the same `n`.

    Parameters
    ----------
    empirical : float or array-like of shape (n_values,)
        The observed losses, as for `betting_bound`. A number is their mean, and the mean of the
        result is then ``min(1, empirical + n_bad / n)``.
    n : int
        Number of rows.
    n_bad : int
        Number of rows that an adversary may have replaced.
    weights : array-like of shape (n_values,), default=None
        Mass of each value, scaled here to add up to 1. Equal masses by default.

    Returns
    -------
    losses : ndarray of shape (n_levels,)
        Distinct losses in increasing order. The last is 1.
    masses : ndarray of shape (n_levels,)
        Their masses.

    Examples
    --------
    >>> from skpacbayes.bounds import worst_case_losses
    >>> worst_case_losses(empirical=[0.0, 0.2], n=1000, n_bad=100)
    (array([0. , 0.2, 1. ]), array([0.4, 0.5, 0.1]))
    """
    values, weights = check_histogram(empirical, weights)
    n = check_count("n", n)
    moved = check_bad_rows(n_bad, n) / n
    losses, level = np.unique(np.append(values, 1.0), return_inverse=True)
    masses = np.bincount(level, np.append(weights, 0.0))
    masses = np.clip(np.cumsum(masses) - moved, 0.0, masses)
    masses[-1] += moved
    return losses, masses

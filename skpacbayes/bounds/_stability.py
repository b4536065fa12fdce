"""Bounds from uniform stability (Bousquet and Elisseeff 2002), and three stable algorithms."""

import math

from skpacbayes._checks import check_count, check_number
from skpacbayes.bounds._arguments import check_confidence, check_risk, round_up


def stability_bound(
    *, empirical: float, beta: float, n: int, delta: float = 0.05, loss_range: float = 1.0
) -> float:
    """Bound the risk of a uniformly stable algorithm.

    It is ``empirical + beta + (2 beta n + loss_range) sqrt(log(1 / delta) / (2n))``.

    Parameters
    ----------
    empirical : float
        Mean loss of the fitted model on its training rows.
    beta : float
        Replacing one row changes the loss of the fitted model, at any point, by at most this.
    n : int
        Number of rows.
    delta : float, default=0.05
        Probability that the bound fails, in (0, 1).
    loss_range : float, default=1.0
        The loss lies in [0, `loss_range`].

    Returns
    -------
    float
        Upper bound on the true risk of the fitted model, at most `loss_range`.

    Examples
    --------
    >>> from skpacbayes.bounds import stability_bound
    >>> round(stability_bound(empirical=0.1, beta=0.002, n=1000), 4)
    0.2955
    """
    beta, n = check_number("beta", beta, ends="[]"), check_count("n", n)
    loss_range = check_number("loss_range", loss_range)
    gap = beta + (2 * beta * n + loss_range) * math.sqrt(check_confidence(delta) / (2 * n))
    return round_up(check_risk("empirical", empirical, loss_range) + gap, loss_range)


def stability_excess_bound(
    *, beta: float, n: int, delta: float = 0.05, loss_range: float = 1.0, penalty: float = 0.0
) -> float:
    """Bound by how much a stable risk minimiser is worse than a fixed comparator.

    It is ``penalty + beta + (beta n + loss_range) sqrt(2 log(1 / delta) / n)``, from one use of
    McDiarmid's inequality. The statement with ``3 * loss_range`` in the bracket, which some
    lecture notes print, is valid and looser.

    Parameters
    ----------
    beta : float
        Replacing one row changes the loss of the fitted model, at any point, by at most this.
    n : int
        Number of rows.
    delta : float, default=0.05
        Probability that the bound fails, in (0, 1).
    loss_range : float, default=1.0
        The losses of the fitted model and of the comparator lie in [0, `loss_range`].
    penalty : float, default=0.0
        The comparator's penalty, if the algorithm minimises the mean loss plus a penalty that is
        never negative.

    Returns
    -------
    float
        Upper bound on the difference of the two true risks, at most `loss_range`.

    Examples
    --------
    >>> from skpacbayes.bounds import stability_excess_bound
    >>> round(stability_excess_bound(beta=0.002, n=1000), 4)
    0.2342
    """
    beta, n = check_number("beta", beta, ends="[]"), check_count("n", n)
    loss_range = check_number("loss_range", loss_range)
    gap = beta + (beta * n + loss_range) * math.sqrt(2 * check_confidence(delta) / n)
    return round_up(check_number("penalty", penalty, ends="[]") + gap, loss_range)


def mean_stability(*, radius: float, n: int) -> float:
    """The stability of the sample mean under squared loss: ``8 radius^2 / n``.

    Parameters
    ----------
    radius : float
        Bound on the norm of every point of the population. The loss is at most ``4 radius^2``.
    n : int
        Number of rows.

    Returns
    -------
    float
        The `beta` of `stability_bound`.

    Examples
    --------
    >>> from skpacbayes.bounds import mean_stability
    >>> round(mean_stability(radius=1, n=1000), 4)
    0.008
    """
    radius = check_number("radius", radius)
    return round_up(8 * radius * radius / check_count("n", n))


def svm_stability(*, radius: float, lam: float, n: int) -> float:
    """The stability of a linear SVM without intercept: ``2 radius^2 / (lam n)``.

    The SVM minimises the mean hinge loss plus ``lam / 2 * |theta|^2``. Some lecture notes print
    half of this value, which belongs to the penalty ``lam * |theta|^2``. It holds for the hinge
    loss, which is at most ``1 + radius / sqrt(lam)``, and for ``min(hinge, 1)``, but not for the
    0-1 loss.

    Parameters
    ----------
    radius : float
        Bound on the norm of every input of the population, not just of the sample.
    lam : float
        Strength of the penalty: ``1 / (C * n)`` for
        ``LinearSVC(C=C, loss="hinge", fit_intercept=False)``.
    n : int
        Number of rows.

    Returns
    -------
    float
        The `beta` of `stability_bound`.

    Examples
    --------
    >>> from skpacbayes.bounds import svm_stability
    >>> round(svm_stability(radius=1, lam=1, n=1000), 4)
    0.002
    """
    radius = check_number("radius", radius)
    return round_up(2 * radius * radius / check_number("lam", lam) / check_count("n", n))


def gibbs_stability(*, gamma: float, n: int, loss_range: float = 1.0) -> float:
    """The stability of the Gibbs posterior: ``loss_range * (exp(2 gamma loss_range / n) - 1)``.

    It holds for the loss averaged over the *exact* posterior, with the empirical mean as its risk
    and a fixed prior. It does not cover sampled draws.

    Parameters
    ----------
    gamma : float
        The posterior is proportional to ``exp(-gamma * mean loss)`` times the prior.
    n : int
        Number of rows.
    loss_range : float, default=1.0
        The loss lies in [0, `loss_range`].

    Returns
    -------
    float
        The `beta` of `stability_bound`, at most `loss_range`.

    Examples
    --------
    >>> from skpacbayes.bounds import gibbs_stability
    >>> round(gibbs_stability(gamma=10, n=1000), 4)
    0.0202
    """
    loss_range = check_number("loss_range", loss_range)
    exponent = 2 * check_number("gamma", gamma, ends="[)") * loss_range / check_count("n", n)
    # An exponent of 1 is already past the cap, and a large one would overflow.
    return round_up(loss_range * math.expm1(min(exponent, 1.0)), loss_range)

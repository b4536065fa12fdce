"""From a bound on the mean risk of the draws to a bound on one predictor."""

import math

from skpacbayes._checks import check_number
from skpacbayes.bounds._arguments import check_risk, round_up
from skpacbayes.bounds._finite import holdout_bound


def vote_bound(*, bound: float, loss_range: float = math.inf) -> float:
    """Bound the risk of a weighted vote or median by twice that of the draws.

    It covers the weighted hard vote under 0-1 loss, and the weighted median, never interpolated,
    under any loss that grows with the size of the residual. It covers the argmax of the mean
    probabilities only if `bound` is for the loss ``1 - p(y | x)``.

    Parameters
    ----------
    bound : float
        Upper bound on the true risk averaged over the posterior.
    loss_range : float, default=inf
        The loss lies in [0, `loss_range`].

    Returns
    -------
    float
        Upper bound on the true risk of the predictor, at most `loss_range`.

    Examples
    --------
    >>> from skpacbayes.bounds import vote_bound
    >>> vote_bound(bound=0.15)
    0.3
    """
    loss_range = check_number("loss_range", loss_range, ends="(]")
    return min(2 * check_risk("bound", bound, loss_range), loss_range)


def disagreement_bound(*, bound: float, empirical: float, n: int, delta: float = 0.05) -> float:
    """Bound the error of any classifier by that of the draws plus its disagreement with them.

    Parameters
    ----------
    bound : float
        Upper bound on the true error rate averaged over the posterior.
    empirical : float
        Rate at which a draw disagrees with the classifier, on fresh unlabelled rows.
    n : int
        Number of those rows.
    delta : float, default=0.05
        Probability that the bound on the disagreement fails. It *adds* to the `delta` of `bound`.

    Returns
    -------
    float
        Upper bound on the true error rate of the classifier, at most 1.

    Examples
    --------
    >>> from skpacbayes.bounds import disagreement_bound
    >>> round(disagreement_bound(bound=0.15, empirical=0.0, n=1000, delta=0.01), 4)
    0.1546
    """
    disagreement = holdout_bound(empirical=check_risk("empirical", empirical), n=n, delta=delta)
    return round_up(check_risk("bound", bound) + disagreement, 1.0)


def squared_distance_bound(
    *, bound: float, empirical: float, n: int, delta: float = 0.05, loss_range: float = 1.0
) -> float:
    """Bound the clipped squared error of any regressor through its distance from the draws.

    The root of the clipped squared error obeys the triangle inequality, so the bound is
    ``(sqrt(bound) + sqrt(distance)) ** 2``, with `holdout_bound` on the distance.

    Parameters
    ----------
    bound : float
        Upper bound on the true mean of ``min(residual^2, loss_range)`` over the posterior.
    empirical : float
        Mean of ``min((draw - prediction)^2, loss_range)`` over the posterior and over fresh
        unlabelled rows.
    n : int
        Number of those rows.
    delta : float, default=0.05
        Probability that the bound on the distance fails. It *adds* to the `delta` of `bound`.
    loss_range : float, default=1.0
        The value at which squares are clipped.

    Returns
    -------
    float
        Upper bound on the true clipped squared error of the regressor, at most `loss_range`.

    Examples
    --------
    >>> from skpacbayes.bounds import squared_distance_bound
    >>> round(squared_distance_bound(bound=0.16, empirical=0.0, n=1000), 4)
    0.2067
    """
    loss_range = check_number("loss_range", loss_range)
    bound = check_risk("bound", bound, loss_range)
    share = check_risk("empirical", empirical, loss_range) / loss_range
    root = math.sqrt(bound / loss_range) + math.sqrt(
        holdout_bound(empirical=share, n=n, delta=delta)
    )
    return round_up(loss_range * root**2, loss_range)

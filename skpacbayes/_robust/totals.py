"""How much of a total of counts or amounts rests on rows whose verdict is in doubt."""

import numpy as np
from scipy.stats import median_abs_deviation

from skpacbayes._models.linear.design import Design
from skpacbayes._models.linear.working import working_responses
from skpacbayes._types import Array

# The top 1% of a lognormal holds this share of its total when its logarithm has an sd of 1.9.
_TOP, _TOP_SHARE = 0.01, 1 / 3
_CLOSE, _CLOSE_SHARE = 3.2, 0.25  # scales from the trusted rows' centre, and a share of the total


def log_ratios(design: Design, theta: Array) -> tuple[Array, Array]:
    """Return the log of each positive response over its mean, and its pull on a log-link fit."""
    scores = design.scores(theta)
    responses, information = working_responses(design, scores)
    return design.targets - scores[:, 0], ((responses - scores + 1) * information)[:, 0]


def top_share(ratios: Array, pulls: Array) -> float:
    """Return the share of the pull that the top 1% of the ratios have, or 0 if it is usual."""
    top = pulls[np.argsort(-ratios)[: round(_TOP * len(ratios))]].sum()
    return float(top / pulls.sum()) if top > _TOP_SHARE * pulls.sum() else 0.0


def close_share(ratios: Array, pulls: Array, trusted: Array) -> float:
    """Return the share of the pull that high suspects have, or 0 if it is small or they are far."""
    gaps = ratios - np.median(ratios[trusted])
    high = ~trusted & (gaps > 0)
    if pulls[high].sum() <= _CLOSE_SHARE * pulls.sum():
        return 0.0
    is_close = np.median(gaps[high]) < _CLOSE * median_abs_deviation(gaps[trusted], scale="normal")
    return float(pulls[high].sum() / pulls.sum()) if is_close else 0.0

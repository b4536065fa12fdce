"""How much of a total of counts or amounts rests on rows whose verdict is in doubt."""

from dataclasses import replace

import numpy as np
from scipy.stats import median_abs_deviation

from skpacbayes._families.family import WorkingLoss
from skpacbayes._families.positive import log_exposure
from skpacbayes._families.real import Real
from skpacbayes._models.linear.design import Design, make_design
from skpacbayes._models.linear.first_fit import first_fit
from skpacbayes._models.linear.ridge import fit_ridge
from skpacbayes._types import Array

# The top 1% of a lognormal holds this share of its total when its logarithm has an sd of 1.9.
_TOP, _TOP_SHARE = 0.01, 1 / 3
_CLOSE, _CLOSE_SHARE = 3.2, 0.25  # scales from the trusted rows' centre, and a share of the total
_HIGH_FACTOR, _HIGH_SCALES = 5.0, 2.0  # a high response is above both, beside a typical one


def log_ratios(design: Design, theta: Array) -> tuple[Array, Array]:
    """Return the log of each positive response over its mean, and its pull on a log-link fit."""
    scores = design.scores(theta)
    responses, information = design.linearised(scores)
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


def sway_of_high(design: Design, theta: Array) -> tuple[int, float]:
    """Count the high responses, and give the others' deviance under `theta` ÷ under their own fit.

    On few rows `theta` bends to meet a wrong response, so a fit of the logarithms finds them.
    """
    rows, paid = design.rows, design.rows.y > 0
    positive = rows.take(paid)
    logs = np.log(positive.y) - log_exposure(positive)
    logged = make_design(replace(positive, y=logs, family=Real(), side={}), design.scaling)
    gaps = logged.residuals(fit_ridge(logged).posterior.mean)
    limit = max(np.log(_HIGH_FACTOR), _HIGH_SCALES * median_abs_deviation(gaps, scale="normal"))
    high = paid.copy()
    high[paid] = gaps - np.median(gaps) > limit
    if not high.any():
        return 0, 1.0
    others = make_design(rows.take(~high), design.scaling)
    loss, own = others.bound(WorkingLoss(rows.family.plugin)), first_fit(others).posterior.mean
    with_them, without = (loss(others.residuals(each)).sum() for each in (theta, own))
    return int(high.sum()), float(with_them / max(without, np.finfo(float).eps * with_them))

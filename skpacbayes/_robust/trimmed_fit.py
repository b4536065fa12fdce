"""Outliers of a regression: least trimmed squares on the near rows, then readmission."""

import math

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.conditioning import score_variances
from skpacbayes._models.linear.design import Design, make_design
from skpacbayes._models.linear.ridge import fit_ridge, guarded_scale
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._robust.leverage import NORMAL_MAD, far_rows, far_values
from skpacbayes._robust.suspects import Suspects
from skpacbayes._types import Array

_CUT = 5.0  # residual scales; a cut at 3 discards good rows when the truth is mildly non-linear
_NARROW_CUT = 2.5  # for the first selection
_EXCUSED_CUT = 3.5  # for rows that the fit reaches only by extrapolation
_TIED = 0.25  # a value of y that takes this share of the rows is a spike, not a noise level
_MOST_PASSES = 10
_RANDOM_STARTS = 24
_RANDOM_START_WIDTH = 12  # wider random subsets are hardly ever clean
_PENALTY = 1e-3  # keeps collinear subsets solvable


def regression_suspects(rows: Rows, fit_intercept: bool) -> Suspects:
    """Return the mask of rows that a high-breakdown fit does not explain."""
    far = far_rows(rows)
    near = ~far & ~far_values(rows.y)
    if 2 * near.sum() <= len(rows):
        near = ~far
    scaling = fit_scaling(rows.take(near), fit_intercept=fit_intercept, center=True, spare=rows)
    design = make_design(rows, scaling)
    # The only rows in which a dummy is set have nothing to be compared with, whatever their y.
    unseen = fit_scaling(rows.take(near), fit_intercept=fit_intercept, center=True).constant
    probe = np.append(unseen * np.random.default_rng(0).random(len(unseen)), 0.0)[: scaling.width]
    inner = near | (~far & (np.abs(design.scores(probe)[:, 0]) > 1e-9))
    values, counts = np.unique(rows.y, return_counts=True)
    untied = ~far & (rows.y != values[counts.argmax()]) & (counts.max() > _TIED * len(rows))

    def robust_scale(sizes: Array, kept: Array) -> float:
        # Tails may raise the scale a little above the MAD, but not so far as to admit more tail.
        typical = np.median(sizes[kept]) / NORMAL_MAD
        scale = min(math.sqrt(np.mean(np.square(sizes[kept]))), 1.25 * typical)
        return max(scale, np.median(sizes[untied]) / NORMAL_MAD) if untied.any() else scale

    kept = near
    if near.sum() >= 3 * scaling.width + 2:
        candidates = rows.take(near)
        sample = candidates.take(candidates.sample(max(1500, 6 * scaling.width)))
        sizes = np.abs(design.residuals(_least_trimmed_squares(make_design(sample, scaling))))
        kept = near & (sizes <= _NARROW_CUT * max(robust_scale(sizes, near), 1e-9))

    def judge(kept: Array) -> tuple[Array, Array]:
        """Return which rows the fit of `kept` explains, as inner rows and as outer ones."""
        ridge = fit_ridge(make_design(rows.take(kept), scaling))
        residuals = design.residuals(ridge.posterior.mean)
        misses = np.abs(residuals)
        leverage = score_variances(ridge.posterior, design) / ridge.scale**2
        allowance = np.sqrt(np.where(kept, 1 - leverage, 1 + leverage).clip(1e-12))
        sizes = misses / allowance  # what each row would miss by, studentised, were it left out
        least = guarded_scale(0.0, ridge.dof) * np.median(allowance[kept])
        scale = max(robust_scale(sizes, kept), least) * (1 + 3 / max(ridge.dof, 6))
        # Far from the data every residual has an excuse, so it counts only for a modest miss, or
        # for a row that the fit mostly explains.
        modest = np.maximum(1.5 * _CUT * scale, 0.25 * np.abs(design.targets - residuals))
        excused = (sizes <= _EXCUSED_CUT * scale) & (misses <= modest)
        return sizes <= max(_CUT * scale, np.median(sizes[inner])), excused | (
            misses <= _CUT * scale
        )

    # One bad outer row in the fit would draw its whole cluster after it. So the inner rows settle
    # first, and the outer ones come in only while the fit explains most of them.
    for _ in range(_MOST_PASSES):
        fits, reached = judge(kept)
        kept, earlier = fits & inner, kept
        if np.mean(kept != earlier) < 0.001:
            break
    for _ in range(_MOST_PASSES):
        added = reached & ~inner & ~kept
        left = ~inner & ~kept & ~added
        kept = kept | added
        if not 0 < left.sum() <= added.sum():
            break
        _, reached = judge(kept)
    return Suspects(~kept, far)


def _least_trimmed_squares(design: Design) -> Array:
    """Return the best fit to half of the rows that concentration steps reach from many starts."""
    n_rows, width = len(design), design.width
    n_half, targets = (n_rows + width + 1) // 2, design.targets

    def fit(members: Array) -> Array:
        grams = design.grams(members, slice(None)) + _PENALTY * np.eye(width)
        pulls = design.tdot(members * targets[:, None], slice(None))
        return np.linalg.solve(grams, pulls.T[..., None])[..., 0].T

    def smallest(sizes: Array, count: int) -> Array:
        return (sizes <= np.partition(sizes, count - 1, axis=0)[count - 1] * (1 + 1e-9)) * 1.0

    central = np.abs(targets - np.median(targets))[:, None]
    starts = [np.ones((n_rows, 1)), smallest(central, n_half)]
    if width <= _RANDOM_START_WIDTH:
        lots = np.random.default_rng(0).random((n_rows, _RANDOM_STARTS))
        starts.append(smallest(lots, width + 1))
    members = np.hstack(starts)
    for n_starts in (_RANDOM_STARTS, _RANDOM_STARTS, 4, 4, 2, 2, 1):
        theta = fit(members)
        squares = np.square(targets[:, None] - design.dot(theta, slice(None)))
        best = np.argsort(np.sort(squares, axis=0)[:n_half].sum(axis=0), kind="stable")[:n_starts]
        members = smallest(squares[:, best], n_half)
    return theta[:, best[0]]

"""The suspects of a model that has a dictionary of curves and interactions.

A straight model would take curvature for outliers. The dictionary's own columns cannot be judged
either: they are flat far from the data, and many enough to bend toward any row. So the usual judge
is shown the table's own columns, where a far row is still far, and beside them the flexible model's
prediction of each row, made without that row or any suspect.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.preprocessing import StandardScaler

from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.blocks import BlockFit, Layout
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._robust.levels import in_lost_level
from skpacbayes._robust.leverage import far_distances
from skpacbayes._robust.outlying import in_clump, outlying_in_x
from skpacbayes._robust.suspects import Suspects
from skpacbayes._types import Array

_MOST_ROUNDS = 3
_SETTLED = 0.005  # the share of the rows whose verdict may still change
_LEAST_GROUP = 3
_STRAY_SHARE = 0.2  # of the rows that lie apart; a real population has next to no suspects
_AS_FAR = 0.6  # of the suspects' median distance
_FILLED = 0.4  # the share of suspects around a row, which is near a half at a region's edge
# Of the distance by which a region stands out, a fit that has reached it leaves at most this share.
# One that splits the difference between good and shifted rows leaves half.
_UNEXPLAINED = 0.4
_SAMPLE = 2048
_FOREST = {"n_estimators": 40, "min_samples_leaf": 2, "max_features": 0.5, "max_depth": 6}


def curved_suspects(
    rows: Rows, fit_intercept: bool, layout: Layout, judge: Callable[[Rows, bool], Suspects]
) -> Suspects:
    """Set out from the straight model's suspects, and judge again until the verdicts settle."""
    own = _with_columns(rows, rows.X[np.ix_(rows.index, layout.is_own)])
    straight = judge(own, fit_intercept)
    apart = straight.far & outlying_in_x(own).apart if straight.far.any() else straight.far
    apart = apart & ~in_lost_level(own, apart)
    reach = far_distances(own)[1] * apart if apart.any() else np.zeros(len(rows))
    strays, region = _strays(reach, straight.mask), in_region(own, straight)
    mask = (straight.mask & ~region) | (apart & ~_spares_a_class(rows, apart))
    for _ in range(_MOST_ROUNDS):
        trusted = rows.take(~mask)
        scaling = fit_scaling(trusted, fit_intercept=fit_intercept, center=True, spare=rows)
        scores = BlockFit(trusted, scaling, layout).held_out_scores(rows, ~mask)
        found = judge(_with_columns(rows, np.hstack([own.X, scores])), fit_intercept).mask
        if not rows.n_classes and region.any():
            targets = make_design(rows.take(region), scaling).targets
            found[region] &= ~_reached(targets, scores[region, 0])
        strays |= _strays(reach, found)
        mask, earlier = found | (strays & ~_spares_a_class(rows, found | strays)), mask
        if np.mean(mask != earlier) <= _SETTLED:
            break
    return Suspects(mask, straight.far)


def in_region(rows: Rows, suspects: Suspects) -> Array:
    """Mark the suspects that fill a region of X, where a curve may reach them.

    Far rows and clumps of near copies are no region.
    """
    near, picked = suspects.mask & ~suspects.far, rows.sample(_SAMPLE)
    if near[picked].sum() < _LEAST_GROUP:
        return np.zeros_like(near)
    scaler = StandardScaler().fit(rows.take(picked[~suspects.far[picked]]).read())
    # The asinh keeps wild values within the trees' float32.
    sample, accused = (scaler.transform(rows.take(each).read()) for each in (picked, near))
    forest = RandomForestRegressor(**_FOREST, oob_score=True, random_state=0)
    forest.fit(np.arcsinh(sample), near[picked] & ~in_clump(sample))
    shares = np.zeros(len(rows))
    shares[near] = forest.predict(np.arcsinh(accused))
    shares[picked] = forest.oob_prediction_
    return near & (shares >= _FILLED)


def _reached(targets: Array, scores: Array) -> Array:
    """Mark the rows of a region that the fit goes over half way to, if it reaches most of them."""
    misses = np.abs(targets - scores)
    is_reached = np.median(misses) < _UNEXPLAINED * np.median(np.abs(targets))
    return is_reached & (misses < np.abs(scores))


def _strays(reach: Array, suspect: Array) -> Array:
    """Judge the rows beyond a gap in X together: where a model is flat, many fit by chance.

    `reach` is their distance, and 0 for other rows. A real population may lie apart too, so the
    rows that are much nearer than the suspects are a group of their own.
    """
    found = reach[suspect & (reach > 0)]
    if len(found) < _LEAST_GROUP:
        return np.zeros_like(suspect)
    outer = reach >= _AS_FAR * np.median(found)
    groups = (outer, (reach > 0) & ~outer)
    return np.any([g & (suspect[g].sum() >= _STRAY_SHARE * g.sum()) for g in groups], axis=0)


def _spares_a_class(rows: Rows, mask: Array) -> Array | np.bool_:
    """Mark the classes of which `mask` would leave no row."""
    if not rows.n_classes:
        return mask.all()
    return (np.bincount(rows.y[~mask], minlength=rows.n_classes) == 0)[rows.y]


def _with_columns(rows: Rows, X: Array) -> Rows:
    return replace(rows, X=X, index=np.arange(len(rows)))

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
from sklearn.preprocessing import QuantileTransformer

from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.groups import GroupFit
from skpacbayes._models.linear.layout import Layout
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._robust.leverage import far_rows
from skpacbayes._robust.outlying import outlying_in_x
from skpacbayes._robust.suspects import Suspects
from skpacbayes._types import Array

_MOST_ROUNDS = 3
_LEAST_GROUP = 3
_STRAY_SHARE = 0.2  # of the rows that lie apart; a real population has next to no suspects
_FILLED = 0.4  # the share of suspects around a row, which is near a half at a region's edge
_SAMPLE, _RANKS = 4096, 256
_FOREST = {"n_estimators": 40, "min_samples_leaf": 2, "max_features": 0.5, "max_depth": 6}
_SETTLED = 0.005  # the share of the rows whose verdict may still change


def curved_suspects(
    rows: Rows, fit_intercept: bool, layout: Layout, judge: Callable[[Rows, bool], Suspects]
) -> Suspects:
    """Set out from the straight model's suspects, and judge again until the verdicts settle."""
    own = _with_columns(rows, rows.X[np.ix_(rows.index, layout.is_own)])
    straight = judge(own, fit_intercept)
    apart = straight.far & outlying_in_x(own).apart if straight.far.any() else straight.far
    strays = _strays(apart, straight.mask)
    mask = scattered(own, straight.mask) | apart
    for _ in range(_MOST_ROUNDS):
        trusted = rows.take(~mask)
        scaling = fit_scaling(trusted, fit_intercept=fit_intercept, center=True, spare=rows)
        scores = GroupFit(trusted, scaling, layout).held_out_scores(rows, ~mask)
        found = judge(_with_columns(rows, np.hstack([own.X, scores])), fit_intercept).mask
        strays |= _strays(apart, found | strays)
        mask, earlier = found | strays, mask
        if np.mean(mask != earlier) <= _SETTLED:
            break
    return Suspects(mask, straight.far)


def scattered(rows: Rows, suspect: Array) -> Array:
    """Return the suspects but for those that fill a region of X, where a curve may reach them."""
    picked = rows.sample(_SAMPLE)
    if suspect[picked].sum() < _LEAST_GROUP:
        return suspect
    accused, inner = np.flatnonzero(suspect), rows.take(picked)
    forest = RandomForestRegressor(**_FOREST, oob_score=True, random_state=0)
    # Ranks spare the trees' float32 from timestamps and from wild values.
    ranks = QuantileTransformer(n_quantiles=min(len(inner), _RANKS), subsample=None)
    forest.fit(ranks.fit_transform(inner.read()), suspect[picked])
    shares = np.zeros(len(rows))
    shares[accused] = forest.predict(ranks.transform(rows.take(accused).read()))
    shares[picked] = forest.oob_prediction_
    return suspect & ((shares < _FILLED) | far_rows(rows))


def _strays(apart: Array, suspect: Array) -> Array:
    """Rows beyond a gap in X are judged together: where a model is flat, many fit by chance."""
    n_found = np.count_nonzero(apart & suspect)
    return apart & (n_found >= max(_LEAST_GROUP, _STRAY_SHARE * apart.sum()))


def _with_columns(rows: Rows, X: Array) -> Rows:
    return replace(rows, X=X, index=np.arange(len(rows)))

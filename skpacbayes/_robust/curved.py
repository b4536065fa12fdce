"""The suspects of a model that has a dictionary of curves and interactions.

A straight model would take curvature for outliers. The dictionary's own columns cannot be judged
either: they are flat far from the data, and many enough to bend toward any row. So the usual judge
is shown the table's own columns, where a far row is still far, and beside them the flexible model's
prediction of each row, made without that row or any suspect.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.groups import GroupFit
from skpacbayes._models.linear.layout import Layout
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._robust.suspects import Suspects
from skpacbayes._types import Array

_MOST_ROUNDS = 3
_SETTLED = 0.005  # the share of the rows whose verdict may still change


def curved_suspects(
    rows: Rows, fit_intercept: bool, layout: Layout, judge: Callable[[Rows, bool], Suspects]
) -> Suspects:
    """Set out from the straight model's suspects, and judge again until the verdicts settle."""
    own = rows.X[np.ix_(rows.index, layout.is_own)]
    straight = judge(_with_columns(rows, own), fit_intercept)
    mask = straight.mask
    for _ in range(_MOST_ROUNDS):
        trusted = rows.take(~mask)
        scaling = fit_scaling(trusted, fit_intercept=fit_intercept, center=True, spare=rows)
        scores = GroupFit(trusted, scaling, layout).held_out_scores(rows, ~mask)
        shown = _with_columns(rows, np.hstack([own, scores]))
        mask, earlier = judge(shown, fit_intercept).mask, mask
        if np.mean(mask != earlier) <= _SETTLED:
            break
    return Suspects(mask, straight.far)


def _with_columns(rows: Rows, X: Array) -> Rows:
    return replace(rows, X=X, index=np.arange(len(rows)))

"""The suspect rows of any model and family."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._families.classes import Classes
from skpacbayes._families.positive import Positive
from skpacbayes._families.real import Real
from skpacbayes._models.curve.descent import Squares
from skpacbayes._models.curve.function import x_of
from skpacbayes._models.curve.hypotheses import CurveClass
from skpacbayes._models.curve.search import least_squares
from skpacbayes._models.curve.start import search_sample
from skpacbayes._robust.counts import count_suspects
from skpacbayes._robust.curve import curve_suspects, trimmed_optimum
from skpacbayes._robust.curved import curved_suspects
from skpacbayes._robust.label_noise import classification_suspects
from skpacbayes._robust.regression import regression_suspects
from skpacbayes._robust.suspects import Suspects
from skpacbayes._types import Array

_JUDGES: dict[type, Callable[[Rows, bool], Suspects]] = {
    Positive: count_suspects,
    Classes: classification_suspects,
}


def find_suspects(rows: Rows, model: Any) -> Suspects:
    """Judge `rows`, each of which counts once whatever its weight."""
    if isinstance(model, CurveClass):
        with np.errstate(all="ignore"):
            squares = least_squares(model.curve, x_of(rows), rows.y, np.ones(len(rows)))
            mask, params = _suspects(rows, squares, search_sample(rows, model.curve))
        return Suspects(mask, np.zeros_like(mask), params)
    rows, layout = replace(rows, weights=np.ones(len(rows))), model.layout
    judge = _JUDGES.get(type(rows.family), regression_suspects)
    if judge is regression_suspects:
        rows = replace(rows, family=Real())
    if not layout.has_dictionary:
        return judge(rows, model.settings.fit_intercept)
    if judge is count_suspects:
        judge = partial(count_suspects, n_inputs=int(layout.is_own.sum()))
    return curved_suspects(rows, model.settings.fit_intercept, layout, judge)


def _suspects(rows: Rows, squares: Squares, sample: Array) -> tuple[Array, Array]:
    params, is_noise = trimmed_optimum(squares.on(sample))
    sizes = np.abs(squares.y - squares.curve.values(squares.x, params))
    if not np.isfinite(sizes).all():
        params, is_noise = trimmed_optimum(squares)
        return curve_suspects(rows, squares, params, is_noise)
    return curve_suspects(rows, squares, params, sizes <= sizes[sample[is_noise]].max())

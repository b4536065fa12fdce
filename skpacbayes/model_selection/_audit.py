"""Follow the columns through a pipeline's steps, and refuse any that the theorem does not cover.

The walk carries `slopes`: for each column, the factor by which scalers have multiplied it, or NaN
if none touched it. It is None while no column is scaled, since a width is not always known.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from skpacbayes._core.measurement import Assumption
from skpacbayes._estimators.borrowed import anchored_parts, borrowed, describe
from skpacbayes._estimators.parts import fits, is_dropped, walk
from skpacbayes._types import Array
from skpacbayes.model_selection._steps import (
    REMEDY,
    check_row_wise,
    check_stateless,
    ignores_positions,
    scaler_slopes,
)
from skpacbayes.model_selection._unwrap import is_identity


class Audit:
    """One walk. It gathers the `assumptions` made and the `scalers` met.

    `switches` are the steps that may choose a sparse or a dense output by the density of all rows.
    """

    def __init__(self) -> None:
        self.assumptions: list[Assumption] = []
        self.scalers: list[str] = []
        self.switches: list[str] = []
        self._upstream: list[Assumption] = []  # of the encoders that feed the current step

    def follow(self, steps: Iterable[tuple[str, Any]], slopes: Array | None = None) -> Array | None:
        outer, start = self._upstream, len(self.assumptions)
        for name, step in steps:
            slopes = self._step(name, step, slopes)
            self._upstream = outer + [a for a in self.assumptions[start:] if a.kind == "categories"]
        self._upstream = outer
        return slopes

    def _step(self, name: str, step: Any, slopes: Array | None) -> Array | None:
        if slopes is not None and np.isnan(slopes).all():
            slopes = None
        if is_identity(step):
            return slopes
        if type(step) is Pipeline:
            return self.follow(((f"{name}__{key}", part) for key, part in step.steps), slopes)
        if type(step) is ColumnTransformer:
            return self._columns(name, step, slopes)
        if type(step) is FeatureUnion:
            return self._union(name, step, slopes)
        if (own := scaler_slopes(step)) is not None:
            self.scalers.append(describe(name, step))
            if not np.all(np.isfinite(own) & (own != 0)):
                raise ValueError(
                    f"Cannot certify through {self.scalers[-1]}: a scale is not finite. {REMEDY}"
                )
            return own if slopes is None else own * np.nan_to_num(slopes, nan=1.0)
        self.assumptions += check_stateless(name, step)
        if self._upstream and not ignores_positions(step):
            raise ValueError(
                f"Cannot certify through {describe(name, step)}: it may turn the columns of "
                f"{self._upstream[0].subject} into codes that depend on the categories in the "
                "certified rows. List the categories, or pass both steps to the estimator as "
                "features=."
            )
        if slopes is not None:
            raise ValueError(
                f"Cannot certify through {describe(name, step)}: it follows a scaler that learned "
                f"from the certified rows and no longer cancels ({', '.join(self.scalers)}). Scale "
                "last, or pass both steps to the estimator as features=."
            )
        return None

    def _columns(self, name: str, step: Any, slopes: Array | None) -> Array | None:
        check_is_fitted(step)
        for key, _, columns in step.transformers:
            if callable(columns) and type(columns) is not make_column_selector:
                raise ValueError(
                    f"Cannot certify through {describe(name, step)}: the function that selects the "
                    f"columns of {key!r} may read their values. List them, use "
                    "make_column_selector, or pass the step to the estimator as features=."
                )
        if step.sparse_threshold > 0:
            self.switches.append(describe(name, step))
        width = max(part.stop for part in step.output_indices_.values())
        output, left = np.full(width, np.nan), np.arange(step.n_features_in_)
        for key, part, columns in step.transformers_:
            positions = left if key == "remainder" else _positions(step, columns)
            left = np.setdiff1d(left, positions)
            if len(positions) and not is_dropped(part):
                taken = None if slopes is None else slopes[positions]
                if (result := self._step(f"{name}__{key}", part, taken)) is not None:
                    output[step.output_indices_[key]] = result
        return None if np.isnan(output).all() else output

    def _union(self, name: str, step: Any, slopes: Array | None) -> Array | None:
        parts = [
            (f"{name}__{k}", part) for k, part in step.transformer_list if not is_dropped(part)
        ]
        results = [self._step(key, part, slopes) for key, part in parts]
        if all(result is None for result in results):
            return None
        return np.concatenate(
            [
                np.full(_width(*part), np.nan) if result is None else result
                for part, result in zip(parts, results, strict=True)
            ]
        )


def check_anchored(estimator: Any) -> list[Assumption]:
    """Refuse the parts of `features`, or of a vote's members, that escape the anchor rows."""
    if models := [each.subject for each in borrowed(estimator) if each.kind == "fitted_elsewhere"]:
        raise ValueError(
            f"Cannot certify {type(estimator).__name__}: {models[0]} was fitted beforehand, and "
            "may have seen the certified rows. Give the unfitted model as a step of features= or "
            "as a member of the vote, so that it learns on the anchor rows. If you know that it "
            "was fitted on other rows, the estimator's own certificate method takes your word "
            "for it."
        )
    unprobed = []
    for name, part in anchored_parts(estimator):
        for path, step in walk(part, fits, name):
            if isinstance(step, FunctionTransformer) and step.func is not None:
                unprobed += check_row_wise(describe(path, step), step)
    return list(dict.fromkeys(unprobed))


def _positions(step: Any, columns: Any) -> Array:
    """Return the positions of the columns that any of ColumnTransformer's selections names."""
    index = {name: position for position, name in enumerate(getattr(step, "feature_names_in_", ()))}
    if isinstance(columns, slice):
        # A slice of names includes its end.
        stop = index[columns.stop] + 1 if isinstance(columns.stop, str) else columns.stop
        keys: Any = slice(index.get(columns.start, columns.start), stop, columns.step)
    else:
        keys = [index.get(column, column) for column in np.atleast_1d(columns).tolist()]
    return np.arange(step.n_features_in_)[keys]


def _width(name: str, step: Any) -> int:
    try:
        return len(step.get_feature_names_out())
    except AttributeError as error:
        raise ValueError(
            f"Cannot certify through {describe(name, step)}: it does not name its output, so the "
            "scaled columns beside it cannot be told apart. Scale after the union, or pass the "
            "union to the estimator as features=."
        ) from error

"""Checks that a user's function is fixed, and acts row by row. They can refute, not prove."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skpacbayes._core.measurement import Assumption
from skpacbayes._estimators.parts import parameters
from skpacbayes._estimators.references import fitted_models
from skpacbayes._types import Array

_N_SHARED, _N_OTHERS = 11, (6, 20)  # two batches of different lengths share some rows
_GAPS = 0.3  # enough for a gap in nearly every column of the shared rows
_REMEDY = "Use a transformer that learns in its fit, and pass it to the estimator as features=."


def check_holds_no_model(where: str, name: str, step: Any, remedy: str) -> None:
    """Raise if a step's parameters, which it uses as they are, lead to a fitted model."""
    if models := fitted_models(dict(parameters(step)), name):
        raise ValueError(
            f"Cannot certify through {where}: {models[0]} was fitted beforehand, and may have "
            f"seen the certified rows. {remedy}"
        )


def check_row_wise(where: str, step: Any, remedy: str = _REMEDY) -> list[Assumption]:
    """Raise if a FunctionTransformer visibly mixes rows. Return a record if it could not be run."""
    has_run = False
    for first, second in _batches(getattr(step, "n_features_in_", None)):
        for form in _forms(step, first.ndim):
            one, other = _apply(step, first, form), _apply(step, second, form)
            if one is None or other is None:
                continue
            if not _same(one[:_N_SHARED], other[-_N_SHARED:]):
                raise ValueError(
                    f"Cannot certify through {where}: its output for a row changed with the other "
                    f"rows given, so it would read the certified rows. {remedy}"
                )
            has_run = True
    return [] if has_run else [Assumption("unprobed", where)]


def _forms(step: Any, ndim: int) -> list[Callable[[Array], Any]]:
    """Return the containers in which the function may have been given its rows."""
    forms: list[Callable[[Array], Any]] = [np.asarray]
    if step.validate:
        return forms
    names = list(getattr(step, "feature_names_in_", ())) or None
    # Rows can only have come in a table of a library that is loaded.
    if pandas := sys.modules.get("pandas"):
        forms.append(pandas.Series if ndim == 1 else partial(pandas.DataFrame, columns=names))
    if polars := sys.modules.get("polars"):
        table = partial(polars.DataFrame, schema=names, orient="row")
        forms.append(partial(polars.Series if ndim == 1 else table, nan_to_null=True))
    return forms


def _batches(width: int | None) -> list[tuple[Array, Array]]:
    """Return pairs in which the first rows of one are the last of the other, among unlike rows."""
    rng, shape = np.random.default_rng(0), () if width is None else (width,)
    shared = rng.uniform(0.1, 0.9, (_N_SHARED, *shape))
    low = rng.uniform(0.01, 0.3, (_N_OTHERS[0], *shape))
    high = rng.uniform(0.5, 0.99, (_N_OTHERS[1], *shape))
    holed = shared.copy()
    holed[0] = np.nan
    # A function that drops or skips empty rows still meets gaps in rows that have other values.
    scattered = np.where(rng.random(shared.shape) < _GAPS, np.nan, shared)
    # Proportions suit most domains; signs, counts and gaps reach the other branches.
    cases = [
        (shared, low, high),
        (200 * shared - 100, 200 * low - 100, 2000 * high),
        (np.floor(5 * shared), np.floor(5 * low), np.floor(9 * high)),
        (holed, low, high),
        (scattered, low, high),
    ]
    return [(np.concatenate([rows, a]), np.concatenate([b, rows])) for rows, a, b in cases]


def _apply(step: Any, rows: Array, form: Callable[[Array], Any]) -> Array | None:
    """Return the function's output, or None if these made-up rows are not of a kind it takes."""
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            output = step.func(form(rows.copy()), **(step.kw_args or {}))
            output = output.toarray() if sparse.issparse(output) else np.asarray(output)
    except Exception:  # the user's code, on rows that it was not written for
        return None
    return output if output.shape[:1] == rows.shape[:1] else None


def _same(one: Array, other: Array) -> bool:
    if one.shape != other.shape:
        return False
    try:
        one, other = one.astype(float), other.astype(float)
    except (TypeError, ValueError):
        return np.array_equal(one.astype(str), other.astype(str))
    # Matrix products round differently with the batch's size, in float32 too.
    noise = 1e-6 * np.abs(one).max(axis=0, initial=0, where=np.isfinite(one))
    with np.errstate(invalid="ignore"):
        is_near = np.abs(one - other) <= noise
    return bool(np.all(is_near | np.isclose(one, other, rtol=1e-5, atol=0, equal_nan=True)))

"""Which single transformers a certificate survives. Types match exactly: a subclass may learn.

The checks that a user's function is fixed, and acts row by row, can refute and not prove.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import kernel_approximation as kernels
from sklearn import preprocessing, random_projection
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.utils.validation import check_is_fitted

from skpacbayes._core.measurement import Assumption
from skpacbayes._estimators.borrowed import describe, fitted_models
from skpacbayes._estimators.parts import parameters
from skpacbayes._types import Array

REMEDY = "Pass it to the estimator as features=, which fits it on the anchor rows only."
_UNFIT = "Pass the unfitted model to the estimator as features=."

# Their `fit` reads the shape of X at most.
_STATELESS = (
    preprocessing.Binarizer,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
    FeatureHasher,
    HashingVectorizer,
    kernels.AdditiveChi2Sampler,
    kernels.PolynomialCountSketch,
    kernels.SkewedChi2Sampler,
    random_projection.GaussianRandomProjection,
    random_projection.SparseRandomProjection,
)
# They treat a column alike wherever it stands, and a new category changes no other column.
_POSITION_BLIND = (
    preprocessing.Binarizer,
    preprocessing.PolynomialFeatures,
    SimpleImputer,
)
_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder)
_SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
_N_SHARED, _N_OTHERS = 11, (6, 20)  # two batches of different lengths share some rows
_GAPS = 0.3  # enough for a gap in nearly every column of the shared rows
_REMEDY = "Use a transformer that learns in its fit, and pass it to the estimator as features=."


def ignores_positions(step: Any) -> bool:
    return type(step) in _POSITION_BLIND


def scaler_slopes(step: Any) -> Array | None:
    """Return the factor by which an affine scaler multiplies each column; None for other steps."""
    if type(step) not in _SCALERS or getattr(step, "clip", False):
        return None
    check_is_fitted(step)
    if step.scale_ is None:
        return np.ones(step.n_features_in_)
    scale = np.asarray(step.scale_, dtype=float)
    return scale if type(step) is preprocessing.MinMaxScaler else 1 / scale


def check_stateless(name: str, step: Any) -> list[Assumption]:
    """Raise unless the step learns nothing from the rows, and return what that assumes."""
    where = describe(name, step)
    if reason := _what_it_learns(step):
        raise ValueError(f"Cannot certify through {where}: {reason}. {REMEDY}")
    check_holds_no_model(where, name, step, _UNFIT)
    kind = type(step)
    if kind is preprocessing.FunctionTransformer:
        return [Assumption("row_wise", where), *check_row_wise(where, step)]
    if kind is DictVectorizer or (kind in _ENCODERS and isinstance(step.categories, str)):
        drops = isinstance(getattr(step, "drop", None), str)
        return [Assumption("categories", where), *[Assumption("dropped_level", where)] * drops]
    if kind is SimpleImputer and not step.keep_empty_features:
        return [Assumption("empty_columns", where)]
    # A vectorizer takes functions too.
    if any(callable(value) and not isinstance(value, type) for _, value in parameters(step)):
        return [Assumption("row_wise", where)]
    return []


def _what_it_learns(step: Any) -> str | None:
    kind = type(step)
    if kind in (*_STATELESS, DictVectorizer, preprocessing.FunctionTransformer):
        return None
    if kind in _ENCODERS:
        return _what_an_encoder_learns(step)
    if kind is CountVectorizer:
        is_fixed = step.vocabulary is not None
        reason = "it takes its words from the certified rows, unless vocabulary is given"
    elif kind is kernels.RBFSampler:
        is_fixed = not isinstance(step.gamma, str)
        reason = "gamma='scale' reads the certified rows, where a number would not"
    elif kind is preprocessing.SplineTransformer:
        is_fixed = not isinstance(step.knots, str)
        reason = "it places its knots on the certified rows, unless knots is an array"
    elif kind is SimpleImputer:
        is_fixed = step.strategy == "constant" and not step.add_indicator
        reason = (
            "it learns from the certified rows, unless strategy='constant' and add_indicator=False"
        )
    elif kind is MissingIndicator:
        is_fixed = step.features == "all"
        reason = "it picks its columns from the certified rows, unless features='all'"
    elif kind in _SCALERS:
        is_fixed, reason = False, "with clip=True it is not affine, so it does not cancel"
    else:
        is_fixed, reason = False, "it may have learned from the certified rows"
    return None if is_fixed else reason


def _what_an_encoder_learns(step: Any) -> str | None:
    if step.min_frequency is not None or step.max_categories is not None:
        return "min_frequency and max_categories count the certified rows"
    if not isinstance(step.categories, str):
        return None
    if type(step) is preprocessing.OrdinalEncoder:
        return "its codes depend on the certified rows, unless categories lists them"
    return None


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

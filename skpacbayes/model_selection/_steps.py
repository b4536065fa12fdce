"""Which single transformers a certificate survives. Types match exactly: a subclass may learn."""

from typing import Any

import numpy as np
from sklearn import kernel_approximation as kernels
from sklearn import preprocessing, random_projection
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.utils.validation import check_is_fitted

from skpacbayes._core.measurement import Assumption
from skpacbayes._estimators.borrowed import describe
from skpacbayes._estimators.parts import parameters
from skpacbayes._types import Array
from skpacbayes.model_selection._row_wise import check_holds_no_model, check_row_wise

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

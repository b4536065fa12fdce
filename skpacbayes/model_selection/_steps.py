"""Which single transformers a certificate survives. Types match exactly: a subclass may learn."""

from typing import Any

import numpy as np
from sklearn import kernel_approximation as kernels
from sklearn import preprocessing, random_projection
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.utils.validation import check_is_fitted

from skpacbayes._core.assumptions import Assumption
from skpacbayes._types import Array
from skpacbayes.model_selection._row_wise import check_row_wise

REMEDY = "Pass it to the estimator as features=, which fits it on the anchor rows only."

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
_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder)
_SCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)


def describe(name: str, step: Any) -> str:
    return f"step {name!r} ({type(step).__name__})"


def is_identity(step: Any) -> bool:
    if type(step) is preprocessing.FunctionTransformer:
        return step.func is None
    return step is None or (isinstance(step, str) and step == "passthrough")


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
    if type(step) is preprocessing.FunctionTransformer:
        return [check_row_wise(where, step)]
    if reason := _what_it_learns(step):
        raise ValueError(f"Cannot certify through {where}: {reason}. {REMEDY}")
    if type(step) in _ENCODERS and isinstance(step.categories, str):
        return [Assumption("categories", where)]
    return []


def _what_it_learns(step: Any) -> str | None:
    kind = type(step)
    if kind in _STATELESS:
        return None
    if kind in _ENCODERS:
        is_fixed = step.min_frequency is None and step.max_categories is None
        reason = "min_frequency and max_categories count the certified rows"
    elif kind is kernels.RBFSampler:
        is_fixed = not isinstance(step.gamma, str)
        reason = "gamma='scale' reads the certified rows, where a number would not"
    elif kind is preprocessing.SplineTransformer:
        is_fixed = not isinstance(step.knots, str)
        reason = "it places its knots on the certified rows, unless knots is an array"
    elif kind is SimpleImputer:
        is_fixed = (
            step.strategy == "constant" and step.keep_empty_features and not step.add_indicator
        )
        reason = (
            "it learns from the certified rows, unless strategy='constant', "
            "keep_empty_features=True and add_indicator=False"
        )
    elif kind is MissingIndicator:
        is_fixed = step.features == "all"
        reason = "it picks its columns from the certified rows, unless features='all'"
    elif kind in _SCALERS:
        is_fixed, reason = False, "with clip=True it is not affine, so it does not cancel"
    else:
        is_fixed, reason = False, "it may have learned from the certified rows"
    return None if is_fixed else reason

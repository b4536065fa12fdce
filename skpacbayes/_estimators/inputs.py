"""Data as users hold it, turned into checked arrays. The caller's objects are never changed."""

import math
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_array, column_or_1d, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.sparsefuncs import min_max_axis
from sklearn.utils.validation import assert_all_finite, validate_data

from skpacbayes._checks import check_number
from skpacbayes._families.classes import Classes
from skpacbayes._families.family import Family
from skpacbayes._families.real import Real
from skpacbayes._features.cells import LARGEST, frame_or_array, named_columns, read_column
from skpacbayes._features.frames import as_frame, column_names, is_frame
from skpacbayes._types import Array, Matrix

_MOST_NAMED = 5


def read_X(
    estimator: BaseEstimator,
    X: Any,
    form: Literal["numbers", "curve", "cells", "as given"],
    *,
    reset: bool,
) -> Any:
    """Record the columns of X (`reset`) or compare them with the fit's, and return X in a `form`.

    - "numbers": a float array or a CSR array.
    - "curve": a dense float64 array, in which a vector is one column.
    - "cells": a frame or an array of any cells, for a `Table`.
    - "as given": for a user's transformer or a vote's members, which say what they can read.
    """
    # A frame's names explain more than its values do; a bare vector has no columns to count.
    if has_names := is_frame(X):
        check_columns(estimator, X, reset=reset)
    if form == "numbers":
        X = numeric_matrix(estimator, X)
    elif form == "curve":
        X = _curve_array(estimator, X, reset=reset)
    elif form == "cells":
        X = frame_or_array(X)
    elif reset:
        X = indexable(X)[0]
    if not has_names and (reset or getattr(X, "ndim", 2) != 1):
        check_columns(estimator, X, reset=reset)
    return X.reshape(len(X), -1) if form == "curve" else X


def check_columns(estimator: BaseEstimator, X: Any, *, reset: bool) -> None:
    """Record the number and the names of the columns, or compare them with those of the fit."""
    fitted = [] if reset else list(getattr(estimator, "feature_names_in_", []))
    given = column_names(X) if is_frame(X) else []
    if fitted and given != fitted and len(given) == len(fitted) and set(given) == set(fitted):
        moved = [(new, old) for new, old in zip(given, fitted, strict=True) if new != old]
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            + "\n".join(f"- {new!r} stands where {old!r} did" for new, old in moved[:10])
        )
    if 0 < len(odd := [name for name in given if not isinstance(name, str)]) < len(given):
        raise TypeError(
            f"Column {odd[0]!r} is not named by a string, and others are. Feature names are only "
            "supported if all are strings: use X.rename(columns=str)."
        )
    validate_data(estimator, X, reset=reset, skip_check_array=True)


def as_table(estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """Return X as a frame or an array of any cells, having recorded or checked its columns."""
    return read_X(estimator, X, "cells", reset=reset)


def numeric_matrix(estimator: BaseEstimator, X: Any, name: str = "X") -> Matrix:
    """Return X as a float array or a CSR array, without a copy if it is one already."""
    has_remedy = getattr(estimator, "features", "no such parameter") is None
    if has_remedy and _holds_dates(X) and (reason := _explain_refusal(X)):
        raise ValueError(reason)
    try:
        floats = [np.float64, np.float32]
        X = check_array(X, accept_sparse="csr", dtype=floats, input_name=name, estimator=estimator)
    except (TypeError, ValueError):
        if has_remedy and (reason := _explain_refusal(X)):
            raise ValueError(reason) from None
        raise
    if sparse.issparse(X):
        X = sparse.csr_array(X)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    _check_range(name, X.data if sparse.issparse(X) else X)
    return X


def check_not_tiny(X: Matrix) -> None:
    """Refuse a column whose variance would underflow, so that it would pass for constant."""
    low, high = min_max_axis(X, axis=0) if sparse.issparse(X) else (X.min(axis=0), X.max(axis=0))
    sizes = np.maximum(-low, high).astype(float)
    if len(tiny := np.flatnonzero((sizes > 0) & (sizes < 1 / LARGEST))):
        raise ValueError(f"Column {tiny[0]} of X stays within ±{1 / LARGEST:g}. Rescale it.")


def responses(estimator: BaseEstimator, y: Any) -> Array:
    """Return y as a float64 vector."""
    try:
        checked = check_array(
            _given(estimator, y), ensure_2d=False, dtype=np.float64, input_name="y"
        )
    except ValueError as error:
        if "could not convert" not in str(error):
            raise
        raise ValueError(
            f"A regressor needs numbers in y: {error}. For labels, use a classifier."
        ) from error
    checked = column_or_1d(checked, warn=True)
    _check_range("y", checked)
    if 0 < np.ptp(checked) < 1 / LARGEST:
        raise ValueError(f"y varies by less than {1 / LARGEST:g}, which is too little. Rescale it.")
    return checked


def labels(estimator: BaseEstimator, y: Any) -> Array:
    """Return y as a vector of class labels."""
    checked = column_or_1d(np.asarray(_given(estimator, y)), warn=True)
    try:
        if checked.dtype == object and (checked != checked).any():  # scikit-learn would not name y
            raise ValueError("Input y contains NaN. Drop the rows that have no label.")
        assert_all_finite(checked, input_name="y")
        check_classification_targets(checked)
    except TypeError as error:
        raise ValueError(f"y has missing labels, or labels of mixed types: {error}") from error
    return checked


def family_of(estimator: Any) -> Family:
    """Return the kind of response of an estimator that has recorded any classes."""
    return Classes(len(estimator.classes_)) if is_classifier(estimator) else Real()


def encode_labels(y: Array) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them."""
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"A classifier needs at least two classes, and y holds {len(classes)} class: "
            f"{classes.tolist()}."
        )
    return classes, codes


def known_labels(classes: Array, y: Array) -> Array:
    """Return each label's position among the classes of the fit."""
    if not len(y):
        return np.empty(0, dtype=int)
    positions = {label: code for code, label in enumerate(classes.tolist())}
    present, inverse = np.unique(y, return_inverse=True)
    if unknown := [label for label in present.tolist() if label not in positions]:
        raise ValueError(f"y holds labels that fit did not see: {unknown[:10]}.")
    return np.array([positions[label] for label in present.tolist()])[inverse]


def sample_weights(sample_weight: Any, y: Array) -> Array:
    """Return one non-negative weight for each row."""
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(len(y), 1.0 if sample_weight is None else sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != y.shape:
        raise ValueError(f"sample_weight has shape {weights.shape}, and y has {len(y)} rows.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; it holds {weights.min():g}.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero, so no row is left to fit.")
    return weights


def class_weight_table(class_weight: Any, classes: Array) -> Array | str | None:
    """Return a weight for each class, or None, or "balanced"."""
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return class_weight
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {class_weight!r}.")
    names = classes.tolist()
    # As in scikit-learn, a class that a fold lacks may be named, if all the others are too.
    if (unknown := set(class_weight) - set(names)) and not set(names) <= set(class_weight):
        raise ValueError(f"class_weight names {sorted(unknown, key=str)}, which are not in y.")
    weights = [class_weight.get(name, 1.0) for name in names]
    return np.array([check_number("class_weight", w, ends="[)") for w in weights])


def stack_parameters(coef: Any, intercept: Any, shape: tuple[int, ...]) -> tuple[Array, bool]:
    """Return (n_sets, n_outputs, n_columns + 1), and whether there was no leading axis.

    `shape` is that of ``coef_``.
    """
    slopes = check_array(coef, ensure_2d=False, allow_nd=True, dtype=float, input_name="coef")
    offsets = check_array(np.ravel(intercept), ensure_2d=False, input_name="intercept")
    n_sets, left_over = divmod(slopes.size, math.prod(shape))
    n_outputs = math.prod(shape[:-1])
    sizes = (1, n_outputs, n_sets * n_outputs)
    if slopes.shape[-1] != shape[-1] or left_over or offsets.size not in sizes:
        raise ValueError(
            f"coef and intercept must have shapes {shape} and {shape[:-1]}, with or without a "
            f"leading axis; got {slopes.shape} and {np.shape(intercept)}."
        )
    parts = slopes.reshape(n_sets, n_outputs, -1), np.resize(offsets, (n_sets, n_outputs, 1))
    return np.concatenate(parts, axis=2), n_sets == 1 and slopes.ndim <= len(shape)


def _given(estimator: BaseEstimator, y: Any) -> Any:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    return y


def _check_range(name: str, values: Array) -> None:
    if values.size and max(-float(values.min()), float(values.max())) > LARGEST:
        raise ValueError(
            f"{name} holds a value beyond ±{LARGEST:g}. Rescale it, or drop that row if the value "
            "stands for a missing one."
        )


def _curve_array(estimator: BaseEstimator, X: Any, *, reset: bool) -> Array:
    X = check_array(X, ensure_2d=False, dtype=np.float64, input_name="X", estimator=estimator)
    if X.ndim == 1 and not reset and estimator.n_features_in_ > 1:
        check_array(X)  # raises scikit-learn's advice on reshaping
    return X.reshape(len(X), -1) if reset else X


def _explain_refusal(X: Any) -> str | None:
    """Name the columns that need ``features="auto"``, or return None if the fault lies elsewhere.

    A column that ``features="auto"`` would refuse as well raises that error here.
    """
    try:
        columns = list(named_columns(X))
    except (TypeError, ValueError):  # not a table at all
        return None
    faults = [fault for name, column in columns if (fault := _fault(name, column))]
    if not faults:
        return None
    more = (
        f", and {len(faults) - _MOST_NAMED} more are like these"
        if len(faults) > _MOST_NAMED
        else ""
    )
    return (
        f"X must hold numbers only, but {', '.join(faults[:_MOST_NAMED])}{more}. Pass "
        'features="auto", which encodes text and dates and fills gaps inside the certificate.'
    )


def _holds_dates(X: Any) -> bool:
    """Say whether X has dates that would pass for counts of ticks, with NaT as -9e18."""
    if (frame := as_frame(X)) is None:
        return isinstance(X, np.ndarray) and X.dtype.kind == "M"
    return any(isinstance(dtype, nw.Date | nw.Datetime) for dtype in frame.schema.dtypes())


def _fault(name: str, column: Any) -> str | None:
    cells = read_column(name, column)
    if cells.kind == "dates":
        return f"column {name!r} holds dates"
    if cells.kind == "text" and not _is_numeric(cells.given):
        return f"column {name!r} holds text"
    if cells.gaps.any():
        return f"column {name!r} holds NaN in {cells.gaps.sum()} of {len(cells.gaps)} rows"
    is_duration = np.asarray(column).dtype.kind == "m"
    return f"column {name!r} holds durations" if is_duration else None


def _is_numeric(text: Any) -> bool:
    try:
        return bool(np.isfinite(text.astype(float)).all())
    except ValueError:
        return False

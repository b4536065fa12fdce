"""Data as users hold it, turned into checked arrays. The caller's objects are never changed."""

import contextlib
import math
from collections.abc import Iterable
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.sparsefuncs import min_max_axis
from sklearn.utils.validation import assert_all_finite, validate_data

from skpacbayes._checks import check_not_a_name, check_number
from skpacbayes._features.cells import (
    LARGEST,
    Cells,
    frame_or_array,
    is_gap,
    named_columns,
    not_numbers,
    read_column,
    some,
)
from skpacbayes._features.frames import (
    as_frame,
    as_series,
    column_names,
    is_frame,
    row_labels,
    unmasked,
    with_columns,
)
from skpacbayes._features.mistyped import check_typed
from skpacbayes._features.spelling import match_key, merge_spellings
from skpacbayes._types import Array, Matrix

_MOST_NAMED = 5
_MOST_CLASSES, _MANY_CLASSES = 1000, 50
_TIME_REMEDY = (
    "Make numbers of them in a unit of your choice: divide a duration, or a date less some first "
    "date, by np.timedelta64(1, 'D') for days, or in polars call .dt.total_seconds()."
)


def read_X(
    estimator: BaseEstimator,
    X: Any,
    form: Literal["numbers", "curve", "numbers and gaps", "cells", "as given"],
    *,
    reset: bool,
) -> Any:
    """Record the columns of X (`reset`) or compare them with the fit's, and return X in a `form`.

    - "numbers": a float array or a CSR array.
    - "curve": a dense float64 array, in which a vector is one column.
    - "numbers and gaps": as given, for models that read numbers and NaN, and so no dates.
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
        for name, column in named_columns(X) if reset else ():
            check_typed(read_column(name, column))
    else:
        X = indexable(unmasked(X))[0] if reset else unmasked(X)
        if form == "numbers and gaps":
            _refuse_odd_columns(X, ("dates", "durations", "text"))
        X = _in_units_of_fit(estimator, X, reset=reset)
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


def numeric_matrix(estimator: BaseEstimator, X: Any, name: str = "X") -> Matrix:
    """Return X as a float array or a CSR array, without a copy if it is one already."""
    X, remedy = unmasked(X), None
    if getattr(estimator, "features", "no such parameter") is None:
        remedy = (
            'Pass features="auto", which encodes text and dates and fills gaps inside the '
            "certificate."
        )
    X = _checked(X, name, remedy, estimator, accept_sparse="csr", dtype=[np.float64, np.float32])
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


def numbers_by_row(name: str, values: Any) -> Array:
    """Return y, weights or the like as finite floats, in the shape that they have."""
    array = _dense(name, values)
    if array.ndim in (1, 2) and array.size and array.dtype.kind not in "fiubc":
        cells = read_column(name, array.ravel())
        if cells.kind in ("dates", "durations"):
            raise ValueError(f"{name} must hold numbers, but holds {cells.kind}. {_TIME_REMEDY}")
        if odd := _words(cells):
            needs = "A regressor needs numbers in y" if name == "y" else f"{name} must hold numbers"
            advice = " For labels, use a classifier." * (name == "y")
            raise not_numbers(f"{needs}, and it holds text", odd, advice)
    _check_no_gaps(name, array, values)
    return check_array(array, ensure_2d=False, dtype=np.float64, input_name=name)


def responses(estimator: BaseEstimator, y: Any) -> Array:
    """Return y as a float64 vector."""
    if fields := getattr(getattr(y, "dtype", None), "names", None):
        raise ValueError(
            f"y is a structured array. For times and events, pass y[{fields[-1]!r}] as y, with "
            f"censored=~y[{fields[0]!r}], under loss='weibull' or 'lognormal'."
        )
    if (numbers := numbers_by_row("y", _given(estimator, y))).shape[1:] == (2,):
        raise ValueError(
            "y should be a 1d array, and it has two columns. For times and events, pass the times "
            "as y, with censored=event == 0. For successes and failures, use loss='binomial', with "
            "successes / trials as y and the trials as sample_weight."
        )
    checked = column_or_1d(numbers, warn=True)
    _check_range("y", checked)
    if 0 < np.ptp(checked) < 1 / LARGEST:
        raise ValueError(f"y varies by less than {1 / LARGEST:g}, which is too little. Rescale it.")
    return checked


def labels(estimator: BaseEstimator, y: Any) -> Array:
    """Return y as a vector of class labels, each class in one spelling.

    That is the commonest one or, once the estimator has its classes, theirs.
    """
    checked = column_or_1d(_dense("y", _given(estimator, y)), warn=True)
    _check_no_gaps("y", checked, y)
    try:
        assert_all_finite(checked, input_name="y")
        if checked.dtype.kind in "OU":
            checked = _in_one_spelling(checked, getattr(estimator, "classes_", None))
        check_classification_targets(checked)
    except TypeError as error:
        raise ValueError(f"y has labels of mixed types: {error}") from error
    return checked


def merged_labels(classifier: Any, y: Any) -> list[str]:
    """Return the labels in y that a fit took for other spellings of its classes."""
    if classifier.classes_.dtype.kind not in "OU":
        return []
    return sorted(map(str, set(np.ravel(_dense("y", y)).tolist()) - set(classifier.classes_)))


def encode_labels(y: Array) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them."""
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"A classifier needs at least two classes, and y holds {len(classes)} class: "
            f"{classes.tolist()}."
        )
    if len(classes) > min(_MOST_CLASSES, max(_MANY_CLASSES, len(y) / 2)):
        raise ValueError(
            f"y holds {len(classes):,} classes in {len(y):,} rows, such as "
            f"{some(classes.tolist())}. A classifier takes at most {_MOST_CLASSES:,}, and needs "
            "several rows of each. If y names the rows, it is the wrong column; if it is a "
            "quantity, use a regressor; and otherwise merge the rare classes."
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
    check_not_a_name("sample_weight", sample_weight)
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(len(y), 1.0 if sample_weight is None else sample_weight)
    weights = numbers_by_row("sample_weight", sample_weight)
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
    spelled = _spelled_as(names, class_weight)
    class_weight = {spelled.get(name, name): weight for name, weight in class_weight.items()}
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
    X = _checked(unmasked(X), "X", None, estimator, ensure_2d=False, dtype=np.float64)
    if X.ndim == 1 and not reset and estimator.n_features_in_ > 1:
        check_array(X)  # raises scikit-learn's advice on reshaping
    return X.reshape(len(X), -1) if reset else X


def _checked(X: Any, name: str, remedy: str | None, estimator: Any, **options: Any) -> Any:
    """Run `check_array`, which would read dates as counts of ticks, and names no column."""
    _refuse_odd_columns(X, ("dates", "durations"), remedy, name)
    try:
        return check_array(X, input_name=name, estimator=estimator, **options)
    except (TypeError, ValueError):
        if name == "X":
            _refuse_odd_columns(X, ("text", "NaN"), remedy)
        raise


def _refuse_odd_columns(
    X: Any, faults: tuple[str, ...], remedy: str | None = None, name: str = "X"
) -> None:
    """If a column has one of these faults, name all that are not plain numbers."""
    if sparse.issparse(X) or ("NaN" not in faults and _is_plain(X)):
        return
    try:
        series = as_series(X)
        is_vector = not is_frame(X) and np.ndim(X) == 1
        vector = np.asarray(X)[:, None] if is_vector and series is None else X
        columns = [("x0", X)] if series is not None else list(named_columns(vector))
    except (TypeError, ValueError):  # not a table at all
        return
    found = {column: fault for column, values in columns if (fault := _fault(column, values))}
    if not any(fault.startswith(faults) for fault in found.values()):
        return
    told = [f"column {column!r} holds {fault}" for column, fault in found.items()]
    more = f", and {len(told) - _MOST_NAMED} more are like these" * (len(told) > _MOST_NAMED)
    has_times = any(fault in ("dates", "durations") for fault in found.values())
    remedy = remedy or (_TIME_REMEDY if has_times else "Convert them, or drop such rows.")
    raise ValueError(
        f"{name} must hold numbers only, but {', '.join(told[:_MOST_NAMED])}{more}. {remedy}"
    ) from None


def _is_plain(X: Any) -> bool:
    """Say whether the types alone show X to hold numbers."""
    if (frame := as_frame(X)) is not None:
        return all(dtype.is_numeric() or dtype == nw.Boolean for dtype in frame.schema.dtypes())
    with contextlib.suppress(ValueError):  # rows of unequal lengths
        return np.asarray(X).dtype.kind in "fiub"
    return False


def _fault(name: str, column: Any) -> str | None:
    cells = read_column(name, column)
    if cells.kind in ("dates", "durations"):
        return cells.kind
    if odd := _words(cells):  # of a category too, whose dates numpy would read as ticks
        is_time = np.asarray(column).dtype.kind in "mM"
        return "dates" if is_time else f"text such as {some(odd[:1])}"
    return f"NaN in {cells.gaps.sum()} of {len(cells.gaps)} rows" if cells.gaps.any() else None


def _words(cells: Cells) -> list[str]:
    """Return the text that is no number."""

    def is_number(text: str) -> bool:
        with contextlib.suppress(ValueError):
            return math.isfinite(float(text))
        return not text or (cells.is_declared and text in ("True", "False"))

    return [] if cells.labels is None else [text for text in cells.labels if not is_number(text)]


def _in_units_of_fit(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Give dates and durations the unit that they had in fit, for a model that counts ticks."""
    if (frame := as_frame(X)) is not None:
        dtypes = frame.schema.dtypes()
        units = {j: d.time_unit for j, d in enumerate(dtypes) if hasattr(d, "time_unit")}
        ticks_only = all(d.is_temporal() or d.is_integer() for d in dtypes)
        has_gaps = ticks_only and any(frame[:, j].null_count() for j in units)
    else:
        is_time = isinstance(X, np.ndarray) and X.dtype.kind in "mM"
        units = {0: np.datetime_data(X.dtype)[0]} if is_time else {}
        has_gaps = is_time and np.isnat(X).any()
    if has_gaps and not get_tags(estimator).input_tags.allow_nan:
        raise ValueError(f"X holds NaT, which would be read as a number. {_TIME_REMEDY}")
    if reset and units:
        estimator._time_units_ = units
    fitted = getattr(estimator, "_time_units_", {})
    if not (changed := {j: fitted[j] for j in units if fitted.get(j, units[j]) != units[j]}):
        return X
    if frame is None:
        return X.astype(f"{X.dtype.kind}8[{changed[0]}]")
    casts = {
        j: nw.Datetime(unit, zoned.time_zone)
        if isinstance(zoned := dtypes[j], nw.Datetime)
        else nw.Duration(unit)
        for j, unit in changed.items()
    }
    return with_columns(X, {j: frame[:, j].cast(dtype).to_native() for j, dtype in casts.items()})


def _dense(name: str, values: Any) -> Array:
    check_not_a_name(name, values)
    if sparse.issparse(values):
        raise TypeError(f"{name} must be dense. Pass {name}.toarray().")
    return np.asarray(unmasked(values))


def _check_no_gaps(name: str, array: Array, given: Any) -> None:
    """Name the rows in which a value is missing. `array` was made from `given`."""
    if array.dtype.kind in "OU":
        cells = array.ravel().tolist()
        words = {cell for cell in cells if isinstance(cell, str)}
        blanks = {word for word in words if not match_key(word)}
        gaps = np.array([c in blanks if isinstance(c, str) else is_gap(c) for c in cells])
    else:
        gaps = array != array
    if array.ndim and len(rows := np.unique(np.nonzero(gaps.reshape(array.shape))[0])):
        index, shown = row_labels(given), rows[:_MOST_NAMED].tolist()
        known = [str(index[row]) for row in shown]
        also = f" (labelled {', '.join(known)})" * (known != list(map(str, shown)))
        raise ValueError(
            f"Input {name} contains NaN or another missing value in {len(rows):,} of "
            f"{len(array):,} rows, at positions {', '.join(map(str, shown))}"
            f"{also}{' and so on' * (len(rows) > _MOST_NAMED)}. Drop those rows from X and {name}."
        )


def _in_one_spelling(y: Array, classes: Array | None) -> Array:
    cells = y.tolist()
    if classes is None:
        usual = merge_spellings(cells)
    else:
        usual = _spelled_as(np.ravel(classes).tolist(), set(cells))
    return np.array([usual.get(c, c) for c in cells], dtype=y.dtype.kind) if usual else y


def _spelled_as(classes: list[Any], texts: Iterable[Any]) -> dict[str, str]:
    """Map each text that is another spelling of a class to that class."""
    by_key = {match_key(name): name for name in classes if isinstance(name, str)}
    others = [text for text in texts if isinstance(text, str) and text not in classes]
    return {text: by_key[match_key(text)] for text in others if match_key(text) in by_key}

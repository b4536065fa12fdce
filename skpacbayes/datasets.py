"""Corrupt a data set in known ways, to see what an estimator withstands."""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.utils import (
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.multiclass import type_of_target

from skpacbayes._checks import check_choice, check_number
from skpacbayes._features.cells import named_columns, read_columns
from skpacbayes._features.frames import as_series, is_frame, take_rows, with_columns
from skpacbayes._types import Array

__all__ = ["contaminate"]

_CELL_KINDS = ("cells", "units")
_RESPONSE_KINDS = ("response", "leverage", "heavy_tails", *_CELL_KINDS)
_LABEL_KINDS = ("flip", "far", *_CELL_KINDS)
_MANY_VALUES = 10
_POUNDS = 2.20462  # in a kilogram


def contaminate(
    X: Any,
    y: Any,
    *,
    kind: str = "response",
    fraction: float = 0.1,
    df: float = 1.5,
    random_state: Any = None,
) -> tuple[Any, Any, Array]:
    """Return copies of X and y in which some rows, picked at random, are corrupted.

    Below, m and s are a column's mean and standard deviation before the corruption. They come from
    all the rows given, so the rows returned are not exactly independent.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_columns)
        "leverage" and "far" need it dense and numeric. "cells" and "units" need it dense, and leave
        text, dates and gaps alone.
    y : array-like of shape (n_rows,)
    kind : str, default="response"
        For regression:

        - "response": ``y += s * U(10, 30)``.
        - "leverage": ``x_j = m_j + s_j * (5 * sign(corr(x_j, y)) + N(0, 1))`` and
          ``y = m + s * (-10 + N(0, 1))``.
        - "heavy_tails": ``y += s * t(df)``, with Student's t.

        For classification:

        - "flip": the label becomes one of the other classes, each as likely.
        - "far": the label is flipped, and x moves to 10 times its distance from the mean.

        For either, in the columns of X that hold over ten distinct numbers:

        - "cells": a cell is multiplied by 10, 100 or 0.1, or set to -999 or 0, each as likely.
        - "units": one column is multiplied by 2.20462, as pounds are among kilograms. It is the
          one whose ranks correlate most with y's.
    fraction : float in [0, 1], default=0.1
        ``round(fraction * n_rows)`` rows are corrupted. With "cells", so many of each of those
        columns' cells are, in rows that are picked anew for each column.
    df : float, default=1.5
        The degrees of freedom of "heavy_tails". Up to 2, the noise has no variance.
    random_state : int, RandomState or None, default=None
        With one seed, the rows picked at a smaller `fraction` are among those at a larger one.

    Returns
    -------
    X, y : array-like
        DataFrames and Series stay so, with their names and index. Numbers that a kind moves
        become floats.
    mask : bool ndarray of shape (n_rows,)
        The corrupted rows.

    Examples
    --------
    >>> X, y = np.arange(20.0).reshape(10, 2), np.arange(10.0)
    >>> X_bad, y_bad, mask = contaminate(X, y, fraction=0.2, random_state=0)
    >>> int(mask.sum()), bool(np.all((y_bad != y) == mask))
    (2, True)
    """
    check_choice("kind", kind, dict.fromkeys(_RESPONSE_KINDS + _LABEL_KINDS))
    fraction, df = check_number("fraction", fraction, 0, 1, ends="[]"), check_number("df", df)
    targets = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
    check_consistent_length(X, targets)
    rng = check_random_state(random_state)
    mask = rng.permutation(len(targets)) < round(fraction * len(targets))
    n_bad = int(mask.sum())

    if kind in _CELL_KINDS:
        X, mask = _spoil_cells(X, targets, mask, kind, rng)
        return X, _copy(y), mask

    if kind in _LABEL_KINDS:
        y = _flip(y, targets, mask, rng)
        if kind == "flip":
            return _copy(X), y, mask
        values = _numbers("X", X, kind)
        center = values.mean(axis=0)
        values[mask] = center + 10 * (values[mask] - center)
        return _like(X, values), y, mask

    response = _numbers("y", targets[:, None], kind)[:, 0]
    mean, sd = response.mean(), response.std()
    if kind != "leverage":
        noise = rng.uniform(10, 30, n_bad) if kind == "response" else rng.standard_t(df, n_bad)
        response[mask] += sd * noise
        return _copy(X), _like(y, response), mask
    values = _numbers("X", X, kind)
    center, spread = values.mean(axis=0), values.std(axis=0)
    direction = np.sign((response - mean) @ (values - center))
    values[mask] = center + spread * (5 * direction + rng.normal(size=(n_bad, len(center))))
    response[mask] = mean + sd * (-10 + rng.normal(size=n_bad))
    return _like(X, values), _like(y, response), mask


def _spoil_cells(
    X: Any, y: Array, mask: Array, kind: str, rng: np.random.RandomState
) -> tuple[Any, Array]:
    """Return the spoiled X, and the rows in which a cell has changed."""
    if sparse.issparse(X):
        raise ValueError(f"kind={kind!r} needs a dense X.")
    columns = {
        j: cells.values
        for j, cells in enumerate(read_columns(X))
        if cells.kind == "numbers" and len(np.unique(cells.given)) > _MANY_VALUES
    }
    if not columns:
        raise ValueError(f"kind={kind!r} needs a column of over {_MANY_VALUES} distinct numbers.")
    spoiled = {}
    if kind == "units":
        ranks = np.unique(y, return_inverse=True)[1]
        links = [spearmanr(v, ranks, nan_policy="omit").statistic for v in columns.values()]
        j = list(columns)[np.abs(links).argmax()]
        spoiled[j] = np.where(mask, _POUNDS * columns[j], columns[j])
    else:
        for j, v in columns.items():
            wrong = np.choose(rng.randint(5, size=len(v)), [10 * v, 100 * v, v / 10, -999, 0])
            spoiled[j] = np.where((rng.permutation(len(v)) < mask.sum()) & ~np.isnan(v), wrong, v)
    is_changed = np.any([np.abs(v - columns[j]) > 0 for j, v in spoiled.items()], axis=0)
    return with_columns(X, spoiled), is_changed


def _flip(y: Any, labels: Array, mask: Array, rng: np.random.RandomState) -> Any:
    classes, examples, codes = np.unique(labels, return_index=True, return_inverse=True)
    if len(classes) < 2 or type_of_target(labels) == "continuous":
        raise ValueError(
            f"Flipping needs labels of at least two classes, and y is {type_of_target(labels)} "
            f"with {len(classes)} distinct values. For regression, use a kind in {_RESPONSE_KINDS}."
        )
    # A bad row takes its label from a row of another class, which keeps y's own dtype.
    source = np.arange(len(labels))
    shifts = rng.randint(1, len(classes), size=mask.sum())
    source[mask] = examples[(codes[mask] + shifts) % len(classes)]
    column = next(named_columns(y))[1] if is_frame(y) else y
    if as_series(column) is not None:
        return with_columns(y, {0: take_rows(column, source)})
    return take_rows(y, source) if hasattr(y, "shape") else labels[source]


def _numbers(name: str, values: Any, kind: str) -> Array:
    try:
        return check_array(values, dtype=float, order="C", copy=True, input_name=name)
    except (TypeError, ValueError) as error:
        raise ValueError(f"kind={kind!r} needs dense, finite numbers in {name}: {error}") from error


def _copy(X: Any) -> Any:
    return copy.deepcopy(X) if hasattr(X, "shape") else np.array(X)


def _like(given: Any, values: Array) -> Any:
    """Return `values` in the container of `given`: a frame, a series or an array."""
    if is_frame(given) or as_series(given) is not None:
        return with_columns(given, dict(enumerate(values.reshape(len(values), -1).T)))
    return values.reshape(np.shape(given))

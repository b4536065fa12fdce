"""A user's transformer, fitted on the anchor rows so that the certificate covers it."""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, check_consistent_length

from skpacbayes._estimators.inputs import numeric_matrix
from skpacbayes._types import Array, Matrix

OUTPUT = "the output of features"
_N_PROBED = 7


def seeded_clone(template: BaseEstimator, rng: np.random.Generator) -> Any:
    """Return a clone in which every `random_state` left at None has a seed from `rng`."""
    fresh = clone(template)
    unseeded = [
        name
        for name, value in fresh.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    fresh.set_params(**{name: int(rng.integers(2**31)) for name in unseeded})
    return fresh  # a FrozenEstimator's set_params returns None


def holds_frozen(step: Any) -> bool:
    """Return whether any part of `step`, at any depth, keeps a fit that was made elsewhere."""
    parts = step.get_params(deep=True).values() if hasattr(step, "get_params") else ()
    return any(isinstance(part, FrozenEstimator) for part in (step, *parts))


def through(transformer: Any, X: Any) -> Any:
    """Transform a copy, because a step with copy=False writes to its input."""
    return transformer.transform(copy.deepcopy(X))


def fit_features(
    estimator: Any, X: Any, y: Array, anchor_rows: Array, rng: np.random.Generator
) -> tuple[Any, Matrix]:
    """Return the estimator's transformer, fitted, and all of X through it."""
    template = estimator.features
    if not all(hasattr(template, method) for method in ("fit", "transform", "get_params")):
        raise ValueError(f"features must be a scikit-learn transformer or None; got {template!r}.")
    transformer = seeded_clone(template, rng)
    transformer.fit(_safe_indexing(X, anchor_rows), y[anchor_rows])
    try:
        output = through(transformer, X)
    except ValueError as error:
        raise ValueError(
            f"features was fitted on the {len(anchor_rows)} anchor rows, and failed on the others: "
            f"{error}\nIf the anchor rows lack a category, declare categories= on the encoder, or "
            "set its handle_unknown."
        ) from error
    matrix = numeric_matrix(estimator, output, OUTPUT)
    check_consistent_length(matrix, y)

    # A transformer that looks at its whole batch would carry certified rows into the anchor.
    few = anchor_rows[:_N_PROBED]
    alone = numeric_matrix(estimator, transformer.transform(_safe_indexing(X, few)), OUTPUT)
    if alone.shape != matrix[few].shape or not _agree(alone, matrix[few]):
        raise ValueError(
            f"features={template!r} gives a row a result that is random or depends on the other "
            "rows in its batch, so the model would not be a function of one row. Use a "
            "transformer that learns in fit, such as StandardScaler."
        )
    return transformer, matrix


def _agree(first: Matrix, second: Matrix) -> bool:
    """Compare column by column, allowing for products rounded in float32."""
    first, second = sparse.csr_array(first), sparse.csr_array(second)
    gaps, sizes = (abs(matrix).max(axis=0).toarray() for matrix in (first - second, second))
    return bool(np.all(gaps <= 1e-3 * sizes + 1e-4 * min(sizes.max(), 1.0)))

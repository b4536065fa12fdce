"""A user's transformer, fitted on the anchor rows so that the certificate covers it."""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_consistent_length

from skpacbayes._estimators.inputs import numeric_matrix
from skpacbayes._estimators.parts import parameters, walk
from skpacbayes._features.frames import take_rows
from skpacbayes._types import Array, Matrix

OUTPUT = "the output of features"
_N_PROBED = 7


def seeded_clone(template: BaseEstimator, rng: np.random.Generator) -> Any:
    """Return a clone in which every `random_state` left at None has a seed from `rng`."""
    fresh = clone(template)
    for _, part in walk(fresh, parameters):
        if dict(parameters(part)).get("random_state", 0) is None:
            part.set_params(random_state=int(rng.integers(2**31)))
        elif hasattr(part, "get_n_splits") and getattr(part, "random_state", 0) is None:
            part.random_state = int(rng.integers(2**31))  # a splitter, which clone has copied
    return fresh


def through(transformer: Any, X: Any) -> Any:
    """Transform a copy, because a step with copy=False writes to its input."""
    return transformer.transform(copy.deepcopy(X))


def fit_features(
    estimator: Any, X: Any, y: Array, anchor_rows: Array, rng: np.random.Generator
) -> tuple[Any, Matrix]:
    """Return the estimator's transformer, fitted, and the rows to train on.

    The certified rows go through `transform`, as new rows will. The anchor rows keep the output of
    `fit_transform`, in which a target encoder hides each row's own label from it.
    """
    template = estimator.features
    if not all(hasattr(template, method) for method in ("fit", "transform", "get_params")):
        raise ValueError(
            "features must be 'auto', 'flexible', a scikit-learn transformer or None; got "
            f"{template!r}."
        )
    transformer = seeded_clone(template, rng)
    anchor = take_rows(X, anchor_rows)
    if hasattr(transformer, "fit_transform"):
        learned = transformer.fit_transform(anchor, y[anchor_rows])
    else:
        transformer.fit(anchor, y[anchor_rows])
        learned = transformer.transform(take_rows(X, anchor_rows))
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
    for rows in (anchor_rows[:_N_PROBED], anchor_rows):
        alone = numeric_matrix(estimator, transformer.transform(take_rows(X, rows)), OUTPUT)
        if not _agree(alone, matrix[rows]):
            raise ValueError(
                f"features={template!r} gives a row a result that is random or depends on the "
                "other rows in its batch, so the model would not be a function of one row. Use a "
                "transformer that learns in fit, such as StandardScaler."
            )
    learned = numeric_matrix(estimator, learned, OUTPUT)
    if _agree(learned, alone):
        return transformer, matrix
    return transformer, with_rows(matrix, anchor_rows, learned)


def with_rows(matrix: Any, rows: Array, values: Any) -> Matrix:
    """Return a copy of `matrix` in which `values` stand at `rows`."""
    order = np.arange(matrix.shape[0])
    order[rows] = matrix.shape[0] + np.arange(len(rows))
    if sparse.issparse(matrix):
        return sparse.vstack([matrix, sparse.csr_array(values)], format="csr")[order]
    return np.vstack([matrix, values])[order]


def _agree(first: Matrix, second: Matrix) -> bool:
    """Compare column by column, allowing for products rounded in float32."""
    if first.shape != second.shape:
        return False
    if sparse.issparse(first) or sparse.issparse(second):
        first, second = sparse.csr_array(first), sparse.csr_array(second)
    largest = (abs(matrix).max(axis=0) for matrix in (first - second, second))
    gaps, sizes = (each.toarray() if sparse.issparse(each) else each for each in largest)
    return bool(np.all(gaps <= 1e-3 * sizes + 1e-4 * min(sizes.max(), 1.0)))

"""A user's transformer, fitted on the anchor rows so that the certificate covers it."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing

from skpacbayes._types import Array


def seeded_clone(template: BaseEstimator, rng: np.random.Generator) -> Any:
    """Return a clone in which every `random_state` left at None has a seed from `rng`."""
    fresh = clone(template)
    unseeded = [
        name
        for name, value in fresh.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return fresh.set_params(**{name: int(rng.integers(2**31)) for name in unseeded})


def fit_features(
    template: Any, X: Any, y: Array, anchor_rows: Array, rng: np.random.Generator
) -> tuple[Any, Any]:
    """Return the fitted transformer, and all of X through it."""
    if not all(hasattr(template, method) for method in ("fit", "transform", "get_params")):
        raise ValueError(f"features must be a scikit-learn transformer or None; got {template!r}.")
    transformer = seeded_clone(template, rng)
    transformer.fit(_safe_indexing(X, anchor_rows), y[anchor_rows])
    try:
        return transformer, transformer.transform(X)
    except ValueError as error:
        raise ValueError(
            f"features was fitted on the {len(anchor_rows)} anchor rows, and failed on the others: "
            f"{error}\nIf the anchor rows lack a category, declare categories= on the encoder, or "
            "set its handle_unknown."
        ) from error

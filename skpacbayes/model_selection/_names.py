"""The names of a linear estimator's coefficients, when earlier steps gave it a bare array."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.preprocessing import FunctionTransformer

from skpacbayes._estimators.reports import feature_names
from skpacbayes._features.table import Table
from skpacbayes.model_selection._steps import is_identity
from skpacbayes.model_selection._unwrap import Chain


def coefficient_names(chain: Chain) -> list[str]:
    """Return a name for each column of ``coef_``."""
    estimator, names = chain.estimator, None
    own = feature_names(estimator)
    if hasattr(estimator, "feature_names_in_"):
        return own
    for _, step in chain.steps:
        names = _through(step, names)
    if names is not None and estimator.features_ is not None:
        names = _through(estimator.features_, names)
    return own if names is None or len(names) != len(own) else [str(name) for name in names]


def _through(step: Any, names: Any) -> Any:
    """Return the names of a step's output, or None if it does not tell."""
    names = getattr(step, "feature_names_in_", names)
    if is_identity(step):
        return names
    if isinstance(step, Table):
        pairs = zip(step.encoders, names, strict=True)
        step = replace(step, encoders=tuple(replace(each, name=name) for each, name in pairs))
    if hasattr(step, "steps"):  # a Pipeline gives up at the first step that has no names
        for _, part in step.steps:
            names = _through(part, names)
        return names
    try:
        return step.get_feature_names_out(names)
    except AttributeError:
        is_by_cell = type(step) is FunctionTransformer and isinstance(step.func, np.ufunc)
        if is_by_cell and names is not None:
            return [f"{step.func.__name__}({name})" for name in names]
        return None

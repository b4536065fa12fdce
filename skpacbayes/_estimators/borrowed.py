"""The parts of an estimator that fitting on the anchor rows does not make afresh."""

from dataclasses import replace
from types import ModuleType
from typing import Any

from scipy.spatial import cKDTree
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import BallTree, KDTree
from sklearn.preprocessing import FunctionTransformer

from skpacbayes._core.assumptions import Assumption
from skpacbayes._core.evidence import Evidence
from skpacbayes._estimators.parts import is_estimator, parameters, walk
from skpacbayes._estimators.references import reachable
from skpacbayes._features.table import Table


def describe(name: str, step: Any) -> str:
    return f"step {name!r} ({type(step).__name__})"


def anchored_parts(estimator: Any) -> list[tuple[str, Any]]:
    """Return the user's objects that the fit gave the anchor rows: features, or members."""
    members = enumerate(getattr(estimator, "estimators_", ()))
    parts = [(f"estimators[{position}]", member) for position, member in members]
    features = getattr(estimator, "features_", None)
    return (
        parts
        if features is None or isinstance(features, Table)
        else [*parts, ("features", features)]
    )


def fitted_elsewhere(name: str, part: Any) -> list[str]:
    """Name the models that are still fitted in a clone of `part`, and so learned from other fits.

    This finds the models that exist. It cannot find bare numbers that were computed from the
    rows, or a model that a function loads or fits anew at each call.
    """
    reached = reachable(clone(part), name)
    found = [(path, value) for path, value in reached if _is_fitted_model(value)]
    # A forest's trees come before it, and it speaks for them.
    return [
        f"the {type(value).__name__} in {path!r}"
        for position, (path, value) in enumerate(found)
        if not any(f"{path}__".startswith(f"{outer}__") for outer, _ in found[position + 1 :])
    ]


def with_borrowed(evidence: Evidence, estimator: Any) -> Evidence:
    """Add what the certificate must take the user's word for."""
    added = []
    if isinstance(table := getattr(estimator, "features_", None), Table):
        added.append(Assumption("new_levels" if table.has_levels else "new_gaps"))
    for name, part in anchored_parts(estimator):
        added += [Assumption("fitted_elsewhere", model) for model in fitted_elsewhere(name, part)]
        added += [
            Assumption("row_wise", describe(path, step))
            for path, step in walk(part, parameters, name)
            if isinstance(step, FunctionTransformer) and step.func is not None
        ]
        if name == "features":
            added.append(Assumption("features"))
    return replace(evidence, assumptions=(*evidence.assumptions, *added))


def _is_fitted_model(value: Any) -> bool:
    if isinstance(value, type | ModuleType):
        return False
    if isinstance(value, FrozenEstimator | BallTree | KDTree | cKDTree):
        return True
    if is_estimator(value):
        return any(key[-1] == "_" and key[0] != "_" for key in getattr(value, "__dict__", ()))
    # Another library's model has no mark of being fitted, and cloning never resets it.
    return hasattr(type(value), "predict")

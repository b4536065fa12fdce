"""The parts of an estimator that fitting on the anchor rows does not make afresh."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer

from skpacbayes._core.measurement import Assumption, Measurement
from skpacbayes._estimators.parts import is_estimator, stored_parameters, walk
from skpacbayes._estimators.references import fitted_models
from skpacbayes._features.table import Table


def describe(name: str, step: Any) -> str:
    return f"step {name!r} ({type(step).__name__})"


def anchored_parts(estimator: Any) -> list[tuple[str, Any]]:
    """Return the user's objects that the fit gave the anchor rows: features, or members."""
    members = enumerate(getattr(estimator, "estimators_", ()))
    parts = [(f"estimators[{position}]", member) for position, member in members]
    features = getattr(estimator, "features_", None)
    is_users = features is not None and not isinstance(features, Table)
    return [*parts, ("features", features)] if is_users else parts


def find_borrowed(estimator: Any, unfit: Callable[[Any], Any] = clone) -> tuple[Assumption, ...]:
    """Return what a certificate must take the user's word for. `fit` keeps it as `_borrowed_`.

    A model that is still fitted in a clone has learned from another fit. That is asked at fit,
    while the user's functions read what the fit read, and while scikit-learn can clone the parts.
    """
    found = []
    for name, part in anchored_parts(estimator):
        found += [Assumption("fitted_elsewhere", each) for each in fitted_models(unfit(part), name)]
        found += [
            Assumption("row_wise", describe(path, step))
            for path, step in walk(part, stored_parameters, name)
            if isinstance(step, FunctionTransformer) and step.func is not None
        ]
        if name == "features":
            found.append(Assumption("features"))
    return tuple(found)


def borrowed(estimator: Any) -> tuple[Assumption, ...]:
    """Return what the fit found, or look now if it was stored without that record."""
    recorded = estimator._borrowed_
    return find_borrowed(estimator, _kept_by_clone) if recorded is None else recorded


def with_borrowed(measurement: Measurement, estimator: Any) -> Measurement:
    return replace(
        measurement,
        assumptions=(*measurement.assumptions, *estimator._scope_, *borrowed(estimator)),
    )


def _kept_by_clone(part: Any) -> dict[str, Any]:
    """Return the classes and the values that a clone would be made of, without making one."""
    kept: dict[str, list[Any]] = {}
    for path, value in walk(part, stored_parameters):
        if is_estimator(value) and not isinstance(value, FrozenEstimator):
            value = type(value)
        if not isinstance(value, dict | list | tuple | set | frozenset):
            kept.setdefault(path, []).append(value)
    return kept

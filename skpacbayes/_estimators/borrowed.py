"""The parts of an estimator that fitting on the anchor rows does not make afresh.

They include the fitted models that a step holds or that its code names, found without running it.
The search can refute, not prove. It misses numbers that were computed from the rows, a model that
a function loads or fits at each call, and one inside a compiled container, such as a data frame or
a cache. So a certificate that rests on a user's code always states that assumption too.
"""

import inspect
import sys
from collections.abc import Callable, Sized
from contextlib import suppress
from dataclasses import replace
from logging import Logger
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from scipy.spatial import cKDTree
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import BallTree, KDTree
from sklearn.preprocessing import FunctionTransformer

from skpacbayes._core.measurement import Assumption, Measurement
from skpacbayes._estimators.parts import Parts, is_estimator, stored_parameters, walk
from skpacbayes._features.table import Table

# Their code names no model of a user's, and reading it would lead through the whole interpreter.
_LIBRARIES = {
    *sys.stdlib_module_names,
    *("joblib", "numpy", "pandas", "polars", "scipy", "sklearn", "skpacbayes", "skrub"),
}
# All but the first lead to whole classes, or to the whole interpreter.
_CLOSED = (FrozenEstimator, CodeType, Logger, MemberDescriptorType, ModuleType)
_READS_ANY_NAME = {"__dict__", "asdict", "attrgetter", "getattr", "methodcaller", "vars"}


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


def fitted_models(root: Any, name: str) -> list[str]:
    """Name the fitted models that `root`, which is called `name`, can reach."""
    found = [(path, value) for path, value in _reachable(root, name) if _is_fitted_model(value)]
    # A forest's trees come before it, and it speaks for them.
    return [
        f"the {type(value).__name__} in {path!r}"
        for position, (path, value) in enumerate(found)
        if not any(f"{path}__".startswith(f"{outer}__") for outer, _ in found[position + 1 :])
    ]


def _is_fitted_model(value: Any) -> bool:
    if isinstance(value, type | ModuleType):
        return False
    if isinstance(value, FrozenEstimator | BallTree | KDTree | cKDTree):
        return True
    if is_estimator(value):
        return any(key[-1] == "_" and key[0] != "_" for key in getattr(value, "__dict__", ()))
    # Another library's model has no mark of being fitted, and cloning never resets it.
    return hasattr(type(value), "predict")


def _reachable(root: Any, name: str) -> list[tuple[str, Any]]:
    """Return what `root` can reach, as `walk` gives it.

    An object of the user's own class may hold a whole experiment, so only the attributes that
    reachable code names are followed. Those may hold more code, so the walk repeats.
    """
    # A library may call any method of a parameter, and Python calls these without naming them.
    given = {id(value): value for _, value in walk(root, stored_parameters)}
    names = {"__call__", "__enter__", "__getattr__", "__getattribute__", "__getitem__", "__iter__"}

    def inside(value: Any) -> Parts:
        if isinstance(value, _CLOSED):
            return ()
        if isinstance(value, FunctionType):
            return [("", part) for part in _captured(value)]
        if isinstance(value, BuiltinMethodType):
            return [("", value.__self__)]
        if isinstance(value, type):
            return [("", part) for _, part in _class_attributes(value)]
        if id(value) in given or names & _READS_ANY_NAME or not _is_namespace(value):
            return [*_attributes(value), ("", type(value))]
        held = (*_attributes(value), *_class_attributes(type(value)))
        return [(key, part) for key, part in held if key in names]

    while True:
        reached = list(walk(root, inside, name))
        used = {word for _, value in reached for code in _codes(value) for word in code.co_names}
        if used <= names:
            return reached
        names |= used


def _is_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _is_namespace(value: Any) -> bool:
    is_own = isinstance(value, SimpleNamespace) or not _is_library(type(value).__module__)
    return is_own and not is_estimator(value) and not isinstance(value, Sized)


def _attributes(value: Any) -> Parts:
    """Return an object's dict and its slots, in which a partial or a method keeps its parts."""
    held = dict(getattr(value, "__dict__", {}))
    for base in type(value).__mro__:
        slots = (key for key, part in vars(base).items() if isinstance(part, MemberDescriptorType))
        held |= {key: getattr(value, key, None) for key in slots if key != "__dict__"}
    return [("" if str(key).startswith("__") else key, part) for key, part in held.items()]


def _class_attributes(kind: type) -> Parts:
    own = [base for base in kind.__mro__ if not _is_library(base.__module__)]
    return [item for base in own for item in vars(base).items()]


def _codes(value: Any) -> list[CodeType]:
    """Return the code of a user's function, and of the functions defined in it."""
    if not isinstance(value, FunctionType) or _is_library(value.__globals__.get("__name__")):
        return []
    codes = [value.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return codes


def _captured(function: FunctionType) -> list[Any]:
    """Return a function's defaults, its closure, its globals, and what it names in modules."""
    codes = _codes(function)
    found: list[Any] = [function.__defaults__, function.__kwdefaults__, vars(function)]
    with suppress(ValueError):  # a variable of its closure has no value
        variables = inspect.getclosurevars(function)
        found += [*variables.nonlocals.values(), *(variables.globals.values() if codes else ())]
    # That call sees neither the globals of an inner function, nor an import.
    found += [function.__globals__.get(name) for code in codes[1:] for name in code.co_names]
    names = dict.fromkeys(name for code in codes for name in code.co_names)
    found += [sys.modules.get(name) for name in names]
    opened: set[ModuleType] = set()
    for value in found:
        if isinstance(value, ModuleType) and not (value in opened or _is_library(value.__name__)):
            opened.add(value)
            found += [vars(value).get(name) for name in names]
    return found

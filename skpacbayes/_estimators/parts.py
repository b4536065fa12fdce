"""What an estimator is made of. `get_params(deep=True)` opens neither a list nor a grid."""

import dis
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

Parts = Iterable[tuple[str, Any]]

_PLAIN = (str, bytes, int, float, np.generic, type(None))
# Their code names no model of a user's, and reading it would lead through the whole interpreter.
_LIBRARIES = {
    *sys.stdlib_module_names,
    *("joblib", "numpy", "pandas", "polars", "scipy", "sklearn", "skpacbayes", "skrub"),
}
_FITTED_IN_PLACE = ("steps", "transformer_list")


def walk(root: Any, inside: Callable[[Any], Parts], name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each object once, with its path, after all that it holds.

    Containers are always opened. `inside` opens the rest: `parameters`, `fits` or `references`.
    """
    seen: dict[int, Any] = {}  # holding the objects keeps their ids from being reused

    def visit(path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, _PLAIN) or id(value) in seen:
            return
        seen[id(value)] = value
        for key, part in (*_items(value), *inside(value)):
            yield from visit(f"{path}__{key}" if path and key else path or key, part)
        yield path, value

    return visit(name, root)


def is_estimator(value: Any) -> bool:
    return hasattr(type(value), "get_params")


def parameters(value: Any) -> Parts:
    """Open what `clone` makes afresh."""
    if not is_estimator(value) or isinstance(value, FrozenEstimator):
        return ()
    return value.get_params(deep=False).items()


def fits(value: Any) -> Parts:
    """Open what `fit` made, and not the templates that it was made from."""
    held = getattr(value, "__dict__", {}) if is_estimator(value) else {}
    return [("", part) for key, part in held.items() if key[-1] == "_" or key in _FITTED_IN_PLACE]


def references(value: Any) -> Parts:
    """Open all that an object's code can reach by name."""
    if isinstance(value, MethodType):
        return [("", value.__self__), ("", value.__func__)]
    if isinstance(value, functools.partial):
        return [("", value.func), ("", value.args), ("", value.keywords)]
    if isinstance(value, FunctionType):
        return [("", part) for part in _captured(value)]
    if isinstance(value, staticmethod | classmethod):
        return [("", value.__func__)]
    if isinstance(value, property):
        return [("", value.fget)]
    if isinstance(value, type):
        own = [base for base in value.__mro__ if not _is_library(base.__module__)]
        return [("", part) for base in own for part in vars(base).values()]
    if isinstance(value, FrozenEstimator | ModuleType):
        return ()
    is_open = is_estimator(value) or callable(value) or isinstance(value, SimpleNamespace)
    if not is_open and _is_library(type(value).__module__):
        return ()
    return [*getattr(value, "__dict__", {}).items(), ("", type(value))]


def _items(value: Any) -> Parts:
    if isinstance(value, Mapping):
        return [(str(key), part) for key, part in value.items() if not isinstance(part, _PLAIN)]
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.ravel().tolist()
    if not isinstance(value, list | tuple | set | frozenset):
        return ()
    is_named = isinstance(value, tuple) and len(value) > 1 and isinstance(value[0], str)
    key = next(iter(value)) if is_named else ""
    return [(key, part) for part in value if not isinstance(part, _PLAIN)]


def _is_library(module: Any) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _captured(function: FunctionType) -> Iterator[Any]:
    """Yield a function's defaults, the contents of its closure, and the globals that it reads."""
    yield from (function.__defaults__, function.__kwdefaults__, vars(function))
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # a variable that has no value yet
            continue
    if _is_library(function.__globals__.get("__name__")):
        return
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for instruction in dis.get_instructions(code):
            if instruction.opname == "LOAD_GLOBAL":
                yield (found := function.__globals__.get(instruction.argval))
                if isinstance(found, ModuleType) and not _is_library(found.__name__):
                    yield [vars(found).get(name) for name in code.co_names]

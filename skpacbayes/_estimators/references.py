"""The objects that a step's code can reach, found without running it."""

import dis
import gc
import sys
from collections.abc import Iterator, Sized
from importlib.util import resolve_name
from io import IOBase
from logging import Logger
from types import (
    CodeType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from sklearn.frozen import FrozenEstimator

from skpacbayes._estimators.parts import Parts, is_estimator, parameters, walk

# Their code names no model of a user's, and reading it would lead through the whole interpreter.
_LIBRARIES = {
    *sys.stdlib_module_names,
    *("joblib", "numpy", "pandas", "polars", "scipy", "sklearn", "skpacbayes", "skrub"),
}
# All but the first lead to the whole interpreter too.
_CLOSED = (FrozenEstimator, CodeType, FrameType, IOBase, Logger, ModuleType)
_CALLED_UNNAMED = {
    "__call__",
    "__enter__",
    "__getattr__",
    "__getattribute__",
    "__getitem__",
    "__iter__",
}
_READS_ANY_NAME = {"__dict__", "asdict", "attrgetter", "getattr", "methodcaller", "vars"}


def reachable(root: Any, name: str) -> list[tuple[str, Any]]:
    """Return what `root` can reach, as `walk` gives it.

    An object of the user's own class may hold a whole experiment, so only the attributes that
    reachable code names are followed. Those may hold more code, so the walk repeats.
    """
    # A library may call any method of a parameter.
    given = {id(value): value for _, value in walk(root, parameters)}
    names = set(_CALLED_UNNAMED)

    def inside(value: Any) -> Parts:
        if isinstance(value, _CLOSED):
            return ()
        if isinstance(value, FunctionType):
            return [("", part) for part in _captured(value)]
        if isinstance(value, type):
            return [("", part) for _, part in _class_attributes(value)]
        held = list(getattr(value, "__dict__", {}).items())
        if id(value) in given or names & _READS_ANY_NAME or not _is_namespace(value):
            return [*held, *(("", part) for part in gc.get_referents(value)), ("", type(value))]
        return [
            (key, getattr(value, key, None) if isinstance(part, MemberDescriptorType) else part)
            for key, part in (*held, *_class_attributes(type(value)))
            if key in names
        ]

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
    found = [function.__defaults__, function.__kwdefaults__, vars(function)]
    for cell in function.__closure__ or ():
        try:
            found.append(cell.cell_contents)
        except ValueError:  # a variable that has no value yet
            continue
    codes = _codes(function)
    opened: set[ModuleType] = set()
    found += [value for code in codes for value in _loaded(code, function.__globals__)]
    for value in found:
        if isinstance(value, ModuleType) and not (value in opened or _is_library(value.__name__)):
            opened.add(value)
            found += [vars(value).get(name) for code in codes for name in code.co_names]
    return found


def _loaded(code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """Yield the globals that the code reads, and the modules that it has imported."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for position, step in enumerate(steps):
        if step.opname == "LOAD_GLOBAL":
            yield namespace.get(step.argval)
        elif step.opname == "IMPORT_NAME":
            dots = "." * steps[position - 2].argval  # the level is loaded, and then the names
            try:
                yield sys.modules.get(
                    resolve_name(dots + step.argval, namespace.get("__package__"))
                )
            except ImportError:  # a relative import outside a package
                continue

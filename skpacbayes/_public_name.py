"""Pickles and errors that call a class by its public name, so that private code can move."""

import functools
import inspect
import pkgutil
import sys
from dataclasses import dataclass
from types import FunctionType
from typing import Any, SupportsIndex, TypeVar

_Class = TypeVar("_Class", bound=type)


def adopt_methods(kind: _Class) -> _Class:
    """Give a class its own copies of the public methods that it inherits within this package.

    After a wrong argument, Python's TypeError names the class that defined the method, which would
    be a private base class. A copy shares the code, so it adds no frame to a warning's stack.
    """
    for name in dir(kind):
        method = inspect.getattr_static(kind, name, None)
        is_public = name == "__init__" or not name.startswith("_")
        if is_public and name not in vars(kind) and inspect.isfunction(method) and _is_ours(method):
            own = FunctionType(
                method.__code__, method.__globals__, name, method.__defaults__, method.__closure__
            )
            functools.update_wrapper(own, method)
            own.__kwdefaults__ = method.__kwdefaults__
            own.__module__, own.__qualname__ = kind.__module__, f"{kind.__name__}.{name}"
            setattr(kind, name, own)
    return kind


def _is_ours(defined: Any) -> bool:
    return defined.__module__.partition(".")[0] == __package__


class PickledByPublicName:
    """Base class of the public classes that are defined in private modules.

    The pickle calls the standard library alone, so any release can read as far as the state.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if _is_ours(cls) and not inspect.isabstract(cls):
            adopt_methods(cls)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        kind, usual = type(self), super().__reduce_ex__(protocol)
        package = kind.__module__.partition("._")[0]
        if not _is_ours(kind) or getattr(sys.modules[package], kind.__name__, None) is not kind:
            return usual
        return object.__new__, (_ClassAt(f"{package}:{kind.__name__}"),), *usual[2:]

    def __copy__(self) -> Any:
        # copy.copy would hand the stand-in above to object.__new__ as it is.
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin


@dataclass(frozen=True)
class _ClassAt:
    """A stand-in that is unpickled as the class at `path`."""

    path: str

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self.path,)

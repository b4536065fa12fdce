"""Pickles that call a class by its public name, so that private code can move."""

import pkgutil
import sys
from dataclasses import dataclass
from typing import Any, SupportsIndex


def _is_ours(defined: Any) -> bool:
    return defined.__module__.partition(".")[0] == __package__


class PickledByPublicName:
    """Base class of the public classes that are defined in private modules.

    The pickle calls the standard library alone, so any release can read as far as the state.
    """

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

"""The stored form of fitted state: a versioned dict of plain values and arrays.

Private records are stored under a tag, not a class path, so modules can move. Changing the fields
of a record needs a new format number, a step in `_migrations.py`, and a new stored sample.
A public class is pickled by its public name, for the same reason.
"""

import dataclasses
import operator
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, SupportsIndex, TypeVar

from skpacbayes._migrations import migrate
from skpacbayes._version import __version__

FORMAT = 3

_Record = TypeVar("_Record", bound=type)
_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}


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


def stored(tag: str) -> Callable[[_Record], _Record]:
    """Register a dataclass to be stored as a dict under `tag`, which must never change."""

    def register(record: _Record) -> _Record:
        _CLASSES[tag], _TAGS[record] = record, tag
        return record

    return register


class Stored(PickledByPublicName):
    """Base class of the public objects that users pickle."""

    def __getstate__(self) -> dict[str, Any]:
        flat = {name: _flatten(value) for name, value in vars(self).items()}
        return {"format": FORMAT, "version": __version__, "attributes": flat}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format") not in range(1, FORMAT + 1):
            raise ValueError(
                f"This object was stored in format {state.get('format')} by skpacbayes "
                f"{state.get('version')}, and version {__version__} reads formats up "
                f"to {FORMAT}. Upgrade skpacbayes to open it."
            )
        attributes = migrate(state["attributes"], state["format"])
        vars(self).update({name: _rebuild(value) for name, value in attributes.items()})


def _flatten(value: Any) -> Any:
    if type(value) not in _TAGS:
        return _inside(value, _flatten)
    fields = {f.name: _flatten(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return {"__record__": _TAGS[type(value)], **fields}


def _rebuild(value: Any) -> Any:
    value = _inside(value, _rebuild)
    if type(value) is not dict or "__record__" not in value:
        return value
    fields = dict(value)
    return _CLASSES[fields.pop("__record__")](**fields)


def _inside(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to the items of a list, tuple or dict. One with no record stays itself."""
    if type(value) not in (list, tuple, dict):
        return value
    old = list(value.values() if type(value) is dict else value)
    new = [change(item) for item in old]
    if all(map(operator.is_, old, new)):
        return value
    return dict(zip(value, new, strict=True)) if type(value) is dict else type(value)(new)

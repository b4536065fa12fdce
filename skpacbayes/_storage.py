"""The stored form of fitted state: a versioned dict of plain values and arrays.

Private records are stored under a tag, not a class path, so modules can move. Changing the fields
of a record needs a new format number, a migration in `Stored.__setstate__`, and a new stored
sample under test.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from skpacbayes._version import __version__

FORMAT = 1

_Record = TypeVar("_Record", bound=type)
_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}


def stored(tag: str) -> Callable[[_Record], _Record]:
    """Register a dataclass to be stored as a dict under `tag`, which must never change."""

    def register(record: _Record) -> _Record:
        _CLASSES[tag], _TAGS[record] = record, tag
        return record

    return register


class Stored:
    """Base class of the public objects that users pickle."""

    def __getstate__(self) -> dict[str, Any]:
        flat = {name: _flatten(value) for name, value in vars(self).items()}
        return {"format": FORMAT, "version": __version__, "attributes": flat}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format") != FORMAT:
            raise ValueError(
                f"This object was stored in format {state.get('format')} by skpacbayes "
                f"{state.get('version')}, and version {__version__} reads format {FORMAT}. "
                "Upgrade skpacbayes to open it."
            )
        vars(self).update({name: _rebuild(value) for name, value in state["attributes"].items()})


def _flatten(value: Any) -> Any:
    if type(value) not in _TAGS:
        return value
    fields = {f.name: _flatten(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return {"__record__": _TAGS[type(value)], **fields}


def _rebuild(value: Any) -> Any:
    if not (isinstance(value, dict) and "__record__" in value):
        return value
    fields = {name: _rebuild(field) for name, field in value.items() if name != "__record__"}
    return _CLASSES[value["__record__"]](**fields)

"""The names by which parameters, metadata and diagrams reach the members of a vote."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any


def named_members(estimators: Any, taken: Iterable[str] = ()) -> dict[str, Any]:
    """Return the members by name, in order. It checks nothing, since `get_params` must not raise.

    A member with no name gets that of its class. Names that repeat, or are `taken`, are numbered.
    """
    entries = estimators if isinstance(estimators, list | tuple) else ()
    pairs = [_pair(entry) for entry in entries]
    counts = Counter([*taken, *(name for name, _ in pairs)])
    members: dict[str, Any] = {}
    for stem, member in pairs:
        name, number = stem, 0
        while name in members or counts[name] > (name == stem):
            number += 1
            name = f"{stem}-{number}"
        members[name] = member
    return members


def is_dropped(member: Any) -> bool:
    return isinstance(member, str) and member == "drop"


def _pair(entry: Any) -> tuple[str, Any]:
    is_named = isinstance(entry, tuple | list) and len(entry) == 2
    name, member = entry if is_named else (type(entry).__name__.lower(), entry)
    return re.sub("_+", "_", str(name)).rstrip("_"), member  # "__" would start a parameter

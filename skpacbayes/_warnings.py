"""Warnings that point at the user's line, however deep the call."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# A pipeline, a search or a worker may stand between the user and this package.
_NOT_THE_USER = {"skpacbayes", "sklearn", "joblib", "contextlib"}

Held = dict[tuple[str, int], tuple[str, type[Warning]]]
_HELD: ContextVar[Held | None] = ContextVar("held", default=None)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    if (held := _HELD.get()) is not None and frame and (caller := frame.f_back):
        held.setdefault((caller.f_code.co_name, caller.f_lineno), (message, category))
        return
    # From Python 3.12 on, this is the skip_file_prefixes of warnings.warn.
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USER:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def holding_warnings() -> Iterator[Held]:
    """Hold back this package's warnings, and keep the first from each line that gives any.

    Unlike ``warnings.catch_warnings``, it leaves other threads alone.
    """
    held: Held = {}
    token = _HELD.set(held)
    try:
        yield held
    finally:
        _HELD.reset(token)

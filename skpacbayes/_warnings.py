"""Warnings that point at the user's line, however deep the call."""

import inspect
import warnings

# A pipeline, a search or a worker may stand between the user and this package.
_NOT_THE_USER = {"skpacbayes", "sklearn", "joblib", "contextlib"}


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    # From Python 3.12 on, this is the skip_file_prefixes of warnings.warn.
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USER:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)

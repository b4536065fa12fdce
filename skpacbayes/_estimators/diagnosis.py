"""Why a table is not a matrix of numbers, told by the column at fault."""

from typing import Any

import numpy as np

from skpacbayes._features.cells import named_columns, read_column

_MOST_NAMED = 5


def explain_refusal(X: Any) -> str | None:
    """Name the columns that need ``features="auto"``, or return None if the fault lies elsewhere.

    A column that ``features="auto"`` would refuse as well raises that error here.
    """
    try:
        columns = list(named_columns(X))
    except (TypeError, ValueError):  # not a table at all
        return None
    faults = [fault for name, column in columns if (fault := _fault(name, column))]
    if not faults:
        return None
    more = (
        f", and {len(faults) - _MOST_NAMED} more are like these"
        if len(faults) > _MOST_NAMED
        else ""
    )
    return (
        f"X must hold numbers only, but {', '.join(faults[:_MOST_NAMED])}{more}. Pass "
        'features="auto", which encodes text and dates and fills gaps inside the certificate.'
    )


def holds_dates(X: Any) -> bool:
    """Say whether X has dates that would pass for counts of ticks, with NaT as -9e18."""
    dtypes = getattr(X, "dtypes", [getattr(X, "dtype", None)])
    names = map(str, dtypes) if np.iterable(dtypes) else ()
    return any(name.lower().startswith("date") for name in names)


def _fault(name: str, column: Any) -> str | None:
    cells = read_column(name, column)
    if cells.kind == "dates":
        return f"column {name!r} holds dates"
    if cells.kind == "text" and not _is_numeric(cells.given):
        return f"column {name!r} holds text"
    if cells.gaps.any():
        return f"column {name!r} holds NaN in {cells.gaps.sum()} of {len(cells.gaps)} rows"
    is_duration = str(column.dtype).lower().startswith(("timedelta", "duration"))
    return f"column {name!r} holds durations" if is_duration else None


def _is_numeric(text: Any) -> bool:
    try:
        return bool(np.isfinite(text.astype(float)).all())
    except ValueError:
        return False

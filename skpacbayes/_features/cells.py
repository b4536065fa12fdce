"""The columns of a frame, an array or a list of rows, read as numbers, text or dates.

Reading learns nothing: a cell's value depends on that cell alone.
"""

import datetime
import numbers
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skpacbayes._features.frames import as_frame, as_series, is_frame
from skpacbayes._types import Array

LARGEST = 1e100  # so that squares, and γ, stay within float64
DAY = 86_400.0
_EPOCH = datetime.datetime(1970, 1, 1)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?")
_GAP_TYPES = ("NoneType", "NAType", "NaTType")


@dataclass(frozen=True)
class Cells:
    """One column. Its `kind` is "numbers", "text", "dates", or "gaps" if it holds nothing else.

    Text is held as strings, and the rest as floats, with "" or NaN at the `gaps`. A duration is a
    number of days. A date is in seconds since 1970: in UTC if it has `zones`, and else as written.
    """

    name: str
    kind: str
    values: Array
    gaps: Array
    zones: Array | None = None

    def take(self, rows: Array) -> "Cells":
        gaps, zones = self.gaps[rows], None if self.zones is None else self.zones[rows]
        return Cells(self.name, "gaps" if gaps.all() else self.kind, self.values[rows], gaps, zones)

    @property
    def given(self) -> Array:
        return self.values[~self.gaps]


def read_columns(X: Any) -> list[Cells]:
    """Return the columns of X, under their own names or as x0, x1 and so on."""
    return [read_column(name, column) for name, column in named_columns(X)]


def frame_or_array(X: Any) -> Any:
    """Return a frame as it is, and anything else as an array of rows with its cells unchanged."""
    if sparse.issparse(X):
        raise TypeError(
            "features='auto' and 'flexible' take no sparse matrix. It holds numbers already: use "
            "features=None, or pass X.toarray()."
        )
    if not is_frame(X):
        # Without dtype=object, one word in a list of rows would turn its numbers into text.
        X = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
        return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    if not all(X.shape):
        raise ValueError(f"X needs at least one row and one column; got the shape {X.shape}.")
    return X


def named_columns(X: Any) -> Iterator[tuple[str, Any]]:
    """Yield each column's name, and the column as a series or an array."""
    if (frame := as_frame(X := frame_or_array(X))) is None:
        return ((f"x{j}", column) for j, column in enumerate(X.T))
    return ((str(column.name), column.to_native()) for column in frame.iter_columns())


def label(value: Any) -> str:
    """Return the name of a level. A gap turns integers into floats, so 1.0 is named as 1 is."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def looks_like_dates(cells: Cells) -> bool:
    """Return whether text is all in ISO 8601, as the dates of a CSV file are."""
    return all(map(_ISO_DATE.fullmatch, cells.given))


def parse_dates(cells: Cells) -> Cells:
    dates = np.full(len(cells.gaps), None)
    try:
        dates[~cells.gaps] = [
            datetime.datetime.fromisoformat(text.replace("Z", "+00:00")) for text in cells.given
        ]
    except ValueError as error:
        raise ValueError(f"Column {cells.name!r} holds dates, and other text: {error}.") from error
    return _dates(cells.name, dates, cells.gaps)


def read_column(name: str, column: Any) -> Cells:
    """Read a series or a vector."""
    series = as_series(column)
    dtype = column.dtype if series is None else series.dtype
    is_category = isinstance(dtype, nw.Categorical | nw.Enum)
    values = column if series is None else series.to_numpy()
    if series is not None and is_category:
        values = np.fromiter(series.to_list(), object)
    elif series is not None and isinstance(dtype, nw.Datetime) and dtype.time_zone:
        zones = [moment.tzinfo for moment in series.drop_nulls().head(1).to_list()]
        return _in_zone(read_column(name, values), next(iter(zones), None))
    elif isinstance(dtype, nw.Unknown) and values.dtype == object:  # pandas' periods
        values = np.fromiter((getattr(cell, "start_time", cell) for cell in values), object)
    if values.ndim != 1 or values.dtype.kind in "cV":
        raise ValueError(f"Complex data not supported: column {name!r} is of type {dtype}.")
    if values.dtype.kind == "M":
        seconds = values.astype("M8[us]") - np.datetime64(0, "us")
        return _floats(name, "dates", seconds / np.timedelta64(1, "s"))
    if values.dtype.kind == "m":
        return _floats(name, "numbers", values.astype("m8[us]") / np.timedelta64(1, "D"))
    if values.dtype.kind in "fiub":
        return _floats(name, "numbers", values.astype(float))
    values = values.astype(object)
    gaps = np.fromiter(map(_is_gap, values), bool, len(values))
    return _text(name, values, gaps) if is_category else _objects(name, values, gaps)


def _is_gap(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    is_scalar = isinstance(value, float | np.generic | Decimal)
    return type(value).__name__ in _GAP_TYPES or (is_scalar and bool(value != value))


def _objects(name: str, values: Array, gaps: Array) -> Cells:
    samples = {type(value): value for value in values[~gaps]}
    kinds = {_kind(name, value): value for value in samples.values()}
    if len(kinds) > 1:
        found = " and ".join(f"{kind}, such as {value!r}," for kind, value in kinds.items())
        raise ValueError(
            f"Column {name!r} mixes {found[:-1]}. Convert it to one type, with None or NaN for a "
            "gap."
        )
    if "text" in kinds:
        return _text(name, values, gaps)
    if "dates" in kinds:
        return _dates(name, values, gaps)
    floats = np.full(len(values), np.nan)
    floats[~gaps] = list(map(_days if "durations" in kinds else float, values[~gaps]))
    return _floats(name, "numbers", floats)


def _kind(name: str, value: Any) -> str:
    if isinstance(value, str | bytes):
        return "text"
    if isinstance(value, datetime.date | np.datetime64):
        return "dates"
    if isinstance(value, datetime.timedelta | datetime.time | np.timedelta64):
        return "durations"
    if isinstance(value, numbers.Real | Decimal | np.bool_):
        return "numbers"
    raise TypeError(
        f"Column {name!r} holds a {type(value).__name__}. Each cell of the X argument must be a "
        "string, a number, a date or a duration."
    )


def _days(duration: Any) -> float:
    if isinstance(duration, datetime.time):
        return (3600 * duration.hour + 60 * duration.minute + duration.second) / DAY
    return np.timedelta64(duration, "us") / np.timedelta64(1, "D")


def _floats(name: str, kind: str, values: Array) -> Cells:
    if (is_vast := np.abs(values) > LARGEST).any():
        raise ValueError(
            f"Column {name!r} holds {values[is_vast][0]:g}. No value may be infinity or lie beyond "
            f"±{LARGEST:g}: rescale the column, or write NaN if the value is missing."
        )
    gaps = np.isnan(values)
    return Cells(name, "gaps" if gaps.all() else kind, values, gaps)


def _text(name: str, values: Array, gaps: Array) -> Cells:
    text = np.full(len(values), "", dtype=object)
    text[~gaps] = list(map(label, values[~gaps]))
    return Cells(name, "gaps" if gaps.all() else "text", text, gaps)


def _dates(name: str, values: Array, gaps: Array) -> Cells:
    zones = np.array([getattr(value, "tzinfo", None) for value in values], dtype=object)
    is_zoned = {zone is not None for zone in zones[~gaps]}
    if len(is_zoned) > 1:
        raise ValueError(
            f"Column {name!r} mixes dates that have a time zone with dates that don't."
        )
    seconds = np.full(len(values), np.nan)
    seconds[~gaps] = list(map(_seconds, values[~gaps]))
    return replace(_floats(name, "dates", seconds), zones=zones if any(is_zoned) else None)


def _seconds(moment: Any) -> float:
    if getattr(moment, "tzinfo", None) is not None:
        return moment.timestamp()
    return (np.datetime64(moment, "us") - np.datetime64(_EPOCH)) / np.timedelta64(1, "s")


def _in_zone(cells: Cells, zone: Any) -> Cells:
    return replace(cells, zones=np.full(len(cells.gaps), zone, dtype=object))

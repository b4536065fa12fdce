"""The columns of a frame, an array or a list of rows, read as numbers, text or dates.

Reading learns nothing: a cell's value depends on that cell alone.
"""

import datetime
import numbers
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skpacbayes._features.frames import as_frame, as_series, is_frame, unmasked
from skpacbayes._features.spelling import ISO_DATE, date_parts, label, match_key
from skpacbayes._types import Array

LARGEST = 1e100  # so that squares, and γ, stay within float64
DAY = 86_400.0
_GAP_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")
_N_SHOWN = 3


@dataclass(frozen=True)
class Cells:
    """One column, of the `kind` "numbers", "durations", "dates", "text", "mixed" or "gaps".

    "mixed" is text among numbers, and is held as text. "gaps" holds nothing else.

    With `labels`, `data` holds each row's position among them, and "" is the label of a gap.
    Otherwise it holds floats, with NaN at the `gaps`. A duration is a number of days. A date is in
    seconds since 1970: as written, or in UTC if it has `zones`. Each of those is a zone's name, or
    the seconds that the cell's clock was ahead of UTC. `is_declared` marks a category.
    """

    name: str
    kind: str
    data: Array
    gaps: Array
    labels: Array | None
    zones: Array | None
    is_declared: bool

    @property
    def values(self) -> Array:
        return self.data if self.labels is None else self.labels[self.data]

    @property
    def given(self) -> Array:
        return self.values[~self.gaps]

    def counts(self) -> Counter[str]:
        """Return the number of rows with each label."""
        assert self.labels is not None
        counts: Counter[str] = Counter()
        for text, count in zip(self.labels, np.bincount(self.data).tolist(), strict=True):
            counts[text] += count
        return counts

    def take(self, rows: Array) -> "Cells":
        """Return these rows, with no trace of the others."""
        data, gaps, labels = self.data[rows], self.gaps[rows], self.labels
        if labels is not None:
            held, data = np.unique(data, return_inverse=True)
            labels = labels[held]
        kind, zones = "gaps" if gaps.all() else self.kind, self.zones
        zones = None if zones is None else zones[rows]
        return Cells(self.name, kind, data, gaps, labels, zones, self.is_declared)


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
        X = np.array(X, dtype=object) if isinstance(X, list | tuple) else unmasked(X)
        return check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    if not all(X.shape):
        raise ValueError(f"X needs at least one row and one column; got the shape {X.shape}.")
    return X


def named_columns(X: Any) -> Iterator[tuple[str, Any]]:
    """Yield each column's name, and the column as a series or an array."""
    if (frame := as_frame(X := frame_or_array(X))) is None:
        return ((f"x{j}", column) for j, column in enumerate(X.T))
    return ((str(column.name), column.to_native()) for column in frame.iter_columns())


def read_column(name: str, column: Any) -> Cells:
    """Read a series or a vector."""
    if (series := as_series(column)) is None:
        return _vector(name, column)
    dtype = series.dtype
    if isinstance(dtype, nw.Categorical | nw.Enum):
        return replace(_text(name, *_distinct(name, series.to_list())), is_declared=True)
    if not isinstance(dtype, nw.Datetime) or dtype.time_zone is None:
        return _vector(name, series.to_numpy())
    if not _is_zone(dtype.time_zone):
        return _objects(name, series.to_list())
    zones = np.broadcast_to(np.array(dtype.time_zone, dtype=object), len(series))
    return replace(_vector(name, series.to_numpy()), zones=zones)  # numpy is given UTC


def looks_like_dates(cells: Cells) -> bool:
    """Return whether undeclared text is all in ISO 8601, as the dates of a CSV file are."""
    if cells.labels is None or cells.is_declared:
        return False
    odd = (text for text in cells.labels if not ISO_DATE.fullmatch(text))
    return not any(map(match_key, odd)) and any(map(ISO_DATE.fullmatch, cells.labels))


def parse_dates(cells: Cells) -> Cells:
    """Read text in ISO 8601, and refuse any other."""
    assert cells.labels is not None
    found = {text: ISO_DATE.fullmatch(text) for text in cells.labels}
    if odd := [text for text, date in found.items() if not date and match_key(text)]:
        raise not_dates(cells.name, odd)
    parts = [date_parts(date) if date else ("NaT", None) for date in map(found.get, cells.labels)]
    try:
        seconds = _seconds(np.array([local for local, _ in parts], dtype="M8[us]"))
    except ValueError as error:
        raise ValueError(f"Column {cells.name!r} holds an impossible date: {error}.") from error
    zones = np.array([offset for _, offset in parts], dtype=object)
    seconds -= np.nan_to_num(zones.astype(float))
    return _dates(cells.name, seconds[cells.data], zones[cells.data])


def parse_numbers(cells: Cells) -> Cells:
    """Read text that Python takes for numbers, and refuse any other."""
    assert cells.labels is not None
    floats, odd = np.full(len(cells.labels), np.nan), []
    for j, text in enumerate(cells.labels):
        try:
            floats[j] = float(match_key(text) or "nan")
        except ValueError:
            odd.append(text)
    if odd:
        raise not_numbers(f"Column {cells.name!r} held numbers in fit, and now holds text", odd)
    return _floats(cells.name, "numbers", floats[cells.data])


def not_dates(name: str, odd: Sequence[str], other_remedy: str = "") -> ValueError:
    return ValueError(
        f"Column {name!r} holds dates, and text that is not of the form 2020-12-31, such as "
        f"{some(odd)}. Convert it with pd.to_datetime(column, format=..., errors='coerce'), or in "
        f"polars with .str.to_datetime(format, strict=False).{other_remedy}"
    )


def not_numbers(trouble: str, odd: Sequence[str], other_remedy: str = "") -> ValueError:
    return ValueError(
        f"{trouble}, such as {some(odd)}. Tell read_csv how numbers are written (decimal=, "
        "thousands=, na_values=), or remove any unit with .str.replace and call "
        "pd.to_numeric(column, errors='coerce'), which makes a gap of whatever is left. In polars, "
        f"that is .str.strip_chars().cast(pl.Float64, strict=False).{other_remedy}"
    )


def some(cells: Sequence[Any]) -> str:
    """List the first few, for a message."""
    return ", ".join(f"{cell!r:.40}" for cell in cells[:_N_SHOWN])


def is_gap(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    is_scalar = isinstance(value, float | np.generic | Decimal)
    return type(value).__name__ in _GAP_TYPES or (is_scalar and bool(value != value))


def _vector(name: str, values: Array) -> Cells:
    if values.ndim != 1 or values.dtype.kind in "cV":
        raise ValueError(f"Complex data not supported: column {name!r} is of type {values.dtype}.")
    if values.dtype.kind == "M":
        return _floats(name, "dates", _seconds(values))
    if values.dtype.kind == "m":
        return _floats(name, "durations", values.astype("m8[us]") / np.timedelta64(1, "D"))
    if values.dtype.kind in "fiub":
        return _floats(name, "numbers", values.astype(float))
    return _objects(name, values.tolist())


def _objects(name: str, values: list[Any]) -> Cells:
    if set(map(type, values)) <= {float, int, bool, type(None)}:
        return _floats(name, "numbers", np.array(values, dtype=float))
    distinct, codes = _distinct(name, values)
    samples = {type(value): value for value in distinct if not is_gap(value)}
    kinds = {_kind(name, value): value for value in samples.values()}
    if kinds.keys() == {"text", "numbers"}:
        return replace(_text(name, distinct, codes), kind="mixed")
    if len(kinds) > 1:
        found = " and ".join(f"{kind}, such as {value!r}," for kind, value in kinds.items())
        raise ValueError(
            f"Column {name!r} mixes {found[:-1]}. Convert it to one type, as pd.to_datetime and "
            "pd.to_numeric do, with None or NaN for a gap."
        )
    if "text" in kinds:
        return _text(name, distinct, codes)
    if "dates" in kinds and any(getattr(value, "tzinfo", None) for value in distinct):
        # Times that compare equal may be on different clocks, so each cell is read for itself.
        seconds = np.array([np.nan if is_gap(value) else _moment(value) for value in values])
        return _dates(name, seconds, np.array([*map(_zone, values)], dtype=object))
    kind = next(iter(kinds), "numbers")
    convert = _moment if kind == "dates" else _days if kind == "durations" else float
    floats = np.array([np.nan if is_gap(value) else convert(value) for value in distinct])
    return _floats(name, kind, floats[codes])


def _distinct(name: str, values: list[Any]) -> tuple[list[Any], Array]:
    """Return the distinct values, and each row's position among them."""
    try:
        places = {value: j for j, value in enumerate(dict.fromkeys(values))}
    except TypeError:  # a list or a dict, which _kind refuses by name, or a masked cell
        return _distinct(name, [v if not is_gap(v) and _kind(name, v) else None for v in values])
    return list(places), np.fromiter(map(places.__getitem__, values), np.int32, len(values))


def _kind(name: str, value: Any) -> str:
    if isinstance(value, str | bytes):
        return "text"
    if isinstance(value, datetime.date | np.datetime64) or type(value).__name__ == "Period":
        return "dates"
    if isinstance(value, datetime.timedelta | datetime.time | np.timedelta64):
        return "durations"
    if isinstance(value, numbers.Real | Decimal | np.bool_):
        return "numbers"
    raise TypeError(
        f"Column {name!r} holds a {type(value).__name__}. Each cell of the X argument must be a "
        "string, a number, a date or a duration."
    )


def _floats(name: str, kind: str, values: Array) -> Cells:
    if (is_vast := np.abs(values) > LARGEST).any():
        raise ValueError(
            f"Column {name!r} holds {values[is_vast][0]:g}. No value may be infinity or lie beyond "
            f"±{LARGEST:g}: rescale the column, or write NaN if the value is missing."
        )
    gaps = np.isnan(values)
    return Cells(name, "gaps" if gaps.all() else kind, values, gaps, None, None, False)


def _text(name: str, distinct: list[Any], codes: Array) -> Cells:
    labels = np.array(["" if is_gap(value) else label(value) for value in distinct], dtype=object)
    gaps = (labels == "")[codes]
    return Cells(name, "gaps" if gaps.all() else "text", codes, gaps, labels, None, False)


def _dates(name: str, seconds: Array, zones: Array) -> Cells:
    cells = _floats(name, "dates", seconds)
    is_zoned = {zone is not None for zone in set(zones[~cells.gaps])}
    if len(is_zoned) > 1:
        raise ValueError(
            f"Column {name!r} mixes dates that have a time zone with dates that don't. If those "
            "are in UTC, convert it with pd.to_datetime(column, format='ISO8601', utc=True)."
        )
    return replace(cells, zones=zones if any(is_zoned) else None)


def _seconds(moments: Any) -> Any:
    return (moments.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _moment(value: Any) -> float:
    if getattr(value, "tzinfo", None) is not None:
        return value.timestamp()
    return _seconds(np.datetime64(getattr(value, "start_time", value), "us"))  # of a period


def _days(duration: Any) -> float:
    if isinstance(duration, datetime.time):
        return (3600 * duration.hour + 60 * duration.minute + duration.second) / DAY
    return np.timedelta64(duration, "us") / np.timedelta64(1, "D")


def _zone(moment: Any) -> str | float | None:
    if (zone := getattr(moment, "tzinfo", None)) is None:
        return None
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # in zoneinfo, and in pytz
    return name or moment.utcoffset().total_seconds()


def _is_zone(name: str) -> bool:
    try:
        return bool(ZoneInfo(name))
    except (KeyError, ValueError, OSError):  # such as "UTC+01:00"
        return False

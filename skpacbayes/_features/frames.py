"""Data frames and series of any library, through narwhals. No such library is imported."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import _safe_indexing

from skpacbayes._types import Array


def as_frame(X: Any) -> nw.DataFrame[Any] | None:
    """Return X as a narwhals frame, or None if it is no frame."""
    wrapped = _wrapped(X)
    return wrapped if isinstance(wrapped, nw.DataFrame) else None


def as_series(values: Any) -> nw.Series[Any] | None:
    """Return `values` as a narwhals series, or None if they are no series."""
    wrapped = _wrapped(values)
    return wrapped if isinstance(wrapped, nw.Series) else None


def is_frame(X: Any) -> bool:
    return as_frame(X) is not None


def column_names(X: Any) -> list[Any]:
    """Return the names of a frame's columns, or that of a named series. Other data has none."""
    if (frame := as_frame(X)) is not None:
        return frame.columns
    series = as_series(X)
    return [] if series is None or series.name in (None, "") else [series.name]


def row_labels(X: Any) -> Sequence[Any]:
    """Return the index of a frame or a series that has one, and else the rows' positions."""
    index = None if (wrapped := _wrapped(X)) is None else nw.maybe_get_index(wrapped)
    return range(X.shape[0] if hasattr(X, "shape") else len(X)) if index is None else index


def declared_levels(column: Any) -> list[Any]:
    """Return the levels of a category in their declared order. Any other column has none."""
    series = as_series(column)
    if series is None or not isinstance(series.dtype, nw.Categorical | nw.Enum):
        return []
    return series.cat.get_categories().to_list()


def take_rows(X: Any, rows: Array) -> Any:
    """Return the rows at these positions, or under this mask, in the same kind of container."""
    rows = np.flatnonzero(rows) if (rows := np.asarray(rows)).dtype == bool else rows.astype(int)
    wrapped = _wrapped(X)
    return _safe_indexing(X, rows) if wrapped is None else wrapped[rows].to_native()


def with_columns(X: Any, columns: Mapping[int, Any]) -> Any:
    """Return a copy of a frame, a series or a matrix, with new vectors or series at positions.

    Row labels, names and the other columns stay. In a frame, NaN becomes its library's own gap.
    """
    if (series := as_series(X)) is not None:
        changed = nw.from_native(with_columns(series.to_frame().to_native(), columns))
        return changed[:, 0].alias(series.name).to_native()
    if (frame := as_frame(X)) is None:
        X = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
        X = X.astype(np.result_type(X, *columns.values()))
        for position, values in columns.items():
            X[:, position] = values
        return X
    new, names = [], frame.columns
    for position, values in columns.items():
        if (series := as_series(values)) is None:
            series = nw.new_series("new", values, backend=frame.implementation)
            if series.dtype.is_float():  # early releases of narwhals lack fill_nan
                given = nw.when(~nw.col("new").is_nan()).then(nw.col("new"))
                series = series.to_frame().select(given)[:, 0]
        new.append(series.alias(names[position]))
    return frame.with_columns(new).to_native()


def unmasked(values: Any) -> Any:
    """Return a masked array as a plain one with gaps at its mask, and anything else as it is."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if not np.ma.is_masked(values):
        return values.data
    if values.dtype.kind in "fiub":
        return np.where(values.mask, np.nan, values.data)
    gap = np.array("NaT", values.dtype) if values.dtype.kind in "mM" else np.array(None)
    return np.where(values.mask, gap, values.data)


def _wrapped(data: Any) -> Any:
    if isinstance(data, np.ndarray):
        return None
    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(
            f"A lazy frame ({type(data).__name__}) holds no rows yet. Collect it first: with "
            ".collect() in polars, .compute() in Dask, or .df() in DuckDB."
        )
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None

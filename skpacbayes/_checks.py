"""Checks of single arguments. Each raises a ValueError that names the argument and its value."""

import math
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array

from skpacbayes._types import Array


def check_number(
    name: str,
    value: object,
    low: float = 0.0,
    high: float = math.inf,
    *,
    ends: str = "()",
    words: Collection[str] = (),
) -> Any:
    """Return `value` as a float between `low` and `high`, or as one of `words`.

    `ends` holds the interval's two brackets, such as "[)". The default asks for a positive,
    finite number.
    """
    if isinstance(value, str) and value in words:
        return value
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        above = number >= low if ends[0] == "[" else number > low
        below = number <= high if ends[1] == "]" else number < high
        if above and below:
            return number
    raise _refusal(name, f"a number in {ends[0]}{low:g}, {high:g}{ends[1]}", words, value)


def check_count(name: str, value: object, low: int = 1, *, words: Collection[str] = ()) -> Any:
    """Return `value` as an int of at least `low`, or as one of `words`."""
    if isinstance(value, str) and value in words:
        return value
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= low:
        return int(value)
    raise _refusal(name, f"an integer of at least {low}", words, value)


def check_flag(name: str, value: object, *, words: Collection[str] = ()) -> Any:
    """Return `value` as a bool, or as one of `words`."""
    if isinstance(value, str) and value in words:
        return value
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise _refusal(name, "True or False", words, value)


def check_choice(name: str, value: object, words: Collection[str]) -> str:
    """Return `value`, which must be one of `words`."""
    if isinstance(value, str) and value in words:
        return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, words))}; got {value!r}.")


def check_plugin(name: str, value: object, base: type, table: Mapping[str, Any]) -> Any:
    """Return a fresh plug-in from its name in `table`, or a clone of an instance of `base`."""
    if isinstance(value, str) and value in table:
        return table[value]()
    if isinstance(value, base):
        return clone(value)
    module = base.__module__.split(".")[1]
    raise _refusal(name, f"an object of skpacbayes.{module}", table, value)


def _refusal(name: str, wanted: str, words: Collection[str], value: object) -> ValueError:
    options = f"{', '.join(map(repr, words))} or " if words else ""
    return ValueError(f"{name} must be {options}{wanted}; got {value!r}.")


def check_not_a_name(name: str, given: Any) -> None:
    """Refuse a column's name in the place of its values."""
    if isinstance(given, str):
        values = f"data[{given!r}]" + " == 0, if 0 marks a censored row" * (name == "censored")
        raise ValueError(
            f"{name} takes a value for each row, and not the name of a column. Pass the values, "
            f"as in {name}={values}."
        )


def row_numbers(name: str, given: Any, n_rows: int) -> Array:
    """Return one finite number for each row. A single number stands for all."""
    check_not_a_name(name, given)
    if np.asarray(given).dtype.kind in "mM":
        raise ValueError(f"{name} must be numbers. Divide a duration by its unit, such as a day.")
    if np.ma.is_masked(given):
        given = given.astype(float).filled(np.nan)
    given = np.full(n_rows, given) if np.ndim(given) == 0 else given
    try:
        values = check_array(given, ensure_2d=False, dtype=float, input_name=name)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold a finite number for each row: {error}") from error
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"{name} has shape {values.shape}, and X has {n_rows} rows.")
    return values.ravel()

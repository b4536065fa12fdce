"""Training columns that are not what their type says: numbers or dates as text.

These checks see all the rows, so that the seed does not matter. They can only refuse or advise.
A column that passes is of the same kind in any of its rows, the anchor rows among them.
"""

import re
from collections import Counter
from collections.abc import Mapping

from skpacbayes._features.cells import (
    Cells,
    looks_like_dates,
    not_dates,
    not_numbers,
    parse_dates,
    some,
)
from skpacbayes._features.spelling import ISO_DATE, match_key, tidy
from skpacbayes._warnings import warn

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"[0-3]?\d(st|nd|rd|th)?", r"(1[6-9]|2\d)\d\d"
_DATE = re.compile(
    r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"({_DAY}[-/]{_DAY}[-/]({_YEAR}|\d\d)|{_DAY}\. ?{_DAY}\. ?{_YEAR}"
    rf"|[0-3]\d\.[01]\d\.\d\d|{_YEAR}[-/.年]{_DAY}[-/.月]{_DAY}日?|{_YEAR}[-/ ]{_MONTH}[-/ ]{_DAY}"
    rf"|{_DAY}[-/. ]*{_MONTH}[-/, ]*({_YEAR}|\d\d)|{_MONTH}[-/ ]{_DAY}[-/, ]+({_YEAR}|\d\d))"
    r"([t:, ]+\d\d?[:.]\d\d.*)?"
    # A month or a quarter:
    rf"|{_YEAR}([-/m](0[1-9]|1[012])|[- ]?(q[1-4]|{_MONTH}))"
    rf"|(q[1-4]|{_MONTH}|[01]?\d)[-/ ]{_YEAR}|{_MONTH}-\d\d"
)
_TIME = re.compile(r"(-?\d+ days?,? \+?)?\d+:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?|-?\d+ days?")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
# A number in any locale, with any sign, currency or bound before it, and any unit after it.
_QUANTITY = re.compile(r"[^\w#]{0,4}\d+([.,'’ ]\d+)*(e[+-]?\d+)?(?P<unit>\D{0,8})")
_NO_VALUE = re.compile(r"[-?.*_–—]+|n[./]?a\.?|null|#[a-z/0]+[!?]?")
_CODE = re.compile(r"[a-z]+\d+[a-z]*|\d+[a-z]")
_FEW = 12  # so many distinct numbers or times, if they repeat, do as well as levels
_STRAY = 0.05  # of the cells: a "<5" that is rarer among numbers is no level of its own
_AS_LEVELS = ' If the values are labels, declare the column with astype("category").'


def check_typed(cells: Cells) -> None:
    """Refuse text that stands for numbers, dates or times, unless it is ISO 8601 or whole codes."""
    if cells.labels is None:
        return
    if looks_like_dates(cells):
        parse_dates(cells)
        return
    counts = {text: n for text, n in cells.counts().items() if match_key(text)}
    if not cells.is_declared:
        _check_not_times(cells.name, counts)
        _check_not_numbers(cells, counts)


def _check_not_times(name: str, counts: Mapping[str, int]) -> None:
    odd = [text for text in counts if not ISO_DATE.fullmatch(text)]
    # With even one date in ISO 8601, some anchor rows would take the column for dates.
    if len(odd) < len(counts) or _is_most(_matching(_DATE, counts), counts):
        raise not_dates(name, odd, _AS_LEVELS)
    if _is_measured(times := _matching(_TIME, counts), counts):
        raise ValueError(
            f"Column {name!r} holds times as text, such as {some(times)}. Convert it with "
            "pd.to_timedelta(column) or pd.to_datetime(column, format=...).dt.time, or in polars "
            f"with .str.to_time(format).{_AS_LEVELS}"
        )


def _check_not_numbers(cells: Cells, counts: Mapping[str, int]) -> None:
    plain = _matching(_NUMBER, counts)
    padded = [text for text in plain if text != text.strip()]
    fractions = [text for text in plain if not float(tidy(text)).is_integer()]
    others = {text: counts[text] for text in sorted(counts.keys() - set(plain))}
    if not others:  # whole numbers are codes, as astype(str) declares them
        is_many = _is_measured(plain, counts)
        is_mistyped = _is_most(padded, counts) or (is_many and bool(padded + fractions))
        if is_many and not is_mistyped and cells.kind == "text":
            _warn_unless_codes(cells.name, plain)
    elif not fractions and _is_most(codes := _matching(_CODE, others), others):
        # Codes such as 136A, unless a single one is a slip of the finger.
        is_mistyped = sum(others[text] for text in codes) == 1 and _is_measured(plain, counts)
    else:
        quantities = _quantities(counts)
        is_marked = bool(plain) and len(_matching(_NO_VALUE, others)) == len(others)
        is_rare = sum(others.values()) <= _STRAY * sum(counts.values())
        is_stray = is_rare and any(text in others and text[-1] != "+" for text in quantities)
        is_mistyped = is_marked or is_stray or _is_measured(quantities, counts)
    if is_mistyped or cells.kind == "mixed":
        how = "mixes numbers and text" if cells.kind == "mixed" else "holds numbers as text"
        odd = [*others] or padded or fractions or plain
        raise not_numbers(f"Column {cells.name!r} {how}", odd, _AS_LEVELS)


def _warn_unless_codes(name: str, numbers: list[str]) -> None:
    """Whole numbers of one length, as postcodes are, or with zeros in front, are surely codes."""
    lengths = {len(text.removesuffix(".0")) for text in numbers}
    if (len(lengths) > 1 or max(lengths) < 4) and not any(re.match(r"0\d", n) for n in numbers):
        warn(
            f"Column {name!r} holds whole numbers as text, such as {some(numbers)}, which are read "
            "as labels. If they are quantities, convert them with pd.to_numeric(column), or in "
            f"polars with .cast(pl.Float64).{_AS_LEVELS}"
        )


def _quantities(counts: Mapping[str, int]) -> list[str]:
    """Return the numbers that have no letters after them, or the commonest ones, as a unit is."""
    found = {text: _QUANTITY.fullmatch(tidy(text).lower()) for text in counts}
    units = {text: match["unit"].strip() for text, match in found.items() if match}
    usual = [unit for unit, _ in Counter(units.values()).most_common(1)]
    return [text for text, unit in units.items() if unit in usual or not re.search(r"\w", unit)]


def _matching(pattern: re.Pattern[str], counts: Mapping[str, int]) -> list[str]:
    return [text for text in counts if pattern.fullmatch(tidy(text).lower())]


def _is_most(texts: list[str], counts: Mapping[str, int]) -> bool:
    return 2 * len(texts) >= len(counts) > 0


def _is_measured(texts: list[str], counts: Mapping[str, int]) -> bool:
    """Say whether `texts` make the column, and are too many, or repeat too seldom, to be levels."""
    seldom_repeat = 2 * len(texts) > sum(counts[text] for text in texts) > 2
    return (len(texts) > _FEW or seldom_repeat) and _is_most(texts, counts)

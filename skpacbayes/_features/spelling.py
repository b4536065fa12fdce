"""Which spellings name one level or one class, and which text is a date in ISO 8601."""

import contextlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

ISO_DATE = re.compile(
    r"\s*(?P<day>\d{4}[-/](0\d|1[012])[-/][0-3]\d)"
    r"([T ](?P<time>\d\d:\d\d(:\d\d(\.\d+)?)?) ?(?P<zone>Z|UTC|GMT|[+-]\d\d(:?\d\d){0,2})?)?\s*",
    re.ASCII,
)
_WHOLE = re.compile(r"(?:\+|(-))?0*(\d+)(?:\.0*)?", re.ASCII)
_GAPS = {"nan", "NaN", "NaT", "<NA>"}  # what astype(str) makes of a gap
_BOOLEANS = {"true": "1", "false": "0"}
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\ufeff"))
# A spelling is no slip if it has this share of its own and the usual one's rows, and so many rows.
_RIVAL, _LEAST_RIVALS = 0.2, 3


def label(value: Any) -> str:
    """Return the name of a level. A gap turns integers into floats, so 1.0 is named as 1 is."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def tidy(text: str) -> str:
    """Return text in one Unicode form, with single spaces between its words and none around."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).split())


def match_key(text: str) -> str:
    """Return what all spellings of one level have in common, or "" for a gap.

    They may differ in case, spaces, Unicode form and a final full stop, and in what a CSV reader
    does to a code, a boolean or a date: "02002" and "2002.0" are both 2002.
    """
    if (text := tidy(text)) in _GAPS:
        return ""
    if whole := _WHOLE.fullmatch(text):
        return "".join(whole.groups(""))
    if date := ISO_DATE.fullmatch(text):
        with contextlib.suppress(ValueError):  # such as the 30th of February
            local, offset = date_parts(date)
            return str(np.datetime64(local, "us") - np.timedelta64(offset or 0, "s"))
    text = text.casefold().removesuffix(".") or text
    return _BOOLEANS.get(text, text)


def date_parts(date: re.Match[str]) -> tuple[str, int | None]:
    """Return the time on the clock, as numpy reads it, and the seconds that it is ahead of UTC."""
    local, zone = f"{date['day'].replace('/', '-')}T{date['time'] or '00'}", date["zone"]
    if zone is None:
        return local, None
    parts = zip((3600, 60, 1), re.findall(r"\d\d", zone), strict=False)
    return local, (-1 if zone[0] == "-" else 1) * sum(unit * int(part) for unit, part in parts)


def level_key(text: str, apart: Collection[str]) -> str:
    """Return `match_key`, unless that is among the keys whose spellings are kept `apart`."""
    return _exact(text) if (key := match_key(text)) in apart else key


def usual_spellings(counts: Mapping[str, int], apart: Collection[str] = ()) -> dict[str, str]:
    """Map each text to the commonest of its spellings, given how often each occurs."""
    usual: dict[str, str] = {}
    ranked = sorted(counts, key=lambda text: (-counts[text], len(text), text))
    return {text: usual.setdefault(level_key(text, apart), text) for text in ranked}


def merge_spellings(values: Iterable[Any], *, keeps_rivals: bool = True) -> dict[str, str]:
    """Map each text among `values` that has a commoner spelling there to that one."""
    counts = {text: n for text, n in Counter(values).items() if isinstance(text, str)}
    usual = usual_spellings(counts, rival_spellings(counts) if keeps_rivals else ())
    return {text: other for text, other in usual.items() if text != other}


def rival_spellings(counts: Mapping[str, int], least: int = _LEAST_RIVALS) -> dict[str, list[str]]:
    """Return, by key, the spellings that are each common enough to be a level, as AA and Aa are."""
    exact: Counter[str] = Counter()
    for text, count in counts.items():
        exact[_exact(text)] += count
    return {
        match_key(text): [usual, text]
        for text, usual in usual_spellings(exact).items()
        if text != usual and match_key(text)
        if exact[text] >= max(_RIVAL * (exact[text] + exact[usual]), least)
    }


def _exact(text: str) -> str:
    return tidy(text).removesuffix(".0")

"""How one column of a table becomes columns of numbers.

`learn` sees the anchor rows alone. `with_appended` may then add, for what only other training rows
hold, columns that are 0 on every anchor row. It changes no other output, so each is a function of
its cell that the anchor rows fixed.

An encoder first `read`s a column into one or two numbers a row, and then `encode`s any of those.
"""

import contextlib
import datetime
import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from scipy import sparse

from skpacbayes._features.cells import DAY, Cells, looks_like_dates, parse_dates, parse_numbers
from skpacbayes._features.spelling import (
    label,
    level_key,
    match_key,
    rival_spellings,
    usual_spellings,
)
from skpacbayes._storage import stored
from skpacbayes._types import Array, Matrix
from skpacbayes._warnings import warn

# A column names its rows if it has so many levels, of which the anchor rows hold nearly all once.
_LEAST_NAMES, _NEARLY_ALL = 8, 0.9
_SURE_RIVALS = 5  # anchor rows; fewer may be slips that fell among them by chance
_UNCUT = 0.9  # of a column's values count in full toward its spread, so that bad rows do not
_YEAR = 365.2425 * DAY
# Three waves give each weekday its own effect.
_CYCLES = {"year": (_YEAR, 2), "week": (7 * DAY, 3), "day": (DAY, 3)}
_LEAST_SWING = 0.3  # the sd of a wave that the dates can show; a full one has 0.71
_OFFSET_STEP = 900.0  # seconds; clocks change on the quarter hour
_ORIGIN = 50 * _YEAR  # 2020, from which dates are counted if the anchor rows hold none
# No label is equal to these two.
_GAP, _OTHER = 0, 1
_NEW = -1  # the code of a level that training never saw


@stored("numbers")
@dataclass(frozen=True)
class Numbers:
    """The value, with `fill` at a gap. `flag` is "anchor" or "appended" if gaps have a column.

    If the anchor rows hold only gaps, `flag` is "given". The columns are then the value less `fill`
    and an indicator that there is one, which are both 0 at a gap, and both appended.

    `spread` is how far a value typically lies from `fill`. `kinds` are those of `Cells` it takes.
    """

    name: str
    fill: float
    flag: str | None
    spread: float
    kinds: tuple[str, ...]

    @property
    def value_names(self) -> list[str]:
        return [self.name]

    @property
    def names(self) -> list[str]:
        state = "given" if self.flag == "given" else "missing"
        return self.value_names + [f"{self.name} is {state}"] * bool(self.flag)

    @property
    def appended(self) -> list[bool]:
        values = [self.flag == "given"] * len(self.value_names)
        return values + [self.flag != "anchor"] * bool(self.flag)

    @property
    def error_squares(self) -> list[float]:
        """The mean square by which each output may be off at an unknown cell."""
        return [self.spread**2] + [0.0] * bool(self.flag)

    def with_appended(self, cells: Cells) -> "Numbers":
        has_gaps = _as_dates(cells).gaps.any()  # text may spell a gap
        return replace(self, flag="appended") if has_gaps and not self.flag else self

    def read(self, cells: Cells) -> Array:
        """Return the values, with NaN at the gaps, as (n_rows, 1)."""
        if cells.labels is not None and "numbers" in self.kinds:
            cells = parse_numbers(cells)
        _check_kind(cells, self.kinds)
        return np.where(cells.gaps, np.nan, cells.data)[:, None]

    def encode(self, read: Array) -> Array:
        gaps, is_late = np.isnan(read[:, 0]), self.flag == "given"
        filled = np.where(gaps, self.fill, read[:, 0]) - is_late * self.fill
        return np.column_stack(self._outputs(filled, read) + [gaps != is_late] * bool(self.flag))

    def unknown(self, read: Array) -> Array:
        """Mark the cells of a kind that training never saw."""
        return np.isnan(read[:, 0]) & (self.flag is None)

    def _outputs(self, filled: Array, read: Array) -> list[Array]:
        return [filled]


@stored("dates")
@dataclass(frozen=True)
class Dates(Numbers):
    """A trend in years, and `waves` of (cycle, harmonic, "sin" or "cos") on the local clock.

    `zones` is empty for dates that have none. If it holds one name, or one offset from UTC, every
    date is converted to that. Several offsets, which daylight saving leaves in a CSV file, name no
    zone, and each date is then read on its own clock.

    `period` holds the first and the last date of all training rows. It shapes no output.
    """

    waves: tuple[tuple[str, int, str], ...]
    zones: tuple[Any, ...]
    period: tuple[float, float] | None

    @property
    def value_names(self) -> list[str]:
        waves = [f"{self.name}: {shape} {k} of the {cycle}" for cycle, k, shape in self.waves]
        return [f"{self.name}: years", *waves]

    @property
    def error_squares(self) -> list[float]:
        return [(self.spread / _YEAR) ** 2] + [0.5] * len(self.waves) + [0.0] * bool(self.flag)

    def describe(self, seconds: float) -> str:
        """Write a date as it would be typed, with no time of day unless the period is short."""
        assert self.period is not None
        zone = self.zones[0] if len(self.zones) == 1 else 0.0
        moment = np.datetime64(round(seconds + _offsets(np.array([seconds]), zone)[0]), "s")
        is_long = self.period[1] - self.period[0] >= 2 * DAY or seconds % DAY == 0
        return str(np.datetime_as_string(moment, unit="D" if is_long else "m")).replace("T", " ")

    def with_period(self, cells: Cells) -> "Dates":
        """Record the training rows' span, and the offsets that only they hold."""
        cells, zones = _as_dates(cells), self.zones
        if len(zones) > 1 and cells.zones is not None:
            zones = tuple(sorted({*zones, *_own_offsets(cells)[~cells.gaps].tolist()}))
        return replace(self, zones=zones, period=(float(min(cells.given)), float(max(cells.given))))

    def read(self, cells: Cells) -> Array:
        """Return the seconds since 1970, in UTC and on the local clock, as (n_rows, 2)."""
        _check_kind(cells := _as_dates(cells), self.kinds)
        if cells.kind == "dates" and (cells.zones is None) == bool(self.zones):
            had = f"the time zone {_named(self.zones)}" if self.zones else "no time zone"
            raise ValueError(
                f"Column {cells.name!r} had {had} in fit, and dates with and without a zone "
                "cannot be compared. Add or remove it with .dt.tz_localize, or in polars with "
                ".dt.replace_time_zone."
            )
        if cells.zones is None or cells.kind == "gaps" or not self.waves:
            return np.broadcast_to(cells.data[:, None], (len(cells.gaps), 2))
        if len(self.zones) == 1:
            return np.column_stack([cells.data, cells.data + _offsets(cells.data, self.zones[0])])
        offsets = _own_offsets(cells)
        if others := sorted(set(offsets[~cells.gaps].tolist()) - set(self.zones)):
            raise ValueError(
                f"Column {cells.name!r} had the offsets {_named(self.zones)} in fit, which name no "
                f"zone, so the local time of a date in {_named(others)} is unknown. Convert it to "
                "the local zone with pd.to_datetime(column, utc=True).dt.tz_convert(zone)."
            )
        return np.column_stack([cells.data, cells.data + offsets])

    def _outputs(self, filled: Array, read: Array) -> list[Array]:
        waves = [
            getattr(np, shape)(2 * math.pi * k * (read[:, 1] / _CYCLES[cycle][0] % 1))
            for cycle, k, shape in self.waves
        ]
        return [filled / _YEAR, *map(np.nan_to_num, waves)]


@stored("levels")
@dataclass(frozen=True)
class Levels:
    """An indicator for each of `levels`. Those in `late` were appended.

    If `is_random`, they share a prior scale of their own, and even the `reference` is among them.
    A new level has no indicator, so it is then the average level, and otherwise the reference.
    A pooled column has one level for all rare and new labels, and so needs none appended.
    """

    name: str
    reference: str | int
    levels: tuple[str | int, ...]
    is_pooled: bool
    late: tuple[str | int, ...]
    is_random: bool

    @property
    def names(self) -> list[str]:
        return [self.describe(level) for level in self.levels]

    @property
    def appended(self) -> list[bool]:
        late = set(self.late)
        return [level in late for level in self.levels]

    @property
    def error_squares(self) -> list[float]:
        """A new level is taken to be like any of the known ones."""
        return [1 / len({*self.levels, self.reference})] * len(self.levels)

    @cached_property
    def apart(self) -> set[str]:
        """The keys that the anchor rows gave several levels."""
        known = {*self.levels, self.reference} - {*self.late}
        keys = Counter(match_key(level) for level in known if isinstance(level, str))
        return {key for key, count in keys.items() if count > 1}

    def describe(self, level: str | int = _OTHER) -> str:
        words: dict[Any, str] = {_GAP: " is missing", _OTHER: " is another value"}
        return self.name + words.get(level, f"={level}")

    def with_appended(self, cells: Cells) -> "Encoder":
        if self.reference == _GAP and not self.levels:  # the anchor rows hold only gaps
            cells = parse_dates(cells) if looks_like_dates(cells) else cells
            if cells.kind == "dates":
                return Dates(self.name, _ORIGIN, "given", 0.0, ("dates",), (), _zones(cells), None)
            if cells.kind in ("numbers", "durations"):
                return Numbers(self.name, 0.0, "given", 0.0, (cells.kind,))
        late = _level_counts(cells.take(self.unknown(self.read(cells))), self.apart)
        rivals = {} if cells.labels is None or self.is_pooled else rival_spellings(cells.counts())
        for key in rivals.keys() - self.apart:
            raise ValueError(
                f"Column {self.name!r} holds both {rivals[key][0]!r} and {rivals[key][1]!r}, too "
                "often for a slip and too seldom to be sure that they differ. If they do, rename "
                "one with .replace. If not, give them one spelling, as .str.lower() does."
            )
        return replace(self, levels=_in_order([*self.levels, *late]), late=_in_order(late))

    def read(self, cells: Cells) -> Array:
        """Return each row's position among the levels. A reference with no column comes last."""
        places: dict[Any, int] = {level: j for j, level in enumerate(self.levels)}
        places.setdefault(self.reference, len(places))
        by_key = {level_key(t, self.apart): j for t, j in places.items() if isinstance(t, str)}
        other = places.get(_OTHER, _NEW) if self.is_pooled or not by_key else _NEW
        gap = places.get(_GAP, other if self.is_pooled else _NEW)
        if cells.labels is not None:
            labels, rows = cells.labels.tolist(), cells.data
            other = other if self.is_pooled else _NEW
        elif by_key and cells.kind != "gaps":  # codes or dates that are no longer declared
            values, rows = np.unique(cells.data, return_inverse=True)
            labels, by_key = _as_labels(cells, values, by_key)
        else:
            return np.where(cells.gaps, gap, other).astype(np.int32)
        by_key.setdefault("", gap)
        codes = [
            places[text] if text in places else by_key.get(level_key(text, self.apart), other)
            for text in labels
        ]
        return np.array(codes, dtype=np.int32)[rows]

    def encode(self, read: Array) -> Array:
        return read[:, None] == np.arange(len(self.levels))

    def encode_sparsely(self, read: Array) -> Matrix:
        is_held = (read >= 0) & (read < len(self.levels))
        edges = np.append(0, is_held.cumsum()).astype(np.int32)
        entries = np.ones(edges[-1]), read[is_held], edges
        return sparse.csr_array(entries, shape=(len(read), len(self.levels)))

    def unknown(self, read: Array) -> Array:
        return read == _NEW


Encoder = Numbers | Levels


def learn(cells: Cells, *, is_random: bool) -> Encoder:
    """Return the encoder of a column, given its cells in the anchor rows."""
    if looks_like_dates(cells):
        cells = parse_dates(cells)
    if cells.labels is not None or cells.kind == "gaps":
        return _learn_levels(cells, is_random)
    fill, flag = float(np.median(cells.given)), "anchor" if cells.gaps.any() else None
    gaps = np.abs(cells.given - fill)
    spread = float(np.sqrt(np.square(gaps.clip(max=np.quantile(gaps, _UNCUT))).mean()))
    if cells.kind != "dates":
        return Numbers(cells.name, fill, flag, spread, (cells.kind,))
    dates = Dates(cells.name, fill, flag, spread, ("dates",), (), _zones(cells), None)
    return _with_waves(dates, cells.take(~cells.gaps))


def _with_waves(dates: Dates, cells: Cells) -> Dates:
    """Keep the waves that the dates span and resolve, and that no earlier waves restate."""
    waves = [
        (cycle, k, shape)
        for cycle, (period, n_harmonics) in _CYCLES.items()
        if np.ptp(cells.data) > 0.9 * period > np.diff(np.unique(cells.data)).min()
        for k in range(1, n_harmonics + 1)
        for shape in ("sin", "cos")
    ]
    every = replace(dates, flag=None, waves=tuple(waves))
    values = every.encode(every.read(cells))[:, 1:]
    kept: list[int] = []
    for j, wave in enumerate(values.T):
        earlier = np.column_stack([np.ones(len(wave)), values[:, kept]])
        if np.std(wave - earlier @ np.linalg.lstsq(earlier, wave, rcond=None)[0]) > _LEAST_SWING:
            kept.append(j)
    return replace(dates, waves=tuple(waves[j] for j in kept))


def _learn_levels(cells: Cells, is_random: bool) -> Levels:
    apart = () if cells.labels is None else rival_spellings(cells.counts(), _SURE_RIVALS)
    counts = _level_counts(cells, apart)
    # The commonest level is the best reference, but between rivals it would change with the seed.
    levels, most = _in_order(counts), max(counts.values())
    reference = next(level for level in levels if 2 * counts[level] >= most)
    if not is_random or len(levels) == 1:
        levels = tuple(level for level in levels if level != reference)
    encoder = Levels(cells.name, reference, levels, False, (), is_random)
    if len(counts) < _LEAST_NAMES or [*counts.values()].count(1) < _NEARLY_ALL * len(counts):
        return encoder
    encoder = pooled(encoder, cells, 2)
    if (share := pooled_share(encoder, cells)) > 0.5:
        warn(
            f"Column {cells.name!r} is text whose values seldom repeat, so the model cannot tell "
            f"{share:.0%} of them apart. Convert it if it holds numbers or dates, and drop it if "
            "it names the rows."
        )
    return encoder


def pooled(encoder: Levels, cells: Cells, least: int) -> Levels:
    """Take as one the levels with fewer than `least` of the anchor rows' `cells`."""
    counts = _level_counts(cells, encoder.apart)
    kept = _in_order([level for level, count in counts.items() if count >= least])
    return replace(encoder, reference=_OTHER, levels=kept, is_pooled=True)


def pooled_share(encoder: Levels, cells: Cells) -> float:
    """Return the share of the cells with a value that fall in the pool."""
    return float(np.mean(encoder.read(cells)[~cells.gaps] == len(encoder.levels)))


def _level_counts(cells: Cells, apart: Collection[str]) -> Counter[Any]:
    """Count the rows of each level, under its usual spelling. Without labels, all are gaps."""
    typed = {"": len(cells.gaps)} if cells.labels is None else cells.counts()
    counts: Counter[Any] = Counter()
    for text, usual in usual_spellings(typed, apart).items():
        counts[usual.strip() if match_key(usual) else _GAP] += typed[text]
    return +counts


def _in_order(levels: Any) -> tuple[Any, ...]:
    labels = sorted(sorted(level for level in levels if isinstance(level, str)), key=match_key)
    return (*labels, *sorted(level for level in levels if isinstance(level, int)))


def _as_labels(cells: Cells, values: Array, by_key: dict[str, int]) -> tuple[list[str], Any]:
    """Write numbers or dates as text, and return the levels that they can match, by that text."""
    read, levels = (float if cells.kind == "numbers" else np.datetime64), {}
    for key, place in by_key.items():
        with contextlib.suppress(ValueError):
            levels[match_key(label(read(key)))] = place
    _check_kind(cells, ("text", "numbers", "dates") if levels else ("text",))
    if cells.kind == "dates":
        return np.round(1e6 * values).astype("M8[us]").astype(str).tolist(), levels
    return list(map(label, values.tolist())), levels


def _check_kind(cells: Cells, kinds: tuple[str, ...]) -> None:
    if cells.kind not in (*kinds, "gaps"):
        raise ValueError(
            f"Column {cells.name!r} held {kinds[0]} in fit, and now holds {cells.kind}. Give it "
            "the type that it had then."
        )


def _as_dates(cells: Cells) -> Cells:
    return cells if cells.labels is None else parse_dates(cells)


def _zones(cells: Cells) -> tuple[Any, ...]:
    """Return the commonest zone that has a name, or else every offset."""
    counts = Counter(() if cells.zones is None else cells.zones[~cells.gaps])
    names = [zone for zone, _ in counts.most_common() if isinstance(zone, str)]
    return tuple(names[:1] or sorted(map(float, counts)))


def _named(zones: Any) -> str:
    return " and ".join(z if isinstance(z, str) else f"UTC{z / 3600:+g}" for z in zones)


def _own_offsets(cells: Cells) -> Array:
    assert cells.zones is not None
    offsets = np.zeros(len(cells.gaps))
    for zone in set(cells.zones[~cells.gaps]):
        offsets[cells.zones == zone] = _offsets(cells.data[cells.zones == zone], zone)
    return offsets


def _offsets(seconds: Array, zone: str | float) -> Array:
    """Return how far the clock of `zone` is ahead of UTC at each moment."""
    if not isinstance(zone, str):
        return np.full(len(seconds), zone)
    clock, epoch = ZoneInfo(zone), datetime.datetime.fromtimestamp(0, datetime.timezone.utc)

    def at(moments: Array, step: float) -> Array:
        steps, places = np.unique(moments // step * step, return_inverse=True)
        local: Any = [(epoch + datetime.timedelta(seconds=s)).astimezone(clock) for s in steps]
        return np.array([moment.utcoffset().total_seconds() for moment in local])[places]

    seconds = np.nan_to_num(seconds)
    offsets = at(seconds, DAY)
    changes = offsets != at(seconds + DAY, DAY)  # on these days alone
    offsets[changes] = at(seconds[changes], _OFFSET_STEP)
    return offsets

"""How one column of a table becomes columns of numbers.

`learn` sees the anchor rows alone. `with_appended` may then add, for what only other training rows
hold, indicators that are 0 on every anchor row. It changes nothing else, so each output is a
function of its cell that the anchor rows fixed.
"""

import datetime
import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skpacbayes._features.cells import DAY, Cells, label, looks_like_dates, parse_dates
from skpacbayes._storage import stored
from skpacbayes._types import Array
from skpacbayes._warnings import warn

_MOST_LEVELS = 200
# Levels that the anchor rows hold once foretell those that they lack. A column is pooled if there
# are more than so many, or if they take nearly all of its cells, as in a column of names.
_MOST_SINGLES, _NEARLY_ALL, _LEAST_CELLS = 40, 0.9, 8
_MOST_KEPT, _LEAST_COUNT = 100, 3  # of a pooled column's levels
_MANY_NEW = 10  # rows with a new level, from which a majority suggests another spelling
_UNCUT = 0.9  # of a column's values count in full toward its spread, so that bad rows do not
_YEAR = 365.2425 * DAY
# Three waves give each weekday its own effect.
_CYCLES = {"year": (_YEAR, 2), "week": (7 * DAY, 3), "day": (DAY, 3)}
_LEAST_SWING = 0.3  # the sd of a wave that the dates can show; a full one has 0.71
_OFFSET_STEP = 900.0  # seconds; clocks change on the quarter hour
# No label is equal to these two.
_GAP, _OTHER = 0, 1


@stored("numbers")
@dataclass(frozen=True)
class Numbers:
    """The value, with `fill` at a gap. `flag` is "anchor" or "appended" if gaps have a column.

    `spread` is how far a value typically lies from `fill`.
    """

    name: str
    fill: float
    flag: str | None
    spread: float = field(default=0.0, kw_only=True)

    @property
    def value_names(self) -> list[str]:
        return [self.name]

    @property
    def names(self) -> list[str]:
        return self.value_names + [f"{self.name} is missing"] * bool(self.flag)

    @property
    def appended(self) -> list[bool]:
        return [False] * len(self.value_names) + [self.flag == "appended"] * bool(self.flag)

    def with_appended(self, cells: Cells) -> "Numbers":
        return replace(self, flag="appended") if cells.gaps.any() and not self.flag else self

    def encode(self, cells: Cells) -> Array:
        values = self._values(cells)
        return np.column_stack([values, cells.gaps]) if self.flag else values

    def unknown(self, cells: Cells) -> Array:
        """Mark the cells of a kind that training never saw."""
        return cells.gaps & (self.flag is None)

    @property
    def error_squares(self) -> list[float]:
        """The mean square by which each output may be off at an unknown cell."""
        return [self.spread**2] + [0.0] * bool(self.flag)

    def _values(self, cells: Cells) -> Array:
        _check_kind(cells, "numbers")
        return self._filled(cells)[:, None]

    def _filled(self, cells: Cells) -> Array:
        return np.where(cells.gaps, self.fill, cells.values).astype(float)


@stored("dates")
@dataclass(frozen=True)
class Dates(Numbers):
    """A trend in years, and `waves` of (cycle, harmonic, "sin" or "cos") on the clock of `zone`."""

    zone: Any
    waves: tuple[tuple[str, int, str], ...]

    @property
    def value_names(self) -> list[str]:
        waves = [f"{self.name}: {shape} {k} of the {cycle}" for cycle, k, shape in self.waves]
        return [f"{self.name}: years", *waves]

    @property
    def error_squares(self) -> list[float]:
        return [(self.spread / _YEAR) ** 2] + [0.5] * len(self.waves) + [0.0] * bool(self.flag)

    def _values(self, cells: Cells) -> Array:
        cells = parse_dates(cells) if cells.kind == "text" else cells
        _check_kind(cells, "dates")
        if cells.kind == "dates" and (cells.zones is None) != (self.zone is None):
            had = "no time zone" if self.zone is None else f"the time zone {self.zone}"
            raise ValueError(
                f"Column {cells.name!r} had {had} in fit, and dates with and without a zone "
                "cannot be compared."
            )
        seconds = self._filled(cells)
        clock = seconds if self.zone is None else _wall_clock(seconds, self.zone)
        waves = [
            getattr(np, shape)(2 * math.pi * k * (clock / _CYCLES[cycle][0] % 1)) * ~cells.gaps
            for cycle, k, shape in self.waves
        ]
        return np.column_stack([seconds / _YEAR, *waves])


@stored("levels")
@dataclass(frozen=True)
class Levels:
    """An indicator for each of `levels`, against `reference`. Those in `late` were appended.

    A pooled column has one level for all rare and new labels, and so needs none appended.
    """

    name: str
    reference: str | int
    levels: tuple[str | int, ...]
    is_pooled: bool = False
    late: tuple[str | int, ...] = ()

    @property
    def names(self) -> list[str]:
        return [self.describe(level) for level in self.levels]

    @property
    def appended(self) -> list[bool]:
        return [level in self.late for level in self.levels]

    def describe(self, level: str | int) -> str:
        words: dict[Any, str] = {_GAP: " is missing", _OTHER: " is another value"}
        return self.name + words.get(level, f"={level}")

    def with_appended(self, cells: Cells) -> "Levels":
        late = set(self._keys(cells)) - {self.reference, *self.levels}
        return replace(self, levels=_in_order([*self.levels, *late]), late=_in_order(late))

    def encode(self, cells: Cells) -> Array:
        places = {level: j for j, level in enumerate([*self.levels, self.reference])}
        codes = np.array([places.get(key, -1) for key in self._keys(cells)])
        if (n_new := np.sum(codes < 0)) >= max(_MANY_NEW, len(codes) / 2):
            warn(
                f"In {n_new} of {len(codes)} rows, column {self.name!r} holds a level that fit did "
                f"not see. They are predicted as if {self.describe(self.reference)}."
            )
        return codes[:, None] == np.arange(len(self.levels))

    def unknown(self, cells: Cells) -> Array:
        known = {self.reference, *self.levels}
        return np.array([key not in known for key in self._keys(cells)])

    @property
    def error_squares(self) -> list[float]:
        """A new level is taken to be like any of the known ones."""
        return [1 / (len(self.levels) + 1)] * len(self.levels)

    def _keys(self, cells: Cells) -> list[Any]:
        known = {self.reference, *self.levels}
        labels = [level for level in known if isinstance(level, str)]
        if cells.kind == "numbers" and any(map(_is_number, labels)):  # codes, no longer declared
            cells = replace(
                cells, kind="text", values=np.array([*map(label, cells.values)], object)
            )
        elif labels:
            _check_kind(cells, "text")
        keys = _level_keys(cells)
        return [key if key in known else _OTHER for key in keys] if self.is_pooled else keys


Encoder = Numbers | Levels


def learn(cells: Cells) -> Encoder:
    """Return the encoder of a column, given its cells in the anchor rows."""
    if cells.kind == "text" and looks_like_dates(cells):
        cells = parse_dates(cells)
    if cells.kind in ("text", "gaps"):
        return _learn_levels(cells)
    fill, flag = float(np.median(cells.given)), "anchor" if cells.gaps.any() else None
    gaps = np.abs(cells.given - fill)
    spread = float(np.sqrt(np.square(gaps.clip(max=np.quantile(gaps, _UNCUT))).mean()))
    if cells.kind == "numbers":
        return Numbers(cells.name, fill, flag, spread=spread)
    return replace(_learn_dates(cells.take(~cells.gaps), fill, flag), spread=spread)


def _learn_dates(cells: Cells, fill: float, flag: str | None) -> Dates:
    """Keep the waves that the dates span and resolve, and that no earlier waves restate."""
    zone = None
    if cells.zones is not None:
        names = np.array([str(zone) for zone in cells.zones])
        zone = cells.zones[np.argmax(names == Counter(names).most_common(1)[0][0])]
    waves = [
        (cycle, k, shape)
        for cycle, (period, n_harmonics) in _CYCLES.items()
        if np.ptp(cells.values) > 0.9 * period > np.diff(np.unique(cells.values)).min()
        for k in range(1, n_harmonics + 1)
        for shape in ("sin", "cos")
    ]
    values = Dates(cells.name, fill, None, zone, tuple(waves)).encode(cells)[:, 1:]
    kept: list[int] = []
    for j, wave in enumerate(values.T):
        earlier = np.column_stack([np.ones(len(wave)), values[:, kept]])
        if np.std(wave - earlier @ np.linalg.lstsq(earlier, wave, rcond=None)[0]) > _LEAST_SWING:
            kept.append(j)
    return Dates(cells.name, fill, flag, zone, tuple(waves[j] for j in kept))


def _learn_levels(cells: Cells) -> Levels:
    counts = Counter(_level_keys(cells))
    labels = [level for level in _in_order(counts) if level != _GAP]
    n_singles, n_given = sum(counts[level] == 1 for level in labels), len(cells.given)
    is_pooled = (
        len(labels) > _MOST_LEVELS
        or n_singles > _MOST_SINGLES
        or (n_given >= _LEAST_CELLS and n_singles >= _NEARLY_ALL * n_given)
    )
    if is_pooled:
        for rank, level in enumerate(sorted(labels, key=lambda level: -counts[level])):
            if rank >= _MOST_KEPT or counts[level] < _LEAST_COUNT:
                counts[_OTHER] += counts.pop(level)
        _warn_if_mostly_pooled(cells.name, counts[_OTHER] / n_given)
    # The commonest level is the best reference, but between rivals it would change with the seed.
    levels, most = _in_order(counts), max(counts.values())
    reference = next(level for level in levels if 2 * counts[level] >= most)
    return Levels(cells.name, reference, tuple(k for k in levels if k != reference), is_pooled)


def _warn_if_mostly_pooled(name: str, share: float) -> None:
    if share > 0.5:
        warn(
            f"Column {name!r} is text whose values seldom repeat, so the model cannot tell "
            f"{share:.0%} of them apart. Convert it if it holds numbers or dates, and drop it if "
            "it names the rows."
        )


def _level_keys(cells: Cells) -> list[Any]:
    """Numbers and dates come here only if the anchor rows had none, and then count as one level."""
    keys = cells.values if cells.kind == "text" else [_OTHER] * len(cells.gaps)
    return [_GAP if is_gap else key for key, is_gap in zip(keys, cells.gaps, strict=True)]


def _in_order(levels: Any) -> tuple[Any, ...]:
    return tuple(sorted(levels, key=lambda level: (isinstance(level, int), level)))


def _is_number(text: str) -> bool:
    return text.lstrip("-").replace(".", "", 1).isdigit()


def _check_kind(cells: Cells, kind: str) -> None:
    if cells.kind not in (kind, "gaps"):
        raise ValueError(f"Column {cells.name!r} held {kind} in fit, and now holds {cells.kind}.")


def _wall_clock(seconds: Array, zone: Any) -> Array:
    steps, places = np.unique(seconds // _OFFSET_STEP * _OFFSET_STEP, return_inverse=True)
    epoch = datetime.datetime.fromtimestamp(0, datetime.timezone.utc)
    offsets: list[Any] = [
        (epoch + datetime.timedelta(seconds=step)).astimezone(zone).utcoffset() for step in steps
    ]
    return seconds + np.array([offset.total_seconds() for offset in offsets])[places]

"""Histograms over the draws and the certified rows, by class, on grids fixed in advance."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._storage import stored
from skpacbayes._types import Array


@dataclass(frozen=True)
class Gauge:
    """``read(scores, rows)`` gives each row and draw a number whose whole part is one of `n_bins`.

    It is at most ``n_bins - 1``, a higher one is worse, and `scores` are left alone.
    """

    read: Callable[[Array, Rows], Array]
    n_bins: int


@dataclass(frozen=True)
class Histogram:
    """The `masses` of losses in [0, 1] that are at most `levels`, on `n` independent units.

    In a group each row has an equal share. That is the mean over the choice of one row from each
    group, so by Jensen's inequality a bound for independent rows holds.
    """

    levels: Array
    masses: Array
    n: int

    @property
    def mean(self) -> float:
        return min(float(self.levels @ self.masses), 1.0)


@stored("tally")
@dataclass(frozen=True)
class Tally:
    """The masses, (n_classes, n_used), of the `bins` in use. A response counts as one class.

    `joint` adds up to 1 over all `n` units. Each row of `within` adds up to 1, over the `counts`
    units that hold that class.
    """

    bins: Array
    joint: Array
    within: Array
    n: int
    counts: Array

    def pooled(self, levels: Array) -> Histogram:
        """Return the histogram of a loss that is `levels`, which broadcast against `joint`."""
        levels = np.broadcast_to(levels, self.joint.shape)
        return Histogram(levels.ravel(), self.joint.ravel(), self.n)

    def of_class(self, levels: Array, code: int) -> Histogram:
        levels = np.broadcast_to(levels, self.joint.shape)
        return Histogram(levels[code], self.within[code], int(self.counts[code]))


class Tallier:
    """Builds a `Tally` from tiles of scores, which may come from several threads."""

    def __init__(self, gauge: Gauge, rows: Rows, weights: Array) -> None:
        self.gauge, self.rows, self.weights, self.lock = gauge, rows, weights, threading.Lock()
        self.codes = rows.y.astype(np.intp) if rows.n_classes else np.zeros(len(rows), np.intp)
        self.counts, within = np.zeros(max(rows.n_classes, 1), dtype=int), np.empty(len(rows))
        for code in range(len(self.counts)):
            members = rows.take(self.codes == code)
            self.counts[code], within[self.codes == code] = members.n_units, members.unit_shares()
        self.shares = [rows.unit_shares(), within] if rows.groups is not None else [within]
        self.is_even = rows.groups is None and np.ptp(weights) == 0
        self.totals = np.zeros((len(self.shares), len(self.counts) * gauge.n_bins))

    def add(self, readings: list[Array], rows: Rows, part: slice) -> None:
        """`rows` are the run `part` of all the rows."""
        cells = reduce(np.maximum, (self.gauge.read(scores, rows) for scores in readings))
        if len(self.counts) > 1:
            cells += (self.gauge.n_bins * self.codes[part, None]).astype(cells.dtype)
        cells = cells.astype(np.intp, copy=False)
        for totals, shares in zip(self.totals, self.shares, strict=True):
            masses = 1.0 if self.is_even else np.outer(shares[part], self.weights).ravel()
            with self.lock:
                np.add.at(totals, cells.ravel(), masses)

    def finish(self) -> Tally:
        totals = self.totals.reshape(len(self.shares), len(self.counts), -1)
        bins, n = np.flatnonzero(totals[0].any(axis=0)), self.rows.n_units
        totals = totals[..., bins] * (self.weights[0] if self.is_even else 1.0)
        within = totals[-1] / np.maximum(self.counts, 1)[:, None]
        return Tally(bins, totals[0] / max(n, 1), within, n, self.counts)

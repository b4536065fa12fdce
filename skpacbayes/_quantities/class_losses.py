"""A classifier's losses on the certified rows, read from histograms that are rounded against it.

With two classes one histogram of the margin serves every loss and every threshold.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from skpacbayes._core.measurement import Measurement
from skpacbayes._core.methods import histogram_bound
from skpacbayes._core.options import Options
from skpacbayes._core.rows import Rows
from skpacbayes._core.tally import Gauge, Histogram, Tally
from skpacbayes._quantities.margins import margins
from skpacbayes._types import Array

# Bin b holds the margins in ((_ZERO - 1 - b) / _STEPS, (_ZERO - b) / _STEPS]. The ends are open.
_STEPS, _ZERO, _N_BINS = 128, 2048, 4096
_SIGNS = np.array([[-1.0], [1.0]])
_ROUNDING = 1e-9  # of a probability or a log odds, in whatever predicts with it


def class_gauges(n_classes: int, *, soft: bool, offset: float) -> dict[str, Gauge]:
    """Return what is tallied. A draw says the second of two classes above a score of `offset`."""

    def margin_bins(scores: Array, rows: Rows) -> Array:
        if n_classes > 2:
            bins = _ZERO - _STEPS * margins(scores.copy(), rows.y, soft=True)
            return np.clip(bins, 0, _N_BINS - 1, out=bins).astype(np.intp)
        # float32 holds every edge exactly, so rounding can only move a margin to a worse bin.
        with np.errstate(over="ignore"):
            bins = (scores[:, 0] - offset if offset else scores[:, 0]).astype(np.float32)
            bins *= (_STEPS * (1 - 2.0 * rows.y)).astype(np.float32)[:, None]
        bins += _ZERO
        return np.clip(bins, 0, _N_BINS - 1, out=bins)

    def error_bins(scores: Array, rows: Rows) -> Array:
        return (margins(scores.copy(), rows.y, soft=False) <= 0).astype(np.intp)

    gauges = {"error": Gauge(error_bins, 2)} if n_classes > 2 else {}
    if soft or n_classes == 2:
        gauges["margin"] = Gauge(margin_bins, _N_BINS)
    return gauges


@dataclass(frozen=True)
class ClassLosses:
    """The losses of `measurement` at a `threshold`. `soft` and `offset` are as in `class_gauges`.

    With `is_majority`, the draws give probabilities, but `predict` counts the classes they say.
    """

    measurement: Measurement
    soft: bool
    offset: float
    threshold: float
    is_majority: bool

    @property
    def tally(self) -> Tally:
        """The histogram from which errors are read."""
        return self.measurement.readings.get("error") or self.measurement.reading("margin")

    @property
    def n_classes(self) -> int:
        return len(self.tally.counts)

    def misses(self) -> tuple[Tally, Array]:
        """Return a draw's error. A tie is one, so it does not matter who wins ties."""
        if self.n_classes > 2:
            return self.tally, self.tally.bins.astype(float)
        shift = float(logit(self.threshold)) - self.offset if self.soft else 0.0
        needed = _SIGNS * shift + _ROUNDING * (shift != 0)
        return self.tally, 1.0 * (_least_margins(self.tally) < needed)

    def soft_errors(self) -> tuple[Tally, Array]:
        """Return a draw's 1 - p(y | x)."""
        if not self.soft:
            return self.misses()
        tally = self.measurement.reading("margin")
        log_odds = _least_margins(tally) + (_SIGNS * self.offset if self.n_classes == 2 else 0)
        return tally, expit(_ROUNDING - log_odds)

    def least_soft_errors(self) -> Array:
        """Return, for each class, the mean soft error that it takes for an average to miss it."""
        if self.n_classes > 2:
            return np.full(self.n_classes, 0.5)
        return np.array([self.threshold, 1 - self.threshold])

    def draws_missing(self, code: int) -> Histogram:
        tally, levels = self.misses()
        return tally.of_class(levels, code)

    def class_bound(self, code: int, options: Options, delta: float) -> float:
        """Bound the share of one class that the target misses."""
        kl = self.measurement.kl
        if not options.is_averaged(self.measurement):
            return histogram_bound(self.draws_missing(code), kl, options, delta)
        if self.is_majority:
            return min(2 * histogram_bound(self.draws_missing(code), kl, options, delta), 1.0)
        tally, levels = self.soft_errors()
        soft_error = histogram_bound(tally.of_class(levels, code), kl, options, delta)
        return min(soft_error / float(self.least_soft_errors()[code]), 1.0)

    def details(self, options: Options) -> dict[str, float]:
        """Name the threshold if it matters. One draw's vote does not depend on it."""
        matters = self.threshold != 0.5 and (self.soft or options.is_averaged(self.measurement))
        return {"threshold": self.threshold} if matters else {}


def _least_margins(tally: Tally) -> Array:
    return np.where(tally.bins == _N_BINS - 1, -np.inf, (_ZERO - 1 - tally.bins) / _STEPS)

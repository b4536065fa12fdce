"""An absolute error that a given share of new rows stay within. It needs no cap and no moment."""

import math
from dataclasses import dataclass

import numpy as np

from skpacbayes._core.measurement import Draws, Measurement
from skpacbayes._core.methods import histogram_bound
from skpacbayes._core.options import Options
from skpacbayes._core.quantity import Claim, Quantity
from skpacbayes._core.rows import Rows
from skpacbayes._core.tally import Gauge, Histogram, Tally
from skpacbayes._quantities.capped_loss import CappedLoss, mirrored_pairs
from skpacbayes._types import Array

# The candidates are the floats with 4 bits of mantissa, 16 to an octave, in units of the anchor
# rows' typical residual. An error's leading bits are then its bin, and the last bin is open.
_DROPPED_BITS = 19
_FIRST, _LAST = np.array([2.0**-24, 2.0**24], np.float32).view(np.int32) >> _DROPPED_BITS
_BITS = np.arange(_FIRST + 1, _LAST + 1, dtype=np.int32) << _DROPPED_BITS
_EDGES = _BITS.view(np.float32).astype(float) * (1 + 1e-12)
# Each has its share of δ, most of which is within two octaves of the usual answer.
_MASSES = 1 / (1 + np.square(np.log2(_EDGES / 1.5) / 1.5))
_MASSES /= _MASSES.sum()
_TYPICAL_NATS = 12.0  # KL, δ and a candidate's mass together
_BASELINE_ROWS, _N_LEVELS = 8192, 200


@dataclass(frozen=True)
class ErrorQuantile(Quantity):
    level: float

    @property
    def name(self) -> str:
        return "error_quantile"

    def claim(self, measurement: Measurement, options: Options) -> Claim:
        options.require_plain("metric='error_quantile'")
        loss, own = measurement.quantity, _shares_beyond(measurement.reading("absolute_error"))
        assert isinstance(loss, CappedLoss)
        source, factor = measurement, 1
        if options.is_averaged(measurement):  # if the centre misses, so does one of each pair
            source, factor = mirrored_pairs(measurement, ""), 2
        beyond, allowed = _shares_beyond(source.reading("absolute_error")), 1 - self.level

        n = source.losses.n
        stake = _stake_against(allowed / factor, n)

        def holds(edge: int) -> bool:
            misses = Histogram(np.array([0.0, 1.0]), np.array([1 - beyond[edge], beyond[edge]]), n)
            delta = options.budget * _MASSES[edge]
            bound = histogram_bound(misses, source.kl, options, delta, stake)
            return options.on_clean_rows(factor * bound) <= allowed

        errors = np.append(loss.scale * _EDGES, math.inf)
        least = next(filter(holds, np.flatnonzero(factor * beyond < allowed).tolist()), -1)
        widths = measurement.readings.get("constant_errors")
        return Claim(
            value=float(errors[least]),
            worst=math.inf,
            empirical=float(errors[np.sum(own > allowed)]),
            n=n,
            kl=source.kl,
            baseline=None if widths is None else _at_level(widths, self.level),
            details={"metric": self.name, "level": self.level},
        )


def _stake_against(share: float, n: int) -> float:
    """Return the η that best shows misses to be rarer than `share`. It sees no data."""
    gap = math.sqrt(2 * share * (1 - share) * _TYPICAL_NATS / max(n, 1))
    seen = max(share - gap, share / 10)
    return (share - seen) / (share * (1 - seen))


def _shares_beyond(tally: Tally) -> Array:
    """Return the share of errors above each of the candidates."""
    masses = np.bincount(tally.bins, tally.joint[0], minlength=len(_EDGES) + 1)
    return np.cumsum(masses[::-1])[::-1][1:].clip(max=1)


def error_gauge(loss: CappedLoss) -> Gauge:
    def bins(scores: Array, rows: Rows) -> Array:
        errors = loss.errors(scores, rows)
        with np.errstate(over="ignore"):  # rounding cannot cross an edge downward
            errors /= loss.scale
            bits = np.abs(errors, dtype=np.float32).view(np.int32)  # NaN comes after infinity
        bits >>= _DROPPED_BITS
        bits -= _FIRST
        return np.clip(bits, 0, len(_EDGES), out=bits)

    return Gauge(bins, len(_EDGES) + 1)


def constant_errors(draws: Draws, rows: Rows) -> Array:
    """Return the best constant's quantile of the error, at evenly spaced levels up to 1."""
    sample = rows.sample(_BASELINE_ROWS)
    sample = sample[np.argsort(rows.y[sample])]
    ranks = np.cumsum(rows.unit_shares()[sample])
    places = np.searchsorted(ranks, np.linspace(0, ranks[-1], _N_LEVELS + 1))
    ends = rows.y[sample[places.clip(max=len(sample) - 1)]]
    return np.array([np.min(ends[k:] - ends[:-k]) / 2 for k in range(1, _N_LEVELS + 1)])


def _at_level(widths: Array, level: float) -> float:
    return float(np.interp(level * len(widths), np.arange(1, len(widths) + 1), widths))

"""Which residuals stand apart from the noise.

The noise may be any one hump, however skewed or long in the tail: a Johnson S_U distribution, whose
asinh is normal. Residuals stand apart if that hump fits the others so much better without them that
it pays for a second hump of their own, and for saying which rows are in it.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtr, pdtrc

from skpacbayes._types import Array

_OFFSETS = np.array([0.15, 0.3, 0.5, 0.75, 1, 1.5, 2, 3, 5])
# The hump's centre and the width at which its tails turn long, in scales.
_CENTERS, _WIDTHS = (
    grid.reshape(-1, 1)
    for grid in np.meshgrid(np.r_[-_OFFSETS, 0, _OFFSETS], [0.15, 0.3, 0.6, 1, 1.6, 3, 8, 50])
)
_SHAPE_NATS = 2 * np.log1p(1 / _WIDTHS)  # on few rows, a long tail needs some evidence too
_LEAST_SPREAD = 0.2
# A deep valley holds at most this share of the second hump's rows, within this many e-folds.
_DEPTH, _VALLEY = 0.15, 0.2
_COMPACT = 0.35  # the sd of a hump's logarithms
_LONG_TAIL, _EVEN = 5.0, 0.35  # scales, and the least share of such a tail on each side
_NEAREST = 2.4  # scales; nothing nearer stands apart
_POINTS = 250  # that stand for the residuals on each side
_MOST_HUMPS = 8
_CHANCE = 1e-3  # that Gaussian noise would put as many rows as far out
_CHASM = 3.5  # times as far out as the last residual before it
_EVIDENCE = 2.0  # nats
_LOG_RANGE = 6.0  # a second hump may lie anywhere over this many e-folds


def apart_limits(
    sizes: Array, most: int, n_fitted: float, is_credible: Callable[[Array, bool], bool]
) -> tuple[float, float]:
    """Return the limits beyond which at most `most` residuals, given in scales, stand apart.

    They are those of a fit that spent `n_fitted` parameters. A second hump counts only if
    `is_credible` says so, given its rows and whether a deep valley lies before it.
    """
    values, counts = _condensed(sizes)
    low, high = -math.inf, math.inf
    for _ in range(_MOST_HUMPS):
        if np.abs(values).max() <= _NEAREST:
            break
        hump = (
            np.arcsinh((values - _CENTERS) / _WIDTHS),
            np.log(np.hypot(values - _CENTERS, _WIDTHS)),
        )
        cuts = [
            cut
            for side in (-1, 1, 0)
            for cut in _best_cuts(values, counts, hump, side, most, n_fitted)
        ]
        for cut in sorted(cuts, reverse=True):
            beyond = (sizes >= low) & (sizes <= high) & (_reach(sizes, cut.side) > cut.limit)
            if is_credible(beyond, cut.is_deep):
                break
        else:
            break
        low = max(low, -cut.limit) if cut.side <= 0 else low
        high = min(high, cut.limit) if cut.side >= 0 else high
        inside = (values >= low) & (values <= high)
        most -= counts[~inside].sum()
        values, counts = values[inside], counts[inside]
    # A tail that is long on both sides pulls the fit nowhere, and only adds noise to it.
    beyond = (sizes >= low) & (sizes <= high) & (np.abs(sizes) > _LONG_TAIL)
    n_beyond, n_above = beyond.sum(), np.count_nonzero(sizes[beyond] > 0)
    is_even = min(n_above, n_beyond - n_above) >= max(_EVEN * n_beyond - math.sqrt(n_beyond) / 2, 2)
    if is_even and n_beyond <= most and is_credible(beyond, False):
        return max(low, -_LONG_TAIL), min(high, _LONG_TAIL)
    return low, high


class _Cut(NamedTuple):
    """It gains `nats` by setting aside what lies beyond `limit` on one `side`, or on both for 0."""

    is_deep: bool
    nats: float
    limit: float
    side: int


def _reach(values: Array, side: int) -> Array:
    return values * side if side else np.abs(values)


def _condensed(sizes: Array) -> tuple[Array, Array]:
    """Return sorted points and the number of residuals that each stands for."""
    ordered, n = np.sort(sizes), len(sizes)
    if n <= 2 * _POINTS:
        return ordered, np.ones(n)
    # Equal steps of asinh keep every gap, and the ranks keep the extremes.
    bent = np.arcsinh(ordered)
    steps = np.flatnonzero(np.diff(np.floor(bent * np.where(np.abs(bent) < 5, 30, 3)))) + 1
    starts = np.append(0, steps)
    counts = np.diff(starts, append=n)
    return np.sinh(np.add.reduceat(bent, starts) / counts), counts.astype(float)


def _best_cuts(
    values: Array, counts: Array, hump: tuple[Array, Array], side: int, most: int, n_fitted: float
) -> Iterator[_Cut]:
    """Yield the best cut in a deep valley and the best elsewhere, if they gain enough."""
    order = np.argsort(_reach(values, side), kind="stable")
    reach, counts = _reach(values, side)[order], counts[order]
    n_inner = np.cumsum(counts)
    total, n_outer = n_inner[-1], n_inner[-1] - n_inner[:-1]
    cuts = np.flatnonzero((reach[1:] > np.maximum(reach[:-1], _NEAREST)) & (n_outer <= most))
    if not len(cuts):
        return
    ends, (bent, slopes) = np.append(cuts, len(reach) - 1), hump
    mean, square, slope = (
        np.cumsum(counts * x[:, order], axis=1)[:, ends] / n_inner[ends]
        for x in (bent, bent**2, slopes)
    )
    spread = np.maximum(square - mean**2, (_LEAST_SPREAD / np.hypot(_WIDTHS, 1)) ** 2)
    costs = (n_inner[ends] * (0.5 * np.log(2 * np.pi * np.e * spread) + slope) + _SHAPE_NATS).min(
        axis=0
    )

    # The second hump is log-normal.
    m, logs = n_outer[cuts], np.log(reach.clip(1e-3))
    first, second = (np.cumsum((counts * x)[::-1])[::-1][cuts + 1] for x in (logs, logs**2))
    variance = (second - first**2 / m + 0.1).clip(0.1) / m
    own = first + (m - 1) / 2 * np.log(2 * np.pi * np.e * variance) + np.log(_LOG_RANGE * m)
    which = (
        gammaln(total + 1) - gammaln(m + 1) - gammaln(total - m + 1) + (side == 0) * m * math.log(2)
    )
    flattery = m * (n_fitted + 4) / (total - m)  # a fit of few rows makes the others look far
    gains = costs[-1] - costs[:-1] - own - which - flattery

    limits = np.sqrt(np.maximum(reach[cuts], _NEAREST) * reach[cuts + 1])
    below = np.append(0, n_inner)

    def crowd(at: Array) -> Array:
        return (
            below[np.searchsorted(logs, at + _VALLEY)] - below[np.searchsorted(logs, at - _VALLEY)]
        )

    peaks = np.maximum.accumulate(crowd(logs)[::-1])[::-1][cuts + 1]
    is_deep = crowd(np.log(limits)) <= _DEPTH * peaks
    # With no deep valley, what is spread over a wide range is a tail, and not a hump.
    gains[~is_deep & (variance > _COMPACT**2)] = -np.inf
    gains[pdtrc(m - 1, 2 * total * ndtr(-reach[cuts + 1])) > _CHANCE] = -np.inf
    # A few rows fit any hump, so a chasm needs no more evidence.
    is_chasm = reach[cuts + 1] > _CHASM * reach[cuts].clip(_NEAREST)
    gains[is_chasm] = gains[is_chasm].clip(_EVIDENCE)
    for deep in (True, False):
        best = np.argmax(np.where(is_deep == deep, gains, -np.inf))
        if is_deep[best] == deep and gains[best] >= _EVIDENCE:
            yield _Cut(deep, gains[best], limits[best], side)

"""Each column on its own: a warp that makes its usual values normal, its ties and its codes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from skpacbayes._storage import stored
from skpacbayes._types import Array

FAR = 4.0  # sds of the warped column, beyond which a value is extreme on its own
DECIMAL_FACTORS = np.array([10, 100, 1000, 0.1, 0.01, 0.001])
TIE_SHARE = 0.02  # one value counts for at most this share of the rows
_WILD_SPAN = 16.0  # the range of a wild value's log distance, on both sides together
_CORE_REACH = 2.0  # in lengths of the shortest half
_CORE_PRICE = 2.0  # nats against calling all that lies outside the core wrong
_WARP_PRICE = 2.0
_CODE_PRICE = 6.0  # nats of a column's tail, past which a tied value is a code
_SIGN_PRICE = 4.0
_FEW = 20
_SHARE_PRICE = 20
_LEAST_DECAY = 0.1
_DECAY_DOUBT = 2.0
_EDGE_DECAYS = 2.0

_LEVELS = (np.arange(25) + 0.5) / 25
_SCORES = ndtri(_LEVELS)
_LOW, _MIDDLE, _HIGH = 4, 12, 20  # the levels near -1, 0 and 1 sd


@stored("cell_margins")
@dataclass(frozen=True)
class Margins:
    """The warp of a column is ``(asinh((v - center) / width) - mean) / sd``.

    `ties` (n_ties, n_columns) holds the common values, padded with NaN, and `shares` the share of
    the rows that holds each. `codes` is laid out like it. All else has shape (n_columns,).
    """

    center: Array
    width: Array
    mean: Array
    sd: Array
    median: Array
    spread: Array
    edges: Array
    decays: Array
    floor: Array
    ties: Array
    shares: Array
    codes: Array

    def warp(self, values: Array, at: Array | slice = slice(None)) -> Array:
        """Return the normal scores of `values`, whose last axis runs over the columns `at`."""
        bent = np.arcsinh((values - self.center[at]) / self.width[at])
        return (bent - self.mean[at]) / self.sd[at]

    def unwarp(self, scores: Array, at: Array) -> Array:
        bent = np.clip(scores, -2 * FAR, 2 * FAR) * self.sd[at] + self.mean[at]
        return self.center[at] + self.width[at] * np.sinh(bent)

    def slope(self, values: Array, at: Array) -> Array:
        """Return the warp's derivative."""
        return 1 / (self.sd[at] * np.hypot(self.width[at], values - self.center[at]))

    def rarity(self, scores: Array, at: Array | slice = slice(None)) -> Array:
        """Return how far `scores` lie in their columns' tails, in nats with the side's sign."""
        (low, high), (down, up) = self.edges[:, at], self.decays[:, at]
        rarity = np.maximum(scores - high, 0) / up + np.minimum(scores - low, 0) / down
        return rarity - _SIGN_PRICE * (scores < self.floor[at])

    def is_code(self, X: Array) -> Array:
        return (self.codes[:, None] == X).any(axis=0)


def wild_density(values: Array, median: Array, spread: Array) -> Array:
    """Return the density of a value that is uniform in the log of its distance from the median."""
    return 1 / (_WILD_SPAN * (np.abs(values - median) + FAR * spread))


def learn_margins(X: Array) -> tuple[Margins, Array]:
    """Return the margins of columns that each hold two values or more, and each cell's weight.

    The weights cap each tied value, so that a column that is mostly 0 is known by its other values.
    """
    order = np.argsort(X.T, axis=1)
    values = np.take_along_axis(X.T, order, axis=1)  # (n_columns, n_rows), with NaN last
    is_given = ~np.isnan(values)
    is_first = np.ones(values.shape, bool)
    is_first[:, 1:] = values[:, 1:] != values[:, :-1]
    runs = np.cumsum(is_first) - 1
    counts = np.bincount(runs)[runs].reshape(values.shape)
    n_given = is_given.sum(axis=1, keepdims=True)
    cap = np.maximum(TIE_SHARE * n_given, 1)
    weights = is_given * np.minimum(1, cap / counts)
    sizes = (is_given / np.minimum(counts, cap) * weights).sum(axis=1)  # the distinct values

    quantiles = _quantiles(values, weights)
    warps = _straighten(quantiles, sizes)
    _prefer_cores(warps, values, weights, quantiles, sizes)
    center, width, mean, sd, median, spread, below = warps[:, :, None]

    scores = (np.arcsinh((values - center) / width) - mean) / sd
    # A tie at either end may be a code, which must not vouch for itself.
    last = np.take_along_axis(values, n_given - 1, axis=1)
    is_end = (counts > 1) & ((values == values[:, :1]) | (values == last))
    votes = np.where(is_end, weights / counts.clip(max=cap), weights) * (np.abs(scores) < FAR)
    outer = _quantiles(np.nan_to_num(scores), votes).T
    ends, inner = outer[[0, -1]], outer[[3, -4]]
    decays = np.abs(ends - inner) / np.log(_LEVELS[3] / _LEVELS[0])
    decays += _LEAST_DECAY + _DECAY_DOUBT / sizes
    zero = ((np.arcsinh(-center / width) - mean) / sd)[:, 0] - 1e-9
    floor = np.where(ends[0] > zero, zero, -np.inf)
    none = np.empty((0, len(values)))
    margins = Margins(
        *warps[:-1],
        ends + [[-_EDGE_DECAYS], [_EDGE_DECAYS]] * decays,
        decays,
        floor,
        none,
        none,
        none,
    )
    is_far = np.abs(margins.rarity(scores.T).T) > _CODE_PRICE
    # A log sets 0 far from any positive column, so 0 is measured on the raw scale.
    is_far = np.where((values == 0) & (median > 0), median > FAR * below, is_far)
    is_tie = is_first & (counts > 1)
    n_far = [(is_far & side).sum(axis=1, keepdims=True) for side in (scores > 0, scores < 0)]
    # Slips of the decimal point tie by chance, but then no one value has many of the far cells.
    is_code = is_tie & is_far & (4 * counts > np.where(scores > 0, *n_far) + 3)
    is_common = is_tie & ~is_far & ((counts > cap) | (values == 0))
    margins = replace(
        margins,
        ties=_gather(values, is_common),
        shares=np.nan_to_num(_gather((counts - 1) / n_given, is_common)),
        codes=_gather(values, is_code),
    )
    cell_counts = np.empty(values.shape)
    np.put_along_axis(cell_counts, order, counts, axis=1)
    return margins, cell_counts.T


def _quantiles(values: Array, weights: Array) -> Array:
    """Return the quantiles at `_LEVELS`, (n_columns, n_levels), of sorted and weighted values."""
    shares = np.cumsum(weights / weights.sum(axis=1, keepdims=True))
    wanted = np.arange(len(values))[:, None] + _LEVELS
    # A level that falls between two values takes their mean, whichever way the sums were rounded.
    return sum(values.ravel()[np.searchsorted(shares, wanted + e)] for e in (-1e-9, 1e-9)) / 2


def _straighten(quantiles: Array, sizes: Array) -> Array:
    """Choose the warp that brings each column's quantiles nearest to a normal law's.

    Returns the first six fields of `Margins`, and the spread below the median: (7, n_columns).
    """
    first, low, median, high, last = quantiles[:, [0, _LOW, _MIDDLE, _HIGH, -1]].T
    spread = np.where(high > low, high - low, np.where(last > first, last - first, 1.0)) / 2
    below, above = (np.where(side > 0, side, spread) for side in (median - low, high - median))
    near = np.minimum(np.abs(low), np.abs(high))
    near = np.where(near > 0, near, np.minimum(below, above))
    zero = np.zeros_like(median)
    centers, widths = np.array(
        [
            (median, 30 * spread),  # all but straight
            *[(zero, k * near) for k in (0.3, 1, 3)],  # logs
            *[(median, k * np.minimum(below, above)) for k in (0.7, 2)],  # two long tails
            *[(first, k * below) for k in (0.3, 1, 3)],  # one long tail
            *[(last, k * above) for k in (0.3, 1, 3)],
        ]
    ).transpose(1, 0, 2)
    bent = np.arcsinh((quantiles[:, 1:-1] - centers[..., None]) / widths[..., None])
    scores = _SCORES[1:-1]
    means = bent.mean(axis=2)
    bent -= means[..., None]
    sds = bent @ scores / (scores @ scores)
    sds = np.where(sds > 0, sds, 1 / 30)
    misfits = ((bent / sds[..., None] - scores) ** 2).mean(axis=2) * sizes
    misfits[1:] += _WARP_PRICE * np.minimum(1, sizes / 50)
    best = np.argmin(misfits.round(6), axis=0), np.arange(len(median))
    return np.array([centers[best], widths[best], means[best], sds[best], median, spread, below])


def _prefer_cores(
    warps: Array, values: Array, weights: Array, quantiles: Array, sizes: Array
) -> None:
    """Refit in place the warps of columns that are likelier as a core of values among errors."""
    lengths = quantiles[:, _MIDDLE + 1 :] - quantiles[:, :_MIDDLE]
    start = np.argmin((lengths / warps[5][:, None]).round(9), axis=1)[:, None]
    low, length = (np.take_along_axis(a, start, axis=1) for a in (quantiles, lengths))
    middle, reach = low + length / 2, (_CORE_REACH + 0.5) * length
    outside = (np.abs(quantiles - middle) > reach).mean(axis=1)
    if not len(at := np.flatnonzero((outside > 1 / len(_LEVELS)) & (length[:, 0] > 0))):
        return
    inside = weights[at] * (np.abs(values[at] - middle[at]) <= reach[at])
    cores = _straighten(_quantiles(values[at], inside), sizes[at])
    gain = _log_likelihood(cores, quantiles[at], outside[at, None]) - _log_likelihood(
        warps[:, at], quantiles[at], 1 / len(_LEVELS)
    )
    share = (np.abs(values[at] - middle[at]) > reach[at]).mean(axis=1)
    is_better = gain * sizes[at] > _CORE_PRICE - _FEW / sizes[at] + _SHARE_PRICE * share
    warps[:, at[is_better]] = cores[:, is_better]


def _log_likelihood(warps: Array, values: Array, rate: Array | float) -> Array:
    """Return each column's mean log density, if a share `rate` is wild or off by one factor."""
    center, width, mean, sd, median, spread, _ = warps[:, :, None]
    factors = np.append(1, DECIMAL_FACTORS)[:, None, None]
    offsets = values / factors - center
    scores = (np.arcsinh(offsets / width) - mean) / sd
    densities = np.exp(-(scores**2) / 2) / (np.sqrt(2 * np.pi) * sd * np.hypot(width, offsets))
    wrong = (densities[1:] / factors[1:] + wild_density(values, median, spread)) / 2
    return np.log((1 - rate) * densities[0] + rate * wrong).mean(axis=2).max(axis=0)


def _gather(values: Array, chosen: Array) -> Array:
    """Return the chosen values of each column, padded with NaN: (most chosen, n_columns)."""
    columns = np.nonzero(chosen)[0]
    places = np.arange(len(columns)) - np.searchsorted(columns, columns)
    gathered = np.full((places.max(initial=-1) + 1, len(values)), np.nan)
    gathered[places, columns] = values[chosen]
    return gathered

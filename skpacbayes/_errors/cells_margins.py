"""Each column on its own: a warp that makes its usual values normal, its tails, ties and codes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from skpacbayes._storage import stored
from skpacbayes._types import Array

DECIMAL_FACTORS = np.array([10, 100, 1000, 0.1, 0.01, 0.001])
FAR = 4.0  # sds beyond which a value has no say in a fit
RARE = 3.0  # nats into its column's tail, where a value is extreme. A tie twice as rare is a code
TIE_SHARE = 0.02  # one value counts for at most this share of the rows
PRICE = 2.0  # nats for each choice that is fitted to a column
_WILD_SPAN = 16.0  # the range of a wild value's log distance, on both sides together
_CORE_REACH = 2.5  # lengths of the shortest half, from its middle
_LEAST_DECAY = 0.1  # sds. Even a hard bound has a tail
_ON_GRID = 1e-3  # steps
_ROUNDED = 0.1  # the share of slips that do not keep every digit
FEW = 20  # distinct values, below which a column's shape is mostly guessed

_LEVELS = (np.arange(25) + 0.5) / 25
_LOW, _MIDDLE, _HIGH = 4, 12, 20  # the levels near -1, 0 and 1 sd


@stored("cell_warps")
@dataclass(frozen=True)
class Warps:
    """Each column's map to normal scores, ``(asinh((v - center) / width) - mean) / sd``.

    In the methods, the last axis of `values` runs over the columns `at`.
    """

    center: Array
    width: Array
    mean: Array
    sd: Array
    median: Array
    spread: Array

    def scores(self, values: Array, at: Array | slice = slice(None)) -> Array:
        bent = np.arcsinh((values - self.center[at]) / self.width[at])
        return (bent - self.mean[at]) / self.sd[at]

    def slopes(self, values: Array, at: Array | slice = slice(None)) -> Array:
        return 1 / (self.sd[at] * np.hypot(self.width[at], values - self.center[at]))

    def wild_density(self, values: Array, at: Array | slice = slice(None)) -> Array:
        """Return a density that is uniform in the log of the distance from the median."""
        return 1 / (_WILD_SPAN * (np.abs(values - self.median[at]) + FAR * self.spread[at]))


@stored("cell_tails")
@dataclass(frozen=True)
class Tails:
    """Beyond its lower and upper `edges`, a column's scores thin out at the scales `decays`.

    `floor` is the score of 0 in a column that holds no negative value, and else -inf.
    """

    edges: Array
    decays: Array
    floor: Array

    def rarity(self, scores: Array, at: Array | slice = slice(None)) -> Array:
        """Return how far `scores` lie in their columns' tails, in nats with the side's sign."""
        (low, high), (down, up) = self.edges[:, at], self.decays[:, at]
        rarity = np.maximum(scores - high, 0) / up + np.minimum(scores - low, 0) / down
        return rarity - 2 * PRICE * (scores < self.floor[at])


@stored("cell_ties")
@dataclass(frozen=True)
class Ties:
    """Repeated values, (n_values, n_columns) with NaN as padding: the `codes`, and `common` ones.

    `shares` is the share of the rows that holds each common value. `totals` (n_columns,) is what a
    row that summed the others held, or NaN. It counts as a code. `grid` is that of `find_grids`.
    """

    codes: Array
    common: Array
    shares: Array
    totals: Array
    grid: Array

    def is_code(self, X: Array) -> Array:
        return (self.codes[:, None] == X).any(axis=0) | (self.totals == X)

    def share(self, values: Array, at: Array) -> Array:
        return (self.shares[:, at] * (self.common[:, at] == values)).sum(axis=0)


def learn_margins(X: Array) -> tuple[Warps, Tails, Ties, Array]:
    """Describe columns that each hold two values or more. Also count each cell's equals in its own.

    Tied values are capped, so a column that is mostly 0 is known by its other values.
    """
    order, each = np.argsort(X, axis=0), np.arange(X.shape[1])
    values = X[order, each]  # with NaN last
    is_first = np.ones(X.shape, bool)
    is_first[1:] = values[1:] != values[:-1]
    runs = np.cumsum(is_first, axis=0) + len(X) * each
    counts = np.bincount(runs.ravel())[runs]
    n_given = (is_given := ~np.isnan(values)).sum(axis=0)
    cap, n_distinct = np.maximum(TIE_SHARE * n_given, 1), (is_first & is_given).sum(axis=0)
    # A tie at either end may be a code. It must not shape the column, unless it is a usual level.
    is_end = (values == values[0]) | (values == values[n_given - 1, each])
    excess = counts * n_distinct / n_given
    caps = np.where(is_end, cap * np.minimum(excess, 1 / excess) ** 2, cap)
    weights = is_given * np.minimum(1, np.maximum(caps, 1) / counts)

    quantiles = _quantiles(values, weights)
    warps = _prefer_cores(
        _straighten(quantiles, n_distinct, find_steps(values)),
        values,
        weights,
        quantiles,
        n_distinct,
    )
    scores = warps.scores(values)
    votes = np.where(is_end, 1 / counts, weights) * (np.abs(scores) < FAR)
    outer = _quantiles(np.nan_to_num(scores), votes)
    ends, inner = outer[[0, -1]], outer[[3, -4]]
    decays = np.abs(ends - inner) / np.log(_LEVELS[3] / _LEVELS[0])
    decays += _LEAST_DECAY * (1 + FEW / n_distinct)
    zero = warps.scores(np.zeros(len(each))) - 1e-9
    tails = Tails(
        ends + PRICE * decays * [[-1], [1]], decays, np.where(ends[0] > zero, zero, -np.inf)
    )

    # A tie is itself surprising, in a column whose other values seldom repeat.
    tied = np.log(np.maximum(counts - 1, 1)).clip(max=PRICE) * (n_distinct / n_given) ** 4
    surprise = np.abs(tails.rarity(scores)) + tied * (scores >= tails.floor)
    is_far = surprise > 2 * np.where(scores < tails.floor, PRICE, RARE)
    # A log sets 0 far from any positive column, so 0 is measured on the raw scale.
    below = np.where(quantiles[_LOW] < warps.median, warps.median - quantiles[_LOW], warps.spread)
    is_far = np.where((values == 0) & (warps.median > 0), warps.median > FAR * below, is_far)
    n_far = np.where(scores > 0, *((is_far & s).sum(axis=0) for s in (scores > 0, scores < 0)))
    # Slips of the decimal point tie by chance, but then no one value has many of the far cells.
    is_code = is_first & is_far & (counts > 1) & (4 * (counts - 1) >= n_far)
    is_common = is_first & ~is_far & (counts > np.where(values == 0, 1, cap))
    shares = np.nan_to_num(_gather((counts - 1) / n_given, is_common))
    equals = np.empty(X.shape)
    equals[order, each] = counts
    codes, common, no_totals = _gather(values, is_code), _gather(values, is_common), each * np.nan
    return warps, tails, Ties(codes, common, shares, no_totals, find_grids(values)), equals


def find_steps(values: Array) -> Array:
    """Return a small gap between each sorted column's distinct values, which shows its rounding."""
    gaps = np.diff(values, axis=0, append=np.nan)
    gaps = np.sort(np.where(gaps > 0, gaps, np.nan), axis=0)
    return np.nan_to_num(gaps[(gaps > 0).sum(axis=0) // 4, np.arange(values.shape[1])], nan=1.0)


def find_grids(values: Array) -> Array:
    """Return the step of which nearly all values of a sorted column are multiples, or else NaN."""
    steps = find_steps(values)
    return np.where(np.mean(_off_grid(values, steps) > _ON_GRID, axis=0) < 0.2, steps, np.nan)


def chances_of_slips(values: Array, grid: Array | float, round_share: float = 1.0) -> Array:
    """Weigh the `DECIMAL_FACTORS`: most slips keep every digit of a value that was on the grid.

    So among whole numbers, 73 is seldom ten times a right value, and 7 is seldom a tenth of one. A
    70 speaks for a slip, if few values are so round: their share is `round_share`.
    """
    factors = DECIMAL_FACTORS[:, None]
    misses = _off_grid(values / factors.clip(1), grid)
    is_larger, cases = factors > 1, [misses < _ON_GRID, misses >= _ON_GRID]
    if_round = _ROUNDED + (1 - _ROUNDED) / round_share
    weights = [np.where(is_larger, if_round, _ROUNDED), np.where(is_larger, _ROUNDED, 1.0)]
    return np.select(cases, weights, 1.0)


def round_share(values: Array, grid: float) -> float:
    """Return the share of multiples of ten steps, less the largest values, which may be slips."""
    sizes = np.sort(np.abs(values[values != 0]))
    is_round = _off_grid(sizes[: len(sizes) * 3 // 4], 10 * grid) < _ON_GRID
    return max(is_round.sum() / max(len(is_round), 1), 0.1)


def _off_grid(values: Array, grid: Array | float) -> Array:
    return np.abs(values / grid - np.round(values / grid))


def _quantiles(values: Array, weights: Array) -> Array:
    """Return the quantiles at `_LEVELS` of each column of sorted, weighted values."""
    shares = np.cumsum((weights / weights.sum(axis=0)).T)
    wanted = _LEVELS[:, None] + np.arange(values.shape[1])
    # A level that falls between two values takes their mean, whichever way the sums were rounded.
    return values.T.ravel()[np.searchsorted(shares, [wanted - 1e-9, wanted + 1e-9])].mean(axis=0)


def _straighten(quantiles: Array, n_distinct: Array, steps: Array) -> Warps:
    """Choose the warp that brings each column's quantiles nearest to a normal law's."""
    first, low, median, high, last = quantiles[[0, _LOW, _MIDDLE, _HIGH, -1]]
    spread = np.maximum(high - low, steps) / 2
    below, above = (np.where(side > 0, side, spread) for side in (median - low, high - median))
    side, near = np.minimum(below, above), np.minimum(np.abs(low), np.abs(high))
    bends = [(0 * median, np.where(near > 0, near, side)), (first, below), (last, above)]
    centers, widths = np.array(
        [
            (median, 30 * spread),  # all but straight
            *[(median, k * side) for k in (0.7, 2)],  # two long tails
            *[(center, k * width) for center, width in bends for k in (0.3, 1, 3)],  # one
        ]
    ).transpose(1, 0, 2)
    widths = np.maximum(widths, 1e-150)  # so that no value overflows
    normal, inner = ndtri(_LEVELS)[:, None, None], slice(1, -1)
    bent = np.arcsinh((quantiles[:, None] - centers) / widths)
    means, sds = bent[inner].mean(axis=0), (bent * normal)[inner].sum(axis=0)
    # One step from the median is never far, however rare it is.
    sds = np.maximum(
        sds / (normal[inner] ** 2).sum(), steps / np.hypot(widths, median - centers) / 2
    ).clip(1e-9)
    scores, each = (bent - means) / sds, np.arange(len(median))
    misfits = (scores - normal) ** 2 * n_distinct / len(_LEVELS)
    prices = PRICE * n_distinct / (n_distinct + FEW) * (np.arange(len(centers)) > 0)[:, None]
    # The outermost quantiles count too, unless the inner ones show them to be errors.
    guess = np.argmin((misfits[inner].sum(axis=0) + prices).round(6), axis=0)
    misfits *= np.abs(scores[:, guess, each][:, None]) < FAR
    best = np.argmin((misfits.sum(axis=0) + prices).round(6), axis=0), each
    return Warps(centers[best], widths[best], means[best], sds[best], median, spread)


def _prefer_cores(
    warps: Warps, values: Array, weights: Array, quantiles: Array, n_distinct: Array
) -> Warps:
    """Refit the columns that are likelier as a core of values among many errors."""
    lengths = quantiles[_MIDDLE + 1 :] - quantiles[:_MIDDLE]
    shortest = np.argmin((lengths / warps.spread).round(9), axis=0), np.arange(len(n_distinct))
    middle, reach = quantiles[shortest] + lengths[shortest] / 2, _CORE_REACH * lengths[shortest]
    reach *= 1 + 1e-9  # a discrete value may lie exactly there
    n_outside = (np.abs(quantiles - middle) > reach).sum(axis=0)
    if not len(at := np.flatnonzero((n_outside > 1) & (reach > 0))):
        return warps
    values, quantiles, n_distinct = values[:, at], quantiles[:, at], n_distinct[at]
    is_outside = np.abs(values - middle[at]) > reach[at]
    cores = _straighten(
        _quantiles(values, weights[:, at] * ~is_outside), n_distinct, find_steps(values)
    )
    fields = np.array(list(vars(warps).values()))
    gains = _log_likelihood(cores, quantiles, n_outside[at] / len(_LEVELS))
    gains -= _log_likelihood(Warps(*fields[:, at]), quantiles, 1 / len(_LEVELS))
    # Errors are a minority. Of a few values, a warp can straighten any set, which proves little.
    prices = PRICE + FEW * (is_outside.mean(axis=0) - 1 / n_distinct)
    is_better = gains * n_distinct > prices
    fields[:, at[is_better]] = np.array(list(vars(cores).values()))[:, is_better]
    return Warps(*fields)


def _log_likelihood(warps: Warps, values: Array, rate: Array | float) -> Array:
    """Return each column's mean log density, if a share `rate` is wild or off by one factor."""
    factors = np.append(1, DECIMAL_FACTORS)[:, None, None]
    normal = np.exp(-(warps.scores(values / factors) ** 2) / 2) / np.sqrt(2 * np.pi)
    densities = normal * warps.slopes(values / factors) / factors
    wrong = (densities[1:] + warps.wild_density(values)) / 2
    return np.log((1 - rate) * densities[0] + rate * wrong).mean(axis=1).max(axis=0)


def _gather(values: Array, chosen: Array) -> Array:
    """Return the chosen values of each column, padded with NaN: (most chosen, n_columns)."""
    columns, rows = np.nonzero(chosen.T)
    places = np.arange(len(columns)) - np.searchsorted(columns, columns)
    gathered = np.full((places.max(initial=-1) + 1, values.shape[1]), np.nan)
    gathered[places, columns] = values[rows, columns]
    return gathered

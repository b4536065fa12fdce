"""The law of a real response, a count or an amount, if it is right and after each accident.

A right residual follows Johnson's S_U, with a scale that follows the fitted value. The accidents
are a wild value, a Gaussian lump in the residual or in y, and a factor.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_expit

from skpacbayes._core.rows import Rows
from skpacbayes._errors.cells_margins import (
    DECIMAL_FACTORS,
    chances_of_slips,
    find_grids,
    round_share,
)
from skpacbayes._errors.responses_leverage import NORMAL_MAD, unwarp, warp
from skpacbayes._errors.responses_mixture import CHARGE, VISIBLE, Explanation, ResponseLaw, log_wild
from skpacbayes._models.linear.held_out import HeldOut
from skpacbayes._storage import stored
from skpacbayes._types import Array

_FACTORS = np.array([1, *DECIMAL_FACTORS, -1])
_SOONER = 1.3  # under a log link an accident must show sooner, since a few sds are a large factor
# Added to a covariate's variance. With no signal, held-out scores vary only by their own rows' y.
_LEAST_SPREAD = 0.02
_WIDER = 0.01  # the odds of a residual that is twice as wide, since no tail is known well
_CODES = 1 - 10.0 ** np.arange(2, 7)  # -99, -999, ...; unlike 999, they are hardly ever meant
_HEAP = 0.05  # of the rows, for a favourite answer
_COMMON = 0.1  # of the rows, for a point mass inside y's range; at an end a tenth of that will do
# Where S_U bends and how widely, in scales of the residual. The first is the normal law. None has
# two very long tails, since cutting both helps the fit and does not shift the mean.
_SKEWS = [(4, 2), (2.5, 1), (1, 1.5), (1.5, 0.5), (1.3, 0.2), (0.8, 0.6)]
_SHAPES = np.array([(0, 1e3), (0, 3), (0, 1.5), *_SKEWS, *((-a, b) for a, b in _SKEWS)])
_SHAPE_SIZES = np.count_nonzero(_SHAPES - _SHAPES[0], axis=1) + (_SHAPES[:, 1] < 1e3)


@stored("response_support")
@dataclass(frozen=True)
class Support:
    """The scale on which y is read, its rounding `step`, and its `grid` if it has one.

    The `atoms` are its point masses that are right. For `round_share`, see `chances_of_slips`.
    """

    knee: float
    step: float
    atoms: Array
    grid: float
    round_share: float
    has_wrong_zeros: bool = False

    @classmethod
    def of(cls, y: Array, is_near: Array) -> "Support":
        """A tied value that `is_near` the bulk, with no gap before it, may be a point mass."""
        values, counts = np.unique(y, return_counts=True)
        marks = np.union1d(values, 0.0)
        gaps = np.diff(marks, prepend=-np.inf, append=np.inf)
        nearest = np.minimum(gaps[1:], gaps[:-1])[np.searchsorted(marks, values)]
        step = float(np.median(np.repeat(np.where(counts > 1, nearest, 0.0), counts)))
        step, ends, atoms = step if len(values) > 1 else 0.0, {0, len(values) - 1}, []
        for place in sorted(ends | {counts.argmax()}):
            least = max(3, _COMMON * len(y) / (10 if place in ends else 1))
            if least <= counts[place] < len(y) and values[place] not in _CODES:
                gap, quarter = np.quantile(np.abs(y[y != values[place]] - values[place]), [0, 0.25])
                is_joined = gap <= 2 * max(quarter - gap, step) and values[place] in y[is_near]
                if is_joined or 2 * counts[place] > len(y):
                    atoms.append(values[place])
        # A handful of other values has no law of its own.
        atoms = atoms if np.sum(~np.isin(y, atoms)) >= 8 else []
        grid = float(find_grids(np.sort(y)[:, None])[0])
        step = max(step, _heap_step(values, counts, np.isin(values, atoms)))
        return cls(0.0, step, np.array(atoms), grid, round_share(y, grid))

    def with_wrong_zeros(self) -> "Support":
        return replace(self, atoms=self.atoms[self.atoms != 0], has_wrong_zeros=True)

    def is_lost(self, y: Array) -> Array:
        return (y == 0) & self.has_wrong_zeros

    def slopes(self, y: Array) -> Array:
        return 1 / np.hypot(y, self.knee) if self.knee else np.ones_like(y)


@stored("residual_scale")
@dataclass(frozen=True)
class _Scale:
    """The log of the residuals' size is linear in asinh of the fitted value, inside its `reach`.

    `noise` is their root mean square. If `by_weight`, a row's weight is the precision of its noise.
    """

    by_weight: bool
    noise: float
    center: float
    spread: float
    slope: float = 0.0
    reach: tuple[float, float] = (-math.inf, math.inf)

    def along(self, held: HeldOut) -> Array:
        return np.arcsinh((held.scores[:, 0] - self.center) / self.spread).clip(*self.reach)

    def __call__(self, rows: Rows, held: HeldOut) -> Array:
        own = self.noise / np.sqrt(rows.weights) if self.by_weight else self.noise
        return np.exp(self.slope * self.along(held)) * np.hypot(own, np.sqrt(held.variances[:, 0]))


@stored("number_law")
@dataclass(frozen=True)
class NumberLaw(ResponseLaw):
    """`shape` is S_U's bend and width, and the mean and sd of the normal variable behind it.

    `normals` are the centres and spreads of the right y, of a lump of residuals, and of one of y.
    `ties` are the coefficients of a point mass's log odds, in the fitted value.
    """

    support: Support
    scale: _Scale
    shape: Array
    normals: Array
    ties: Array
    n_learned: float

    kinds = ("right", "wild", "wild", "shift", "wild", *["decimal"] * 6, "sign")
    sizes = (0, 1, 1, 3, 3, *[1] * 7)

    @classmethod
    def learn(
        cls, rows: Rows, held: HeldOut, right: Array, support: Support, counts: Array | None
    ) -> "NumberLaw":
        """Each row stands for `counts` rows. With None, the weights are precisions instead."""
        t, fitted = warp(rows.y, support.knee), held.scores[:, 0]
        is_atom = np.isin(rows.y, support.atoms)
        says = ~(is_atom | support.is_lost(rows.y)) * (1.0 if counts is None else counts)
        kept = (right > 0.1) & (says > 0)
        shares = (right * says)[kept] if kept.any() else np.ones((kept := right > 0.1).sum())
        total, shares = shares.sum(), shares / shares.sum()
        errors, steps = t - fitted, support.step * support.slopes(rows.y)
        least = max(1e-9 * np.abs(t[kept]).max(), 1e-100, shares @ steps[kept] / 2)

        squares = errors[kept] ** 2 * (rows.weights[kept] if counts is None else 1)
        normals = np.full((3, 2), np.nan)
        normals[0] = _center_and_spread(t[kept], shares, least)
        place = _center_and_spread(fitted[kept], shares, normals[0, 1] / 4)
        scale = _Scale(counts is None, max(math.sqrt(shares @ squares), least), *place)
        along, sizes = scale.along(held)[kept], np.abs(errors / scale(rows, held))[kept]
        slope = log_slope(
            along, np.hypot(sizes, (steps / 2 / scale(rows, held))[kept]), shares, total
        )
        scale = replace(scale, slope=slope, reach=(along.min(), along.max()))
        scales = scale(rows, held)
        shape, size = _shape((errors / scales)[kept], (steps / scales)[kept], shares, total)

        wrong = (1 - right) * says
        if np.sum(right * (says > 0) < 0.5 * (says > 0)) > 2:
            wrong /= wrong.sum()
            normals[1] = _center_and_spread(
                errors, wrong, max(_median(np.abs(errors[kept]), shares), least) / NORMAL_MAD
            )
            # A tie is only as sharp as the distance to other values, which is its rounding.
            gaps = np.sort(np.abs(t - _median(t, wrong)))
            normals[2] = _center_and_spread(t, wrong, gaps[gaps > 0][:3].max(initial=least))
        ties = _tie_log_odds(scale.along(held), is_atom, right)
        return cls(support, scale, shape, normals, ties, size + (slope != 0))

    def exempt(self, rows: Rows) -> Array:
        return np.isin(rows.y, self.support.atoms)

    def log_densities(self, rows: Rows, held: HeldOut) -> Array:
        support, scales = self.support, self.scale(rows, held)[:, None]
        undone = rows.y[:, None] / _FACTORS
        t, slopes = warp(undone, support.knee), support.slopes(undone) / np.abs(_FACTORS)
        bend, width, mean, sd = self.shape
        z = (t - held.scores) / scales - bend
        normal = (np.arcsinh(z / width) - mean) / sd
        stretch = slopes / (sd * scales * np.hypot(z, width))
        factors = _log_bell(normal) + np.log(stretch) - (support.step * stretch) ** 2 / 24
        factors[:, 1:-1] += np.log(chances_of_slips(rows.y, support.grid, support.round_share)).T
        factors[rows.y == 0, 1:] = -np.inf

        t, errors = t[:, :1], t[:, :1] - held.scores
        centers, spreads = self.normals.T
        normals = _log_bell((np.hstack([t, errors, t]) - centers) / spreads) - np.log(spreads)
        unrelated = np.logaddexp(normals[:, :1], log_wild(t - centers[0], spreads[0])) - math.log(2)
        others = np.hstack([unrelated, log_wild(errors, VISIBLE * scales), normals[:, 1:]])
        logs = np.hstack(
            [factors[:, :1], np.fmax(others, -np.inf) + np.log(slopes[:, :1]), factors[:, 1:]]
        )
        logs[np.isin(rows.y, _CODES), 2] = -math.log(2 * len(_CODES))  # half of the wild values
        logs[support.is_lost(rows.y)] = np.where(np.arange(len(self.kinds)) == 2, 0, -np.inf)
        is_atom = self.exempt(rows)
        logs[is_atom] = -np.inf
        logs[is_atom, 0] = log_expit(np.polyval(self.ties, self.scale.along(held)[is_atom]))
        logs[is_atom, 1] = -math.log(2)
        return logs

    def normal_scores(self, rows: Rows, held: HeldOut) -> Array:
        """An uncertain score is no excuse here: far from the data every residual would have one."""
        bend, width, mean, sd = self.shape
        surer = replace(held, variances=np.minimum(held.variances, self.scale.noise**2 / 4))
        z = (warp(rows.y, self.support.knee) - held.scores[:, 0]) / self.scale(rows, surer)
        sizes = np.abs(np.arcsinh((z - bend) / width) - mean) / sd
        sizes[np.isin(rows.y, _CODES) | self.support.is_lost(rows.y)] = np.inf
        return sizes * (_SOONER if rows.family.right_law == "log" else 1)

    def without_weights(self, found: Explanation) -> "NumberLaw":
        if not self.scale.by_weight:
            return self
        view = found.view
        return self.learn(view.rows, found.held, found.right, self.support, view.counts)

    def suggested(self, rows: Rows, held: HeldOut, kinds: Array) -> Array:
        factor, knee = (kinds - len(self.kinds) + len(_FACTORS)).clip(0), self.support.knee
        bend, width, mean, _ = self.shape
        middle = held.scores[:, 0] + self.scale(rows, held) * (bend + width * math.sinh(mean))
        return np.where(factor > 0, rows.y / _FACTORS[factor], unwarp(middle, knee))


def _heap_step(values: Array, counts: Array, is_atom: Array) -> float:
    """Return the gap between the favourite values, if most rows hold one: answers are rounded."""
    counts = counts * ~is_atom
    is_heap = counts >= max(3, _HEAP * counts.sum())
    # Where there are only two favourites in all, one may be a code.
    if is_heap.sum() < 3 - is_atom.any() or 2 * counts[is_heap].sum() < counts.sum():
        return 0.0
    gaps = np.diff(values[is_heap], prepend=-np.inf, append=np.inf)
    return _median(np.minimum(gaps[1:], gaps[:-1]), counts[is_heap] / counts[is_heap].sum())


def log_slope(along: Array, sizes: Array, shares: Array, total: float) -> float:
    """Return the slope of the residuals' log size, shrunk by its charge."""
    # Adding a fifth of the usual size quiets the log of small residuals. For normal noise the
    # result then has a variance of 0.4, and follows the log of the scale with a slope of 0.7.
    logs = np.log(sizes + _median(sizes, shares) / NORMAL_MAD / 5 + 1e-100)
    along = along - shares @ along
    cross, spread = shares @ (along * logs), shares @ along**2 + _LEAST_SPREAD
    gain = total * cross**2 / spread / (2 * 0.4)
    return cross / spread / 0.7 * (1 - CHARGE / gain) if gain > CHARGE else 0.0


def _tie_log_odds(along: Array, is_atom: Array, right: Array) -> Array:
    """Return the slope and the intercept of Fisher's discriminant of the point masses."""
    weights = np.array([~is_atom, is_atom]) * right
    totals = weights.sum(axis=1) + 0.5
    means = weights @ along / totals
    slope = (means[1] - means[0]) * totals.sum() / (right @ (along - means[1 * is_atom]) ** 2 + 1)
    return np.array([slope, math.log(totals[1] / totals[0]) - slope * means.mean()])


def _shape(z: Array, steps: Array, shares: Array, total: float) -> tuple[Array, int]:
    """Return the likeliest of the shapes, and its size. Each has its mean and sd in closed form."""
    middle, unit = _center_and_spread(z, shares, max(shares @ steps / 2, 1e-3))
    unit = max(unit, shares @ np.abs(z - middle) / 2)  # most residuals may be tied
    bends, widths = middle + unit * _SHAPES[:, :1], unit * _SHAPES[:, 1:]
    normals, squares = np.arcsinh((z - bends) / widths), (z - bends) ** 2 + widths**2
    means = normals @ shares
    variances = ((normals - means[:, None]) ** 2 + (steps**2 / 6 + 1e-6) / squares) @ shares
    costs = total / 2 * (np.log(variances) + np.log(squares) @ shares) + CHARGE * _SHAPE_SIZES
    best = np.argmin(costs)
    shape = np.array([bends[best, 0], widths[best, 0], means[best], math.sqrt(variances[best])])
    return shape, int(_SHAPE_SIZES[best])


def _log_bell(z: Array) -> Array:
    """Return the log density of a standard normal that is now and then twice as wide."""
    halves, total = np.fmin(z * z, 1e200) / 2, (1 + _WIDER) * math.sqrt(2 * math.pi)
    return np.logaddexp(-halves, math.log(_WIDER / 2) - halves / 4) - math.log(total)


def _median(values: Array, shares: Array) -> float:
    order = np.argsort(values)
    return float(values[order[np.searchsorted(np.cumsum(shares[order]), 0.5)]])


def _center_and_spread(values: Array, shares: Array, least: float) -> tuple[float, float]:
    center = _median(values, shares)
    return center, max(_median(np.abs(values - center), shares) / NORMAL_MAD, least)

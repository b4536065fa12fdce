"""Responses of which only a limit may be known: Tobit regression, and accelerated failure times.

y, or the log of a time, is the score plus a scale times noise whose median is 0. The log of that
scale is the extra parameter. The side input `censored` is 1 where the real y is at least the
recorded one, -1 where it is at most that, and otherwise 0.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_ndtr

from skpacbayes._checks import row_numbers
from skpacbayes._core.measurement import Terms
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import AnchorFit, Units, WorkingLoss, family_of
from skpacbayes._families.likelihood import (
    USUAL,
    WILD,
    Likelihood,
    RowLikelihood,
    center_and_spread,
)
from skpacbayes._families.noise import LEAST_SCALE, Noise
from skpacbayes._families.real import Real
from skpacbayes._quantities.capped_discrepancy import discrepancy_terms
from skpacbayes._storage import stored
from skpacbayes._types import Array
from skpacbayes.losses import SquaredError, Weibull, _CensoredLoss, _Tobit

_MEDIAN = math.log(math.log(2))  # of the log of a unit exponential
_GUMBEL, _NORMAL = stats.gumbel_l(-_MEDIAN), stats.norm()
_LIMITS = stats.t(4)  # the law of the limits at which right rows are censored, in robust sds
_NOISIER = 0.02
_REACH = 300.0  # no exponent goes past this
_SHORTEST = 1e-100
_STRAIGHT = 30.0  # the log hazard from which the Weibull's loss is continued as a straight line


@family_of.register(_CensoredLoss)
class Censored(Likelihood):
    side_inputs, extra_names = ("censored",), ("log scale",)

    def __init__(self, plugin: Any, n_classes: int = 0) -> None:
        super().__init__(plugin)
        self.is_time, self.is_weibull = not isinstance(plugin, _Tobit), isinstance(plugin, Weibull)
        self.law = _GUMBEL if self.is_weibull else _NORMAL
        self.ratio_name = "time ratio" if self.is_time else None

    def check(self, rows: Rows) -> None:
        if self.is_time and (n_outside := np.count_nonzero(rows.y < _SHORTEST)):
            raise ValueError(
                f"Under loss={self.plugin!r} every time must be positive, and {n_outside} of the "
                f"{len(rows)} are not (the least is {rows.y.min():g}). A row that was censored at "
                "0 says nothing, so drop it. For an event within the first day, pass a time of one "
                "day with censored=-1."
            )

    def check_fittable(self, rows: Rows) -> None:
        if flags(rows)[rows.weights > 0].all():
            raise ValueError(
                "Every row is censored, so no response was observed. censored is True where the "
                "event was not seen; from a column that marks the events, pass censored=event == 0."
            )

    def side_values(self, name: str, values: Any, n_rows: int) -> Array:
        return censoring(values, n_rows)

    def strata(self, rows: Rows) -> list[Array]:
        """The loss of an observed row is a density's, and cannot be ranked with a probability's."""
        return [np.flatnonzero(flags(rows) == 0), np.flatnonzero(flags(rows))]

    def units(self, rows: Rows, *, center: bool) -> Units:
        """Censoring hides part of the spread, so the scale is raised to that of the seen rows."""
        linked, seen = replace(rows, y=self.link(rows.y)), np.sum(flags(rows) == 0)
        widening = math.sqrt((len(rows) + 1) / (seen + 1))
        own, spread = Real().units(linked, center=center), Real().units(linked, center=True).scale
        return Units(own.center, widening * own.scale, np.log([widening * spread]))

    def log_density(self, scores: Array, rows: Rows) -> Array:
        return self._log_density(scores[:, 0], scores[0, 1].clip(-_REACH, _REACH), rows)

    def bind(self, loss: WorkingLoss, rows: Rows, units: Units) -> RowLikelihood:
        """Few events can be fitted exactly by chance, and the scale would collapse.

        So the rows share one made-up residual, which fades as fast as that chance does.
        """
        spare = max(int(np.sum(flags(rows) == 0)) - rows.n_columns - 1, 0)
        guard = max(math.sqrt(0.5**spare / max(len(rows), 1)), LEAST_SCALE)
        return super().bind(replace(loss, scale=guard * math.exp(units.extras[0])), rows, units)

    def losses(self, scores: Array, rows: Rows, scale: float) -> Array:
        """`scale` is a row's part of that residual. Measured from it, no loss has a unit."""
        log_ratios = (scores[0, 1] - math.log(scale)).clip(-_STRAIGHT, _REACH)
        logs = self._log_density(scores[:, 0], log_ratios + math.log(scale), rows)
        logs += math.log(scale) * (flags(rows) == 0)[:, None]
        return np.subtract(np.exp(-2 * log_ratios) / 2, logs, out=logs)

    def step_lengths(self, scores: Array) -> Array:
        return super().step_lengths(scores) * [np.exp(scores[0, 1, 0].clip(-12, 0)), 1]

    def _log_density(self, first: Array, log_scales: Array, rows: Rows) -> Array:
        """Return that of the linked y, over the standard law's peak; or a censored row's chance."""
        sides, z = flags(rows), (self.link(rows.y)[:, None] - first) * np.exp(-log_scales)
        seen, below = sides == 0, sides < 0
        if self.is_weibull:
            z += _MEDIAN
            logs = -np.exp(z.clip(-_REACH, _STRAIGHT)) * (z - (_STRAIGHT - 1)).clip(1)
            logs[below] = np.log(-np.expm1(logs[below])) + (z[below] + _REACH).clip(max=0)
            logs[seen] += z[seen] + (1 - log_scales)
            return logs
        z[seen] = -0.5 * np.square(z[seen].clip(-1e100, 1e100)) - log_scales
        z[~seen] = log_ndtr((z[~seen] * -sides[~seen, None]).clip(-1e100))
        return z

    def mean(self, scores: Array) -> Array:
        return np.exp(scores.clip(-_REACH, _REACH)) if self.is_time else scores

    def link(self, y: Array) -> Array:
        return np.log(y.clip(_SHORTEST)) if self.is_time else y

    def excused(self, errors: Array, rows: Rows) -> Array:
        """A prediction beyond a censored row's limit may be exactly right."""
        errors[errors * flags(rows)[:, None] < 0] = 0.0
        return errors

    def discrepancies(self, first: Array, rows: Rows) -> Array:
        return np.square(self.excused(self.link(rows.y)[:, None] - first, rows))

    def noise(self, rows: Rows, scores: Array, dof: float, unit: float) -> Noise:
        return CensoredNoise(self.plugin, math.exp(min(scores[0, 1], _REACH)))

    def deviances(self, first: Array, log_scale: float, rows: Rows) -> Array:
        """Return twice the log likelihood that each row would gain at its best first score."""
        logs = self._log_density(first[:, None], np.array([log_scale]), rows)[:, 0]
        return 2 * np.abs(logs + log_scale * (flags(rows) == 0))

    def distances(self, noise: Any, rows: Rows, scores: Array) -> Array:
        return np.sqrt(self.deviances(scores, math.log(noise.scale), rows))

    def is_usual(self, rows: Rows) -> Array:
        return self._excesses(rows, *self._margin(rows)) <= USUAL

    def _margin(self, rows: Rows) -> tuple[float, float]:
        """Return the centre of the recorded values, and their spread or the observed rows'."""
        linked, is_seen = self.link(rows.y), flags(rows) == 0
        own = center_and_spread(linked[is_seen] if is_seen.any() else linked)[1]
        return float(np.median(linked)), max(
            stats.median_abs_deviation(linked, scale="normal"), own
        )

    def _excesses(self, rows: Rows, center: float, spread: float) -> Array:
        return np.abs(self.excused((self.link(rows.y)[:, None] - center) / spread, rows)[:, 0])

    def error_scales(self, rows: Rows, scores: Array, is_right: Array) -> tuple[float, ...]:
        """Return the margin and then, for each side that is censored, the law of its limits."""
        (center, spread), usual = self._margin(rows), rows.take(self.is_usual(rows))
        values, sides = (self.link(usual.y) - center) / spread, flags(usual)
        laws = [(side, *_limits(side * values, sides == side)) for side in set(sides) - {0}]
        return center, spread, *np.ravel(laws).tolist()

    def rivals(
        self, rows: Rows, scores: Array, variances: Array, scales: tuple[float, ...]
    ) -> list[Array]:
        """A few right rows have twice the noise.

        A censored row that is wild has a wild limit, and so an ordinary limit speaks for its row.
        An observed row that is right has also escaped censoring.
        """
        sides, linked, law = flags(rows), self.link(rows.y), self.law
        size = np.sqrt(np.exp(2 * scores[:, 1]) + variances / law.var())
        z = (linked - scores[:, 0]) / size

        def under(law: Any, factor: float = 1.0) -> Array:
            cases = [law.logsf(z / factor), law.logcdf(z / factor)]
            density = law.logpdf(z / factor) - np.log(factor * size)
            return np.select([sides > 0, sides < 0], cases, density)

        right = np.logaddexp(under(law), math.log(_NOISIER) + under(law, 2.0))
        for side, middle, width, unlimited in np.reshape(scales[2:], (-1, 4)):
            escapes = expit((middle - side * (linked - scales[0]) / scales[1]) / width)
            right += np.log(unlimited + (1 - unlimited) * escapes) * (sides == 0)
        excesses = self._excesses(rows, *scales[:2])
        oddness = (WILD.logpdf(excesses) - _LIMITS.logpdf(excesses)) * (sides != 0)
        return [np.sqrt(self.deviances(linked - z, 0.0, rows)), right, under(WILD) + oddness]

    def terms(
        self, anchor: Rows, fit: AnchorFit | None, clip: float | None, threshold: float
    ) -> Terms:
        name = "squared_log_error" if self.is_time else "squared_error"
        return discrepancy_terms(name, SquaredError(), anchor, fit, clip)


def _limits(values: Array, is_limit: Array) -> tuple[float, float, float]:
    """Fit a logistic law to upper limits, which in the other rows lie beyond the `values`.

    Return its middle and width, and the share of rows with no limit that could have gone unseen.
    """

    def cost(point: Array) -> float:
        z = (values - point[0]) / point[1]
        return float(is_limit @ (math.log(point[1]) - log_expit(z)) - log_expit(-z).sum())

    bounds = [(None, None), (0.1, None)]  # all limits may be the same
    middle, width = minimize(cost, [np.median(values[is_limit]), 1.0], bounds=bounds).x
    return middle, width, 1 / (1 + is_limit.sum())


def censoring(given: Any, n_rows: int) -> Array:
    """Return 1, 0 or -1 for each row."""
    values = row_numbers("censored", given, n_rows)
    if len(odd := np.setdiff1d(values, [-1, 0, 1])):
        raise ValueError(
            "censored must be True or 1 where the real y is at least the recorded one, -1 where it "
            f"is at most that, and otherwise False or 0; got {odd[0]:g}. From a column of status "
            "codes, pass a comparison, such as censored=status == 1."
        )
    return values


def flags(rows: Rows) -> Array:
    return rows.side["censored"] if rows.side else np.zeros(len(rows))


@stored("censored_noise")
@dataclass(frozen=True)
class CensoredNoise(Noise):
    """The law of the real y, before any censoring. The score's own spread adds to the noise."""

    plugin: Any
    scale: float

    def _law(self, spread: Array) -> tuple[Censored, Any, Array]:
        family = Censored(self.plugin)
        return family, family.law, np.hypot(self.scale, spread / family.law.std())[:, None]

    def std(self, scores: Array, spread: Array, offset: Array | None = None) -> Array:
        nodes, masses = np.polynomial.hermite_e.hermegauss(15)
        family, law, sizes = self._law(spread)
        errors = family.mean(scores[:, None] + sizes * law.ppf(stats.norm.cdf(nodes)))
        return np.sqrt(np.square(errors - family.mean(scores)[:, None]) @ masses / masses.sum())

    def interval(
        self, levels: Array, scores: Array, spread: Array, offset: Array | None = None
    ) -> Array:
        family, law, sizes = self._law(spread)
        return family.mean(scores[:, None] + sizes * law.ppf(levels))

    def survival(self, times: Array, scores: Array, spread: Array) -> Array:
        """Return the chance that y exceeds each of the times, (n_rows, n_times)."""
        family, law, sizes = self._law(spread)
        with np.errstate(divide="ignore", over="ignore"):
            limits = family.link(times.clip(0) if family.is_time else times)
            return law.sf((limits - scores[:, None]) / sizes)

    def distances(self, y: Array, scores: Array, offset: Array | None = None) -> Array:
        return Censored(self.plugin).distances(self, Rows.of(np.empty((len(y), 0)), y), scores)


def concordance(y: Array, predictions: Array, sides: Array, weights: Array) -> float:
    """Return the share of the pairs of known order that are predicted in it (Harrell 1982).

    Tied predictions count a half. Each pair is met once, at the highest bit in which its ranks
    differ, so the time is that of a sort for each bit.
    """
    places = np.unique(3 * np.unique(y, return_inverse=True)[1] + sides, return_inverse=True)[1]
    ranks, right, total = np.unique(predictions, return_inverse=True)[1], 0.0, 0.0
    for bit in range(int(places.max()).bit_length()):
        starts, is_later = (places >> bit + 1) * len(y), (places >> bit) % 2 == 1
        earlier, later = ~is_later & (sides <= 0), is_later & (sides >= 0)
        order = np.argsort(keys := (starts + ranks)[earlier])
        sums = np.append(0.0, np.cumsum(weights[earlier][order]))
        ends = (starts + np.array([0 * ranks, ranks, ranks + 1, 0 * ranks + len(y)]))[:, later]
        first, below, tied, last = sums[np.searchsorted(keys[order], ends)] @ weights[later]
        right, total = right + (below + tied) / 2 - first, total + last - first
    return float(right / total) if total else math.nan

"""A deviance with a cap. Nothing in it may come from the certified rows.

It is the deviance of a row's own y at its mean, in which the row's exposure is included.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from skpacbayes._core.measurement import Draws, Measurement, Terms
from skpacbayes._core.options import Options
from skpacbayes._core.quantity import Claim
from skpacbayes._core.rows import Rows
from skpacbayes._quantities.capped_loss import CappedLoss, revealing_size
from skpacbayes._quantities.catalogue import regressor_terms
from skpacbayes._storage import stored
from skpacbayes._types import Array
from skpacbayes.losses import Tweedie

LEAST_SCORE = -600.0  # a mean is never exactly 0
_LEAST_CAP = 1e-10  # of the deviance of a miss by the whole mean
_BASELINE_ROWS, _N_CONSTANTS, _N_LEVELS = 4096, 32, 200
# An "auto" cap is above the deviance of one common rate on these shares of all the rows, as two sds
# are, and of the positive ones, which may be rare.
_UNCUT, _UNCUT_POSITIVE = 0.95, 0.75


@stored("capped_deviance")
@dataclass(frozen=True)
class CappedDeviance(CappedLoss):
    """`clip` is the root of the cap, and `scale` a typical error in y's units.

    If `predict` `keeps_total`, its score is not the mean of the draws' scores.
    """

    plugin: Tweedie  # type: ignore[assignment]
    keeps_total: bool = True

    @property
    def cap(self) -> float:  # type: ignore[override]
        return self.clip**2

    @property
    def is_convex(self) -> bool:
        return self.plugin.power <= 2

    @property
    def name(self) -> str:
        return f"{self.plugin._name} deviance"

    def losses(self, scores: Array, rows: Rows) -> Array:
        # `predict` never goes lower, which for a y of 0 is a larger loss than the score's own.
        y = rows.y
        floors = np.where(y > 0, -np.inf, LEAST_SCORE)[:, None]
        deviances = self.plugin._at_scores(y, np.maximum(scores[:, 0], floors, out=scores[:, 0]))
        with np.errstate(over="ignore"):
            return np.divide(deviances, self.cap, out=deviances)

    def errors(self, scores: Array, rows: Rows) -> Array:
        means = rows.family.mean(scores[:, 0])
        return np.subtract(rows.y[:, None], means, out=means)

    def claim(self, measurement: Measurement, options: Options) -> Claim:
        if options.is_averaged(measurement) and not self.is_convex:
            raise ValueError(
                "target='predict' needs a loss that is convex in the score, and a Tweedie deviance "
                f"is so only up to power=2; got {self.plugin.power:g}. Fit with "
                "predict_with='draw', which suits any loss."
            )
        if options.is_averaged(measurement) and self.keeps_total and not options.is_bounded:
            raise ValueError(
                f"method={options.method!r} bounds the draws and their mean, but under a log link "
                "predict is shifted to keep the total. For target='predict', use the default "
                "method, or fit with predict_with='draw'."
            )
        return super().claim(measurement, options)

    def constant_losses(self, draws: Draws, rows: Rows) -> tuple[float, float]:
        """Estimate the mean loss of the best constant rate, with the cap and without it."""
        some, shares, scores = _constant_rates(rows)
        losses = self.losses(scores, some)
        with_cap, without_cap = ((shares @ each).min() for each in (losses.clip(max=1), losses))
        return self.cap * float(with_cap), self.cap * float(without_cap)

    def constant_errors(self, draws: Draws, rows: Rows) -> Array:
        """Return the best constant rate's quantile of the error, at evenly spaced levels."""
        some, shares, scores = _constant_rates(rows)
        levels, quantiles = np.arange(1, _N_LEVELS + 1) / _N_LEVELS, []
        for errors in np.abs(self.errors(scores, some)).T:
            order = np.argsort(errors)
            quantiles.append(np.interp(levels, np.cumsum(shares[order]), errors[order]))
        return np.min(quantiles, axis=0)


def _constant_rates(rows: Rows) -> tuple[Rows, Array, Array]:
    """Return some rows and their shares, and their scores under a range of constant rates."""
    sample = rows.sample(_BASELINE_ROWS)
    shares, some = rows.unit_shares()[sample], rows.take(sample)
    offset, paid = some.family.offset(some), some.y > 0
    rates = _common_rate(some, shares) + np.linspace(-3, 1, _N_CONSTANTS + 1)
    if paid.any():
        seen = np.quantile(
            np.log(some.y[paid]) - offset[paid], np.linspace(0, 1, _N_CONSTANTS // 2)
        )
        rates = np.append(rates, seen)
    return some, shares / shares.sum(), (offset[:, None] + rates)[:, None]


def _common_rate(rows: Rows, weights: Array) -> float:
    return rows.family.units(replace(rows, weights=weights), center=True).center


def auto_clip(rows: Rows) -> float:
    """Return the root of a deviance that one rate for all of these rows seldom exceeds."""
    plugin, offset = rows.family.plugin, rows.family.offset(rows)
    scores = _common_rate(rows, np.ones(len(rows))) + offset
    deviances, paid = plugin._at_scores(rows.y, scores), rows.y > 0
    cap = max(
        np.quantile(deviances, _UNCUT),
        np.quantile(deviances[paid], _UNCUT_POSITIVE) if paid.any() else 4.0,
    )
    unit = math.exp((2 - plugin.power) * float(np.median(scores)))
    return math.sqrt(cap if cap > unit * _LEAST_CAP else unit)


def deviance_terms(anchor: Rows, clip: float | None, good: Rows, scores: Array) -> Terms:
    """Return the terms. `good` are the anchor rows that are not suspect, and `scores` their fit."""
    if clip is None:
        deviances = anchor.family.plugin._at_scores(good.y, scores).clip(max=1e300)
        clip = max(auto_clip(good), revealing_size(deviances, np.sqrt(deviances)))
    errors = np.abs(good.y - anchor.family.mean(scores))
    scale = max(np.quantile(errors, 0.9) / 1.5, errors.mean() / 8) if len(good) else 0.0
    loss = CappedDeviance(anchor.family.plugin, clip, float(scale) or clip / 2)
    if not 0 < loss.clip * loss.clip < math.inf:
        raise ValueError(f"The square of clip={clip:g} must be positive and finite.")
    terms = regressor_terms(loss, anchor)
    return replace(terms, measures={**terms.measures, "constant_errors": loss.constant_errors})

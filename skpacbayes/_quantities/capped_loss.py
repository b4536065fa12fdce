"""A regression loss with a cap. Nothing in it may come from the certified rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.stats import median_abs_deviation

from skpacbayes import bounds
from skpacbayes._core.gather import PAIR_CAPS
from skpacbayes._core.measurement import Draws, Measurement
from skpacbayes._core.methods import capped_bound, unclipped_bound
from skpacbayes._core.options import MOMENTS, Options
from skpacbayes._core.quantity import Claim, MeanLoss
from skpacbayes._core.rows import Rows
from skpacbayes._storage import stored
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.losses import RegressionLoss

_BASELINE_ROWS, _N_CONSTANTS = 8192, 49
_HIDDEN = 0.01  # of the anchor rows' loss. A long tail reaches further among more rows.
_UNCAPPED = ", ".join(MOMENTS)


@stored("capped_loss")
@dataclass(frozen=True)
class CappedLoss(MeanLoss):
    """A regression loss, capped at its value for a residual of `clip`.

    `scale` is the typical residual that sets a threshold such as Huber's. It is not the one that
    the posterior uses, which has seen every row.
    """

    plugin: RegressionLoss
    clip: float
    scale: float

    @cached_property
    def cap(self) -> float:
        return float(self(np.array([-self.clip, self.clip])).max())

    @property
    def degree(self) -> int | None:
        """The root of the loss that obeys the triangle inequality, if it is known."""
        return traits(self.plugin).degree

    @property
    def is_convex(self) -> bool:
        return self.degree is not None

    @property
    def has_one_valley(self) -> bool:
        return traits(self.plugin).formula is not None

    @property
    def name(self) -> str:
        formula, settings = traits(self.plugin).formula, vars(self.plugin)
        if formula == "huber":
            return f"huber (threshold {settings['epsilon'] * self.scale:.4g})"
        if formula == "quantile":
            return f"quantile ({settings['quantile']:g})"
        return formula or repr(self.plugin)

    def losses(self, scores: Array, rows: Rows) -> Array:
        residuals = np.subtract(rows.y[:, None], scores[:, 0], out=scores[:, 0])
        with np.errstate(over="ignore"):
            return np.divide(self(residuals), self.cap, out=residuals)

    def errors(self, scores: Array, rows: Rows) -> Array:
        """Return a fresh array of y less the prediction, as (n_rows, n_draws)."""
        return rows.y[:, None] - scores[:, 0]

    def claim(self, measurement: Measurement, options: Options) -> Claim:
        losses, weights, whole = measurement.losses, measurement.weights, measurement.uncapped
        source = measurement
        if options.is_averaged(measurement) and not self.is_convex:
            raise ValueError(
                "target='predict' needs a built-in loss, known to be convex; got "
                f"{self.name}. Fit with predict_with='draw', which suits any loss."
            )
        if not options.is_bounded:  # Jensen's inequality carries this from the draws to their mean
            value = unclipped_bound(measurement, options, options.budget)
        elif not options.is_averaged(measurement):
            value = self.cap * capped_bound(measurement, options, options.budget)
        elif options.disagreement is not None:
            value = self.cap * self._by_triangle(measurement, options)
        else:
            others = f", pass X_unlabeled, or use a method on the uncapped loss ({_UNCAPPED})"
            source = mirrored_pairs(measurement, others)
            value = PAIR_CAPS * self.cap * capped_bound(source, options, options.budget)
        value, uncapped = options.on_clean_rows(value), self.cap * float(weights @ whole.means)
        with_cap, without_cap = measurement.readings.get("constant_losses", (None, None))
        if not options.is_bounded:
            return Claim(value, math.inf, uncapped, losses.n, measurement.kl, without_cap)
        share = float(whole.masses[whole.levels > 1].sum())
        if (cut := measurement.readings.get("cut")) is not None:
            share = cut.pooled(cut.bins).mean
        details = {"clip": self.clip, "capped_share": share, "uncapped": uncapped}
        empirical = self.cap * float(weights @ losses.capped_means)
        return Claim(value, self.cap, empirical, losses.n, source.kl, with_cap, details)

    def _by_triangle(self, measurement: Measurement, options: Options) -> float:
        fresh, delta = options.disagreement, options.budget / 2
        assert fresh is not None
        assert self.degree is not None
        draws = min(capped_bound(measurement, options, delta), 1.0)
        triangle = bounds.squared_distance_bound if self.degree == 2 else bounds.disagreement_bound
        return triangle(bound=draws, empirical=fresh.share, n=fresh.n, delta=delta)

    def constant_losses(self, draws: Draws, rows: Rows) -> tuple[float, float]:
        """Estimate the mean loss of the best constant, with the cap and without it."""
        sample = rows.sample(_BASELINE_ROWS)
        y, shares = rows.y[sample], rows.unit_shares()[sample]
        shares /= shares.sum()
        places = np.linspace(0, len(y) - 1, _N_CONSTANTS).astype(int)
        constants = np.append(np.sort(y)[places], shares @ y)
        losses = self.losses(np.tile(constants, (len(y), 1, 1)), rows.take(sample))
        with_cap, without_cap = ((shares @ each).min() for each in (losses.clip(max=1), losses))
        return self.cap * float(with_cap), self.cap * float(without_cap)

    def __call__(self, residuals: Array) -> Array:
        """Return the losses, in the user's units and before the cap."""
        return self.plugin._evaluate(residuals, self.scale, 1.0)


def mirrored_pairs(measurement: Measurement, other_remedies: str) -> Measurement:
    """Return the measurement of the pairs around a linear model's mean."""
    if measurement.pairs is None:
        raise ValueError(
            "This bound on the draws does not cover their mean. For target='predict', refit with "
            f"predict_with='draw'{other_remedies}. A linear regressor from an earlier release "
            "needs only to be refitted."
        )
    return measurement.pairs


def capped_loss(
    plugin: RegressionLoss,
    clip: float | None,
    anchor_y: Array,
    scale: float | None = None,
    residuals: Array | None = None,
) -> CappedLoss:
    """Fix the certified loss.

    With no `clip`, it is twice a robust scale of the anchor's y, or more if that would hide the
    loss of the trusted anchor rows' `residuals`.
    """
    least = clip or 2 * _robust_scale(anchor_y)
    loss = CappedLoss(plugin, least, least / 2 if scale is None else scale)
    if clip is None and residuals is not None and len(residuals):
        loss = replace(loss, clip=max(least, revealing_size(loss(residuals), np.abs(residuals))))
    clip = loss.clip
    probes = clip * np.array([[0.3, -1.0], [-2.0, 5.0]])
    if not np.allclose(loss(probes)[:1, :1], loss(probes[:1, :1]), rtol=1e-9, atol=0):
        raise ValueError(f"The loss {plugin!r} must treat each residual on its own, and does not.")
    if not 0 < loss.cap < np.inf:
        raise ValueError(
            f"The loss {plugin!r} is {loss.cap:g} for a residual of clip={clip:g}, and must be "
            "positive and finite there. Pass another clip."
        )
    return loss


def _robust_scale(y: Array) -> float:
    """Return the normalised MAD, leaving out a value that takes half of the rows."""
    center = np.median(y)
    others = np.abs(y[y != center] - center)
    if len(others) == 0:
        return min(abs(float(center)), 1.0) or 1.0
    if 2 * len(others) > len(y):
        return float(median_abs_deviation(y, scale="normal"))
    return float(np.median(others))


def revealing_size(losses: Array, sizes: Array) -> float:
    """Return the least of the rows' `sizes` at whose loss a cap hides little of their total."""
    order = np.argsort(losses)
    losses = losses[order]
    kept = np.cumsum(losses) + losses * np.arange(len(losses))[::-1]
    return float(sizes[order[np.argmax(kept >= (1 - _HIDDEN) * kept[-1])]])

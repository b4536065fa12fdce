"""Shares from 0 to 1, whose mean is the logistic function of the score.

A share of m trials has the variance φ p (1 - p) / m. The dispersion φ is estimated, so the fit also
suits trials that depend on each other, and shares that count no trials at all.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import entr, expit, logit, ndtr

from skpacbayes._core.measurement import Terms
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import AnchorFit, Units, WorkingLoss, family_of
from skpacbayes._families.likelihood import Likelihood
from skpacbayes._families.noise import LEAST_SCALE, Noise, residual_noise
from skpacbayes._quantities.capped_discrepancy import discrepancy_terms
from skpacbayes._storage import stored
from skpacbayes._types import Array, Matrix
from skpacbayes.losses import Binomial, LogLoss

_SUREST = 36.0  # log odds, at which a share is still below 1 in float64
_UNCUT = 0.95  # of the rows, whose deviance from their mean share is below an "auto" cap
_LEAST_CAP = 1e-10
_LEVELS = (np.arange(100) + 0.5) / 100


@family_of.register(Binomial)
class Shares(Likelihood):
    """Quasi-binomial regression (Wedderburn 1974)."""

    has_dispersion, n_accidents, ratio_name = True, 3, "odds ratio"

    def check(self, rows: Rows) -> None:
        if n_outside := np.count_nonzero((rows.y < 0) | (rows.y > 1)):
            raise ValueError(
                f"loss='binomial' needs y to be a share from 0 to 1, and {n_outside} of the "
                f"{len(rows)} responses are outside that range (y runs from {rows.y.min():g} to "
                f"{rows.y.max():g}). Divide percentages by 100. For counts, pass successes / "
                "trials as y, and the trials as sample_weight."
            )

    def absorb_weights(self, rows: Rows) -> Rows:
        """A row of many trials is still one row, for the dispersion and for a robust risk."""
        used = rows.weights > 0
        trials = _trials(rows) * np.where(used, rows.weights, 1.0)
        return replace(rows, weights=1.0 * used, side={"trials": trials})

    def units(self, rows: Rows, *, center: bool) -> Units:
        """The centre is the mean share, with half a trial more of each outcome."""
        trials = rows.weights * _trials(rows)
        half = min(float(trials.mean()), 1.0) / 2
        return Units(center * math.log((trials @ rows.y + half) / (trials @ (1 - rows.y) + half)))

    def n_inner(self, rows: Rows) -> int:
        return int(np.count_nonzero(_is_inner(rows.y)))

    def discrepancies(self, first: Array, rows: Rows) -> Array:
        """Return the deviance of each share, as if it were that of one trial."""
        y = rows.y[:, None]
        nats = LogLoss()(first) + (1 - y) * first - (entr(y) + entr(1 - y))
        return 2 * np.abs(nats, out=nats)  # an exact fit can round below 0

    def log_density(self, scores: Array, rows: Rows) -> Array:
        return self.discrepancies(scores[:, 0], rows) * (_trials(rows)[:, None] / -2)

    def losses(self, scores: Array, rows: Rows, scale: float) -> Array:
        return self.discrepancies(scores[:, 0], rows) * _trials(rows)[:, None]

    def linearised(self, rows: Rows, units: Units, scores: Array) -> tuple[Array, Array]:
        chances = self.mean(units.of(scores))
        variances = chances * (1 - chances)
        return scores + (rows.y[:, None] - chances) / variances, _trials(rows)[:, None] * variances

    def floored_losses(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        return loss(scores).clip(loss.scale**2 / 4)

    def mean(self, scores: Array) -> Array:
        return expit(scores.clip(-_SUREST, _SUREST))

    def link(self, y: Array) -> Array:
        return logit(y.clip(0, 1)).clip(-_SUREST, _SUREST)

    def noise(self, rows: Rows, scores: Array, dof: float, unit: float) -> Noise:
        angles, seen = _angles(expit(scores[:, 0])), _angles(rows.y)
        rows = replace(rows, y=seen, weights=rows.weights * _trials(rows))
        return ShareNoise(residual_noise(rows, angles, dof, float(seen.std()) or 1.0))

    def is_usual(self, rows: Rows) -> Array:
        """Shares of exactly 0 or 1 are left out, if they are the fewer."""
        is_inner = _is_inner(rows.y)
        return is_inner | (is_inner.mean() < 0.5)

    def error_scales(self, rows: Rows, scores: Array, is_right: Array) -> tuple[float, ...]:
        """Return the dispersion, which a 0 or a 1 cannot show to be small, and a factor for sizes.

        Where nearly all shares are 0 or 1, a rare outcome cannot be told from a wrong one.
        """
        deviances = self.losses(scores[..., None], rows, 1.0)[is_right, 0]
        if not len(inner := deviances[_is_inner(rows.y)[is_right]]):
            return 1.0, 0.0
        dispersion = min(deviances.sum() / len(inner), max(inner.mean(), 1))
        return max(dispersion, LEAST_SCALE**2), min(2 * float(_is_inner(rows.y).mean()), 1.0)

    def rivals(
        self, rows: Rows, scores: Array, variances: Array, scales: tuple[float, ...]
    ) -> list[Array]:
        """A share may be any at all, or at the wrong end, or that of the failures.

        Between 0 and 1 the densities are those of 2 √trials arcsin √y.
        """
        first, trials, is_inner = scores[:, 0], _trials(rows), _is_inner(rows.y)
        dispersions = scales[0] + trials * expit(first) * expit(-first) * variances
        ends = 2 * trials * LogLoss()(np.outer([-1, 1], first)) / dispersions
        totals = np.sum(np.exp(-ends / 2) + ndtr(np.sqrt(ends)), axis=0) - 1
        squares = self.discrepancies(np.outer(first, [1, -1]), rows).T * trials / dispersions
        right, turned = -(squares + is_inner * np.log(2 * math.pi * dispersions)) / 2 - np.log(
            totals
        )
        wild = -np.log(np.where(is_inner, 2 * math.pi * np.sqrt(trials), 4))
        return [
            np.sqrt(scales[1] * squares[0]),
            right,
            wild,
            np.log(rows.y == (first < 0), dtype=float),
            turned,
        ]

    def auto_clip(self, rows: Rows) -> float:
        """Return the root of a deviance that one share for all of these rows seldom exceeds."""
        common = self.units(replace(rows, weights=np.ones(len(rows))), center=True).center
        deviances = self.discrepancies(np.full((len(rows), 1), common), rows)
        return math.sqrt(max(np.quantile(deviances, _UNCUT), _LEAST_CAP))

    def terms(
        self, anchor: Rows, fit: AnchorFit | None, clip: float | None, threshold: float
    ) -> Terms:
        return discrepancy_terms("binomial deviance", self.plugin, anchor, fit, clip)


def _trials(rows: Rows) -> Array:
    return rows.side["trials"] if rows.side else np.ones(len(rows))


def _is_inner(shares: Array) -> Array:
    return (shares > 0) & (shares < 1)


def _angles(shares: Array) -> Array:
    return np.arcsin(np.sqrt(shares))


@stored("share_noise")
@dataclass(frozen=True)
class ShareNoise(Noise):
    """`inner` is the noise of arcsin √y, whose size hardly depends on the share."""

    inner: Noise

    def of_weights(self, weights: Array) -> Noise:
        return ShareNoise(self.inner.of_weights(weights))

    def at(self, X: Matrix) -> Noise:
        return self if (local := self.inner.at(X)) is self.inner else ShareNoise(local)

    def std(self, scores: Array, spread: Array, offset: Array | None = None) -> Array:
        errors = self.interval(_LEVELS, scores, spread) - expit(scores)[:, None]
        return np.sqrt(np.square(errors).mean(axis=1))

    def interval(
        self, levels: Array, scores: Array, spread: Array, offset: Array | None = None
    ) -> Array:
        high, low = _angles(expit([scores + spread, scores - spread]))
        ends = self.inner.interval(levels, _angles(expit(scores)), (high - low) / 2)
        return np.square(np.sin(ends.clip(0, math.pi / 2)))

    def distances(self, y: Array, scores: Array, offset: Array | None = None) -> Array:
        return self.inner.distances(_angles(y), _angles(expit(scores)))

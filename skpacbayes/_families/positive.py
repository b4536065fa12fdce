"""Counts and positive amounts, whose mean is the exposure times the exponential of the score.

A response is a total over its exposure e, and so its variance is φ e m^p, m being the mean for one
unit. A fit therefore minimises e times the deviance of the rate y/e, which for the Poisson is the
deviance of y itself.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import logsumexp

from skpacbayes._core.rows import Rows
from skpacbayes._families.family import Family
from skpacbayes._families.noise import Noise
from skpacbayes._families.positive_noise import positive_noise
from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._types import Array
from skpacbayes.losses import Tweedie

# No exponent goes past this: it is beyond any y that is accepted, and its square is finite.
LOG_REACH = 300.0
LEAST_SCORE = -2 * LOG_REACH  # a mean is never exactly 0
_LOG_STEP = 0.03  # a change of 3% in a mean


class Positive(Family):
    def __init__(self, plugin: Tweedie) -> None:
        self.plugin, self.power = plugin, plugin._checked_power()

    def check(self, y: Array) -> None:
        self.plugin._check_range(y)

    def offset(self, exposure: Array) -> Array:
        return np.log(exposure)

    def mean(self, scores: Array) -> Array:
        return np.exp(scores.clip(LEAST_SCORE, LOG_REACH))

    def absorb_weights(self, rows: Rows) -> Rows:
        """A rate with a weight is the same row as a total with that exposure."""
        used = rows.weights > 0
        if not used.any():
            return rows
        shares = np.where(used, rows.weights / rows.weights[used].mean(), 1.0)
        offset = log_exposure(rows) + np.log(shares)
        return replace(rows, y=rows.y * shares, weights=1.0 * used, offset=offset)

    def scaling(
        self, y: Array, weights: Array, *, center: bool, offset: Array | None = None
    ) -> tuple[float, float]:
        if not center:
            return 0.0, 1.0
        total = weights @ y or weights.mean() / 2  # half an event, where none was seen
        exposed = logsumexp(np.zeros(len(y)) if offset is None else offset, b=weights)
        return float(np.log(total) - exposed), 1.0

    def targets(self, rows: Rows, center: float, scale: float) -> Array:
        """A zero has no logarithm, and is measured from the centre."""
        is_positive = rows.y > 0
        rates = np.log(np.where(is_positive, rows.y, 1.0)) - log_exposure(rows)
        return np.where(is_positive, rates - center, 0.0)

    def bind(self, loss: WorkingLoss, rows: Rows, center: float) -> "RowDeviance":
        rates = self.targets(rows, center, 1.0) + center
        log_sizes = log_exposure(rows) + (2 - self.power) * rates
        sizes = np.exp(log_sizes.clip(-2 * LOG_REACH, LOG_REACH))
        return RowDeviance(self.plugin, 1.0, loss.scale, sizes=sizes, is_positive=rows.y > 0)

    def arguments(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        return (y - scores[:, 0].T).T

    def floored_losses(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        return loss(self.arguments(loss, scores, y)).clip(loss.scale**2 / 4)

    def linearised(
        self, targets: Array, scores: Array, rows: Rows, center: float
    ) -> tuple[Array, Array]:
        t = targets - scores[:, 0]
        ratios = (rows.y > 0) * np.exp(t.clip(max=LOG_REACH / 2))
        weights = self.bind(WorkingLoss(self.plugin), rows, center).information(t)
        return scores + ratios[:, None] - 1, weights[:, None]

    def noise(self, rows: Rows, scores: Array, dof: float, unit: float) -> Noise:
        return positive_noise(self.power, rows.y, scores, rows.offset, rows.weights, dof)


def log_exposure(rows: Rows) -> Array:
    return np.zeros(len(rows)) if rows.offset is None else rows.offset


@dataclass(frozen=True)
class RowDeviance(WorkingLoss):
    """The deviances of given rows, as a function of their targets less their scores.

    `scale` is the root of the dispersion φ. `sizes` are e m^(2 - p), with m at the targets.
    """

    plugin: Tweedie
    sizes: Array = field(kw_only=True)
    is_positive: Array = field(kw_only=True)

    @property
    def step(self) -> float:
        return _LOG_STEP

    def at(self, part: slice) -> "RowDeviance":
        return replace(self, sizes=self.sizes[part], is_positive=self.is_positive[part])

    def __call__(self, t: Array) -> Array:
        losses = self.plugin._relative(self._excess(t), self.is_positive)
        return np.multiply(losses.T, self.sizes, out=losses.T).T

    def information(self, t: Array) -> Array:
        """Return e m^(2 - p), which is φ times a row's squared mean over its variance."""
        exponents = (self.plugin.power - 2) * t
        return self.sizes * np.exp(exponents.clip(-LOG_REACH, LOG_REACH))

    def _excess(self, t: Array) -> Array:
        """Return the log of mean over target, held where the deviance is already astronomical."""
        power = self.plugin.power
        low, high = (LOG_REACH / max(slope, 1e-100) for slope in (power - 1, 2 - power))
        excess = np.negative(t)
        return np.clip(excess, -low, high, out=excess)

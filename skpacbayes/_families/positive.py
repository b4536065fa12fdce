"""Counts and positive amounts, whose mean is the exposure times the exponential of the score.

A response is a total over its exposure e, and so its variance is φ e m^p, m being the mean for one
unit. A fit therefore minimises e times the deviance of the rate y/e, which for the Poisson is the
deviance of y itself.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from skpacbayes._checks import row_numbers
from skpacbayes._core.measurement import Terms
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import AnchorFit, Family, Units, WorkingLoss, family_of
from skpacbayes._families.noise import Noise
from skpacbayes._families.positive_noise import positive_noise
from skpacbayes._families.smoothing import smoothed
from skpacbayes._quantities.capped_deviance import LEAST_SCORE, deviance_terms
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.losses import Tweedie

# No exponent goes past this: it is beyond any y that is accepted, and its square is finite.
LOG_REACH = 300.0
_EXPOSURES = (1e-30, 1e30)  # so that a rate, and its powers, stay within float64
_LEAST_CURVATURE = 0.05  # of the expected one; above a power of 2 a row's own can be negative
_LOG_STEP = 0.03  # a change of 3% in a mean


class Positive(Family):
    right_law = "log"
    argument, has_dispersion, side_inputs = "residual", True, ("exposure",)
    ratio_name = "rate ratio"

    def __init__(self, plugin: Tweedie, n_classes: int = 0) -> None:
        if not traits(plugin).log_link:
            raise ValueError(
                f"{type(plugin).__name__} replaces the formula of a deviance, which is fixed by "
                "its power. A loss of your own must subclass RegressionLoss."
            )
        self.plugin, self.first_loss, self.power = plugin, plugin, plugin._checked_power()

    def check(self, rows: Rows) -> None:
        self.plugin._check_range(rows.y)

    def side_values(self, name: str, values: Any, n_rows: int) -> Array:
        return exposures(values, n_rows)

    def offset(self, rows: Rows) -> Array:
        return log_exposure(rows)

    def absorb_weights(self, rows: Rows) -> Rows:
        """A rate with a weight is the same row as a total with that exposure."""
        used = rows.weights > 0
        if not used.any():
            return rows
        shares = np.where(used, rows.weights / rows.weights[used].mean(), 1.0)
        side = {"exposure": rows.side.get("exposure", 1.0) * shares}
        return replace(rows, y=rows.y * shares, weights=1.0 * used, side=side)

    def units(self, rows: Rows, *, center: bool) -> Units:
        if not center:
            return Units()
        total = rows.weights @ rows.y or rows.weights.mean() / 2  # half an event, if none was seen
        return Units(float(np.log(total) - logsumexp(log_exposure(rows), b=rows.weights)))

    def targets(self, rows: Rows, units: Units) -> Array:
        """A zero has no logarithm, and is measured from the centre."""
        is_positive = rows.y > 0
        rates = np.log(np.where(is_positive, rows.y, 1.0)) - log_exposure(rows)
        return np.where(is_positive, rates - units.center, 0.0)

    def bind(self, loss: WorkingLoss, rows: Rows, units: Units) -> "RowDeviance":
        rates = self.targets(rows, units) + units.center
        log_sizes = log_exposure(rows) + (2 - self.power) * rates
        sizes = np.exp(log_sizes.clip(-2 * LOG_REACH, LOG_REACH))
        return RowDeviance(self.plugin, 1.0, loss.scale, sizes=sizes, is_positive=rows.y > 0)

    def arguments(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        return (y - scores[:, 0].T).T

    def derivatives(
        self, loss: Any, scores: Array, y: Array, spread: Array | None
    ) -> tuple[Array, Array, Array]:
        t = y - scores[:, 0, 0]
        if spread is not None:
            values, slopes, curvatures = smoothed(lambda nodes: loss(nodes.T).T, t, spread)
            return values, -slopes[:, None], curvatures[:, None, None]
        misses, weights = loss.misses(t), 2 * loss.information(t)
        curvatures = weights * np.maximum(1 + (self.power - 1) * misses, _LEAST_CURVATURE)
        return loss(t), -(weights * misses)[:, None], curvatures[:, None, None]

    def linearised(self, rows: Rows, units: Units, scores: Array) -> tuple[Array, Array]:
        t = self.targets(rows, units) - scores[:, 0]
        loss = self.bind(WorkingLoss(self.plugin), rows, units)
        return scores + loss.misses(t)[:, None], loss.information(t)[:, None]

    def floored_losses(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        return loss(self.arguments(loss, scores, y)).clip(loss.scale**2 / 4)

    def mean(self, scores: Array) -> Array:
        return np.exp(scores.clip(LEAST_SCORE, LOG_REACH))

    def noise(self, rows: Rows, scores: Array, dof: float, unit: float) -> Noise:
        return positive_noise(self.power, rows, scores[:, 0], dof)

    def highest_score(self, rows: Rows, scores: Array) -> float | None:
        """One event on a short exposure is a huge rate by chance. So such a row's y is spread over
        the mean exposure, unless the fit expects more there.
        """
        if not (paid := rows.y > 0).any():
            return None
        logs, offset = np.log(rows.y[paid]), log_exposure(rows)[paid]
        usual, rates = np.log(np.exp(log_exposure(rows)).mean()), scores[paid, 0] - offset
        return float(rates.clip(logs - np.maximum(offset, usual), logs - offset).max())

    def terms(
        self, anchor: Rows, fit: AnchorFit | None, clip: float | None, threshold: float
    ) -> Terms:
        if fit is None:
            return deviance_terms(anchor, clip, anchor, np.empty(0))
        return deviance_terms(anchor, clip, fit.trusted, fit.scores[:, 0])


family_of.register(Tweedie, Positive)


def exposures(given: Any, n_rows: int) -> Array:
    """Return one positive number for each row."""
    values = row_numbers("exposure", given, n_rows)
    if values.min() <= 0:
        raise ValueError(
            f"exposure must be positive, and {np.count_nonzero(values <= 0)} of its values are not "
            f"(the least is {values.min():g}). Pass the exposure itself, not its logarithm, and "
            "drop rows that had none."
        )
    least, most = _EXPOSURES
    if not least <= values.min() <= values.max() <= most:
        raise ValueError(f"exposure must lie between {least:g} and {most:g}. Rescale it.")
    return values


def log_exposure(rows: Rows) -> Array:
    return np.log(rows.side["exposure"]) if "exposure" in rows.side else np.zeros(len(rows))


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

    def misses(self, t: Array) -> Array:
        """Return each y over its mean, less 1."""
        return self.is_positive * np.exp(t.clip(max=LOG_REACH / 2)) - 1

    def _excess(self, t: Array) -> Array:
        """Return the log of mean over target, held where the deviance is already astronomical."""
        power = self.plugin.power
        low, high = (LOG_REACH / max(slope, 1e-100) for slope in (power - 1, 2 - power))
        excess = np.negative(t)
        return np.clip(excess, -low, high, out=excess)

"""The base of a family that is given by its law alone. All else follows from `log_density`."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from skpacbayes._core.measurement import Terms
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import AnchorFit, Family, Units, WorkingLoss
from skpacbayes._quantities.capped_loss import capped_loss
from skpacbayes._quantities.catalogue import regressor_terms
from skpacbayes._types import Array
from skpacbayes.losses import SquaredError

_STEP = 1e-3  # of a central difference, in standardised scores
_LEAST_INFORMATION = 1e-6
USUAL = 4.0  # robust sds
WILD = stats.cauchy(scale=5.0)  # the law of a wild residual, in sds of the right ones


@dataclass(frozen=True)
class RowLikelihood(WorkingLoss):
    """The losses of `rows`, as a function of their standardised scores."""

    rows: Rows = field(kw_only=True)
    units: Units = field(kw_only=True)

    def at(self, part: slice) -> "RowLikelihood":
        return replace(self, rows=self.rows.take(part))

    def __call__(self, t: Array) -> Array:
        scores = self.units.of(t if t.ndim == 3 else t[..., None], self.rows.offset)
        losses = self.rows.family.losses(scores, self.rows, self.scale)
        return losses if t.ndim == 3 else losses[:, 0]


class Likelihood(Family):
    """One output, and any extra parameters, which are sampled and charged like the coefficients.

    By default the first score predicts y, and its capped squared error is certified.
    """

    n_accidents = 1
    most_spread = np.inf  # of the smoothing

    def __init__(self, plugin: Any, n_classes: int = 0) -> None:
        self.plugin, self.first_loss, self.n_classes = plugin, plugin, n_classes

    @abstractmethod
    def log_density(self, scores: Array, rows: Rows) -> Array:
        """Return the log density or log probability of each row's y, as (n_rows, n_draws).

        `scores`, (n_rows, n_scores, n_draws), are in the user's units, and are left alone.
        """

    def losses(self, scores: Array, rows: Rows, scale: float) -> Array:
        """Return the nats that a risk sums up, none negative. `scale` is that of the bound loss."""
        return -self.log_density(scores, rows)

    def link(self, y: Array) -> Array:
        """Return the first scores that predict y: the inverse of `mean`."""
        return y

    def excused(self, errors: Array, rows: Rows) -> Array:
        """Set to 0 those of y less a prediction, (n_rows, n_draws), that a row does not show."""
        return errors

    def auto_clip(self, rows: Rows) -> float:
        """Return a clip for the certified loss that these responses alone suggest."""
        return capped_loss(SquaredError(), None, self.link(rows.y)).clip

    def bind(self, loss: WorkingLoss, rows: Rows, units: Units) -> RowLikelihood:
        return RowLikelihood(self.plugin, scale=loss.scale, rows=rows, units=units)

    def arguments(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        return scores

    def derivatives(
        self, loss: WorkingLoss, scores: Array, y: Array, spread: Array | None
    ) -> tuple[Array, Array, Array]:
        """Central differences along each score, and along each pair of them."""
        size, at = scores.shape[1], partial(self._spread_out, loss, spread)
        first, second = np.triu_indices(size, 1)
        lengths = self.step_lengths(scores)
        steps = lengths[:, None] * np.hstack(
            [np.eye(size), np.eye(size)[:, first] + np.eye(size)[:, second]]
        )
        middle, high, low = at(scores), at(scores + steps), at(scores - steps)
        bends = high + low - 2 * middle
        hessians = bends[:, :size, None] * np.eye(size)
        mixed = (bends[:, size:] - bends[:, first] - bends[:, second]) / 2
        hessians[:, first, second] = hessians[:, second, first] = mixed
        slopes = (high - low)[:, :size] / (2 * lengths)
        return middle[:, 0], slopes, hessians / np.outer(lengths, lengths)

    def step_lengths(self, scores: Array) -> Array:
        """Return a change in each standardised score over which the loss is nearly a parabola."""
        return np.full(scores.shape[1], _STEP)

    def smoothed_losses(
        self, loss: WorkingLoss, scores: Array, y: Array, spread: Array | None
    ) -> Array:
        return self._spread_out(loss, spread, scores)[:, 0]

    def _spread_out(self, loss: WorkingLoss, spread: Array | None, scores: Array) -> Array:
        """Average the loss over one sd of the first score to either side.

        Among many columns, a noise scale that was fitted to the mode would collapse to 0.
        """
        if spread is None:
            return loss(scores)
        shift = np.zeros((*scores.shape[:2], 1))
        shift[:, 0, 0] = spread.clip(max=self.most_spread)
        return (loss(scores + shift) + loss(scores - shift)) / 2

    def linearised(self, rows: Rows, units: Units, scores: Array) -> tuple[Array, Array]:
        loss = self.bind(WorkingLoss(self.plugin), rows, units)
        _, slopes, hessians = self.derivatives(loss, scores[..., None], rows.y, None)
        weights = hessians[:, 0, :1].clip(_LEAST_INFORMATION)
        return scores[:, :1] - slopes[:, :1] / weights, weights

    def floored_losses(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        losses = loss(scores)
        return losses.clip(max(float(np.median(losses)), 1 / 8))  # half an sd costs ⅛ nat

    # What a robust fit needs to judge the responses.

    def is_usual(self, rows: Rows) -> Array:
        """Mark the responses on which a search for the wrong ones may start."""
        center, spread = center_and_spread(self.link(rows.y))
        return np.abs(self.link(rows.y) - center) <= USUAL * spread

    def error_scales(self, rows: Rows, scores: Array, is_right: Array) -> tuple[float, ...]:
        """Learn what `rivals` needs from held-out `scores`, (n_rows, n_scores)."""
        return (center_and_spread((self.link(rows.y) - scores[:, 0])[is_right])[1],)

    def rivals(
        self, rows: Rows, scores: Array, variances: Array, scales: tuple[float, ...]
    ) -> list[Array]:
        """Return each y's normal score, and its log density if it is right and after each accident.

        `variances` are those of the first scores. By default `log_density` must be normalised.
        """
        gaps, size = self.link(rows.y) - scores[:, 0], np.sqrt(scales[0] ** 2 + variances)
        right = self.log_density(scores[..., None], rows)[:, 0]
        return [np.abs(gaps) / size, right, WILD.logpdf(gaps / size) - np.log(size)]

    def terms(
        self, anchor: Rows, fit: AnchorFit | None, clip: float | None, threshold: float
    ) -> Terms:
        return regressor_terms(capped_loss(SquaredError(), clip, anchor.y), anchor)


def center_and_spread(values: Array) -> tuple[float, float]:
    """Return the median, and a robust sd that leaves out any values tied with it."""
    center = float(np.median(values))
    gaps = np.abs(values[values != center] - center)
    return center, float(np.median(gaps) / stats.norm.ppf(0.75)) if len(gaps) else 1.0

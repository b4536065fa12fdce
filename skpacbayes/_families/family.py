"""The seam for a kind of response. A new one subclasses `Likelihood`, and joins `family_of`.

A model gives each row `n_outputs` scores. The family's extra parameters follow them, as scores that
are the same for every row. So scores have the shape (n_rows, n_outputs + n_extras, ...).
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any

import numpy as np

from skpacbayes._checks import row_numbers
from skpacbayes._core.measurement import Terms
from skpacbayes._core.rows import Rows
from skpacbayes._families.noise import Noise, residual_noise
from skpacbayes._traits import Traits, traits
from skpacbayes._types import Array
from skpacbayes.losses import _Loss

_SIDE_INPUTS = {
    "exposure": "exposure multiplies a mean that has a log link, so it needs loss='poisson', "
    "'gamma' or 'tweedie'. To give rows more or less say in another loss, use sample_weight.",
    "censored": "censored needs loss='squared_error', which is then Tobit regression, or for "
    "times loss='weibull' or 'lognormal'.",
}


@dataclass(frozen=True)
class WorkingLoss:
    """``unit * self(t)`` is the loss in the user's units, t being what `Family.arguments` gives.

    The built-in losses never leave standardised units, so y's units cannot overflow float32, and
    change no bit of a tile. `scale` is the typical residual ÷ `y_scale`; for margins both are 1.
    """

    plugin: Any
    y_scale: float = 1.0
    scale: float = 1.0

    @property
    def traits(self) -> Traits:
        return traits(self.plugin)

    @property
    def unit(self) -> float:
        return self.y_scale ** (self.traits.degree or 0)

    @property
    def probabilistic(self) -> bool:
        return getattr(self.plugin, "probabilistic", False)

    @property
    def step(self) -> float:
        """A change in a score over which the loss can be smoothed at first."""
        return self.scale

    def at(self, part: slice) -> "WorkingLoss":
        """Return the loss of a run of the rows to which a family has bound this one."""
        return self

    def __call__(self, t: Array) -> Array:
        """Return the losses of `t`, whose first axis is that of the rows."""
        return self.plugin._evaluate(t, self.scale, self.y_scale)


@dataclass(frozen=True)
class Units:
    """A score is ``center + scale * standardised``, and an extra parameter is from its centre."""

    center: float = 0.0
    scale: float = 1.0
    extras: Array = field(default_factory=lambda: np.empty(0))

    def of(self, standardised: Array, offset: Array | None = None) -> Array:
        """Return scores, (n_rows, n_scores, ...), in the user's units."""
        scores, n_outputs = standardised.astype(float).T, standardised.shape[1] - len(self.extras)
        scores[..., :n_outputs, :] *= self.scale
        scores[..., :n_outputs, :] += self.center + (0.0 if offset is None else offset)
        scores[..., n_outputs:, :] += self.extras[:, None]
        return scores.T


@dataclass(frozen=True)
class AnchorFit:
    """A first fit of the anchor rows: its `scores` on those that it trusts, and its noise."""

    trusted: Rows
    scores: Array
    noise: float


class Family(ABC):
    """How a response relates to a model's scores.

    `argument` says that the loss is a function of a "residual" or of a "margin" alone, for which
    models have fast paths. With `has_dispersion`, the size of the noise is estimated before
    sampling and divides the loss; otherwise the loss is in nats. `first_loss` is that of the first
    fit, which chooses the prior's scale. `right_law` is what a robust fit expects of a right
    response: the family's "own" law, or the richer one of a "real" number, of its "log" or of a
    "label". `ratio_name` names a coefficient's exponential.
    """

    plugin: Any
    first_loss: Any
    n_classes = 0
    n_outputs = 1
    extra_names: tuple[str, ...] = ()
    side_inputs: tuple[str, ...] = ()
    argument: str | None = None
    has_dispersion = False
    is_ordered = False  # of classes
    right_law = "own"
    ratio_name: str | None = None

    # The data.

    def check(self, rows: Rows) -> None:  # noqa: B027
        """Refuse responses outside the family's range."""

    def check_fittable(self, rows: Rows) -> None:  # noqa: B027
        """Refuse training rows that together say nothing."""

    def read_side(self, given: Mapping[str, Any], n_rows: int) -> dict[str, Array]:
        """Return the side inputs that are not None, checked, with one value for each row."""
        given = {name: values for name, values in given.items() if values is not None}
        for name in given.keys() - self.side_inputs:
            raise ValueError(_SIDE_INPUTS.get(name, f"loss={self.plugin!r} takes no {name}."))
        return {name: self.side_values(name, values, n_rows) for name, values in given.items()}

    def side_values(self, name: str, values: Any, n_rows: int) -> Array:
        return row_numbers(name, values, n_rows)

    def offset(self, rows: Rows) -> Array | None:
        """Return what the side inputs add to each row's score."""
        return None

    def absorb_weights(self, rows: Rows) -> Rows:
        """Return the rows as a fit sees them. A certificate measures the original ones.

        Whole weights count as repeats. Any others cannot, and only their ratios matter.
        """
        if np.array_equal(rows.weights, rows.weights.round()):
            return rows
        return replace(rows, weights=rows.weights / rows.weights[rows.weights > 0].mean())

    def strata(self, rows: Rows) -> list[Array]:
        """Return the positions of the rows to which a risk is applied apart."""
        if not self.n_classes:
            return [np.arange(len(rows))]
        return [np.flatnonzero(rows.y == code) for code in range(self.n_classes)]

    # The loss, at standardised scores with no offset.

    def units(self, rows: Rows, *, center: bool) -> Units:
        """Return the units in which the scores are standardised."""
        return Units()

    def targets(self, rows: Rows, units: Units) -> Array:
        """Return the y that `arguments` takes."""
        return rows.y

    def bind(self, loss: WorkingLoss, rows: Rows, units: Units) -> WorkingLoss:
        """Return `loss` with whatever it must know of each row, beside its argument."""
        return loss

    @abstractmethod
    def arguments(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        """Return what `loss` is a function of, (n_rows, ...). `scores` may be overwritten."""

    @abstractmethod
    def derivatives(
        self, loss: WorkingLoss, scores: Array, y: Array, spread: Array | None
    ) -> tuple[Array, Array, Array]:
        """Return each row's loss, its gradient in the scores and its Hessian.

        They are averaged over the draws of `scores`, (n_rows, n_scores, n_draws). A loss with kinks
        is smoothed by each row's `spread`. That is None only for `first_loss`.
        """

    def smoothed_losses(
        self, loss: WorkingLoss, scores: Array, y: Array, spread: Array | None
    ) -> Array:
        """Return the first of the `derivatives`."""
        return self.derivatives(loss, scores, y, spread)[0]

    @abstractmethod
    def linearised(self, rows: Rows, units: Units, scores: Array) -> tuple[Array, Array]:
        """Return the responses as they look from one fit's `scores`, and their weights.

        Both are (n_rows, n_outputs), and weighted least squares on them is a step of Fisher
        scoring.
        """

    @abstractmethod
    def floored_losses(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        """Return one fit's losses in the user's units, none below that of an ordinary miss.

        Training losses collapse when a fit is exact or separates the classes, and a risk tuned to
        them would treat every ordinary error as an outlier.
        """

    def n_inner(self, rows: Rows) -> int:
        """Count the responses inside the range. One at its end can be fitted exactly by chance."""
        return int(np.count_nonzero(rows.y))

    def contrasts(self, rows: Rows, most: int) -> list[tuple[Rows, float]]:
        """Return problems of one output whose evidence stands for that of `rows`.

        Each has about `most` rows at most, and comes with a first value for its intercept.
        """
        return [(rows.take(rows.sample(most)), 0.0)]

    # The law of a new response, at scores in the user's units.

    def mean(self, scores: Array) -> Array:
        """Return a regressor's predictions from its first scores. It never decreases."""
        return scores

    def logits(self, scores: Array, units: Units | None = None) -> Array:
        """Return a classifier's score for each class, or for the second of two.

        A regressor's scores stay as they are. With `units`, the `scores` are standardised.
        """
        return scores

    def constants(self, own: dict[str, Array], extras: Array, classes: Any) -> dict[str, Array]:
        """Name the draws of a model's `own` intercept, and of the extras, (n_extras, n_draws)."""
        return own | dict(zip(self.extra_names, extras, strict=True))

    def noise(self, rows: Rows, scores: Array, dof: float, unit: float) -> Noise | None:
        """Describe the responses about a fit's `scores`, (n_rows, n_scores), offsets included.

        The fit leaves `dof` degrees of freedom, and `unit` is the scale of its `Units`.
        """
        return residual_noise(rows, scores[:, 0], dof, unit)

    def distances(self, noise: Noise, rows: Rows, scores: Array) -> Array:
        """Return how far each response is from its first score, in sd of the `noise`."""
        return noise.distances(rows.y, scores, rows.offset)

    def highest_score(self, rows: Rows, scores: Array) -> float | None:
        """Return the highest score without offset that `rows` bear out, if a link can run away."""
        return None

    # What is certified.

    @abstractmethod
    def terms(
        self, anchor: Rows, fit: AnchorFit | None, clip: float | None, threshold: float
    ) -> Terms:
        """Fix the default quantity, and what else is measured, on the anchor rows."""


@singledispatch
def family_of(loss: _Loss, n_classes: int = 0) -> Family:
    """Return the kind of response that a loss stands for. Each family registers its own."""
    raise ValueError(f"No kind of response goes with loss={loss!r}.")


def class_weights(
    class_weight: Array | str | None, codes: Array, weights: Array, n_classes: int
) -> Array | None:
    """Return the weight of each class, working out "balanced" from these rows."""
    if not isinstance(class_weight, str):
        return class_weight
    totals = np.bincount(codes, weights, n_classes)
    return totals.sum() / np.where(totals > 0, np.count_nonzero(totals) * totals, 1.0)

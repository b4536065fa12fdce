"""The seam for a kind of response."""

from abc import ABC, abstractmethod

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._families.noise import Noise, additive_noise
from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._types import Array


class Family(ABC):
    """How a response relates to a model's scores, which have shape (n_rows, n_outputs, ...)."""

    n_classes = 0
    n_outputs = 1

    @abstractmethod
    def scaling(
        self, y: Array, weights: Array, *, center: bool, offset: Array | None = None
    ) -> tuple[float, float]:
        """Return the centre and the scale by which the scores are standardised."""

    @abstractmethod
    def arguments(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        """Return what `loss` is a function of, (n_rows, ...). `scores` may be overwritten."""

    @abstractmethod
    def floored_losses(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        """Return one fit's losses in the user's units, none below that of an ordinary miss.

        Training losses collapse when a fit is exact or separates the classes, and a risk tuned to
        them would treat every ordinary error as an outlier.
        """

    def check(self, y: Array) -> None:  # noqa: B027
        """Refuse a response outside the family's range."""

    def offset(self, exposure: Array) -> Array:
        """Return what each row's exposure adds to its score."""
        raise ValueError(
            "exposure multiplies a mean that has a log link, so it needs loss='poisson', 'gamma' "
            "or 'tweedie'. To give rows more or less say in another loss, use sample_weight."
        )

    def mean(self, scores: Array) -> Array:
        """Return a regressor's predictions from scores in the user's units. It never decreases."""
        return scores

    def absorb_weights(self, rows: Rows) -> Rows:
        """Return the rows as a fit sees them. A certificate measures the original ones."""
        return rows

    def targets(self, rows: Rows, center: float, scale: float) -> Array:
        """Return the y that `arguments` takes, beside standardised scores with no offset."""
        return (rows.y - center) / scale

    def bind(self, loss: WorkingLoss, rows: Rows, center: float) -> WorkingLoss:
        """Return `loss` with whatever it must know of each row, beside its argument."""
        return loss

    def linearised(
        self, targets: Array, scores: Array, rows: Rows, center: float
    ) -> tuple[Array, Array]:
        """Return a regression's responses as they look from `scores`, (n_rows, 1), and weights.

        Weighted least squares on them is one step of Fisher scoring.
        """
        return targets[:, None], np.ones_like(scores)

    def noise(self, rows: Rows, scores: Array, dof: float, unit: float) -> Noise:
        """Describe a regression's responses about a fit's `scores`, offsets included.

        The fit leaves `dof` degrees of freedom, and `unit` is the scale that `scaling` gave.
        """
        return additive_noise(scores, rows.y - scores, rows.weights, dof, unit)

    def strata(self, y: Array) -> list[Array]:
        """Return the positions of the rows to which a risk is applied apart."""
        return [np.arange(len(y))]

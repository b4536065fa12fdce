"""The seam for a kind of response."""

from abc import ABC, abstractmethod

import numpy as np

from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._types import Array


class Family(ABC):
    """How a response relates to a model's scores, which have shape (n_rows, n_outputs, ...)."""

    n_classes = 0
    n_outputs = 1

    @abstractmethod
    def scaling(self, y: Array, weights: Array, *, center: bool) -> tuple[float, float]:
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

    def strata(self, y: Array) -> list[Array]:
        """Return the positions of the rows to which a risk is applied apart."""
        return [np.arange(len(y))]

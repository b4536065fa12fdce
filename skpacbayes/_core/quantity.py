"""The seam for what a certificate is about."""

from abc import ABC, abstractmethod

from skpacbayes._types import Array


class Quantity(ABC):
    """The mean of a loss of one row. Nothing in it may come from the certified rows.

    The loss counts up to `cap`. If the cap can cut it, `clip` is the residual at which it does. Its
    `degree`, if known, is the root of the loss that obeys the triangle inequality.
    """

    clip: float | None

    @property
    def cap(self) -> float:
        return 1.0

    @property
    def degree(self) -> int | None:
        return 1

    @property
    @abstractmethod
    def name(self) -> str:
        """The certificate's `loss`."""

    @abstractmethod
    def losses(self, scores: Array, y: Array) -> Array:
        """Return shares of the cap, not yet capped, or booleans, as (n_rows, n_draws).

        `scores` are those of a `Scorer`, and may be overwritten.
        """

"""The seam for what a certificate is about."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from skpacbayes._core.rows import Rows
from skpacbayes._types import Array

if TYPE_CHECKING:
    from skpacbayes._core.measurement import Measurement
    from skpacbayes._core.options import Options


@dataclass(frozen=True)
class Claim:
    """A bound, with the fields of its `Certificate`; `details` holds those that few quantities set.

    `worst` is the value that says nothing. It is 0 for a lower bound.
    """

    value: float
    worst: float
    empirical: float
    n: int
    kl: float
    baseline: float | None
    details: dict[str, Any] = field(default_factory=dict)


class Quantity(ABC):
    """Nothing in a quantity may come from the certified rows."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The certificate's `loss`."""

    @abstractmethod
    def claim(self, measurement: "Measurement", options: "Options") -> Claim:
        """Return a bound that fails with a probability of at most ``options.budget``.

        Raise if the options do not apply. The measurement is that of the subgroup asked for, and of
        the one draw if the target is a `predict` that uses one.
        """


class MeanLoss(Quantity):
    """A fit's default quantity: the mean of a loss of one row, which counts up to `cap`.

    If the cap can cut the loss, `clip` is the residual at which it does.
    """

    clip: float | None

    @property
    def cap(self) -> float:
        return 1.0

    @property
    def has_one_valley(self) -> bool:
        """Whether the loss between two scores is known never to exceed that at both."""
        return True

    @abstractmethod
    def losses(self, scores: Array, rows: Rows) -> Array:
        """Return shares of the cap, not yet capped, or booleans, as (n_rows, n_draws).

        `scores` are those of a `Scorer`, and may be overwritten.
        """

"""The record of a guarantee."""

import math
from dataclasses import dataclass

from skpacbayes._storage import Stored

_OFTEN = 0.05  # the share of capped losses from which the printout mentions them


@dataclass(frozen=True)
class Certificate(Stored):
    """With probability ``1 - delta``, the true risk of `target` is at most `value`.

    The probability is over the training rows and the fit's own randomness. The risk is under the
    distribution that those rows came from, outliers included, unless `assumptions` say otherwise.

    Attributes
    ----------
    value : float
        The bound: an error rate, or a loss in the units of y.
    delta : float
        The probability that it fails.
    method : str
        The inequality behind it.
    target : {"draws", "predict"}
        "draws" is the mean risk of the posterior's draws, which is not the risk of ``predict``.
    loss : str
        The loss that is certified.
    clip : float or None
        The loss is capped at its value for a residual of this size. None if it is not capped.
    n_certified : int
        The number of rows that the anchor did not see.
    empirical : float
        The draws' mean loss on those rows.
    kl : float
        The complexity charged for the draws, in nats.
    assumptions : tuple of str
        What must be true for the guarantee to hold.
    vacuous : bool
        Whether `value` is the largest that the loss can be, and so says nothing.
    capped_share : float
        The share of the draws' losses on the certified rows that the cap cut.
    """

    value: float
    delta: float
    method: str
    target: str
    loss: str
    clip: float | None
    n_certified: int
    empirical: float
    kl: float
    assumptions: tuple[str, ...]
    vacuous: bool
    capped_share: float = 0.0

    def __str__(self) -> str:
        quantity = "error rate" if self.loss == "zero_one" else f"{self.loss} loss"
        if self.clip is not None:
            quantity += f", capped at a residual of {self.clip:.4g},"
        subject = "predict" if self.target == "predict" else "the posterior draws"
        lines = [
            f"With probability at least 1 - {self.delta:g}, the true mean {quantity} of {subject} "
            f"is at most {_rounded_up(self.value)}.",
            f"Method: {self.method}, on {self.n_certified} certified rows; the draws' loss there "
            f"is {self.empirical:.4g}, and KL is {self.kl:.4g} nats.",
        ]
        if self.vacuous:
            lines.append("This is vacuous: the loss cannot be larger.")
        if self.capped_share > _OFTEN:
            lines.append(
                f"The cap cut {self.capped_share:.0%} of the losses, so the uncapped loss may be "
                "much larger."
            )
        return "\n".join([*lines, "It assumes:", *(f"  - {line}" for line in self.assumptions)])


def _rounded_up(value: float) -> str:
    """Return four digits that are still an upper bound."""
    text = f"{value:.4g}"
    if float(text) >= value:
        return text
    return f"{float(text) + 10.0 ** (math.floor(math.log10(value)) - 3):.4g}"

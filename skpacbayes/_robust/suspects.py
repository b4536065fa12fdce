"""What a robust start finds."""

from dataclasses import dataclass

from skpacbayes._types import Array


@dataclass(frozen=True)
class Suspects:
    """`mask` marks the rows that the start distrusts, and `far` all rows that lie far out in X."""

    mask: Array
    far: Array
    hints: Array | None = None  # the parameters of a curve through the other rows

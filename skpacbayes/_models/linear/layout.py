"""What a fit knows about columns that it made from a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from skpacbayes._types import Array

NUMBERS = 0  # the one group whose columns come in units of their own
RULES = -1  # the one group whose columns were fitted to the anchor rows' responses


@dataclass(frozen=True)
class Layout:
    """Each column's group, and whether it was appended. A plain matrix has the empty layout.

    The dictionary's groups are negative. `guide` holds the variance that the anchor rows gave
    each group, for the fits that go on to all rows.
    """

    groups: Array = field(default_factory=lambda: np.empty(0, dtype=int))
    is_appended: Array = field(default_factory=lambda: np.empty(0, dtype=bool))
    guide: Mapping[int, float] = field(default_factory=dict)

    @property
    def is_own(self) -> Array:
        return self.groups >= 0

    @property
    def has_dictionary(self) -> bool:
        return not self.is_own.all()

    def before_appending(self) -> "Layout":
        """Return the layout as the anchor rows alone made it."""
        known = ~self.is_appended
        return Layout(self.groups[known], self.is_appended[known])

"""The seam for a model. Its scores and its Jacobian are trusted."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from skpacbayes._core.rows import Rows
from skpacbayes._types import Array


@dataclass(frozen=True)
class Scorer:
    """``scores(part)`` is a fresh float64 array, (n_rows, n_outputs, n_draws), in y's units.

    Runs of `tile_rows` rows suit the cache.
    """

    scores: Callable[[slice], Array]
    tile_rows: int


class Model(ABC):
    """Hypotheses, in one system of coordinates."""

    @abstractmethod
    def scorer(self, theta: Array, rows: Rows) -> Scorer:
        """Score rows under each row of `theta`. A score depends on one row and one draw alone."""

    def convert(self, theta: Array, other: Any) -> Array:
        """Express parameters, (..., n_parameters), in another model's coordinates."""
        return theta

    def log_jacobian(self, other: Any) -> float:
        """Return what a log density in `other` gains when it is written in these coordinates."""
        return 0.0

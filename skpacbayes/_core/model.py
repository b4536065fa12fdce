"""The seam for a model: its scores and Jacobian, and its unnormalised posterior exp(-γR̂) π."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.rows import Rows
from skpacbayes._types import Array


@dataclass(frozen=True)
class Scorer:
    """``scores(part)`` is a fresh float64 array, (n_rows, n_scores, n_draws), in y's units.

    Runs of `tile_rows` rows suit the cache. If some rows have unfamiliar cells, `n_unfamiliar`
    counts them for each row. Each such cell may be read with its own coefficient or as a new level.
    ``extremes(part)`` then gives arrays like `scores`, among which is the worst of all readings for
    any loss that has one valley.
    """

    scores: Callable[[slice], Array]
    tile_rows: int
    n_unfamiliar: Array | None = None
    extremes: Callable[[slice], list[Array]] | None = None

    def readings(self, part: slice) -> list[Array]:
        return [self.scores(part)] if self.extremes is None else self.extremes(part)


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


class Density(Protocol):
    def log_density(self, theta: Array) -> Array:
        """Return the log density of each row of `theta`."""


@dataclass(frozen=True)
class Force:
    """`kick` maps whitened positions to the gradient of log(target / proposal).

    With an orthonormal `basis`, both are given by their coordinates along it.
    """

    kick: Callable[[Array, Gaussian], Array]
    basis: Array | None = None


@dataclass(frozen=True)
class Target:
    """`guess` is a Gaussian near the target, and `is_rough` says that it fits only a stand-in.

    With `has_short_tails`, the target falls off about as fast as the guess.
    """

    risk: Callable[[Array], Array]
    prior: Density
    gamma: float
    guess: Gaussian
    cost: float
    is_rough: bool
    force: Force | None = None
    has_short_tails: bool = False

    def log_density(self, theta: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            log_density = self.prior.log_density(theta) - self.gamma * self.risk(theta)
        return np.where(np.isfinite(log_density), log_density, -np.inf)

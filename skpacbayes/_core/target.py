"""The unnormalised posterior, exp(-γR̂) π, as the samplers see it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._types import Array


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
    """`guess` is a Gaussian near the target, and `is_rough` says that it fits only a stand-in."""

    risk: Callable[[Array], Array]
    prior: Density
    gamma: float
    guess: Gaussian
    cost: float
    is_rough: bool
    force: Force | None = None

    def log_density(self, theta: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            log_density = self.prior.log_density(theta) - self.gamma * self.risk(theta)
        return np.where(np.isfinite(log_density), log_density, -np.inf)

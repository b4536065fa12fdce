"""The seam between the one path of a fit and a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from skpacbayes._core.anchor import AnchorDensity
from skpacbayes._core.measurement import Assumption
from skpacbayes._core.model import Model, Target
from skpacbayes._core.rows import Rows
from skpacbayes._core.seal import SealedRun
from skpacbayes._families.family import AnchorFit
from skpacbayes._families.noise import Noise
from skpacbayes._models.linear.held_out import Fit
from skpacbayes._models.linear.problem import Problem
from skpacbayes._models.linear.sandwich import Sandwich
from skpacbayes._models.linear.start import Screening
from skpacbayes._models.settings import Settings
from skpacbayes._types import Array
from skpacbayes.samplers._posterior import Posterior

_Start = TypeVar("_Start")


@dataclass(frozen=True)
class Findings:
    """What a model reads from its draws. `density` rebuilds the log posterior from the rows.

    `center` is the parameter that stands for the draws. `cautions` are warned of.
    """

    posterior: Posterior
    density: Any
    center: Array
    noise: Noise | None
    sandwich: Sandwich | None
    highest_score: float | None = None
    cautions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Posed:
    """A posterior at one γ, ready to be explored.

    ``conclude(run, diagnostics, chains)`` describes the sealed run and the explorer's chains.
    `center` gives the parameter that predicts for some draws, if the score is affine in it.
    """

    model: Model
    target: Target
    n_draws: int
    conclude: Callable[[SealedRun, dict[str, Any], dict[str, Array]], Findings]
    center: Callable[[Array], Array]


class HypothesisClass(ABC, Generic[_Start]):
    """A kind of model, with the user's settings. It has seen no certified row.

    Its start has a `tangent`: the `Start` of a linear model that touches it at its first fit, on
    which the risk and γ are tuned. With no anchor rows, a certificate needs a prior and a loss that
    are fixed in advance, and `refusal` says so. `is_affine` is about the score in the parameters.
    """

    settings: Settings
    refusal: ClassVar[str]
    assumptions: ClassVar[tuple[Assumption, ...]] = ()
    is_affine: ClassVar[bool] = False

    @property
    def has_fixed_prior(self) -> bool:
        return True

    def before_appending(self, anchor: Rows) -> tuple["HypothesisClass[_Start]", Rows]:
        """Return this class and the anchor rows without what the other rows have added to them."""
        return self, anchor

    def with_appended(self, anchor: Any) -> AnchorDensity | None:
        """Extend an anchor that was learned `before_appending` to all the parameters."""
        return anchor

    def can_start(self, rows: Rows) -> bool:
        """Say whether these anchor rows are enough for a first fit."""
        return len(rows) > 0

    def own_columns(self, rows: Rows) -> Array:
        """Return the positions of the columns that are the table's own, and not made from them."""
        return np.arange(rows.n_columns)

    @abstractmethod
    def refits(self, rows: Rows, near: Array) -> list[tuple[Fit, Array]]:
        """Return weighted fits of `rows` that score each row as if it had been left out.

        Each comes with the rows to fit first. Those that are not `near` lie far out in X.
        """

    @abstractmethod
    def start(self, screening: Screening, anchor: Any) -> _Start:
        """Fit the rows. The posterior's start may use the `anchor`, which otherwise is None."""

    @abstractmethod
    def anchor_fit(self, start: _Start) -> AnchorFit:
        """Return what a family may use to fix the certified loss."""

    @abstractmethod
    def anchor(self, start: _Start | None, share: float) -> AnchorDensity | None:
        """Return the anchor of a start that was made on this `share` of the rows."""

    @abstractmethod
    def anchor_draws(self, anchor: Any, n_rows: int) -> tuple[Model, Array, float]:
        """Return a few draws of an anchor learned on `n_rows`, and the KL to be expected."""

    @abstractmethod
    def pose(
        self, start: _Start, problem: Problem, gamma: float, rng: np.random.Generator | None
    ) -> Posed:
        """Return the posterior at `gamma`. With no `rng`, it is a quick one for a trial run."""

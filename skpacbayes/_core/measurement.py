"""The little that every later certificate needs. It holds no row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skpacbayes._core.anchor import AnchorDensity, UnseenColumns
from skpacbayes._core.loss_statistics import LossStatistics
from skpacbayes._core.model import Model
from skpacbayes._core.quantity import MeanLoss
from skpacbayes._core.rows import Rows
from skpacbayes._core.tally import Gauge
from skpacbayes._storage import stored
from skpacbayes._types import Array


@stored("assumption")
@dataclass(frozen=True)
class Assumption:
    """One kind of assumption, and the name or number that it is about."""

    kind: str
    subject: str | float | None = None


def base_assumptions(rows: Rows, *, is_weighted: bool) -> tuple[Assumption, ...]:
    """Return what every certificate of a fit assumes."""
    return (
        Assumption("iid" if rows.groups is None else "iid_groups"),
        Assumption("no_earlier_step", "fit"),
        Assumption("known_lists", "columns and classes" if rows.n_classes else "columns"),
        *([Assumption("weights")] if is_weighted else []),
    )


@dataclass(frozen=True)
class Draws:
    """Parameters of `model`, with normalised `weights` W and `complexities` c = log(W / u).

    `prior_masses` is set for a finite class, whose u they are exactly.
    """

    model: Model
    theta: Array
    weights: Array
    complexities: Array
    prior_masses: Array | None = None

    def only(self, index: int) -> "Draws":
        """Return one draw, which keeps its c if `index` was drawn blind, by the weights."""
        one = slice(index, index + 1)
        masses = None if self.prior_masses is None else self.prior_masses[one]
        return Draws(self.model, self.theta[one], np.ones(1), self.complexities[one], masses)


@dataclass(frozen=True)
class Terms:
    """All that is fixed before the certified rows are seen.

    `predictor` says how `predict` combines the draws: "mean", "vote", "probabilities" or "single".
    With `ships_one_draw`, it uses one of them instead. `is_mirrored` says that it uses one central
    parameter of a model whose score is affine in the parameters.

    Each of the `gauges` and `measures` gives the reading of its name. With no `anchor`,
    complexity is charged against the prior. `stake` is the betting bound's η. `price` is what
    each draw pays for a choice that was made on all rows: minus the log of that option's mass.
    """

    quantity: MeanLoss
    predictor: str
    has_learned_anchor: bool
    gauges: Mapping[str, Gauge] = field(default_factory=dict)
    measures: Mapping[str, Callable[[Draws, Rows], Any]] = field(default_factory=dict)
    anchor: AnchorDensity | None = None
    stake: float | None = None
    ships_one_draw: bool = False
    is_mirrored: bool = False
    price: float = 0.0

    def bare(self) -> "Terms":
        """Return terms that serve the default certificate alone, for trial runs."""
        return replace(self, gauges={}, measures={}, ships_one_draw=False, is_mirrored=False)


@stored("evidence")
@dataclass(frozen=True)
class Measurement:
    """`Draws`, measured under `Terms`.

    With groups, `losses` are the groups' means of the capped loss, and `group_means` those of the
    uncapped one. `single` and `pairs` are the measurement of the one draw or of the mirrored pairs
    that stand for `predict`. `subgroups` holds the same as this, on each one's rows alone.
    """

    weights: Array
    complexities: Array
    losses: LossStatistics
    readings: dict[str, Any]
    quantity: MeanLoss
    predictor: str
    assumptions: tuple[Assumption, ...]
    has_learned_anchor: bool
    stake: float | None
    prior_masses: Array | None = None
    unseen: UnseenColumns | None = None
    group_means: LossStatistics | None = None
    single: "Measurement | None" = None
    pairs: "Measurement | None" = None
    subgroups: tuple["Measurement", ...] = ()

    @property
    def cap(self) -> float:
        return self.quantity.cap

    @property
    def kl(self) -> float:
        return max(float(self.weights @ self.complexities), 0.0)

    @property
    def has_groups(self) -> bool:
        return self.group_means is not None

    @property
    def uncapped(self) -> LossStatistics:
        return self.group_means or self.losses

    def reading(self, name: str) -> Any:
        if name not in self.readings:
            raise ValueError(
                "This model was fitted by an earlier release, which did not measure what this "
                "certificate needs. Refit it."
            )
        return self.readings[name]

    def recharged(self, change: Callable[["Measurement"], Array]) -> "Measurement":
        """Return this measurement with ``change(each)`` added to the complexities of each part."""
        return replace(
            self,
            complexities=self.complexities + change(self),
            single=self.single and self.single.recharged(change),
            pairs=self.pairs and self.pairs.recharged(change),
            subgroups=tuple(each.recharged(change) for each in self.subgroups),
        )

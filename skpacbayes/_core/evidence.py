"""The little that every later certificate needs. It holds no row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from skpacbayes._core.anchor import Anchor
from skpacbayes._core.assumptions import Assumption
from skpacbayes._core.model import Model
from skpacbayes._core.quantity import Quantity
from skpacbayes._core.rows import Rows
from skpacbayes._core.summary import LossSummary, summarise_losses
from skpacbayes._storage import stored
from skpacbayes._types import Array

_STAKES = 1 - np.exp(-np.geomspace(0.01, 6, 24))
_TYPICAL_NATS = 4.0  # KL + log(1/δ)


@dataclass(frozen=True)
class Terms:
    """All that is fixed before the certified rows are seen.

    `predictor` says how `predict` combines the draws: "mean", "vote", "probabilities" or "single".
    Each of the `readings` maps scores, y and the draws' weights to one number in [0, 1] for each
    row. With no `anchor`, complexity is charged against the prior. `stake` is the betting
    bound's η.
    """

    quantity: Quantity
    predictor: str
    readings: Mapping[str, Callable[[Array, Array, Array], Array]]
    has_learned_anchor: bool
    anchor: Anchor | None = None
    stake: float | None = None


@stored("evidence")
@dataclass(frozen=True)
class Evidence:
    """Draws with normalised `weights` W, and `complexities` c = log(W / u), measured under `Terms`.

    `prior_masses` is set for a finite class, whose u they are exactly.
    """

    weights: Array
    complexities: Array
    losses: LossSummary
    readings: dict[str, float]
    quantity: Quantity
    predictor: str
    assumptions: tuple[Assumption, ...]
    has_learned_anchor: bool
    stake: float | None
    prior_masses: Array | None = None

    @property
    def cap(self) -> float:
        return self.quantity.cap

    @property
    def kl(self) -> float:
        return max(float(self.weights @ self.complexities), 0.0)


def gather_evidence(
    model: Model,
    theta: Array,
    weights: Array,
    complexities: Array,
    certified: Rows,
    terms: Terms,
    assumptions: tuple[Assumption, ...],
) -> Evidence:
    """Measure the draws `theta` on every certified row."""
    scorer, n = model.scorer(theta, certified), len(certified)
    readings = {name: np.zeros(n) for name in terms.readings}

    def losses_of(part: slice) -> Array:
        scores, y = scorer.scores(part), certified.y[part]
        for name, read in terms.readings.items():
            readings[name][part] = read(scores, y, weights)
        return terms.quantity.losses(scores, y)

    losses = summarise_losses(losses_of, n, weights, scorer.tile_rows)
    means = {name: float(values.sum() / max(n, 1)) for name, values in readings.items()}
    fixed = (terms.quantity, terms.predictor, assumptions, terms.has_learned_anchor, terms.stake)
    return Evidence(weights, complexities, losses, means, *fixed)


def choose_stake(shares: Array, n_certified: int) -> float:
    """Return the η that would be best for losses like `shares`, which must be of anchor rows."""
    losses = np.append(np.minimum(shares, 1.0), 1.0)  # they may flatter, and may all be 0
    growth = np.log1p(-_STAKES[:, None] * losses).mean(axis=1)
    return float(
        _STAKES[np.argmin(-np.expm1(growth - _TYPICAL_NATS / max(n_certified, 1)) / _STAKES)]
    )

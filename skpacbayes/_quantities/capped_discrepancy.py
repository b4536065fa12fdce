"""A family's own measure of a miss, with a cap. Nothing in it may come from the certified rows."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skpacbayes._core.measurement import Draws, Terms
from skpacbayes._core.rows import Rows
from skpacbayes._quantities.capped_loss import CappedLoss, revealing_size
from skpacbayes._quantities.catalogue import regressor_terms
from skpacbayes._storage import stored
from skpacbayes._types import Array

_BASELINE_ROWS, _N_CONSTANTS, _N_LEVELS = 4096, 49, 200


@stored("capped_discrepancy")
@dataclass(frozen=True)
class CappedDiscrepancy(CappedLoss):
    """A family's `discrepancies`, which are convex in the first score and read no other.

    `clip` is the root of the cap, and `scale` a typical error in y's units.
    """

    label: str = ""

    @property
    def cap(self) -> float:  # type: ignore[override]
        return self.clip**2

    @property
    def is_convex(self) -> bool:
        return True

    @property
    def has_one_valley(self) -> bool:
        return True

    @property
    def name(self) -> str:
        return self.label

    def losses(self, scores: Array, rows: Rows) -> Array:
        with np.errstate(over="ignore"):
            return rows.family.discrepancies(scores[:, 0], rows) / self.cap

    def errors(self, scores: Array, rows: Rows) -> Array:
        return rows.family.excused(rows.y[:, None] - rows.family.mean(scores[:, 0]), rows)

    def constant_losses(self, draws: Draws, rows: Rows) -> tuple[float, float]:
        some, shares, scores = _constants(rows)
        losses = self.losses(scores, some)
        with_cap, without_cap = ((shares @ each).min() for each in (losses.clip(max=1), losses))
        return self.cap * float(with_cap), self.cap * float(without_cap)

    def constant_errors(self, draws: Draws, rows: Rows) -> Array:
        """Return the best constant's quantile of the error, at evenly spaced levels."""
        some, shares, scores = _constants(rows)
        levels, quantiles = np.arange(1, _N_LEVELS + 1) / _N_LEVELS, []
        for errors in np.abs(self.errors(scores, some)).T:
            order = np.argsort(errors)
            quantiles.append(np.interp(levels, np.cumsum(shares[order]), errors[order]))
        return np.min(quantiles, axis=0)


def _constants(rows: Rows) -> tuple[Rows, Array, Array]:
    """Return some rows and their shares, and their scores under a range of constant predictions."""
    sample = rows.sample(_BASELINE_ROWS)
    shares, some = rows.unit_shares()[sample], rows.take(sample)
    shares /= shares.sum()
    constants = np.append(np.quantile(some.y, np.linspace(0, 1, _N_CONSTANTS)), shares @ some.y)
    return some, shares, np.tile(rows.family.link(constants), (len(some), 1, 1))


def discrepancy_terms(name: str, plugin: Any, anchor: Rows, fit: Any, clip: float | None) -> Terms:
    """Return the terms. `fit` is the `AnchorFit`, if there are anchor rows."""
    if clip is None:
        own = anchor.family.discrepancies(fit.scores[:, :1], fit.trusted)[:, 0]
        clip = max(anchor.family.auto_clip(fit.trusted), revealing_size(own, np.sqrt(own)))
    if not 0 < clip * clip < math.inf:
        raise ValueError(f"The square of clip={clip:g} must be positive and finite.")
    loss = CappedDiscrepancy(plugin, clip, clip / 2, name)
    if fit is not None:
        errors = np.abs(loss.errors(fit.scores[..., None], fit.trusted))
        scale = max(np.quantile(errors, 0.9) / 1.5, errors.mean() / 8)
        loss = replace(loss, scale=float(scale) or loss.scale)
    terms = regressor_terms(loss, anchor)
    return replace(terms, measures={**terms.measures, "constant_errors": loss.constant_errors})

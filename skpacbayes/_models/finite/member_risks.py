"""R̂ for each member of a finite class, and the Bayes-like γ."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from skpacbayes._core.quantity import MeanLoss
from skpacbayes._core.rows import Rows
from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._models.finite.model import TILE, FiniteModel
from skpacbayes._models.risk import candidates_by_stratum, estimate
from skpacbayes._quantities.capped_loss import CappedLoss
from skpacbayes._threads import slices
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.risks import Risk

_OUTLIER_SCALES = 5.0
_LEAST_SCALE = 1e-9  # as a share of the clip, so that an exact fit leaves γ finite


@dataclass(frozen=True)
class _Pilot:
    """What the best member shows: the arguments of `Risk.tune`, and the scale of γ and the loss."""

    losses: Array
    outliers: Array
    gamma_per_row: float = 1.0
    scale: float = 1.0


def member_risks(rows: Rows, quantity: MeanLoss, risk: Any, *, capped: bool) -> tuple[Array, float]:
    """Return the members' risks on rows of positive weight, and γ for one unit of weight."""
    if isinstance(quantity, CappedLoss):
        pilot = _best_member(rows, quantity, is_robust=traits(risk).robust)
    else:
        # An error cannot be told from a bad label, and costs no more. To discard the errors as
        # outliers would give every good member a risk of 0.
        pilot = _Pilot(np.ones(len(rows)), np.zeros(len(rows), dtype=bool))
    strata = rows.family.strata(rows.y) if isinstance(risk, Risk) else [np.arange(len(rows))]
    tuned = candidates_by_stratum(risk, strata, pilot.losses, pilot.outliers)[0]
    totals = np.zeros(rows.n_columns)
    for chunk in slices(rows.n_columns, TILE // len(rows)):
        scores = FiniteModel().scorer(np.arange(rows.n_columns)[chunk], rows).scores(slice(None))
        if isinstance(quantity, CappedLoss) and not capped:
            losses = quantity.plugin(rows.y - scores[:, 0].T, pilot.scale)
        else:
            losses = quantity.cap * np.minimum(quantity.losses(scores, rows.y).T, 1.0)
        for each, members in zip(tuned, strata, strict=True):
            if len(weights := rows.weights[members]):
                totals[chunk] += weights.sum() * estimate(each, losses[:, members], weights)
    return totals / rows.weights.sum(), pilot.gamma_per_row


def _best_member(rows: Rows, loss: CappedLoss, *, is_robust: bool) -> _Pilot:
    def spread(residuals: Array) -> float:
        if is_robust:
            return float(np.median(np.abs(residuals))) / ndtri(0.75)
        return math.sqrt(np.average(np.square(residuals), weights=rows.weights))

    residuals = min((rows.y - member[rows.index] for member in rows.X.T), key=spread)
    outliers = is_robust & (np.abs(residuals) > _OUTLIER_SCALES * spread(residuals))
    good, plugin = residuals[~outliers], loss.plugin
    scale = math.sqrt(np.average(np.square(good), weights=rows.weights[~outliers]))
    scale = max(scale, _LEAST_SCALE * loss.clip)
    with np.errstate(divide="ignore"):
        per_row = plugin.gamma_per_row(good, scale)
    if not math.isfinite(per_row):
        per_row = plugin.gamma_per_row(np.array([-scale, scale]), scale)
    working = WorkingLoss(plugin, 1.0, scale)
    floored = rows.family.floored_losses(working, np.zeros((len(rows), 1)), residuals)
    return _Pilot(floored, outliers, per_row, scale)

"""R̂ for each member of a finite class."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skpacbayes._models.finite.outcomes import Pilot
from skpacbayes._threads import slices
from skpacbayes._types import Array
from skpacbayes.risks import Risk

TILE = 2**20  # losses held at a time


def member_risks(
    losses_of: Callable[[slice], Array],
    n_members: int,
    risk: Any,
    pilot: Pilot,
    groups: list[Array],
    weights: Array,
) -> Array:
    """Apply `risk` to ``losses_of(members)``, of shape (n_members, n_rows), group by group.

    A plain function takes all rows at once, as it does in the linear estimators.
    """
    chunks = slices(n_members, TILE // len(weights))
    if not isinstance(risk, Risk):
        return np.concatenate([_checked(risk, losses_of(chunk)) for chunk in chunks])
    tuned = [risk.tune(pilot.losses[group], pilot.outliers[group]) for group in groups]
    totals = np.zeros(n_members)
    for chunk in chunks:
        losses = losses_of(chunk)
        for estimator, group in zip(tuned, groups, strict=True):
            own = weights[group]
            options = {"weights": own} if np.ptp(own) else {}
            totals[chunk] += own.sum() * _checked(estimator, losses[:, group], **options)
    return totals / weights.sum()


def _checked(risk: Any, losses: Array, **options: Array) -> Array:
    estimates = np.asarray(risk(losses, **options), dtype=float)
    name = getattr(risk, "__name__", repr(risk))
    if estimates.shape != losses.shape[:1]:
        raise ValueError(
            f"The risk {name} must map losses of shape (n_draws, n_rows) to shape (n_draws,). "
            f"For {losses.shape} it returned {estimates.shape}."
        )
    if not np.isfinite(estimates).all():
        raise ValueError(f"The risk {name} returned NaN or infinity.")
    return estimates

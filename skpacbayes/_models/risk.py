"""A risk plug-in applied to losses: class by class, with its output checked."""

from typing import Any

import numpy as np

from skpacbayes._types import Array
from skpacbayes.risks import Risk


def tune_by_stratum(risk: Any, strata: list[Array], losses: Array, outliers: Array) -> list[Any]:
    """Return the risk with its "auto" settings fixed for each stratum, or a plain function once."""
    if not isinstance(risk, Risk):
        return [risk]
    tuned = [risk.tune(losses[rows], outliers[rows]) if len(rows) else None for rows in strata]
    # A class with no rows is never evaluated; it repeats another's risk to keep the list uniform.
    spare = next(each for each in tuned if each is not None)
    return [spare if each is None else each for each in tuned]


def estimate(risk: Any, losses: Array, weights: Array | None = None) -> Array:
    """Return one finite risk for each row of `losses`. Equal weights are not passed on."""
    options = {"weights": weights} if weights is not None and np.ptp(weights) else {}
    estimates = np.asarray(risk(losses, **options), dtype=float)
    if estimates.shape != losses.shape[:1]:
        raise ValueError(
            f"The risk {_name(risk)} must map losses of shape (n_draws, n_rows) to shape "
            f"(n_draws,). For {losses.shape} it returned {estimates.shape}."
        )
    if not np.isfinite(estimates).all():
        raise ValueError(f"The risk {_name(risk)} returned NaN or infinity.")
    return estimates


def check_takes_weights(risk: Any) -> None:
    if not isinstance(risk, Risk):
        raise ValueError(
            f"The risk function {_name(risk)} cannot take sample_weight or class_weight. Subclass "
            "skpacbayes.risks.Risk, whose __call__ receives weights."
        )


def _name(risk: Any) -> str:
    return getattr(risk, "__name__", None) or repr(risk)

"""A risk plug-in applied to losses: class by class, with its output checked."""

from typing import Any

import numpy as np

from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.risks import Risk


def candidates_by_stratum(
    risk: Any, strata: list[Array], losses: Array, outliers: Array
) -> list[list[Any]]:
    """Return ways to fix the "auto" settings, the most robust first.

    Each holds a risk for every stratum, or a plain function once.
    """
    if not isinstance(risk, Risk):
        return [[risk]]
    found = [_candidates(risk, losses[rows], outliers[rows]) for rows in strata if len(rows)]
    # A class with no rows is never evaluated; it repeats another's risk to keep the list uniform.
    remaining = iter(found)
    lists = [next(remaining) if len(rows) else found[0] for rows in strata]
    steps = range(max(map(len, lists)))
    return [[each[min(step, len(each) - 1)] for each in lists] for step in steps]


def _candidates(risk: Risk, losses: Array, outliers: Array) -> list[Risk]:
    if is_built_in(risk):
        return risk._candidates(losses, outliers)
    return [risk.tune(losses, outliers)]


def is_built_in(risk: Any) -> bool:
    """Whether both the formula and the tuning of `risk` are this package's."""
    return bool(traits(risk).formula) and type(risk).tune.__module__ == Risk.__module__


def is_plain_mean(risks: list[Any]) -> bool:
    return all(traits(risk).formula and risk._is_mean for risk in risks)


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

"""What every formula shares: checked arguments, and rounding upward."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skpacbayes._checks import check_count, check_number
from skpacbayes._types import Array

# A weighted mean of losses that all equal their maximum can pass it by a rounding error.
_OVERSHOOT = 1e-9
# Some hundreds of float64 rounding errors: more than any formula here accumulates.
MARGIN = 1e-13


def check_confidence(delta: float) -> float:
    """Return log(1 / delta)."""
    return -math.log(check_number("delta", delta, 0.0, 1.0))


def check_complexity(kl: float, delta: float) -> float:
    """Return kl + log(1 / delta), which may be infinite."""
    return check_number("kl", kl, ends="[]") + check_confidence(delta)


def check_bad_rows(n_bad: int, n: int) -> int:
    """Return `n_bad` as an int from 0 to `n`."""
    n_bad = check_count("n_bad", n_bad, 0)
    if n_bad > n:
        raise ValueError(f"n_bad must be at most n = {n}; got {n_bad}.")
    return n_bad


def check_values(name: str, values: ArrayLike, low: float, high: float) -> Array:
    """Return a float64 copy of `values`, whose entries must lie in [low, high]."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"got dtype {array.dtype}")
        array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}.") from error
    if array.size == 0:
        raise ValueError(f"{name} must not be empty.")
    outside = ~((array >= low) & (array <= high))
    if outside.any():
        raise ValueError(f"{name} must lie in [{low:.8g}, {high:.8g}]; got {array[outside][0]}.")
    return array


def check_finite(name: str, values: ArrayLike) -> Array:
    """Return a float64 copy of `values`, whose entries must be finite."""
    array = check_values(name, values, -math.inf, math.inf)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite; it holds an infinity.")
    return array


def check_losses(name: str, values: ArrayLike, high: float = 1.0) -> Array:
    """Return `values` as losses, or means of losses, from 0 to `high`."""
    return np.minimum(check_values(name, values, 0.0, high * (1 + _OVERSHOOT)), high)


def check_risk(name: str, value: float, high: float = 1.0) -> float:
    """Return `value` as one mean of losses from 0 to `high`."""
    risk = check_losses(name, value, high)
    if risk.ndim:
        raise ValueError(f"{name} must be a single number; got shape {risk.shape}.")
    return float(risk)


def check_masses(name: str, values: ArrayLike) -> Array:
    """Return `values`, of shape (n_values,), scaled to add up to 1."""
    masses = check_values(name, check_finite(name, values), 0.0, math.inf)
    if masses.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional; got shape {masses.shape}.")
    if not masses.any():
        raise ValueError(f"{name} must not be all zero.")
    masses /= masses.max()  # The sum cannot overflow after this.
    return masses / masses.sum()


def check_histogram(empirical: ArrayLike, weights: ArrayLike | None) -> tuple[Array, Array]:
    """Return losses in [0, 1] and their positive masses; a mean stands for 0-1 losses."""
    losses = check_losses("empirical", empirical)
    if losses.ndim > 1:
        raise ValueError(f"empirical must be a number or a 1-D array; got shape {losses.shape}.")
    if weights is not None:
        masses = check_masses("weights", weights)
        if masses.shape != losses.shape:
            raise ValueError(
                f"weights must have the shape of empirical, {losses.shape}; got {masses.shape}."
            )
    elif losses.ndim == 0:
        losses, masses = np.array([0.0, 1.0]), np.array([1 - losses, losses])
    else:
        masses = np.full(losses.size, 1 / losses.size)
    return losses[masses > 0], masses[masses > 0]


def check_pairing(empirical: Array, name: str, other: Array) -> None:
    """Refuse two arrays of different shapes. A single number pairs with anything."""
    if empirical.ndim and other.ndim and empirical.shape != other.shape:
        raise ValueError(
            f"{name} must be a number or have the shape of empirical, {empirical.shape}; "
            f"got {other.shape}."
        )


def round_up(value: float | Array, cap: float = math.inf) -> Any:
    """Return `value`, which is not negative, raised by the margin and limited to `cap`.

    A number comes back as a float, and an array as an array.
    """
    with np.errstate(over="ignore"):
        raised = np.minimum(np.multiply(value, 1 + MARGIN), cap)
    return raised if raised.ndim else float(raised)

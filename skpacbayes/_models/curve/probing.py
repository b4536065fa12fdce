"""Checks that the user's function is what a certificate takes it for."""

from dataclasses import replace

import numpy as np

from skpacbayes._models.curve.function import Curve, agree
from skpacbayes._types import Array

_SOLVER_ERROR = 1e-6  # an integrator's steps may depend on where it is asked for values
_N_PROBES = 5


def check_finite_at_p0(curve: Curve, x: Array) -> None:
    bad = np.flatnonzero(~np.isfinite(curve.at(x, curve.p0)))
    if len(bad):
        raise ValueError(
            f"{curve.title} is not finite at p0 ({curve.describe(curve.p0)}) on {len(bad)} of the "
            f"{x.shape[-1]} rows, such as row {bad[0]}, where x is {x[..., bad[0]]}."
        )


def check_row_wise(curve: Curve, x: Array, params: Array) -> None:
    """Raise unless a row's value at `params` is the same again, and among any other rows."""
    whole, n_rows = curve.at(x, params), x.shape[-1]
    if not agree(whole, curve.at(x, params)):
        raise ValueError(
            f"{curve.title} gave two different results for the same x and parameters. It must not "
            "be random, or keep a state."
        )
    order = np.random.default_rng(0).permutation(n_rows)
    ranked = np.argsort(np.atleast_2d(x)[0])
    halves = (ranked[: (n_rows + 1) // 2], ranked[n_rows // 2 :])
    for rows in (order, *halves, order[:1], order[-1:]):
        mixed = whole.copy()
        mixed[rows] = curve.at(x[..., rows], params)
        if not agree(whole, mixed, _SOLVER_ERROR):
            raise ValueError(
                f"{curve.title} mixes rows: its value for one row changes with the other rows in "
                "x, as with x.mean(), x[0] or cumsum. Each value must depend on its own row alone. "
                "Put a fixed number in the place of such a statistic."
            )


def with_broadcasting(curve: Curve, x: Array, vectorized: bool | str) -> Curve:
    """Let the curve take columns of parameters, if the user allows it and it gives equal values."""
    if vectorized is False:
        return curve
    shifts = 0.1 * np.random.default_rng(0).uniform(-1, 1, (_N_PROBES, len(curve.p0)))
    probes = np.clip(curve.p0 + curve.units * shifts, curve.lower, curve.upper)
    apart = curve.values(x, probes)
    together = curve.broadcast(x, probes.T[..., None].copy(), (_N_PROBES,))
    broadcasts = together is not None and all(map(agree, together, apart))
    if vectorized is True and not broadcasts:
        raise ValueError(
            f"vectorized=True promises that {curve.title} broadcasts: given each parameter as a "
            "column of shape (n_draws, 1), it must return (n_draws, n_rows), each row being the "
            "curve of one draw. It does not. Use vectorized='auto'."
        )
    return replace(curve, broadcasts=broadcasts, promised=vectorized is True)


def check_draws(curve: Curve, x: Array, params: Array) -> None:
    """Repeat the checks at a posterior's draws, since `p0` may hide a fault behind a zero."""
    probes = params[np.linspace(0, len(params) - 1, _N_PROBES).astype(int)]
    check_row_wise(curve, x, probes[0])
    if not all(map(agree, curve.values(x, probes), (curve.at(x, each) for each in probes))):
        raise ValueError(
            f"{curve.title} gives other values for columns of parameters than for one set at a "
            "time. Use vectorized=False."
        )

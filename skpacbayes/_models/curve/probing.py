"""Checks that the user's function is what a certificate takes it for."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from skpacbayes._models.curve.function import Curve, agree
from skpacbayes._types import Array

_SOLVER_ERROR = 1e-6  # an integrator's steps may depend on where it is asked for values
_N_PROBES = 5
_FAR, _FAR_ROWS = np.array([-1.0, 1e-6, 1e6]), 32  # factors on one parameter at a time


def with_layout(curve: Curve, x: Array, columns: Iterable[str]) -> Curve:
    """Give the columns of a data frame by name to a function that fails on an array."""
    named = replace(curve, columns=tuple(columns))
    for each in (curve, named):
        if _accepts(each := _with_order(each, x), x):
            return each
    return _with_order(curve, x)


def _with_order(curve: Curve, x: Array) -> Curve:
    """Sort x for a function that fails on values that repeat or are out of order."""
    if x.ndim > 1 or _accepts(curve, np.concatenate([x, x[::-1]])):
        return curve
    ordered = replace(curve, needs_order=True)
    return ordered if _accepts(ordered, np.sort(x)[len(x) // 2 :]) else curve


def _accepts(curve: Curve, x: Array) -> bool:
    try:
        curve.at(x, curve.p0)
    except ValueError:
        return False
    return True


def check_finite_at_p0(curve: Curve, x: Array) -> None:
    try:
        values = curve.at(x, curve.p0)
    except ValueError as error:
        layout = (
            "x is a NumPy array of all the rows, so write np.exp and np.where, not math.exp and if."
            if x.ndim == 1
            else "As in curve_fit, x is a NumPy array in which x[0] is the first column of X."
        ) + " If X is a data frame, x['name'] is that column, as a NumPy array."
        raise ValueError(f"{error}\n{layout}") from error.__cause__
    if len(bad := np.flatnonzero(~np.isfinite(values))):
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
    for rows in (*halves, order, order[:1], order[-1:]):
        mixed = whole.copy()
        try:
            mixed[rows] = curve.at(x[..., rows], params)
        except ValueError as error:
            raise ValueError(
                f"{error}\nIt works on the whole of x, and must work on any of its rows too. If it "
                "uses another array with a value for each row, make that a column of X."
            ) from error.__cause__
        if not agree(whole, mixed, _SOLVER_ERROR):
            raise ValueError(
                f"{curve.title} mixes rows: its value for one row changes with the other rows in "
                "x, as with x.mean(), x[0] or cumsum. Each value must depend on its own row alone. "
                "Put a fixed number in the place of such a statistic. A solver of differential "
                "equations must start at a fixed time, and needs a fixed end or rtol=1e-8."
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
    broadcasts = broadcasts and not curve.needs_order
    if broadcasts and vectorized is not True:
        broadcasts = _keeps_draws_apart(curve, x)
    if vectorized is True and not broadcasts:
        raise ValueError(
            f"vectorized=True promises that {curve.title} broadcasts: given each parameter as a "
            "column of shape (n_draws, 1), it must return (n_draws, n_rows), each row being the "
            "curve of one draw. It does not. Use vectorized='auto'."
        )
    return replace(curve, broadcasts=broadcasts, promised=vectorized is True)


def _keeps_draws_apart(curve: Curve, x: Array) -> bool:
    """Mix far parameters with `p0`, so that a test such as np.any(rate < 0) shows itself."""
    base, size = np.where(curve.p0 == 0, curve.units, curve.p0), len(curve.p0)
    far = base * np.where(np.eye(size, dtype=bool), _FAR[:, None, None], 1.0)
    probes = np.vstack([base, *far]).clip(curve.lower, curve.upper)
    few = x[..., np.linspace(0, x.shape[-1] - 1, _FAR_ROWS).astype(int)]
    together = curve.broadcast(few, probes.T[..., None].copy(), (len(probes),))
    if together is None:  # a call that raises is always repeated one draw at a time
        return True
    apart = curve.values(few, probes)
    return all(agree(*pair, _SOLVER_ERROR) for pair in zip(together, apart, strict=True))


def check_draws(curve: Curve, x: Array, params: Array) -> None:
    """Repeat the checks at a posterior's draws, since `p0` may hide a fault behind a zero."""
    check_row_wise(curve, x, params[0])
    if not curve.broadcasts:
        return
    probes = params[[0, *params.argmin(axis=0), *params.argmax(axis=0)]]
    if not all(map(agree, curve.values(x, probes), (curve.at(x, each) for each in probes))):
        raise ValueError(
            f"{curve.title} gives other values for columns of parameters than for one set at a "
            "time. Use vectorized=False."
        )

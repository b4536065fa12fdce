"""The user's function, evaluated for many sets of parameters at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from skpacbayes._core.rows import Rows
from skpacbayes._storage import stored
from skpacbayes._threads import slices
from skpacbayes._types import Array

TILE = 2**15  # values in one call, so that the function's temporaries stay in the cache
_ROUNDING = 1e-9


@stored("curve")
@dataclass(frozen=True)
class Curve:
    """``func(x, *params)``, which is never called outside the bounds `lower` and `upper`.

    If it `broadcasts`, it is given columns of parameters. Unless the user has `promised` that, each
    such call is compared with a plain one. If it `needs_order`, as a solver of differential
    equations does, it is given the distinct values of x, in rising order. With `columns`, it
    reads x by those names, as it would a data frame.
    """

    func: Callable[..., Any]
    names: list[str]
    p0: Array
    lower: Array
    upper: Array
    broadcasts: bool = False
    promised: bool = False
    needs_order: bool = False
    columns: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return f"func ({getattr(self.func, '__name__', None) or repr(self.func)})"

    @property
    def units(self) -> Array:
        """The only hint of each parameter's size that is known in advance."""
        return np.minimum(np.where(self.p0 == 0, 1.0, np.abs(self.p0)), self.upper - self.lower)

    def describe(self, params: Array) -> str:
        return ", ".join(f"{n}={value:.6g}" for n, value in zip(self.names, params, strict=True))

    def contains(self, params: Array) -> Array:
        inside: Array = (params >= self.lower) & (params <= self.upper) & np.isfinite(params)
        return np.logical_and.reduce(inside, axis=-1)

    def at(self, x: Array, params: Array) -> Array:
        """Return one curve, (n_rows,), or raise an error that names the function."""
        if self.needs_order:
            distinct, places = np.unique(x, return_inverse=True)
            return self._call(distinct, params)[places]
        return self._call(x, params)

    def _argument(self, x: Array) -> Any:
        if not self.columns:
            return x.copy()
        return Bunch(**dict(zip(self.columns, np.atleast_2d(x.copy()), strict=True)))

    def _call(self, x: Array, params: Array) -> Array:
        try:
            with np.errstate(all="ignore"):
                returned = self.func(self._argument(x), *params)
        except Exception as error:
            # The math module says NaN and infinity so, and a solver that fails leaves no value.
            is_undefined = isinstance(error, ArithmeticError | ValueError | IndexError)
            raise (_UndefinedError if is_undefined else ValueError)(
                f"{self.title} raised {type(error).__name__} at {self.describe(params)}, for x of "
                f"shape {x.shape}: {error}"
            ) from error
        values = np.asarray(returned)
        if not values.ndim:  # a constant
            values = np.broadcast_to(values, x.shape[-1:])
        if values.shape != x.shape[-1:] or values.dtype.kind not in "fiub":
            has_stopped = values.ndim == 1 and len(values) < x.shape[-1]  # as a solver may
            raise (_UndefinedError if has_stopped else ValueError)(
                f"{self.title} must return one real number for each row, so shape {x.shape[-1:]} "
                f"for x of shape {x.shape}. It returned shape {values.shape}, of {values.dtype}."
            )
        return values.astype(float)

    def values(self, x: Array, params: Array) -> Array:
        """Return (..., n_rows) for (..., n_params), with NaN where the function is undefined."""
        flat, n_rows = params.reshape(-1, params.shape[-1]), x.shape[-1]
        inside = self.contains(flat)
        values = np.empty((len(flat), n_rows))
        if inside.all():
            for part in slices(len(flat), TILE // n_rows):
                values[part] = self._batch(x, flat[part])
        else:
            values[~inside], values[inside] = np.nan, self.values(x, flat[inside])
        return values.reshape(*params.shape[:-1], n_rows)

    def varied(self, x: Array, params: Array, positions: Array, choices: Array) -> Array:
        """Return (n_sets, n_choices, n_rows): each set with each of the `choices` at `positions`.

        With the choices on an axis of their own, what does not depend on them is computed once.
        """
        points = np.repeat(params[:, None], len(choices), axis=1)
        points[..., positions] = choices
        inside = self.contains(points[:, 0])
        if not self.broadcasts or inside.sum() < 2:
            return self.values(x, points)
        values, chosen = np.full((*points.shape[:2], x.shape[-1]), np.nan), np.flatnonzero(inside)
        for part in slices(len(chosen), 2 * TILE // values[0].size):
            sets = chosen[part]
            arguments = list(params[sets].T[..., None, None])
            for position, column in zip(positions, choices.T, strict=True):
                arguments[position] = column[None, :, None].copy()
            found = self.broadcast(x, arguments, (len(sets), len(choices)))
            is_sound = found is not None and self._passes(x, points[sets, -1], found[:, -1])
            values[sets] = found if is_sound else self.values(x, points[sets])
        return values

    def broadcast(self, x: Array, arguments: Any, shape: tuple[int, ...]) -> Array | None:
        """Return the curves of one call on arrays of parameters, or None if that fails."""
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(self.func(self._argument(x), *arguments))
        except Exception:  # the plain calls will say what is wrong, if anything is
            return None
        is_right = values.shape == (*shape, x.shape[-1]) and values.dtype.kind in "fiub"
        return values.astype(float) if is_right else None

    def _batch(self, x: Array, params: Array) -> Array:
        if self.broadcasts and len(params) > 2:
            values = self.broadcast(x, params.T[..., None].copy(), (len(params),))
            if values is not None and (self.promised or self._passes(x, params, values)):
                return values
        return np.array([self._one(x, each) for each in params])

    def _passes(self, x: Array, params: Array, values: Array) -> bool:
        """A test such as np.any(rate < 0) lets one set of parameters spoil all the others."""
        probe = int(np.isfinite(values[:, 0]).argmax())
        is_finite = bool(np.isfinite(values[probe, 0]))
        return is_finite and agree(values[probe], self._one(x, params[probe]))

    def _one(self, x: Array, params: Array) -> Array:
        try:
            return self.at(x, params)
        except _UndefinedError:
            return np.full(x.shape[-1], np.nan)


class _UndefinedError(ValueError):
    """The user's function has no value at these parameters."""


def agree(one: Array, other: Array, tolerance: float = _ROUNDING) -> bool:
    """Return whether two curves differ by rounding alone."""
    if (one == other).all():
        return True
    finite = np.isfinite(one)
    if not np.array_equal(finite, np.isfinite(other)):
        return False
    one, other = one[finite], other[finite]
    return bool(np.all(np.abs(one - other) <= tolerance * np.abs(one).max(initial=0)))


def x_of(rows: Rows) -> Array:
    return as_x(rows.read())


def as_x(X: Array) -> Array:
    """Arrange (n_rows, k) as ``curve_fit`` does: (n_rows,) if k is 1, and otherwise (k, n_rows)."""
    return np.ascontiguousarray(X[:, 0] if X.shape[1] == 1 else X.T, dtype=float)

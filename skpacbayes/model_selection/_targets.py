"""The functions of y in TransformedTargetRegressors: what they are called, and what they assume."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import column_or_1d

from skpacbayes._core.measurement import Assumption
from skpacbayes._types import Array
from skpacbayes.model_selection._steps import check_holds_no_model, check_row_wise

_WHERE = "the TransformedTargetRegressor"
_REMEDY = (
    "Use a fixed function, such as func=np.log with inverse_func=np.exp. The estimator needs no "
    "scaling of y."
)
# The printout reads an error on these scales as a percentage, so only the real pairs get the names.
_LOGARITHMS = {
    "log": ((np.log,), (np.exp,)),
    "log1p": ((np.log1p, special.log1p), (np.expm1, special.expm1)),
    "log2": ((np.log2,), (np.exp2, special.exp2)),
    "log10": ((np.log10,), (special.exp10,)),
}
_ROOTS = (np.sqrt, np.cbrt, np.arcsinh)
# Predictions on which to try the inverse. None is a whole number, where slips cancel by chance.
_PROBES = np.outer([1, -1], np.geomspace(0.13, 9.7, 12)).reshape(-1, 1)


def transform_name(targets: tuple[Any, ...]) -> str | None:
    """Return what to call the function of y that the estimator was fitted to."""
    if not targets:
        return None
    only = targets[0]
    if len(targets) > 1 or type(only) is not FunctionTransformer or only.kw_args:
        return "transform"
    return _logarithm(only) or (only.func.__name__ if only.func in _ROOTS else "transform")


def check_fixed(targets: tuple[Any, ...]) -> list[Assumption]:
    """Raise unless each transformer is a fixed function with its inverse; say what that assumes."""
    assumed = []
    for target in targets:
        if type(target) is not FunctionTransformer:
            raise ValueError(
                f"Cannot certify through {_WHERE}: its {type(target).__name__} may have learned "
                f"from the y of the certified rows. {_REMEDY}"
            )
        if _logarithm(target):
            continue
        check_holds_no_model(_WHERE, "transformer", target, _REMEDY)
        inverse = FunctionTransformer(target.inverse_func, kw_args=target.inv_kw_args)
        inverse.fit(_PROBES)
        assumed += [Assumption("row_wise", _WHERE), Assumption("inverse", _WHERE)]
        for part in (target, inverse):
            assumed += check_row_wise(_WHERE, part, _REMEDY) if part.func is not None else []
        if _never_undoes(target):
            raise ValueError(
                f"Cannot certify through {_WHERE}: func does not undo inverse_func on made-up "
                "numbers, so the errors of predict are not those that were certified. Give the "
                "exact inverse."
            )
    return list(dict.fromkeys(assumed))


def forward(targets: tuple[Any, ...], y: ArrayLike) -> ArrayLike:
    """Return responses on the scale of the estimator."""
    for target in targets:
        y = np.ravel(target.transform(column_or_1d(y, dtype=float)[:, None].copy()))
    return y


def backward(targets: tuple[Any, ...], values: Array) -> Array:
    """Return the estimator's predictions, of any shape, in the units of y."""
    for target in reversed(targets):
        column = values.reshape(-1, 1).copy()
        values = np.asarray(target.inverse_transform(column), dtype=float).reshape(values.shape)
    return values


def interval_in_units_of_y(targets: tuple[Any, ...], ends: Array) -> Array:
    """Return the image of each interval, (n_rows, 2), under the inverses."""
    for target in reversed(targets):
        # An inverse such as the square turns at zero, which is then an end of the image.
        points = np.column_stack([ends[:, 0], np.clip(0, *ends.T), ends[:, 1]])
        is_open = ~np.isfinite(points)
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", RuntimeWarning)
            images = backward((target,), np.where(is_open, 0, points))
        images[is_open] = np.nan
        # Past the inverse's domain, as Box-Cox's ends, the interval is open on that side.
        known = np.isfinite(images)
        rising = images[known][np.argsort(points[known])]
        sign = -1 if len(rising) and rising[0] > rising[-1] else 1
        images[:, ::2] = np.where(
            np.isnan(images[:, ::2]), [-sign * np.inf, sign * np.inf], images[:, ::2]
        )
        ends = np.column_stack([np.nanmin(images, axis=1), np.nanmax(images, axis=1)])
    return ends


def _logarithm(target: Any) -> str | None:
    for name, (functions, inverses) in _LOGARITHMS.items():
        if target.func in functions and target.inverse_func in inverses:
            return None if target.kw_args or target.inv_kw_args else name
    return None


def _never_undoes(target: Any) -> bool:
    """A function may have a narrow range, so it is enough that one probe comes back."""
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            y = backward((target,), _PROBES)
            is_usable = np.isfinite(y[:, 0])
            back = np.asarray(forward((target,), y[is_usable, 0]), dtype=float)
    except Exception:  # the user's code, on numbers that it was not written for
        return False
    has_returned = np.isclose(back, _PROBES[is_usable, 0], rtol=1e-6, atol=0)
    return bool(np.isfinite(back).any() and not has_returned.any())

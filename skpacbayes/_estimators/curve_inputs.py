"""A curve's function, starting point, bounds and prior, checked."""

import inspect
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from skpacbayes._checks import check_plugin
from skpacbayes._estimators.parameters import check_risk, check_settings
from skpacbayes._estimators.public import GibbsRegressor
from skpacbayes._models.curve.function import Curve
from skpacbayes._models.curve.hypotheses import CurveClass
from skpacbayes._models.curve.prior import CurvePrior, cauchy, place_curve_prior
from skpacbayes._types import Array
from skpacbayes.priors import _PRIORS, Prior

MOST_PARAMETERS = 100
_FAMILIES: dict[str, Any] = {"auto": cauchy, **_PRIORS}
_SHARED = ("loss", "gamma", "temperature", "predict_with", "clip", "sampler", "n_draws", "verbose")


def check_curves(estimator: Any) -> CurveClass:
    """Check the curve, and the parameters that mean what they do for a linear regressor."""
    curve = _check_curve(estimator.func, estimator.p0, estimator.bounds)
    family, placed = _check_prior(estimator.prior, curve)
    twin = GibbsRegressor(prior=family, **{name: getattr(estimator, name) for name in _SHARED})
    shared = check_settings(twin, check_risk(estimator.risk), None)
    if not shared.loss._takes_scale:
        raise ValueError(
            f"loss={estimator.loss!r} has a link, and a curve takes only losses of the "
            "residual y - func(x). Fit the logarithm or the root of y, or pass sample_weight."
        )
    return CurveClass(shared, curve, placed)


def _check_curve(func: Any, p0: Any, bounds: Any) -> Curve:
    """Read the three as ``scipy.optimize.curve_fit`` does."""
    if not callable(func):
        raise ValueError(f"func must be a function, func(x, *params); got {func!r}.")
    named, n_required, rest = _signature(func)
    if p0 is None and (rest is not None or not named):
        raise ValueError("p0 is needed, since the signature of func does not count its parameters.")
    start = None if p0 is None else np.atleast_1d(_numbers("p0", p0))
    if start is not None and (start.ndim != 1 or not start.size or not np.isfinite(start).all()):
        raise ValueError(f"p0 must hold one finite number for each parameter; got {p0!r}.")
    size = len(named) if start is None else len(start)
    if size < n_required or (rest is None and size > len(named)):
        raise ValueError(f"p0 holds {size} values, and func takes x and the parameters {named}.")
    if size > MOST_PARAMETERS:
        raise ValueError(f"func may have at most {MOST_PARAMETERS} parameters; p0 holds {size}.")
    names = named[:size] + [f"{rest}{j}" for j in range(size - len(named))]
    lower, upper = _check_bounds(bounds, size)
    start = _within(lower, upper) if start is None else start
    if len(outside := np.flatnonzero((start < lower) | (start > upper))):
        j = outside[0]
        raise ValueError(
            f"p0 is outside the bounds: {names[j]} is {start[j]:g}, and must be from {lower[j]:g} "
            f"to {upper[j]:g}."
        )
    return Curve(func, names, start, lower, upper)


def _check_prior(prior: Any, curve: Curve) -> tuple[Prior, CurvePrior | None]:
    """Return the family and, if the user has placed it, the prior itself."""
    family = check_plugin("prior", prior, Prior, _FAMILIES)
    if isinstance(prior, str):
        return family, None
    loc, scale = (
        _per_parameter(f"The prior's {name}", getattr(family, name), len(curve.p0))
        for name in ("loc", "scale")
    )
    if not (np.isfinite([loc, scale]).all() and scale.min() > 0):
        raise ValueError(f"The prior needs a finite loc and a positive scale; got {prior!r}.")
    return family, place_curve_prior(family, loc, scale, curve)


def _signature(func: Any) -> tuple[list[str], int, str | None]:
    """Return the parameters' names, how many have no default, and the name of any ``*params``."""
    try:
        parameters = list(inspect.signature(func).parameters.values())
    except ValueError:  # a compiled function may have no signature
        return [], 0, "p"
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][1:]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), None)
    return [p.name for p in named], sum(p.default is p.empty for p in named), rest


def _check_bounds(bounds: Any, size: int) -> tuple[Array, Array]:
    if bounds is None:
        bounds = (-np.inf, np.inf)
    if isinstance(bounds, Bounds):
        bounds = (bounds.lb, bounds.ub)
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        raise ValueError(f"bounds must be a pair (lower, upper), or None; got {bounds!r}.")
    lower, upper = (_per_parameter("Each side of bounds", side, size) for side in bounds)
    if not np.all(lower < upper):
        raise ValueError(
            f"In bounds=(lower, upper), lower must be below upper; got {bounds!r}. Each side holds "
            "all the parameters, and no bound is written np.inf. To fix a parameter, take it out "
            "of func."
        )
    return lower, upper


def _per_parameter(name: str, value: Any, size: int) -> Array:
    values = _numbers(name, value)
    if values.shape not in ((), (1,), (size,)):
        raise ValueError(
            f"{name} must be a number, or one for each of the {size} parameters; got {value!r}."
        )
    return np.broadcast_to(values, size).copy()


def _numbers(name: str, value: Any) -> Array:
    try:
        return np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers; got {value!r}.") from error


def _within(lower: Array, upper: Array) -> Array:
    """Return ones, but the middle of two bounds, or one step inside a single bound."""
    has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
    low, high = np.where(has_lower, lower, 0.0), np.where(has_upper, upper, 0.0)
    return np.select([has_lower & has_upper, has_upper], [(low + high) / 2, high - 1], low + 1)

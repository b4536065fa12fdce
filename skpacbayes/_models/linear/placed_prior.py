"""A prior plug-in, placed on the parameters of a scaling."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.integrate import tanhsinh

from skpacbayes._core.gaussian import Gaussian, LowRankGaussian
from skpacbayes._families.smoothing import smoothed
from skpacbayes._models.linear.scaling import Scaling
from skpacbayes._storage import stored
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.priors import Prior

_INTERCEPT_SCALE = 10.0  # sds of y, or log odds
_LEAST_CURVATURE = 0.1  # heavy tails are flat or concave, and a Gaussian must be proper


@stored("placed_prior")
@dataclass(frozen=True)
class PlacedPrior:
    """Independent parameters from `family`, with a density that is normalised in the scaling.

    `log_mass` is the most that the family's own density may integrate to, and is divided out.
    """

    family: Prior
    loc: Array
    scale: Array
    log_mass: float = 0.0

    def log_density(self, theta: Array) -> Array:
        standard = self.family.standard_log_density((theta - self.loc) / self.scale)
        return standard.sum(axis=-1) - (np.log(self.scale) + self.log_mass).sum()

    def site(self, mean: Array, near: Gaussian | None) -> Gaussian:
        """Return a Gaussian with this prior's slope and curvature around `mean`."""
        z = (mean - self.loc) / self.scale
        spread = np.ones_like(z) if near is None else np.sqrt(near.variances) / self.scale
        _, slope, curvature = -smoothed(self.family.standard_log_density, z, spread.clip(1e-4))
        curvature = np.maximum(curvature, _LEAST_CURVATURE / (1 + z * z))
        return LowRankGaussian.independent(
            mean - self.scale * slope / curvature, self.scale / np.sqrt(curvature)
        )


def standard_prior(scaling: Scaling) -> Gaussian:
    """Return N(0, I), under which the first fits are made."""
    return LowRankGaussian.independent(
        np.zeros(scaling.n_parameters), np.ones(scaling.n_parameters)
    )


def adapted_prior(scaling: Scaling, prior_scale: float) -> Gaussian:
    """Return N(0, `prior_scale`²) on the coefficients, with a wide prior on the others."""
    scales = np.where(scaling.is_slope, prior_scale, _INTERCEPT_SCALE)
    return LowRankGaussian.independent(np.zeros(scaling.n_parameters), scales)


def excess_of_columns(n_rows: int, scaling: Scaling) -> float:
    """Return 0 unless the columns outnumber the rows, and nearly 1 if they do so by far.

    Any y then fits equally well, so the evidence cannot tell signal from noise, and shrinks too
    much. This sets a floor under the prior's scale.
    """
    return max(1 - n_rows / max(int(np.sum(~scaling.constant)), 1), 0.0) ** 2


def place_prior(
    prior: Prior, prior_scale: float, scaling: Scaling, *, standardize: bool, is_adapted: bool
) -> PlacedPrior | Gaussian:
    """Put `prior` on the scaling's parameters or, without `standardize`, on the user's.

    In the second case the scaling must not be centred, so that the two differ by units alone.
    """
    units = 1.0 if standardize else scaling.units
    loc = _per_parameter("loc", prior.loc, 0.0, scaling) / units
    if not standardize:
        loc[scaling.n_linear :] -= scaling.extras
    scale = _per_parameter("scale", prior.scale, 1.0, scaling) * prior_scale / units
    if is_adapted:
        scale = np.where(scaling.is_slope, scale, _INTERCEPT_SCALE)
    if not 1e-100 <= scale.min() <= scale.max() <= 1e100:
        raise ValueError(
            "The prior's scale times prior_scale must be positive, and within a factor of 1e100 of "
            f"the data's own; got {prior.scale!r} times {prior_scale:g}."
        )
    if traits(prior).formula == "gaussian":
        return LowRankGaussian.independent(loc, scale)
    return PlacedPrior(prior, loc, scale, 0.0 if traits(prior).formula else _log_mass(prior))


def _per_parameter(name: str, value: object, default: float, scaling: Scaling) -> Array:
    n_columns = len(scaling.x_scale)
    values = np.asarray(value)
    shapes = [(), *((*lead, n) for n in {n_columns, scaling.width} for lead in _leads(scaling))]
    if (
        values.dtype.kind not in "iuf"
        or not np.isfinite(values).all()
        or values.shape not in shapes
    ):
        raise ValueError(
            f"The prior's {name} must be a finite number, or one for each of the {n_columns} "
            f"coefficients; got {value!r}."
        )
    full = np.full((scaling.n_outputs, scaling.width), default)
    full[:, : values.shape[-1] if values.ndim else None] = values
    return np.append(full, np.full(len(scaling.extras), default))


def _leads(scaling: Scaling) -> list[tuple[int, ...]]:
    return [(), (scaling.n_outputs,)]


def _log_mass(prior: Prior) -> float:
    halves = tanhsinh(lambda z: np.exp(prior.standard_log_density(z)), [-np.inf, 0], [0, np.inf])
    mass = float(halves.integral.sum())
    if not abs(mass - 1) < 1e-3:
        raise ValueError(
            f"{type(prior).__name__}.standard_log_density must be the log of a density that "
            f"integrates to 1, and it integrates to {mass:.4g}."
        )
    return math.log(mass + float(halves.error.sum()))

"""A prior plug-in, placed on a curve's parameters and cut off at their bounds."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.integrate import tanhsinh

from skpacbayes._models.curve.function import Curve
from skpacbayes._storage import stored
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.priors import Prior

_FARTHEST = 200.0  # asinh of the distance, in scales, at which the integral of a density stops


@stored("curve_prior")
@dataclass(frozen=True)
class CurvePrior:
    """Independent parameters from `family`. `log_mass` is the most that the bounds leave of it.

    Where `log_scale` is positive, it is the scale of log(parameter / loc), which follows `family`
    in the parameter's place. `scale` then only says how far the parameter may reach.
    """

    family: Prior
    loc: Array
    scale: Array
    lower: Array
    upper: Array
    log_mass: float
    log_scale: Array | float = 0.0

    @property
    def is_logged(self) -> Array:
        return np.broadcast_to(self.log_scale, self.loc.shape) > 0

    def standardise(self, params: Array) -> Array:
        """A logged parameter is at minus infinity if it is 0, or has the wrong sign."""
        z = (params - self.loc) / self.scale
        if not self.is_logged.any():
            return z
        with np.errstate(all="ignore"):
            return np.where(self.is_logged, np.log((params / self.loc).clip(0)) / self.log_scale, z)

    def log_density(self, params: Array) -> Array:
        z, scales = self.standardise(params), np.where(self.is_logged, self.log_scale, self.scale)
        inside = ((params >= self.lower) & (params <= self.upper) & np.isfinite(z)).all(axis=-1)
        standard = self.family.standard_log_density(np.where(np.isfinite(z), z, 0.0))
        total = standard.sum(axis=-1) - np.log(scales).sum() - self.log_mass
        return np.where(inside, total - self.log_stretch(params), -np.inf)

    def log_stretch(self, params: Array) -> Array:
        """Return what a log density gains when the logged parameters give way to their logs."""
        return np.log(np.abs(params[..., self.is_logged]).clip(1e-300)).sum(axis=-1)

    def precision(self, params: Array) -> Array:
        """Return that of Gaussians at `loc` which pull on `params` as hard as the prior does."""
        z = (params - self.loc) / self.scale
        z = np.copysign(np.abs(z).clip(0.5), z)
        density = self.family.standard_log_density
        pull = (density(0.99 * z) - density(1.01 * z)) / (0.02 * z * z)
        return np.fmax(pull, 0.1 / (1 + z * z)) / np.square(self.scale)


def place_prior(
    family: Prior, loc: Array, scale: Array, curve: Curve, log_scale: Array | float = 0.0
) -> CurvePrior:
    prior = CurvePrior(family, loc, scale, curve.lower, curve.upper, 0.0, log_scale)
    if not traits(family).formula or np.isfinite([curve.lower, curve.upper]).any():
        ends = np.sort(np.arcsinh(prior.standardise(np.array([curve.lower, curve.upper]))), axis=0)
        low, high = ends.clip(-_FARTHEST, _FARTHEST)
        cuts = np.array([low, *(np.clip(cut, low, high) for cut in (-3, 0, 3)), high])
        pieces = tanhsinh(
            lambda t: np.exp(family.standard_log_density(np.sinh(t))) * np.cosh(t),
            cuts[:-1],
            cuts[1:],
            atol=1e-300,
            rtol=1e-9,
        )
        masses = (pieces.integral + pieces.error).sum(axis=0)
        if not np.all(masses > 0):
            name = curve.names[int(np.argmin(masses > 0))]
            raise ValueError(f"The prior gives no mass to {name} within its bounds.")
        prior = replace(prior, log_mass=float(np.log(masses).sum()))
    return prior

"""A prior plug-in, placed on a curve's parameters and cut off at their bounds."""

from dataclasses import dataclass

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
    """Independent parameters from `family`. `log_mass` is the most that the bounds leave of it."""

    family: Prior
    loc: Array
    scale: Array
    lower: Array
    upper: Array
    log_mass: float

    def log_density(self, params: Array) -> Array:
        standard = self.family.standard_log_density((params - self.loc) / self.scale)
        total = standard.sum(axis=-1) - np.log(self.scale).sum() - self.log_mass
        inside = ((params >= self.lower) & (params <= self.upper)).all(axis=-1)
        return np.where(inside, total, -np.inf)

    def precision(self, params: Array) -> Array:
        """Return that of Gaussians at `loc` which pull on `params` as hard as the prior does."""
        z = (params - self.loc) / self.scale
        z = np.copysign(np.abs(z).clip(0.5), z)
        density = self.family.standard_log_density
        pull = (density(0.99 * z) - density(1.01 * z)) / (0.02 * z * z)
        return np.fmax(pull, 0.1 / (1 + z * z)) / np.square(self.scale)


def place_prior(family: Prior, loc: Array, scale: Array, curve: Curve) -> CurvePrior:
    log_mass = 0.0
    if not traits(family).formula or np.isfinite([curve.lower, curve.upper]).any():
        ends = np.arcsinh((np.array([curve.lower, curve.upper]) - loc) / scale)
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
        log_mass = float(np.log(masses).sum())
    return CurvePrior(family, loc, scale, curve.lower, curve.upper, log_mass)

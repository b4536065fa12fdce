"""A curve's prior, and where it stands when the user has not said."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.integrate import tanhsinh

from skpacbayes._models.curve.descent import Basis, Descent, Squares
from skpacbayes._models.curve.function import Curve
from skpacbayes._storage import stored
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.priors import Prior, StudentTPrior

_FARTHEST = 200.0  # asinh of the distance, in scales, at which the integral of a density stops
_GUESS_WIDTH = 5.0  # times the size of a guess
# Times the size of a fitted value. A wider prior lets the sheer volume of a flat ridge, such as
# that of a growth curve which never levels off, outweigh the data.
_VALUE_WIDTH = 2.0
_SPREAD_WIDTH = 5.0  # times the spread that one row would leave
# A prior that is flat in a factor shifts its logarithm by as many sds as that sd is large.
_LEAST_LOG_SD = 0.2
_LOG_WIDTH = 10.0  # sds of a factor's logarithm
_LOG_STEPS = np.array([-4.0, -2.0, 2.0, 4.0])  # sds, at which the logarithm must keep to a line
_OFF_LINE = 1.5  # the factor by which its slope may differ
_LONGEST_REACH = 100.0  # the logarithm of a ratio whose square is still a float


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


def place_curve_prior(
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


def cauchy() -> Prior:
    return StudentTPrior(df=1.0)


def prior_at_p0(curve: Curve) -> CurvePrior:
    """Return a prior that has seen no data, and so may serve as an anchor."""
    return place_curve_prior(cauchy(), curve.p0, _GUESS_WIDTH * curve.units, curve)


def prior_at_fit(family: Prior, squares: Squares, best: Descent) -> CurvePrior:
    """Centre `family` on the best fit. It then depends on neither `p0` nor the units."""
    curve, params, amplitudes = squares.curve, best.params[0], squares.amplitudes
    slopes = squares.slopes(best.params, best.fitted)[0][0] * np.sqrt(squares.weights)
    norms = np.linalg.norm(slopes, axis=1)
    spreads = math.sqrt(np.count_nonzero(squares.weights)) / norms.clip(1e-140)
    # On a plateau a slope says nothing of a parameter's size.
    sizes = np.fmin(spreads, np.maximum(curve.units, np.abs(params) / 2))
    if len(live := amplitudes[norms[amplitudes] > 1e-100]):
        unit = slopes[live] / norms[live, None]
        inflation = np.linalg.pinv(unit @ unit.T, 1e-12, hermitian=True).diagonal().clip(1)
        sizes[live] = spreads[live] * np.sqrt(inflation)
    scales = np.maximum(_VALUE_WIDTH * np.abs(params), _SPREAD_WIDTH * sizes)
    log_scale = _LOG_WIDTH * _log_sds(squares, params, slopes)
    reach = np.abs(params) * np.exp(log_scale.clip(max=_LONGEST_REACH))
    return place_curve_prior(family, params, np.maximum(scales, reach), curve, log_scale)


def _log_sds(squares: Squares, params: Array, slopes: Array) -> Array:
    """Return the sd of the logarithm of each amplitude that is known only up to a factor, or 0.

    Such is the A of A·exp(-E/x), whose logarithm moves in step with E. The top of a curve that has
    not levelled off is not: it runs away to one side. `slopes` are in sds of the noise.
    """
    log_sds, norms = np.zeros(len(params)), np.linalg.norm(slopes, axis=1).clip(1e-140)
    inverse = np.linalg.pinv(slopes / norms[:, None], 1e-10)
    for j in squares.amplitudes[params[squares.amplitudes] != 0]:
        sd = np.linalg.norm(inverse[:, j])
        log_sd = sd / (norms[j] * params[j])
        if abs(log_sd) > _LEAST_LOG_SD:
            along = inverse[:, j] @ inverse / (sd * norms)
            steps, moved = _follow(squares, params, along)
            rates = np.log(moved[:, j] / params[j]) / (steps * log_sd)
            if np.all(np.abs(np.log(rates)) < math.log(_OFF_LINE)):
                log_sds[j] = abs(log_sd)
    return log_sds


def _follow(squares: Squares, params: Array, along: Array) -> tuple[Array, Array]:
    """Step the other parameters as far as their bounds allow, and solve freely for the amplitudes.

    Return the steps, and the parameters at each.
    """
    curve, positions = squares.curve, squares.amplitudes
    ends = np.delete((np.array([curve.lower, curve.upper]) - params) / along, positions, axis=1)
    back, forth = np.sort(ends, axis=0)
    steps = _LOG_STEPS.clip(back.max(initial=-np.inf), forth.min(initial=np.inf))
    moved = (params + np.outer(steps, along)).clip(curve.lower, curve.upper)
    basis, none = Basis.at(curve, squares.x, moved, positions), np.zeros(len(positions))
    moved[:, positions] = basis.solve(squares.y, squares.weights, none, none)[0]
    return steps, moved

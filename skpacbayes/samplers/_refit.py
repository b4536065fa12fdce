"""Ways to improve a proposal that was fitted to a stand-in for the target."""

import math

import numpy as np
from scipy import linalg

from skpacbayes._core.gaussian import DenseGaussian, Gaussian
from skpacbayes._core.proposal import paired_normals
from skpacbayes._core.target import Target
from skpacbayes._types import Array

_MOST_STEPS = 6
_REACH = 2.0  # slopes are read over this many sd, so that they rise above a rough surface
_STEP_LENGTHS = np.array([0.0, 0.25, 0.5, 1.0, 2.0, 4.0])
_N_PROBES = 32


def recenter(target: Target, proposal: Gaussian, size: int, rng: np.random.Generator) -> Gaussian:
    """Walk the mean uphill along slopes regressed from the target's values alone."""
    n_parameters = len(proposal.mean)
    if 4 * n_parameters > size:
        return proposal
    for _ in range(_MOST_STEPS):
        z = _REACH * paired_normals(size // 2 * 2, n_parameters, rng)
        heights = target.log_density(proposal.color(z))
        if not np.isfinite(heights).all():
            break
        step = proposal.spread(linalg.lstsq(z, heights - heights.mean())[0])
        probes = proposal.color(paired_normals(_N_PROBES, n_parameters, rng))
        along = (probes + _STEP_LENGTHS[:, None, None] * step).reshape(-1, n_parameters)
        levels = target.log_density(along).reshape(-1, _N_PROBES).mean(axis=1)
        proposal = proposal.at(proposal.mean + _STEP_LENGTHS[levels.argmax()] * step)
        if levels.max() < levels[0] + math.sqrt(n_parameters):
            break
    return proposal


def refit(proposal: Gaussian, z: Array, n_effective: float) -> Gaussian:
    """Match the moments of whitened draws, shrunk as far as `n_effective` of them deserve."""
    n_parameters = z.shape[1]
    shift = z.mean(axis=0)
    gaps = z - shift
    # James-Stein: a shift no longer than its own sampling error is not taken.
    trust = max(0.0, 1 - gaps.var() * n_parameters / n_effective / (shift @ shift + 1e-300))
    moved = proposal.at(proposal.color(trust * shift))
    if not isinstance(moved, DenseGaussian):
        return moved
    share = n_effective / (n_effective + 2 * n_parameters)
    covariance = share * gaps.T @ gaps / len(z) + (1 - share) * np.eye(n_parameters)
    return moved.reshaped(covariance)

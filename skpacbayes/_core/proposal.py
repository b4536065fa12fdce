"""The proposal, whose density is known exactly, and particles in its whitened coordinates."""

import math
from dataclasses import dataclass

import numpy as np

from skpacbayes._core.gaussian import Gaussian, standard_log_density
from skpacbayes._core.model import Target
from skpacbayes._types import Array


@dataclass(frozen=True)
class Proposal:
    """A Student-t with the centre and shape of `gaussian`, or that Gaussian if `df` is infinite.

    Moves drift toward the proposal, so only heavy tails let particles reach a posterior's outer
    peaks, and leave them again.
    """

    gaussian: Gaussian
    df: float = math.inf

    def white_log_density(self, z: Array) -> Array:
        """Return the log density at ``gaussian.color(z)``."""
        distances = np.einsum("ij,ij->i", z, z)
        return standard_log_density(distances, z.shape[1], self.df) - self.gaussian.log_det

    def velocities(self, size: int, rng: np.random.Generator, z: Array | None = None) -> Array:
        """Draw from the proposal or, given `z`, a partner for each row that shares its scale.

        A Student-t is a Gaussian of random scale. Rotating a row toward such a partner is then
        reversible for the proposal.
        """
        normals = paired_normals(size, len(self.gaussian.mean), rng)
        if math.isinf(self.df):
            return normals
        known, distances = (0, 0.0) if z is None else (z.shape[1], np.einsum("ij,ij->i", z, z))
        squares = np.tile(rng.chisquare(self.df + known, (size + 1) // 2), 2)[:size]
        return normals * np.sqrt((self.df + distances) / squares)[:, None]


def paired_normals(size: int, n_parameters: int, rng: np.random.Generator) -> Array:
    """Return standard normal rows, the second half being minus the first.

    Each row has the right law and none depends on a particle, which is all that proper weighting
    asks. The pairs cancel in the posterior mean, most usefully along directions that the data
    leave to the prior.
    """
    half = rng.standard_normal(((size + 1) // 2, n_parameters))
    return np.concatenate([half, -half])[:size]


def paired_uniforms(size: int, rng: np.random.Generator) -> Array:
    """Return uniforms on (0, 1], one for each pair of `paired_normals`."""
    return np.tile(1 - rng.random((size + 1) // 2), 2)[:size]


@dataclass(frozen=True)
class Cloud:
    """`log_ratio` is the log of the unnormalised target over the proposal, at each row of `z`.

    `founders` says which of the first draws each particle descends from.
    """

    z: Array
    log_ratio: Array
    founders: Array

    @classmethod
    def at(cls, z: Array, target: Target, proposal: Proposal) -> "Cloud":
        log_ratio = target.log_density(proposal.gaussian.color(z)) - proposal.white_log_density(z)
        return cls(z, log_ratio, np.arange(len(z)))

    @classmethod
    def draw(
        cls, target: Target, proposal: Proposal, size: int, rng: np.random.Generator
    ) -> "Cloud":
        cloud = cls.at(proposal.velocities(size, rng), target, proposal)
        if not np.isfinite(cloud.log_ratio).any():
            raise ValueError(
                "The log posterior is not finite at any draw. Check the loss, the risk and the "
                "prior, and lower gamma if it is extreme."
            )
        return cloud

    def __len__(self) -> int:
        return len(self.z)

    def resample(self, log_weights: Array, size: int, rng: np.random.Generator) -> "Cloud":
        """Systematic resampling, which is unbiased."""
        ends = np.cumsum(np.exp(log_weights - log_weights.max()))
        points = (np.arange(size) + rng.random()) / size * ends[-1]
        chosen = np.searchsorted(ends, points).clip(max=len(self) - 1)
        return Cloud(self.z[chosen], self.log_ratio[chosen], self.founders[chosen])

    def ess(self) -> float:
        """Estimate how many independent draws would give as good a mean.

        Families are nearly independent, so their scatter shows the mean's error, however well or
        badly the moves mixed (Chan and Lai 2013).
        """
        gaps = self.z - self.z.mean(axis=0)
        firsts = np.flatnonzero(np.diff(self.founders, prepend=-1))  # resampling keeps the order
        between = 1 - np.sum(np.square(np.diff(firsts, append=len(self)) / len(self)))
        scatter = np.sum(np.square(np.add.reduceat(gaps, firsts)))
        if len(firsts) == 1 or scatter == 0:
            return 1.0
        return float(np.clip(len(self) * between * np.sum(gaps * gaps) / scatter, 1, len(self)))


def weight_ess(log_weights: Array) -> float:
    """Return the effective sample size of the weights, as a share of their number."""
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / (weights @ weights) / len(weights))

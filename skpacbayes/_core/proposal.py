"""The proposal, whose density is known exactly, and its randomness."""

import math
from dataclasses import dataclass

import numpy as np

from skpacbayes._core.gaussian import Gaussian, standard_log_density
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

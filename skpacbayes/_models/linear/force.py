"""Gradients that steer the moves in many dimensions.

They are those of the log loss on the trusted rows, under a Gaussian stand-in for the prior. A move
is valid under any fixed force, so a robust risk needs no gradient of its own.
"""

import numpy as np
from scipy.special import expit

from skpacbayes._core.gaussian import Gaussian, LowRankGaussian
from skpacbayes._core.target import Force
from skpacbayes._families.classes import soft_max
from skpacbayes._models.linear.design import Design
from skpacbayes._models.linear.tiles import LossTiles
from skpacbayes._types import Array


def full_force(tiles: LossTiles, weights: Array, site: Gaussian) -> Force:
    """Return the force in every direction. `weights` are those of the tiles' rows, times γ."""

    def kick(z: Array, proposal: Gaussian) -> Array:
        theta = proposal.color(z)
        return z - proposal.pull(tiles.logistic_gradient(theta, weights) + site.gradient(theta))

    return Force(kick)


def subspace_force(design: Design, weights: Array, site: Gaussian, guess: LowRankGaussian) -> Force:
    """Return the force along the few directions that the rows inform, at no cost in the others."""
    y, n_outputs = design.rows.y, design.scaling.n_outputs
    directions = guess.spread(guess.basis.T)
    columns = directions.reshape(len(directions), n_outputs, -1).T.reshape(design.width, -1)
    slopes = design.dot(columns, slice(None)).reshape(len(y) * n_outputs, -1)
    offsets = design.scores(guess.mean).reshape(-1, 1)
    prior_slope = site.gradient(guess.mean) @ directions.T
    prior_curvature = site.gradient(site.mean + directions) @ directions.T
    labels = (y[:, None] == np.arange(design.rows.n_classes))[:, -n_outputs:, None]

    def kick(along: Array, proposal: Gaussian) -> Array:
        scores = (offsets + slopes @ along.T).reshape(len(y), n_outputs, -1)
        chances = expit(scores) if n_outputs == 1 else soft_max(scores)[1]
        pulls = ((chances - labels) * weights[:, None, None]).reshape(len(slopes), -1)
        return along - pulls.T @ slopes - prior_slope - along @ prior_curvature

    return Force(kick, guess.basis)

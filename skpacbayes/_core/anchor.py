"""The density of the anchor π*, against which complexity is charged."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import log_softmax, logsumexp

from skpacbayes._core.gaussian import Gaussian, standard_log_density
from skpacbayes._core.model import Model
from skpacbayes._storage import stored
from skpacbayes._types import Array


def _scale_mixture(step: float) -> tuple[Array, Array]:
    """Return log masses and log sds for Gaussians of sd 4**k, most of the mass being near k = 0."""
    powers = np.arange(-20, 20 + step, step)
    return log_softmax(-np.log1p((powers / 6) ** 2)), powers * math.log(4)


# A column that is constant on the anchor rows says nothing about its coefficient, not even the
# unit, which costs two or three nats. Columns of one unit, such as indicators, can pay that once.
_OWN_SCALE, _SHARED_SCALE = _scale_mixture(1), _scale_mixture(0.25)


@stored("unseen_columns")
@dataclass(frozen=True)
class UnseenColumns:
    """The draws' coefficients, (n_draws, n_outputs, n), on columns constant on the anchor rows.

    Each column has its own scale; or, with probability `shared_mass`, all have the same.
    Either way, a further column would not change the density of these.
    """

    columns: Array
    coef: Array
    shared_mass: float

    def log_density(self, slopes: Array | float = 1.0) -> Array:
        """Return their log density under the anchor, whose unit of x is `slopes` of ours."""
        _, n_outputs, n = self.coef.shape
        squares = np.square(self.coef * slopes).sum(axis=1)
        density = _mixed(squares, n_outputs, *_OWN_SCALE).sum(axis=1)
        if n:
            shared = _mixed(squares.sum(axis=1), n_outputs * n, *_SHARED_SCALE)
            masses = [[1 - self.shared_mass], [self.shared_mass]]
            density = logsumexp([density, shared], axis=0, b=masses)
        return density + n_outputs * np.sum(np.log(slopes) * np.ones(n))


def _mixed(squares: Array, size: int, log_masses: Array, log_sds: Array) -> Array:
    """Return the log density of `size` Gaussians of one unknown sd, given their sum of squares."""
    total = np.full(squares.shape, -np.inf)
    for log_mass, log_sd in zip(log_masses, log_sds, strict=True):
        term = log_mass - size * log_sd - 0.5 * squares * math.exp(-2 * log_sd)
        total = np.logaddexp(total, term)
    return total - 0.5 * size * math.log(2 * math.pi)


class AnchorDensity(Protocol):
    """What the core asks of an anchor."""

    def log_density(self, theta: Array, model: Any) -> Array:
        """Return the log density, of mass at most 1, in the coordinates of `model`."""

    def unseen_columns(self, theta: Array, model: Any) -> UnseenColumns | None:
        """Return the part of the draws whose density a scaler in front would change."""


@dataclass(frozen=True)
class Anchor:
    """Equal Student-ts of shape `gaussian` around `centers`, in the coordinates of `model`.

    The parameters at the positions `unseen`, (n_outputs, n), have a density of their own.
    With probability ½, whitened parameters with different codes in `parts` are independent, so that
    a surprise in one part does not loosen the others. `prior_scale` is that of the prior under
    which the anchor was fitted.
    """

    model: Model
    gaussian: Gaussian
    centers: Array
    df: float
    unseen: Array
    parts: Array | int = 0
    prior_scale: float = 1.0

    def unseen_columns(self, theta: Array, model: Model) -> UnseenColumns:
        coef = model.convert(theta, self.model)[:, self.unseen]
        return UnseenColumns(self.unseen[0], coef, shared_mass=0.5)

    def log_density(self, theta: Array, model: Model) -> Array:
        """Return the normalised log density of parameters of `model`, in its coordinates."""
        unseen = np.isin(np.arange(theta.shape[1]), self.unseen)
        # Unseen columns were all zeros in the fit, so their coordinates are independent of the
        # rest, and leave the Gaussian by being set to its mean.
        gaps = (model.convert(theta, self.model) - self.centers[:, None]) * ~unseen
        z = self.gaussian.at(np.zeros(len(unseen))).whiten(gaps)
        log_det = self.gaussian.log_det - 0.5 * np.log(self.gaussian.variances[unseen]).sum()
        parts = np.broadcast_to(self.parts, len(unseen))
        apart = [(parts == code) & ~unseen for code in np.unique(parts)]
        shapes = [
            sum(
                standard_log_density(np.square(z[..., own]).sum(axis=-1), int(own.sum()), self.df)
                for own in members
            )
            for members in ([~unseen], apart)[: len(apart)]
        ]
        shape = logsumexp(shapes, axis=(0, 1)) - math.log(len(shapes) * len(self.centers))
        if unseen.any():
            shape += self.unseen_columns(theta, model).log_density()
        return shape - log_det + model.log_jacobian(self.model)

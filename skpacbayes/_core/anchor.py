"""The density of the anchor π*, against which complexity is charged."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from skpacbayes._core.gaussian import Gaussian, standard_log_density
from skpacbayes._core.model import Model
from skpacbayes._storage import stored
from skpacbayes._types import Array

# A column that is constant on the anchor rows says nothing about its coefficient, not even the
# unit. It gets Gaussians of sd 4**k, most of the mass being near k = 0: two or three nats.
_OCTAVES = np.arange(-20, 21)
_LOG_SDS = _OCTAVES * math.log(4)
_LOG_MASSES = -np.log1p((_OCTAVES / 6) ** 2) - logsumexp(-np.log1p((_OCTAVES / 6) ** 2))


@stored("unseen_columns")
@dataclass(frozen=True)
class UnseenColumns:
    """The draws' coefficients, (n_draws, n_outputs, n), on columns constant on the anchor rows."""

    columns: Array
    coef: Array

    def log_density(self, slopes: Array | float = 1.0) -> Array:
        """Return their log density under the anchor, whose unit of x is `slopes` of ours."""
        n_outputs, squares = self.coef.shape[1], np.square(self.coef * slopes).sum(axis=1)
        total = np.full(squares.shape, -np.inf)
        for log_mass, log_sd in zip(_LOG_MASSES, _LOG_SDS, strict=True):  # one sd for all outputs
            term = log_mass - n_outputs * log_sd - 0.5 * squares * math.exp(-2 * log_sd)
            total = np.logaddexp(total, term)
        return (total + n_outputs * (np.log(slopes) - 0.5 * math.log(2 * math.pi))).sum(axis=1)


@dataclass(frozen=True)
class Anchor:
    """Equal Student-ts of shape `gaussian` around `centers`, in the coordinates of `model`.

    The parameters at the positions `unseen`, (n_outputs, n), have a density of their own.
    """

    model: Model
    gaussian: Gaussian
    centers: Array
    df: float
    unseen: Array

    def unseen_columns(self, theta: Array, model: Model) -> UnseenColumns:
        return UnseenColumns(self.unseen[0], model.convert(theta, self.model)[:, self.unseen])

    def log_density(self, theta: Array, model: Model) -> Array:
        """Return the normalised log density of parameters of `model`, in its coordinates."""
        unseen = np.isin(np.arange(theta.shape[1]), self.unseen)
        # Unseen columns were all zeros in the fit, so their coordinates are independent of the
        # rest, and leave the Gaussian by being set to its mean.
        gaps = (model.convert(theta, self.model) - self.centers[:, None]) * ~unseen
        z = self.gaussian.at(np.zeros(len(unseen))).whiten(gaps)
        log_det = self.gaussian.log_det - 0.5 * np.log(self.gaussian.variances[unseen]).sum()
        shape = standard_log_density(np.sum(z * z, axis=-1), int(np.sum(~unseen)), self.df)
        shape = logsumexp(shape, axis=0) - math.log(len(self.centers))
        if unseen.any():
            shape += self.unseen_columns(theta, model).log_density()
        return shape - log_det + model.log_jacobian(self.model)

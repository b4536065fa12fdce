"""Priors: how plausible each value of a coefficient is, before the losses are counted.

A prior does the job of a penalty. It is centred on ``loc``, and a smaller ``scale`` regularises
more. It applies to the standardised X and y, unless the estimator has ``standardize=False``.

A new prior subclasses `Prior` and defines ``standard_log_density``.
"""

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln
from sklearn.base import BaseEstimator

from skpacbayes._checks import check_number
from skpacbayes._traits import Traits
from skpacbayes._types import Array

__all__ = ["GaussianPrior", "LaplacePrior", "Prior", "StudentTPrior"]


class Prior(BaseEstimator, ABC):
    """Base class for priors.

    Parameters
    ----------
    loc, scale : float or array-like, default=0.0 and 1.0
        A number applies to every coefficient and to the intercept. An array holds one value for
        each coefficient, in the shape of ``coef_`` or of one of its rows. It may end with one more
        value, for the intercept, which otherwise has location 0 and scale 1.

    Examples
    --------
    >>> class LogisticPrior(Prior):
    ...     def standard_log_density(self, z):
    ...         return -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z)))
    >>> LogisticPrior().log_density(np.zeros((1, 2))).round(2)
    array([-2.77])
    """

    # For a subclass whose __init__ does not set them.
    loc: ArrayLike = 0.0
    scale: ArrayLike = 1.0

    def __init__(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        self.loc = loc
        self.scale = scale

    @abstractmethod
    def standard_log_density(self, z: Array) -> Array:
        """Return the log density at location 0 and scale 1, element by element.

        The density must be positive everywhere, and it must integrate to 1: a certificate with
        ``anchor_fraction=0`` rests on that, so `fit` checks it.
        """

    def log_density(self, parameters: ArrayLike) -> Array:
        """Return the joint log density of each row of `parameters`, (n_draws, n_parameters)."""
        scale = np.asarray(self.scale, dtype=float)
        z = (np.asarray(parameters) - np.asarray(self.loc, dtype=float)) / scale
        return np.sum(self.standard_log_density(z) - np.log(scale), axis=-1)


class GaussianPrior(Prior):
    """Normal coefficients, with standard deviation `scale`: the ridge penalty.

    Parameters
    ----------
    loc, scale : float or array-like, default=0.0 and 1.0
        See `Prior`.
    """

    _traits = Traits("gaussian")

    def standard_log_density(self, z: Array) -> Array:
        return -0.5 * (np.square(z) + math.log(2 * math.pi))


class LaplacePrior(Prior):
    """Laplace coefficients: the lasso penalty. The posterior mean is not exactly sparse.

    Parameters
    ----------
    loc, scale : float or array-like, default=0.0 and 1.0
        See `Prior`.
    """

    _traits = Traits("laplace")

    def standard_log_density(self, z: Array) -> Array:
        return -np.abs(z) - math.log(2)


class StudentTPrior(Prior):
    """Student-t coefficients, which shrink small effects and spare large ones.

    Parameters
    ----------
    loc, scale : float or array-like, default=0.0 and 1.0
        See `Prior`.
    df : float, default=3.0
        Degrees of freedom.
    """

    _traits = Traits("student_t")

    def __init__(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, df: float = 3.0) -> None:
        super().__init__(loc, scale)
        self.df = df

    def standard_log_density(self, z: Array) -> Array:
        df = check_number("df", self.df)
        constant = 0.5 * math.log(df) + betaln(0.5, df / 2)
        return -(df + 1) / 2 * np.log1p(np.square(z) / df) - constant


_PRIORS: dict[str, type] = {
    "gaussian": GaussianPrior,
    "laplace": LaplacePrior,
    "student_t": StudentTPrior,
}

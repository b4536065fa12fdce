"""Losses: each is a non-negative function of one number per row, a residual or a margin.

A new loss subclasses `RegressionLoss` or `ClassificationLoss` and defines ``__call__``. It needs
no derivatives.
"""

from abc import ABC, abstractmethod

import numpy as np
from sklearn.base import BaseEstimator

from skpacbayes._checks import check_number
from skpacbayes._traits import Traits
from skpacbayes._types import Array

__all__ = [
    "AbsoluteError",
    "ClassificationLoss",
    "Hinge",
    "Huber",
    "LogLoss",
    "Quantile",
    "RegressionLoss",
    "SquaredError",
    "ZeroOne",
]


class RegressionLoss(BaseEstimator, ABC):
    """Base class for a loss of the residual ``y - prediction``.

    Examples
    --------
    >>> class Cauchy(RegressionLoss):
    ...     def __call__(self, residuals, scale=1.0):
    ...         return np.log1p(np.square(residuals / scale))
    >>> Cauchy()(np.array([0.0, 1.0])).round(2)
    array([0.  , 0.69])
    """

    @abstractmethod
    def __call__(self, residuals: Array, scale: float = 1.0) -> Array:
        """Return the loss of each residual.

        Parameters
        ----------
        residuals : ndarray of any shape
            Must be left unchanged.
        scale : float, default=1.0
            The size of a typical residual, for losses that have a threshold.

        Returns
        -------
        ndarray of the same shape
        """

    def gamma_per_row(self, residuals: Array, scale: float) -> float:
        """Return the value of ``gamma="auto"`` for one row; by default, 1 over the typical loss.

        Parameters
        ----------
        residuals : ndarray of shape (n_rows,)
            Residuals of a first fit, without outliers.
        scale : float
            Their root mean square.
        """
        return float(1 / np.mean(self(residuals, scale)))


class SquaredError(RegressionLoss):
    """The squared residual, r², with no factor of ½.

    Examples
    --------
    >>> SquaredError()(np.array([-2.0, 3.0]))
    array([4., 9.])
    """

    _traits = Traits("squared_error", degree=2, quadratic=True)

    def __call__(self, residuals: Array, scale: float = 1.0) -> Array:
        return np.square(residuals)

    def gamma_per_row(self, residuals: Array, scale: float) -> float:
        """Return 1/(2 scale²), which makes the posterior that of Gaussian noise."""
        return 0.5 / scale**2


class AbsoluteError(RegressionLoss):
    """The absolute residual. The fit estimates the conditional median.

    Examples
    --------
    >>> AbsoluteError()(np.array([-2.0, 3.0]))
    array([2., 3.])
    """

    _traits = Traits("absolute_error", degree=1)

    def __call__(self, residuals: Array, scale: float = 1.0) -> Array:
        return np.abs(residuals)


class Huber(RegressionLoss):
    """r² up to a threshold of ``epsilon * scale``, and its tangent beyond.

    Parameters
    ----------
    epsilon : float, default=1.35
        The threshold, in typical residuals.

    Examples
    --------
    >>> Huber(epsilon=1.0)(np.array([0.5, 3.0]))
    array([0.25, 5.  ])
    """

    _traits = Traits("huber", degree=2)

    def __init__(self, epsilon: float = 1.35) -> None:
        self.epsilon = epsilon

    def __call__(self, residuals: Array, scale: float = 1.0) -> Array:
        size = np.abs(residuals)
        inner = np.minimum(size, check_number("epsilon", self.epsilon) * float(scale))
        return inner * (2 * size - inner)

    def gamma_per_row(self, residuals: Array, scale: float) -> float:
        """Return 1/(2 scale²), as for the squared error."""
        return 0.5 / scale**2


class Quantile(RegressionLoss):
    """The pinball loss. The fit estimates a conditional quantile.

    Parameters
    ----------
    quantile : float in (0, 1), default=0.5

    Examples
    --------
    >>> Quantile(quantile=0.75)(np.array([-1.0, 1.0]))
    array([0.25, 0.75])
    """

    _traits = Traits("quantile", degree=1)

    def __init__(self, quantile: float = 0.5) -> None:
        self.quantile = quantile

    def __call__(self, residuals: Array, scale: float = 1.0) -> Array:
        quantile = check_number("quantile", self.quantile, 0, 1)
        return np.maximum(np.multiply(residuals, quantile), np.multiply(residuals, quantile - 1))

    def gamma_per_row(self, residuals: Array, scale: float) -> float:
        """Return 1 over the typical loss, once the fit has moved to the quantile."""
        shift = np.quantile(residuals, check_number("quantile", self.quantile, 0, 1))
        return super().gamma_per_row(residuals - shift, scale)


class ClassificationLoss(BaseEstimator, ABC):
    """Base class for a loss of the margin: the true class's score less its rivals'.

    Attributes
    ----------
    probabilistic : bool
        If False, the rival is the best other class, and the estimator's probabilities are shares
        of the draws' vote. If True, the rival score is the log-sum-exp of the other classes, so
        that the margin is a log odds, and each draw gives softmax probabilities.

    Examples
    --------
    >>> class SquaredHinge(ClassificationLoss):
    ...     def __call__(self, margins):
    ...         return np.maximum(1 - margins, 0) ** 2
    >>> SquaredHinge()(np.array([-1.0, 2.0]))
    array([4., 0.])
    """

    probabilistic = False

    @abstractmethod
    def __call__(self, margins: Array) -> Array:
        """Return the loss of each margin, in the same shape, and leave `margins` unchanged."""


class LogLoss(ClassificationLoss):
    """Minus the log of the probability given to the true class.

    Examples
    --------
    >>> LogLoss()(np.array([0.0, -1000.0])).round(2).tolist()
    [0.69, 1000.0]
    """

    _traits = Traits("log_loss")
    probabilistic = True

    def __call__(self, margins: Array) -> Array:
        # np.logaddexp, and np.log1p without AVX-512, are several times slower than these steps.
        odds = np.exp(-np.abs(margins))
        rounded = 1 + odds
        odds -= rounded - 1  # what the sum lost
        odds += np.log(rounded)
        odds -= np.minimum(margins, 0)
        return odds


class Hinge(ClassificationLoss):
    """max(0, 1 - margin); with several classes, the loss of Crammer and Singer.

    Examples
    --------
    >>> Hinge()(np.array([-1.0, 2.0]))
    array([2., 0.])
    """

    _traits = Traits("hinge")

    def __call__(self, margins: Array) -> Array:
        return np.maximum(np.subtract(1, margins), 0)


class ZeroOne(ClassificationLoss):
    """1 for an error and 0 otherwise. A tie counts as an error.

    Examples
    --------
    >>> ZeroOne()(np.array([-1.0, 0.0, 2.0]))
    array([1., 1., 0.])
    """

    _traits = Traits("zero_one", flat=True)

    def __call__(self, margins: Array) -> Array:
        margins = np.asarray(margins)
        return (margins <= 0).astype(np.result_type(margins, np.float32))


_REGRESSION_LOSSES: dict[str, type] = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "huber": Huber,
    "quantile": Quantile,
}
_CLASSIFICATION_LOSSES: dict[str, type] = {"log_loss": LogLoss, "hinge": Hinge, "zero_one": ZeroOne}

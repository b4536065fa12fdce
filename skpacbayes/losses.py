"""Losses: how badly a model does on one row. Pass one as an estimator's ``loss``.

A regressor's loss depends on the *residual*, ``y - prediction``, or is a *deviance* for counts and
amounts. A classifier's depends on the *margin*: the true class's score minus its rival's, which is
positive when the model is right. `Binomial`, `Weibull`, `LogNormal` and `Ordinal` are the
likelihoods of shares, of times and of ordered classes. No loss is ever negative.

A new loss subclasses `RegressionLoss` or `ClassificationLoss` and defines ``__call__``. It needs
no derivatives.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skpacbayes._checks import check_number
from skpacbayes._traits import Traits, traits
from skpacbayes._types import Array

__all__ = [
    "AbsoluteError",
    "Binomial",
    "ClassificationLoss",
    "Gamma",
    "Hinge",
    "Huber",
    "LogLoss",
    "LogNormal",
    "Ordinal",
    "Poisson",
    "Quantile",
    "RegressionLoss",
    "SquaredError",
    "Tweedie",
    "Weibull",
    "ZeroOne",
]


class _Loss(BaseEstimator):
    """Base class of all losses. `_families.family.family_of` gives each one's kind of response."""

    _takes_scale = False

    def _evaluate(self, t: Array, scale: float, unit: float) -> Array:
        """Return the losses of residuals or margins `t`, which like `scale` are in `unit`s.

        A built-in formula answers in those units, and any other in the user's.
        """
        if traits(self).formula:
            return self._at(t, scale)
        losses = np.asarray(self._at(t.astype(float) * unit, scale * unit), dtype=float)
        if losses.shape != t.shape or not losses.min(initial=0) >= 0:
            raise ValueError(
                f"The loss {self!r} must return one non-negative number for each input, "
                f"and no NaN. For shape {t.shape} it gave shape {losses.shape}, with minimum "
                f"{losses.min(initial=np.inf):g}."
            )
        return losses

    def _at(self, t: Array, scale: float) -> Array:
        raise NotImplementedError(f"{self!r} is no function of one number. Its family binds it.")

    def _given(self, side: Mapping[str, Any]) -> "_Loss":
        """Return the loss that this one stands for, beside these side inputs."""
        return self


class _ResponseLoss(_Loss):
    """Base class of the losses that a regressor takes."""


class _LabelLoss(_Loss):
    """Base class of the losses that a classifier takes."""


class RegressionLoss(_ResponseLoss, ABC):
    """Base class for a loss of the residual ``y - prediction``.

    Examples
    --------
    >>> class Cauchy(RegressionLoss):
    ...     def __call__(self, residuals, scale=1.0):
    ...         return np.log1p(np.square(residuals / scale))
    >>> Cauchy()(np.array([0.0, 1.0])).round(2)
    array([0.  , 0.69])
    """

    _takes_scale = True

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

    def _at(self, t: Array, scale: float) -> Array:
        return self(t, scale)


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

    def _given(self, side: Mapping[str, Any]) -> _Loss:
        is_tobit = side.get("censored") is not None and traits(self).quadratic
        return _Tobit() if is_tobit else self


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
    """The squared residual for small errors, and a straight line beyond ``epsilon * scale``.

    Here ``scale`` is the size of a typical residual, which the fit estimates.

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


class Tweedie(_ResponseLoss):
    """The deviance of a response whose variance is proportional to a power of its mean.

    A regressor with this loss has a log link: its coefficients multiply the mean.

    Parameters
    ----------
    power : float in [1, 3], default=1.5
        1 is `Poisson` and 2 is `Gamma`. The powers between them suit amounts that are often exactly
        0, such as the cost of a policy's claims. From 2 on, y must be positive.

    Examples
    --------
    >>> Tweedie(power=1.5)([0.0, 4.0, 4.0], [1.0, 1.0, 4.0]).round(2)
    array([4., 4., 0.])
    """

    _traits = Traits("deviance", log_link=True)

    def __init__(self, power: float = 1.5) -> None:
        self.power = power

    def __call__(self, y: ArrayLike, mean: ArrayLike) -> Array:
        """Return the deviance of each response.

        Parameters
        ----------
        y, mean : array-like of shape (n_rows,)
            The responses, and their predicted means, which must be positive.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        y, mean = np.broadcast_arrays(np.array(y, float, ndmin=1), np.array(mean, float, ndmin=1))
        self._check_range(y)
        if not np.all(mean > 0):
            raise ValueError(
                f"The {self._name} deviance needs positive predictions; got {mean.min():g}."
            )
        return self._at_scores(y, np.log(mean))

    def gamma_per_row(self, residuals: Array, scale: float) -> float:
        """Return 1/(2 scale²), which gives the quasi-likelihood for a dispersion of scale²."""
        return 0.5 / scale**2

    @property
    def _name(self) -> str:
        return {1: "poisson", 2: "gamma"}.get(self.power, f"tweedie (power {self.power:g})")  # type: ignore[call-overload]

    def _checked_power(self) -> float:
        return check_number("power", self.power, 1, 3, ends="[]")

    def _check_range(self, y: Array) -> None:
        takes_zeros = self._checked_power() < 2
        if n_outside := np.count_nonzero(~(y >= 0 if takes_zeros else y > 0)):
            remedy = "For amounts that can be 0, use loss='tweedie'."
            raise ValueError(
                f"The {self._name} loss needs y {'≥' if takes_zeros else '>'} 0, and {n_outside} "
                f"of the {y.size} responses are outside that range (the least is {y.min():g}). "
                + (remedy if y.min() == 0 else "Drop them if they are codes for a missing value.")
            )

    def _at_scores(self, y: Array, scores: Array) -> Array:
        """Return the deviances at log means, (n_rows, ...). One too large for float64 is inf."""
        reference = np.where(y > 0, y, 1.0)
        with np.errstate(over="ignore"):
            relative = self._relative((scores.T - np.log(reference).T).T, y > 0)
            return (relative.T * reference.T ** (2.0 - self.power)).T

    def _relative(self, excess: Array, is_positive: Array) -> Array:
        """Return the deviance of a y of 1, or of 0, at the log means `excess`, (n_rows, ...)."""
        rise = 2.0 - self.power
        if not is_positive.all():
            losses = np.exp(rise * excess)
            losses *= 2 / rise
            losses[is_positive] = self._relative(excess[is_positive], is_positive[is_positive])
            return losses
        losses = _growth(rise, excess)
        if rise < 0:  # both terms overflow on the same side, and the second is the larger
            np.maximum(losses, -np.finfo(float).max, out=losses)
        losses -= _growth(rise - 1, excess)
        return np.abs(losses, out=losses)  # an exact fit can round below 0


def _growth(rate: float, x: Array) -> Array:
    """Return 2 (exp(rate x) - 1) / rate, or its limit at a rate of 0."""
    if rate == 0:
        return 2 * x
    grown = rate * x
    return np.multiply(np.expm1(grown, out=grown), 2 / rate, out=grown)


class Poisson(Tweedie):
    """The Poisson deviance, 2 (y log(y / mean) - y + mean), for counts and rates.

    Examples
    --------
    >>> Poisson()([0, 3], [1.5, 3.0]).round(2)
    array([3., 0.])
    """

    power = 1.0

    def __init__(self) -> None:
        pass


class Gamma(Tweedie):
    """The Gamma deviance, 2 (log(mean / y) + y / mean - 1), for positive amounts.

    Examples
    --------
    >>> Gamma()([1.0, 100.0], [2.0, 200.0]).round(2)
    array([0.39, 0.39])
    """

    power = 2.0

    def __init__(self) -> None:
        pass


class Binomial(_ResponseLoss):
    """The binomial deviance of a share from 0 to 1. A fit's ``sample_weight`` holds the trials.

    A regressor with this loss has a logit link: its coefficients multiply the odds. The size of the
    noise is estimated, so the shares need not be counts of independent trials.

    Examples
    --------
    >>> from skpacbayes import GibbsRegressor
    >>> dose, died = np.arange(6.0)[:, None], np.array([1, 4, 9, 13, 18, 20])
    >>> model = GibbsRegressor(loss="binomial", random_state=0)
    >>> model.fit(dose, died / 20, sample_weight=np.full(6, 20)).predict([[2.0]]).round(1)
    array([0.4])
    """

    def gamma_per_row(self, residuals: Array, scale: float) -> float:
        """Return 1/(2 scale²), which gives the quasi-likelihood for a dispersion of scale²."""
        return 0.5 / scale**2


class _CensoredLoss(_ResponseLoss):
    """Base class of the likelihoods under which a row may be censored."""


class _Tobit(_CensoredLoss):
    """What the squared error stands for when a fit is given ``censored``."""


class Weibull(_CensoredLoss):
    """The likelihood of a time whose hazard is a power of the time. Rows may be censored.

    A regressor with this loss predicts the median time, which its coefficients multiply through
    a log link: an accelerated failure time model. Minus a coefficient over ``scale_`` is a log
    hazard ratio, and ``1 / scale_`` is the Weibull shape.

    Examples
    --------
    >>> from skpacbayes import GibbsRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 1))
    >>> days = 100 * np.exp(0.5 * X[:, 0]) * rng.weibull(2, 1000)
    >>> model = GibbsRegressor(loss="weibull", n_draws=256, random_state=0)
    >>> model.fit(X, days.clip(max=120), censored=days > 120).coef_.round(1)
    array([0.5])
    """


class LogNormal(_CensoredLoss):
    """The likelihood of a time whose logarithm is Gaussian, with the sd ``scale_``.

    It is used as `Weibull` is, and suits a hazard that rises and then falls.
    """


class Ordinal(_LabelLoss):
    """The log loss of ordered classes, under cumulative logits: the proportional odds model.

    A classifier with this loss has one coefficient for each column, and a positive one means higher
    classes: P(y ≤ ``order_[k]``) is the logistic function of ``cut_points_[k] - X @ coef_[0]``.

    Parameters
    ----------
    order : sequence of labels, default=None
        The classes from the lowest to the highest. None is the order of y's own type: an ordered
        pandas Categorical, a polars Enum, or numbers.

    Examples
    --------
    >>> from skpacbayes import GibbsClassifier
    >>> X, y = np.arange(30.0)[:, None], np.repeat(["poor", "fair", "good"], 10)
    >>> model = GibbsClassifier(loss=Ordinal(["poor", "fair", "good"]), random_state=0)
    >>> model.fit(X, y).predict([[3], [15], [27]]).tolist()
    ['poor', 'fair', 'good']
    """

    probabilistic = True

    def __init__(self, order: Sequence[Any] | None = None) -> None:
        self.order = order


class ClassificationLoss(_LabelLoss, ABC):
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

    def _at(self, t: Array, scale: float) -> Array:
        return self(t)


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
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
    "binomial": Binomial,
    "weibull": Weibull,
    "lognormal": LogNormal,
}
_CLASSIFICATION_LOSSES: dict[str, type] = {
    "log_loss": LogLoss,
    "hinge": Hinge,
    "zero_one": ZeroOne,
    "ordinal": Ordinal,
}

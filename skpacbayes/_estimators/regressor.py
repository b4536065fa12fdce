"""What a linear regressor does with its draws."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import check_consistent_length

from skpacbayes._checks import check_choice
from skpacbayes._core.options import Disagreement
from skpacbayes._estimators.inputs import responses
from skpacbayes._estimators.linear import LinearGibbs, tails
from skpacbayes._fitting.alerts import warn_if_misweighted
from skpacbayes._fitting.noise import Noise
from skpacbayes._quantities.capped_loss import CappedLoss
from skpacbayes._types import Array, Matrix


class LinearRegressor(RegressorMixin, LinearGibbs):
    """Base class of the linear regressors."""

    def _learn_targets(self, y: Any) -> tuple[Array, Array, None]:
        y = responses(self, y)
        return y, y, None

    def _encode(self, y: Any) -> Array:
        return responses(self, y)

    @property
    def _noise(self) -> Noise:
        assert self._fit_.noise is not None
        return self._fit_.noise

    def _responses(
        self, X: Matrix, reduce: Any, draws: slice = slice(None), *, at_mean: bool = False
    ) -> Array:
        scaling = self.posterior_._scaling
        return scaling.y_center + scaling.y_scale * self._reduce(X, reduce, draws, at_mean=at_mean)

    def _mean(self, X: Matrix, draws: slice = slice(None)) -> Array:
        return self._responses(X, np.ravel, draws, at_mean=True)

    def _std(self, X: Matrix) -> Array:
        spread = self._reduce(X, lambda scores: scores[:, 0].std(axis=1))
        return np.hypot(self.posterior_._scaling.y_scale * spread, self._noise.scale)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the posterior mean of the prediction, or one draw's with ``predict_with="draw"``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        return_std : bool, default=False
            Also return the sd of a new response, noise included, as ``BayesianRidge`` does. Under
            a robust risk the noise is that of the good rows.

        Returns
        -------
        mean : ndarray of shape (n_rows,)
        std : ndarray of shape (n_rows,)
            Only with `return_std`.
        """
        X = self._matrix(X)
        mean = self._mean(X, self._predicting)
        return (mean, self._std(X)) if return_std else mean

    def predict_draws(self, X: Any) -> Array:
        """Return each draw's prediction, of shape (n_draws, n_rows)."""
        return self._responses(self._matrix(X), lambda scores: scores[:, 0]).T

    def predict_interval(self, X: Any, level: float = 0.9, kind: str = "prediction") -> Array:
        """Return central intervals for new responses, or for the regression function.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        level : float in (0, 1), default=0.9
        kind : {"prediction", "mean"}, default="prediction"
            "prediction" joins the draws' spread with the training residuals' own quantiles, so it
            may be asymmetric; it covers on average over rows, not at each one. "mean" gives the
            quantiles of the draws' predictions, whose width depends on γ.

        Returns
        -------
        ndarray of shape (n_rows, 2)
        """
        X, levels = self._matrix(X), tails(level)
        if check_choice("kind", kind, ("prediction", "mean")) == "mean":
            warn_if_misweighted(self._fit_.density.repeats)
            return self._responses(X, lambda scores: np.quantile(scores[:, 0], levels, axis=1).T)
        return self._mean(X)[:, None] + self._std(X)[:, None] * self._noise.quantiles(levels)

    def outlier_scores(self, X: Any, y: ArrayLike) -> Array:
        """Return how far each response is from `predict`, in sd of the noise.

        Higher is more suspect; the robust start flags rows beyond about 5. A plain posterior is
        pulled toward its outliers and so hides them.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        X, y = self._matrix(X), self._encode(y)
        check_consistent_length(X, y)
        return np.abs(y - self._mean(X)) / self._noise.scale

    def _disagreement(self, X: Any) -> Disagreement:
        X, loss, y_scale = (
            self._matrix(X),
            self._evidence().quantity,
            self.posterior_._scaling.y_scale,
        )
        assert isinstance(loss, CappedLoss)

        def shares(scores: Array) -> Array:
            gaps = y_scale * (scores[:, 0] - scores[:, 0].mean(axis=1, keepdims=True))
            return np.minimum(loss(gaps) / loss.cap, 1).mean(axis=1)

        return Disagreement(float(self._reduce(X, shares).mean()), X.shape[0])

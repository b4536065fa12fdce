"""What a linear regressor does with its draws."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_consistent_length

from skpacbayes._checks import check_choice
from skpacbayes._core.options import Disagreement
from skpacbayes._estimators.exposure import check_needs_no_exposure, exposure_offset
from skpacbayes._estimators.inputs import responses
from skpacbayes._estimators.linear import LinearGibbs, tails
from skpacbayes._estimators.runaway import warn_if_runaway
from skpacbayes._families.choice import regression_family
from skpacbayes._families.family import Family
from skpacbayes._families.noise import Noise
from skpacbayes._families.working_loss import Loss
from skpacbayes._features.cells import frame_or_array
from skpacbayes._features.table import Table
from skpacbayes._fitting.alerts import warn_if_misweighted
from skpacbayes._quantities.capped_loss import CappedLoss
from skpacbayes._traits import traits
from skpacbayes._types import Array, Matrix
from skpacbayes.losses import _DEVIANCES

_Self = TypeVar("_Self", bound="LinearRegressor")


class LinearRegressor(RegressorMixin, LinearGibbs):
    """Base class of the linear regressors."""

    loss: Any

    def fit(
        self: _Self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        subgroups: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> _Self:
        """Form the posterior, and gather the evidence for its certificates.

        If the fit fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), default=None
            Weights shape the posterior. In ``gamma="auto"`` they count as repeats, except under a
            deviance, where they are the exposures of a y that holds rates. Certificates stay about
            the unweighted risk, and a row of weight 0 is still certified.
        groups : array-like of shape (n_rows,), default=None
            A label for rows that may depend on each other, such as a patient's visits. Certificates
            are then about a new group, and ``gamma="calibrated"`` allows for the dependence.
        subgroups : array-like of shape (n_rows,), default=None
            A label such as a site or a sex, of at most 100 values. It does not change the fit,
            and lets ``certificate(subgroup=...)`` speak of that subgroup alone.
        exposure : float or array-like of shape (n_rows,), default=None
            With the loss "poisson", "gamma" or "tweedie": the time or the size over which each y
            is a total. It multiplies the row's mean, in the certified loss too.

        Returns
        -------
        self
        """
        labels = {"groups": groups, "subgroups": subgroups}
        self._fit_or_stay(X, y, sample_weight, **labels, exposure=exposure)
        self._has_exposure_ = exposure is not None
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_named = isinstance(self.loss, str) and self.loss in _DEVIANCES
        tags.target_tags.positive_only = is_named or traits(self.loss).log_link
        return tags

    def _learn_targets(self, y: Any) -> tuple[Array, Array, None]:
        y = responses(self, y)
        return y, y, None

    def _family_for(self, loss: Loss) -> Family:
        return regression_family(loss)

    def _encode(self, y: Any) -> Array:
        self._family.check(y := responses(self, y))
        return y

    @property
    def _noise(self) -> Noise:
        assert self._fit_.noise is not None
        return self._fit_.noise

    def _read(self, X: Any, exposure: Any) -> tuple[Matrix, Array | None]:
        """Return new rows, and what their exposures add to their scores."""
        X = self._matrix(X)
        return X, exposure_offset(self._family, exposure, X.shape[0])

    def _scores(
        self,
        X: Matrix,
        offset: Array | None,
        reduce: Any,
        draws: slice = slice(None),
        *,
        at_mean: bool = False,
    ) -> Array:
        """Return reduced scores in the user's units, with the rows on the first axis."""
        scaling = self.posterior_._scaling
        scores = scaling.y_center + scaling.y_scale * self._reduce(
            X, reduce, draws, at_mean=at_mean
        )
        return scores if offset is None else (scores.T + offset).T

    def _mean_score(self, X: Matrix, offset: Array | None, draws: slice = slice(None)) -> Array:
        return self._scores(X, offset, np.ravel, draws, at_mean=True)

    def _spread(self, X: Matrix, given: Any) -> Array:
        """Return the sd of each row's score. X is what `_read` made of the rows `given`."""
        spread = self._reduce(X, lambda scores: scores[:, 0].std(axis=1))
        spread *= self.posterior_._scaling.y_scale
        if not isinstance(self.features_, Table):
            return spread
        unknown = self.features_.unknown_variance(frame_or_array(given), self.posterior_.coef)
        return np.hypot(spread, np.sqrt(unknown))

    def predict(
        self, X: Any, return_std: bool = False, *, exposure: ArrayLike | None = None
    ) -> Any:
        """Return the posterior mean of the prediction, or one draw's with ``predict_with="draw"``.

        Under a deviance, it is the exponential of the mean score, times the exposure. A warning
        names the column at fault if that is far above every training response.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        return_std : bool, default=False
            Also return the sd of a new response, as ``BayesianRidge`` does. It includes the noise
            of the rows with a like prediction; under a robust risk, that of the good ones.
        exposure : float or array-like of shape (n_rows,), default=None
            As in `fit`. None is 1, which gives rates.

        Returns
        -------
        mean : ndarray of shape (n_rows,)
        std : ndarray of shape (n_rows,)
            Only with `return_std`.
        """
        Z, offset = self._read(X, exposure)
        scores = self._mean_score(Z, offset, self._predicting)
        warn_if_runaway(self, Z, scores, offset)
        mean = self._family.mean(scores)
        if not return_std:
            return mean
        return mean, self._noise.std(self._mean_score(Z, offset), self._spread(Z, X), offset)

    def predict_draws(self, X: Any, *, exposure: ArrayLike | None = None) -> Array:
        """Return each draw's prediction, of shape (n_draws, n_rows)."""
        scores = self._scores(*self._read(X, exposure), lambda scores: scores[:, 0])
        return self._family.mean(scores).T

    def predict_interval(
        self,
        X: Any,
        level: float = 0.9,
        kind: str = "prediction",
        *,
        exposure: ArrayLike | None = None,
    ) -> Array:
        """Return central intervals for new responses, or for the regression function.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        level : float in (0, 1), default=0.9
        kind : {"prediction", "mean"}, default="prediction"
            "prediction" joins the draws' spread with the noise of the training rows that have a
            like prediction, so it may be asymmetric. For counts its ends are whole numbers, and
            belong to it. "mean" gives the quantiles of the draws' predictions, whose width depends
            on γ.
        exposure : float or array-like of shape (n_rows,), default=None
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, 2)
        """
        (Z, offset), levels = self._read(X, exposure), tails(level)
        kind = check_choice("kind", kind, ("prediction", "mean"))
        warn_if_runaway(self, Z, scores := self._mean_score(Z, offset), offset)
        if kind == "mean":
            warn_if_misweighted(self._fit_.density.repeats)
            ends = self._scores(Z, offset, lambda s: np.quantile(s[:, 0], levels, axis=1).T)
            return self._family.mean(ends)
        return self._noise.interval(levels, scores, self._spread(Z, X), offset)

    def outlier_scores(self, X: Any, y: ArrayLike, *, exposure: ArrayLike | None = None) -> Array:
        """Return how far each response is from `predict`, in sd of the noise.

        Higher is more suspect; the robust start flags rows beyond about 5. A plain posterior is
        pulled toward its outliers and so hides them. Under a deviance, a score is the root of the
        row's deviance over the mean one, and a long tail can reach further.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        (X, offset), y = self._read(X, self._needed(exposure)), self._encode(y)
        check_consistent_length(X, y)
        return self._noise.distances(y, self._mean_score(X, offset), offset)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
    ) -> float:
        """Return the R² of `predict`, whatever the loss. A fit with `exposure` needs it here."""
        given = {} if self._needed(exposure) is None else {"exposure": exposure}
        return r2_score(y, self.predict(X, **given), sample_weight=sample_weight)  # type: ignore[arg-type]

    def log_posterior(
        self,
        coef: ArrayLike,
        intercept: ArrayLike,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
    ) -> Any:
        """Return -γR̂ + log π, for those who bring their own sampler or check this one.

        π is a normalised density in your units, so the exponential integrates to the evidence.

        Parameters
        ----------
        coef, intercept : array-like
            In the shapes of ``coef_`` and ``intercept_``, or with a leading axis of draws.
        X, y, sample_weight, exposure
            The training data, in the order given to `fit`. The estimator keeps none of it.

        Returns
        -------
        float, or ndarray of shape (n_draws,)
        """
        return self._log_posterior(coef, intercept, X, y, sample_weight, self._needed(exposure))

    def _needed(self, exposure: Any) -> Any:
        """Return the exposure that goes with given responses."""
        if exposure is None:
            check_needs_no_exposure(self)
        return exposure

    def _disagreement(self, X: Any) -> Disagreement:
        loss, y_scale = self._evidence().quantity, self.posterior_._scaling.y_scale
        assert isinstance(loss, CappedLoss)
        if traits(loss.plugin).log_link:
            raise ValueError(
                "X_unlabeled cannot be used with a deviance, which obeys no triangle inequality. "
                "target='predict' needs none, and is tightest with predict_with='draw'."
            )

        def shares(scores: Array) -> Array:
            gaps = y_scale * (scores[:, 0] - scores[:, 0].mean(axis=1, keepdims=True))
            return np.minimum(loss(gaps) / loss.cap, 1).mean(axis=1)

        X = self._matrix(X)
        return Disagreement(float(self._reduce(X, shares).mean()), X.shape[0])

"""What a linear regressor does with its draws."""

from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from skpacbayes._checks import check_choice
from skpacbayes._core.options import Disagreement
from skpacbayes._core.rows import Rows
from skpacbayes._estimators.inputs import numbers_by_row, responses, sample_weights
from skpacbayes._estimators.linear import LinearGibbs, check_side_given
from skpacbayes._estimators.reports import feature_names
from skpacbayes._estimators.sampled import tails
from skpacbayes._families.censored import CensoredNoise, censoring, concordance
from skpacbayes._features.cells import frame_or_array
from skpacbayes._features.table import Table
from skpacbayes._quantities.capped_loss import CappedLoss
from skpacbayes._traits import traits
from skpacbayes._types import Array, Matrix
from skpacbayes._warnings import warn
from skpacbayes.losses import _REGRESSION_LOSSES, Binomial, LogNormal, RegressionLoss, Weibull

_Self = TypeVar("_Self", bound="LinearRegressor")
# A mean lies below most of its own tail, so one this far above the largest response has no support.
_RUNAWAY = 3.0
_RATES = ContextVar("rates", default=False)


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
        censored: ArrayLike | None = None,
    ) -> _Self:
        """Form the posterior, and measure it for its certificates.

        If the fit fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), default=None
            Weights shape the posterior, in which whole numbers count as repeats. Under a deviance
            they are the exposures of a y that holds rates, or the trials behind shares. Their scale
            does not change intervals. Certificates stay about the unweighted risk, and a row of
            weight 0 is still certified.
        groups : array-like of shape (n_rows,), default=None
            A label for rows that may depend on each other, such as a patient's visits. Certificates
            are then about a new group, and the coefficients' intervals allow for the dependence.
        subgroups : array-like of shape (n_rows,), default=None
            A label such as a site or a sex, of at most 100 values. It does not change the fit,
            and lets ``certificate(subgroup=...)`` speak of that subgroup alone.
        exposure : float or array-like of shape (n_rows,), default=None
            With the loss "poisson", "gamma" or "tweedie": the time or the size over which each y
            is a total. It multiplies the row's mean, in the certified loss too.
        censored : array-like of shape (n_rows,), default=None
            True or 1 where the real y is at least the one given, as for a patient who is still
            alive, and -1 where it is at most that. It needs the loss "weibull" or "lognormal", or
            "squared_error", which is then Tobit regression. Predictions are of the real y.

        Returns
        -------
        self
        """
        labels = {"groups": groups, "subgroups": subgroups}
        return self._fit_or_stay(
            X, y, sample_weight, **labels, exposure=exposure, censored=censored
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        named = _REGRESSION_LOSSES.get(self.loss) if isinstance(self.loss, str) else None
        loss = named() if named else self.loss
        is_bounded = isinstance(loss, Binomial | LogNormal | Weibull)
        tags.target_tags.positive_only = is_bounded or traits(loss).log_link
        return tags

    def _learn_targets(self, y: Any) -> tuple[Array, Array, None]:
        y = responses(self, y)
        return y, y, None

    def _encode(self, y: Any) -> Array:
        return responses(self, y)

    def _read(self, X: Any, y: Any = None, **side: Any) -> Rows:
        """Return new rows in the space in which the model is linear. Without y, theirs is 0."""
        X, family = self._matrix(X), self._family
        if y is None:
            if (
                side.get("exposure") is None
                and "exposure" in self._side_inputs_
                and not _RATES.get()
            ):
                raise ValueError(
                    "This model was fitted with exposure, so it needs one to predict. Pass "
                    "exposure=, or exposure=1 for rates. scikit-learn's scorers cannot pass it: "
                    "use score or skpacbayes.metrics.robust_scorer."
                )
        else:
            check_side_given(self, side)
            check_consistent_length(X, y := self._encode(y))
        rows = Rows.of(X, np.zeros(X.shape[0]) if y is None else y, None, family)
        rows = replace(rows, side=family.read_side(side, len(rows)))
        if y is not None:
            family.check(rows)
        return rows

    def _scores(self, rows: Rows, reduce: Any, theta: Array | None = None) -> Array:
        """Reduce each row's first score over the draws, and return it in the user's units."""
        scaling, offset = self.posterior_._scaling, rows.offset
        scores = self._reduce(rows.X, lambda tile: reduce(tile[:, 0]), theta)
        scores = scaling.y_center + scaling.y_scale * scores
        return scores if offset is None else (scores.T + offset).T

    def _central_scores(self, rows: Rows) -> Array:
        return self._scores(rows, np.ravel, self._fit_.center)

    def _spread(self, X: Matrix, given: Any) -> Array:
        """Return the sd of each row's score. X is what `_read` made of the rows `given`."""
        theta = self._for_intervals().posterior_._theta
        spread = self._reduce(X, lambda scores: scores[:, 0].std(axis=1), theta)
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
        names the column at fault if that is far above every training response. Under "weibull"
        and "lognormal", it is the median time.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        return_std : bool, default=False
            Also return the sd of a new response, as ``BayesianRidge`` does. It includes the noise
            of rows like this one; under a robust risk, that of the good ones.
        exposure : float or array-like of shape (n_rows,), default=None
            As in `fit`, and required if that was given one. ``exposure=1`` gives rates.

        Returns
        -------
        mean : ndarray of shape (n_rows,)
        std : ndarray of shape (n_rows,)
            Only with `return_std`.
        """
        rows, draw = self._read(X, exposure=exposure), self._fit_.draw
        theta = self._fit_.center if draw is None else self.posterior_._theta[draw]
        _warn_if_runaway(self, rows, scores := self._scores(rows, np.ravel, theta))
        mean = self._family.mean(scores)
        if not return_std:
            return mean
        central = self._central_scores(rows)
        std = self._noise.at(rows.X).std(central, self._spread(rows.X, X), rows.offset)
        return mean, np.hypot(std, mean - self._family.mean(central))

    def predict_draws(self, X: Any, *, exposure: ArrayLike | None = None) -> Array:
        """Return each draw's prediction, of shape (n_draws, n_rows)."""
        scores = self._scores(self._read(X, exposure=exposure), np.asarray)
        return self._family.mean(scores).T

    def predict_interval(
        self,
        X: Any,
        level: float = 0.9,
        kind: str = "prediction",
        *,
        exposure: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Array:
        """Return central intervals for new responses, or for the regression function.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        level : float in (0, 1), default=0.9
        kind : {"prediction", "mean"}, default="prediction"
            "prediction" joins the fit's uncertainty with the noise of like training rows, so it may
            be asymmetric. For counts its ends are whole numbers, and belong to it. "mean" is for
            the regression function, and is made as `coef_interval` is.
        exposure : float or array-like of shape (n_rows,), default=None
            As in `predict`.
        sample_weight : float or array-like of shape (n_rows,), default=None
            If the weights in `fit` were precisions, such as 1/σ², or trials, those of the new rows.
            Without them, each is taken to be as noisy as a random training row.

        Returns
        -------
        ndarray of shape (n_rows, 2)
        """
        rows, levels = self._read(X, exposure=exposure), tails(level)
        kind = check_choice("kind", kind, ("prediction", "mean"))
        _warn_if_runaway(self, rows, scores := self._central_scores(rows))
        _warn_if_beyond_period(self.features_, X)
        if kind == "mean":
            theta = self._for_intervals(level).posterior_._theta
            ends = self._scores(rows, lambda each: np.quantile(each, levels, axis=1).T, theta)
            return self._family.mean(ends)
        noise = self._noise_at(rows.X, sample_weight)
        return noise.interval(levels, scores, self._spread(rows.X, X), rows.offset)

    def predict_survival(self, X: Any, times: ArrayLike) -> Array:
        """Return the chance that each row's real y exceeds each of the `times`.

        It needs the loss "weibull" or "lognormal", or a fit with ``censored``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        times : float or array-like of shape (n_times,)

        Returns
        -------
        ndarray of shape (n_rows, n_times)
        """
        rows, limits = self._read(X), numbers_by_row("times", np.atleast_1d(times)).ravel()
        if not isinstance(self._noise, CensoredNoise):
            raise ValueError("predict_survival needs loss='weibull' or 'lognormal', or censored=.")
        return self._noise.survival(limits, self._central_scores(rows), self._spread(rows.X, X))

    @property
    def scale_(self) -> float:
        """The scale of the noise, under a loss that allows for censoring."""
        check_is_fitted(self)
        if not isinstance(self._noise, CensoredNoise):
            raise AttributeError("scale_ needs loss='weibull' or 'lognormal', or censored=.")
        return self._noise.scale

    def outlier_scores(
        self,
        X: Any,
        y: ArrayLike,
        *,
        exposure: ArrayLike | None = None,
        censored: ArrayLike | None = None,
    ) -> Array:
        """Return how far each response is from `predict`, in sd of the noise.

        Higher is more suspect. After a robust fit it is the distance at which normal noise would be
        as suspect as the row's y or cells are. So a plainly right row scores near 0, and from a
        score of 5 a row is more likely wrong than right. A plain posterior is pulled toward its
        outliers and so hides them; under a deviance, its score is the root of the row's deviance
        over the mean one. A censored row scores high only if the model makes it unlikely to pass
        its limit.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        side = {"exposure": exposure, "censored": censored}
        if (scores := self._robust_scores(X, y, side)) is not None:
            return scores
        rows = self._read(X, y, **side)
        return self._family.distances(self._noise, rows, self._central_scores(rows))

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
        censored: ArrayLike | None = None,
    ) -> float:
        """Return the R² of `predict`, whatever the loss; or, given `censored`, its concordance.

        That is the share of the pairs of rows whose order is known that `predict` puts in that
        order, and is 0.5 for a guess. A fit with `exposure` or `censored` needs it here.

        A robust fit warns if rows that it doubts decide the score. To compare models on such rows,
        use `skpacbayes.metrics.robust_scorer`.
        """
        check_side_given(self, {"exposure": exposure, "censored": censored})
        given = {} if exposure is None else {"exposure": exposure}
        predictions, y = self.predict(X, **given), self._encode(y)  # type: ignore[arg-type]
        check_consistent_length(y, predictions)
        if censored is not None:
            sides, weights = censoring(censored, len(y)), sample_weights(sample_weight, y)
            return concordance(y, predictions, sides, weights)
        distances = np.zeros(len(y))
        if traits(self._risk()).robust:
            rows = replace(self._read(X, exposure=exposure), y=y)
            with np.errstate(all="ignore"):  # R² takes a y outside the family's range too
                distances = self._noise.distances(y, self._central_scores(rows), rows.offset)
        return self._r2(y, predictions, sample_weight, distances)

    def log_posterior(
        self,
        coef: ArrayLike,
        intercept: ArrayLike,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        exposure: ArrayLike | None = None,
        censored: ArrayLike | None = None,
    ) -> Any:
        """Return -γR̂ + log π, for those who bring their own sampler or check this one.

        π is a normalised density in your units, so the exponential integrates to the evidence.

        Parameters
        ----------
        coef, intercept : array-like
            In the shapes of ``coef_`` and ``intercept_``, or with a leading axis of draws.
        X, y, sample_weight, exposure, censored
            The training data, in the order given to `fit`. The estimator keeps none of it.

        Returns
        -------
        float, or ndarray of shape (n_draws,)
        """
        check_side_given(self, side := {"exposure": exposure, "censored": censored})
        return self._log_posterior(coef, intercept, X, y, sample_weight, **side)

    def _disagreement(self, X: Any) -> Disagreement:
        loss, y_scale = self._measurement().quantity, self.posterior_._scaling.y_scale
        assert isinstance(loss, CappedLoss)
        if not isinstance(loss.plugin, RegressionLoss):
            raise ValueError(
                "X_unlabeled cannot be used with a deviance, which obeys no triangle inequality. "
                "target='predict' needs none, and is tightest with predict_with='draw'."
            )

        def shares(scores: Array) -> Array:
            gaps = y_scale * (scores[:, 0] - scores[:, 0].mean(axis=1, keepdims=True))
            return np.minimum(loss(gaps) / loss.cap, 1).mean(axis=1)

        X = self._matrix(X)
        return Disagreement(float(self._reduce(X, shares).mean()), X.shape[0])


def predict_rates(estimator: Any, X: Any) -> Array:
    """Predict for one unit of exposure, through wrappers that could not pass ``exposure=1`` on."""
    token = _RATES.set(True)
    try:
        return estimator.predict(X)
    finally:
        _RATES.reset(token)


def _warn_if_beyond_period(table: Any, X: Any) -> None:
    if not isinstance(table, Table) or not table.periods:
        return
    for name, is_beyond in table._coded(frame_or_array(X)).beyond_period().items():
        if is_beyond.any():
            first, last, _ = table.periods[name]
            warn(
                f"In {is_beyond.sum()} of the {len(is_beyond)} rows, column {name!r} lies beyond "
                f"the training period, {first} to {last}. Their intervals assume that its trend "
                "and its noise go on unchanged, and may cover far less often than they claim."
            )


def _warn_if_runaway(estimator: Any, rows: Rows, scores: Array) -> None:
    """Warn of log means, `scores`, that are far above every training response."""
    if (top := estimator._fit_.highest_score) is None:
        return
    X, offset = rows.X, rows.offset
    excess = scores - (0.0 if offset is None else offset) - top
    if not (n_high := np.count_nonzero(excess > np.log(_RUNAWAY))):
        return
    worst = int(excess.argmax())
    row = sparse.csr_array(X[worst : worst + 1]).toarray()[0]
    coef = estimator.posterior_._scaling.slopes(estimator._fit_.center)[0]
    column = int(np.argmax(coef * (row - estimator.posterior_._scaling.x_center)))
    warn(
        f"The prediction for {n_high} of the {len(scores)} rows is over {_RUNAWAY:g} times the "
        f"highest rate in the training rows, and may be absurd. The worst is at position {worst}, "
        f"mostly because {feature_names(estimator)[column]!r} is {row[column]:.4g} there. A log "
        "link grows exponentially, so check that row. If the column has a long tail, fit on its "
        "logarithm."
    )

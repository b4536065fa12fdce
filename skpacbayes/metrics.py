"""Scorers for searches whose validation folds hold bad rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logit
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest

from skpacbayes._checks import check_choice, check_plugin
from skpacbayes._core.rows import Rows
from skpacbayes._estimators.inputs import known_labels, labels, responses, sample_weights
from skpacbayes._estimators.linear import check_side_given
from skpacbayes._estimators.parameters import check_regression_loss, check_risk
from skpacbayes._estimators.regressor import predict_rates
from skpacbayes._families.censored import Censored, flags
from skpacbayes._families.family import family_of
from skpacbayes._families.positive import exposures
from skpacbayes._families.shares import Shares
from skpacbayes._quantities.capped_loss import capped_loss
from skpacbayes._storage import Stored
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.losses import (
    _CLASSIFICATION_LOSSES,
    _REGRESSION_LOSSES,
    AbsoluteError,
    ClassificationLoss,
    LogLoss,
    Ordinal,
    RegressionLoss,
)
from skpacbayes.risks import _UNTUNED_CONTAMINATION

__all__ = ["robust_scorer"]

_LEAST_PROBABILITY = np.finfo(float).eps  # as in scikit-learn's log_loss
_LOG_SCALES = np.array([-12.0, 4.0])  # of the noise, about that of y itself


def robust_scorer(loss: Any, risk: Any = "trimmed_mean") -> Any:
    """Return a scikit-learn scorer: minus a robust estimate of the loss, so greater is better.

    It scores any regressor or classifier. For a classifier the risk is taken within each class,
    and the classes are weighted by their shares, so that a rare class is not trimmed away.
    Under a deviance the zeros and the positive responses are two such classes, and so are the
    censored rows and the others.

    Every candidate is scored by the same function. Huber's threshold is in units of a robust scale
    of the fold's y. A risk's "auto" settings prepare for 20% of bad rows, and an "auto" scale
    comes from the losses of a constant prediction.

    Parameters
    ----------
    loss : str or loss object
        "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie",
        "binomial", "weibull", "lognormal", "log_loss" or "ordinal" (both the log loss of
        `predict_proba`), "hinge" (from `decision_function`), "zero_one", or an object of
        `skpacbayes.losses`. "weibull", "lognormal", and "squared_error" given ``censored``, score
        the likelihood of the predicted medians, at the scale of noise that suits them best.
        Trimming ties all classifiers that err on less than the trimmed share under "zero_one", so
        prefer "log_loss". `TunedThresholdClassifierCV` scores labels, and takes only "zero_one".
    risk : str, Risk or callable, default="trimmed_mean"
        "mean", "median_of_means", "trimmed_mean", "catoni", "soft_truncation", an object of
        `skpacbayes.risks`, or a function from losses (n_draws, n_rows) to (n_draws,).

    Returns
    -------
    callable
        ``scorer(estimator, X, y, sample_weight=None, exposure=None, censored=None)`` returns a
        float. Under metadata routing, ``scorer.set_score_request(censored=True)`` asks for that
        input. `exposure` multiplies a regressor's predictions.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> X, y = np.zeros((5, 1)), [1.0, -1.0, 1.0, -1.0, 1000.0]
    >>> zero = DummyRegressor(strategy="constant", constant=0).fit(X, y)
    >>> robust_scorer("squared_error")(zero, X, y)
    -1.0
    """
    names = {**_REGRESSION_LOSSES, **_CLASSIFICATION_LOSSES}
    if isinstance(loss, str):
        loss = names[check_choice("loss", loss, tuple(names))]()
    if _takes_margins(loss):
        loss = LogLoss() if isinstance(loss, Ordinal) else loss
        loss = check_plugin("loss", loss, ClassificationLoss, names)
    else:
        loss = check_regression_loss(loss)
    # Its parameters are checked now, since a search turns a scorer's error into NaN.
    if not _takes_margins(loss):
        family_of(loss)
    if isinstance(loss, RegressionLoss | ClassificationLoss):
        loss(np.zeros(1))
    return _RobustScorer(loss, check_risk(risk))


class _RobustScorer(Stored):
    """Users pickle this inside their searches, so it must keep its name and module."""

    # TunedThresholdClassifierCV takes a scorer apart into these two and `_score_func`.
    _sign = 1

    @property
    def _kwargs(self) -> dict[str, Any]:
        return {}

    def __init__(self, loss: Any, risk: Any) -> None:
        self.loss, self.risk = loss, risk
        self.weight_request: bool | str | None = None
        self.exposure_request: bool | str | None = None
        self.censored_request: bool | str | None = None

    def set_score_request(
        self,
        *,
        sample_weight: bool | str | None = UNCHANGED,
        exposure: bool | str | None = UNCHANGED,
        censored: bool | str | None = UNCHANGED,
    ) -> "_RobustScorer":
        """Say whether metadata routing is to pass each of these, or under which name."""
        if sample_weight != UNCHANGED:
            self.weight_request = sample_weight
        if exposure != UNCHANGED:
            self.exposure_request = exposure
        if censored != UNCHANGED:
            self.censored_request = censored
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        if not _takes_margins(self.loss):
            request.score.add_request(param="exposure", alias=self.exposure_request)
            request.score.add_request(param="censored", alias=self.censored_request)
        return request

    _get_metadata_request = get_metadata_routing  # its name in scikit-learn 1.6's threshold tuner

    def _accept_sample_weight(self) -> bool:
        """scikit-learn asks this of each scorer in a dict of them, when routing is off."""
        return True

    def __repr__(self) -> str:
        return f"robust_scorer({self.loss!r}, risk={self.risk!r})"

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        censored: Any = None,
    ) -> float:
        is_regression = not _takes_margins(self.loss)
        if is_classifier(estimator) if is_regression else is_regressor(estimator):
            raise ValueError(
                f"{self.loss!r} scores {'regressors' if is_regression else 'classifiers'}, and "
                f"{type(estimator).__name__} is not one."
            )
        y = responses(estimator, y) if is_regression else labels(estimator, y)
        check_consistent_length(X, y)
        weights = sample_weights(sample_weight, y)
        check_side_given(estimator, side := {"exposure": exposure, "censored": censored})
        if exposure is not None and not is_regression:
            raise ValueError("exposure multiplies a regressor's predictions, not a classifier's.")
        if not is_regression:
            return self._by_class(_margins(self.loss, estimator, X, y), y, weights)
        family = family_of(self.loss._given(side))
        rows = Rows.of(X, y, weights, family)
        family.check(rows := replace(rows, side=family.read_side({"censored": censored}, len(y))))
        units = np.ones(len(y)) if exposure is None else exposures(exposure, len(y))
        predictions = units * responses(estimator, predict_rates(estimator, X))
        if traits(self.loss).log_link:
            reference = self.loss(y, units * (y.sum() or 0.5) / units.sum())
            return self._score(self.loss(y, predictions), reference, y > 0, weights)
        if isinstance(family, Censored):
            return self._profile_likelihood(family, family.link(predictions), rows)
        if isinstance(family, Shares):
            both = np.column_stack([predictions, np.full(len(y), y.mean())])
            losses, reference = family.discrepancies(family.link(both), rows).T
            return self._score(losses, reference, np.sign(y) + (y == 1), weights)
        scale = capped_loss(AbsoluteError(), None, y).clip / 2
        losses = self.loss(y - predictions, scale)
        return self._score(losses, self.loss(y - np.median(y), scale), np.zeros(len(y)), weights)

    def _profile_likelihood(self, family: Censored, first: Array, rows: Rows) -> float:
        """Return the robust mean log likelihood, up to a constant, at the best scale of noise."""
        constant, is_seen = np.full(len(rows), np.median(family.link(rows.y))), flags(rows) == 0
        share = np.average(is_seen, weights=rows.weights)

        def cost(log_scale: float) -> float:
            own, plain = (family.deviances(each, log_scale, rows) / 2 for each in (first, constant))
            return share * log_scale - self._score(own, plain, is_seen, rows.weights)

        usual = family.units(rows, center=True).extras[0]
        return -float(minimize_scalar(cost, bounds=usual + _LOG_SCALES, method="bounded").fun)

    def _score_func(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
        """Score the labels that one threshold gives."""
        if traits(self.loss).formula != "zero_one":
            raise ValueError(
                f"A threshold changes only the predicted labels, which {self.loss!r} does not "
                "score. Tune it with robust_scorer('zero_one', risk=...)."
            )
        y = column_or_1d(y_true)
        margins = np.where(column_or_1d(y_pred) == y, 1.0, -1.0)
        return self._by_class(margins, y, sample_weights(sample_weight, y))

    def _by_class(self, margins: Array, y: Array, weights: Array) -> float:
        _, strata, counts = np.unique(y, return_inverse=True, return_counts=True)
        # Against the classes' shares a rare class has large losses, and so a large scale.
        odds = logit(counts / (len(y) + 1)) * self.loss.probabilistic
        return self._score(self.loss(margins), self.loss(odds[strata]), strata, weights)

    def _score(self, losses: Array, reference: Array, strata: Array, weights: Array) -> float:
        total = 0.0
        for stratum in np.unique(strata[weights > 0]):
            rows = (strata == stratum) & (weights > 0)
            total += weights[rows].sum() * self._risk(losses[rows], reference[rows], weights[rows])
        return -float(total / weights.sum())

    def _risk(self, losses: Array, reference: Array, weights: Array) -> float:
        """Estimate the risk, with settings from the `reference` losses of a constant prediction."""
        risk, is_weighted = self.risk, np.ptp(weights) > 0
        risk._check(len(losses), is_weighted=is_weighted)
        if traits(risk).formula != "trimmed_mean":  # which would add a margin to the 20%
            ranks = np.argsort(np.argsort(-reference))
            risk = risk.tune(reference, ranks < int(_UNTUNED_CONTAMINATION * len(ranks)))
        return np.asarray(risk(losses[None], weights if is_weighted else None)).item()


def _takes_margins(loss: Any) -> bool:
    """Every classification loss says whether it is probabilistic, and no other loss does."""
    return hasattr(loss, "probabilistic")


def _margins(loss: ClassificationLoss, estimator: Any, X: Any, y: Array) -> Array:
    """Return how far each row's own class is ahead of its rivals."""
    if traits(loss).formula == "zero_one":
        return np.where(labels(estimator, estimator.predict(X)) == y, 1.0, -1.0)
    method = "predict_proba" if loss.probabilistic else "decision_function"
    if not hasattr(estimator, method):
        raise ValueError(f"{loss!r} needs {method}, which {type(estimator).__name__} lacks.")
    scores, classes = np.asarray(getattr(estimator, method)(X), dtype=float), estimator.classes_
    if loss.probabilistic:
        # A class that the training fold lacked has probability 0.
        own = np.sum(scores * (y[:, None] == classes), axis=1)
        return logit(own.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
    is_own = known_labels(classes, y)[:, None] == np.arange(len(classes))
    if scores.ndim == 1:
        return np.where(is_own[:, 1], scores, -scores)
    if scores.shape != is_own.shape:
        raise ValueError(f"{loss!r} needs one score for each class; got shape {scores.shape}.")
    return scores[is_own] - np.where(is_own, -np.inf, scores).max(axis=1)

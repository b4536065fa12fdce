"""What a comparison measures on each test fold, which is the same for all of its estimators."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score, root_mean_squared_error, zero_one_loss

from skpacbayes._checks import check_choice, check_number
from skpacbayes._estimators.parameters import check_regression_loss
from skpacbayes._estimators.regressor import predict_rates
from skpacbayes._quantities.catalogue import choose_metric
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.losses import Tweedie
from skpacbayes.metrics import robust_scorer
from skpacbayes.model_selection._unwrap import ours_in

_NAMES = {"auc": "AUC", "balanced_error": "balanced error", "brier": "Brier score"}


@dataclass(frozen=True)
class Scoring:
    """The plain and the robust score. Regressors are scored by a `deviance`, or else by squares."""

    names: tuple[str, str]
    classifies: bool = False
    deviance: Tweedie | None = None

    def __call__(self, model: Any, X: Any, y: Array, exposure: Array | None) -> tuple[float, float]:
        # Each use has its own X, since a step with copy=False writes to its input.
        def robust(loss: Any) -> float:
            return -robust_scorer(loss)(model, copy.deepcopy(X), y, exposure=exposure)

        predictions = _totals(model, copy.deepcopy(X), exposure)
        if self.classifies:
            error = float(zero_one_loss(y, predictions))
            return error, robust("log_loss") if hasattr(model, "predict_proba") else math.nan
        if self.deviance is None:
            error = float(root_mean_squared_error(y, predictions))
            return error, math.sqrt(robust("squared_error"))
        if predictions.min() <= 0:  # only a baseline can
            return math.nan, math.nan
        return float(self.deviance(y, predictions).mean()), robust(self.deviance)


def choose_scoring(estimators: Iterable[Any], classifies: bool) -> Scoring:
    """Score regressors by the deviance that all those of this package minimise, if there is one."""
    if classifies:
        return Scoring(("error rate", "trimmed log loss"), classifies=True)
    settings = [part.get_params(deep=False) for each in estimators for part in ours_in(each)]
    losses: list[Any] = [check_regression_loss(each["loss"]) for each in settings if "loss" in each]
    powers = {loss.power if traits(loss).log_link else None for loss in losses}
    if len(powers) != 1 or (power := powers.pop()) is None:
        return Scoring(("RMSE", "trimmed RMSE"))
    deviance = Tweedie(power)
    return Scoring((f"{deviance._name} deviance", "trimmed deviance"), deviance=deviance)


@dataclass(frozen=True)
class Question:
    """Keywords of `certify`."""

    delta: float
    target: str
    metric: str | None
    label: Any
    level: float | None

    def measure(self, model: Any, X: Any, y: Array, exposure: Array | None) -> float:
        """Return the metric of any fitted model on these rows, or NaN if it has none."""
        if self.metric is None:
            return math.nan
        if self.level is not None:
            errors = np.abs(y - _totals(model, X, exposure))
            return float(np.quantile(errors, self.level, method="inverted_cdf"))
        if self.metric == "auc":
            return _auc(model, X, y)
        if self.metric == "brier":
            return _brier(model, X, y)
        is_missed = model.predict(X) != y
        shown = [label for label in np.unique(y) if self.label is None or label == self.label]
        return float(np.mean([is_missed[y == label].mean() for label in shown] or math.nan))


def check_question(
    classes: list[Any], delta: Any, target: Any, metric: Any, label: Any, level: Any
) -> Question:
    """Raise before any fit if no estimator could answer. Regressors have no `classes`."""
    quantity = choose_metric(None, classes, metric, label, level)
    return Question(
        check_number("delta", delta, 0, 1),
        check_choice("target", target, ("draws", "predict")),
        metric,
        getattr(quantity, "label", None),
        getattr(quantity, "level", None),
    )


def metric_name(metric: str, label: Any, level: float | None) -> str:
    if level is not None:
        return f"{100 * level:.10g}% error quantile"
    return f"error in class {label!r}" if metric == "class_error" else _NAMES[metric]


def _totals(model: Any, X: Any, exposure: Array | None) -> Array:
    """Return the predictions, times any exposure."""
    predictions = np.ravel(predict_rates(model, X))
    return predictions if exposure is None else predictions * exposure


def _auc(model: Any, X: Any, y: Array) -> float:
    if len(np.unique(y)) < 2:
        return math.nan
    if hasattr(model, "decision_function"):
        return float(roc_auc_score(y, model.decision_function(X)))
    if hasattr(model, "predict_proba"):
        return float(roc_auc_score(y, model.predict_proba(X)[:, -1]))
    return math.nan


def _brier(model: Any, X: Any, y: Array) -> float:
    if not hasattr(model, "predict_proba"):
        return math.nan
    is_own = y[:, None] == model.classes_
    # A class that the training fold lacked has a probability of 0.
    totals = np.square(model.predict_proba(X) - is_own).sum(axis=1) + ~is_own.any(axis=1)
    return float(totals.mean() / (2 if len(model.classes_) == 2 else 1))

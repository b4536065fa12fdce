"""What a comparison measures on each test fold, which is the same for all of its estimators."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score, root_mean_squared_error, zero_one_loss

from skpacbayes._checks import check_choice, check_number
from skpacbayes._estimators.classifier import class_order
from skpacbayes._estimators.inputs import known_labels
from skpacbayes._estimators.parameters import check_regression_loss, is_ordinal
from skpacbayes._estimators.regressor import predict_rates
from skpacbayes._families.censored import concordance
from skpacbayes._quantities.catalogue import choose_metric
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.losses import SquaredError, Tweedie
from skpacbayes.metrics import robust_scorer
from skpacbayes.model_selection._unwrap import ours_in

_NAMES = {
    "auc": "AUC",
    "balanced_error": "balanced error",
    "brier": "Brier score",
    "steps": "mean steps off",
}


@dataclass(frozen=True)
class Scoring:
    """The plain and the robust score. Regressors are scored by a `likelihood`, or else by squares.

    Classifiers have the `order` of their classes, from the lowest up if they have one.
    """

    names: tuple[str, str]
    order: list[Any] = field(default_factory=list)
    likelihood: Any = None

    def __call__(self, model: Any, X: Any, y: Array, side: dict[str, Array]) -> tuple[float, float]:
        # Each use has its own X, since a step with copy=False writes to its input.
        def robust(loss: Any) -> float:
            return -robust_scorer(loss)(model, copy.deepcopy(X), y, **side)

        predictions = _totals(model, copy.deepcopy(X), side)
        if self.order:
            error = float(zero_one_loss(y, predictions))
            return error, robust("log_loss") if hasattr(model, "predict_proba") else math.nan
        if self.likelihood is None:
            error = float(root_mean_squared_error(y, predictions))
            return error, math.sqrt(robust("squared_error"))
        if "censored" in side:
            agreement = concordance(y, predictions, side["censored"], np.ones(len(y)))
            return 1 - agreement, robust(self.likelihood)
        if predictions.min() <= 0:  # only a baseline can
            return math.nan, math.nan
        return float(self.likelihood(y, predictions).mean()), robust(self.likelihood)


def regression_losses(estimators: Iterable[Any]) -> list[Any]:
    settings = [part.get_params(deep=False) for each in estimators for part in ours_in(each)]
    return [check_regression_loss(each["loss"]) for each in settings if "loss" in each]


def regression_scoring(estimators: Iterable[Any], *, is_censored: bool) -> Scoring:
    """Score by the deviance that all the regressors of this package minimise, if there is one."""
    losses = regression_losses(estimators)
    if is_censored:
        names = "share of misordered pairs", "trimmed negative log likelihood"
        return Scoring(names, likelihood=losses[0] if losses else SquaredError())
    powers = {loss.power if traits(loss).log_link else None for loss in losses}
    if len(powers) != 1 or (power := powers.pop()) is None:
        return Scoring(("RMSE", "trimmed RMSE"))
    deviance = Tweedie(power)
    return Scoring((f"{deviance._name} deviance", "trimmed deviance"), likelihood=deviance)


def class_scoring(estimators: Iterable[Any], y: Any, classes: Array) -> Scoring:
    """`y` is as the user gave it, with any order that its type has."""
    losses = [getattr(part, "loss", None) for each in estimators for part in ours_in(each)]
    order = class_order(next(filter(is_ordinal, losses), None), y, classes)
    names = "error rate", "trimmed log loss"
    return Scoring(names, (classes if order is None else classes[order]).tolist())


@dataclass(frozen=True)
class Question:
    """Keywords of `certify`."""

    delta: float
    target: str
    metric: str | None
    label: Any
    level: float | None

    def measure(
        self, model: Any, X: Any, y: Array, side: dict[str, Array], order: list[Any]
    ) -> float:
        """Return the metric of any fitted model on these rows, or NaN if it has none."""
        if self.metric is None:
            return math.nan
        if self.level is not None:
            errors = y - _totals(model, X, side)
            errors = np.abs(errors) * (errors * side.get("censored", 0) >= 0)
            return float(np.quantile(errors, self.level, method="inverted_cdf"))
        if self.metric == "auc":
            return _auc(model, X, y)
        if self.metric == "brier":
            return _brier(model, X, y)
        if self.metric == "steps":
            said, true = (known_labels(np.array(order), each) for each in (model.predict(X), y))
            return float(np.abs(said - true).mean())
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


def _totals(model: Any, X: Any, side: dict[str, Array]) -> Array:
    """Return the predictions, times any exposure."""
    predictions = np.ravel(predict_rates(model, X))
    return predictions * side["exposure"] if "exposure" in side else predictions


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

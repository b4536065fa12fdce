"""What a comparison asks of every fit, and the same metric measured on a test fold."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from skpacbayes._checks import check_choice, check_number
from skpacbayes._quantities.catalogue import choose_metric
from skpacbayes._types import Array
from skpacbayes.model_selection._yardstick import totals

_NAMES = {"auc": "AUC", "balanced_error": "balanced error", "brier": "Brier score"}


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
            errors = np.abs(y - totals(model, X, exposure))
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

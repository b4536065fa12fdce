"""The two test scores of a comparison, which are the same for all of its estimators."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import root_mean_squared_error, zero_one_loss
from sklearn.utils import _safe_indexing

from skpacbayes._estimators.parameters import check_regression_loss
from skpacbayes._types import Array
from skpacbayes.losses import Tweedie
from skpacbayes.metrics import robust_scorer
from skpacbayes.model_selection._dependence import ours_in


class Labels:
    names = ("error rate", "trimmed log loss")

    def __call__(
        self, model: Any, X: Any, y: Array, rows: Array, exposure: Array | None
    ) -> tuple[float, float]:
        # Each use takes the rows afresh, since a step with copy=False writes to its input.
        score = float(zero_one_loss(y[rows], model.predict(_safe_indexing(X, rows))))
        if not hasattr(model, "predict_proba"):
            return score, math.nan
        return score, -robust_scorer("log_loss")(model, _safe_indexing(X, rows), y[rows])


class Squares:
    names = ("RMSE", "trimmed RMSE")

    def __call__(
        self, model: Any, X: Any, y: Array, rows: Array, exposure: Array | None
    ) -> tuple[float, float]:
        score = root_mean_squared_error(y[rows], totals(model, _safe_indexing(X, rows), exposure))
        scorer = robust_scorer("squared_error")
        robust = -scorer(model, _safe_indexing(X, rows), y[rows], exposure=exposure)
        return float(score), math.sqrt(robust)


@dataclass(frozen=True)
class Deviances:
    """A baseline that predicts a mean of 0 or less has no deviance."""

    loss: Tweedie

    @property
    def names(self) -> tuple[str, str]:
        return f"{self.loss._name} deviance", "trimmed deviance"

    def __call__(
        self, model: Any, X: Any, y: Array, rows: Array, exposure: Array | None
    ) -> tuple[float, float]:
        means = totals(model, _safe_indexing(X, rows), exposure)
        if means.min() <= 0:
            return math.nan, math.nan
        scorer = robust_scorer(self.loss)
        robust = -scorer(model, _safe_indexing(X, rows), y[rows], exposure=exposure)
        return float(self.loss(y[rows], means).mean()), robust


Yardstick = Labels | Squares | Deviances


def regression_yardstick(estimators: Iterable[Any]) -> Squares | Deviances:
    """Return the deviance that all the estimators of this package minimise, if they share one."""
    settings = [part.get_params(deep=False) for each in estimators for part in ours_in(each)]
    losses = [check_regression_loss(each["loss"]) for each in settings if "loss" in each]
    powers = {loss.power if isinstance(loss, Tweedie) else None for loss in losses}
    if len(powers) != 1 or (power := powers.pop()) is None:
        return Squares()
    return Deviances(Tweedie(power))


def totals(model: Any, X: Any, exposure: Array | None) -> Array:
    """Return a regressor's predictions, times any exposure."""
    predictions = np.ravel(model.predict(X))
    return predictions if exposure is None else predictions * exposure

"""What a fit must measure for each metric, and the metric that a user's keywords name."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from skpacbayes._checks import check_number
from skpacbayes._core.measurement import Measurement, Terms
from skpacbayes._core.quantity import Quantity
from skpacbayes._core.rows import Rows
from skpacbayes._quantities.capped_loss import CappedLoss
from skpacbayes._quantities.class_losses import class_gauges
from skpacbayes._quantities.class_metrics import (
    AUC,
    BRIER_GAUGE,
    BalancedError,
    Brier,
    ClassError,
    describe_predictions,
    misranked_share,
)
from skpacbayes._quantities.error_quantile import ErrorQuantile, constant_errors, error_gauge
from skpacbayes._quantities.error_rate import ErrorRate, tandem_error
from skpacbayes._quantities.steps import Steps
from skpacbayes._types import Array

_STAKES = 1 - np.exp(-np.geomspace(0.01, 6, 48))
_CONFIDENCE_NATS = 3.2  # log(1/δ) at the default δ, with the stake's share of it
_NEEDS = {
    "auc": " AUC needs a linear classifier of two classes.",
    "steps": " Steps need loss='ordinal' and over two classes; with two, they are the error rate.",
}


def regressor_terms(loss: CappedLoss, anchor: Rows) -> Terms:
    """Return the terms of a regressor that predicts the mean of its draws."""
    measures = {"constant_losses": loss.constant_losses, "constant_errors": constant_errors}
    return Terms(loss, "mean", len(anchor) > 0, {"absolute_error": error_gauge(loss)}, measures)


def classifier_terms(error: ErrorRate, anchor: Rows, *, has_scores: bool) -> Terms:
    """Return the terms of a classifier whose draws give scores, or else vote."""
    gauges = class_gauges(anchor.n_classes, soft=error.soft, offset=error.offset)
    if error.soft and anchor.n_classes > 2:
        gauges["brier"] = BRIER_GAUGE
    measures: dict[str, Any] = {"predictions": partial(describe_predictions, soft=error.soft)}
    if not has_scores:
        measures["tandem"] = partial(tandem_error, error=error)
    elif anchor.n_classes == 2 and anchor.groups is None:
        measures["misranked"] = misranked_share
    predictor = "probabilities" if error.soft and has_scores else "vote"
    return Terms(error, predictor, len(anchor) > 0, gauges, measures)


def choose_metric(
    measurement: Measurement | None, classes: list[Any], metric: Any, label: Any, level: Any
) -> Quantity | None:
    """Return the quantity, or None for the default one. A regressor has no `classes`.

    Before a fit there is no `measurement`, and any metric that some model could answer is allowed.
    """
    names = ["class_error", "balanced_error", "brier"] if classes else ["error_quantile"]
    if len(classes) == 2 and (measurement is None or measurement.prior_masses is None):
        names.append("auc")
    if measurement is not None and "steps" in measurement.readings:
        names[names.index("brier")] = "steps"
    elif measurement is None and len(classes) > 2:
        names.append("steps")
    if metric is not None and not (isinstance(metric, str) and metric in names):
        why = _NEEDS.get(str(metric), "")
        raise ValueError(
            f"For this model, metric must be None or one of {names}; got {metric!r}.{why}"
        )
    if label is not None and metric != "class_error":
        raise ValueError("label is used only with a classifier's metric='class_error'.")
    if level is not None and metric != "error_quantile":
        raise ValueError("level is used only with a regressor's metric='error_quantile'.")
    if metric == "class_error":
        code = position_of("label", label, classes)
        return ClassError(code, classes[code])
    if metric == "error_quantile":
        return ErrorQuantile(float(check_number("level", 0.9 if level is None else level, 0, 1)))
    return next(
        (each for each in (BalancedError(), Brier(), AUC(), Steps()) if each.name == metric), None
    )


def position_of(name: str, value: Any, choices: list[Any]) -> int:
    for position, choice in enumerate(choices):
        with suppress(TypeError, ValueError):  # a value that cannot be compared is no match
            wanted = np.datetime64(value) if isinstance(choice, np.datetime64) else value
            if getattr(value, "ndim", 0) == 0 and choice == wanted:
                return position
    shown = [str(each) if isinstance(each, np.datetime64) else each for each in choices]
    raise ValueError(f"{name} must be one of {shown}; got {value!r}.")


def choose_stake(shares: Array, rows: Rows, n_certified: int, kl: float) -> float:
    """Return the best η for losses like `shares`, (n_rows, n_draws), of these anchor rows.

    Any value is valid for the betting bound, so long as it comes from the anchor rows alone.
    """
    losses = np.minimum(shares, 1.0)
    if rows.groups is not None:
        codes = np.unique(rows.groups, return_inverse=True)[1]
        sums = np.zeros((codes.max() + 1, losses.shape[1]))
        np.add.at(sums, codes, losses)
        losses = sums / np.bincount(codes)[:, None]
    # The anchor rows may flatter, and may all be 0, so one more unit has the largest loss.
    levels, counts = np.unique(np.ceil(256 * losses) / 256, return_counts=True)
    levels, counts = np.append(levels, 1.0), np.append(counts, losses.shape[1])
    growth = np.log1p(-_STAKES[:, None] * levels) @ counts / counts.sum()
    budget = (kl + _CONFIDENCE_NATS) / max(n_certified, 1)
    return float(_STAKES[np.argmin(-np.expm1(growth - budget) / _STAKES)])

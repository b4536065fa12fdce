"""The share of one class that is missed, and its mean over the classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skpacbayes._core.measurement import Draws, Measurement
from skpacbayes._core.options import Options
from skpacbayes._core.quantity import Claim, Quantity
from skpacbayes._core.rows import Rows
from skpacbayes._quantities.error_rate import class_losses
from skpacbayes._quantities.margins import class_probabilities
from skpacbayes._types import Array

# Enough for the baseline, which is only an estimate.
_ROWS, _DRAWS, _N_QUANTILES = 2048, 32, 401


@dataclass(frozen=True)
class ClassError(Quantity):
    """Given which rows are of the class, they are independent draws from its own distribution."""

    code: int
    label: Any

    @property
    def name(self) -> str:
        return "class_error"

    def claim(self, measurement: Measurement, options: Options) -> Claim:
        options.require_plain("metric='class_error'")
        options.refuse_bad_rows("One class's error")
        losses, said = class_losses(measurement, options), measurement.reading("predictions")
        if losses.n_classes == 2:
            second = float(np.mean(said > losses.threshold))
            said = np.array([1 - second, second])
        missed = losses.draws_missing(self.code)
        return Claim(
            value=losses.class_bound(self.code, options, options.budget),
            worst=1.0,
            empirical=missed.mean if missed.n else np.nan,
            n=missed.n,
            kl=measurement.kl,
            baseline=1 - float(said[self.code]),
            details={"metric": self.name, "label": self.label, **losses.details(options)},
        )


def describe_predictions(draws: Draws, rows: Rows, *, soft: bool) -> Array:
    """Return how often each class is predicted; with two, quantiles of the second's probability."""
    stride = 1 if draws.prior_masses is not None else max(1, len(draws.theta) // _DRAWS)
    scorer = draws.model.scorer(draws.theta[::stride], rows.take(rows.sample(_ROWS)))
    weights = draws.weights[::stride] / draws.weights[::stride].sum()
    means = class_probabilities(scorer.scores(slice(None)), soft=soft) @ weights
    if rows.n_classes > 2:
        return np.bincount(means.argmax(axis=1), minlength=rows.n_classes) / len(means)
    places = (np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES * len(means)
    return np.sort(means[:, 1])[places.astype(int)]


class BalancedError(Quantity):
    """The classes' bounds must hold together, so they share δ."""

    @property
    def name(self) -> str:
        return "balanced_error"

    def claim(self, measurement: Measurement, options: Options) -> Claim:
        options.require_plain("metric='balanced_error'")
        options.refuse_bad_rows("The balanced error")
        losses = class_losses(measurement, options)
        codes, delta = range(losses.n_classes), options.budget / losses.n_classes
        missed = [losses.draws_missing(code) for code in codes]
        return Claim(
            value=float(np.mean([losses.class_bound(code, options, delta) for code in codes])),
            worst=1.0,
            empirical=float(np.mean([each.mean if each.n else 1.0 for each in missed])),
            n=min(each.n for each in missed),
            kl=measurement.kl,
            baseline=1 - 1 / losses.n_classes,
            details={"metric": self.name, **losses.details(options)},
        )

"""The number of steps between a predicted class and the true one, when classes have an order."""

import numpy as np

from skpacbayes._core.measurement import Measurement
from skpacbayes._core.methods import histogram_bound
from skpacbayes._core.options import Options
from skpacbayes._core.quantity import Claim, Quantity
from skpacbayes._core.rows import Rows
from skpacbayes._core.tally import Gauge
from skpacbayes._types import Array

_SLOPE = 2.0  # of the hinge; a class costs nothing once it trails the true one by a half
_N_BINS = 1024


class Steps(Quantity):
    """The most probable class never falls as the score rises, so a draw's loss is quasi-convex."""

    @property
    def name(self) -> str:
        return "steps"

    def claim(self, measurement: Measurement, options: Options) -> Claim:
        options.require_plain("metric='steps'")
        tally = measurement.reading("steps")
        codes = np.arange(len(tally.counts))
        most = largest = float(codes[-1])
        own = histogram = tally.pooled(tally.bins / most)
        if options.is_averaged(measurement):
            hinges, largest = measurement.reading("hinged_steps"), (1 + _SLOPE) * most
            histogram = hinges.pooled(hinges.bins / _N_BINS)
        bound = largest * histogram_bound(histogram, measurement.kl, options, options.budget)
        return Claim(
            value=options.on_clean_rows(bound),
            worst=most,
            empirical=most * own.mean,
            n=own.n,
            kl=measurement.kl,
            baseline=float(np.min(np.abs(codes[:, None] - codes) @ tally.joint.sum(axis=1))),
            details={"metric": self.name},
        )


def _steps(scores: Array, rows: Rows) -> Array:
    return np.abs(scores.argmax(axis=1) - rows.y[:, None])


def _hinged_steps(scores: Array, rows: Rows) -> Array:
    """Bin the largest |k - y| (1 + slope (P(k or further from y) - P(y))) over the classes k.

    That is convex in the probabilities, and at least the steps of their most probable class. So
    by Jensen's inequality its mean over the draws covers `predict`. Each term is quasi-convex in
    the score, because a logistic kernel adds no changes of sign (Karlin 1968).
    """
    chances, hinges = np.exp(scores), np.zeros(scores[:, 0].shape)
    floor = 1 / _SLOPE - chances[np.arange(len(rows)), rows.y]
    for sign in (1, -1):
        tail = floor.copy()
        for code in range(rows.n_classes)[::sign][:-1]:
            tail += chances[:, code]
            np.maximum(hinges, tail * (sign * (rows.y - code)).clip(0)[:, None], out=hinges)
    hinges *= _N_BINS * _SLOPE / (1 + _SLOPE) / (rows.n_classes - 1)
    return np.fmin(np.ceil(hinges), _N_BINS)


def step_gauges(n_classes: int) -> dict[str, Gauge]:
    """Return what is tallied, from scores that are the logs of three or more probabilities."""
    return {"steps": Gauge(_steps, n_classes), "hinged_steps": Gauge(_hinged_steps, _N_BINS + 1)}

"""The Brier score: (p - y)² for two classes, and otherwise its sum over the classes."""

import numpy as np

from skpacbayes._core.measurement import Measurement
from skpacbayes._core.methods import histogram_bound
from skpacbayes._core.options import Options
from skpacbayes._core.quantity import Claim, Quantity
from skpacbayes._core.rows import Rows
from skpacbayes._core.tally import Gauge
from skpacbayes._quantities.error_rate import class_losses
from skpacbayes._quantities.margins import soft_max
from skpacbayes._types import Array

_STEPS = 512  # of the root of the score over its largest value, which is rounded up


class Brier(Quantity):
    """It is convex in the probabilities, so the draws' bound covers their mean as well."""

    @property
    def name(self) -> str:
        return "brier"

    def claim(self, measurement: Measurement, options: Options) -> Claim:
        options.require_plain("metric='brier'")
        losses = class_losses(measurement, options)
        largest = 1.0 if losses.n_classes == 2 else 2.0
        if losses.soft and losses.n_classes > 2:
            tally = measurement.reading("brier")
            roots = np.minimum((tally.bins + 1) / _STEPS, 1)
        else:
            tally, roots = losses.soft_errors()
        histogram, shares = tally.pooled(np.square(roots)), tally.joint.sum(axis=1)
        bound = histogram_bound(histogram, measurement.kl, options, options.budget)
        return Claim(
            value=largest * options.on_clean_rows(bound),
            worst=largest,
            empirical=largest * histogram.mean,
            n=histogram.n,
            kl=measurement.kl,
            baseline=largest / 2 * float(1 - shares @ shares),
            details={"metric": self.name},
        )


def _bins(scores: Array, rows: Rows) -> Array:
    gaps = soft_max(scores.copy())[1]
    gaps[np.arange(len(rows)), rows.y] -= 1
    return (_STEPS * np.sqrt(np.einsum("ijk,ijk->ik", gaps, gaps) / 2)).astype(np.intp)


BRIER_GAUGE = Gauge(_bins, _STEPS + 1)  # for probabilities of more than two classes

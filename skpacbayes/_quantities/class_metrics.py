"""A classifier's other metrics: one class's error, the balanced error, AUC and Brier's score."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from skpacbayes._core.measurement import Draws, Measurement
from skpacbayes._core.methods import histogram_bound, mean_bound
from skpacbayes._core.options import Options
from skpacbayes._core.quantity import Claim, Quantity
from skpacbayes._core.rows import Rows
from skpacbayes._core.tally import Gauge
from skpacbayes._quantities.error_rate import class_losses
from skpacbayes._quantities.margins import class_probabilities, soft_max
from skpacbayes._threads import slices
from skpacbayes._types import Array

# Enough for the baseline, which is only an estimate.
_ROWS, _DRAWS, _N_QUANTILES = 2048, 32, 401
# More matchings steady the estimate, and do not change the bound's form.
_COMPARISONS, _MOST_MATCHINGS = 2**21, 256
_STEPS = 512  # of the root of the score over its largest value, which is rounded up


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


class AUC(Quantity):
    """The chance that a row of the second class scores above one of the first. A tie counts half.

    Given the labels, a matching of each row of the smaller class with its own row of the larger
    gives independent pairs. By Jensen's inequality, the mean over several such matchings obeys
    any bound that needs only a mean.
    """

    @property
    def name(self) -> str:
        return "auc"

    def claim(self, measurement: Measurement, options: Options) -> Claim:
        options.require_plain("metric='auc'")
        options.refuse_bad_rows("AUC")
        if measurement.has_groups:
            raise ValueError(
                "metric='auc' needs independent rows, and this fit has groups. Use "
                "'balanced_error', 'class_error' or 'brier'."
            )
        if options.is_averaged(measurement):
            raise ValueError(
                "The AUC of the draws says nothing about that of their mean probabilities. For "
                "target='predict', fit with predict_with='draw'."
            )
        n = int(class_losses(measurement, options).tally.counts.min())
        misranked = measurement.reading("misranked")
        bound = mean_bound(misranked, n, measurement.kl, options, options.budget)
        details = {"metric": self.name, "method": options.method.replace("betting", "kl")}
        return Claim(1 - bound, 0.0, 1 - misranked, n, measurement.kl, 0.5, details)


def misranked_share(draws: Draws, rows: Rows) -> float:
    """Return the mean of 1 - AUC over equally weighted draws, on matchings that ignore X."""
    few, many = sorted((np.flatnonzero(rows.y == code) for code in (0, 1)), key=len)
    if not len(few):
        return np.nan
    n_matchings = int(np.clip(_COMPARISONS // (len(few) * len(draws.theta)), 1, _MOST_MATCHINGS))
    n_runs = min(len(many) // len(few), n_matchings)
    n_shifts = n_matchings // n_runs
    own, other = (draws.model.scorer(draws.theta, rows.take(each)) for each in (few, many))
    below = 0
    # A row with several readings takes the least favourable score.
    ends = (np.minimum, np.maximum) if rows.y[few[0]] == 1 else (np.maximum, np.minimum)
    for part in slices(len(few), own.tile_rows):
        scores = reduce(ends[0], own.readings(part))
        for start in len(few) * np.arange(n_runs):
            rivals = reduce(ends[1], other.readings(slice(start + part.start, start + part.stop)))
            for shift in range(n_shifts):
                rolled = np.roll(rivals, shift, axis=0) if shift else rivals
                below += int(np.count_nonzero(scores < rolled) + np.count_nonzero(scores <= rolled))
    share = below / (2 * len(few) * n_runs * n_shifts * len(draws.theta))
    return share if rows.y[few[0]] == 1 else 1 - share


class Brier(Quantity):
    """(p - y)² for two classes, and otherwise its sum over the classes.

    It is convex in the probabilities, so the draws' bound covers their mean as well.
    """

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

"""The share of rows that a classifier gets wrong, and what leads from the draws' to `predict`'s."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from skpacbayes import bounds
from skpacbayes._core.measurement import Draws, Measurement
from skpacbayes._core.methods import capped_bound, histogram_bound, mean_bound, unclipped_bound
from skpacbayes._core.options import Options
from skpacbayes._core.quantity import Claim, MeanLoss
from skpacbayes._core.rows import Rows
from skpacbayes._quantities.class_losses import ClassLosses
from skpacbayes._quantities.margins import margins
from skpacbayes._storage import stored
from skpacbayes._threads import slices
from skpacbayes._types import Array


@stored("error_rate")
@dataclass(frozen=True)
class ErrorRate(MeanLoss):
    """A tie counts as an error.

    A `soft` draw gives probabilities, and says the second of two classes above `threshold`. Any
    other casts a vote, and the threshold is on the share of the votes.
    """

    clip: None = None
    soft: bool = False
    threshold: float = 0.5

    @property
    def name(self) -> str:
        return "zero_one"

    @property
    def offset(self) -> float:
        """The score above which a draw says the second class."""
        return float(logit(self.threshold)) if self.soft else 0.0

    def losses(self, scores: Array, rows: Rows) -> Array:
        if scores.shape[1] > 1:
            return margins(scores, rows.y, soft=False) <= 0
        is_second = (rows.y == 1)[:, None]
        cuts = np.where(is_second, self.offset, np.nextafter(self.offset, -np.inf))
        return (scores[:, 0] > cuts) ^ is_second

    def claim(self, measurement: Measurement, options: Options) -> Claim:
        losses = class_losses(measurement, options)
        # A wrapper cuts the mean probabilities, and so undoes a majority even at its own threshold.
        is_recut = self.soft and measurement.predictor == "vote" and not losses.is_majority
        if losses.threshold != self.threshold or is_recut:
            options.require_plain("A threshold that was set after the fit")
        empirical = float(measurement.weights @ measurement.losses.means)
        if self.soft and losses.threshold != self.threshold:
            tally, levels = losses.misses()
            empirical = tally.pooled(levels).mean
        is_vote = options.is_averaged(measurement) or options.method == "tandem"
        route = self._averaged if is_vote else self._of_draws
        value = options.on_clean_rows(route(losses, options, options.budget))
        baseline = None
        if {"error", "margin"} & measurement.readings.keys():
            baseline = 1 - float(losses.tally.joint.sum(axis=1).max())
        n, details = measurement.losses.n, losses.details(options)
        return Claim(value, 1.0, empirical, n, measurement.kl, baseline, details)

    def _of_draws(self, losses: ClassLosses, options: Options, delta: float) -> float:
        measurement = losses.measurement
        if self.soft and losses.threshold != self.threshold:
            tally, levels = losses.misses()
            return histogram_bound(tally.pooled(levels), measurement.kl, options, delta)
        return (capped_bound if options.is_bounded else unclipped_bound)(
            measurement, options, delta
        )

    def _averaged(self, losses: ClassLosses, options: Options, delta: float) -> float:
        """An average errs only where the draws give the true class at most 1 - `least`."""
        measurement, soft = losses.measurement, self.soft and not losses.is_majority
        least = 0.5 if losses.is_majority else min(losses.threshold, 1 - losses.threshold)
        if options.method == "tandem":
            both = measurement.reading("tandem")
            at_half = mean_bound(both, measurement.losses.n, measurement.kl, options, delta)
            return at_half * (0.5 / least) ** 2
        if (fresh := options.disagreement) is None:
            route = _mean_soft_error if soft else self._of_draws
            return route(losses, options, delta) / least
        draws = min(self._of_draws(losses, options, delta / 2), 1.0)
        rest = delta / 4 if soft else delta / 2
        value = bounds.disagreement_bound(bound=draws, empirical=fresh.share, n=fresh.n, delta=rest)
        return min(value, (_mean_soft_error(losses, options, rest) if soft else draws) / least)


def pick_classes(probabilities: Array, threshold: float) -> Array:
    """Return the codes that `predict` says."""
    if probabilities.shape[1] > 2:
        return probabilities.argmax(axis=1)
    return (probabilities[:, 1] > threshold).astype(int)


def class_losses(measurement: Measurement, options: Options) -> ClassLosses:
    error = measurement.quantity
    assert isinstance(error, ErrorRate)
    is_majority = error.soft and measurement.predictor == "vote" and options.threshold is None
    threshold = options.threshold or error.threshold
    return ClassLosses(measurement, error.soft, error.offset, threshold, is_majority)


def _mean_soft_error(losses: ClassLosses, options: Options, delta: float) -> float:
    """Bound 1 - p(y | x), weighed down in proportion for a class that is harder to miss."""
    measurement = losses.measurement
    if not options.is_bounded:
        options.require_plain("target='predict' on mean probabilities")
    if (mean := measurement.readings.get("mean_soft_error")) is not None:
        return mean_bound(mean, measurement.losses.n, measurement.kl, options, delta)
    (tally, levels), least = losses.soft_errors(), losses.least_soft_errors()[:, None]
    return histogram_bound(
        tally.pooled(levels * (least.min() / least)), measurement.kl, options, delta
    )


def tandem_error(draws: Draws, rows: Rows, *, error: ErrorRate) -> float:
    """Return the chance that two independent draws both err on a row."""
    scorer, shares, total = draws.model.scorer(draws.theta, rows), rows.unit_shares(), 0.0
    for part in slices(len(rows), scorer.tile_rows):
        wrong = error.losses(scorer.scores(part), rows.take(part)) @ draws.weights
        total += shares[part] @ np.square(wrong).clip(max=1)
    return float(total / rows.n_units)

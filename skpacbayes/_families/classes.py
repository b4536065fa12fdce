"""Class labels, held as codes. Two classes have one score, and more have one each."""

import math
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import expit

from skpacbayes._core.measurement import Terms
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import AnchorFit, Family, Units, WorkingLoss, family_of
from skpacbayes._families.smoothing import smoothed, smoothed_log_loss, smoothed_ramp
from skpacbayes._quantities.catalogue import classifier_terms
from skpacbayes._quantities.error_rate import ErrorRate
from skpacbayes._quantities.margins import margins, soft_max, split_scores
from skpacbayes._types import Array
from skpacbayes.losses import ClassificationLoss, LogLoss

_SUREST = 15.0  # log odds
_MOST_CLASSES = 10  # the largest ones speak for the rest in the evidence
_SMOOTH_STEP = 0.01  # of a difference, for a loss that is smooth by itself


class Classes(Family):
    argument, first_loss = "margin", LogLoss()
    right_law = "label"

    def __init__(self, n_classes: int, plugin: Any = first_loss) -> None:
        self.n_classes, self.n_outputs = n_classes, n_classes if n_classes > 2 else 1
        self.plugin = plugin

    def arguments(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        return margins(scores, y, soft=loss.probabilistic)

    def derivatives(
        self, loss: WorkingLoss, scores: Array, y: Array, spread: Array | None
    ) -> tuple[Array, Array, Array]:
        spread = np.full(len(y), _SMOOTH_STEP) if spread is None else spread
        if self.n_outputs == 1:
            signs = 2.0 * y - 1
            values, slopes, curvatures = _smoothed(loss, signs * scores[:, 0, 0], spread)
            return values, (signs * slopes)[:, None], curvatures[:, None, None]
        moments, shares, bandwidth = _against_rivals(loss, scores, y, spread)
        moments /= scores.shape[2]
        # The margin's gradient in the scores is 1 for the label, and minus the rivals' shares.
        bends, switching = np.maximum(moments[2], 0), np.maximum(-moments[1], 0) / bandwidth
        own, classes = (np.arange(len(y)), y), np.arange(self.n_classes)
        slopes, links = np.moveaxis(-shares @ np.dstack([moments[1], bends]), 2, 0)
        slopes[own] = moments[1].sum(axis=1)
        hessians = (shares * (bends - switching)[:, None]) @ shares.transpose(0, 2, 1)
        hessians[own] = hessians[own[0], :, y] = links
        hessians[:, classes, classes] -= hessians.sum(axis=2)  # a common shift changes nothing
        return moments[0].sum(axis=1), slopes, hessians

    def smoothed_losses(
        self, loss: WorkingLoss, scores: Array, y: Array, spread: Array | None
    ) -> Array:
        if self.n_outputs == 1 or spread is None:
            return super().smoothed_losses(loss, scores, y, spread)
        return _against_rivals(loss, scores, y, spread)[0][0].mean(axis=1)

    def linearised(self, rows: Rows, units: Units, scores: Array) -> tuple[Array, Array]:
        """Each of several classes is taken against the rest."""
        labels = rows.y[:, None] == np.arange(self.n_classes)[-self.n_outputs :]
        chances = expit(scores.clip(-_SUREST, _SUREST))
        weights = chances * (1 - chances)
        return scores + (labels - chances) / weights, weights

    def floored_losses(self, loss: WorkingLoss, scores: Array, y: Array) -> Array:
        return loss(self.arguments(loss, scores, y).clip(max=0))

    def contrasts(self, rows: Rows, most: int) -> list[tuple[Rows, float]]:
        """Given that a row is of one of two classes, a softmax is a logistic regression on the
        difference of their coefficients. So the curvature of all classes at once is never needed.
        """
        totals = np.bincount(rows.y, rows.weights)
        codes = np.argsort(-totals, kind="stable")[: min(np.count_nonzero(totals), _MOST_CLASSES)]
        members = [np.flatnonzero(rows.y == code) for code in np.sort(codes)]
        members, pairs = [each[rows.take(each).sample(most)] for each in members], []
        for two in combinations(members, 2):
            y = np.repeat([0, 1], list(map(len, two)))
            pair = replace(rows.take(np.concatenate(two)), y=y, family=Classes(2))
            odds = np.bincount(y, pair.weights) + 0.5
            pairs.append((pair, math.log(odds[1] / odds[0])))
        return pairs

    def noise(self, rows: Rows, scores: Array, dof: float, unit: float) -> None:
        return None

    def terms(
        self, anchor: Rows, fit: AnchorFit | None, clip: float | None, threshold: float
    ) -> Terms:
        error = ErrorRate(soft=self.plugin.probabilistic, threshold=threshold)
        return classifier_terms(error, anchor, has_scores=True)


family_of.register(ClassificationLoss, lambda loss, n_classes: Classes(n_classes, loss))


def _smoothed(loss: WorkingLoss, t: Array, spread: Array) -> Array:
    if loss.traits.formula == "log_loss":
        return smoothed_log_loss(t, spread)
    if loss.traits.formula == "hinge":
        return smoothed_ramp(t - 1, spread)
    return smoothed(lambda nodes: loss(nodes.T).T, t, spread)


def _against_rivals(
    loss: WorkingLoss, scores: Array, y: Array, spread: Array
) -> tuple[Array, Array, float]:
    """Return central differences of the loss in the margin, the rivals' shares, and a bandwidth.

    The bandwidth softens the hard maximum over the rivals, and the loss's kinks.
    """
    bandwidth = 1.0 if loss.probabilistic else float(spread[0])
    own = split_scores(scores, y)
    rival, shares = soft_max(scores, bandwidth)
    step = _SMOOTH_STEP if loss.probabilistic else bandwidth
    low, middle, high = (loss(own - rival + shift) for shift in (-step, 0.0, step))
    slope, curvature = (high - low) / (2 * step), (high + low - 2 * middle) / step**2
    return np.stack([(low + high + middle) / 3, slope, curvature]), shares, bandwidth

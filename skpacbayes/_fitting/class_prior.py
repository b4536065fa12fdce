"""The scale of a classifier's prior: the one with the largest evidence under the log loss.

Given that a row belongs to one of two classes, a softmax is a logistic regression on the difference
of their coefficients. So the evidence is pooled over pairs of classes, which never needs the
curvature of all classes at once.
"""

import math
from itertools import combinations

import numpy as np
from scipy.special import expit

from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.placed_prior import adapted_prior, excess_of_columns
from skpacbayes._models.linear.scaling import Scaling
from skpacbayes._types import Array

# The evidence can have two modes, and columns such as a year and its square need the far end.
_LOG_SCALES = np.linspace(-3, 4, 71) * math.log(10)
# A scale below 1 is charged its logarithm, as in a regression: the evidence alone would shrink one
# or two weak coefficients to exactly 0, and their intervals with them.
_CHARGE = np.minimum(_LOG_SCALES, 0) - 1e-3 * np.abs(_LOG_SCALES)
# Separable classes ask for ever steeper fits. The search ends where the scores' sd reaches this
# many log odds, and most probabilities are near 0 or 1 already. The scale is then at least 1.
_STEEPEST = 7.0
# Grid points that the scale may fall by in one step. Expanded around a steep fit, the loss looks
# flat, and a much smaller scale would seem to cost nothing.
_MOST_FALL = 1
_MOST_CLASSES = 10  # the largest ones speak for the rest
_SAMPLE, _SAMPLE_PER_COLUMN = 2**14, 20  # rows of one class that are enough to show the scale
_MOST_STEPS, _MOST_HALVINGS = 15, 20
_SETTLED = 0.05  # the relative length of a step that changes the scale too little to matter


def classifier_prior_scale(rows: Rows, scaling: Scaling, top: float = math.inf) -> float:
    """Alternate Newton steps with a search of the scales up to `top`, at that step's curvature.

    With far more columns than rows, a small scale would leave the classes to the intercept.
    """
    totals = np.bincount(rows.y, rows.weights)
    classes = np.argsort(-totals, kind="stable")[: min(np.count_nonzero(totals), _MOST_CLASSES)]
    if len(classes) < 2 or scaling.constant.all():
        return 1.0
    members = [np.flatnonzero(rows.y == label) for label in classes]
    most = max(_SAMPLE, _SAMPLE_PER_COLUMN * scaling.width)
    members = [each[rows.take(each).sample(most)] for each in members]
    pairs = [_Pair(rows.take(np.concatenate(two)), scaling) for two in combinations(members, 2)]
    best, end = 0, np.searchsorted(_LOG_SCALES, math.log(top), "right")
    for _ in range(_MOST_STEPS):
        # The pairs of k classes hold only k - 1 independent contrasts.
        evidence = sum(pair.evidence() for pair in pairs) * 2 / len(classes)
        lowest = max(best - _MOST_FALL, 0)
        best = lowest + int(np.argmax((evidence + _CHARGE)[lowest:end]))
        moves, lengths, steepness = np.transpose([pair.step(best) for pair in pairs])
        if steepness.min() > _STEEPEST:
            return max(math.exp(_LOG_SCALES[best]), 1.0)
        if moves.sum() <= _SETTLED**2 * lengths.sum():
            break
    return max(math.exp(_LOG_SCALES[best]), excess_of_columns(len(rows), scaling))


class _Pair:
    """The logistic regression of two classes, on its way to the mode."""

    def __init__(self, rows: Rows, scaling: Scaling) -> None:
        self._design, self._weights = make_design(rows, scaling), rows.weights
        self._signs = np.where(rows.y == rows.y[0], 1.0, -1.0)
        self._has_intercept = scaling.fit_intercept
        n_vectors = min(scaling.n_outputs, 2)  # whose difference this regression fits
        self._precisions = np.exp(-2 * _LOG_SCALES)[:, None] / n_vectors
        self._intercept_precision = 1 / (n_vectors * adapted_prior(scaling, 1.0).variances[-1])
        self._reduced = _row_space(self._design.dense(), scaling) if self._design.is_wide else None
        self._theta = np.zeros(scaling.width if self._reduced is None else self._reduced.shape[1])
        if self._has_intercept:
            odds = np.bincount(self._signs > 0, self._weights) + 0.5
            self._theta[-1] = math.log(odds[1] / odds[0])
        self._margins = self._signs * self._theta[-1]
        self._damping: Array | float = 1.0

    def evidence(self) -> Array:
        """Return the log evidence of each scale, with the loss expanded around the present fit."""
        wrong = expit(-self._damping * self._margins)
        curvatures = self._damping * self._weights * wrong * (1 - wrong)
        pulls = self._signs * (self._weights * wrong + curvatures * self._margins)
        if self._reduced is None:
            gram, cross = self._design.full_gram(curvatures), self._design.pull_back(pulls[:, None])
        else:
            gram, cross = (self._reduced.T * curvatures) @ self._reduced, pulls @ self._reduced
        if self._has_intercept:  # it is integrated out
            precision = gram[-1, -1] + self._intercept_precision
            link, level = gram[-1, :-1] / precision, cross[-1] / precision
            gram, cross = (
                gram[:-1, :-1] - np.outer(link, gram[-1, :-1]),
                cross[:-1] - link * cross[-1],
            )
        sizes, directions = np.linalg.eigh(gram)
        sizes, cross = sizes.clip(0), cross @ directions
        means = cross / (sizes + self._precisions)
        self._modes, self._sizes, self._axes = means @ directions.T, sizes, directions
        if self._has_intercept:
            self._modes = np.column_stack([self._modes, level - self._modes @ link])
            self._axes = np.vstack([directions, -link @ directions])
        return 0.5 * (means @ cross - np.log1p(sizes / self._precisions).sum(axis=1))

    def step(self, choice: int) -> tuple[float, float, float]:
        """Move toward the mode under one of the scales.

        Return the squared lengths of the full step and of the coefficients, and the scores' sd.
        """
        precisions = np.full(len(self._theta), self._precisions[choice, 0])
        n_slopes = len(precisions) - self._has_intercept
        precisions[n_slopes:] = self._intercept_precision

        def cost(theta: Array, margins: Array) -> float:
            tails = np.log1p(np.exp(-self._damping * np.abs(margins))) / self._damping
            losses = tails - np.minimum(margins, 0)
            return float(self._weights @ losses + 0.5 * precisions @ np.square(theta))

        theta = self._modes[choice]
        root = self._axes / np.sqrt(self._sizes + self._precisions[choice])
        scores, variances = self._spread(theta, root)
        margins, height = self._signs * scores, cost(self._theta, self._margins)
        move = np.square(theta - self._theta)[:n_slopes].sum()
        for _ in range(_MOST_HALVINGS):
            if cost(theta, margins) <= height:
                break
            theta, margins = (theta + self._theta) / 2, (margins + self._margins) / 2
        self._theta, self._margins = theta, margins
        # A score's uncertainty flattens its logistic curve by about this factor (MacKay 1992).
        # It is followed half way, since more uncertainty means more curvature, and so less of it.
        self._damping = np.sqrt(self._damping * (1 + math.pi / 8 * variances) ** -0.5)
        scores, shares = self._signs * margins, self._weights / self._weights.sum()
        steepness = math.sqrt(shares @ np.square(scores - shares @ scores))
        return move, np.square(theta[:n_slopes]).sum(), steepness

    def _spread(self, theta: Array, root: Array) -> Array:
        """Return the mean and the variance of each row's score, (2, n_rows)."""
        design, columns, pieces = self._design, np.column_stack([theta, root]), []
        for part in design.parts(len(theta)):
            tile = (
                design.dot(columns, part)
                if self._reduced is None
                else self._reduced[part] @ columns
            )
            pieces.append([tile[:, 0].copy(), np.einsum("ij,ij->i", tile[:, 1:], tile[:, 1:])])
        return np.hstack(pieces)


def _row_space(Z: Array, scaling: Scaling) -> Array:
    """Rotate the columns of a wide Z into as many as it has rows, and keep the intercept's."""
    columns, ones = np.hsplit(Z, [len(scaling.x_scale)])
    sizes, directions = np.linalg.eigh(columns @ columns.T)
    return np.hstack([directions * np.sqrt(sizes.clip(0)), ones])

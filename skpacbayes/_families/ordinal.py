"""Ordered classes: P(y ≤ k) is the logistic function of the k-th cut-point less the score.

The middle cut-point is 0, and the intercept stands for it. The extra parameters are the logarithms
of the gaps between neighbouring cut-points, so every draw has them in order.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from skpacbayes._core.measurement import Terms
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import AnchorFit, Units, family_of
from skpacbayes._families.likelihood import Likelihood
from skpacbayes._quantities.catalogue import classifier_terms
from skpacbayes._quantities.error_rate import ErrorRate
from skpacbayes._quantities.steps import step_gauges
from skpacbayes._types import Array
from skpacbayes.losses import LogLoss, Ordinal

_LOG_GAPS = (-40.0, 10.0)  # beyond these, a class is impossible or certain to all digits
_log_loss = LogLoss()  # minus the log of the logistic function


@family_of.register(Ordinal)
class OrderedClasses(Likelihood):
    """The proportional odds model (McCullagh 1980)."""

    is_ordered, right_law, ratio_name = True, "label", "odds ratio"
    most_spread = 1.0  # beyond this a score is uncertain with the cut-points, and not against them

    def __init__(self, plugin: Any, n_classes: int = 0) -> None:
        super().__init__(plugin, n_classes)
        self.extra_names = tuple(f"log gap {k}" for k in range(1, n_classes - 1))
        self._middle = (n_classes - 2) // 2

    def units(self, rows: Rows, *, center: bool) -> Units:
        """The centre is the fit without columns, with half a row more of each class."""
        counts = np.bincount(rows.y, rows.weights / rows.weights.mean(), self.n_classes) + 0.5
        cuts = logit(np.cumsum(counts[:-1]) / counts.sum())
        return Units(-float(cuts[self._middle]) * center, 1.0, np.log(np.diff(cuts)))

    def _edges(self, extras: Array) -> tuple[Array, Array]:
        """Return the classes' edges, from -inf to inf, and their widths, along the first axis."""
        gaps, ends = np.exp(extras.clip(*_LOG_GAPS)), np.full((1, *extras.shape[1:]), np.inf)
        cuts = np.concatenate([np.zeros_like(ends), np.cumsum(gaps, axis=0)])
        edges = np.concatenate([-ends, cuts - cuts[self._middle], ends])
        return edges, np.concatenate([ends, gaps, ends])

    def log_density(self, scores: Array, rows: Rows) -> Array:
        """A difference of two logistic functions is a product, which keeps its digits."""
        (edges, widths), y = self._edges(scores[0, 1:]), rows.y
        losses = _log_loss(edges[y + 1] - scores[:, 0])
        losses += _log_loss(scores[:, 0] - edges[y])
        return np.subtract(np.log(-np.expm1(-widths))[y], losses, out=losses)

    def logits(self, scores: Array, units: Units | None = None) -> Array:
        scores = scores if units is None else units.of(scores)
        if self.n_classes == 2:
            return scores
        edges, widths = self._edges(scores[0, 1:])
        leads = edges[1:-1] - scores[:, :1]
        below = _log_loss(leads)
        logs = np.repeat(np.log(-np.expm1(-widths))[None], len(scores), axis=0)
        logs[:, :-1] -= below
        logs[:, 1:] -= np.add(below, leads, out=leads)
        return logs

    def derivatives(
        self, loss: Any, scores: Array, y: Array, spread: Array | None
    ) -> tuple[Array, Array, Array]:
        """The Hessian is Gauss and Newton's: the loss is convex in the score and the cut-points."""
        own = loss.units.of(scores)[..., 0]
        edges, widths = self._edges(own[0, 1:])
        reach = 0.0 if spread is None else spread.clip(max=self.most_spread)
        first = own[:, :1] + np.outer(reach, [-1, 1])
        # The slopes of each edge less the score, in the score and in the log gaps.
        is_past = np.tri(len(edges), len(widths) - 2, -2)
        paths = (is_past - is_past[self._middle + 1]) * widths[1:-1]
        paths = np.column_stack([np.full(len(edges), -1.0), paths])
        paths = np.stack([paths[1:], -paths[:-1], np.diff(paths, axis=0)], axis=1)[y]
        misses = expit([first - edges[y + 1, None], edges[y, None] - first])
        odds = (np.exp(-widths) / -np.expm1(-widths))[y]
        slopes = np.column_stack([*misses.mean(axis=2), odds])
        bends = np.column_stack([*np.mean(misses * (1 - misses), axis=2), odds * (1 + odds)])
        hessians = (paths * bends[..., None]).swapaxes(1, 2) @ paths
        values = self.smoothed_losses(loss, scores, y, spread)
        return values, -np.einsum("ij,ijk->ik", slopes, paths), hessians

    def constants(self, own: dict[str, Array], extras: Array, classes: Any) -> dict[str, Array]:
        cuts = self._edges(extras)[0][1:-1] - own["intercept"]
        return {f"{classes[k]} | {classes[k + 1]}": cut for k, cut in enumerate(cuts)}

    def noise(self, rows: Rows, scores: Array, dof: float, unit: float) -> None:
        return None

    def terms(
        self, anchor: Rows, fit: AnchorFit | None, clip: float | None, threshold: float
    ) -> Terms:
        """Brier's score is not measured: it dips between two wrong classes, so a row's lowest and
        highest score would not show its worst.
        """
        terms = classifier_terms(ErrorRate(soft=True, threshold=threshold), anchor, has_scores=True)
        if self.n_classes == 2:
            return terms
        gauges = {name: gauge for name, gauge in terms.gauges.items() if name != "brier"}
        return replace(terms, gauges=gauges | step_gauges(self.n_classes))

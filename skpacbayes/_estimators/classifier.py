"""What a linear classifier does with its draws."""

import math
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from skpacbayes._core.options import Disagreement
from skpacbayes._core.rows import Rows
from skpacbayes._estimators.classes import ENCODED, warn_of_order, warn_of_slips
from skpacbayes._estimators.inputs import class_weight_table, encode_labels, known_labels, labels
from skpacbayes._estimators.linear import LinearGibbs
from skpacbayes._estimators.parameters import is_ordinal
from skpacbayes._features.cells import some
from skpacbayes._features.frames import as_frame, as_series, declared_levels
from skpacbayes._features.spelling import match_key
from skpacbayes._quantities.error_rate import ErrorRate, pick_classes
from skpacbayes._quantities.margins import class_probabilities, margins, mean_probabilities
from skpacbayes._types import Array, Matrix


class LinearClassifier(ClassifierMixin, LinearGibbs):
    """Base class of the linear classifiers."""

    loss: Any
    class_weight: Any

    def _learn_targets(self, y: Any) -> tuple[Array, Array, Array | str | None]:
        if (
            is_ordinal(self.loss)
            and np.asarray(y).dtype.kind == "f"
            and np.any(np.asarray(y) % 1 > 0)
        ):
            raise ValueError(
                "Unknown label type: continuous. The classes of loss='ordinal' cannot be "
                "fractions. Multiply half steps by 2, or use a regressor for a quantity."
            )
        checked = labels(self, y)
        self.classes_, codes = encode_labels(checked)
        if (order := class_order(self.loss, y, self.classes_)) is not None:
            self.order_, codes = self.classes_[order], np.argsort(order)[codes]
        else:
            warn_of_slips(self.classes_, np.bincount(codes))
        return checked, codes, class_weight_table(self.class_weight, self._coded_classes)

    @property
    def _codes(self) -> Array:
        """The code of each of `classes_`, which scikit-learn's scorers need sorted."""
        return known_labels(self._coded_classes, self.classes_)

    def _conclude(self, rows: Rows) -> None:
        super()._conclude(rows)
        if is_ordinal(self.loss):
            cuts = np.array(list(self._constants().values()))
            self.cut_points_, self.intercept_ = cuts[:, self._predicting].mean(axis=1), np.zeros(1)
            warn_of_order(self.order_, rows.X, rows.y)

    def _log_posterior(self, coef: Any, intercept: Any, *data: Any, **side: Any) -> Any:
        if hasattr(self, "cut_points_"):  # which have taken in the intercept
            intercept = np.add(intercept, self.posterior_.intercept[self._predicting].mean())
        return super()._log_posterior(coef, intercept, *data, **side)

    def _over_draws(self, X: Matrix, reduce: Any, theta: Array | None = None) -> Array:
        """Apply `reduce` to tiles of the classes' scores, (n_rows, n_classes or 1, n_draws)."""
        logits, units = self._family.logits, self.posterior_._scaling.score_units
        return self._reduce(X, lambda tile: reduce(logits(tile, units)), theta)

    def _encode(self, y: Any) -> Array:
        return known_labels(self._coded_classes, labels(self, y))

    @property
    def _is_soft(self) -> bool:
        return getattr(self._fit_.density.loss, "probabilistic", False)

    @property
    def _shipped(self) -> Array:
        return self.posterior_._theta[self._predicting]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy. As in `fit`, "yes " is another spelling of the class "Yes"."""
        return super().score(X, labels(self, y), sample_weight)

    def predict_proba(self, X: Any) -> Array:
        """Return the draws' mean probabilities, of shape (n_rows, n_classes).

        For the hinge and 0-1 losses they are the shares of the draws' vote. With
        ``predict_with="draw"`` they are those of the one draw.
        """
        X, mean = self._matrix(X), partial(mean_probabilities, soft=self._is_soft)
        return self._over_draws(X, mean, self._shipped)[:, self._codes]

    def _by_code(self, X: Any) -> Array:
        return self.predict_proba(X)[:, np.argsort(self._codes)]

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row, or the one that `threshold` picks."""
        winners = pick_classes(self._by_code(X), self._fit_.threshold)
        return self._coded_classes[winners]

    def decision_function(self, X: Any) -> Array:
        """Return the log of `predict_proba`; for two classes, the log odds of the second.

        The log odds of `threshold` are subtracted, so that the sign gives `predict`. With
        ``predict_with="draw"``, it is that draw's linear score.
        """
        check_is_fitted(self)
        fit = self._fit_
        cut = math.log(fit.threshold) - math.log(1 - fit.threshold)
        if fit.draw is None:
            scores = log_scores(self._by_code(X)) - cut
        else:
            scores = self._over_draws(self._matrix(X), lambda tile: tile[..., 0], self._shipped)
            scores = scores if scores.shape[1] > 1 else scores[:, 0] - cut * self._is_soft
        codes = self._codes
        return scores[:, codes] if scores.ndim > 1 else scores * (codes[1] - codes[0])

    def predict_draws(self, X: Any) -> Array:
        """Return each draw's probabilities or vote, of shape (n_draws, n_rows, n_classes)."""
        each = self._over_draws(
            self._matrix(X), lambda s: class_probabilities(s, soft=self._is_soft)
        )
        return np.moveaxis(each[:, self._codes], 2, 0)

    def outlier_scores(self, X: Any, y: ArrayLike) -> Array:
        """Return how strongly the posterior mean prefers another class to each row's label.

        Higher is more suspect. After a robust fit it is the log odds that the label is wrong, which
        are positive for the suspect rows. Otherwise a positive score means that another class fits
        better, and for the log loss it is the log odds against the label. A label of a rare class
        is more often wrong, so it scores higher; to compare rows within a class, rank each apart.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        if (robust := self._robust_scores(X, y, {})) is not None:
            return robust
        X, y = self._matrix(X), self._encode(y)
        check_consistent_length(X, y)
        scores = self._over_draws(X, lambda tile: tile[..., 0], self._fit_.center)
        return -margins(scores, y, soft=self._is_soft)

    def _disagreement(self, X: Any) -> Disagreement:
        error = self._measurement().quantity
        assert isinstance(error, ErrorRate)

        def shares(scores: Array) -> Array:
            votes = class_probabilities(scores - error.offset, soft=False).mean(axis=2)
            winners = pick_classes(mean_probabilities(scores, soft=error.soft), error.threshold)
            return 1 - votes[np.arange(len(votes)), winners]

        X = self._matrix(X)
        return Disagreement(float(self._over_draws(X, shares).mean()), X.shape[0])


def class_order(loss: Any, y: Any, classes: Array) -> Array | None:
    """Return the positions of the sorted `classes` from the lowest up, if `loss` needs an order."""
    if not is_ordinal(loss):
        return None
    levels = getattr(loss, "order", None)
    column = as_series(y) if (frame := as_frame(y)) is None else frame[:, 0]
    if levels is None and column is not None and nw.is_ordered_categorical(column):
        levels = declared_levels(column.to_native())
    elif levels is None and getattr(y, "ordered", False):  # a bare pandas Categorical
        levels = y.categories.tolist()
    if levels is None and isinstance(classes[0], str):
        raise ValueError(
            f"loss='ordinal' needs the order of the classes, and y holds text that has none: "
            f"{some(classes.tolist())}. List them from the lowest to the highest, in "
            "loss=Ordinal([...]) from skpacbayes.losses, in pandas.Categorical(y, [...], "
            "ordered=True), or in a polars Enum."
        )
    names = classes.tolist()
    places = {level: place for place, level in enumerate(names if levels is None else levels)}
    spelled = {match_key(str(level)): place for level, place in places.items()}
    found = [places.get(name, spelled.get(match_key(str(name)), -1)) for name in names]
    if absent := [name for name, place in zip(names, found, strict=True) if place < 0]:
        advice = f" {ENCODED}" * (len(absent) == len(names) and classes.dtype.kind == "i")
        raise ValueError(
            f"The order {list(places)} lacks these classes of y: {some(absent)}.{advice}"
        )
    return np.argsort(found)


def log_scores(probabilities: Array) -> Array:
    """Return finite scores that rank as the probabilities do, in scikit-learn's shapes."""
    logs = np.log(probabilities.clip(np.finfo(float).tiny))
    return logs if logs.shape[1] > 2 else logs[:, 1] - logs[:, 0]

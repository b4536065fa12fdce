"""A weighted vote of classifiers."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d

from skpacbayes._core.measurement import Terms
from skpacbayes._core.options import Disagreement
from skpacbayes._core.rows import Rows
from skpacbayes._estimators.classes import warn_of_slips
from skpacbayes._estimators.inputs import class_weight_table, encode_labels, known_labels, labels
from skpacbayes._estimators.parameters import check_threshold
from skpacbayes._estimators.voting_base import GibbsVoting
from skpacbayes._families.family import class_weights
from skpacbayes._quantities.catalogue import classifier_terms
from skpacbayes._quantities.error_rate import ErrorRate, pick_classes
from skpacbayes._types import Array

_LEAD = 1e-9  # by which the class that a member says beats the others


class GibbsVotingClassifier(ClassifierMixin, GibbsVoting):
    """A weighted vote of any classifiers, with a guarantee on its error rate.

    The classifiers, called *members*, are fitted on a random half of the rows, the *anchor rows*.
    The other rows, the *certified rows*, measure each member's error rate, ``risk[j]``. Member j
    then gets a weight proportional to ``prior_masses[j] * exp(-gamma * risk[j])``.
    `predict` is their weighted vote. `predict_proba` is the weighted mean of their probabilities,
    in which a member that has none gives 1 to its class. On a close call the two can disagree.

    By default `certificate` is about one member picked at random by these weights. Pass it
    ``target="predict"`` for a bound on the vote.

    Parameters
    ----------
    estimators : list of models or of (name, model) pairs, default=None
        Cloned, and fitted on the anchor rows only. They get X as you give it, so pipelines work.
        Each gets the rows' weights, if it or its last step takes ``sample_weight``. None is
        `n_estimators` forests, which differ in leaf size and in the columns that a split tries.
        `set_params` reaches a member as ``name`` and ``name__parameter``; one without a name is
        named as by ``make_pipeline``. A member set to "drop" is left out.
    n_estimators : int, default=6
        The number of default members.
    n_trees : int, default=50
        Trees in each default member. The certificate is about one member drawn at random, and a
        single tree errs much more often than a forest.
    max_depth : int, default=None
        The depth of those trees; 1 gives stumps.
    rule : {"gibbs", "occam"}, default="gibbs"
        "gibbs" uses the weights above. "occam" gives all the weight to the member with the best
        bound of its own at 95% confidence, and ignores `gamma` and `temperature`.
    risk : str, Risk or callable, default="mean"
        How a member's losses on the certified rows are summed up, as in `GibbsRegressor`. A robust
        risk keeps bad rows from deciding the weights. It does not protect members that you give.
    class_weight : dict or "balanced", default=None
        As in scikit-learn. It changes the fit, but the certificate counts every row once.
    gamma : float, "auto" or "bound", default="auto"
        A larger value moves more weight to the best members. "auto" weighs them about as Bayes'
        rule would. "bound" gives the smallest default certificate, which stays valid.
    temperature : float, default=1.0
        Divides `gamma`, however it was set.
    prior_masses : array-like of shape (n_members,), default=None
        How much to favour each member in advance: positive numbers, chosen without looking at
        the data. None favours all alike. A dropped member keeps its entry, which is ignored.
    anchor_fraction : float in [0, 1) or "auto", default="auto"
        The share of the rows that the members are fitted on; "auto" is a half. 0 is for members
        that were fitted on other rows, each in a ``sklearn.frozen.FrozenEstimator``.
    threshold : float in (0, 1), default=0.5
        With two classes, a member votes for ``classes_[1]`` strictly above this probability. If no
        member has probabilities, it is the share of the vote that this class must exceed.
    predict_with : {"average", "draw"}, default="average"
        "draw" predicts with one member, drawn by the weights at fit. ``target="predict"`` is then
        about as tight as the default bound.
    n_jobs : int, default=None
        Members fitted or run at a time; -1 is all cores. The result does not depend on it.
    random_state : int, RandomState or None, default=None
        Seeds the split, and any seed that a member leaves at None.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list of models
        The fitted members, without their names or those that were dropped.
    named_estimators_ : Bunch
        The fitted members by name; a dropped one is "drop".
    weights_ : ndarray of shape (n_members,)
        The members' weights, in the order of `estimators_`. They add up to 1.
    gamma_ : float
        Infinite with ``rule="occam"``.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        If X had column names.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> vote = GibbsVotingClassifier([GaussianNB(), DummyClassifier()], random_state=0).fit(X, y)
    >>> vote.weights_.round(2)
    array([1., 0.])
    >>> vote.bound(0.05) < 0.2
    True
    """

    def __init__(
        self,
        estimators: Any = None,
        *,
        n_estimators: int = 6,
        n_trees: int = 50,
        max_depth: int | None = None,
        rule: str = "gibbs",
        risk: Any = "mean",
        class_weight: Any = None,
        gamma: float | str = "auto",
        temperature: float = 1.0,
        prior_masses: ArrayLike | None = None,
        anchor_fraction: float | str = "auto",
        threshold: float = 0.5,
        predict_with: str = "average",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimators = estimators
        self.n_estimators = n_estimators
        self.n_trees = n_trees
        self.max_depth = max_depth
        self.rule = rule
        self.risk = risk
        self.class_weight = class_weight
        self.gamma = gamma
        self.temperature = temperature
        self.prior_masses = prior_masses
        self.anchor_fraction = anchor_fraction
        self.threshold = threshold
        self.predict_with = predict_with
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _learn_targets(self, y: Any) -> Array:
        y = labels(self, y)
        self.classes_, codes = encode_labels(y)
        warn_of_slips(self.classes_, np.bincount(codes))
        return y

    def _encode(self, values: Any) -> Array:
        codes = known_labels(self.classes_, column_or_1d(values))
        return codes.astype(np.min_scalar_type(len(self.classes_)))

    def _row_weights(self, y: Array, sample_weight: Array) -> Array:
        table, codes = class_weight_table(self.class_weight, self.classes_), self._encode(y)
        by_class = class_weights(table, codes, sample_weight, len(self.classes_))
        return sample_weight if by_class is None else sample_weight * by_class[codes]

    @property
    def _error(self) -> ErrorRate:
        assert isinstance(self._measurement_.quantity, ErrorRate)
        return self._measurement_.quantity

    @property
    def _is_soft(self) -> bool:
        """Whether the members give probabilities. Once they are measured, that cannot change."""
        if hasattr(self, "_measurement_"):
            return self._error.soft
        return any(map(_has_probabilities, self.estimators_))

    def _learn_terms(self, anchor: Rows) -> Terms:
        error = ErrorRate(soft=self._is_soft, threshold=check_threshold(self))
        is_single = self.rule == "occam" or self.predict_with == "draw"
        if error.threshold != 0.5 and is_single and not error.soft:
            raise ValueError(
                f"No member has predict_proba, so threshold={error.threshold:g} is a share of the "
                "vote, and with rule='occam' or predict_with='draw' one member has all of it. Wrap "
                "each member in FixedThresholdClassifier, or use class_weight."
            )
        return classifier_terms(error, anchor, has_scores=False)

    def _predict_member(self, member: Any, X: Any) -> Array:
        """Return class codes or, if any member has them, probabilities."""
        if not self._is_soft:
            return super()._predict_member(member, X)
        if not _has_probabilities(member):
            return self._probabilities(super()._predict_member(member, X))
        given = np.asarray(member.predict_proba(copy.deepcopy(X)), dtype=float)
        shares = np.zeros((len(given), len(self.classes_)))
        shares[:, self._encode(member.classes_)] = np.nan_to_num(given).clip(0, 1)
        is_default = self.estimators is None
        codes = shares.argmax(axis=1) if is_default else super()._predict_member(member, X)
        # A member may have a threshold of its own. The class that it says is raised to the top.
        is_said = self._probabilities(codes) > 0
        rivals = np.where(is_said, 0.0, shares).max(axis=1)
        shares[is_said] = np.maximum(shares[is_said], rivals + _LEAD)
        return shares / shares.sum(axis=1, keepdims=True)

    def _probabilities(self, predictions: Array) -> Array:
        if predictions.ndim == 2:
            return predictions
        return 1.0 * (predictions[:, None] == np.arange(len(self.classes_)))

    def _votes(self, X: Any) -> Array:
        """Return each class's share of the weighted vote."""
        shares: Any = 0.0
        for weight, predictions in self._weighted_predictions(X):
            is_soft = predictions.ndim == 2
            codes = pick_classes(predictions, self._error.threshold) if is_soft else predictions
            shares += weight * self._probabilities(codes)
        return shares / shares.sum(axis=1, keepdims=True)

    def _winners(self, votes: Array) -> Array:
        return pick_classes(votes, 0.5 if self._error.soft else self._error.threshold)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy. As in `fit`, "yes " is another spelling of the class "Yes"."""
        return super().score(X, labels(self, y), sample_weight)

    def predict_proba(self, X: Any) -> Array:
        """Return the weighted mean of the members' probabilities, of shape (n_rows, n_classes)."""
        shares: Any = 0.0
        for weight, predictions in self._weighted_predictions(X):
            shares += weight * self._probabilities(predictions)
        return shares.clip(max=1)

    def predict(self, X: Any) -> Array:
        """Return the class that wins the members' weighted vote."""
        winners = self._winners(self._votes(X))
        return self.classes_[winners]

    def predict_draws(self, X: Any) -> Array:
        """Return each member's probabilities, of shape (n_members, n_rows, n_classes).

        The members are not equally likely: average them with ``weights_``.
        """
        return np.stack([self._probabilities(each) for each in self._all_predictions(X)])

    def _disagreement(self, X: Any) -> Disagreement:
        votes = self._votes(X)
        losing = 1 - votes[np.arange(len(votes)), self._winners(votes)]
        return Disagreement(float(losing.mean()), len(losing))


def _has_probabilities(member: Any) -> bool:
    return hasattr(member, "predict_proba") and hasattr(member, "classes_")

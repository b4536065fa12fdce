"""A weighted vote of classifiers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d

from skpacbayes._core.issue import Disagreement
from skpacbayes._estimators.inputs import class_weight_table, encode_labels, known_labels, labels
from skpacbayes._estimators.voting_base import GibbsVoting
from skpacbayes._estimators.voting_docs import documented
from skpacbayes._models.finite.outcomes import Votes
from skpacbayes._types import Array


@documented
class GibbsVotingClassifier(ClassifierMixin, GibbsVoting):
    """A hard vote of any classifiers, with exact Gibbs weights and a PAC-Bayes certificate.

    Member j has a weight proportional to ``prior_masses[j] * exp(-gamma * risk[j])``, under the
    0-1 loss. `bound` is about one member drawn by these weights; ``target="predict"`` and
    ``method="tandem"`` are about the vote.

    Parameters
    ----------
    {members}
    {class_weight}
    {shared}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    {attributes}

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

    _outcomes = Votes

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
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _learn_targets(self, y: Any) -> Array:
        y = labels(self, y)
        self.classes_, _ = encode_labels(y)
        return y

    def _encode(self, values: Any) -> Array:
        codes = known_labels(self.classes_, column_or_1d(values))
        return codes.astype(np.min_scalar_type(len(self.classes_)))

    def _row_weights(self, y: Array, sample_weight: Array) -> Array:
        table = class_weight_table(self.class_weight, self.classes_)
        if table is None:
            return sample_weight
        codes = self._encode(y)
        if not isinstance(table, str):
            return sample_weight * table[codes]
        totals = np.bincount(codes, sample_weight)
        each = totals.sum() / max(np.count_nonzero(totals), 1)
        return sample_weight * each / np.where(totals > 0, totals, 1)[codes]

    def _learn_loss(self, anchor_y: Array) -> None:
        return None

    def predict_proba(self, X: Any) -> Array:
        """Return each class's share of the weighted vote, of shape (n_rows, n_classes)."""
        shares: Any = 0.0
        for weight, codes in self._weighted_predictions(X):
            shares += weight * (codes[:, None] == np.arange(len(self.classes_)))
        return shares / shares.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> Array:
        """Return the class with the largest share of the vote, of shape (n_rows,)."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def predict_draws(self, X: Any) -> Array:
        """Return each member's vote as 0s and a 1, of shape (n_members, n_rows, n_classes).

        The members are not equally likely: average them with ``weights_``.
        """
        votes = self._all_predictions(X)
        return (votes[..., None] == np.arange(len(self.classes_))).astype(float)

    def _disagreement(self, X: Any) -> Disagreement:
        losing = 1 - self.predict_proba(X).max(axis=1)
        return Disagreement(float(losing.mean()), len(losing))

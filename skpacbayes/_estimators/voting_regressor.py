"""A weighted mean of regressors."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import RegressorMixin

from skpacbayes._checks import check_number, check_plugin
from skpacbayes._core.measurement import Terms
from skpacbayes._core.options import Disagreement
from skpacbayes._core.rows import Rows
from skpacbayes._estimators.features import seeded_clone
from skpacbayes._estimators.inputs import responses
from skpacbayes._estimators.parameters import check_regression_loss, check_risk, check_settings
from skpacbayes._estimators.public import GibbsRegressor
from skpacbayes._estimators.voting_base import GibbsVoting
from skpacbayes._estimators.voting_members import LEAST_PILOT_ROWS, Training, fit_weighted
from skpacbayes._families.real import Real
from skpacbayes._fitting.start import screen
from skpacbayes._models.linear.hypotheses import LinearClass
from skpacbayes._quantities.capped_loss import CappedLoss, capped_loss
from skpacbayes._quantities.catalogue import regressor_terms
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.losses import _REGRESSION_LOSSES, RegressionLoss

_N_FOLDS = 4


class GibbsVotingRegressor(RegressorMixin, GibbsVoting):
    """A weighted mean of any regressors, with a guarantee on the error on new rows.

    The regressors, called *members*, are fitted on a random half of the rows. The other rows
    measure each member's mean loss, ``risk[j]``, and member j gets a weight proportional to
    ``prior_masses[j] * exp(-gamma * risk[j])``. So `loss` decides the weights, and does not change
    how the members are fitted.

    By default `certificate` is about one member picked at random by these weights, and no error
    counts for more than `clip`.

    Parameters
    ----------
    estimators, n_estimators, n_trees, max_depth
        The members, as in `GibbsVotingClassifier`.
    rule, risk
        How they are weighed, as in `GibbsVotingClassifier`. Under a robust risk, the default
        members are fitted without the rows whose y seems wrong.
    loss : str or RegressionLoss, default="squared_error"
        As in `GibbsRegressor`.
    clip : float or "auto", default="auto"
        The residual at which the certified loss is capped, as in `GibbsRegressor`.
    gamma, temperature, prior_masses, anchor_fraction, predict_with, n_jobs, random_state
        As in `GibbsVotingClassifier`.

    Attributes
    ----------
    clip_ : float
        The residual at which the certified loss is capped.
    estimators_, named_estimators_, weights_, gamma_, n_features_in_, feature_names_in_
        As in `GibbsVotingClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import RidgeCV
    >>> X, y = load_diabetes(return_X_y=True)
    >>> vote = GibbsVotingRegressor([RidgeCV(), DummyRegressor()], random_state=0).fit(X, y)
    >>> vote.weights_.round(2)
    array([1., 0.])
    >>> vote.bound(0.05) < vote.clip_**2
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
        loss: RegressionLoss | str = "squared_error",
        clip: float | str = "auto",
        gamma: float | str = "auto",
        temperature: float = 1.0,
        prior_masses: ArrayLike | None = None,
        anchor_fraction: float | str = "auto",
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
        self.loss = loss
        self.clip = clip
        self.gamma = gamma
        self.temperature = temperature
        self.prior_masses = prior_masses
        self.anchor_fraction = anchor_fraction
        self.predict_with = predict_with
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _learn_targets(self, y: Any) -> Array:
        return responses(self, y)

    def _encode(self, values: Any) -> Array:
        return responses(self, values)

    def _row_weights(self, y: Array, sample_weight: Array) -> Array:
        return sample_weight

    def _trusted(self, anchor: Training, template: Any, rng: np.random.Generator) -> Training:
        """Under a robust risk, drop the rows whose y a robust regressor would doubt.

        Its one column is a held-out forest of the ranks of y, which no wild value can sway.
        """
        risk, n_rows = check_risk(self.risk), len(anchor.y)
        if not traits(risk).robust or n_rows < LEAST_PILOT_ROWS:
            return anchor
        ranked = replace(anchor, y=(rankdata(anchor.y) - 1) / (n_rows - 1))
        folds, levels = rng.permutation(n_rows) % _N_FOLDS, np.empty(n_rows)
        for fold in range(_N_FOLDS):
            pilot = fit_weighted(seeded_clone(template, rng), ranked.take(folds != fold))
            levels[folds == fold] = pilot.predict(ranked.take(folds == fold).X)
        rows = Rows.of(np.quantile(anchor.y, levels.clip(0, 1))[:, None], anchor.y, None, Real())
        line = LinearClass(check_settings(GibbsRegressor(), risk, None))
        return anchor.take(~screen(rows, line).outliers)

    def _learn_terms(self, anchor: Rows) -> Terms:
        if not isinstance(check_regression_loss(self.loss), RegressionLoss):
            raise ValueError(
                f"A vote averages its members' predictions, which have no log link, so it cannot "
                f"use loss={self.loss!r}. Use GibbsRegressor for counts, shares and times."
            )
        plugin = check_plugin("loss", self.loss, RegressionLoss, _REGRESSION_LOSSES)
        clip = check_number("clip", self.clip, words=("auto",))
        if clip == "auto" and not len(anchor):
            raise ValueError("anchor_fraction=0 leaves no rows to learn clip from. Give a number.")
        weighed = anchor.y[anchor.weights > 0] if anchor.weights.any() else anchor.y
        # The cap is to hide little, but for a robust fit it must hide the wild rows.
        is_plain = len(weighed) and not traits(check_risk(self.risk)).robust
        spread = weighed - np.median(weighed) if is_plain else None
        loss = capped_loss(plugin, None if clip == "auto" else clip, weighed, residuals=spread)
        self.clip_ = loss.clip
        return regressor_terms(loss, anchor)

    def predict(self, X: Any) -> Array:
        """Return the weighted mean of the members' predictions, of shape (n_rows,)."""
        mean: Any = 0.0
        for weight, predictions in self._weighted_predictions(X):
            mean += weight * predictions
        return mean

    def predict_draws(self, X: Any) -> Array:
        """Return each member's prediction, of shape (n_members, n_rows).

        The members are not equally likely: average them with ``weights_``.
        """
        return self._all_predictions(X)

    def _disagreement(self, X: Any) -> Disagreement:
        mean, loss = self.predict(X), self._measurement().quantity
        assert isinstance(loss, CappedLoss)
        share = sum(
            weight * np.minimum(loss(predictions - mean) / loss.cap, 1).mean()
            for weight, predictions in self._weighted_predictions(X)
        )
        return Disagreement(min(float(share), 1.0), len(mean))

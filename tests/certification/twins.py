"""Small fits, with what a slow and obvious twin of their certificates needs."""

from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

from skpacbayes import GibbsClassifier, GibbsRegressor, GibbsVotingClassifier, GibbsVotingRegressor
from skpacbayes._core import run
from skpacbayes._core.rows import split_rows
from skpacbayes._estimators import certified
from tests.certification.formulas import seeger

DELTA, N_ROWS = 0.03, 2400
MASSES = np.array([0.5, 0.3, 0.2])
_VOTERS = [LogisticRegression(), LogisticRegression(C=0.1), DecisionTreeClassifier(max_depth=4)]
MODELS = {
    "probabilities": GibbsClassifier(n_draws=32),
    "hard draws": GibbsClassifier(loss="hinge", n_draws=32),
    "vote": GibbsVotingClassifier(_VOTERS, prior_masses=MASSES, gamma=30.0),
    "regressor": GibbsRegressor(n_draws=32, clip=1.0),
    "regression vote": GibbsVotingRegressor(
        [Ridge(alpha) for alpha in (1, 30, 100)], prior_masses=MASSES, gamma=30.0, clip=1.0
    ),
}


@dataclass
class Case:
    """A fitted model, and its certified rows in their order. A row with no group is its own."""

    model: Any
    X: np.ndarray
    y: np.ndarray
    units: np.ndarray
    sites: np.ndarray
    pairs: Any

    def draws(self, target="draws"):
        """Return the predictions, the weights and the KL of the draws behind a target."""
        model, each = self.model, self.model.predict_draws(self.X)
        if hasattr(model, "weights_"):
            weights, complexities = model.weights_, np.log(model.weights_ / MASSES)
        else:
            weights, complexities = (
                np.ones(len(each)) / len(each),
                model._measurement().complexities,
            )
        if target == "predict" and model.predict_with == "draw":
            weights = np.eye(len(each))[self.shipped()]
        return each, weights, max(weights @ complexities, 0)

    def shipped(self):
        """Return the position of the draw that predicts."""
        model = self.model
        if is_classifier(model) and hasattr(model, "posterior_"):
            each, own = model.posterior_.coef, model.coef_
        else:
            each = model.predict_draws(self.X)
            own = (model.predict_proba if is_classifier(model) else model.predict)(self.X)
        gaps = np.abs(each - own).reshape(len(each), -1).max(axis=1)
        assert gaps.min() < 1e-12
        return gaps.argmin()

    def unit_means(self, losses, among=True):
        among = np.broadcast_to(among, self.y.shape)
        return pd.Series(1.0 * losses[among]).groupby(self.units[among], sort=False).mean()

    def kl_bound(self, losses, kl, delta=DELTA, among=True):
        means = self.unit_means(losses, among)
        return seeger(means.mean(), kl, len(means), delta)


def fit_case(name, n_classes=2, grouped=False, **settings):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, 2))
    y = X @ [2.0, -1.0] + rng.normal(scale=0.5, size=N_ROWS)
    model = clone(MODELS[name]).set_params(random_state=0, **settings)
    if is_classifier(model):
        y = np.digitize(y, [1.0] if n_classes == 2 else [-1.0, 1.5])
    # Groups of uneven size, whose rows are not side by side.
    units = (900 * rng.random(N_ROWS) ** 2).astype(int) if grouped else np.arange(N_ROWS)
    sites, seen = np.where(X[:, 1] > 0.3, "north", "south"), {}

    def spy(name, function):
        return lambda *args: seen.setdefault(name, function(*args))

    with (
        patch.object(certified, "split_rows", spy("split", split_rows)),
        patch.object(run, "_mirrored_pairs", spy("pairs", run._mirrored_pairs)),
    ):
        model.fit(X, y, groups=units if grouped else None, subgroups=sites)
    kept = seen["split"][1]
    return Case(model, X[kept], y[kept], units[kept], sites[kept], seen.get("pairs"))


def agrees(record, twin, slack=0.0):
    """Say whether a bound is its twin, but for rounding against us of at most `slack`."""
    assert not record.vacuous
    return twin * (1 - 1e-7) <= record.value <= twin * (1 + 1e-7 + slack)

"""The draw that is shipped is chosen blind, and stays the one that was certified."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from skpacbayes import GibbsClassifier, GibbsRegressor, GibbsVotingClassifier, GibbsVotingRegressor
from skpacbayes._core import run


def blindness(X, y):
    """Return the p-value of the shipped draws' ranks, by their loss and by their position."""
    ranks = []
    for seed in range(24):
        model = GibbsRegressor(predict_with="draw", n_draws=8, random_state=seed).fit(X, y)
        losses = np.square(model.predict_draws(X) - y).mean(axis=1)
        position = np.abs(model.posterior_.coef - model.coef_).sum(axis=1).argmin()
        ranks.append([stats.rankdata(losses)[position], position + 1])
    z = (np.mean(ranks, axis=0) - 4.5) / np.sqrt(63 / 12 / len(ranks))
    return 2 * stats.norm.sf(np.abs(z).max())


def test_a_linear_models_draw_is_blind(line):
    assert blindness(*line) > 0.001


def test_shipping_the_best_draw_is_caught(line, monkeypatch):
    def best(*args, seal=run.seal):
        sealed = seal(*args)
        return replace(sealed, pick=int(sealed.log_target.argmax()))

    monkeypatch.setattr(run, "seal", best)
    assert blindness(*line) < 0.001


def test_a_member_is_drawn_by_the_weights():
    X, y = np.zeros((12, 1)), np.ones(12)
    members = [DummyRegressor(strategy="constant", constant=k).fit(X, y) for k in range(3)]
    vote = GibbsVotingRegressor(
        list(map(FrozenEstimator, members)), anchor_fraction=0, clip=2.0, predict_with="draw"
    ).set_params(gamma=1.0, prior_masses=[4, 2, 1])
    said = [vote.set_params(random_state=seed).fit(X, y).predict(X)[0] for seed in range(60)]
    counts = np.bincount(np.array(said, int), minlength=3)
    assert stats.chisquare(counts, 60 * vote.weights_).pvalue > 0.001


@pytest.mark.parametrize(
    "model",
    [
        GibbsClassifier(n_draws=16, threshold=0.2, predict_with="draw"),
        GibbsVotingClassifier([LogisticRegression(C=C) for C in (1e-3, 1)], threshold=0.01),
    ],
    ids=["linear", "vote"],
)
def test_the_threshold_and_the_draw_are_frozen_at_fit(model, two_classes):
    def answers():
        said = model.predict(X).tolist(), model.predict_proba(X).tolist()
        return said, model.certificate(target="predict", metric="balanced_error")

    X, y = two_classes
    model.set_params(random_state=0, gamma=1.0).fit(X, y)
    before = answers()
    other = {"draw": "average", "average": "draw"}[model.predict_with]
    model.set_params(threshold=0.9, predict_with=other)
    assert answers() == before


@pytest.mark.parametrize("predict_with", ["average", "draw"])
def test_predict_follows_the_threshold_and_the_sign_of_the_score(predict_with, two_classes):
    X, y = two_classes
    model = GibbsClassifier(threshold=0.1, predict_with=predict_with, random_state=0).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] > 0.1)
    np.testing.assert_array_equal(model.predict(X), model.decision_function(X) > 0)

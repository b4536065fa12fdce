"""The quick part of benchmarks/validity.py."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.validity import SCENARIOS, capped_square, failure_table
from skpacbayes import GibbsRegressor, MoMGibbsRegressor
from skpacbayes._core import options
from skpacbayes._estimators import linear


@pytest.mark.parametrize("name", SCENARIOS)
def test_no_method_fails_more_often_than_delta(name):
    assert failure_table(name, 15)["p_value"].min() > 0.01


def test_an_anchor_that_sees_the_certified_rows_is_caught(monkeypatch):
    monkeypatch.setattr(linear, "split_rows", lambda n, *_: (np.arange(n), np.arange(n)))
    assert failure_table("noise, wide", 15).loc["betting", "p_value"] < 1e-4


def test_ignoring_the_bad_rows_is_caught(monkeypatch):
    monkeypatch.setattr(
        options.Options, "n_bad", property(lambda self: 0, lambda self, value: None)
    )
    assert failure_table("flattering bad rows", 15).loc["betting, n_bad", "p_value"] < 0.01


def test_the_true_capped_risk(rng):
    simulated = np.minimum(rng.normal(0.7, 1.5, 400_000) ** 2, 4).mean()
    assert capped_square(0.7, 1.5**2, 2.0) == pytest.approx(simulated, rel=0.005)


@pytest.mark.filterwarnings("ignore::skpacbayes.exceptions.ContaminationWarning")
@pytest.mark.parametrize("seed", range(3))
def test_rounding_cannot_erase_the_complexity_of_an_overwhelmed_risk(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(4400, 100)), rng.normal(size=4400)
    y[rng.random(4400) < 0.05] = 1e10
    model = MoMGibbsRegressor(n_blocks=5, n_draws=32, random_state=seed)
    with pytest.warns(ConvergenceWarning, match="overwhelmed"):
        model.fit(X[:400], y[:400])
    fresh = np.minimum((model.predict_draws(X[400:]) - y[400:]) ** 2, model.clip_**2)
    assert model.bound() > fresh.mean()


def test_frozen_features_are_a_stated_assumption(line):
    features = make_pipeline(FrozenEstimator(StandardScaler().fit(line[0])))
    assert "frozen" in str(GibbsRegressor(features=features).fit(*line).certificate())

"""Intervals cover, and spreads mean what scikit-learn's do."""

import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsRegressor


def test_return_std_matches_bayesian_ridge(line):
    X, y = line
    ours, theirs = (
        m.fit(X, y).predict(5 * X, return_std=True)
        for m in (GibbsRegressor(random_state=0), BayesianRidge())
    )
    np.testing.assert_allclose(ours[1], theirs[1], rtol=0.04)


@pytest.mark.parametrize("level", [0.5, 0.9])
@pytest.mark.parametrize(("kind", "n_bad"), [(GibbsRegressor, 0), (MoMGibbsRegressor, 100)])
def test_prediction_intervals_cover_under_skewed_noise(kind, n_bad, level, rng):
    X = rng.normal(size=(11_000, 2))
    y = X[:, 0] + rng.gamma(3, size=11_000) + 90 * (np.arange(11_000) < n_bad)
    low, high = kind(random_state=0).fit(X[:1000], y[:1000]).predict_interval(X[1000:], level).T
    misses = [np.mean(y[1000:] < low), np.mean(y[1000:] > high)]
    assert misses == pytest.approx([(1 - level) / 2] * 2, abs=0.035)


def test_few_rows_widen_the_prediction_interval(rng):
    covered = []
    for seed in range(150):
        X = rng.normal(size=(110, 2))
        y = X[:, 0] + rng.normal(size=110)
        model = GibbsRegressor(n_draws=128, random_state=seed).fit(X[:10], y[:10])
        low, high = model.predict_interval(X[10:]).T
        covered.append(np.mean((low < y[10:]) & (y[10:] < high)))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.035)


def test_mean_and_coefficient_intervals_are_quantiles_of_the_draws(line, three_classes):
    X, y = line
    model = GibbsRegressor(random_state=0).fit(X, y)
    expected = np.quantile(model.predict_draws(X), [0.1, 0.9], axis=0).T
    np.testing.assert_allclose(model.predict_interval(X, 0.8, kind="mean"), expected)
    np.testing.assert_allclose(
        model.coef_interval(0.8)[1], np.quantile(model.posterior_.coef[:, 1], [0.1, 0.9])
    )
    assert GibbsClassifier().fit(*three_classes).coef_interval().shape == (3, 3, 2)
    with pytest.raises(ValueError, match="level"):
        model.predict_interval(X, 90)
    with pytest.raises(ValueError, match="kind"):
        model.predict_interval(X, kind="median")


def test_calibrated_gamma_covers_where_auto_does_not(rng):
    covered = {"auto": [], "calibrated": []}
    for seed in range(200):
        X = rng.normal(size=(300, 1))
        y = X[:, 0] + np.abs(X[:, 0]) * rng.normal(size=300)
        for gamma, hits in covered.items():
            model = GibbsRegressor(gamma=gamma, n_draws=256, random_state=seed).fit(X, y)
            low, high = model.coef_interval()[0]
            hits.append(low < 1 < high)
    assert np.mean(covered["auto"]) < 0.75
    assert np.mean(covered["calibrated"]) == pytest.approx(0.9, abs=0.055)

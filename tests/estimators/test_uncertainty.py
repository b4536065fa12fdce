"""Intervals cover, and spreads mean what scikit-learn's do."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GridSearchCV

from skpacbayes import GibbsClassifier, GibbsCurveRegressor, GibbsRegressor, MoMGibbsRegressor
from tests.stored.decay import decay

FAST = {"n_draws": 1024, "random_state": 0}


def test_return_std_matches_bayesian_ridge(line):
    X, y = line
    ours, theirs = (
        m.fit(X, y).predict(X, return_std=True)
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


def test_mean_and_coefficient_intervals_at_a_chosen_width_are_the_draws(line, three_classes):
    X, y = line
    model = GibbsRegressor(temperature=2, random_state=0).fit(X, y)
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


def sds(model):
    return model.summary().to_frame()["sd"].to_numpy()


@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "log_loss"])
def test_the_sds_are_the_robust_ones_of_statsmodels(loss, is_grouped, rng):
    groups, X = np.arange(1200) % 100, rng.normal(size=(1200, 2))
    X[:, 0] = X[groups, 0]
    noise = rng.normal(size=100)[groups] + np.abs(X[:, 1]) * rng.normal(size=1200)
    y, kind, family = X[:, 0] / 2 + noise, GibbsRegressor, sm.families.Gaussian()
    if loss == "poisson":
        y, family = rng.poisson(10 * np.exp(y / 3)), sm.families.Poisson()
    elif loss == "log_loss":
        y, kind, family = 1 * (y > 0), GibbsClassifier, sm.families.Binomial()
    options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    peer = sm.GLM(y, np.column_stack([X, np.ones(1200)]), family)
    expected = peer.fit(**(options if is_grouped else {"cov_type": "HC3"})).bse
    model = kind(loss=loss, **FAST).fit(X, y, groups=groups if is_grouped else None)
    assert_allclose(sds(model), expected, rtol=0.12)


def test_few_groups_give_students_intervals(line):
    model = GibbsRegressor(**FAST).fit(*line, groups=np.arange(300) % 4)
    assert_allclose(np.ptp(model.coef_interval(), axis=1) / sds(model)[:3], 2 * 2.353, rtol=0.06)


def test_a_curves_intervals_follow_uneven_noise(rng):
    x = np.linspace(0, 10, 400)
    y = decay(x, 100, 0.4) * rng.normal(1, 0.1, 400)
    model = GibbsCurveRegressor(decay, [1, 1], **FAST).fit(x, y)
    height, rate = model.params_
    slopes = decay(x, 1, rate)[:, None] * np.column_stack([x**0, -2 * height * rate * x])
    peer = sm.OLS(y - model.predict(x), slopes).fit(cov_type="HC3")
    assert_allclose(np.diff(model.param_interval()), np.diff(peer.conf_int(0.1)), rtol=0.1)
    band = peer.get_prediction(slopes[::50]).conf_int(alpha=0.1)
    assert_allclose(np.diff(model.predict_interval(x[::50], kind="mean")), np.diff(band), rtol=0.1)


@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize("case", ["rare levels", "wide", "separable"])
def test_intervals_do_not_collapse_where_the_rows_show_no_noise(case, is_grouped, rng):
    X = rng.normal(size=(120, 200 if case == "wide" else 2))
    y, kind = X[:, 0] + rng.normal(size=120), GibbsRegressor
    if case == "rare levels":  # of one row, and of the four that are one group
        X = np.column_stack([X, np.arange(120) == 50, np.arange(120) < 4])
    elif case == "separable":
        y, kind = X[:, 0] > 0, GibbsClassifier
    model = kind(**FAST).fit(X, y, groups=np.arange(120) // 4 if is_grouped else None)
    ratios = sds(model)[:-1] / model.posterior_.coef.std(axis=0).ravel()
    assert 0.65 < ratios.min() <= ratios.max() < 1.5


def test_one_draw_adds_its_own_miss_to_the_std(line):
    X, y = line[0][:12], line[1][:12]
    (mean, std), (drawn, wider) = (
        GibbsRegressor(predict_with=way, **FAST).fit(X, y).predict(9 * X, return_std=True)
        for way in ("average", "draw")
    )
    assert_allclose(wider, np.hypot(std, drawn - mean))


@pytest.mark.filterwarnings("error")
def test_a_date_beyond_the_training_period_is_named(rng):
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=70)})
    model = GibbsRegressor(features="auto", **FAST).fit(X[:60], rng.normal(size=60))
    model.predict_interval(X[:60])
    with pytest.warns(UserWarning, match="10 of the 70 rows, column 'day'.*01-01 to 2020-02-29"):
        model.predict_interval(X)


@pytest.mark.filterwarnings("error:Most of the squared error")
def test_a_robust_score_that_bad_rows_decide_names_the_robust_scorer(line):
    X, clean = line
    y = clean + 50 * (np.arange(300) % 20 == 0)
    GibbsRegressor(**FAST).fit(X, clean).score(X, y)
    MoMGibbsRegressor(**FAST).fit(X, y).score(X, clean)
    with pytest.warns(UserWarning, match="robust_scorer"):
        GridSearchCV(GibbsRegressor(n_draws=64), {"risk": ["trimmed_mean"]}, cv=2).fit(X, y)

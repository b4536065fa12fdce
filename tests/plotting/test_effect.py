from zoneinfo import ZoneInfo

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from skpacbayes import GibbsClassifier, GibbsRegressor, GibbsVotingRegressor
from skpacbayes.plotting import EffectDisplay

FAST = {"n_draws": 64, "random_state": 0}
AWKWARD = r"_a $\nonsense{$"
rng = np.random.default_rng(0)
X = rng.normal(size=(200, 2))
Y = X[:, 0] ** 2 + X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=200)
TABLE = pd.DataFrame(
    {
        "dose": np.where(np.arange(200) % 9, X[:, 0], np.nan),
        "size": pd.Categorical(rng.choice(["S", "M", "L"], 200), ["S", "M", "L"]),
        "site": rng.choice(np.array([AWKWARD, "north", None]), 200),
        "day": pd.date_range("2020-01-01", periods=200, tz=ZoneInfo("Europe/Paris")),
    }
).set_axis(np.arange(200) // 2)


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def table_model():
    y = Y + 3 * (TABLE["size"] == "L") + np.arange(200) / 50
    return GibbsRegressor(features="auto", **FAST).fit(TABLE, y)


def at(value):
    return np.column_stack([np.full(len(X), value), X[:, 1]])


def test_the_band_is_that_of_each_draws_mean_through_curves_and_a_logarithm():
    inner = make_pipeline(PolynomialFeatures(), GibbsRegressor(temperature=2, **FAST))
    model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp).fit(X, np.exp(Y))
    given = X.copy()
    display = EffectDisplay.from_estimator(model, given, 0, level=0.8, n_points=25)
    expand, final = model.regressor_
    for value, row in zip(display.values, display.curves["prediction"], strict=True):
        draws = np.exp(final.predict_draws(expand.transform(at(value)))).mean(axis=1)
        assert_allclose(row, [draws.mean(), *np.quantile(draws, [0.1, 0.9], method="inverted_cdf")])
    assert_allclose(display.lines_[0].get_ydata(), display.curves["prediction"][:, 0])
    assert 15 < len(display.values) <= 25
    assert_array_equal(given, X)


def test_a_centered_line_is_the_coefficient():
    model = GibbsRegressor(**FAST).fit(X, Y)
    display = EffectDisplay.from_estimator(model, X.tolist(), "x1", centered=True)
    expected = model.coef_[1] * (display.values - X[:, 1].mean())
    assert_allclose(display.curves["prediction"][:, 0], expected, atol=1e-9)


def test_a_votes_members_count_by_their_weights():
    model = GibbsVotingRegressor([Ridge(), DummyRegressor()], prior_masses=[3, 1], gamma=0.1)
    display = EffectDisplay.from_estimator(model.fit(X, Y), X, 0, n_points=4)
    expected = [model.predict(at(value)).mean() for value in display.values]
    assert_allclose(display.curves["prediction"][:, 0], expected)


@pytest.mark.parametrize(("cuts", "shown"), [([1], [1]), ([0.3, 1.5], [0, 1, 2])])
def test_a_classifier_is_drawn_as_probabilities(cuts, shown):
    model = GibbsClassifier(**FAST).fit(X, np.digitize(Y, cuts))
    display = EffectDisplay.from_estimator(model, X, 0, n_points=4)
    expected = np.array([model.predict_proba(at(value)).mean(axis=0) for value in display.values])
    assert list(display.curves) == list(map(str, shown))
    assert_allclose([curve[:, 0] for curve in display.curves.values()], expected.T[shown])


def test_categories_keep_their_order_their_text_and_their_gaps(table_model):
    display = EffectDisplay.from_estimator(table_model, TABLE, "size")
    expected = [table_model.predict(TABLE.assign(size=level)).mean() for level in "SML"]
    assert list(display.values) == ["S", "M", "L"]
    assert_allclose(display.curves["prediction"][:, 0], expected)
    display = EffectDisplay.from_estimator(table_model, TABLE, -2)
    display.figure_.canvas.draw()
    assert list(display.values) == [AWKWARD, "north", "(missing)"]
    fewer = EffectDisplay.from_estimator(table_model, TABLE, "site", n_points=2)
    assert "commonest 2 of 3" in fewer.ax_.get_ylabel()


def test_dates_keep_their_zone(table_model):
    display = EffectDisplay.from_estimator(table_model, TABLE, "day", n_points=200, n_rows=200)
    display.figure_.canvas.draw()
    days = pd.to_datetime(display.values, utc=True).tz_convert(ZoneInfo("Europe/Paris"))
    expected = [table_model.predict(TABLE.assign(day=day)).mean() for day in days[::99]]
    assert_allclose(display.curves["prediction"][::99, 0], expected)
    assert display.ax_.get_xlabel() == "day (UTC)"


def test_a_weekly_cycle_does_not_pass_for_a_trend():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=500)})
    y = np.cos(2 * np.pi * np.arange(500) / 7) + 0.1 * np.random.default_rng(0).normal(size=500)
    model = GibbsRegressor(features="auto", **FAST).fit(days, y)
    display = EffectDisplay.from_estimator(model, days.astype(str), "day")
    assert np.ptp(display.curves["prediction"][:, 0]) < 0.2 < np.ptp(model.predict(days)) / 5
    assert display.ax_.get_xlabel() == "day, averaged over each 2 weeks"


@pytest.mark.parametrize("feature", ["dose", "site", "day"])
def test_polars_gives_the_same_picture(table_model, feature):
    cells = TABLE.astype(object).where(TABLE.notna(), None).to_dict("list")
    one, other = (
        EffectDisplay.from_estimator(table_model, table, feature, n_points=5)
        for table in (TABLE, pl.DataFrame(cells))
    )
    assert_array_equal(one.values, other.values)
    assert_allclose(one.curves["prediction"], other.curves["prediction"])


def test_bad_input_is_named_and_opens_no_figure(table_model):
    for message, table, feature, options in [
        ("'dose', 'size'", TABLE, "age", {}),
        ("one of the 4 columns", TABLE, 4, {}),
        ("feature must", TABLE, ["dose"], {}),
        ("'dose' holds no values", TABLE.assign(dose=np.nan), "dose", {}),
        ("dense", sparse.csr_array(X), 0, {}),
        ("level", TABLE, 0, {"level": 90}),
        ("n_rows", TABLE, 0, {"n_rows": 0}),
    ]:
        with pytest.raises(ValueError, match=message):
            EffectDisplay.from_estimator(table_model, table, feature, **options)
    assert not plt.get_fignums()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_booleans_are_drawn_as_two_levels(frame, rng):
    has_pool = rng.random(60) < 0.5
    X, y = frame({"has_pool": has_pool}), 3 * has_pool + 0.1 * rng.normal(size=60)
    model = GibbsRegressor(features="auto", n_draws=64, random_state=0).fit(X, y)
    display = EffectDisplay.from_estimator(model, X, "has_pool")
    assert [tick.get_text() for tick in display.ax_.get_yticklabels()] == ["False", "True"]
    np.testing.assert_allclose(display.curves["prediction"][:, 0], [0, 3], atol=0.1)

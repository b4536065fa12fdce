"""features="auto": tables as people hold them give right answers, or errors that name a column."""

import datetime
import io
import pickle
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsRegressor, certify
from skpacbayes._estimators import certified
from tests.test_storage import PublicOnly

EFFECTS = {"north": 0.0, "east": 1.0, "west": -2.0, "islet": 4.0}


@pytest.fixture(autouse=True)
def first_quarter_is_the_anchor(monkeypatch):
    monkeypatch.setattr(
        certified, "split_rows", lambda n, *_: (np.arange(n // 4), np.arange(n // 4, n))
    )


@pytest.fixture
def houses(rng):
    """The anchor rows have no islet, and no gap in age."""
    town = rng.choice(["north", "east", "west"], 400, p=[0.7, 0.15, 0.15]).astype(object)
    town[-3:] = "islet"
    size, age = rng.normal(size=(2, 400))
    X = pd.DataFrame({"town": town, "size": size, "age": age, "new": rng.random(400) < 0.3})
    y = X["town"].map(EFFECTS) + 2 * size + X["new"] + 0.1 * rng.normal(size=400)
    X.loc[200:219, "age"], y[200:220] = np.nan, y[200:220] + 3
    return X, y.to_numpy(float)


def fit(X, y, kind=GibbsRegressor, **settings):
    return kind(features="auto", n_draws=64, random_state=0, **settings).fit(X, y)


def names(model):
    return model.features_.get_feature_names_out().tolist()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [(GibbsRegressor, {}), (MoMGibbsRegressor, {}), (GibbsRegressor, {"standardize": False})],
)
def test_coefficients_read_against_the_reference(kind, settings, houses):
    model = fit(*houses, kind, **settings)
    expected = {f"town={town}": EFFECTS[town] for town in ("east", "islet", "west")}
    expected |= {"size": 2, "age": 0, "age is missing": 3, "new": 1, "intercept": 0}
    if not settings:  # a new level is the average one
        expected["town is another value"] = np.mean([*EFFECTS.values()])
    assert model.summary().to_frame()["mean"].to_dict() == pytest.approx(expected, abs=0.15)
    assert model.features_.reference_levels == {"town": "north"}


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.convert_dtypes(),
        lambda X: X.astype({"town": "category"}),
        lambda X: X.astype(object).where(X.notna(), None),
        lambda X: X.assign(size=X["size"].map(Decimal)),
        lambda X: X.set_axis(range(4), axis=1),
        lambda X: X.to_numpy(),
        lambda X: X.to_numpy().tolist(),
        lambda X: pl.DataFrame(X.to_dict("list")).fill_nan(None),
        lambda X: pl.DataFrame(X.to_dict("list"), schema_overrides={"town": pl.Categorical}),
        pa.Table.from_pandas,
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_every_container_gives_the_same_model(convert, houses):
    X, y = houses
    before = X.copy()
    np.testing.assert_allclose(fit(convert(X), y).predict(convert(X)), fit(X, y).predict(X))
    pd.testing.assert_frame_equal(X, before)


def test_plain_numbers_pass_through(line):
    model, plain = fit(*line), GibbsRegressor(n_draws=64, random_state=0).fit(*line)
    np.testing.assert_allclose(model.coef_, plain.coef_)
    assert model.bound(method="kurtosis", kurtosis=4) == plain.bound(method="kurtosis", kurtosis=4)


def test_new_levels_rule_out_the_unclipped_methods(houses):
    model = fit(*houses)
    for method in ("subgaussian", "variance", "median_of_means"):
        with pytest.raises(ValueError, match="unclipped loss"):
            model.certificate(method=method, sigma=1.0)


def test_new_levels_and_gaps_are_predicted(houses):
    X, y = houses
    model, row = fit(X, y), X[:1]
    usual = np.mean(
        [model.predict(row.assign(town=t, size=X["size"][:100].median())) for t in EFFECTS]
    )
    for town in ("atlantis", None):
        assert model.predict(row.assign(town=town, size=np.nan)) == pytest.approx(usual, abs=0.02)
    with pytest.warns(UserWarning, match="column 'town' holds a level that fit did not see"):
        model.predict(X.assign(town=X["town"] + "ern"))


def test_declared_codes_are_levels_whatever_their_type(rng):
    X = pd.DataFrame({"site": pd.Categorical(rng.choice([1, 2, 30], 200))})
    model = fit(X, 1.0 * (X["site"] == 2) + 0.01 * rng.normal(size=200))
    new = pd.DataFrame({"site": [1.0, 2.0, 30.0, np.nan]})
    np.testing.assert_allclose(model.predict(new), [0, 1, 0, 1 / 3], atol=0.02)


def test_columns_that_the_anchor_rows_leave_empty(houses):
    X, y = houses
    late = np.arange(400) >= 396
    X = X.assign(never=np.nan, pool=np.where(late, "yes", None), depth=np.where(late, 2.5, np.nan))
    model = fit(X, y + 5 * late)
    assert names(model)[-3:] == ["pool=yes", "depth", "depth is given"]
    assert model.coef_[-3:] @ [1, 2.5, 1] == pytest.approx(5, abs=0.5)


def test_text_that_seldom_repeats_is_pooled(houses):
    X, y = houses
    X = X.assign(owner=[f"person {i}" if i % 5 else "the bank" for i in range(400)])
    with pytest.warns(UserWarning, match="'owner' is text whose values seldom repeat"):
        model = fit(X, y)
    assert [name for name in names(model) if "owner" in name] == ["owner=the bank"]
    with pytest.warns(UserWarning, match="seldom"), pytest.raises(ValueError, match="'deed'"):
        fit(pd.DataFrame({"deed": [f"d{i}" for i in range(400)]}), y)


@pytest.fixture
def shifts(rng):
    """Two years of moments in New York, with a trend, a weekend and a peak at 15:00 local time."""
    seconds = pd.to_timedelta(rng.integers(2 * 365 * 86_400, size=600), unit="s")
    when = pd.Series(pd.Timestamp("2021-01-01", tz="UTC") + seconds).dt.tz_convert(
        ZoneInfo("America/New_York")
    )
    hours = when.dt.hour + when.dt.minute / 60
    y = 3 * np.cos(2 * np.pi * (hours - 15) / 24) + seconds / pd.Timedelta(days=365.2425)
    return when, y + np.sin(2 * np.pi * (when.dt.day_of_week + hours / 24) / 7)


def test_dates_give_a_trend_and_cycles_on_the_local_clock(shifts):
    when, y = shifts
    model = fit(when.to_frame("when"), y)
    predicted = model.predict(when.to_frame("when"))
    assert np.std(predicted - y) < 0.02  # an hour's slip in summer would leave 0.3
    assert model.coef_[names(model).index("when: years")] == pytest.approx(1, abs=0.01)
    tokyo = when.dt.tz_convert(ZoneInfo("Asia/Tokyo"))
    for other in (
        tokyo.to_frame("when"),
        tokyo.astype(str).to_frame("when"),
        tokyo.astype(object).to_frame("when"),
        pl.DataFrame({"when": [moment.to_pydatetime() for moment in tokyo]}),
    ):
        np.testing.assert_allclose(model.predict(other), predicted, atol=1e-6)
    local = pl.DataFrame({"when": [moment.to_pydatetime() for moment in when]})
    local = local.select(pl.col("when").dt.convert_time_zone("America/New_York"))
    np.testing.assert_allclose(fit(local, y).predict(local), predicted, atol=1e-6)
    with pytest.raises(ValueError, match="'when' had the time zone"):
        model.predict(when.dt.tz_localize(None).to_frame("when"))


def test_days_durations_and_their_gaps(rng):
    days = [datetime.date(1990 + int(k), 1, 1) for k in rng.integers(30, size=200)]
    waits = pd.to_timedelta(rng.integers(1000, size=200), unit="h")
    X = pd.DataFrame({"day": days, "wait": waits})
    y = np.array([day.year for day in days]) + 0.5 * waits / pd.Timedelta(days=1)
    X.loc[199, "day"], X.loc[198, "wait"] = None, pd.NaT
    for table in (X, X.astype({"day": "datetime64[s]"}), X.astype(object)):
        model = fit(table, y)
        assert names(model) == ["day: years", "day is missing", "wait", "wait is missing"]
        np.testing.assert_allclose(model.coef_[::2], [1, 0.5], atol=0.01)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("n/a", "such as 'n/a'"),
        (datetime.date(2020, 1, 1), "mixes"),
        (np.inf, "infinity"),
        ([1, 2], "holds a list"),
    ],
)
@pytest.mark.parametrize("features", ["auto", None])
def test_a_bad_cell_names_its_column(cell, message, features, houses):
    X, y = houses[0][["size"]].astype(object), houses[1]
    X.iat[399, 0] = cell
    with pytest.raises((ValueError, TypeError), match=f"'size'.*{message}"):
        GibbsRegressor(features=features).fit(X, y)


def test_a_changed_table_names_its_column(houses):
    X, y = houses
    model = fit(X, y)
    for column, value in [("size", "large"), ("town", 3.0), ("age", pd.Timestamp(0))]:
        with pytest.raises(ValueError, match=f"Column '{column}' held"):
            model.predict(X.assign(**{column: value}))
    numbered = X.set_axis(range(4), axis=1)
    with pytest.raises(ValueError, match="Column '2' stands where '1' did"):
        fit(numbered, y).predict(numbered[[0, 2, 1, 3]])
    with pytest.raises(TypeError, match="Column 7 is not named by a string"):
        fit(X.rename(columns={"age": 7}), y)


@pytest.mark.parametrize(
    ("values", "word"),
    [(["a", "b"], "text"), ([1.0, np.nan], "NaN"), (pd.to_datetime(["2020", "2021"]), "dates")],
)
def test_without_features_the_error_names_column_and_remedy(values, word):
    X = pd.DataFrame({"fine": np.arange(20.0), "odd": np.resize(values, 20)})
    for table in (X, X[["odd"]]):
        with pytest.raises(ValueError, match=f"column 'odd' holds {word}.*features=\"auto\""):
            GibbsClassifier().fit(table, np.arange(20) % 2)


@pytest.mark.parametrize("features", ["auto", "flexible"])
def test_searches_pipelines_and_pickles(features, houses):
    X, y = houses
    model = make_pipeline(GibbsClassifier(features=features, n_draws=32, random_state=0))
    search = GridSearchCV(model, {"gibbsclassifier__temperature": [1, 2]}, cv=2).fit(X, y > 0)
    copy = PublicOnly(io.BytesIO(pickle.dumps(search))).load()
    np.testing.assert_array_equal(copy.predict_proba(X), search.predict_proba(X))
    assert certify(copy) == search.best_estimator_[-1].certificate(n_candidates=2)
    assert get_tags(model[-1]).input_tags.allow_nan


@pytest.mark.filterwarnings("ignore")
class TestContract:
    @pytest.fixture(autouse=True)
    def first_quarter_is_the_anchor(self):
        """The checks' rows come sorted, so they keep the random split."""

    @parametrize_with_checks(
        [GibbsRegressor(features="flexible", n_draws=16)],
    )
    def test_scikit_learn_checks(self, estimator, check):
        check(estimator)


def test_periods_are_read_as_the_dates_on_which_they_start(rng):
    months = pd.Series(pd.period_range("2001-01", periods=60, freq="M")).shift()
    y, model = rng.normal(size=60), GibbsRegressor(features="auto", n_draws=64, random_state=0)
    tables = [pd.DataFrame({"month": each}) for each in (months, months.dt.to_timestamp())]
    np.testing.assert_array_equal(*(model.fit(X, y).predict(X) for X in tables))

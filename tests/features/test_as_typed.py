"""Tables as typed give the clean table's result, or an error that names a column and a remedy."""

import datetime
import pickle
import tracemalloc
import unicodedata
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import Ridge

from skpacbayes import (
    GibbsClassifier,
    GibbsCurveRegressor,
    GibbsRegressor,
    GibbsVotingClassifier,
    GibbsVotingRegressor,
)
from skpacbayes._estimators.inputs import read_X
from skpacbayes._features.cells import read_columns
from skpacbayes._features.learn import learn_table
from skpacbayes._migrations import migrate

AGES = np.arange(20, 80).astype(str).tolist()
DAYS = pd.Series(pd.date_range("2020-11-02", periods=60))


def fit(X, y, seed=0, kind=GibbsRegressor, **arguments):
    return kind(features="auto", n_draws=64, random_state=seed).fit(X, y, **arguments)


def table_of(X):
    """Return the transformer for which every row is an anchor row."""
    columns = read_columns(read_X(GibbsRegressor(), X, "cells", reset=True))
    return learn_table(columns, True).with_appended(columns)


def column(values):
    return pd.DataFrame({"v": values})


@pytest.mark.parametrize(
    ("values", "shown", "remedy"),
    [
        *[([*AGES, odd], odd, "to_numeric") for odd in ("?", "-", "<5", "unknown", "7O", " 72")],
        (["1", "2", "3"] * 20 + ["NA"], "NA", "na_values"),
        (["1", "2", "3"] * 20 + ["<1"], "<1", "to_numeric"),
        (["NA"] * 50 + ["3.5"], "NA", "na_values"),
        *[
            ([form.format(age) for age in AGES], form.format(20), "to_numeric")
            for form in ("{},5", "{}.5%", "{}.5", "${},000", "{} kg", "−{}")
        ],
        *[
            (DAYS.dt.strftime(form).tolist(), DAYS[0].strftime(form), "to_datetime")
            for form in ("%d/%m/%Y", "%d-%b-%Y", "%m/%d/%y %H:%M", "%B %d, %Y", "%d.%m.%Y", "%Y-%m")
        ],
        ([*DAYS.astype(str), "soon"], "soon", "to_datetime"),
        ([f"12:{age}" for age in AGES[:40]], "12:20", "to_timedelta"),
    ],
)
def test_numbers_and_dates_as_text_are_refused(values, shown, remedy):
    for X in (column(values), pl.DataFrame({"v": values})):
        with pytest.raises(ValueError, match=f"Column 'v'.*{remedy}") as caught:
            fit(X, np.arange(len(values)))
        assert repr(shown) in str(caught.value)


@pytest.mark.parametrize(
    "values",
    [
        ["0", "1", "2", "3+"],
        ["4", "6", "8"] * 10 + ["rotary"],
        [*AGES, "36A"],
        ["0.5", "1.0", "2.0"],
        ["10-19", "20-29", "30-39"],
        ["1.2.10", "1.3.11"],
        [f"{row}{seat}" for row in range(20) for seat in "ABC"],
        [f"10{age}" for age in AGES],
    ],
)
def test_labels_with_digits_stay_levels(values):
    assert len(table_of(column(values * 3)).get_feature_names_out()) == len(set(values))


def test_whole_numbers_as_text_are_labels_with_a_warning():
    with pytest.warns(UserWarning, match="'v' holds whole numbers as text.*to_numeric"):
        assert table_of(column(AGES * 3)).reference_levels == {"v": "20"}


@pytest.mark.parametrize("form", ["%Y/%m/%d", " %Y-%m-%d ", "%Y-%m-%dT%H:%M:%S.0"])
def test_dates_that_lead_with_the_year_give_the_trend(form):
    model = fit(column(DAYS.dt.strftime(form)), 0.1 * np.arange(60))
    assert model.predict(column(["2021-01-01"])) == pytest.approx(6.0, abs=0.01)


@pytest.mark.parametrize(
    "text", ["13:00:00.5+01", "13:00:00.500+0100", "12:00:00.5 UTC", "06:30:00.5-05:30"]
)
def test_every_python_reads_an_offset_alike(text):
    table = table_of(column(["2020-01-01T00:00Z", "2020-01-01T01:00Z"]))
    years = table.transform(column([f"1970-01-01 {text}"]))
    assert years.item() * 365.2425 * 86_400 == pytest.approx(43_200.5, abs=1e-6)


def test_spellings_of_a_level_are_one_level(rng):
    clean = rng.choice(["Yes", "no", "Zürich", "2"], 200).astype(object)
    y = pd.Series(clean).map({"Yes": 1, "no": 2, "Zürich": 3, "2": 4}) + rng.normal(size=200)
    others = {"Yes": "yes ", "no": "\xa0NO.", "Zürich": unicodedata.normalize("NFD", "Zürich")}
    typed = np.array([{**others, "2": "2.0"}[level] for level in clean], dtype=object)
    expected = (model := fit(column(clean), y)).predict(column(clean))
    np.testing.assert_array_equal(model.predict(column(typed)), expected)
    mixed = column(np.where(np.arange(200) % 15, clean, typed))
    np.testing.assert_array_equal(fit(mixed, y).predict(mixed), expected)


def test_common_spellings_are_levels_of_their_own(rng):
    genes = rng.choice(["AA", "Aa", "aa"], 300, p=[0.5, 0.45, 0.05])
    model = fit(column(genes), np.char.count(genes, "a") + 0.1 * rng.normal(size=300))
    predicted = model.predict(column(["AA", " Aa", "aa"]))
    np.testing.assert_allclose(predicted, [0, 1, 2], atol=0.1)
    model = fit(rng.normal(size=(300, 1)), genes, kind=GibbsClassifier)
    assert model.classes_.tolist() == ["AA", "Aa", "aa"]
    with pytest.raises(ValueError, match=r"'v' holds both 'AA' and 'Aa'.*rename"):
        fit(column(["AA", "Aa", "b"] * 4), np.arange(12))


def test_codes_survive_a_gap_and_a_csv_reader():
    table = table_of(column(["02002", "1002", "77", "77"] * 3))
    expected = table.transform(column(["02002", "1002", None]))
    floats = column([2002, 1002, np.nan])
    for X in (floats, floats.astype(str), column([2002, "1002", None])):
        np.testing.assert_array_equal(table.transform(X), expected)
    assert not np.array_equal(expected[0], expected[1])


def test_a_row_is_read_as_it_would_be_alone():
    table = table_of(column(np.arange(9.0)))
    assert table.transform(column(["72 ", 3, "nan"])).ravel().tolist() == [72, 3, 4]
    for values in (["?"], [*AGES, "?"]):
        with pytest.raises(ValueError, match=r"'v' held numbers.*such as '\?'"):
            table.transform(column(values))
    with pytest.raises(ValueError, match="'v' held durations in fit, and now holds numbers"):
        table_of(column(DAYS - DAYS[0])).transform(column([3600]))


def test_a_declared_category_is_levels_whatever_it_holds():
    days, codes = pd.concat([DAYS[:3]] * 4), pa.array([5, 7, 30] * 4)
    for declared, bare in [
        (column(days.astype("category")), column(days)),
        (column(days.astype(str).astype("category")), column(days)),
        (pa.table({"v": codes.dictionary_encode()}), pa.table({"v": codes})),
    ]:
        table = table_of(declared)
        assert len(np.unique(table.transform(declared), axis=0)) == 3
        assert all("=" in name for name in table.get_feature_names_out()[1:])
        np.testing.assert_array_equal(table.transform(bare), table.transform(declared))


def test_a_column_with_few_values_keeps_them_on_every_seed(rng):
    X = pd.DataFrame({"x": rng.normal(size=400), "v": np.nan})
    X.loc[:3, "v"] = [992, 998, 1003, 1009]
    y = X["x"] + (X["v"] - 1000).fillna(0) + 0.1 * rng.normal(size=400)
    were_appended = set()
    for seed in range(5):
        model = fit(X, y, seed)
        new = pd.DataFrame({"x": 0, "v": [995, 1005, np.nan]})
        np.testing.assert_allclose(model.predict(new), [-5, 5, 0], atol=0.3)
        is_appended = model.features_.layout().is_appended
        assert not model.features_.transform(new)[-1, is_appended].any()
        were_appended.add(bool(is_appended.any()))
    assert were_appended == {True, False}


def test_two_offsets_keep_the_local_clock(rng):
    hours = pd.to_timedelta(rng.integers(365 * 24, size=300), unit="h")
    when = pd.Series(pd.Timestamp("2021", tz="UTC") + hours).dt.tz_convert("Europe/Paris")
    named, written = table_of(column(when)), table_of(column(when.astype(str)))
    expected = named.transform(column(when))
    daily = expected[:, named.get_feature_names_out().tolist().index("v: cos 1 of the day")]
    np.testing.assert_allclose(daily, np.cos(2 * np.pi * when.dt.hour / 24), atol=1e-9)
    for values in (when, when.astype(str)):
        np.testing.assert_allclose(written.transform(column(values)), expected)
    with pytest.raises(ValueError, match=r"'v' had the offsets UTC\+1 and UTC\+2.*tz_convert"):
        written.transform(column(when.dt.tz_convert("UTC")))
    assert b"pytz" not in pickle.dumps(named)


@pytest.mark.parametrize(
    ("zone", "stored"),
    [
        (ZoneInfo("Asia/Tokyo"), "Asia/Tokyo"),
        (pd.Timestamp("2020", tz="Europe/Paris").tzinfo, "Europe/Paris"),
        (datetime.timezone(datetime.timedelta(hours=-2)), -7200),
    ],
)
def test_a_zone_that_was_stored_as_an_object_opens(zone, stored):
    dates = migrate({"encoder": {"__record__": "dates", "zone": zone}}, 2)["encoder"]
    assert dates["zones"] == (stored,)


def test_the_period_is_that_of_all_training_rows():
    table = fit(column(DAYS), np.arange(60)).features_
    assert table.periods == {"v": ("2020-11-02", "2020-12-31", False)}
    new = column(["2020-11-01", "2020-11-02", None, "2020-12-31", "2021-01-01"])
    assert table.read(new).beyond_period()["v"].tolist() == [True, False, False, False, True]


def test_a_long_table_is_encoded_in_slices(rng):
    X = pd.DataFrame({f"c{j}": rng.integers(50, size=20_000) for j in range(4)}).astype("category")
    table = table_of(X)
    tracemalloc.start()
    rows = table.read(X)
    part, peak = rows[500:600], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(rows.shape) / 10
    np.testing.assert_array_equal(part[:, 1:50].toarray(), table.transform(X[500:600])[:, 1:50])


def test_too_many_levels_or_classes_are_blamed():
    table = table_of(pd.DataFrame({"few": ["a", "b"] * 150, "shop": pd.Categorical(AGES * 5)}))
    table.check_room(10**7, 1, 62, is_dense=False)
    for arguments, message in [
        ((1000, 1, 61), "62 indicators.*room for 61.*'shop'"),
        ((10**7, 1, 62), "5.0 GB.*'shop'"),
        ((1000, 100, 29), "y holds 100 classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            table.check_room(*arguments, is_dense=True)
    wide = pd.DataFrame({f"c{j}": np.arange(4000) % 150 for j in range(30)}).astype("category")
    with pytest.raises(ValueError, match="4,500 indicators"):
        fit(wide, np.arange(4000))
    with pytest.raises(ValueError, match="y holds 800 classes"):
        GibbsClassifier().fit(np.ones((4000, 4)), np.arange(4000) % 800)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("kind", [GibbsClassifier, GibbsVotingClassifier])
def test_a_y_that_names_the_rows_is_refused(kind):
    with pytest.raises(ValueError, match="y holds 200 classes in 200 rows"):
        kind().fit(np.zeros((200, 1)), [f"id{row}" for row in range(200)])


def test_spellings_of_a_class_or_a_group_are_one(two_classes):
    X, y = two_classes
    clean, is_odd = np.where(y, "Yes", "No"), np.arange(300) % 20 == 0
    typed = np.where(is_odd, np.where(y, "yes ", " NO"), clean)
    groups = np.repeat([f"p{k}" for k in range(100)], 3)
    expected = fit(X, clean, kind=GibbsClassifier, groups=groups)
    with pytest.warns(UserWarning, match="' NO', 'yes ' is read as another spelling"):
        model = fit(
            X, typed, kind=GibbsClassifier, groups=np.where(is_odd, np.char.upper(groups), groups)
        )
    assert "' NO', 'yes '" in str(model.certificate())
    assert model.classes_.tolist() == ["No", "Yes"]
    assert model.bound() == expected.bound()
    assert model.score(X, typed) == expected.score(X, clean)
    scores = model.outlier_scores(X[is_odd], typed[is_odd])
    np.testing.assert_allclose(scores, expected.outlier_scores(X, clean)[is_odd], rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (GibbsRegressor, [1.0, 2.0, np.nan, 4.0]),
        (GibbsRegressor, np.ma.array([1, 2, 3, 4], mask=[0, 0, 1, 0])),
        (GibbsVotingRegressor, pl.Series([1, 2, None, 4])),
        (GibbsClassifier, ["a", "b", np.nan, "a"]),
        (GibbsClassifier, ["a", "b", " ", "a"]),
        (GibbsClassifier, pd.array([True, False, None, True])),
        (GibbsVotingClassifier, pa.chunked_array([["a", "b", None, "a"]])),
    ],
)
def test_a_missing_y_names_its_rows(kind, y):
    with pytest.raises(ValueError, match=r"y contains NaN.* 1 of 4 rows, at positions 2\."):
        kind().fit(np.eye(4), y)


def test_a_missing_y_names_the_labels_of_its_rows():
    with pytest.raises(ValueError, match=r"at positions 1 \(labelled Bern\)"):
        GibbsRegressor().fit(np.eye(2), pd.Series({"Basel": 1.0, "Bern": None}))


@pytest.mark.parametrize("times", [DAYS, DAYS - DAYS[0], DAYS.dt.tz_localize("UTC")])
def test_times_are_never_read_as_ticks(times):
    numbers, model, frame = np.arange(60.0), GibbsRegressor(), column(times)
    curve = GibbsCurveRegressor(lambda x, slope: slope * x)
    for X in (frame, frame.astype("category"), pl.from_pandas(frame), frame.to_numpy()):
        for estimator in (model, curve, GibbsVotingRegressor()):
            with pytest.raises(ValueError, match=r"column '(v|x0)' holds (dates|durations|text)"):
                estimator.fit(X, numbers)
    with pytest.raises(ValueError, match=r"holds (dates|durations)"):
        curve.fit(times, numbers)
    for name, arguments in [("y", [times]), ("sample_weight", [numbers, times])]:
        with pytest.raises(ValueError, match=f"{name} must hold numbers, but holds d"):
            model.fit(numbers[:, None], *arguments)


def test_a_users_model_gets_times_in_the_unit_of_the_fit():
    waits, model = column(DAYS - DAYS[0]).astype("m8[us]"), Ridge()
    for first, later in [
        (waits, waits.astype("m8[ns]")),
        (waits.to_numpy(), waits.to_numpy().astype("m8[s]")),
        (pl.from_pandas(waits), pl.from_pandas(waits.astype("m8[ms]"))),
    ]:
        read_X(model, first, "as given", reset=True)
        assert np.asarray(read_X(model, later, "as given", reset=False)).dtype == "m8[us]"
    with pytest.raises(ValueError, match="NaT"):
        read_X(model, column([datetime.timedelta(1), None]), "as given", reset=False)


def test_a_mask_marks_gaps(line):
    X, y = line
    mask = np.arange(X.size).reshape(X.shape) % 50 == 0
    masked, gappy = np.ma.array(np.where(mask, -999, X), mask=mask), np.where(mask, np.nan, X)
    np.testing.assert_array_equal(fit(masked, y).predict(masked), fit(gappy, y).predict(gappy))
    with pytest.raises(ValueError, match="column 'x0' holds NaN"):
        GibbsRegressor().fit(masked, y)
    for name in ("sample_weight", "groups"):
        with pytest.raises(ValueError, match=f"{name} .*missing"):
            GibbsRegressor().fit(X, y, **{name: np.ma.array(np.arange(300), mask=mask[:, 0])})
    exposure = np.ma.array(np.ones(300), mask=mask[:, 0])
    with pytest.raises(ValueError, match=r"exposure .*NaN"):
        GibbsRegressor(loss="poisson").fit(X, np.arange(300) % 3, exposure=exposure)

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from skpacbayes.datasets import contaminate

KINDS = ["response", "leverage", "heavy_tails", "flip", "far"]


def sample(kind, n=2000):
    rng = np.random.default_rng(0)
    X = rng.normal([3, -7], [2, 50], size=(n, 2))
    y = X @ [1, -0.05] + rng.normal(size=n)
    return X, np.array(["a", "bb", "ccc"])[np.digitize(y, [2, 4])] if kind in KINDS[3:] else y


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_masked_rows_of_a_copy_change(kind):
    X, y = sample(kind)
    X.flags.writeable = y.flags.writeable = False
    X_bad, y_bad, mask = contaminate(X, y, kind=kind, fraction=0.2, random_state=0)
    assert mask.sum() == 400
    assert_array_equal(y_bad != y, mask)
    assert_array_equal((X_bad != X).any(axis=1), mask & (kind in ("leverage", "far")))
    assert not np.shares_memory(X, X_bad)
    assert mask[contaminate(X, y, kind=kind, fraction=0.1, random_state=0)[2]].all()
    assert_array_equal(contaminate(X, y, kind=kind, fraction=0)[1], y)


@pytest.mark.parametrize(
    ("kind", "law"), [("response", stats.uniform(10, 20)), ("heavy_tails", stats.t(3))]
)
def test_noise_follows_its_law(kind, law):
    X, y = sample(kind)
    y_bad = contaminate(X, y, kind=kind, fraction=1, df=3, random_state=0)[1]
    assert stats.kstest((y_bad - y) / y.std(), law.cdf).pvalue > 0.001


def test_leverage_rows_oppose_the_trend():
    X, y = sample("leverage")
    X_bad, y_bad, _ = contaminate(X, y, kind="leverage", fraction=1, random_state=0)
    clean = np.c_[X, y]
    scores = (np.c_[X_bad, y_bad] - clean.mean(axis=0)) / clean.std(axis=0)
    assert_allclose(scores.mean(axis=0), [5, -5, -10], atol=0.1)
    assert_allclose(scores.std(axis=0), 1, atol=0.07)


def test_far_rows_move_tenfold_and_take_any_other_class():
    X, y = sample("far")
    X_bad, y_bad, mask = contaminate(X, y, kind="far", random_state=0)
    assert_allclose(X_bad[mask] - X.mean(axis=0), 10 * (X[mask] - X.mean(axis=0)))
    assert set(y_bad[mask & (y == "a")]) == {"bb", "ccc"}


@pytest.mark.parametrize("kind", KINDS)
def test_containers_are_kept_and_give_the_same_values(kind):
    X, y = sample(kind, 40)
    X, index = X.round().astype(int), np.arange(40)[::-1]
    expected = contaminate(X.astype(float), y, kind=kind, random_state=0)
    tables = pd.DataFrame(X, index, ["u", "v"]), pd.Series(y, index, name="t")
    polars = pl.DataFrame(X, schema=["u", "v"]), pl.Series("t", y)
    for given in (tables, polars, (X.tolist(), y.tolist())):
        result = contaminate(*given, kind=kind, random_state=0)
        assert_allclose(np.asarray(result[0]), expected[0])
        assert list(result[1]) == list(expected[1])
        if not isinstance(given[0], list):
            assert (type(result[0]), type(result[1])) == tuple(map(type, given))
            assert (list(result[0].columns), result[1].name) == (["u", "v"], "t")
    for part in contaminate(*tables, kind=kind)[:2]:
        assert_array_equal(part.index, index)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "swap"}, "kind"),
        ({"fraction": 1.5}, "fraction"),
        ({"df": 0}, "df"),
        ({"kind": "flip"}, "continuous"),
        ({"kind": "flip", "y": [1, 1, 1]}, "two classes"),
        ({"y": ["a", "b", "a"]}, "numbers in y"),
        ({"y": [1, np.nan, 2]}, "NaN"),
        ({"y": [1, 2]}, "inconsistent"),
        ({"kind": "leverage", "X": sparse.eye_array(3)}, "dense"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        contaminate(**{"X": np.eye(3), "y": [0.5, 1.5, 2.5], **change})


def test_bad_cells_strike_each_many_valued_column_and_nothing_else():
    X, y = sample("cells", 500)
    frame = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "flag": y > 3, "text": "a"}, y)
    frame.iloc[:250, 1] = np.nan
    bad, y_bad, mask = contaminate(frame, y, kind="cells", fraction=0.2, random_state=0)
    pd.testing.assert_frame_equal(bad[["flag", "text"]], frame[["flag", "text"]])
    assert_array_equal(y_bad, y)
    assert_array_equal(bad.isna(), frame.isna())
    changed = (bad != frame) & frame.notna()
    assert_array_equal(mask, changed.any(axis=1))
    assert changed["u"].sum() == 100 < mask.sum()
    ratios = (bad["u"] / frame["u"]).where(bad["u"] != -999, -999)
    assert set(ratios.round(9)) == {1, 10, 100, 0.1, 0, -999}


def test_a_wrong_unit_strikes_the_column_that_matters_most():
    X, y = sample("flip", 200)
    bad, _, mask = contaminate(X, y, kind="units", random_state=0)
    assert mask.sum() == 20
    assert_allclose(bad / X, np.where(mask[:, None], [1, 2.20462], 1))
    with pytest.raises(ValueError, match="over 10 distinct numbers"):
        contaminate(X > 0, y, kind="units")

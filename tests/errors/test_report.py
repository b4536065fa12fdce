"""What users see of the cells: CellRepair, its report, and their display."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skpacbayes._errors.cells import KINDS, Doubts
from skpacbayes._errors.report import MEANINGS, report_errors
from skpacbayes.datasets import contaminate
from skpacbayes.plotting import CellDisplay
from skpacbayes.preprocessing import CellRepair

AREA = "<b>$area$"


def houses(n=120):
    rng = np.random.default_rng(0)
    town = rng.choice(["Ayr", "Bath"], n)
    area = (np.where(town == "Ayr", 60, 90) + rng.normal(0, 4, n)).round()
    columns = {"town": town, AREA: area, "age": rng.integers(20, 60, n), "rooms": 3 + area // 10}
    frame = pd.DataFrame(columns, index=[f"h{i}" for i in range(n)])
    frame["sold"] = pd.date_range("2020-01-01", periods=n)
    frame.loc["h1", "rooms"] = np.nan
    return frame


def dirty():
    frame = houses()
    frame.loc["h5", AREA] /= 10
    frame.loc[["h7", "h8", "h9"], "age"] = -999
    return frame


@parametrize_with_checks([CellRepair()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_frame_keeps_all_but_its_wrong_cells():
    given, expected = dirty(), houses()
    repaired = CellRepair().fit_transform(given)
    pd.testing.assert_frame_equal(given, dirty())
    pd.testing.assert_frame_equal(repaired.drop(columns="age"), expected.drop(columns="age"))
    assert repaired["age"].between(20, 60).all()
    assert not np.shares_memory(CellRepair().fit_transform(expected)[AREA], expected[AREA])


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, np.asarray, lambda X: X.to_numpy().tolist()]
)
def test_any_container_gets_the_same_repairs(convert):
    frame = dirty().reset_index(drop=True)
    repair = CellRepair().fit(X := convert(frame))
    repaired = repair.transform(X)
    assert isinstance(repaired, np.ndarray if isinstance(X, list) else type(X))
    ages = repaired[:, 2] if isinstance(repaired, np.ndarray) else repaired["age"].to_numpy()
    assert_allclose(ages.astype(float), CellRepair().fit_transform(frame)["age"])
    assert repair.find_errors(X).rows.tolist() == [5, 7, 8, 9]


def test_text_helps_to_fill_a_cell():
    new = houses().iloc[:20].assign(rooms=np.nan, **{AREA: -12_345})
    filled = CellRepair().fit(houses()).transform(new)[AREA]
    assert_allclose(filled, np.where(new["town"] == "Ayr", 60, 90), atol=5)


def test_set_output_and_single_precision():
    X = dirty()[[AREA, "age"]].to_numpy(np.float32)
    assert CellRepair().fit_transform(X).dtype == np.float32
    repaired = CellRepair().set_output(transform="polars").fit_transform(X)
    assert repaired.columns == ["x0", "x1"]
    assert repaired["x1"].min() > 0


@pytest.mark.parametrize("model", [Ridge(), LogisticRegression()])
def test_a_pipeline_withstands_bad_cells(model):
    rng = np.random.default_rng(0)
    X = rng.normal(10, 1, (600, 4))
    y = X.sum(axis=1) if isinstance(model, Ridge) else np.where(X.sum(axis=1) > 40, "a", "b")
    X = contaminate(X, y, kind="cells", fraction=0.03, random_state=0)[0]
    assert make_pipeline(CellRepair(), model).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95


def test_bad_input():
    repair = CellRepair().fit(houses())
    with pytest.raises(ValueError, match="'age' held numbers in fit, and now holds text"):
        repair.transform(houses().assign(age="old"))
    with pytest.raises(TypeError, match="CellRepair takes no sparse"):
        repair.fit(sparse.eye_array(3))
    with pytest.raises(ValueError, match="inconsistent numbers"):
        repair.fit(houses(), [1, 2])


def test_the_report_as_text_html_frame_and_pickle():
    repair = pickle.loads(pickle.dumps(CellRepair().fit(dirty())))
    report, area = pickle.loads(pickle.dumps(repair.find_errors(dirty()))), houses().loc["h5", AREA]
    line = f"row h5, {AREA}: {area / 10:g} is probably {area:g} (a misplaced decimal point)"
    assert str(report).splitlines()[:2] == ["4 values doubted, in 4 of 120 rows:", line]
    assert "<b>" not in report._repr_html_()
    assert "&lt;b&gt;" in report._repr_html_()
    table = report.to_frame()
    assert table.iloc[0].to_dict() == {
        "row": "h5",
        "column": AREA,
        "value": area / 10,
        "suggested": pytest.approx(area),
        "kind": "decimal",
        "probability": pytest.approx(1, abs=0.01),
        "repaired": True,
    }
    empty = repair.find_errors(houses())
    assert (len(empty), str(empty)) == (0, "No value is doubted in 120 rows.")
    assert list(empty.to_frame()) == list(table)


def doubts(rows, columns, values, suggested, kinds):
    kinds, sure = [KINDS.index(kind) for kind in kinds], np.ones(len(rows))
    return Doubts(*map(np.array, (rows, columns, values, suggested, kinds, sure, sure > 0)))


def test_the_report_names_partners_factors_and_labels():
    cells = doubts(
        [0, 0, 2], [0, 1, 1], [166, 57, 154], [57, 166, 70], ["exchanged"] * 2 + ["unit"]
    )
    labels = doubts([1], [0], np.array(["cat"], object), np.array(["dog"], object), ["label"])
    report = report_errors(cells, "wh", n_rows=3, responses=labels, y_name="pet")
    assert str(report).splitlines()[1:] == [
        "row 0, w: 166 is probably 57 (exchanged with h)",
        "row 0, h: 57 is probably 166 (exchanged with w)",
        "row 1, pet: 'cat' is probably 'dog' (a wrong label)",
        "row 2, h: 154 is probably about 70 (another unit, 2.2 times too large)",
    ]
    assert str(report_errors(cells, "wh", n_rows=3)).endswith(str(report).splitlines()[-1])
    assert tuple(MEANINGS) == KINDS


def test_a_long_report_shows_its_rare_kinds():
    cells = doubts(range(500), [0] * 500, [-999.0] * 499 + [9], [1.0] * 500, ["wild"] * 500)
    text = str(report_errors(cells, ["a"], n_rows=500))
    assert len(text.splitlines()) < 30
    assert all(part in text for part in ("row 499, a", "480 more", " 499\n"))


def test_the_display_marks_each_doubted_cell():
    display = CellDisplay.from_estimator(CellRepair().fit(dirty()), dirty())
    decimal, code = display.ax_.collections
    assert_array_equal(decimal.get_offsets(), [[5, 1]])
    assert_array_equal(code.get_offsets(), [[7, 2], [8, 2], [9, 2]])
    assert display.ax_.get_yticklabels()[1].get_text() == r"<b>\$area\$"
    assert not CellDisplay.from_estimator(CellRepair().fit(houses()), houses()).ax_.collections
    with pytest.raises(TypeError, match="result of find_errors"):
        CellDisplay.from_report(dirty())
    plt.close("all")

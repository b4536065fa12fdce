"""What a user reads after giving a raw table: the summary, and the errors about y."""

import numpy as np
import pandas as pd
import pytest

from skpacbayes import GibbsClassifier, GibbsRegressor, summary


@pytest.mark.parametrize(
    ("kind", "n_tables"), [(GibbsRegressor, 1), (GibbsClassifier, 3)], ids=["numbers", "classes"]
)
def test_a_flexible_summary_prints_the_tables_own_columns(kind, n_tables, rng):
    X = pd.DataFrame(rng.normal(size=(80, 2)), columns=["age", "dose"])
    model = kind(features="flexible", n_draws=128, random_state=0).fit(X, np.arange(80) % 3)
    report = summary(model)
    lines = str(report).split("\n\n")[1].splitlines()[1:]
    assert [line.split()[-5] for line in lines] == ["age", "dose", "intercept"] * n_tables
    assert len(report.to_frame()) == model.coef_.size + n_tables > 20
    assert "not the whole effect" in str(report)


@pytest.mark.parametrize(
    ("kind", "cause"), [(GibbsRegressor, "needs numbers in y"), (GibbsClassifier, "y contains NaN")]
)
def test_a_column_of_text_with_gaps_is_refused_as_y(kind, cause):
    with pytest.raises(ValueError, match=cause):
        kind().fit(np.arange(9.0)[:, None], pd.Series(["a", "b", np.nan] * 3))


def test_the_summary_names_each_reference_level(rng):
    X = pd.DataFrame({"town": ["Ayr"] * 7 + ["Bath", "Cork"], "sex": ["f"] * 8 + ["m"]})
    X = pd.concat([X] * 12)
    model = GibbsRegressor(features="auto", n_draws=64, random_state=0).fit(X, rng.random(108))
    assert "against a reference:\n  town=Ayr\n  sex=f\n" in str(model.summary())

"""Classes that are not what the user meant: a slip of the pen, or an order that was lost."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from skpacbayes import GibbsClassifier, GibbsVotingClassifier
from skpacbayes.losses import Ordinal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
QUICK, LEVELS = {"n_draws": 64, "random_state": 0}, ["low", "medium", "high"]
TOOLS = [
    lambda model, X, y: cross_val_predict(model, X, y, cv=2, method="predict_proba"),
    lambda model, X, y: StackingClassifier([("ours", model)], cv=2).fit(X, y),
    lambda model, X, y: VotingClassifier([("ours", model)]).fit(X, y),
]


@pytest.fixture
def ratings(rng):
    X = rng.normal(size=(300, 4))
    codes = np.digitize(2 * X[:, 0] + rng.logistic(size=300), [-1.5, 1.5])
    return X, pd.Series(pd.Categorical.from_codes(codes, LEVELS, ordered=True))


@pytest.mark.parametrize("tool", TOOLS)
def test_an_order_that_a_tool_loses_is_told_and_the_remedy_works(tool, ratings):
    X, y = ratings
    with pytest.warns(UserWarning, match=r"order \[(1, 2, 0|0, 2, 1)\], or its.*y\.cat\.codes"):
        tool(GibbsClassifier(loss="ordinal", **QUICK), X, y)
    with pytest.raises(ValueError, match=r"y\.cat\.codes"):
        tool(GibbsClassifier(loss=Ordinal(LEVELS), **QUICK), X, y)
    tool(GibbsClassifier(loss="ordinal", **QUICK), X, y.cat.codes)


def test_a_category_that_was_ordered_by_the_alphabet_is_told(ratings):
    X, y = ratings
    with pytest.warns(UserWarning, match="'medium', 'high'|'high', 'medium'"):
        GibbsClassifier(loss="ordinal", **QUICK).fit(X, pd.Categorical(list(y), ordered=True))


def test_many_idle_columns_cast_no_doubt_on_an_order(rng):
    X, y = rng.normal(size=(120, 60)), np.arange(120) % 5
    assert GibbsClassifier(loss="ordinal", **QUICK).fit(X, y).order_.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "model", [GibbsClassifier(**QUICK), GibbsVotingClassifier([LogisticRegression()])]
)
@pytest.mark.parametrize(
    ("labels", "count", "told"),
    [
        (["no", "yes", "yse"], 4, r"'yse' in 4 \(like 'yes'\)"),
        (["no", "yes", "?"], 1, r"'\?' in 1\."),
        ([0, 1, 11], 2, "11 in 2"),
    ],
)
def test_a_slip_in_a_label_is_named(model, labels, count, told, rng):
    with pytest.warns(UserWarning, match=told):
        model.fit(rng.normal(size=(200 + count, 2)), np.repeat(labels, [100, 100, count]))


@pytest.mark.parametrize("counts", [[100, 1], [100, 30, 8, 2, 1]])
def test_classes_that_are_merely_rare_are_no_slips(counts, rng):
    y = np.repeat(list("abcde")[: len(counts)], counts)
    assert len(GibbsClassifier(**QUICK).fit(rng.normal(size=(len(y), 2)), y).classes_) == len(
        counts
    )

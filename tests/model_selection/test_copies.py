import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier

from skpacbayes import GibbsClassifier, GibbsVotingClassifier

MODELS = [
    GibbsClassifier(n_draws=64, random_state=0),
    GibbsVotingClassifier([DecisionTreeClassifier()], random_state=0),
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "form", [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.csr_array]
)
def test_repeated_rows_warn(model, form, two_classes):
    X, y = (np.repeat(part[:100], 4, axis=0) for part in two_classes)
    with pytest.warns(UserWarning, match="copy an anchor row"):
        model.fit(form(X), y)


def test_rows_that_differ_only_in_text_are_not_copies(two_classes):
    X, y = (np.repeat(part[:100], 4, axis=0) for part in two_classes)
    table = pd.DataFrame(X, columns=list("abc")).assign(visit=list("wxyz") * 100)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        GibbsVotingClassifier([DummyClassifier()], random_state=0).fit(table, y)


def test_rounded_columns_rule_out_chance_together(rng):
    X, y = rng.normal(size=(200, 6)).round(1), rng.integers(2, size=200)
    with pytest.warns(UserWarning, match="copy an anchor row"):
        MODELS[1].fit(np.tile(X, (4, 1)), np.tile(y, 4))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=(2000, 2)),
        lambda rng: rng.lognormal(size=(500, 1))[rng.integers(500, size=2000)],
        lambda rng: rng.integers(4, size=(2000, 3)),
        lambda rng: rng.integers(500, size=(2000, 1)) / 7,
        lambda rng: rng.normal(size=(2000, 2)).round(1),
        lambda rng: rng.normal(size=(2000, 2)) * (rng.random((2000, 1)) < 0.2),
    ],
)
def test_independent_rows_are_silent_even_where_they_coincide(draw, rng):
    X = draw(rng)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        MODELS[1].fit(X, X[:, 0] > np.median(X[:, 0]))


@pytest.mark.parametrize("ids", [np.arange(800), np.arange(800.0), [f"r{i}" for i in range(800)]])
def test_an_id_column_neither_hides_copies_nor_makes_them(ids, rng):
    model = GibbsVotingClassifier([DummyClassifier()], random_state=0)
    X, y = np.tile(rng.normal(size=(200, 3)), (4, 1)), np.tile(rng.integers(2, size=200), 4)
    with pytest.warns(UserWarning, match="copy an anchor row"):
        model.fit(pd.DataFrame(X, columns=list("abc")).assign(id=ids), y)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.fit(
            pd.DataFrame(rng.integers(25, size=(800, 2)), columns=["a", "b"]).assign(id=ids), y
        )

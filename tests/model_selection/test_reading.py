"""Summaries and intervals of an estimator that is not unwrapped by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    PolynomialFeatures,
    PowerTransformer,
    StandardScaler,
)

from skpacbayes import (
    GibbsClassifier,
    GibbsRegressor,
    GibbsVotingRegressor,
    certify,
    predict_interval,
    summary,
)

FAST = {"n_draws": 64, "random_state": 0}
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["age", "dose"])
Y = X["dose"].to_numpy() + 0.5 * rng.normal(size=300)


@pytest.mark.parametrize(
    ("steps", "features", "names"),
    [
        ([StandardScaler(), "passthrough"], None, ["age", "dose"]),
        ([SimpleImputer(), FunctionTransformer(np.tanh)], None, ["tanh(age)", "tanh(dose)"]),
        ([make_column_transformer(("passthrough", ["dose"]))], None, ["passthrough__dose"]),
        ([SimpleImputer(), FunctionTransformer(np.fliplr)], None, ["x0", "x1"]),
        ([SimpleImputer()], "auto", ["age", "dose"]),
        (
            [SimpleImputer()],
            PolynomialFeatures(interaction_only=True, include_bias=False),
            ["age", "dose", "age dose"],
        ),
    ],
)
def test_names_come_from_the_earlier_steps(steps, features, names):
    model = make_pipeline(*steps, GibbsRegressor(features=features, **FAST)).fit(X, Y)
    assert summary(model).labels["feature"] == [*names, "intercept"]


def test_a_summary_pays_for_the_search_and_names_each_class():
    pipeline = make_pipeline(StandardScaler(), GibbsClassifier(**FAST))
    search = GridSearchCV(pipeline, {"standardscaler__with_mean": [True, False]}, cv=2)
    found = summary(search.fit(X, np.digitize(Y, [-0.5, 0.5])), 0.8, 0.1)
    own = search.best_estimator_[-1].summary(0.8, 0.1)
    assert found.certificate == certify(search, 0.1)
    assert found.certificate.value > own.certificate.value
    assert_array_equal(found.values, own.values)
    assert found.to_frame().index[4] == (1, "dose")


def test_a_summary_gives_the_reason_for_a_refusal():
    found = summary(make_pipeline(PCA(), GibbsRegressor(**FAST)).fit(X, Y))
    assert (found.certificate, found.labels["feature"][0]) == (None, "pca0")
    assert "There is none. Cannot certify through step 'pca'" in str(found)


def test_intervals_pass_through_the_steps_and_leave_the_rows_alone():
    rows, counts = X.to_numpy().copy(), rng.poisson(np.exp(Y))
    model = make_pipeline(StandardScaler(copy=False), GibbsRegressor(loss="poisson", **FAST))
    model.fit(rows.copy(), counts)
    options = {"exposure": np.full(len(X), 3.0)}
    expected = model[-1].predict_interval(model[0].transform(rows.copy()), 0.5, "mean", **options)
    assert_array_equal(predict_interval(model, rows, 0.5, "mean", **options), expected)
    assert_array_equal(rows, X)


@pytest.mark.parametrize(
    ("settings", "y"),
    [
        ({"func": np.log, "inverse_func": np.exp}, np.exp(Y)),
        ({"func": np.negative, "inverse_func": np.negative}, Y),
        ({"func": np.sqrt, "inverse_func": np.square}, np.square(np.clip(Y + 1, 0, None))),
        ({"transformer": PowerTransformer("box-cox")}, 1 / np.clip(Y + 2, 0.01, None)),
    ],
)
def test_intervals_are_mapped_back_and_still_cover(settings, y):
    model = TransformedTargetRegressor(GibbsRegressor(**FAST), **settings).fit(X, y)
    lower, upper = predict_interval(model, X).T
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.9, abs=0.05)
    assert np.all(predict_interval(model, 5 * X, 0.99) @ [-1, 1] > 0)
    assert "on the scale of" in summary(model).title


def test_intervals_of_a_logarithm_are_its_exponentials():
    model = TransformedTargetRegressor(GibbsRegressor(**FAST), func=np.log, inverse_func=np.exp)
    model.fit(X, np.exp(Y))
    assert_allclose(predict_interval(model, X), np.exp(model.regressor_.predict_interval(X)))


@pytest.mark.parametrize("model", [Ridge(), GibbsVotingRegressor([Ridge()])])
def test_an_estimator_without_them_is_named(model):
    pipeline = make_pipeline(model).fit(X, Y)
    for call in (summary, lambda fitted: predict_interval(fitted, X)):
        with pytest.raises(ValueError, match=f"got a {type(model).__name__}"):
            call(pipeline)

"""Data as people hold it, for plain and robust estimators alike."""

import warnings
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import OneHotEncoder, scale

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsClassifier, MoMGibbsRegressor

pytestmark = pytest.mark.filterwarnings("error")
COEF = [2, -1, 0.5]


@pytest.fixture(params=[GibbsRegressor, MoMGibbsRegressor])
def regressor(request):
    return request.param(random_state=0)


@pytest.fixture(params=[GibbsClassifier, MoMGibbsClassifier])
def classifier(request):
    return request.param(random_state=0)


@pytest.mark.parametrize(
    ("x_scale", "x_shift", "y_scale", "y_shift"),
    [
        (1e7, 1.7e12, 1, 0),
        (1, 0, 1, 1e12),
        (1e-9, 0, 1e9, 0),
        (1e9, 0, 1e-9, 0),
        (1e-60, 0, 1e60, 0),
    ],
)
def test_predictions_follow_the_units(regressor, line, x_scale, x_shift, y_scale, y_shift):
    X, y = line
    expected, bound = regressor.fit(X, y).predict(X), regressor.bound()
    moved = X * x_scale + x_shift
    regressor.fit(moved, y * y_scale + y_shift)
    np.testing.assert_allclose((regressor.predict(moved) - y_shift) / y_scale, expected, atol=0.02)
    assert regressor.bound() / y_scale**2 == pytest.approx(bound, rel=0.03)


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_matrix])
def test_classifier_with_timestamps(classifier, two_classes, container):
    X, y = two_classes
    expected, moved = (
        classifier.fit(X, y).predict_proba(X),
        container(X * [1e7, 1e-9, 1] + [1.7e12, 0, 0]),
    )
    np.testing.assert_allclose(classifier.fit(moved, y).predict_proba(moved), expected, atol=0.03)


def test_more_than_half_of_y_equal(regressor, line):
    X, y = line[0], np.maximum(line[1] - 2, 0)
    assert np.mean(y == 0) > 0.6
    assert regressor.fit(X, y).score(X, y) > Ridge().fit(X, y).score(X, y) - 0.05
    assert regressor.clip_ > 1
    assert not regressor.certificate().vacuous


@pytest.mark.parametrize("value", [0.0, 0.1, 1e-9, -1e12])
def test_constant_y(regressor, line, value):
    predictions = regressor.fit(line[0], np.full(300, value)).predict(line[0])
    np.testing.assert_allclose(predictions, value, atol=1e-6 * (min(abs(value), 1) or 1))
    assert not regressor.certificate().vacuous


@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("duplicate", [False, True])
def test_exact_linear_relation(regressor, line, rng, noise, duplicate):
    X, y = line[0][:, [0, 1, 2, 2][: 3 + duplicate]], line[0] @ COEF + 3
    mean, sd = regressor.fit(X, y + noise * rng.normal(size=300)).predict(X, return_std=True)
    np.testing.assert_allclose(mean, y, atol=max(noise, 1e-5))
    assert sd.mean() < max(1.1 * noise, 1e-4)
    assert sd.max() < max(1.5 * noise, 1e-4)  # the width may follow a chance trend in the noise
    assert regressor.bound() < 0.15 * regressor.clip_**2


def awkward_columns(X, rng):
    rare = np.isin(np.arange(len(X)), [5, 200])
    levels = np.eye(3)[rng.integers(3, size=len(X))]
    return np.column_stack([X, np.full(len(X), 0.1), X[:, 0], levels, rare])


@pytest.mark.parametrize("effect", [3, 20])
def test_constant_duplicated_and_dummy_columns(regressor, line, rng, effect):
    X = awkward_columns(line[0], rng)
    y = line[1] + X[:, 5] + effect * X[:, -1]
    coef = regressor.fit(X, y).coef_
    assert [coef[0] + coef[4], coef[5] - coef[6]] == pytest.approx([2, 1], abs=0.2)
    assert coef[-1] == pytest.approx(effect, abs=2)
    assert not regressor.screened_.any()
    assert regressor.certificate().kl < 30


def test_classifier_with_such_columns(classifier, two_classes, rng):
    X, y = awkward_columns(two_classes[0], rng), two_classes[1]
    assert classifier.fit(X, y).score(X, y) > 0.9
    assert classifier.bound() < 0.25


def test_only_constant_columns(regressor, classifier, line):
    X, y = np.ones((300, 2)), line[1]
    np.testing.assert_allclose(regressor.fit(X, y).predict(X), y.mean(), atol=0.2)
    share = classifier.fit(X, y > 2).predict_proba(X)[:, 1]
    np.testing.assert_allclose(share, np.mean(y > 2), atol=0.03)


def test_separable_classes(classifier, line):
    y = line[0][:, 0] > 0
    X = line[0] + np.outer(2 * y - 1, [2, 0, 0])
    assert classifier.fit(X, y).score(X, y) == 1
    assert classifier.bound() < 0.07


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_with_one_row(classifier, two_classes, n_classes):
    X, y = two_classes[0], two_classes[1] * (n_classes - 2)
    y[17] = 9
    with pytest.warns(UserWarning, match="9 in 1") if n_classes > 2 else nullcontext():
        assert classifier.fit(X, y).score(X, y) > 0.9
    assert classifier.predict_proba(X).shape == (300, n_classes)
    assert not classifier.screened_[17]


@pytest.mark.parametrize(
    "relabel",
    [
        lambda y: np.array(["no", "yes"])[y],
        lambda y: y.astype(bool),
        lambda y: [("cat", "dog")[i] for i in y],
        lambda y: pd.Series(np.array(["a", "b"])[y], dtype="category"),
        lambda y: pd.Series(np.array(["a", "b"])[y], dtype="string"),
        lambda y: pd.Series(y, dtype="boolean"),
        lambda y: pl.Series(np.array(["a", "b"])[y]),
    ],
)
def test_labels(classifier, two_classes, relabel):
    X, y = two_classes
    expected = np.asarray(relabel(classifier.fit(X, y).predict(X)))
    predictions = classifier.fit(X, relabel(y)).predict(X)
    np.testing.assert_array_equal(predictions, expected)
    assert predictions.dtype.kind == expected.dtype.kind


def test_column_vector_y(regressor, classifier, two_classes):
    X, y = two_classes
    for model in (regressor, classifier):
        expected = model.fit(X, y).predict(X)
        with pytest.warns(DataConversionWarning):
            np.testing.assert_array_equal(model.fit(X, y[:, None]).predict(X), expected)


def read_only(X):
    X = X.astype(float, order="F")
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        np.asarray,
        read_only,
        lambda X: X.astype(np.float32),
        lambda X: pd.DataFrame(X, columns=list("abc"), index=np.arange(300)[::-1]),
        lambda X: pd.DataFrame(X, columns=list("abc")).astype({"a": "Int64", "b": "Float64"}),
        lambda X: pl.DataFrame(X, schema=list("abc")),
        sparse.coo_array,
    ],
)
def test_containers(regressor, line, hold):
    X, y = np.round(4 * line[0]).astype(int), np.round(10 * line[1]).astype(int)
    expected = regressor.fit(X.astype(float), y.astype(float)).predict(X)
    bound = regressor.bound()
    np.testing.assert_allclose(
        regressor.fit(hold(X), pd.Series(y, dtype="Int64")).predict(hold(X)),
        expected,
        atol=1e-2 if hold is sparse.coo_array else 0,
    )
    # A sparse table is never repaired, so its bound does not pay for that choice.
    assert regressor.bound() == pytest.approx(bound, rel=0.02 if hold is sparse.coo_array else 1e-6)


@pytest.mark.parametrize("library", [pd, pl])
def test_features_handle_missing_values_and_text(regressor, line, rng, library):
    X, y = line
    town = rng.choice(["Ely", "Rye"], 300)
    b = np.where(np.arange(300) % 30, X[:, 2], np.nan)
    frame = library.DataFrame({"a": X[:, 0], "b": b, "c": X[:, 1], "town": town})
    features = make_column_transformer(
        (SimpleImputer(), ["a", "b", "c"]), (OneHotEncoder(), ["town"])
    )
    y = y + 3 * (town == "Ely")
    assert regressor.set_params(features=features).fit(frame, y).score(frame, y) > 0.9
    assert regressor.features_coef_[3] - regressor.features_coef_[4] == pytest.approx(3, abs=0.3)
    assert not hasattr(features, "transformers_")


def test_random_features_are_seeded(classifier, line):
    X, y = line[0][:, :2], np.sum(line[0][:, :2] ** 2, axis=1) > 1.4
    classifier.set_params(features=Nystroem(n_components=12))
    assert classifier.fit(X, y).bound() == classifier.fit(X, y).bound() < 0.25


@pytest.mark.parametrize("n", [2, 5])
def test_a_handful_of_rows(regressor, classifier, n):
    X, y = np.arange(n)[:, None], 2.0 * np.arange(n) + [0.1, -0.1, 0, 0.1, -0.1][:n]
    assert regressor.fit(X, y).score(X, y) > (0.98 if n == 5 else 0.8)
    assert classifier.fit(X, y > n - 1.5).predict([[0], [n - 1]]).tolist() == [False, True]
    assert regressor.certificate().vacuous
    assert classifier.bound() == 1


def test_more_columns_than_rows(regressor, classifier, rng):
    signal = rng.normal(size=560)
    X = scale(rng.normal(size=(560, 200)) + signal[:, None] * (np.arange(200) < 60))
    for model, peer, y in [
        (regressor, Ridge(), signal),
        (classifier, LogisticRegression(), signal > 0),
    ]:
        ours, theirs = (m.fit(X[:60], y[:60]).score(X[60:], y[60:]) for m in (model, peer))
        assert ours > theirs - 0.03


def test_sorted_and_duplicated_rows(regressor, classifier, line):
    X, y = line
    for order in (np.argsort(y), np.repeat(np.arange(300), 2)):
        np.testing.assert_allclose(regressor.fit(X[order], y[order]).coef_, COEF, atol=0.1)
        assert classifier.fit(X[order], y[order] > 1).score(X, y > 1) > 0.9


def test_no_intercept(regressor, classifier, line):
    X, y = line[0] + 2, line[1] - 1 + 3
    regressor.set_params(fit_intercept=False).fit(X, y)
    assert (regressor.intercept_, regressor.coef_) == (0, pytest.approx(COEF, abs=0.1))
    assert classifier.set_params(fit_intercept=False).fit(X - 2, y > 3).score(X - 2, y > 3) > 0.9


@pytest.mark.parametrize("gamma", [1e-12, 1e12])
def test_extreme_gamma(regressor, classifier, line, gamma):
    X, y = line
    warnings.simplefilter("ignore", ConvergenceWarning)
    regressor.set_params(gamma=gamma, prior_scale=1).fit(X, y)
    classifier.set_params(gamma=gamma).fit(X, y > 1)
    if gamma > 1:
        np.testing.assert_allclose(regressor.coef_, COEF, atol=0.1)
        assert classifier.score(X, y > 1) > 0.9
    else:
        np.testing.assert_allclose(regressor.posterior_.coef.std(axis=0), y.std(), rtol=0.2)
        np.testing.assert_allclose(classifier.predict_proba(X), 0.5, atol=0.05)
    assert classifier.certificate().empirical < classifier.bound() <= 1


def test_as_many_columns_as_rows_do_not_pass_for_an_exact_fit():
    ours, ridge = [], []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(600, 100))
        y = X @ rng.normal(size=100) / 5 + rng.normal(size=600)
        for errors, model in (
            (ours, GibbsRegressor(n_draws=256, random_state=0)),
            (ridge, Ridge()),
        ):
            errors.append(np.std(model.fit(X[:100], y[:100]).predict(X[100:]) - y[100:]))
    assert np.mean(ours) < 1.3 * np.mean(ridge)

import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import (
    ColumnTransformer,
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.feature_selection import SelectFromModel, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.kernel_approximation import AdditiveChi2Sampler, PolynomialCountSketch, RBFSampler
from sklearn.kernel_approximation import SkewedChi2Sampler as Skewed
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    HalvingRandomSearchCV,
    RandomizedSearchCV,
)
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

from skpacbayes import (
    GibbsClassifier,
    GibbsRegressor,
    GibbsVotingRegressor,
    MoMGibbsRegressor,
    certify,
)
from skpacbayes.model_selection._audit import Audit

RNG = np.random.default_rng(0)
X = RNG.uniform(0.1, 1, (160, 3)) * [1, 30, 0.01]
Y = X @ [2, 0.1, -100] + 0.3 * RNG.normal(size=len(X))
TABLE = pd.DataFrame(X, columns=list("abc"))
GRID = {"temperature": [0.5, 1, 2, 4]}


def gibbs(**parameters):
    return GibbsRegressor(n_draws=64, random_state=0, **parameters)


def test_a_bare_estimator_gives_its_own_certificate():
    model = gibbs().fit(X, Y)
    own = list(inspect.signature(model.certificate).parameters.values())
    assert list(inspect.signature(certify).parameters.values())[1:] == own
    for options in (
        {"method": "kl", "n_bad": 2, "n_candidates": 3},
        {"method": "variance", "sigma": 1, "assumed_contamination": 0.1},
        {"method": "soft_truncation", "second_moment": 1},
        {"method": "kurtosis", "kurtosis": 3, "target": "predict"},
    ):
        assert certify(model, 0.1, **options) == model.certificate(0.1, **options)


@pytest.mark.parametrize(
    ("search", "count"),
    [
        (GridSearchCV(gibbs(), GRID, cv=2), 4),
        (RandomizedSearchCV(gibbs(), GRID, n_iter=3, cv=2, random_state=0), 3),
        (HalvingGridSearchCV(gibbs(), GRID, cv=2, random_state=0), 4),
        (HalvingRandomSearchCV(gibbs(), GRID, n_candidates=3, min_resources=50, cv=2), 3),
        (HalvingGridSearchCV(gibbs(), GRID, resource="n_draws", max_resources=192, cv=2), 8),
    ],
)
def test_a_search_pays_for_its_candidates(search, count):
    winner = search.fit(X, Y).best_estimator_
    assert certify(search, n_candidates=5) == winner.certificate(n_candidates=5 * count)
    assert certify(search).value == pytest.approx(winner.bound(0.05 / count))


def test_nested_searches_multiply():
    inner = make_pipeline(
        pre.StandardScaler(), GridSearchCV(gibbs(), {"prior_scale": [1, 2]}, cv=2)
    )
    grid = {"pipeline__standardscaler": [pre.StandardScaler(), pre.MinMaxScaler(), "passthrough"]}
    search = GridSearchCV(make_pipeline(pre.Normalizer(), inner), grid, cv=2).fit(X, Y)
    winner = search.best_estimator_[-1][-1].best_estimator_
    assert certify(search).value == pytest.approx(winner.bound(0.05 / 6))


@pytest.mark.parametrize(
    "step",
    [
        pre.Normalizer(),
        pre.Binarizer(threshold=0.5),
        pre.PolynomialFeatures(),
        pre.SplineTransformer(knots=np.array([[0, 0, 0], [1, 30, 0.01]])),
        RBFSampler(gamma=0.01, n_components=4, random_state=0),
        Skewed(n_components=4, random_state=0),
        AdditiveChi2Sampler(),
        PolynomialCountSketch(n_components=4, random_state=0),
        GaussianRandomProjection(2, random_state=0),
        SparseRandomProjection(2, random_state=0),
        SimpleImputer(strategy="constant", keep_empty_features=True),
        SimpleImputer(strategy="constant"),
        make_union(pre.Normalizer(), MissingIndicator(features="all")),
        pre.FunctionTransformer(np.log),
        pre.FunctionTransformer(lambda x: x / x.sum(axis=1, keepdims=True)),
    ],
)
def test_an_accepted_step_really_learns_nothing(step):
    model = make_pipeline(step, gibbs()).fit(X, Y)
    certificate = certify(model)
    assert certificate.value == model[-1].bound()
    assert "No step before the pipeline was fitted on these rows." in certificate.assumptions
    assert not any("before fit" in line for line in certificate.assumptions)
    assert_array_equal(clone(step).fit(7 * X[:20] + 1).transform(X), step.transform(X))


def test_text_and_categories():
    words = np.where(np.median(Y) < Y, "high", "low")
    table = TABLE.assign(word=words, text=words)
    columns = make_column_transformer(
        (pre.OneHotEncoder(), ["word"]),
        (pre.OrdinalEncoder(categories=[["low", "high"]]), ["word"]),
        (make_pipeline(pre.FunctionTransformer(np.ravel), HashingVectorizer(n_features=4)), "text"),
        (pre.StandardScaler(), make_column_selector(dtype_include="number")),
    )
    assumptions = "\n".join(certify(make_pipeline(columns, gibbs()).fit(table, Y)).assumptions)
    assert "OneHotEncoder" not in assumptions
    assert "row by row" in assumptions
    assert "OrdinalEncoder" not in assumptions


class Learner(pre.Normalizer):
    """A subclass may learn anything."""


@pytest.mark.parametrize(
    ("steps", "culprit"),
    [
        ([PCA()], "PCA"),
        ([Learner()], "Learner"),
        ([FrozenEstimator(pre.StandardScaler().fit(TABLE))], "FrozenEstimator"),
        ([RBFSampler(gamma="scale", n_components=3)], "gamma='scale'"),
        ([pre.SplineTransformer(n_knots=2)], "knots"),
        ([SimpleImputer()], "SimpleImputer"),
        ([SimpleImputer(strategy="constant", keep_empty_features=True, add_indicator=True)], "Imp"),
        ([make_union(pre.Normalizer(), MissingIndicator())], "MissingIndicator"),
        ([pre.OneHotEncoder(max_categories=2)], "max_categories"),
        ([pre.OrdinalEncoder(min_frequency=2)], "min_frequency"),
        ([pre.MinMaxScaler(clip=True)], "clip=True"),
        ([pre.StandardScaler(), pre.PolynomialFeatures()], "follows a scaler"),
        ([make_union(pre.StandardScaler()), pre.Normalizer()], "follows a scaler"),
        ([pre.MaxAbsScaler(), make_column_transformer((pre.Binarizer(), [0]))], "follows a scaler"),
        ([make_column_transformer(("passthrough", [0]), remainder=PCA())], "remainder.*PCA"),
        ([make_column_transformer(("passthrough", lambda x: [0]))], "selects the columns"),
        ([make_pipeline(make_union(VarianceThreshold()))], "VarianceThreshold"),
        ([make_union(pre.MaxAbsScaler(), pre.FunctionTransformer(np.log))], "name its output"),
        ([pre.FunctionTransformer(pre.scale)], "other rows"),
        ([pre.FunctionTransformer(lambda x: x - np.mean(x, axis=0))], "other rows"),
        ([pre.FunctionTransformer(lambda x: x.fillna(x.median()))], "other rows"),
        ([pre.FunctionTransformer(lambda x: x.assign(d=x["a"].cumsum()))], "other rows"),
        ([pre.FunctionTransformer(PCA().fit(TABLE).transform)], "PCA.*fitted beforehand"),
    ],
)
def test_a_step_outside_the_theorem_is_refused(steps, culprit):
    model = make_pipeline(*steps, gibbs()).fit(TABLE, Y)
    with pytest.raises(ValueError, match=f"{culprit}.*features="):
        certify(model)


@pytest.mark.parametrize(
    "parameters",
    [
        {"standardize": False},
        {"fit_intercept": False},
        {"features": pre.Normalizer()},
        {"anchor_fraction": 0, "standardize": False, "clip": 1.0},
    ],
)
def test_a_scaler_that_does_not_cancel_is_refused(parameters):
    with pytest.raises(ValueError, match=r"StandardScaler.*standardize=True"):
        certify(make_pipeline(pre.StandardScaler(), gibbs(**parameters)).fit(X, Y))


def test_a_vote_takes_stateless_steps_but_no_scaler():
    vote = GibbsVotingRegressor(n_estimators=2, n_trees=3, random_state=0)
    model = make_pipeline(make_column_transformer((pre.Normalizer(), [0, 1])), vote).fit(X, Y)
    certificate = certify(model, method="occam")
    assert certificate.value == vote.bound(method="occam")
    assert "sparse output" in certificate.assumptions[-1]
    with pytest.raises(ValueError, match="StandardScaler"):
        certify(make_pipeline(pre.StandardScaler(), vote).fit(X, Y))


class AdaptiveSearch(GridSearchCV):
    """A subclass may choose its candidates as it goes."""


class Resampling(Pipeline):
    """A subclass may change the rows."""


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Ridge(), "Ridge"),
        (AdaptiveSearch(gibbs(), {}, cv=2), "AdaptiveSearch"),
        (Resampling([("gibbs", gibbs())]), "Resampling"),
        (TransformedTargetRegressor(gibbs(), transformer=pre.StandardScaler()), "y of the"),
        (make_pipeline(FrozenEstimator(gibbs().fit(X, Y))), "FrozenEstimator"),
        (GridSearchCV(gibbs(), {}, cv=2, refit=False), "refit=True"),
        (gibbs(features=make_union(FrozenEstimator(PCA().fit(X)))), "FrozenEstimator"),
        (gibbs(features=SelectFromModel(FrozenEstimator(Ridge().fit(X, Y)))), "FrozenEstimator"),
    ],
)
def test_other_wrappers_are_refused(model, message):
    model.fit(X, Y)
    with pytest.raises(ValueError, match=message):
        certify(model)


def test_unfitted_objects_and_bad_options():
    for model in (gibbs(), make_pipeline(pre.StandardScaler(), gibbs()), GridSearchCV(gibbs(), {})):
        with pytest.raises(NotFittedError):
            certify(model)
    search = GridSearchCV(gibbs(), GRID, cv=2).fit(X, Y)
    for name, value in [("delta", 1.5), ("n_candidates", 0.5), ("n_candidates", True)]:
        with pytest.raises(ValueError, match=name):
            certify(search, **{name: value})


@pytest.mark.parametrize(
    "scalers",
    [
        [pre.StandardScaler()],
        [pre.MinMaxScaler((-3, 5)), pre.RobustScaler(), pre.StandardScaler(with_std=False)],
        [make_column_transformer((pre.MaxAbsScaler(), [0, 1]), remainder=pre.StandardScaler())],
    ],
)
@pytest.mark.parametrize("kind", [GibbsRegressor, MoMGibbsRegressor, GibbsClassifier])
def test_scalers_cancel_even_on_a_dummy_that_the_anchor_lacks(kind, scalers):
    rows = np.c_[X, 1000.0 * (np.arange(len(X)) == 5)]
    y = np.median(Y) < Y if kind is GibbsClassifier else Y
    bare = kind(n_draws=64, random_state=0).fit(rows, y)
    assert_array_equal(bare._measurement().unseen.columns, [3])
    model = make_pipeline(*scalers, clone(bare)).fit(rows, y)
    uncorrected = model[-1].certificate()
    assert certify(model).kl == pytest.approx(bare.certificate().kl, abs=1e-3)
    assert certify(model).value == pytest.approx(bare.bound(), rel=1e-4)
    for predict_with in ("average", "draw"):
        for each in (bare, model[-1]):
            each.set_params(predict_with=predict_with)
        deployed = certify(clone(model).fit(rows, y), target="predict")
        expected = clone(bare).fit(rows, y).certificate(target="predict")
        assert deployed.kl == pytest.approx(expected.kl, abs=1e-3)
    assert abs(uncorrected.kl - bare.certificate().kl) > 0.01
    assert model[-1].certificate() == uncorrected


@pytest.mark.parametrize(
    "columns", [["c", "a"], [2, -3], slice("a", "b"), slice(1, None), [True, False, True], []]
)
def test_slopes_follow_the_columns(columns):
    parts = [
        ("some", pre.MinMaxScaler(), columns),
        ("no", "drop", [1]),
        ("again", "passthrough", [0]),
    ]
    steps = make_pipeline(
        pre.RobustScaler().set_output(transform="pandas"),
        ColumnTransformer(parts, remainder="passthrough"),
        make_union("passthrough", pre.StandardScaler()),
    ).fit(TABLE)
    measured = np.mean(steps.transform(TABLE + 1) - steps.transform(TABLE), axis=0)
    assert_allclose(Audit().follow(steps.steps), measured)


def test_unscaled_columns_stay_free():
    steps = make_pipeline(
        make_column_transformer((pre.MaxAbsScaler(), [1]), remainder="passthrough"),
        make_column_transformer((pre.PolynomialFeatures(), [1]), ("passthrough", [0])),
    ).fit(X)
    assert_allclose(Audit().follow(steps.steps), [np.nan] * 3 + [1 / X[:, 1].max()])


def test_unlabelled_rows_go_through_the_steps_unchanged():
    steps = pre.FunctionTransformer(), "passthrough", pre.StandardScaler(copy=False)
    model, fresh = make_pipeline(*steps, gibbs()).fit(X[:120].copy(), Y[:120]), X[120:].copy()
    value = certify(model, target="predict", X_unlabeled=fresh).value
    assert_array_equal(fresh, X[120:])
    bare = gibbs().fit(X[:120], Y[:120]).certificate(target="predict", X_unlabeled=fresh)
    assert not bare.vacuous
    assert value == pytest.approx(bare.value, rel=1e-4)


def test_a_parameter_changed_after_the_fit_does_not_count():
    model = make_pipeline(pre.StandardScaler(), gibbs(standardize=False)).fit(X, Y)
    model[-1].set_params(standardize=True)
    with pytest.raises(ValueError, match="standardize=True"):
        certify(model)

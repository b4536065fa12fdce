"""The estimators among scikit-learn's other parts: parameters, metadata, backends and tags."""

from contextlib import ExitStack

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostRegressor, StackingRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import estimator_html_repr, get_tags

import skpacbayes as sp
from skpacbayes import GibbsRegressor, GibbsVotingClassifier, GibbsVotingRegressor

LINEAR = [sp.GibbsRegressor, sp.MoMGibbsRegressor, sp.GibbsClassifier, sp.MoMGibbsClassifier]
SMALL = {"n_estimators": 2, "n_trees": 3, "random_state": 0}
FAST = {"n_draws": 64, "random_state": 0}


def test_members_are_reached_by_name(line):
    given = [("ridge", Ridge()), ("tree", DecisionTreeRegressor())]
    vote = GibbsVotingRegressor(given, random_state=0)
    assert vote.get_params()["ridge"] is given[0][1]
    assert "ridge" not in vote.get_params(deep=False)
    vote.set_params(tree=Ridge(), tree__alpha=7, temperature=2)
    assert (vote.get_params()["tree__alpha"], vote.temperature) == (7, 2)
    assert type(given[1][1]) is DecisionTreeRegressor
    vote.set_params(estimators=[("new", Ridge())], new__alpha=3)
    assert vote.fit(*line).estimators_[0].alpha == 3
    search = GridSearchCV(vote, {"new__alpha": [1e6, 1]}, cv=2).fit(*line)
    assert search.best_params_ == {"new__alpha": 1}
    with pytest.raises(ValueError, match="ridge"):
        vote.set_params(ridge__alpha=1)


def test_every_member_has_a_name_of_its_own(line):
    members = [Ridge(1), Ridge(2), ("ridge-1", Ridge(3)), ("risk", Ridge(4)), ("a__b", Ridge(5))]
    vote = GibbsVotingRegressor(members).fit(*line)
    names = ["ridge-2", "ridge-3", "ridge-1", "risk-1", "a_b"]
    assert [vote.get_params()[f"{name}__alpha"] for name in names] == [1, 2, 3, 4, 5]
    assert vote.get_params()["risk"] == "mean"


def test_the_diagram_shows_the_members():
    vote = GibbsVotingRegressor([("<b>", make_pipeline(PCA(), Ridge())), LinearRegression()])
    page = estimator_html_repr(vote)
    assert page.count('<div class="sk-parallel-item">') == 2
    assert "<label>&lt;b&gt;</label>" in page
    assert '<div class="sk-parallel-item">' not in estimator_html_repr(GibbsVotingRegressor())


class Recorder(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None, tag=None, note=None):
        self.seen_ = {"rows": X[:, 0], "weights": sample_weight, "tag": tag, "note": note}
        return self

    def predict(self, X):
        return np.zeros(len(X))


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("container", [np.asarray, list, pd.Series, pl.Series])
def test_routed_metadata_is_cut_to_the_anchor_rows(container, routing):
    rows = np.arange(100)
    asks = Recorder().set_fit_request(sample_weight=True, tag="row", note=True)
    declines = Recorder().set_fit_request(sample_weight=False, note=False)
    vote = GibbsVotingRegressor([make_pipeline(asks), declines], random_state=0)
    anchor = clone(vote).fit(rows[:, None], rows).estimators_[1].seen_["rows"]
    vote.fit(rows[:, None], rows, rows % 3, row=container(rows), note="text")
    seen, other = vote.estimators_[0][-1].seen_, vote.estimators_[1].seen_
    assert len(anchor) == 100 - vote.certificate().n_certified == 50
    assert_array_equal(seen["rows"], anchor[anchor % 3 > 0])
    assert_array_equal(seen["tag"], seen["rows"])
    assert_array_equal(seen["weights"], seen["rows"] % 3)
    assert seen["note"] == "text"
    assert other["weights"] is other["tag"] is other["note"] is None


def test_class_weights_reach_a_member_beside_routed_metadata(two_classes, routing):
    member = Recorder().set_fit_request(note=True)
    vote = GibbsVotingClassifier([member], class_weight={1: 5}).fit(*two_classes, note="text")
    assert set(vote.estimators_[0].seen_["weights"]) == {1, 5}


def test_metadata_passes_from_outside_to_a_member(line, routing):
    ridge = Ridge().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
    vote = GibbsVotingRegressor([GridSearchCV(ridge, {"alpha": [1]}, cv=GroupKFold(2))])
    vote.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
    params = {"groups": np.arange(300) % 7, "sample_weight": np.arange(300) % 2}
    y = np.where(params["sample_weight"], line[1], 99)
    assert cross_validate(vote, line[0], y, params=params, cv=2)["test_score"].min() > 0.9


def test_a_member_with_no_request_gets_weights_as_with_routing_off(line):
    weights = 1.0 + np.arange(300) % 5
    with config_context(enable_metadata_routing=True):  # from 1.10 on, they would ask unbidden
        ridge = Ridge().set_fit_request(sample_weight=None)
        scaler = StandardScaler().set_fit_request(sample_weight=None)
    members = [ridge, make_pipeline(scaler, ridge), GridSearchCV(ridge, {}, cv=2)]
    members.append(GibbsVotingRegressor([ridge]))
    vote = GibbsVotingRegressor(members, random_state=0)
    plain = clone(vote).fit(*line).predict_draws(line[0])
    weighted = clone(vote).fit(*line, sample_weight=weights).predict_draws(line[0])
    assert not np.array_equal(plain[0], weighted[0])
    with config_context(enable_metadata_routing=True):
        assert_array_equal(vote.fit(*line, sample_weight=weights).predict_draws(line[0]), weighted)
        for asks, expected in ((True, weighted), (False, plain)):
            idle = StandardScaler(with_mean=False, with_std=False).set_fit_request(
                sample_weight=True
            )
            outer = make_pipeline(idle, vote.set_fit_request(sample_weight=asks))
            assert_allclose(
                outer.fit(*line, sample_weight=weights)[-1].predict_draws(line[0]), expected
            )
    assert members[0].get_metadata_routing().fit.requests == {"sample_weight": None}


def test_a_member_that_cannot_be_routed_to_does_not_stop_a_search(line, routing):
    vote = GibbsVotingRegressor([AdaBoostRegressor(n_estimators=5)], random_state=0)
    search = GridSearchCV(vote, {}, cv=GroupKFold(2)).fit(*line, groups=np.arange(300) % 7)
    assert search.best_score_ > 0.5


def test_a_dropped_member_is_as_if_never_listed(line, routing):
    members = [("a", Ridge()), ("b", Ridge(9)), ("c", Ridge(3))]
    vote = GibbsVotingRegressor(members, prior_masses=[1, 5, 3], random_state=0)
    assert not hasattr(vote, "named_estimators_")
    vote.set_params(b="drop").fit(*line, sample_weight=np.ones(300))
    two = GibbsVotingRegressor(members[::2], prior_masses=[1, 3], random_state=0).fit(*line)
    assert_array_equal(vote.weights_, two.weights_)
    assert sp.certify(vote) == sp.certify(two)
    assert "Ridge" in estimator_html_repr(vote)
    with pytest.raises(ValueError, match="Keep at least one"):
        vote.set_params(a="drop", c="drop").fit(*line)
    first, last = vote.estimators_
    assert vote.named_estimators_ == {"a": first, "b": "drop", "c": last}
    assert two.named_estimators_.c is two.estimators_[1]
    forests = GibbsVotingRegressor(n_estimators=2, n_trees=1).fit(*line)
    assert list(forests.named_estimators_.values()) == forests.estimators_


def test_metadata_that_cannot_be_routed_is_refused(line):
    vote = GibbsVotingRegressor([Recorder()])
    with pytest.raises(TypeError, match="enable_metadata_routing"):
        vote.fit(*line, tag=1)
    with config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            vote.fit(*line, tag=1)
        with pytest.raises(TypeError, match="tga"):
            vote.fit(*line, tga=1)
        vote.estimators[0].set_fit_request(tag=True)
        for holds_rows in ([line], line[0][:200], {"X": line[0]}):
            with pytest.raises(ValueError, match="cut to the anchor rows"):
                vote.fit(*line, tag=holds_rows)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("output", ["polars", "pandas"])
@pytest.mark.parametrize(
    "model",
    [
        GibbsVotingRegressor(**SMALL),
        GibbsVotingClassifier(**SMALL),
        GibbsVotingClassifier([make_pipeline(PCA(), LogisticRegression())], random_state=0),
        GibbsRegressor(features=PCA(), **FAST),
        sp.MoMGibbsClassifier(features=StandardScaler(), **FAST),
    ],
)
def test_transform_output_changes_nothing(model, output, container, two_classes):
    X, y, weights = container(two_classes[0]), two_classes[1], 1 + np.arange(300) % 2
    plain = clone(model).fit(X, y, weights)
    with config_context(transform_output=output):
        framed = clone(model).fit(X, y, weights)
        draws = framed.predict_draws(X)
    assert_allclose(draws, plain.predict_draws(X), atol=1e-6)
    assert framed.bound() == pytest.approx(plain.bound())


@pytest.mark.parametrize("backend", ["threading", "loky", "multiprocessing", "dask"])
def test_every_backend_gives_the_same_fit(backend, two_classes):
    models = [
        GibbsVotingRegressor(**SMALL),
        GibbsVotingClassifier([DecisionTreeClassifier(), LogisticRegression()], random_state=0),
        GibbsRegressor(**FAST),
    ]
    X, y = two_classes
    expected = [(m.predict(X), m.certificate()) for m in (clone(m).fit(X, y) for m in models)]
    with ExitStack() as stack:
        if backend == "dask":
            from distributed import Client, LocalCluster

            local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
            cluster = LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **local)
            stack.enter_context(Client(stack.enter_context(cluster)))
        stack.enter_context(joblib.parallel_config(backend=backend))
        for model, (predictions, certificate) in zip(models, expected, strict=True):
            model.set_params(n_jobs=2).fit(X, y)
            assert_array_equal(model.predict(X), predictions)
            assert model.certificate() == certificate


def test_a_stack_is_a_member_and_a_chain_of_transformers_is_not(line):
    stack = StackingRegressor([("ridge", Ridge())], cv=2)
    assert GibbsVotingRegressor([stack], random_state=0).fit(*line).score(*line) > 0.9
    with pytest.raises(ValueError, match="predict"):
        GibbsVotingRegressor([make_pipeline(PCA())]).fit(*line)


FEATURES = [
    None,
    PCA(),
    StandardScaler(),
    SimpleImputer(),
    make_pipeline(StandardScaler(), SimpleImputer(), PCA()),
    make_pipeline(PCA(), SimpleImputer()),
    make_union(SimpleImputer(), StandardScaler()),
    make_column_transformer((SimpleImputer(), [0])),
    make_column_transformer((SimpleImputer(), [0]), remainder="passthrough"),
]


@pytest.mark.parametrize(
    "model",
    [
        *(GibbsRegressor(features=features, **FAST) for features in FEATURES),
        *(kind(features=f, **FAST) for kind in LINEAR[1:] for f in FEATURES[2:4]),
        GibbsVotingRegressor(**SMALL),
        GibbsVotingClassifier(**SMALL),
        GibbsVotingRegressor([DecisionTreeRegressor(), Ridge()]),
        GibbsVotingRegressor([DecisionTreeRegressor(), make_pipeline(SimpleImputer(), Ridge())]),
        GibbsVotingClassifier([make_pipeline(StandardScaler(), DecisionTreeClassifier())]),
        GibbsVotingClassifier([LogisticRegression()]),
    ],
)
def test_allow_nan_is_true(model, two_classes):
    X, y = two_classes
    X[::10] = np.nan
    if get_tags(model).input_tags.allow_nan:
        assert np.isfinite(model.fit(X, y).predict(X)).all()
    else:
        with pytest.raises(ValueError, match="NaN"):
            model.fit(X, y)


@pytest.mark.parametrize("selector", [RFE, SelectFromModel])
def test_selectors_get_the_right_columns_or_an_error(selector, line):
    X, y = line[0][:, ::-1], line[1]
    assert selector(GibbsRegressor(**FAST)).fit(X, y).get_support().tolist() == [False, False, True]
    for features in (PCA(), FunctionTransformer(np.fliplr)):
        with pytest.raises(ValueError, match="coef_"):
            selector(GibbsRegressor(features=features, **FAST)).fit(X, y).get_support()


def test_the_coefficients_of_a_transformers_output_have_their_own_name(line):
    X, y = line
    model = GibbsRegressor(features=PCA(), **FAST)
    assert not hasattr(model, "coef_")
    model.fit(X, y).fit(X, y)
    scores = model.features_.transform(X) @ model.features_coef_ + model.intercept_
    assert_allclose(scores, model.predict(X))
    with pytest.raises(AttributeError, match="features_coef_"):
        _ = model.coef_
    assert not hasattr(FrozenEstimator(model), "coef_")
    for features in (None, "auto"):
        assert model.set_params(features=features).fit(X, y).coef_ is model.features_coef_


def test_shap_gets_the_right_columns_or_an_error(line):
    shap = pytest.importorskip("shap")
    X, y = line[0][:100], line[1][:100]
    model = GibbsRegressor(**FAST).fit(X, y)
    assert_allclose(shap.LinearExplainer(model, X)(X).values, (X - X.mean(axis=0)) * model.coef_)
    for features in (PCA(), StandardScaler()):
        with pytest.raises(ValueError, match="unknown model type"):
            shap.LinearExplainer(model.set_params(features=features).fit(X, y), X)

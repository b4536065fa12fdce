import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from skpacbayes import GibbsVotingClassifier, GibbsVotingRegressor
from skpacbayes._core.rows import split_rows
from skpacbayes.risks import MedianOfMeans

SMALL = {"n_estimators": 2, "n_trees": 3, "random_state": 0}
RISKS = ["median_of_means", "trimmed_mean", "catoni", "soft_truncation"]
rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
y = 2 * X[:, 0] + rng.normal(scale=0.5, size=300)
LABELS = np.where(y > 0, "yes", "no")


def constants(*values):
    return [DummyRegressor(strategy="constant", constant=value) for value in values]


def certified_rows(seed, n=300):
    state = np.random.RandomState(seed).randint(2**31, size=4)
    return split_rows(n, 0.5, np.random.default_rng(state).spawn(2)[0])[1]


def expected_failures(estimator):
    reason = "Repeating rows changes the random split into anchor rows and certified rows."
    failures = {f"check_sample_weight_equivalence_on_{k}_data": reason for k in ("dense", "sparse")}
    majority = (
        "predict is the certified majority, which on a close call is not the likeliest class."
    )
    return failures | {"check_classifiers_train": majority}


@parametrize_with_checks(
    [GibbsVotingClassifier(**SMALL), GibbsVotingRegressor(**SMALL)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_weights_are_the_gibbs_weights_of_the_certified_rows():
    values, prior = np.array([-0.3, 0.0, 0.4]), np.array([1.0, 2.0, 5.0])
    model = GibbsVotingRegressor(
        constants(*values), gamma=12, temperature=2, prior_masses=prior, random_state=0
    ).fit(X, y)
    risks = np.square(y[certified_rows(0)] - values[:, None]).mean(axis=1)
    weights = softmax(np.log(prior) - 6 * risks)
    assert model.gamma_ == 6
    assert_allclose(model.weights_, weights)
    assert_allclose(model.predict(X), weights @ values)
    assert_allclose(weights @ model.predict_draws(X), model.predict(X))
    assert model.certificate().kl == pytest.approx(weights @ np.log(8 * weights / prior))


@pytest.mark.parametrize("class_weight", [None, "balanced", {"yes": 3}])
def test_classifier_weighs_rows_and_votes(class_weight):
    trees = [(f"depth {d}", DecisionTreeClassifier(max_depth=d, max_features=1)) for d in (1, 2, 5)]
    weights, rows = np.arange(300) % 3, certified_rows(1)
    model = GibbsVotingClassifier(trees, gamma=5, class_weight=class_weight, random_state=1)
    model.fit(X, LABELS, sample_weight=weights)
    is_yes, own = LABELS[rows] == "yes", weights[rows].astype(float)
    if class_weight == "balanced":
        own /= np.where(is_yes, own[is_yes].sum(), own[~is_yes].sum())
    elif class_weight:
        own[is_yes] *= 3
    votes = np.array([member.predict(X) for member in model.estimators_])
    risks = np.average((votes != LABELS)[:, rows], axis=1, weights=own)
    assert_allclose(model.weights_, softmax(-5 * risks))
    own = np.array([member.predict_proba(X) for member in model.estimators_])
    assert_allclose(model.predict_draws(X), own, atol=1e-8)
    assert_allclose(model.predict_proba(X)[:, 1], model.weights_ @ own[..., 1], atol=1e-8)
    assert_array_equal(model.predict(X) == "yes", model.weights_ @ (votes == "yes") > 0.5)
    unweighted = model.weights_ @ (votes != LABELS)[:, rows].mean(axis=1)
    assert model.certificate().empirical == pytest.approx(unweighted)


def test_probabilities_rank_a_rare_class(rng):
    X = rng.normal(size=(3000, 2))
    y = 2 * X[:, 0] + rng.logistic(size=3000) > 5
    model = GibbsVotingClassifier(n_trees=10, random_state=0).fit(X[:2000], y[:2000])
    assert roc_auc_score(y[2000:], model.predict_proba(X[2000:])[:, 1]) > 0.8


def test_a_member_keeps_its_own_threshold_and_one_with_no_probabilities_votes():
    members = [FixedThresholdClassifier(LogisticRegression(), threshold=0.1), RidgeClassifier()]
    model = GibbsVotingClassifier(members, random_state=0).fit(X, LABELS)
    for member, own in zip(model.estimators_, model.predict_draws(X), strict=True):
        assert_array_equal(model.classes_[own.argmax(axis=1)], member.predict(X))
    assert set(own.ravel()) == {0, 1}


def test_ten_wild_responses_do_not_spoil_the_default_members_of_a_robust_vote():
    curved = np.sin(2 * X[:, 1]) + y
    dirty = curved + 200 * (np.arange(300) < 10)
    model = GibbsVotingRegressor(risk="median_of_means", **SMALL | {"n_trees": 10})
    clean = clone(model).set_params(risk="mean").fit(X[:200], curved[:200])
    assert model.fit(X[:200], dirty[:200]).score(X[200:], curved[200:]) > (
        clean.score(X[200:], curved[200:]) - 0.1
    )


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(StandardScaler(), make_pipeline(model)),
        lambda model: TransformedTargetRegressor(make_pipeline(model)),
        lambda model: GridSearchCV(make_pipeline(model), {}, cv=2),
    ],
)
def test_weights_reach_the_final_model_of_a_member(wrap, routing):
    with config_context(enable_metadata_routing=routing):
        model = GibbsVotingRegressor([wrap(DummyRegressor())], random_state=0)
        assert model.fit(X, 1.0 * (y > 0), 1 + 8 * (y > 0)).predict(X[:1]) > 0.85


def test_a_splitter_in_a_member_is_seeded():
    member = GridSearchCV(DummyRegressor(), {}, cv=KFold(2, shuffle=True))
    fits = [GibbsVotingRegressor([member], random_state=0).fit(X, y) for _ in range(2)]
    assert fits[0].estimators_[0].best_score_ == fits[1].estimators_[0].best_score_
    assert member.cv.random_state is None


def test_weights_that_count_rows_refuse_a_certificate_that_they_contradict():
    is_common = np.arange(300) < 20
    model = GibbsVotingClassifier([FrozenEstimator(DummyClassifier().fit(X, is_common))])
    with pytest.raises(ValueError, match="counts every row once"):
        model.set_params(random_state=0).fit(X, is_common, 1 + 99 * is_common).bound()


def test_a_plain_cap_hides_little_of_a_long_tail():
    amounts = np.exp(1.5 * X[:, 1])
    model = GibbsVotingRegressor(constants(1.0), random_state=0)
    assert model.fit(X, amounts).clip_ > 4 * model.set_params(risk="catoni").fit(X, amounts).clip_


def test_integer_weights_act_as_repeats_up_to_the_split():
    values = np.arange(20_000) % 2
    weights, members = 1 + 2 * values, [DummyRegressor(), *constants(0.0)]
    model = GibbsVotingRegressor(members, gamma=2, random_state=0)
    weighted = clone(model).fit(values[:, None], values, weights)
    repeated = model.fit(values.repeat(weights)[:, None], values.repeat(weights))
    # The mean is 0.75 with the weights and 0.5 without; a split moves it by about 0.003.
    assert_allclose(weighted.predict_draws([[0]]), repeated.predict_draws([[0]]), atol=0.015)
    assert_allclose(weighted.weights_, repeated.weights_, atol=0.015)


def test_a_robust_risk_is_taken_class_by_class():
    rare = np.arange(300) < 12
    members = [DummyClassifier(), DecisionTreeClassifier()]
    model = GibbsVotingClassifier(members, risk=MedianOfMeans(n_blocks=75), random_state=0)
    assert model.fit(rare[:, None] + 0.0, rare).weights_[1] > 0.9


@pytest.mark.parametrize(
    "model",
    [
        GibbsVotingClassifier(class_weight="balanced", **SMALL),
        GibbsVotingRegressor(**SMALL),
        GibbsVotingRegressor(risk="trimmed_mean", **SMALL),
    ],
)
def test_members_clip_and_stake_see_no_certified_row(model):
    rows, targets = certified_rows(0), (y > 0) if hasattr(model, "class_weight") else y
    other_X, other_y, weights = X.copy(), targets.copy(), np.ones(300)
    other_X[rows], other_y[rows], weights[rows] = 50 * X[rows], targets.max(), 7
    first, second = clone(model).fit(X, targets), clone(model).fit(other_X, other_y, weights)
    assert_array_equal(first.predict_draws(X), second.predict_draws(X))
    assert first._measurement().stake == second._measurement().stake > 0
    assert first._measurement().cap == second._measurement().cap


@pytest.mark.parametrize("risk", [*RISKS, lambda losses: np.median(losses, axis=1)])
def test_robust_risks_ignore_outliers(risk):
    noise = y - 2 * X[:, 0] + 100 * (np.arange(300) < 15)
    model = GibbsVotingRegressor(constants(0.0, 5.0), random_state=0)
    assert model.fit(X, noise).weights_[1] > 0.5
    assert model.set_params(risk=risk).fit(X, noise).weights_[0] > 0.99


def test_gamma_bound_is_no_looser_than_auto():
    model = GibbsVotingClassifier(n_estimators=12, n_trees=1, random_state=0)
    auto = model.fit(X, LABELS).bound()
    assert model.gamma_ == 150
    assert model.set_params(gamma="bound").fit(X, LABELS).bound() < auto


def test_occam_trades_fit_against_prior_mass():
    model = GibbsVotingRegressor(constants(1.0, y.mean()), rule="occam", clip=9, random_state=0)
    assert_array_equal(model.fit(X, y).weights_, [0, 1])
    assert_array_equal(model.set_params(prior_masses=[1, 1e-9]).fit(X, y).weights_, [1, 0])
    assert model.bound(target="predict") == model.bound()


def test_pipelines_get_text_and_nan():
    table = pd.DataFrame({"size": np.where(X[:, 1] > 1, np.nan, X[:, 1]), "word": LABELS})
    columns = make_column_transformer((SimpleImputer(), ["size"]), (OneHotEncoder(), ["word"]))
    member = make_pipeline(columns, LogisticRegression())
    model = GibbsVotingClassifier([member], random_state=0).fit(table, LABELS, 1 + (y > 1))
    assert model.score(table, LABELS) == 1
    assert not hasattr(member[-1], "coef_")
    with pytest.raises(ValueError, match="'word' stands where 'size' did"):
        model.predict(table[["word", "size"]])


def test_a_member_that_overwrites_its_rows_spoils_nothing():
    greedy = make_pipeline(StandardScaler(copy=False), LinearRegression())
    given = X + 10
    model = GibbsVotingRegressor([greedy, LinearRegression()], random_state=0).fit(given, y)
    assert_array_equal(given, X + 10)
    assert_allclose(model.weights_, 0.5)


def test_an_anchor_with_one_class():
    rare = np.arange(300) == certified_rows(0)[0]
    assert_array_equal(GibbsVotingClassifier(**SMALL).fit(X, rare).predict_proba(X)[:, 1], 0)
    with pytest.raises(ValueError, match="150 anchor rows"):
        GibbsVotingClassifier([LogisticRegression()], random_state=0).fit(X, rare)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e12)])
def test_default_members_follow_the_units(scale, shift):
    plain = GibbsVotingRegressor(**SMALL).fit(X, y)
    moved = clone(plain).fit(scale * X + shift, scale * y + shift)
    gaps = (moved.predict(scale * X + shift) - shift) / scale - plain.predict(X)
    assert np.abs(gaps).mean() < 0.15
    assert moved.bound() / scale**2 == pytest.approx(plain.bound(), rel=0.1)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "quantile"])
@pytest.mark.parametrize("risk", ["mean", *RISKS])
def test_an_exact_member_takes_the_weight(loss, risk):
    model = GibbsVotingRegressor(constants(3.0, 4.0), loss=loss, risk=risk, random_state=0)
    assert_allclose(model.fit(X, np.full(300, 3.0)).weights_, [1, 0], atol=1e-12)
    assert np.isfinite(model.gamma_)


@pytest.mark.parametrize("n", [1, 2, 5])
def test_few_rows_give_a_vacuous_certificate(n):
    assert GibbsVotingRegressor(gamma="bound", **SMALL).fit(X[:n], y[:n]).certificate().vacuous


def test_threads_sparse_rows_routing_and_pickles_change_nothing():
    weights, state = 1 + (y > 1), np.random.get_state()[1].copy()  # noqa: NPY002
    model = GibbsVotingRegressor(**SMALL).fit(X + 5, y, weights)
    with config_context(enable_metadata_routing=True):
        twin = clone(model).set_params(n_jobs=2).fit(X + 5, y, weights)
    twin = pickle.loads(pickle.dumps(twin))
    assert_allclose(twin.predict(sparse.csr_array(X + 5)), model.predict(X + 5))
    assert twin.certificate() == model.certificate()
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_pickle_does_not_grow_with_the_rows():
    def size(n):
        rows = np.random.default_rng(0).normal(size=(n, 2))
        members = [LogisticRegression(), DummyClassifier()]
        return len(pickle.dumps(GibbsVotingClassifier(members).fit(rows, rows[:, 0] > 0)))

    assert size(40_000) < 150_000  # a histogram, of at most 4,096 margins for each class


def test_frozen_members_need_no_anchor():
    members = [FrozenEstimator(LinearRegression().fit(X[:50], y[:50]))]
    model = GibbsVotingRegressor(members, anchor_fraction=0, clip=2).fit(X[50:], y[50:])
    assert model.certificate().n_certified == 250
    assert "saw none of the certified rows" in str(model.certificate())
    with pytest.raises(ValueError, match="clip"):
        model.set_params(clip="auto").fit(X, y)


class Broken(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.full(len(X), np.nan)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": []}, "estimators"),
        ({"estimators": LinearRegression()}, "estimators"),
        ({"estimators": [StandardScaler()]}, "predict"),
        ({"estimators": [Broken()]}, r"Broken\(\).*NaN"),
        ({"n_estimators": 0}, "n_estimators"),
        ({"n_trees": 1.5}, "n_trees"),
        ({"max_depth": 0}, "max_depth"),
        ({"rule": "best"}, "rule"),
        ({"gamma": "calibrated"}, "gamma"),
        ({"temperature": 0}, "temperature"),
        ({"clip": -1}, "clip"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"prior_masses": [1]}, "prior_masses"),
        ({"prior_masses": [1, 0]}, "prior_masses"),
        ({"anchor_fraction": 0}, "FrozenEstimator"),
        ({"risk": lambda losses: losses}, "<lambda> must map"),
        ({"risk": lambda losses: losses[:, 0] * np.nan}, "<lambda> returned NaN"),
        ({"risk": MedianOfMeans(n_blocks=301)}, "n_blocks"),
    ],
)
def test_bad_parameters_leave_no_half_fit(options, message):
    model = GibbsVotingRegressor(**SMALL | options)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert not hasattr(model, "estimators_")

"""The finite-class certificates, against their formulas and against known true risks."""

from dataclasses import replace

import joblib
import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline

from skpacbayes import GibbsClassifier, GibbsVotingClassifier, GibbsVotingRegressor, bounds, certify
from skpacbayes._certificates.issue import issue_certificate
from skpacbayes._core.measurement import Terms
from skpacbayes._core.options import Options
from skpacbayes._core.rows import Rows
from skpacbayes._families.classes import Classes
from skpacbayes._models.finite import FiniteClass, Weighing, weigh
from skpacbayes._quantities.error_rate import ErrorRate
from skpacbayes.risks import EmpiricalMean

DELTA, REPEATS = 0.2, 200


class Column(ClassifierMixin, BaseEstimator):
    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return X[:, self.column]


class Chance(Column):
    def predict(self, X):
        return 1 * (X[:, self.column] > 0.5)

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, self.column], X[:, self.column]])


def noisy_copies(rng, n, rates):
    y = rng.integers(2, size=n)
    return y[:, None] ^ (rng.random((n, len(rates))) < rates), y


def fails_too_often(failures):
    return binomtest(int(sum(failures)), len(failures), DELTA, alternative="greater").pvalue < 0.01


@pytest.fixture(scope="module")
def case():
    X, y = noisy_copies(np.random.default_rng(0), 2025, np.array([0.1, 0.11, 0.12, 0.13]))
    prior = np.array([0.1, 0.2, 0.3, 0.4])
    members = [FrozenEstimator(Column(j).fit(X, y)) for j in range(4)]
    model = GibbsVotingClassifier(
        members, gamma=30, prior_masses=prior, anchor_fraction=0, random_state=0
    )
    return model.fit(X, y), y[:, None] != X, prior


@pytest.mark.parametrize("n_bad", [0, 20])
def test_each_method_is_its_formula(case, n_bad):
    model, wrong, prior = case
    weights, n, extra = model.weights_, len(wrong), n_bad / len(wrong)
    kl, risks = weights @ np.log(weights / prior), wrong.mean(axis=0) + extra
    tandem = weights @ (wrong.T.astype(float) @ wrong / n) @ weights + extra
    expected = {
        "kl": bounds.kl_bound(empirical=weights @ risks, kl=kl, n=n, delta=0.01),
        "occam": weights @ (risks + np.sqrt(np.log(1 / (0.01 * prior)) / (2 * n))),
        "tandem": 4 * bounds.kl_bound(empirical=tandem, kl=2 * kl, n=n, delta=0.01),
    }
    for method, value in expected.items():
        assert model.bound(0.02, method=method, n_bad=n_bad, n_candidates=2) == pytest.approx(value)


def test_the_vote_costs_a_factor_of_two_or_its_disagreement(case):
    model = case[0]
    fresh = noisy_copies(np.random.default_rng(1), 5000, np.full(4, 0.01))[0]
    apart = model.weights_ @ (fresh != model.predict(fresh)[:, None]).mean(axis=0)
    expected = model.bound(0.025) + bounds.holdout_bound(n=5000, empirical=apart, delta=0.025)
    assert model.bound(target="predict") == pytest.approx(2 * model.bound())
    assert model.bound(target="predict", X_unlabeled=fresh) == pytest.approx(expected)
    assert model.certificate(method="tandem").target == "predict"


def test_the_majority_and_the_mean_probabilities_each_get_their_own_bound():
    """The majority is always right, and a member that is sure makes the mean always wrong."""
    y = np.arange(2000) % 2
    X = np.abs(y[:, None] - np.array([0.45, 1.0]))
    vote = GibbsVotingClassifier([Chance(0), Chance(1)], gamma=1e-12, prior_masses=[0.8, 0.2])
    cut = FixedThresholdClassifier(vote.set_params(random_state=0), threshold=0.5).fit(X, y)
    assert (vote.fit(X, y).score(X, y), cut.score(X, y)) == (1, 0)
    assert vote.bound(target="predict") == pytest.approx(2 * vote.bound())
    assert vote.bound(method="tandem") < 0.3
    assert vote.bound(target="predict", X_unlabeled=X) < 0.5
    assert vote.bound(target="predict", metric="class_error", label=1) < 0.6
    assert 0.8 * 0.45**2 + 0.2 < vote.bound(target="predict", metric="brier") < 0.42
    for options in ({}, {"metric": "class_error", "label": 1}, {"metric": "balanced_error"}):
        assert certify(cut, target="predict", **options).value == 1
    for options in ({"method": "tandem"}, {"target": "predict", "X_unlabeled": X}):
        with pytest.raises(ValueError, match=r"[Tt]hreshold"):
            certify(cut, **options)


@pytest.mark.parametrize("predict_with", ["average", "draw"])
def test_a_probability_at_the_threshold_is_certified_as_a_miss(predict_with):
    X, y = np.full((400, 1), 0.3), 1 * (np.arange(400) > 3)
    vote = GibbsVotingClassifier([Chance()], threshold=0.3, predict_with=predict_with)
    assert not vote.fit(X, y).predict(X).any()
    assert vote.bound(target="predict") == vote.bound(target="predict", method="kl") == 1
    assert vote.set_params(threshold=0.29).fit(X, y).bound(target="predict") < 0.15


def test_median_of_means_is_a_union_bound_at_each_prior_mass():
    prior, values = np.array([0.9, 0.1]), np.array([1.0, 1.2])
    members = [DummyRegressor(strategy="constant", constant=value) for value in values]
    X, y = np.zeros((270, 1)), np.zeros(270)
    model = GibbsVotingRegressor(members, gamma=1, prior_masses=prior, clip=0.5).fit(X, y)
    options = {"n": 135, "sigma": 2.0, "n_bad": 3}
    each = [
        min(
            bounds.median_of_means_bound(
                empirical=value**2, n_blocks=k, delta=0.05 * mass / 4, **options
            )
            for k in (5, 15, 45, 135)
        )
        for value, mass in zip(values, prior, strict=True)
    ]
    value = model.bound(method="median_of_means", sigma=2.0, n_bad=3)
    assert value == pytest.approx(model.weights_ @ each)
    with pytest.raises(ValueError, match="voting classifier"):
        model.bound(method="tandem")


@pytest.mark.parametrize("rule", ["gibbs", "occam"])
def test_selection_among_many_equal_members_is_paid_for(rule):
    """Each member errs with probability 0.3; dropping the complexity is seen to fail."""
    rng, prior, n = np.random.default_rng(0), np.full(1000, 1e-3), 150
    failures = {method: [] for method in ("betting", "kl", "occam", "planted")}
    for _ in range(REPEATS):
        X, y = noisy_copies(rng, n, np.full(1000, 0.3))
        terms = Terms(ErrorRate(), "vote", has_learned_anchor=False, stake=0.5)
        members = FiniteClass(Rows.of(X, y, None, Classes(2)), prior, terms, ())
        weights, _ = weigh(members, Weighing(rule, EmpiricalMean(), 1e4, 1.0))
        measurement = members.measurement(weights)
        for method in ("betting", "kl", "occam"):
            failures[method].append(
                issue_certificate(measurement, Options(DELTA, method)).value < 0.3
            )
        free = replace(measurement, complexities=0 * measurement.complexities)
        failures["planted"].append(issue_certificate(free, Options(DELTA)).value < 0.3)
    assert [name for name, record in failures.items() if fails_too_often(record)] == ["planted"]


def test_tandem_holds_where_its_factor_of_four_is_exact():
    """On a fifth of the rows just over half of the weight errs, and elsewhere none does."""
    rng, values = np.random.default_rng(0), []
    for seed in range(REPEATS):
        y, is_hard = rng.integers(2, size=2000), rng.random(2000) < 0.2
        X = np.column_stack([y ^ is_hard, y])
        model = GibbsVotingClassifier(
            [Column(0), Column(1)], gamma=1e-12, prior_masses=[0.501, 0.499], random_state=seed
        ).fit(X, y)
        assert np.array_equal(model.predict(X) != y, is_hard)
        values.append([model.bound(DELTA, method="tandem"), model.bound(DELTA, target="predict")])
    for column in np.transpose(values):
        assert not fails_too_often(column < 0.2)
        assert column.mean() < 0.33


def test_median_of_means_holds_under_heavy_tails_and_bad_rows():
    """y is Pareto with mean 1.5 and variance 0.75, so the risk of a constant c <= 1 is 1.5 - c."""
    rng, constants, failures = np.random.default_rng(0), np.linspace(0, 1, 5), []
    members = [DummyRegressor(strategy="constant", constant=c) for c in constants]
    for seed in range(REPEATS):
        y = 1 + rng.pareto(3, size=1000)
        y[:5] = 1
        model = GibbsVotingRegressor(
            members, loss="absolute_error", risk="median_of_means", random_state=seed
        ).fit(np.zeros((1000, 1)), y)
        value = model.bound(DELTA, method="median_of_means", sigma=0.75**0.5, n_bad=5)
        assert value < 1.5
        failures.append(value < model.weights_ @ (1.5 - constants))
    assert not fails_too_often(failures)


def test_a_mean_is_certified_through_its_distance_from_the_members():
    X, y = np.zeros((2000, 1)), np.zeros(2000)
    members = [DummyRegressor(strategy="constant", constant=value) for value in (-0.5, 0.5)]
    model = GibbsVotingRegressor(members, clip=2, random_state=0).fit(X, y)
    share = bounds.squared_distance_bound(
        bound=model.bound(0.025) / 4, empirical=0.25 / 4, n=2000, delta=0.025
    )
    assert model.bound(target="predict", X_unlabeled=X) == pytest.approx(4 * share)
    assert model.bound(method="occam") == pytest.approx(0.25 + 4 * np.sqrt(np.log(40) / 2000))


def test_trees_that_memorise_noise_are_not_certified_below_a_half():
    rng, failures = np.random.default_rng(0), []
    for seed in range(60):
        X, y = rng.normal(size=(120, 5)), rng.integers(2, size=120)
        model = GibbsVotingClassifier(n_estimators=2, n_trees=1, gamma="bound", random_state=seed)
        failures.append(model.fit(X, y).bound(DELTA) < 0.5)
    assert not fails_too_often(failures)


@pytest.mark.parametrize("method", ["kurtosis", "median_of_means"])
def test_a_kurtosis_cannot_certify_an_error_rate_that_contradicts_it(method):
    X, y = noisy_copies(np.random.default_rng(0), 20_000, np.array([1e-5]))
    for model in (GibbsVotingClassifier([Column()]), GibbsClassifier(n_draws=16)):
        assert model.fit(X, y).bound(method=method, kurtosis=4) == pytest.approx(0.25)


def test_certify_refuses_frozen_members():
    X, y = noisy_copies(np.random.default_rng(0), 100, np.array([0.1]))
    frozen = FrozenEstimator(Column().fit(X, y))
    for member in (frozen, make_pipeline(frozen)):
        with pytest.raises(ValueError, match="FrozenEstimator"):
            certify(GibbsVotingClassifier([Column(), member]).fit(X, y))


def test_a_vote_predicts_under_any_joblib_backend():
    X, y = noisy_copies(np.random.default_rng(0), 100, np.array([0.1]))
    vote = GibbsVotingClassifier([Column()]).fit(X, y)
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        np.testing.assert_array_equal(vote.predict(X), X[:, 0])

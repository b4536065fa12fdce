"""Every share of δ that a certificate pays, against formulas written apart from the package."""

import math
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

from skpacbayes import (
    GibbsClassifier,
    GibbsRegressor,
    GibbsVotingClassifier,
    GibbsVotingRegressor,
    certify,
)
from tests.certification.formulas import largest_mean, log_xi, seeger

DELTA = 0.03
MASSES = np.array([0.5, 0.3, 0.2])


def hidden(model):
    """Return what a certificate rests on and does not show. Nothing else here is private."""
    measurement = model._measurement()
    return SimpleNamespace(
        weights=measurement.weights,
        complexities=measurement.complexities,
        levels=measurement.losses.levels,
        masses=measurement.losses.masses,
        means=measurement.losses.means,
        block_grid=measurement.losses.block_grid,
        block_medians=measurement.losses.block_medians,
        stake=measurement.stake,
        soft_error=mean_doubt(measurement.readings.get("margin")),
        tandem=measurement.readings.get("tandem"),
    )


def mean_doubt(tally):
    """Bin b holds margins above (2047 - b) / 128."""
    return tally and tally.joint.sum(axis=0) @ expit((tally.bins - 2047) / 128)


def rows(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return X, X @ [2.0, -1.0] + rng.normal(scale=0.5, size=n)


FRESH = rows(1500, seed=1)[0]
MODELS = {
    "regressor": GibbsRegressor(n_draws=64),
    "absolute error": GibbsRegressor(loss="absolute_error", n_draws=64),
    "staked regressor": GibbsRegressor(prior="anchor", n_draws=64),
    "probabilities": GibbsClassifier(n_draws=64),
    "hard draws": GibbsClassifier(loss="zero_one", n_draws=64),
    "vote": GibbsVotingClassifier(
        [LogisticRegression(), LogisticRegression(C=0.1), DecisionTreeClassifier(max_depth=4)],
        prior_masses=MASSES,
        gamma=30.0,
    ),
    "staked vote": GibbsVotingClassifier(),
    "regression vote": GibbsVotingRegressor(
        [Ridge(alpha) for alpha in (1, 30, 100)], prior_masses=MASSES, gamma=30.0
    ),
}


@cache
def fitted(name, n=1200):
    model, (X, y) = clone(MODELS[name]).set_params(random_state=0), rows(n, seed=0)
    return model.fit(X, y > 0 if is_classifier(model) else y)


def cap_of(model):
    if is_classifier(model):
        return 1.0
    return model.clip_ if model.loss == "absolute_error" else model.clip_**2


def basics(model):
    """Return the draws' mean loss as a share of the cap, KL, and the number of certified rows."""
    record = model.certificate()
    return record.empirical / cap_of(model), record.kl, record.n_certified


def assert_bound(model, expected, **options):
    record = model.certificate(DELTA, **options)
    assert not record.vacuous
    assert record.delta == DELTA
    assert record.value == pytest.approx(expected, rel=1e-7)


def mcallester(mean, kl, n, delta):
    return mean + math.sqrt((kl + math.log(4 * n / delta)) / (2 * n - 1))


def catoni(mean, kl, n, delta):
    lam = np.geomspace(2 * math.sqrt(n), 4 * n, 8)
    exponent = (lam * mean + kl + math.log(len(lam) / delta)) / n
    return np.min((1 - np.exp(-exponent)) / (1 - np.exp(-lam / n)))


def bet(state, eta, budget):
    growth = state.masses @ np.log(1 - eta * np.minimum(state.levels, 1))
    return (1 - math.exp(growth - budget)) / eta


def best_bet(model, delta):
    state, (mean, kl, n) = hidden(model), basics(model)
    budget = (kl + log_xi(n) - math.log(delta)) / n
    best = minimize_scalar(
        lambda eta: bet(state, eta, budget), bounds=(1e-6, 1 - 1e-12), options={"xatol": 1e-12}
    )
    return min(best.fun, largest_mean(mean, budget))


def staked_bet(model, stake, delta):
    _, kl, n = basics(model)
    return bet(hidden(model), stake, (kl - math.log(delta)) / n)


def levels_of_draws(model, delta):
    """Return the level at which each draw's own bound must hold for all of them to hold."""
    if hasattr(model, "estimators_"):
        return delta * MASSES
    state = hidden(model)
    u = state.weights * np.exp(-state.complexities)
    return np.minimum(delta, (0.1 * delta * u) ** (1 / 0.9))


def gap_on_fresh_rows(model, delta):
    """Bound the capped loss between `predict` and a draw, as a share of the cap."""
    draws, predictions = model.predict_draws(FRESH), model.predict(FRESH)
    if is_classifier(model):
        gaps = model.classes_[draws.argmax(axis=2)] != predictions
    else:
        degree = 1 if model.loss == "absolute_error" else 2
        gaps = np.minimum(np.abs(draws - predictions) / model.clip_, 1) ** degree
    return largest_mean(hidden(model).weights @ gaps.mean(axis=1), -math.log(delta) / len(FRESH))


@pytest.mark.parametrize("name", ["regressor", "probabilities", "vote"])
@pytest.mark.parametrize(
    ("method", "formula"), [("kl", seeger), ("mcallester", mcallester), ("catoni", catoni)]
)
def test_bounds_on_the_mean_and_catonis_grid(name, method, formula):
    model = fitted(name)
    assert_bound(model, cap_of(model) * formula(*basics(model), DELTA), method=method)


@pytest.mark.parametrize("name", ["regressor", "probabilities", "vote", "staked regressor"])
def test_betting_pays_for_the_stake_only_if_there_is_one(name):
    model = fitted(name)
    stake = hidden(model).stake
    if stake is None:
        expected = best_bet(model, DELTA)
    else:
        expected = min(staked_bet(model, stake, 0.85 * DELTA), best_bet(model, 0.15 * DELTA))
    assert_bound(model, cap_of(model) * expected)


@pytest.mark.parametrize("name", ["staked regressor", "staked vote"])
def test_a_good_stake_gets_its_share_of_delta(name):
    model = fitted(name)
    staked = staked_bet(model, hidden(model).stake, 0.85 * DELTA)
    assert staked < best_bet(model, 0.15 * DELTA)
    assert_bound(model, cap_of(model) * staked)


@pytest.mark.parametrize("name", ["staked regressor", "staked vote"])
def test_a_poor_stake_leaves_the_rest_of_delta(name):
    # The stake is chosen for an ordinary δ, and is far too timid for this one.
    model, delta = fitted(name), 1e-60
    free = best_bet(model, 0.15 * delta)
    assert free < staked_bet(model, hidden(model).stake, 0.85 * delta)
    assert model.bound(delta) == pytest.approx(cap_of(model) * free, rel=1e-7)


@pytest.mark.parametrize("n_bad", [0, 3])
@pytest.mark.parametrize("name", ["regressor", "regression vote"])
def test_soft_truncation_pays_for_its_grid(name, n_bad):
    model, moment = fitted(name), 2.0
    state, (_, kl, n) = hidden(model), basics(model)
    lam = np.sqrt(2 * np.array([4, 16, 64, 256, 1024]) / (n * moment))
    x = np.minimum(np.outer(lam, cap_of(model) * state.levels), math.sqrt(2))
    price = kl + math.log(len(lam) / DELTA) + n_bad * 2 * math.sqrt(2) / 3
    each = (x - x**3 / 6) @ state.masses / lam + lam * moment / 2 + price / (n * lam)
    assert_bound(model, each.min(), method="soft_truncation", second_moment=moment, n_bad=n_bad)


@pytest.mark.parametrize("moment", [{"sigma": 1.0}, {"kurtosis": 3.0}], ids=str)
@pytest.mark.parametrize("n_bad", [0, 2])
@pytest.mark.parametrize(("name", "n_rows"), [("regressor", 8000), ("regression vote", 1200)])
def test_median_of_means_pays_for_its_blocks_and_draws(name, n_rows, n_bad, moment):
    model = fitted(name, n_rows)
    state, n = hidden(model), basics(model)[2]
    assert len(state.block_grid) > 1
    levels, each = levels_of_draws(model, DELTA / len(state.block_grid)), []
    for n_blocks, medians in zip(state.block_grid, state.block_medians, strict=True):
        k = (n_blocks + 1) // 2 - n_bad
        p = stats.beta.ppf(levels, k, n_blocks - k + 1)
        width, medians = np.sqrt((1 - p) / (p * (n // n_blocks))), cap_of(model) * medians
        if "sigma" in moment:
            each.append(medians + moment["sigma"] * width)
        else:
            room = 1 - math.sqrt(moment["kurtosis"] - 1) * width
            each.append(np.where(room > 0, medians / room, np.inf))
    expected = state.weights @ np.min(each, axis=0)
    assert_bound(model, expected, method="median_of_means", n_bad=n_bad, **moment)


@pytest.mark.parametrize("name", ["regressor", "regression vote"])
def test_the_kurtosis_bound_pays_for_its_draws(name):
    model = fitted(name)
    state, n = hidden(model), basics(model)[2]
    room = 1 - np.sqrt(-2 * 3 * np.log(levels_of_draws(model, DELTA)) / n)
    expected = cap_of(model) * state.weights @ (state.means / room)
    assert_bound(model, expected, method="kurtosis", kurtosis=3)


@pytest.mark.parametrize("target", ["draws", "predict"])
@pytest.mark.parametrize("name", ["regressor", "regression vote"])
def test_a_convex_loss_carries_the_whole_delta_to_the_mean(name, target):
    model = fitted(name)
    state, (_, kl, n) = hidden(model), basics(model)
    mean = cap_of(model) * state.weights @ state.means
    width = math.sqrt(2 * (kl + math.log(math.sqrt(n) / DELTA)) / (n - 1))
    assert_bound(model, mean + 2 * width, method="subgaussian", sigma=2, target=target)
    width = math.sqrt(state.weights @ np.exp(state.complexities) / (n * DELTA))
    assert_bound(model, mean + 2 * width, method="variance", sigma=2, target=target)


def test_occam_pays_for_each_member():
    model = fitted("vote")
    mean, _, n = basics(model)
    widths = np.sqrt(-np.log(DELTA * MASSES) / (2 * n))
    assert_bound(model, mean + model.weights_ @ widths, method="occam")


def test_tandem_pays_for_two_draws():
    model = fitted("vote")
    _, kl, n = basics(model)
    assert_bound(model, 4 * seeger(hidden(model).tandem, 2 * kl, n, DELTA), method="tandem")


@pytest.mark.parametrize("name", ["vote", "hard draws"])
def test_a_vote_doubles_the_bound_at_the_whole_delta(name):
    model = fitted(name)
    assert_bound(model, 2 * model.bound(DELTA), target="predict")


@pytest.mark.parametrize(("method", "formula"), [("kl", seeger), ("catoni", catoni)])
def test_mean_probabilities_double_the_soft_error_at_the_whole_delta(method, formula):
    model = fitted("probabilities")
    expected = 2 * formula(hidden(model).soft_error, *basics(model)[1:], DELTA)
    assert_bound(model, expected, target="predict", method=method)


@pytest.mark.parametrize("name", ["regressor", "absolute error", "staked regressor"])
def test_a_regressor_gives_half_of_delta_to_unlabelled_rows(name):
    model = fitted(name)
    draws, gap = model.bound(DELTA / 2) / cap_of(model), gap_on_fresh_rows(model, DELTA / 2)
    share = draws + gap if name == "absolute error" else (math.sqrt(draws) + math.sqrt(gap)) ** 2
    assert_bound(model, cap_of(model) * share, target="predict", X_unlabeled=FRESH)


@pytest.mark.parametrize("name", ["vote", "hard draws"])
def test_a_vote_gives_half_of_delta_to_unlabelled_rows(name):
    model = fitted(name)
    draws = model.bound(DELTA / 2)
    expected = draws + gap_on_fresh_rows(model, DELTA / 2)
    assert_bound(model, expected, target="predict", X_unlabeled=FRESH)
    # Two rows say nothing, and their half is spent all the same.
    assert_bound(model, 2 * draws, target="predict", X_unlabeled=FRESH[:2])


def test_mean_probabilities_split_delta_in_three():
    model, options = fitted("probabilities"), {"target": "predict", "method": "kl"}
    mean, kl, n = basics(model)
    expected = seeger(mean, kl, n, DELTA / 2) + gap_on_fresh_rows(model, DELTA / 4)
    assert_bound(model, expected, X_unlabeled=FRESH, **options)
    expected = 2 * seeger(hidden(model).soft_error, kl, n, DELTA / 4)
    assert_bound(model, expected, X_unlabeled=FRESH[:2], **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *[("vote", {"method": m}) for m in ("kl", "mcallester", "catoni", "occam", "tandem")],
        ("staked regressor", {}),
        ("regressor", {"method": "subgaussian", "sigma": 1}),
        ("regressor", {"method": "variance", "sigma": 1}),
        ("regressor", {"method": "soft_truncation", "second_moment": 1}),
        ("regressor", {"method": "kurtosis", "kurtosis": 3}),
        ("regressor", {"method": "median_of_means", "sigma": 1}),
        ("regressor", {"target": "predict", "X_unlabeled": FRESH}),
        ("probabilities", {"target": "predict"}),
        ("probabilities", {"target": "predict", "X_unlabeled": FRESH}),
    ],
)
def test_candidates_share_delta_equally(name, options):
    model = fitted(name)
    assert_bound(model, model.bound(DELTA / 7, **options), n_candidates=7, **options)


def test_a_search_multiplies_the_candidates():
    grid = {"prior_scale": [0.5, 1.0, 2.0]}
    search = GridSearchCV(GibbsRegressor(n_draws=32, random_state=0), grid, cv=2)
    model = search.fit(*rows(300, seed=0)).best_estimator_
    value = certify(search, DELTA, method="kl", n_candidates=5).value
    assert value == pytest.approx(cap_of(model) * seeger(*basics(model), DELTA / 15), rel=1e-7)


def test_bad_rows_are_paid_for_in_the_loss_and_not_in_delta():
    model = fitted("probabilities")
    mean, kl, n = basics(model)
    assert_bound(model, seeger(mean + 9 / n, kl, n, DELTA), method="kl", n_bad=9)
    assert_bound(model, seeger(mean, kl, n, DELTA) / 0.8, method="kl", assumed_contamination=0.2)

"""Counts and amounts: the fit, the exposure, the robust start and the certificates."""

import pickle
from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import PoissonRegressor, Ridge, TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import cross_val_score

from benchmarks.families import POWERS, claims, true_and_certified
from skpacbayes import GibbsRegressor, GibbsVotingRegressor, MoMGibbsRegressor, losses
from skpacbayes._fitting.start import fix_terms
from skpacbayes.metrics import robust_scorer
from skpacbayes.model_selection import compare_posteriors

pytestmark = pytest.mark.filterwarnings("error")
each_loss = pytest.mark.parametrize("loss", POWERS)
RISKS = ["trimmed_mean", "catoni", "soft_truncation"]


def fit(loss, X, y, exposure=None, **settings):
    settings = {"n_draws": 128, "random_state": 0, **settings}
    return GibbsRegressor(loss=loss, **settings).fit(X, y, exposure=exposure)


@pytest.mark.parametrize("power", [1, 1.001, 1.5, 2, 2.5, 3])
def test_the_deviance_is_scikit_learns(power, rng):
    y, mean = rng.gamma(2, size=(2, 20))
    y[:5] *= power >= 2
    expected = [mean_tweedie_deviance([a], [b], power=power) for a, b in zip(y, mean, strict=True)]
    np.testing.assert_allclose(losses.Tweedie(power)(y, mean), expected, rtol=1e-7)


@each_loss
def test_the_posterior_is_the_quasi_likelihoods(loss, rng):
    (X, y, exposure), power = claims(loss, 1000, rng), POWERS[loss]
    peer = TweedieRegressor(power=power, alpha=0, solver="newton-cholesky")
    rates = peer.fit(X, y / exposure, exposure).predict(X)
    Z, information = np.column_stack([X, np.ones(1000)]), exposure * rates ** (2 - power)
    pulls = Z * (information * (y / exposure / rates - 1))[:, None]
    errors = np.linalg.norm(pulls @ np.linalg.inv((Z.T * information) @ Z), axis=0)  # the sandwich
    table = fit(loss, X, y, exposure, prior_scale=100, n_draws=1024).summary().to_frame()
    assert np.abs((table["mean"] - [*peer.coef_, peer.intercept_]) / errors).max() < 0.15
    np.testing.assert_allclose(table["sd"], errors, rtol=0.1)
    ratios = table[["rate_ratio", "rate_ratio_lower", "rate_ratio_upper"]]
    np.testing.assert_allclose(ratios, np.exp(table[["mean", "lower", "upper"]]))


@pytest.mark.parametrize("risk", ["mean", "median_of_means"])
@each_loss
def test_a_rate_with_weights_is_a_total_with_exposures(loss, risk, rng):
    X, y, exposure = claims(loss, 300, rng)
    y[:20] *= 100
    totals = fit(loss, X, y, 365 * exposure, risk=risk)
    rates = GibbsRegressor(**totals.get_params()).fit(X, y / (365 * exposure), 365 * exposure)
    np.testing.assert_array_equal(rates.suspect_, totals.suspect_)
    np.testing.assert_allclose(rates.coef_interval(), totals.coef_interval(), atol=1e-3)
    assert rates.intercept_ == pytest.approx(totals.intercept_, abs=1e-3)


@each_loss
def test_log_posterior_by_hand(loss, rng):
    X, y, exposure = claims(loss, 80, rng)
    weights = rng.integers(4, size=80)
    model = GibbsRegressor(loss=loss, gamma=30, prior_scale=1, standardize=False, n_draws=64)
    model.fit(X, y, weights, exposure=exposure)
    coef, intercept = np.array([0.3, -0.1, 0.2]), 0.7
    rates, say = np.exp(X @ coef + intercept), weights * exposure
    risk = mean_tweedie_deviance(y / exposure, rates, sample_weight=say, power=POWERS[loss])
    prior = -(coef @ coef + intercept**2) / 2 - 2 * np.log(2 * np.pi)
    expected = prior - 30 * risk * say.sum() / weights.sum()
    ours = model.log_posterior(coef, intercept, X, y, weights, exposure=exposure)
    assert ours == pytest.approx(expected)


def test_the_exposure_multiplies_the_mean(rng):
    X, y, exposure = claims("poisson", 200, rng)
    model = pickle.loads(pickle.dumps(fit("poisson", X, y, exposure.tolist())))
    expected = exposure * np.exp(X @ model.coef_ + model.intercept_)
    np.testing.assert_allclose(model.predict(X, exposure=exposure), expected)
    np.testing.assert_allclose(model.predict(X, exposure=2), 2 * model.predict(X, exposure=1))
    draws = model.predict_draws(X, exposure=exposure)
    np.testing.assert_allclose(np.exp(np.log(draws).mean(axis=0)), expected, rtol=0.01)
    band = model.predict_interval(X, kind="mean", exposure=exposure)
    np.testing.assert_allclose(band, np.quantile(draws, [0.05, 0.95], axis=0).T, rtol=0.1)
    assert "rate ratio" in str(model.summary())
    for judge in (model.score, model.outlier_scores, partial(robust_scorer("poisson"), model)):
        with pytest.raises(ValueError, match="fitted with exposure"):
            judge(X, y)


def test_the_exposure_is_routed(rng):
    X, y, exposure = claims("poisson", 200, rng)
    half = [(np.arange(100), np.arange(100, 200))]
    model = fit("poisson", X[:100], y[:100], exposure[:100])
    means = model.predict(X[100:], exposure=exposure[100:])
    with config_context(enable_metadata_routing=True):
        model.set_fit_request(exposure=True).set_score_request(exposure=True)
        scorer = robust_scorer("poisson", "mean").set_score_request(exposure=True)
        r2, deviance = (
            cross_val_score(model, X, y, cv=half, scoring=each, params={"exposure": exposure})[0]
            for each in (None, scorer)
        )
    assert r2 == pytest.approx(1 - np.mean((y[100:] - means) ** 2) / y[100:].var())
    assert deviance == pytest.approx(-mean_tweedie_deviance(y[100:], means, power=1))


def test_the_robust_scorer_resists_bad_rows_and_keeps_rare_claims(rng):
    X = rng.normal(size=(3000, 1))
    y = rng.poisson(0.05 * np.exp(X[:, 0]))
    right, timid = (PoissonRegressor(alpha=0).fit(X, y * factor) for factor in (1, 0.05))
    dirty, scorer = np.where(np.arange(3000) < 10, 1000, y), robust_scorer("poisson")
    assert scorer(right, X, y) > scorer(timid, X, y)
    assert scorer(right, X, dirty) == pytest.approx(scorer(right, X, y), rel=0.15)


CORRUPTIONS = {
    "times 20": lambda X, y, bad: (X, np.where(bad, 20 * y, y)),
    "wild": lambda X, y, bad: (X, np.where(bad, 1e9, y)),
    "code": lambda X, y, bad: (np.where(np.outer(bad, [1, 0, 0]), -999, X), y),
    "far": lambda X, y, bad: (np.where(bad[:, None], 30 * X, X), y),
}


@pytest.mark.parametrize("name", CORRUPTIONS)
@each_loss
def test_the_robust_fit_withstands_corruption(loss, name, rng):
    (X, y, exposure), (X_new, y_new, new) = claims(loss, 1000, rng), claims(loss, 3000, rng)
    dirty = CORRUPTIONS[name](X, y, np.arange(1000) < 100)
    models = fit(loss, X, y, exposure), fit(loss, *dirty, exposure, risk="median_of_means")
    clean, robust = (
        mean_tweedie_deviance(y_new, m.predict(X_new, exposure=new), power=POWERS[loss])
        for m in models
    )
    assert robust < 1.1 * clean
    assert models[1].suspect_[100:].mean() < 0.02


@pytest.mark.parametrize(
    "settings",
    [*({"risk": risk} for risk in RISKS), {"risk": "median_of_means", "sampler": "emcee"}],
)
def test_every_risk_and_explorer(settings, rng):
    X, y, exposure = claims("tweedie", 200, rng)
    clean, bad = fit("tweedie", X[10:], y[10:], exposure[10:]), np.arange(200) < 10
    model = fit("tweedie", sparse.csr_array(X), np.where(bad, 1e4, y), exposure, **settings)
    np.testing.assert_allclose(model.coef_, clean.coef_, atol=0.05)
    scores = model.outlier_scores(X, np.where(bad, 1e4, y), exposure=exposure)
    assert scores[bad].min() > 5 > scores[~bad].max()


CLEAN = {
    "rare claims": ("poisson", lambda rng, mean: rng.poisson(0.05 * mean)),
    "overdispersed": ("poisson", lambda rng, mean: rng.poisson(rng.gamma(0.5, 6 * mean))),
    "lognormal": ("gamma", lambda rng, mean: mean * rng.lognormal(0, 1.4, len(mean))),
    "pareto": ("gamma", lambda rng, mean: mean * (1 + rng.pareto(2.5, len(mean)))),
    "mostly zeros": ("tweedie", lambda rng, mean: rng.gamma(rng.poisson(0.2 * mean), 500)),
}


@pytest.mark.parametrize("name", CLEAN)
def test_a_long_tail_is_not_corruption(name, rng):
    (loss, draw), X = CLEAN[name], rng.normal(size=(1500, 2))
    y = draw(rng, np.exp(0.4 * X[:, 0]))
    model = MoMGibbsRegressor(loss=loss, n_draws=128, random_state=0).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


def test_a_level_with_a_large_effect_is_structure(rng):
    X = np.column_stack([rng.normal(size=300), np.arange(300) < 12])
    model = fit("poisson", X, rng.poisson(np.exp(X @ [0.3, 6] + 1)), risk="median_of_means")
    assert model.coef_[1] == pytest.approx(6, abs=0.2)
    assert not model.suspect_.any()


@each_loss
def test_nothing_overflows_at_far_rows_or_in_other_units(loss, rng):
    X, y, exposure = claims(loss, 60, rng)
    model, far = fit(loss, X, y, exposure), 1e8 * X
    methods = partial(model.predict, return_std=True), model.predict_draws, model.predict_interval
    with pytest.warns(UserWarning, match="may be absurd"):
        answers = [np.array(method(far, exposure=1)) for method in methods]
    assert all(np.isfinite(answer).all() and answer.min() >= 0 for answer in answers)
    for unit in (1e-80, 1e80):
        other = fit(loss, X, unit * y, exposure).predict(X, exposure=1)
        np.testing.assert_allclose(other, unit * model.predict(X, exposure=1), rtol=1e-3)


def test_responses_that_are_all_zero_or_exact(rng):
    X = rng.normal(size=(100, 2))
    assert fit("poisson", X, np.zeros(100), n_draws=1024).predict(X).sum() < 1
    np.testing.assert_allclose(fit("gamma", X, np.exp(X @ [3, -1])).coef_, [3, -1], atol=1e-4)


@pytest.mark.parametrize("predict_with", ["average", "draw"])
@each_loss
def test_certificates_cover_the_true_risk(loss, predict_with):
    for truth, bound in true_and_certified(loss, predict_with, 2000, 0, 0.05).values():
        assert truth < bound < 2 * truth


@each_loss
def test_the_certified_loss_holds_the_exposure(loss, rng):
    X, y, exposure = claims(loss, 400, rng)
    fixed = {"anchor_fraction": 0, "standardize": False, "clip": 1.5, "predict_with": "draw"}
    model = fit(loss, X, y, 50 * exposure, **fixed)
    means, record = model.predict(X, exposure=50 * exposure), model.certificate(target="predict")
    expected = np.minimum(losses.Tweedie(POWERS[loss])(y, means), 1.5**2).mean()
    assert record.empirical == pytest.approx(expected)
    assert "deviance of at most" in str(record)
    quantile = model.certificate(target="predict", metric="error_quantile", level=0.5)
    assert 1 <= quantile.empirical / np.median(np.abs(y - means)) < 1.07


def test_the_terms_see_no_certified_row(monkeypatch, rng):
    """The anchor rows are found by marking y, and every other row is then replaced."""
    seen = []

    def spy(rows, *settings, **given):
        seen.append((rows, fix_terms(rows, *settings, **given)))
        return seen[-1][1]

    monkeypatch.setattr("skpacbayes._fitting.fit.fix_terms", spy)
    model = MoMGibbsRegressor(loss="gamma", n_draws=64, random_state=0)
    first, second = ([*claims("gamma", 200, rng), rng.gamma(3, size=200)] for _ in range(2))
    model.fit(first[0], first[1], first[3], exposure=first[2])
    is_anchor = np.isin(first[1], seen[0][0].y)
    for old, new in zip(first, second, strict=True):
        new[is_anchor] = old[is_anchor]
    model.fit(second[0], second[1], second[3], exposure=second[2])
    (_, one), (_, other) = seen
    assert (one.quantity.clip, one.quantity.scale) == (other.quantity.clip, other.quantity.scale)
    assert one.stake == other.stake
    np.testing.assert_array_equal(one.anchor.centers, other.anchor.centers)


class Altered(losses.Poisson):
    def __call__(self, y, mean):
        return np.abs(y - mean)


@pytest.mark.parametrize(
    ("loss", "first_y", "exposure", "message"),
    [
        ("poisson", -1, None, "poisson loss needs y ≥ 0, and 1 of the 20"),
        ("gamma", 0, None, "needs y > 0.*loss='tweedie'"),
        (losses.Tweedie(0.5), 1, None, "power must be"),
        (Altered(), 1, None, "replaces the formula"),
        ("huber", 1, 2, "exposure.*needs loss='poisson'"),
        ("poisson", 1, np.arange(20), "exposure must be positive"),
        ("poisson", 1, np.ones(19), r"exposure has shape \(19,\)"),
        ("poisson", 1, np.full(20, np.nan), "exposure must hold a finite number"),
        ("poisson", 1, ["years"], "exposure must hold a finite number"),
        ("poisson", 1, np.ones(20, "m8[D]"), "Divide a duration"),
    ],
)
def test_bad_input(loss, first_y, exposure, message, rng):
    with pytest.raises(ValueError, match=message):
        fit(loss, rng.normal(size=(20, 2)), np.r_[first_y, 1:20], exposure)


def test_what_a_deviance_cannot_do_is_refused(rng):
    X, y, _ = claims("gamma", 100, rng)
    with pytest.raises(ValueError, match="no log link"):
        GibbsVotingRegressor([("ridge", Ridge())], loss="gamma").fit(X, y)
    with pytest.raises(ValueError, match="X_unlabeled cannot be used with a deviance"):
        fit("gamma", X, y).certificate(target="predict", X_unlabeled=X)
    for options in ({}, {"method": "variance", "sigma": 1}):
        with pytest.raises(ValueError, match="convex in the score"):
            fit(losses.Tweedie(2.5), X, y).certificate(target="predict", **options)
    assert fit(losses.Tweedie(2.5), X, y, predict_with="draw").certificate(target="predict").value


def test_a_comparison_keeps_corrupted_amounts_in_range(rng):
    X, y, _ = claims("gamma", 200, rng)
    models = {"robust": MoMGibbsRegressor(loss="gamma", n_draws=128)}
    settings = {"corruption": "leverage", "fractions": [0, 0.1], "random_state": 0, "verbose": 0}
    half = [(np.arange(100), np.arange(100, 200))]
    clean, dirty = compare_posteriors(models, X, y, cv=half, **settings).records
    assert clean["certified_loss"] == "gamma deviance"
    assert dirty["score"] < 1.1 * clean["score"]


def test_a_flexible_fit_does_not_take_a_category_for_far_rows():
    rng = np.random.default_rng(3)
    X = 1.0 * (rng.random((600, 3)) < rng.uniform(0.15, 0.7, 3))
    means = 4 * np.exp(X @ [1, 0.15, 0.1] * rng.uniform(0.4, 1.5))
    y = 1 + rng.poisson(means * rng.gamma(4, 0.25, 600))
    model = fit("gamma", X, y, risk="median_of_means", features="flexible", random_state=3)
    assert model.suspect_.sum() <= 3

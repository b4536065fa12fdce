"""Each option of `certificate`, against the formulas and the draws themselves."""

import dataclasses

import numpy as np
import pytest

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsRegressor, bounds
from skpacbayes._core.loss_statistics import loss_statistics
from skpacbayes._estimators import certified
from skpacbayes.losses import RegressionLoss
from skpacbayes.risks import SoftTruncation

FIXED = {"anchor_fraction": 0, "standardize": False, "random_state": 0}


@pytest.fixture
def regressor(line):
    return GibbsRegressor(clip=1.0, **FIXED).fit(*line)


@pytest.fixture
def classifier(two_classes):
    return GibbsClassifier(**FIXED).fit(*two_classes)


@pytest.mark.parametrize("n", [3, 137, 40_000])
@pytest.mark.parametrize("errors", [False, True])
def test_summary_matches_the_whole_array(n, errors, rng):
    values, weights = (
        rng.pareto(1, size=(n, 5)) * (rng.random((n, 5)) < 0.9),
        rng.dirichlet([1] * 5),
    )
    values = values > 1 if errors else values
    summary = loss_statistics(
        lambda part: values[part].copy(), n, weights, 700, bool if errors else float
    )
    np.testing.assert_allclose(summary.means, values.mean(axis=0))
    np.testing.assert_allclose(summary.capped_means, np.minimum(values, 1).mean(axis=0))
    assert summary.masses.sum() == pytest.approx(1)
    exact = values.mean(axis=0) @ weights
    assert exact - 1e-12 <= summary.levels @ summary.masses <= exact * 1.004 + 1e-6
    for n_blocks, medians in zip(summary.block_grid, summary.block_medians, strict=True):
        blocks = np.split(values, np.arange(1, n_blocks) * n // n_blocks)
        assert min(map(len, blocks)) >= n // n_blocks
        expected = np.median([block.mean(axis=0) for block in blocks], axis=0)
        np.testing.assert_allclose(medians, expected, rtol=3e-7, atol=1e-30)
        assert np.all(medians >= expected * (1 - 1e-14))


def test_against_the_prior_kl_and_the_empirical_loss_are_the_textbook_ones(regressor, line):
    X, y = line
    squares = (regressor.predict_draws(X) - y) ** 2
    certificate = regressor.certificate(0.1, method="kl")
    kl = -regressor.gamma_ * squares.mean() - regressor.posterior_.log_evidence
    assert certificate.kl == pytest.approx(kl)
    assert certificate.empirical == pytest.approx(np.minimum(squares, 1).mean())
    assert certificate.capped_share == pytest.approx(np.mean(squares > 1))
    shared = {"empirical": certificate.empirical, "kl": kl, "n": 300, "delta": 0.1}
    assert certificate.value == pytest.approx(bounds.kl_bound(**shared))
    assert regressor.bound(0.1, method="mcallester") == pytest.approx(
        bounds.mcallester_bound(**shared)
    )
    exact = bounds.betting_bound(**{**shared, "empirical": np.minimum(squares, 1).ravel()})
    assert exact <= regressor.bound(0.1) <= min(1.004 * exact, certificate.value)
    best_catoni = min(bounds.catoni_bound(**shared, lam=lam) for lam in np.geomspace(10, 3000, 99))
    assert best_catoni < regressor.bound(0.1, method="catoni") < 1.1 * best_catoni


def test_methods_on_the_unclipped_loss(regressor, line):
    X, y = line
    squares = (regressor.predict_draws(X) - y) ** 2
    costs = -regressor.gamma_ * squares.mean(axis=1) - regressor.posterior_.log_evidence
    shared = {"empirical": squares.mean(), "n": 300, "delta": 0.05}
    certificate = regressor.certificate(method="subgaussian", sigma=2)
    assert (certificate.clip, certificate.empirical) == (None, pytest.approx(squares.mean()))
    assert certificate.value == pytest.approx(
        bounds.subgaussian_bound(**shared, kl=costs.mean(), sigma=2)
    )
    variance = bounds.variance_bound(**shared, chi2=np.exp(costs).mean() - 1, sigma=2)
    assert regressor.bound(method="variance", sigma=2) == pytest.approx(variance)
    log_u = -np.log(len(costs)) - costs
    each = bounds.kurtosis_bound(empirical=squares.mean(axis=1), n=300, kurtosis=3, log_u=log_u)
    assert regressor.bound(method="kurtosis", kurtosis=3) == pytest.approx(each.mean())
    unpaid = min(
        bounds.soft_truncation_bound(
            empirical=SoftTruncation(1 / lam)(squares).mean(),
            kl=costs.mean(),
            n=300,
            second_moment=0.3,
            lam=lam,
        )
        for lam in np.geomspace(0.05, 5, 40)
    )
    assert unpaid < regressor.bound(method="soft_truncation", second_moment=0.3) < 1.1 * unpaid
    values = [regressor.bound(method="median_of_means", sigma=0.4, n_bad=m) for m in (0, 10, 100)]
    assert squares.mean() < values[0] < values[1] < values[2] == np.inf


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
@pytest.mark.parametrize("data", ["two_classes", "three_classes"])
def test_bounds_on_predict_of_a_classifier(loss, data, request, rng):
    X, y = request.getfixturevalue(data)
    model = GibbsClassifier(loss=loss, n_draws=200, **FIXED).fit(X, y)
    draws, certificate = model.predict_draws(X), model.certificate()
    assert certificate.empirical == pytest.approx(np.mean(draws.argmax(axis=2) != y))
    doubts = 1 - draws[:, np.arange(300), y].ravel()
    doubled = 2 * bounds.betting_bound(empirical=doubts, kl=certificate.kl, n=300)
    assert doubled * (1 - 1e-12) <= model.bound(target="predict") <= doubled * 1.005
    fresh = rng.normal(size=(3000, 3))
    disagreement = np.mean(model.predict_draws(fresh).argmax(axis=2) != model.predict(fresh))
    share = 0.05 / (4 if loss == "log_loss" else 2)
    tighter = model.bound(0.025) + bounds.holdout_bound(empirical=disagreement, n=3000, delta=share)
    assert model.bound(target="predict", X_unlabeled=fresh) == pytest.approx(tighter)
    assert tighter < doubled


def test_bounds_on_predict_of_a_regressor(regressor, rng):
    fresh = rng.normal(size=(2000, 3))
    gap = np.minimum((regressor.predict_draws(fresh) - regressor.predict(fresh)) ** 2, 1).mean()
    roots = np.sqrt(
        [regressor.bound(0.025), bounds.holdout_bound(empirical=gap, n=2000, delta=0.025)]
    )
    assert regressor.bound(target="predict", X_unlabeled=fresh) == pytest.approx(roots.sum() ** 2)
    convex = {"method": "subgaussian", "sigma": 1}
    assert regressor.bound(target="predict", **convex) == regressor.bound(**convex)


def test_candidates_and_bad_rows_are_paid_for(classifier):
    plain = classifier.certificate()
    assert classifier.bound(n_candidates=10) == pytest.approx(classifier.bound(0.005))
    assert classifier.bound(assumed_contamination=0.2) == pytest.approx(plain.value / 0.8)
    shifted = bounds.kl_bound(empirical=plain.empirical + 0.1, kl=plain.kl, n=300)
    assert classifier.bound(n_bad=30) == pytest.approx(shifted)
    assert classifier.certificate(n_bad=10**6).vacuous
    assert classifier.bound(1e-300) > plain.value > classifier.bound(0.5)


def test_screened_and_weightless_rows_are_still_certified(line, monkeypatch):
    monkeypatch.setattr(certified, "split_rows", lambda n, *_: (np.arange(75), np.arange(75, n)))
    X, y = line
    X[-20:] += 30
    model = MoMGibbsRegressor(repair=False, random_state=0)
    model.fit(X, y, sample_weight=np.arange(300) % 7 > 0)
    capped = np.minimum((model.predict_draws(X[75:]) - y[75:]) ** 2, model.clip_**2)
    certificate = model.certificate()
    assert model.screened_[-20:].sum() >= 17
    assert (certificate.n_certified, certificate.empirical) == (225, pytest.approx(capped.mean()))
    assert "unweighted" in str(certificate)
    assert certificate.capped_share == pytest.approx(20 / 225)
    assert "Without the cap" in str(certificate)


def test_the_record_is_frozen_and_never_prints_a_smaller_number(classifier):
    certificate = dataclasses.replace(classifier.certificate(), value=0.12341)
    assert "drawn from the posterior is wrong on at most 12.4% of new rows." in str(certificate)
    with pytest.raises(dataclasses.FrozenInstanceError):
        certificate.value = 0.0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"delta": delta}, "delta") for delta in (0, 1, -0.1, np.nan, "small", None)),
        ({"method": "occam"}, "method"),
        ({"target": "mean"}, "target"),
        ({"method": "variance"}, "needs sigma"),
        ({"method": "median_of_means", "sigma": 1, "kurtosis": 3}, "exactly one"),
        ({"method": "kurtosis", "kurtosis": 0.5}, "kurtosis"),
        ({"method": "soft_truncation", "second_moment": -1}, "second_moment"),
        ({"sigma": 1.0}, "cannot use sigma"),
        ({"method": "subgaussian", "sigma": 1, "n_bad": 1}, "cannot use n_bad"),
        ({"n_bad": 1, "assumed_contamination": 0.1}, "not both"),
        ({"n_bad": 1.5}, "n_bad"),
        ({"assumed_contamination": 1}, "assumed_contamination"),
        ({"n_candidates": 0}, "n_candidates"),
        ({"X_unlabeled": np.ones((4, 3))}, "only with target"),
    ],
)
def test_bad_options(regressor, options, message):
    with pytest.raises(ValueError, match=message):
        regressor.certificate(**options)


@pytest.mark.parametrize("settings", [{"clip": 1.0}, {"standardize": False}])
def test_no_certificate_when_the_prior_or_the_clip_saw_the_rows(settings, line):
    model = GibbsRegressor(anchor_fraction=0, **settings).fit(*line)
    with pytest.raises(ValueError, match="standardize=False"):
        model.bound()


def test_predict_is_not_certified_under_a_loss_of_unknown_shape(line):
    class Root(RegressionLoss):
        def __call__(self, residuals, scale=1.0):
            return np.sqrt(np.abs(residuals) + scale)

    model = GibbsRegressor(loss=Root(), random_state=0).fit(*line)
    with pytest.raises(ValueError, match="built-in loss"):
        model.bound(target="predict", method="variance", sigma=1)

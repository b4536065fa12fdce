"""The first sentence of a certificate says what it is about."""

import numpy as np
import pandas as pd
import pytest

from skpacbayes import GibbsClassifier, GibbsRegressor

pytestmark = pytest.mark.filterwarnings("ignore")
QUICK = {"n_draws": 64, "random_state": 0}


def first_sentence(model, **options):
    return str(model.certificate(**options)).splitlines()[0]


def test_weights_are_said_to_be_ignored(line, rng):
    model = GibbsRegressor(**QUICK).fit(*line, sample_weight=rng.uniform(0.5, 1.5, 300))
    assert "with weights ignored" in first_sentence(model)
    assert "weights" not in first_sentence(model.fit(*line))


def test_rows_collapsed_into_counts_are_refused(rng):
    """Two common rows contradict each other, and many rare ones are easy."""
    x = np.append(rng.choice([-1, 1], 1000) * rng.uniform(2, 3, 1000), [0, 0])
    y, counts = np.append(x[:1000] > 0, [True, False]), np.append(np.ones(1000), [330, 330])
    model = GibbsClassifier(**QUICK).fit(x[:, None], y, sample_weight=counts)
    with pytest.raises(ValueError, match=r"loss on the training rows is 0\.(19|20).*repeat"):
        model.certificate()


def test_the_period_is_named(rng):
    X = pd.DataFrame({"day": pd.date_range("2020-03-01", "2020-12-31")})
    model = GibbsRegressor(features="auto", **QUICK).fit(X, rng.normal(size=len(X)))
    sentence = first_sentence(model, metric="error_quantile", level=0.7)
    assert "dates like those in training ('day' from 2020-03-01 to 2020-12-31)" in sentence


def test_the_exposure_is_named(line, rng):
    exposure = rng.choice([0.5, 4.0], 300)
    model = GibbsRegressor(loss="poisson", **QUICK)
    model.fit(line[0], rng.poisson(exposure), exposure=exposure)
    assert "exposures like those in training (0.5 to 4)" in first_sentence(model)


def test_the_default_cap_hides_little_of_a_heavy_tail(rng):
    """Student's t with 3 degrees of freedom has a variance of 3."""
    n_above = 0
    for seed in range(10):
        X = rng.normal(size=(2000, 2))
        model = GibbsRegressor(n_draws=32, random_state=seed)
        n_above += model.fit(X, X[:, 0] + rng.standard_t(3, 2000)).certificate().value < 3
    assert n_above <= 2


def test_an_uncapped_figure_above_the_bound_stands_beside_it(line, rng):
    model = GibbsRegressor(clip=1.0, **QUICK).fit(line[0], line[1] + rng.standard_t(5, 300))
    record = model.certificate()
    assert record.value < record.uncapped
    assert f"(uncapped, it is about {record.uncapped:.4g})" in first_sentence(model)
    with pytest.warns(UserWarning, match="Without the cap"):
        model.bound()


@pytest.mark.parametrize("features", ["auto", "flexible"])
def test_a_log_link_keeps_the_total(features):
    X = pd.DataFrame({"region": np.repeat([f"r{j}" for j in range(20)], 50)})
    claims = np.resize([0, 1, 2, 5], 1000) * (np.arange(1000) % 50 < 3)
    model = GibbsRegressor(loss="poisson", features=features, **QUICK).fit(X, claims)
    assert model.predict(X).sum() == pytest.approx(claims.sum(), rel=1e-6)
    scores = model.features_.transform(X) @ model.coef_ + model.intercept_
    np.testing.assert_allclose(np.exp(scores), model.predict(X))


def test_jensens_inequality_does_not_reach_a_shifted_mean(line, rng):
    model = GibbsRegressor(loss="gamma", **QUICK).fit(line[0], rng.gamma(2, size=300))
    assert np.isfinite(model.bound(method="variance", sigma=2.0))
    with pytest.raises(ValueError, match="keep the total"):
        model.bound(method="variance", sigma=2.0, target="predict")


def test_merged_labels_are_named(line):
    y = np.where(line[1] > 1, "Yes", "No").astype(object)
    y[np.flatnonzero(y == "Yes")[:5]] = "yes"
    model = GibbsClassifier(**QUICK).fit(line[0], y)
    assert "taking 'yes' for another spelling of a class" in first_sentence(model)


def test_keeping_a_total_that_few_rows_hold_spoils_no_other_prediction(rng):
    X = np.append(rng.uniform(0, 3, 199), 15)[:, None]
    y = rng.gamma(20, X[:, 0] + 1)  # a log link overshoots at the largest x
    predictions = GibbsRegressor(loss="gamma", **QUICK).fit(X, y).predict(X)
    assert predictions.sum() == pytest.approx(y.sum())
    assert np.median(predictions / y) == pytest.approx(1, abs=0.15)

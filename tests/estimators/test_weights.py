"""Weights shape the posterior as repeats do, up to Monte Carlo error."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier

from skpacbayes import (
    GibbsClassifier,
    GibbsCurveRegressor,
    GibbsRegressor,
    MoMGibbsClassifier,
    MoMGibbsRegressor,
)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model", [GibbsRegressor(), GibbsClassifier(), GibbsRegressor(risk="trimmed_mean")], ids=str
)
def test_integer_weights_equal_repeats(model, container, line, rng):
    X, y = line[0], line[1] > 1 if is_classifier(model) else line[1]
    counts = rng.integers(4, size=300)
    model.set_params(random_state=0, n_draws=2048)
    weighted = clone(model).fit(container(X), y, counts)
    repeated = clone(model).fit(container(X.repeat(counts, axis=0)), y.repeat(counts))
    sd = repeated.posterior_.coef.std(axis=0)
    np.testing.assert_array_less(np.abs(weighted.coef_ - repeated.coef_), 0.3 * sd)
    np.testing.assert_allclose(weighted.posterior_.coef.std(axis=0), sd, rtol=0.1)
    assert np.any(np.abs(clone(model).fit(X, y).coef_ - repeated.coef_) > 0.6 * sd)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", [GibbsRegressor, MoMGibbsRegressor, GibbsClassifier])
def test_the_scale_of_the_weights_leaves_the_intervals(kind, line, rng):
    model, weights = kind(n_draws=1024, random_state=0), rng.integers(1, 4, 300)
    X, y = line[0], line[1] + rng.normal(0, 3, 300) > 1 if is_classifier(model) else line[1]
    usual, *others = (
        np.diff(model.fit(X, y, factor * weights).coef_interval()) for factor in (0.5, 1e-4, 400)
    )
    np.testing.assert_allclose(others, [usual, usual], rtol=0.1)


def test_heavy_weights_do_not_shrink_the_posterior_into_a_kink_of_the_median():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    y, weights = X.sum(axis=1) + rng.normal(size=300), rng.integers(1, 5, 300)
    model = MoMGibbsRegressor(random_state=0)
    light, heavy = (np.diff(model.fit(X, y, k * weights).coef_interval()) for k in (0.5, 400))
    np.testing.assert_allclose(heavy, light, rtol=0.1)


@pytest.mark.parametrize("kind", [GibbsRegressor, MoMGibbsRegressor])
def test_rows_of_weight_zero_leave_the_posterior(kind, line):
    X, y = line
    kept = np.arange(300) % 3 > 0
    X[~kept], y[~kept] = 1e9, -1e9
    with_zeros = kind(random_state=0).fit(X, y, kept)
    np.testing.assert_allclose(with_zeros.coef_, kind(random_state=0).fit(X[kept], y[kept]).coef_)
    assert with_zeros.certificate().n_certified == 225


@pytest.mark.parametrize("kind", [GibbsClassifier, MoMGibbsClassifier])
def test_class_weights(kind, line):
    X, y = line[0][:, :1], np.where(line[1] > 4, "rare", "common")
    plain, balanced = (kind(class_weight=w, random_state=0).fit(X, y) for w in (None, "balanced"))
    table = {label: 150 / np.sum(y == label) for label in ("rare", "common")}
    np.testing.assert_allclose(
        kind(class_weight=table, random_state=0).fit(X, y).coef_, balanced.coef_
    )
    assert np.sum(balanced.predict(X) == "rare") > 1.5 * np.sum(plain.predict(X) == "rare")
    assert "unweighted" in str(balanced.certificate())
    assert "unweighted" not in str(plain.certificate())


@pytest.mark.parametrize("factor", [1e-3, 1e3])
@pytest.mark.parametrize(
    "model",
    [GibbsRegressor(), MoMGibbsRegressor(), GibbsCurveRegressor(lambda x, a, b: a + b * x)],
    ids=["plain", "robust", "curve"],
)
def test_prediction_intervals_cover_rows_of_every_precision(model, factor, rng):
    X, sds = rng.uniform(0, 10, (4400, 1)), rng.choice([0.1, 2], 4400)
    y, weights = X[:, 0] + sds * rng.normal(size=4400), factor / sds**2
    model.set_params(n_draws=128, random_state=0).fit(X[:400], y[:400], weights[:400])

    def covered(**given):
        low, high = model.predict_interval(X, **given).T
        return (low <= y) & (y <= high)

    assert covered().mean() == pytest.approx(0.9, abs=0.04)
    for sd in (0.1, 2):
        assert covered(sample_weight=weights)[sds == sd].mean() == pytest.approx(0.9, abs=0.04)
    with pytest.raises(ValueError, match="must be positive"):
        covered(sample_weight=0)
    with pytest.raises(ValueError, match="a fit whose sample_weight varied"):
        model.fit(X[:400], y[:400]).predict_interval(X, sample_weight=weights)

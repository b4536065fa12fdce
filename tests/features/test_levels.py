"""Category columns are random intercepts, which are pooled only if there is no room for them."""

import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsRegressor
from skpacbayes._core.rows import Rows
from skpacbayes._estimators import certified, linear, tables
from skpacbayes._models import settings

pytestmark = pytest.mark.filterwarnings("ignore:In .* rows, column")


def shops(rng, n_shops=60, each=5, first=0):
    codes = rng.permutation(np.arange(n_shops).repeat(each))
    X = pd.DataFrame({"shop": [f"s{first + k:03}" for k in codes]})
    return X, 1.5 * rng.normal(size=n_shops)[codes] + rng.normal(size=len(codes))


def fit(X, y, kind=GibbsRegressor, **others):
    return kind(**{"features": "auto", "n_draws": 128, "random_state": 0} | others).fit(X, y)


@pytest.mark.parametrize("kind", [GibbsRegressor, MoMGibbsRegressor])
def test_a_balanced_table_agrees_with_the_analysis_of_variance(kind, rng):
    X, y = shops(rng)
    model, by_shop = fit(X, y, kind), pd.Series(y).groupby(X["shop"])
    means, noise = by_shop.mean(), by_shop.var().mean() / 5
    best = y.mean() + (1 - noise / means.var()) * (means - y.mean())
    np.testing.assert_allclose(model.predict(best.index.to_frame()), best, atol=0.1)
    assert model.predict(X[:1].assign(shop="new")) == pytest.approx(y.mean(), abs=0.04)
    summary = model.summary()
    assert summary.level_sds["shop"] == pytest.approx(math.sqrt(means.var() - noise), rel=0.03)
    assert "shop: sd 1." in str(summary)
    contrast = best["s007"] - best[model.features_.reference_levels["shop"]]
    assert summary.to_frame().loc["shop=s007", "mean"] == pytest.approx(contrast, abs=0.1)
    assert sparse.issparse(model.features_.read(X)[:])


def test_the_names_of_the_levels_do_not_matter(rng):
    X, y = shops(rng, 8)
    renamed = X.assign(shop=X["shop"].map({f"s{k:03}": f"t{9 - k}" for k in range(8)}))
    np.testing.assert_allclose(fit(X, y).predict(X), fit(renamed, y).predict(renamed), atol=0.02)


@pytest.mark.parametrize("others", [{}, {"features": "flexible"}, {"prior": "anchor"}])
def test_a_level_without_its_appended_column_is_a_new_level(others, rng):
    X, y = shops(rng, 30, 3)
    X["size"] = rng.normal(size=90)
    model = fit(X, y, **others)
    table, new = model.features_, X.assign(shop="new")
    Z, is_appended = sparse.csr_array(table.read(X)[:]).toarray(), table.layout().is_appended
    is_late = Z[:, is_appended].any(axis=1)
    assert is_late.any()
    scaling, center = model.posterior_._scaling, model._fit_.center[None]
    rows = Rows.of((Z * ~is_appended)[is_late], y[is_late], None, model._family)
    scores = linear.reduce_scores(rows.X, center, scaling, np.ravel)
    np.testing.assert_allclose(
        scaling.y_center + scaling.y_scale * scores, model.predict(new)[is_late]
    )
    for each in (X, new):
        np.testing.assert_allclose(
            table.transform(each) @ model.coef_ + model.intercept_, model.predict(each)
        )


def test_the_log_posterior_takes_the_contrasts(rng):
    X, y = shops(rng, 5)
    model = fit(X, y)
    draws, density = model.posterior_, model._fit_.density
    risks = np.square(model.predict_draws(X) - y).mean(axis=1)
    gaps = model.log_posterior(draws.coef, draws.intercept, X, y) + model.gamma_ * risks
    assert np.ptp(gaps - density.prior.log_density(draws._theta)) < 1e-6


@pytest.mark.parametrize(
    ("kind", "loss", "respond"),
    [
        (GibbsClassifier, "log_loss", lambda s, rng: s + rng.logistic(size=600) > 0),
        (
            GibbsClassifier,
            "ordinal",
            lambda s, rng: np.digitize(s + rng.logistic(size=600), [-1, 1]),
        ),
        (GibbsRegressor, "poisson", lambda s, rng: rng.poisson(np.exp(1 + s))),
        (GibbsRegressor, "weibull", lambda s, rng: np.exp(s) * rng.weibull(2, 600)),
    ],
)
def test_every_family_finds_each_column_its_own_sd(kind, loss, respond, rng):
    X = pd.DataFrame(rng.integers(25, size=(600, 2)), columns=["shop", "idle"])
    effects = rng.normal(size=25)
    y = respond(effects[X["shop"]] / effects.std(), rng)
    sds = fit(X.astype("category"), y, kind, loss=loss, n_draws=64).summary().level_sds
    assert sds["shop"] == pytest.approx(1, abs=0.25)
    assert sds["idle"] < sds["shop"] / 2


def test_pooling_is_chosen_on_all_rows_and_paid_for(rng, monkeypatch):
    for module in (settings, tables):
        monkeypatch.setattr(module, "MOST_DIRECTIONS", 250)
    monkeypatch.setattr(certified, "split_rows", lambda n, *_: (np.arange(300), np.arange(300, n)))
    prices, sample = [], linear.LinearGibbs._sample
    monkeypatch.setattr(
        linear.LinearGibbs, "_sample", lambda *a: prices.append(a[3].price) or sample(*a)
    )
    X, y = shops(rng, 240)
    assert len(fit(X, y).coef_) == 240
    X.loc[1000:, "shop"] += "b"
    with pytest.warns(UserWarning, match="'shop' has more levels than the limit"):
        model = fit(X, y)
    assert len(model.coef_) == X["shop"][:300].nunique()
    fit(*shops(rng, 60, 20))
    assert prices == [math.log(2), math.log(2), 0.0]


def test_new_rows_are_encoded_a_block_at_a_time(rng):
    model = fit(
        X := pd.DataFrame({"size": rng.normal(size=200)}), X["size"] ** 2, features="flexible"
    )
    new = pd.DataFrame({"size": rng.normal(size=100_000)})
    tracemalloc.start()
    model.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(new) * len(model.coef_) / 3

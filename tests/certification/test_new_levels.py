"""A certificate covers rows whose level, or whose gap, training never saw."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skpacbayes import GibbsClassifier, GibbsRegressor, certify
from skpacbayes._core.rows import Rows
from skpacbayes._families.classes import Classes
from skpacbayes._families.real import Real
from skpacbayes._models.linear import design
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._quantities.class_metrics import BRIER_GAUGE
from skpacbayes._quantities.margins import margins

pytestmark = pytest.mark.filterwarnings("ignore")


def shops(rng, n_rows, first=0):
    """Every row of the rare class comes from a shop of its own, so a new one is always missed."""
    y = rng.random(n_rows) < 0.1
    own = [f"shop {first + j}" for j in range(n_rows)]
    shop = np.where(y, own, rng.choice(list("abc"), n_rows))
    return pd.DataFrame({"shop": shop, "size": rng.normal(size=n_rows)}), y


def models():
    settings = {"n_draws": 64, "predict_with": "draw", "prior_scale": 3.0, "random_state": 0}
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((encoder, ["shop"]), remainder="passthrough")
    plain = GibbsClassifier(**settings)
    return [make_pipeline(columns, plain), make_pipeline(columns, StandardScaler(), plain)]


def claim_and_truth(model, rng):
    model.fit(*shops(rng, 900))
    X, y = shops(rng, 2000, first=1000)
    record = certify(model, target="predict", metric="class_error", label=True)
    return record, 1 - model.predict(X[y]).mean()


@pytest.mark.parametrize("model", models(), ids=["one-hot", "scaled"])
def test_one_off_levels_that_carry_a_class(model, rng):
    record, truth = claim_and_truth(model, rng)
    assert record.empirical > truth - 0.1 > 0.4
    assert record.value >= truth
    assert not record.excuses_new_levels


def test_reading_a_level_only_by_its_own_coefficient_is_caught(rng, monkeypatch):
    monkeypatch.setattr(design, "_extremes", lambda scores, *rest: [scores(rest[-1])])
    record, truth = claim_and_truth(models()[0], rng)
    assert record.empirical < truth - 0.3


def test_a_table_has_no_clause(rng):
    X = pd.DataFrame({"town": rng.choice(list("abc"), 300), "size": rng.normal(size=300)})
    model = GibbsRegressor(features="auto", n_draws=64, random_state=0).fit(X, X["size"] + 1)
    assert "never saw" not in str(model.certificate())
    assert not model.certificate().excuses_new_levels
    with pytest.raises(ValueError, match="unclipped"):
        model.certificate(method="variance", sigma=1.0)


@pytest.mark.parametrize("family", [Real(), Classes(2), Classes(4)], ids=["real", "two", "four"])
def test_the_extremes_are_as_bad_as_every_reading(family, rng):
    X = np.column_stack([rng.normal(size=30), 0.5 + (rng.random((30, 3)) < 0.4)])
    rows = Rows.of(X, rng.integers(max(family.n_classes, 2), size=30), None, family)
    model = design.LinearModel(fit_scaling(rows, fit_intercept=True, center=True))
    theta, everything = rng.normal(size=(5, model.scaling.n_parameters)), slice(0, 30)
    marked = replace(rows, familiar=np.array([np.nan, 0.5, 0.5, 0.5]))
    extremes = model.scorer(theta, marked).readings(everything)
    readings = [
        model.scorer(theta, replace(rows, X=np.where([1, *kept], X, 0.5))).scores(everything)
        for kept in product([0, 1], repeat=3)
    ]
    if family.n_outputs == 1:
        np.testing.assert_allclose(extremes, [np.min(readings, 0), np.max(readings, 0)])
        return
    for scores, soft in product(readings, [True, False]):
        worst, each = (margins(s.copy(), rows.y, soft=soft) for s in (extremes[0], scores))
        assert np.all(worst <= each + 1e-9)
        assert np.all(BRIER_GAUGE.read(extremes[0], rows) >= BRIER_GAUGE.read(scores, rows))
    is_familiar = (X[:, 1:] == 0.5).all(axis=1)
    np.testing.assert_allclose(extremes[0][is_familiar], readings[0][is_familiar])

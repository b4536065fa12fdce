"""prior="sparse" finds the few columns that matter."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsRegressor

SLOPES = np.pad([2.0, -1.5, 1.0], (0, 117))


def fit(X, y, kind=GibbsRegressor, **others):
    return kind(prior="sparse", n_draws=64, random_state=0, **others).fit(X, y)


def found(model):
    return np.flatnonzero(model.summary().to_frame()["probability"] > 0.9).tolist()


@pytest.mark.parametrize(("kind", "n_bad"), [(GibbsRegressor, 0), (MoMGibbsRegressor, 9)])
def test_a_wide_table_is_fitted_as_if_the_columns_were_known(kind, n_bad, rng):
    X = rng.normal(size=(90, 120))
    y = X @ SLOPES + 0.5 * rng.normal(size=90)
    known = np.linalg.lstsq(np.column_stack([X[:, :3], np.ones(90)])[n_bad:], y[n_bad:])[0]
    y[:n_bad] += 30
    model = fit(X, y, kind)
    assert found(model) == [0, 1, 2]
    assert np.linalg.norm(model.coef_ - np.pad(known[:3], (0, 117))) < 0.15
    assert "probability" in str(model.summary())


@pytest.mark.parametrize(
    ("kind", "loss", "respond"),
    [
        (GibbsClassifier, "log_loss", lambda s, rng: s + rng.logistic(size=300) > 0),
        (
            GibbsClassifier,
            "log_loss",
            lambda s, rng: np.digitize(s + rng.logistic(size=300), [-1, 1]),
        ),
        (
            GibbsClassifier,
            "ordinal",
            lambda s, rng: np.digitize(s + rng.logistic(size=300), [-1, 1]),
        ),
        (GibbsRegressor, "poisson", lambda s, rng: rng.poisson(np.exp(s / 3))),
        (GibbsRegressor, "lognormal", lambda s, rng: np.exp(s + rng.normal(size=300))),
    ],
)
def test_every_family(kind, loss, respond, rng):
    X = rng.normal(size=(300, 20))
    model = fit(X, respond(X @ SLOPES[:20], rng), kind, loss=loss)
    assert {column % 21 for column in found(model)} == {0, 1, 2}


def test_a_category_matters_or_not_as_a_whole(rng):
    X = pd.DataFrame(rng.choice(list("abc"), (150, 12))).add_prefix("gene")
    X["dose"], X["idle"] = rng.normal(size=(2, 150))
    y = X["dose"] + 2 * (X["gene4"] == "b") + 0.5 * rng.normal(size=150)
    assert found(fit(X, y, features="auto")) == [12, 13, 14, 36]


def test_a_sparse_matrix_gives_the_same_fit(rng):
    X = rng.normal(size=(100, 30)) * (rng.random((100, 30)) < 0.3)
    y = X @ SLOPES[:30] + rng.normal(size=100)
    np.testing.assert_allclose(fit(sparse.csr_array(X), y).coef_, fit(X, y).coef_, atol=1e-3)


def test_a_prior_in_the_users_units_cannot_be_sparse(line):
    with pytest.raises(ValueError, match="needs standardize=True"):
        fit(*line, standardize=False)

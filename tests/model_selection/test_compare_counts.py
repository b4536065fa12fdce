"""Comparisons of models of counts and amounts."""

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.families import claims
from skpacbayes import GibbsRegressor, GibbsVotingRegressor, compare_posteriors

X, y, EXPOSURE = claims("poisson", 200, np.random.default_rng(0), typical_exposure=3)
TRAIN, TEST = np.arange(100), np.arange(100, 200)


def gibbs(loss="poisson"):
    return GibbsRegressor(loss=loss, n_draws=128, random_state=0)


def compare(models, **options):
    return compare_posteriors(models, X, y, cv=[(TRAIN, TEST)], verbose=0, **options)


def test_the_exposure_reaches_every_fit_and_score():
    models = {
        "alone": gibbs(),
        "search": GridSearchCV(make_pipeline(StandardScaler(), gibbs()), {}, cv=2),
        "glm": make_pipeline(StandardScaler(), PoissonRegressor(alpha=0)),
        "zero": DummyRegressor(strategy="constant", constant=0),
    }
    result = compare(models, exposure=EXPOSURE, metric="error_quantile", level=0.5)
    alone, search, glm, zero = result.records
    model = gibbs().fit(X[TRAIN], y[TRAIN], exposure=EXPOSURE[TRAIN])
    means = model.predict(X[TEST], exposure=EXPOSURE[TEST])
    assert result.score_name == "poisson deviance"
    assert alone["score"] == pytest.approx(mean_poisson_deviance(y[TEST], means))
    assert alone["metric_score"] == pytest.approx(np.sort(np.abs(y[TEST] - means))[49])
    assert [search["score"], glm["score"]] == pytest.approx([alone["score"]] * 2, rel=0.05)
    assert search["certificate"] == pytest.approx(alone["certificate"], rel=0.05)
    assert np.isnan(zero["score"])
    assert "zero has no deviance" in repr(result)


@pytest.mark.parametrize("other", ["tweedie", "squared_error"])
def test_different_losses_are_compared_by_rmse(other):
    assert compare({"a": gibbs(), "b": gibbs(other)}).score_name == "RMSE"


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (gibbs("squared_error"), "needs loss='poisson'"),
        (GibbsVotingRegressor(), "takes no exposure"),
        (make_pipeline(StandardScaler(), KNeighborsRegressor()), "takes no sample_weight"),
    ],
)
def test_an_estimator_that_would_ignore_the_exposure_is_refused(model, reason):
    with pytest.raises(ValueError, match=reason):
        compare({"a": model}, exposure=EXPOSURE)

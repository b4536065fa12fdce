"""The blocks of median of means, and the other robust risks' settings."""

import numpy as np
import pytest

from skpacbayes import GibbsRegressor, MoMGibbsClassifier, MoMGibbsRegressor
from skpacbayes.datasets import contaminate
from skpacbayes.exceptions import ContaminationWarning
from skpacbayes.risks import TrimmedMean

pytestmark = pytest.mark.filterwarnings("error")


def test_blocks_follow_the_contamination(line):
    X, y, _ = contaminate(*line, fraction=0.1, random_state=0)
    assert MoMGibbsRegressor().fit(*line).n_blocks_ == 19
    assert MoMGibbsRegressor().fit(X, y).n_blocks_ == 67
    assert MoMGibbsRegressor(contamination=0.2).fit(X, y).n_blocks_ == 141
    assert MoMGibbsClassifier(n_blocks=7).fit(X, line[1] > 1).n_blocks_ == 7


@pytest.mark.parametrize(
    "model",
    [
        MoMGibbsRegressor(n_blocks=5),
        MoMGibbsRegressor(contamination=0.01),
        GibbsRegressor(risk=TrimmedMean(0.05)),
    ],
)
def test_settings_that_cannot_withstand_the_outliers_warn(model, line):
    with pytest.warns(ContaminationWarning, match="found 30 outliers"):
        model.fit(*contaminate(*line, fraction=0.1, random_state=0)[:2])


def test_catoni_warns_past_its_reach(line):
    with pytest.warns(ContaminationWarning, match="Catoni"):
        GibbsRegressor(risk="catoni").fit(*contaminate(*line, fraction=0.4, random_state=0)[:2])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("n_rows", "n_bad", "n_blocks"), [(200, 0, 1), (200, 3, 7), (400, 0, 21)])
def test_a_flexible_model_gets_no_spare_blocks(n_rows, n_bad, n_blocks, rng):
    X = rng.normal(size=(n_rows, 70))
    y = X[:, 0] + rng.uniform(-1, 1, n_rows) + 100 * (np.arange(n_rows) < n_bad)
    model = MoMGibbsRegressor(n_draws=32, random_state=0).fit(X, y)
    assert model.n_blocks_ == n_blocks
    assert model.coef_[0] == pytest.approx(1, abs=0.2)


def test_many_partitions_give_a_posterior_that_mixes(rng):
    X = rng.normal(size=(4000, 5))
    y = X[:, 0] + rng.normal(size=4000)
    fits = [MoMGibbsRegressor(n_draws=256, random_state=s).fit(X, y) for s in range(3)]
    draws = np.array([fit.posterior_.coef for fit in fits])
    assert np.all(np.ptp(draws.mean(axis=1), axis=0) < 0.3 * draws[0].std(axis=0))
    np.testing.assert_allclose(draws[0].std(axis=0), 4000**-0.5, rtol=0.3)

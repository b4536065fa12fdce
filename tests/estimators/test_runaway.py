"""The warning for a prediction that a log link carries far above the training responses."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from benchmarks.families import POWERS, claims
from skpacbayes import GibbsRegressor, MoMGibbsRegressor

pytestmark = pytest.mark.filterwarnings("error")
SETTINGS = {"n_draws": 128, "random_state": 0}


@pytest.mark.parametrize("loss", POWERS)
def test_it_names_the_row_and_the_column(loss, rng):
    X, y, exposure = claims(loss, 300, rng)
    X = pd.DataFrame(X, columns=["age", "income", "noise"])
    model = GibbsRegressor(loss=loss, **SETTINGS).fit(X, y, exposure=exposure)
    model = pickle.loads(pickle.dumps(model))
    model.predict(X, exposure=1e6)
    X.loc[7, ["income", "noise"]] = -25, 3
    for method in (model.predict, model.predict_interval):
        with pytest.warns(UserWarning, match="1 of the 300 rows.*position 7.*'income' is -25"):
            method(X, exposure=1)


def test_a_bad_row_or_a_short_exposure_does_not_hide_it(rng):
    X, y, exposure = claims("poisson", 300, rng)
    y[:2], exposure[1] = (1e9, 1), 1e-4
    model = MoMGibbsRegressor(loss="poisson", **SETTINGS).fit(X, y, exposure=exposure)
    with pytest.warns(UserWarning, match="'x0' is 10"):
        model.predict(sparse.csr_array([[10.0, 0, 0]]), exposure=1)


def test_high_rates_that_all_have_short_exposures_are_no_surprise(rng):
    is_short = np.arange(200) < 50
    X, exposure = 1.0 * is_short[:, None], np.where(is_short, 1e-3, 1)
    model = GibbsRegressor(loss="poisson", **SETTINGS)
    model.fit(X, rng.poisson(5, 200), exposure=exposure)
    assert model.predict([[1.0]], exposure=1) == pytest.approx(5000, rel=0.2)

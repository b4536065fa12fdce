"""Prediction intervals for rows with a level or a gap that training never saw."""

import numpy as np
import pandas as pd
import pytest

from skpacbayes import GibbsRegressor, MoMGibbsRegressor


def shops(rng, first):
    shop, size, day = rng.integers(40, size=800), rng.normal(size=800), rng.uniform(0, 200, 800)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(day.round(), "D")
    X = pd.DataFrame({"shop": pd.Categorical(first + shop), "size": 1000 * size, "date": dates})
    effects = np.random.default_rng(0).normal(size=40)
    return X, effects[shop] + size + day / 60 + 0.2 * rng.normal(size=800)


@pytest.mark.filterwarnings("ignore:In 800 of 800 rows")
@pytest.mark.parametrize(("loss", "link"), [("squared_error", np.array), ("gamma", np.exp)])
def test_intervals_cover_at_a_new_level_or_gap(loss, link, rng):
    X, y = shops(rng, 0)
    model = GibbsRegressor(loss=loss, features="auto", n_draws=128, random_state=0).fit(X, link(y))
    for first, gaps in [(0, {}), (40, {}), (0, {"size": np.nan}), (0, {"date": pd.NaT})]:
        X, y = shops(rng, first)
        low, high = model.predict_interval(X.assign(**gaps)).T
        assert 0.82 < np.mean((low <= link(y)) & (link(y) <= high)) < 0.97


@pytest.mark.parametrize("scale", ["auto", 1.0])
def test_a_level_that_only_a_suspect_holds_does_not_widen_them(scale, rng):
    X = pd.DataFrame({"size": rng.normal(size=100), "note": ["odd"] + ["a", "b", "c"] * 33})
    y = 100 * X["size"] + 0.1 * rng.normal(size=100)
    X.loc[0, "size"] = -999
    model = MoMGibbsRegressor(features="auto", repair=False, prior_scale=scale, n_draws=128)
    model.set_params(random_state=0).fit(X, y)
    assert model.suspect_[0]
    assert np.ptp(model.predict_interval(X[1:2].assign(note="new"))) < 1

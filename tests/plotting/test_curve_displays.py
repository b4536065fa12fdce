import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpacbayes import GibbsClassifier, GibbsCurveRegressor, GibbsRegressor, plotting
from skpacbayes.samplers import Emcee

AWKWARD = r"_cost $\nonsense{$"
FAST = {"n_draws": 128, "random_state": 0}


def power(x, scale, exponent):
    return scale * x**exponent


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fitted():
    X = pd.DataFrame({AWKWARD: np.linspace(1, 9, 40)})
    y = power(X[AWKWARD], 2, 0.5).rename("rate") + np.random.default_rng(0).normal(0, 0.1, 40)
    y[[7, 9]] = [5.0, 1e6]
    model = GibbsCurveRegressor(power, risk="trimmed_mean", sampler=Emcee(n_steps=40), **FAST)
    return model.fit(X, y), X, y


def test_the_fit_display_marks_the_suspects_and_keeps_to_the_curve(fitted):
    model, X, y = fitted
    display = plotting.FitDisplay.from_estimator(model, X, y, level=0.8, log_x=True)
    display.figure_.canvas.draw()
    assert_allclose(display.curve, model.predict(display.grid))
    assert_allclose(display.bands[1], model.predict_interval(display.grid, 0.8, "mean"))
    near, far = display.ax_.lines[-2:]
    assert_array_equal(near.get_xydata(), [[X.iloc[7, 0], 5]])
    assert far.get_ydata() == display.ax_.get_ylim()[1] < 7
    with pytest.raises(ValueError, match="the 40 training rows"):
        plotting.FitDisplay.from_estimator(model, X[:9], y[:9])


def test_several_columns_are_drawn_against_the_prediction(rng):
    X = rng.normal(size=(50, 2))
    y = X.sum(axis=1) + rng.normal(size=50)
    model = make_pipeline(StandardScaler(), GibbsRegressor(**FAST)).fit(X, y)
    display = plotting.FitDisplay.from_estimator(model, X, y)
    assert_allclose([display.curve, display.grid], [np.sort(model.predict(X))] * 2)


def test_the_pairs_are_the_draws(fitted, rng):
    model = fitted[0]
    display = plotting.PairsDisplay.from_estimator(model, features=["exponent", "scale"])
    assert_array_equal(display.axes_[1, 0].lines[0].get_xydata(), model.posterior_.params[:, ::-1])
    assert (display.axes_[1, 0].get_xlabel(), display.axes_[0, 1]) == ("exponent", None)
    X = pd.DataFrame(rng.normal(size=(60, 3)), columns=[AWKWARD, "b", "c"])
    classifier = GibbsClassifier(**FAST).fit(X, np.arange(60) % 3)
    with pytest.raises(ValueError, match="at most 10"):
        plotting.PairsDisplay.from_estimator(classifier)
    display = plotting.PairsDisplay.from_estimator(classifier, features=[AWKWARD])
    display.figure_.canvas.draw()
    assert_array_equal(display.draws, classifier.posterior_.coef[:, :, 0])


def test_the_other_displays_and_arviz_take_a_curve(fitted):
    model, X, y = fitted
    (table,) = plotting.PosteriorDisplay.from_estimator(model).estimates.values()
    assert_allclose(table[:, 1:], model.param_interval())
    assert list(plotting.OutlierDisplay.from_estimator(model, X, y).names) == [9, 7]
    assert plotting.SamplerDisplay.from_estimator(model).n_draws == 128
    data = model.to_arviz()
    assert_array_equal(data["sealed"]["exponent"][0], model.posterior_.params[:, 1])
    assert float(data["posterior"]["exponent"].median()) == pytest.approx(0.5, abs=0.05)

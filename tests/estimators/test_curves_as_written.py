"""Curves in the units and forms in which people write them for curve_fit."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import odeint, quad
from scipy.optimize import curve_fit
from sklearn.exceptions import ConvergenceWarning

from skpacbayes import GibbsCurveRegressor
from skpacbayes._estimators.curve_inputs import _check_curve
from skpacbayes._models.curve.prior import place_curve_prior
from skpacbayes._models.curve.search import least_squares
from skpacbayes.priors import GaussianPrior

pytestmark = pytest.mark.filterwarnings("error")


def decay(x, height, rate):
    return height * np.exp(-rate * x)


def dose_response(dose, low, high, ec50, slope):
    return low + (high - low) / (1 + (dose / ec50) ** slope)


def fit(func, x, y, p0=None, **options):
    return GibbsCurveRegressor(func, p0, **{"random_state": 0, "n_draws": 64, **options}).fit(x, y)


@pytest.mark.parametrize(("sign", "bounds"), [(1, None), (1, (0, [1e14, 1.1e4])), (-1, None)])
def test_a_factor_known_to_orders_of_magnitude_gets_the_interval_of_its_log(sign, bounds, rng):
    def logged(kelvin, log_factor, energy):
        return np.exp(log_factor - energy / kelvin)

    def arrhenius(kelvin, factor, energy):
        return factor * np.exp(-energy / kelvin)

    kelvin = np.linspace(290, 340, 20)
    y = arrhenius(kelvin, 1e9, 7200) + rng.normal(0, 0.05, 20)
    best, covariance = curve_fit(logged, kelvin, y, [20, 7000])
    sds = np.sqrt(np.diag(covariance))
    model = fit(arrhenius, kelvin, sign * y, [1e8, 5000], bounds=bounds, n_draws=2048)
    factor, energy = model.param_interval(0.9)
    ends = np.array([np.sort(np.log(sign * factor)), energy])
    assert sds[0] > 1
    np.testing.assert_allclose(
        (ends.T - best) / sds, stats.t.ppf([[0.05] * 2, [0.95] * 2], 18), rtol=0.35
    )
    assert abs(model.params_[1] - best[1]) < 0.1 * sds[1]


def test_the_prior_of_a_logged_parameter_has_mass_one_within_its_bounds():
    curve = _check_curve(lambda x, a: a * x, [-2], (-30, 5))
    prior = place_curve_prior(GaussianPrior(), curve.p0, np.array([1e3]), curve, np.array([2.0]))
    mass = quad(lambda a: np.exp(prior.log_density(np.array([a]))), -30, 5, points=[-1e-3, 0])[0]
    assert mass == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("unit", [1e-12, 1e-9, 1])
def test_both_plateaus_are_amplitudes_in_any_unit_of_dose(unit):
    dose = unit * np.append(0, np.geomspace(0.1, 1000, 7)).repeat(3)
    truth = [5, 100, 10 * unit, 1]
    curve = _check_curve(dose_response, truth, None)
    with np.errstate(all="ignore"):
        squares = least_squares(curve, dose, dose_response(dose, *truth), np.ones(24))
    assert squares.amplitudes.tolist() == [0, 1]


@pytest.mark.parametrize("test", [np.any, np.all])
def test_a_penalty_that_tests_all_draws_at_once_is_applied_to_each(test, rng):
    def penalised(x, height, rate):
        return decay(x, height, rate) + (1e3 if test(rate < 0) else 0)

    x = rng.uniform(0, 5, 30)
    y = 2 + rng.normal(0, 0.1, 30)
    with pytest.warns(ConvergenceWarning, match="hardly better than a constant"):
        model, plain = fit(penalised, x, y), fit(penalised, x, y, vectorized=False)
    assert model.posterior_.params[:, 1].min() >= 0
    assert model.bound() == plain.bound()


def test_a_broken_promise_to_broadcast_is_caught_at_the_extreme_draws():
    def penalised(x, height, rate):
        return decay(x, height, rate) + (1e3 if np.all(rate < 0) else 0)

    x = np.linspace(0, 5, 30)
    y = decay(x, 2, 0.015) + 0.1 * (-1) ** np.arange(30)
    with pytest.raises(ValueError, match="Use vectorized=False"):
        fit(penalised, x, y, vectorized=True, n_draws=512)


def test_a_solver_is_given_distinct_times_in_order(rng):
    def solved(t, height, rate):
        assert abs(rate) < 1e4
        return odeint(lambda y, _: -rate * y, height, np.append(0, t), rtol=1e-7)[1:, 0]

    t = rng.permutation(np.linspace(0.2, 2, 6).repeat(3))
    y = decay(t, 5, 1) + rng.normal(0, 0.05, 18)
    model = fit(solved, t, y, [4, 1], bounds=(0, np.inf))
    np.testing.assert_allclose(model.params_, curve_fit(decay, t, y)[0], rtol=0.02)
    np.testing.assert_allclose(model.predict([2, 1, 2]), decay(np.array([2, 1, 2]), 5, 1), atol=0.1)


@pytest.mark.parametrize("failure", [lambda x: x[:1], lambda x: [][0]])
def test_parameters_at_which_a_solver_gives_up_are_ruled_out(failure, rng):
    def fragile(x, height, rate):
        return decay(x, height, rate) if rate > 0.5 else failure(x)

    x = rng.uniform(0, 5, 20)
    model = fit(fragile, x, decay(x, 5, 0.5) + rng.normal(0, 0.1, 20))
    assert model.posterior_.params[:, 1].min() > 0.5


@pytest.mark.parametrize(
    ("func", "shape", "message"),
    [
        (lambda x, a: math.exp(a * x), (9,), "write np.exp"),
        (lambda x, a: a * x["dose"], (9, 2), "If X is a data frame"),
        (lambda x, a: a * x[:, 0], (9, 2), r"x\[0\] is the first column"),
        (lambda x, a: a * x * np.arange(9), (9,), "make that a column of X"),
        (lambda x, a: a * x[0], (2, 9), "transpose"),
    ],
)
def test_a_habit_that_does_not_carry_over_is_named(func, shape, message, rng):
    with pytest.raises(ValueError, match=message):
        fit(func, rng.random(shape), rng.random(9))


def test_noise_that_grows_with_the_curve_is_allowed_for(rng):
    x = np.linspace(0, 10, 200)
    sigma = 0.1 * decay(x, 100, 0.4)
    y = rng.normal(decay(x, 100, 0.4), sigma)
    model = fit(decay, x, y)
    model.fit(x, y, sample_weight=sigma**-2 / np.mean(sigma**-2))
    low, high = stats.norm(decay(x, 100, 0.4), sigma).cdf(model.predict_interval(x, 0.9).T)
    assert np.mean((high - low)[:50]) > 0.75


@pytest.mark.parametrize(
    ("func", "columns"),
    [
        (lambda x, a, b: a * x["dose"] + b * x.age, ["age", "dose"]),
        (lambda x, a: a * x["dose"], ["dose"]),
        (lambda x, level: level, ["dose"]),
    ],
)
def test_a_function_may_read_columns_by_name_or_return_a_constant(func, columns, rng):
    warnings.filterwarnings("ignore", ".*hardly better than a constant")
    X = pd.DataFrame(rng.uniform(1, 2, (60, len(columns))), columns=columns)
    y = func(X, *[3.0, -1.0][: len(columns)]) + rng.normal(0, 0.05, 60)
    model = GibbsCurveRegressor(func, n_draws=64, random_state=0).fit(X, y)
    expected = curve_fit(func, X, y)[0]
    np.testing.assert_allclose(model.params_, expected, atol=0.02)
    np.testing.assert_allclose(model.predict(X), func(X, *expected), atol=0.02)

"""GibbsCurveRegressor, against curve_fit, quadrature and known truths."""

import math
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import Bounds, curve_fit
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from skpacbayes import GibbsCurveRegressor, certify, compare_posteriors
from skpacbayes.losses import Quantile
from skpacbayes.priors import GaussianPrior
from skpacbayes.samplers import Emcee

pytestmark = pytest.mark.filterwarnings("error")


def decay(x, height, rate):
    return height * np.exp(-rate * x)


def saturation(x, top, rate):
    return top * (1 - np.exp(-rate * x))


def peak(x, height, center, width):
    return height * np.exp(-np.square((x - center) / width))


def first_columns(x, slope, base):
    return slope * np.atleast_2d(x)[0] + base


def decays(rng, n=60, noise=0.1):
    x = rng.uniform(0, 6, n)
    return x, decay(x, 5, 0.5) + rng.normal(0, noise, n)


def curve(func=decay, p0=(1, 1), **options):
    return GibbsCurveRegressor(func, p0, **{"random_state": 0, "n_draws": 512, **options})


@pytest.mark.parametrize("n", [6, 200])
def test_intervals_are_those_of_students_t(n, rng):
    x = np.linspace(0, 6, n)
    y = decay(x, 5, 0.5) + rng.normal(0, 0.02, n)
    model, (best, covariance) = curve(n_draws=4096).fit(x, y), curve_fit(decay, x, y)
    reach = stats.t(n - 2).ppf(0.975) * np.sqrt(covariance.diagonal())
    ends = (model.param_interval(0.95) - best[:, None]) / reach[:, None]
    # The intervals follow each row's own residual, so under even noise they scatter around t's.
    np.testing.assert_allclose(ends, [[-1, 1], [-1, 1]], atol=0.25)
    drawn = np.quantile(model.posterior_.params, [0.025, 0.975], axis=0).T
    np.testing.assert_allclose((drawn - best[:, None]) / reach[:, None], [[-1, 1]] * 2, atol=0.09)
    assert model.param_names_ == ["height", "rate"]
    np.testing.assert_allclose(model.predict(x), model.predict_draws(x).mean(axis=0))


def test_a_bent_posterior_agrees_with_quadrature(rng):
    x = np.linspace(0.1, 1, 15)
    y = saturation(x, 4, 0.4) + rng.normal(0, 0.02, 15)
    prior = GaussianPrior([5, 0], [10, 1])
    model = curve(saturation, bounds=(0, np.inf), prior=prior, gamma=2e4, n_draws=4096).fit(x, y)
    # The valley is straight in these coordinates, whose Jacobian is top.
    slopes, rates = np.meshgrid(np.linspace(1.2, 2, 300), np.geomspace(0.01, 2, 300))
    grid = np.column_stack([(slopes / rates).ravel(), rates.ravel()])
    risks = np.mean(np.square(y - saturation(x, *grid.T[..., None])), axis=1)
    heights = prior.log_density(grid) - math.log(stats.norm.cdf(0.5) / 2) - 2e4 * risks
    np.testing.assert_allclose(model.log_posterior(grid[::997], x, y), heights[::997], rtol=1e-7)
    cell = math.log(0.8 / 299 * math.log(200) / 299)
    assert model.posterior_.log_evidence == pytest.approx(logsumexp(heights) + cell, abs=0.05)
    for column, ends in zip(grid.T, model.param_interval(0.9), strict=True):
        below = [np.exp(logsumexp(heights[column < end]) - logsumexp(heights)) for end in ends]
        np.testing.assert_allclose(below, [0.05, 0.95], atol=0.02)
    assert stats.skew(model.posterior_.params[:, 0]) > 0.5
    assert np.std(y - saturation(x, *model.params_)) < 0.03


def test_twins_share_a_given_prior_and_the_default_keeps_the_nearest(rng):
    x = rng.uniform(0, 10, 80)
    y = peak(x, 3, 6, 1) + rng.normal(0, 0.1, 80)
    shared = curve(peak, [1, 1, 1], prior=GaussianPrior([0, 5, 2], [5, 5, 2]), n_draws=2048)
    negative = np.mean(shared.fit(x, y).posterior_.params[:, 2] < 0)
    assert negative == pytest.approx(1 / (1 + math.e), abs=0.04)
    for sign in (1, -1):
        model = curve(peak, [1, 1, sign]).fit(x, y)
        np.testing.assert_allclose(model.param_interval().T, [[3, 6, sign]] * 2, rtol=0.08)
    assert "nearest to p0" in str(model.summary())


def test_terms_that_p0_does_not_tell_apart_come_in_rising_order(rng):
    x = rng.uniform(0, 10, 200)
    y = decay(x, 5, 3) + decay(x, 2, 0.2) + rng.normal(0, 0.05, 200)
    for seed in range(3):
        model = curve(
            lambda x, a, k, b, m: decay(x, a, k) + decay(x, b, m), None, random_state=seed
        )
        np.testing.assert_allclose(model.fit(x, y).params_, [2, 0.2, 5, 3], rtol=0.1)
        assert model.certificate().kl < 10


def test_several_modes_get_the_mass_that_quadrature_gives_them():
    def wave(x, height, rate):
        return height * np.sin(rate * x)

    rng = np.random.default_rng(6)
    x = rng.uniform(0, 10, 12)
    y = wave(x, 1, 2) + rng.normal(0, 0.7, 12)
    model = curve(wave, bounds=(0, [5, 20]), n_draws=2048).fit(x, y)
    grid = np.mgrid[0:5:60j, 0:20:1000j].reshape(2, -1).T
    edges, masses = np.arange(0.5, 21), np.exp(model.log_posterior(grid, x, y))
    expected = np.histogram(grid[:, 1], edges, weights=masses / masses.sum())[0]
    found = np.histogram(model.posterior_.params[:, 1], edges)[0] / 2048
    np.testing.assert_allclose(found, expected, atol=0.03)
    assert expected.max() < 0.85  # the other modes hold far more than the tolerance


def test_a_lazy_start_finds_a_frequency_and_not_its_alias(rng):
    def wave(x, a, b, period):
        return a * np.sin(2 * np.pi * x / period) + b * np.cos(2 * np.pi * x / period)

    x = np.arange(60.0)
    model = curve(wave, None).fit(x, wave(x, 300, 200, 9.6) + rng.normal(0, 50, 60))
    np.testing.assert_allclose(model.params_, [300, 200, 9.6], rtol=0.2)


@pytest.mark.parametrize(
    "options",
    [
        *({"risk": r} for r in ("median_of_means", "trimmed_mean", "catoni", "soft_truncation")),
        {"risk": "median_of_means", "loss": "huber", "sampler": Emcee(n_steps=60)},
        {"risk": "trimmed_mean", "gamma": "calibrated"},
        {"loss": "absolute_error"},
    ],
)
def test_bad_rows_are_found_and_withstood(options, rng):
    x, y = decays(rng, 100)
    y[:10] += rng.uniform(1, 3, 10)
    y[0] = 1e9
    model = curve(**options, n_draws=256).fit(x, y)
    assert np.flatnonzero(model.suspect_).tolist() == list(range(10))
    np.testing.assert_allclose(model.params_, [5, 0.5], rtol=0.04)
    np.testing.assert_array_equal(model.outlier_scores(x, y) > 5, model.suspect_)
    assert model.find_errors(x, y).to_frame()["row"].tolist() == list(range(10))
    assert "10 of the 100 training rows are suspect" in str(model.summary())


def test_a_code_in_x_does_not_bend_the_curve(rng):
    x, y = decays(rng)
    x[:6] = -99
    model = curve(risk="median_of_means").fit(x, y)
    np.testing.assert_allclose(model.params_, [5, 0.5], rtol=0.04)


def test_a_quantile_loss_fits_that_quantile(rng):
    x = rng.uniform(0, 2, 1000)
    y = decay(x, 5, 0.5) * np.exp(rng.normal(0, 0.2, 1000))
    model = curve(loss=Quantile(0.9), n_draws=256).fit(x, y)
    assert np.mean(y < model.predict(x)) == pytest.approx(0.9, abs=0.01)


def test_func_is_never_called_outside_its_bounds(rng):
    def guarded(x, height, rate):
        assert np.all(rate >= 0.51), "outside"
        calls.append(np.min(rate))
        return decay(x, height, rate)

    calls, (x, y) = [], decays(rng)
    model = curve(guarded, bounds=Bounds([0, 0.51], [9, np.inf])).fit(x, y)
    assert 0.51 <= min(calls) <= model.posterior_.params[:, 1].min() < 0.511
    assert model.posterior_.ess > 250


def test_no_draw_is_where_func_is_not_finite(rng):
    def root(x, scale, shift):
        return scale * np.sqrt(x - shift)

    x = np.linspace(1, 5, 50)
    model = curve(root, [1, 0]).fit(x, root(x, 2, 0.99) + rng.normal(0, 0.2, 50))
    shifts = model.posterior_.params[:, 1]
    assert 0.995 < shifts.max() <= 1
    assert np.isnan(model.predict([-5.0]))
    middle = np.full(200, np.median(shifts))
    assert np.isfinite(model.predict(middle)).all()
    assert model._disagreement(middle).share > 0.45


def test_every_way_of_calling_func_gives_the_same_fit(rng):
    def branching(x, height, rate):
        return decay(x, height, rate) if rate > 0 else x * math.log(rate)

    def one_for_all(x, height, rate):
        return decay(x, height, rate) * (np.nan if np.any(rate <= 0) else 1)

    def writing(x, height, rate):
        x *= -1
        return height * np.exp(rate * x)

    x, y = decays(rng, 20)
    kept, fit = x.copy(), lambda *args, **more: curve(*args, n_draws=64, **more).fit(x, y).params_
    np.testing.assert_allclose(fit(branching), fit(one_for_all), rtol=1e-6)
    for other in (fit(writing), fit(vectorized=True), fit(vectorized=False), fit(n_jobs=2)):
        np.testing.assert_allclose(other, fit(), rtol=1e-6)
    np.testing.assert_array_equal(x, kept)


def test_x_as_people_hold_it(rng):
    x, y = decays(rng, 20)
    expected = curve().fit(x, y).predict(x)
    for X in (x.tolist(), pd.Series(x, name="t"), x[:, None], pd.DataFrame({"t": x})):
        model = curve().fit(X, pd.Series(y))
        np.testing.assert_array_equal([model.predict(X), model.predict(x)], [expected] * 2)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)
    assert x[3].tobytes() not in pickle.dumps(model)
    other = curve().fit(1e6 * x, 1e-9 * y)
    np.testing.assert_allclose(other.params_, model.params_ * [1e-9, 1e-6], rtol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"func": lambda x, a, b: {}[a]}, r"func \(<lambda>\) raised KeyError at a=1, b=1"),
        ({"func": lambda x, a, b: a * x[:, None]}, r"func .* returned shape \(20, 1\)"),
        ({"func": lambda x, a, b: a * np.log(x - 3 * b)}, "func .* is not finite at p0"),
        ({"func": lambda x, a, b: a * (x - x.mean()) + b}, "func .* mixes rows"),
        ({"func": lambda x, a, b: a * np.cumsum(x) + b}, "func .* mixes rows"),
        ({"func": lambda x, a, b: (a - 1) * x / x.max() + b}, "func .* mixes rows"),
        ({"func": lambda x, a, b: a + np.random.default_rng().random(len(x))}, "func .* random"),
        ({"func": lambda x, a, b: a * x + np.max(b), "vectorized": True}, "vectorized=True"),
        ({"func": "decay"}, "func must be a function"),
        ({"p0": [1, 1, 1]}, "p0 holds 3 values"),
        ({"p0": [1, np.nan]}, "p0 must hold one finite"),
        ({"bounds": (2, 3)}, "p0 is outside the bounds: height"),
        ({"bounds": (3, 2)}, "lower must be below"),
        ({"prior": GaussianPrior([1, 2, 3])}, "The prior's loc"),
        ({"loss": "poisson"}, "has a link"),
    ],
)
def test_a_fault_is_named(options, message, rng):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        with pytest.raises(ValueError, match=message):
            curve(**options).fit(*decays(rng, 20))


@pytest.mark.parametrize(
    ("func", "message"),
    [
        (lambda x, a, b, c: a * b * np.exp(-c * x), "do not determine a, b"),
        (lambda x, a, b: a + b * x, "neighbouring rows are alike"),
        (lambda x, a, b: a + b * (x % 0.01), "hardly better than a constant"),
    ],
)
def test_a_doubtful_fit_warns(func, message, rng):
    with pytest.warns(ConvergenceWarning) as caught:
        model = curve(func, None).fit(*decays(rng))
    assert any(message in str(each.message) for each in caught)
    assert message in str(model.summary())


def test_scikit_learns_checks():
    weights = "A Monte Carlo fit matches repeated rows only statistically."
    expected = {
        "check_fit1d": "X may be a vector.",
        "check_sample_weight_equivalence_on_dense_data": weights,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        check_estimator(curve(first_columns, n_draws=32), expected_failed_checks=expected)


def test_pipelines_searches_and_comparisons(rng):
    x, y = decays(rng)
    X, model = x[:, None], curve(n_draws=64)
    own = clone(model).fit(X, y).bound(0.025)
    steps = make_pipeline(FunctionTransformer(np.abs), model)
    search = GridSearchCV(steps, {"gibbscurveregressor__temperature": [1, 50]}, cv=2).fit(X, y)
    assert certify(search).value == own
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for step in (StandardScaler(), OneHotEncoder(sparse_output=False)):
            with pytest.raises(ValueError, match="Cannot certify through"):
                certify(make_pipeline(step, curve(first_columns)).fit(X.round(), y))
    records = compare_posteriors({"curve": model}, X, y, cv=2, verbose=0).records
    assert all(0.05 < each["score"] < 0.2 and each["certificate"] > 0 for each in records)


def test_weights_are_the_precisions_of_a_robust_curve():
    x = np.linspace(0, 10, 30)
    sds, rates = 0.05 * decay(x, 1000, 0.7), []
    for seed in range(4):
        y = decay(x, 1000, 0.7) + sds * np.random.default_rng(seed).normal(size=30)
        y[27] *= 10
        model = curve(risk="median_of_means").fit(x, y, sample_weight=sds**-2 / np.mean(sds**-2))
        assert np.flatnonzero(model.suspect_).tolist() == [27]
        rates.append(model.params_[1])
    np.testing.assert_allclose(rates, 0.7, atol=0.01)


def test_a_peak_of_counts_is_no_accident(rng):
    def peak(x, height, center, sd):
        return height * np.exp(-((x - center) ** 2) / (2 * sd**2))

    x = np.arange(60.0)
    model = curve(peak, p0=[80, 28, 4], risk="median_of_means", gamma="calibrated")
    model.fit(x, rng.poisson(peak(x, 100, 30, 3)))
    assert not model.suspect_.any()
    np.testing.assert_allclose(np.abs(model.params_), [100, 30, 3], rtol=0.1)

"""Each fast path against its slow, obvious twin."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse, special

from skpacbayes import losses, risks
from skpacbayes._blocks import _medians
from skpacbayes._core.rows import Rows
from skpacbayes._families.classes import Classes
from skpacbayes._families.family import WorkingLoss
from skpacbayes._families.real import Real
from skpacbayes._families.smoothing import smoothed, smoothed_log_loss
from skpacbayes._models.linear.batched_risk import BatchedRisk, GramBlocks, GramMean
from skpacbayes._models.linear.conditioning import from_precision, score_variances
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._models.linear.surrogate import Surrogate
from skpacbayes.risks import _RiskFunction

RISKS = [
    risks.EmpiricalMean(),
    risks.MedianOfMeans(n_blocks=7),
    risks.MedianOfMeans(n_blocks=150),
    risks.TrimmedMean(trim=0.1),
    risks.Catoni(scale=3.0),
    risks.SoftTruncation(scale=30.0),
]
LAYOUTS = [
    (np.asarray, np.float64, False),
    (np.asarray, np.float32, False),
    (np.asarray, np.float32, True),
    (sparse.csr_array, np.float32, True),
]


def table(rng, n=1500):
    X = rng.normal(size=(n, 4)) * (rng.random((n, 4)) < [1, 1, 0.3, 0.05])
    return X * [1, 1e3, 1, 1] + [0, 1e9, 0, 0]


def standardised(X, scaling):
    return np.column_stack([(X - scaling.x_center) / scaling.x_scale, np.ones(len(X))])


@pytest.mark.parametrize(("container", "dtype", "weighted"), LAYOUTS)
@pytest.mark.parametrize("risk", RISKS)
@pytest.mark.parametrize("loss", [losses.SquaredError(), losses.Huber(), losses.Quantile(0.8)])
def test_regression(loss, risk, container, dtype, weighted, rng):
    X = table(rng)
    y, weights = 5 * rng.standard_t(3, len(X)), rng.uniform(0.1, 2, len(X)) ** weighted
    rows = Rows.of(container(X), y, weights, Real())
    scaling = fit_scaling(rows, fit_intercept=True, center=True)
    theta = 0.3 * rng.normal(size=(150, 5))
    residuals = y - scaling.y_center - scaling.y_scale * theta @ standardised(X, scaling).T
    working = WorkingLoss(loss, scaling.y_scale, 0.5)
    fast = BatchedRisk(rows, scaling, working, [risk], theta[0], dtype)(theta)
    slow = risk(loss(residuals, 0.5 * scaling.y_scale), weights)
    np.testing.assert_allclose(fast, slow, rtol=3e-6 if dtype is np.float32 else 1e-9)


@pytest.mark.parametrize(("container", "dtype", "weighted"), LAYOUTS)
@pytest.mark.parametrize("risk", RISKS[:4])
@pytest.mark.parametrize("loss", [losses.LogLoss(), losses.Hinge()])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_classification(n_classes, loss, risk, container, dtype, weighted, rng):
    X = table(rng)
    y, weights = rng.integers(n_classes, size=len(X)), rng.uniform(0.1, 2, len(X)) ** weighted
    rows = Rows.of(container(X), y, weights, Classes(n_classes))
    scaling = fit_scaling(rows, fit_intercept=True, center=True)
    theta = 20 * rng.normal(size=(40, scaling.n_parameters)) * rng.random((40, 1))
    scores = theta.reshape(40, -1, 5) @ standardised(X, scaling).T
    if n_classes == 2:
        scores = np.concatenate([0 * scores, scores], axis=1)
    own = scores[:, y, np.arange(len(y))]
    if loss.probabilistic:
        each = special.logsumexp(scores, axis=1) - own
    else:
        each = np.max(scores + (np.arange(n_classes)[:, None] != y), axis=1) - own
    slow = sum(
        weights[y == c].sum() / weights.sum() * risk(each[:, y == c], weights[y == c])
        for c in range(n_classes)
    )
    fast = BatchedRisk(rows, scaling, WorkingLoss(loss), [risk] * n_classes, theta[0], dtype)
    np.testing.assert_allclose(fast(theta), slow, rtol=2e-5 if dtype is np.float32 else 1e-10)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_long_blocks_of_log_losses_even_if_odds_overflow(n_classes, container, rng):
    X, y = table(rng, 12_000), rng.integers(n_classes, size=12_000)
    rows, risk = Rows.of(container(X), y, None, Classes(n_classes)), risks.MedianOfMeans(n_blocks=3)
    scaling = fit_scaling(rows, fit_intercept=True, center=True)
    theta = rng.normal(size=(64, scaling.n_parameters)) * np.geomspace(0.1, 300, 64)[:, None]
    scores = theta.reshape(64, -1, 5) @ standardised(X, scaling).T
    if n_classes == 2:
        scores = np.concatenate([0 * scores, scores], axis=1)
    each = special.logsumexp(scores, axis=1) - scores[:, y, np.arange(len(y))]
    slow = sum(np.mean(y == c) * risk(each[:, y == c]) for c in range(n_classes))
    loss = WorkingLoss(losses.LogLoss())
    fast = BatchedRisk(rows, scaling, loss, [risk] * n_classes, theta[0], np.float64)
    np.testing.assert_allclose(fast(theta), slow, rtol=1e-10)


@pytest.mark.parametrize(("offset", "noise"), [(1e12, 1.0), (0.0, 1e-9)])
@pytest.mark.parametrize(
    ("risk", "path"), [(RISKS[0], GramMean), (RISKS[1], GramBlocks), (RISKS[2], None)]
)
def test_huge_responses_and_almost_exact_fits_against_exact_arithmetic(
    offset, noise, risk, path, rng
):
    X = rng.normal(size=(200, 2))
    y = offset + X @ [3.0, -2.0] + noise * rng.normal(size=200)
    rows = Rows.of(X, y, None, Real())
    scaling = fit_scaling(rows, fit_intercept=True, center=True)
    design = make_design(rows, scaling)
    center = np.linalg.lstsq(design.dense(), design.targets, rcond=None)[0]
    theta = center + noise / 30 * rng.normal(size=(3, 3))
    exact = np.vectorize(Fraction, otypes=[object])
    Z = (exact(X) - exact(scaling.x_center)) / exact(scaling.x_scale)
    fitted = exact(theta[:, :2]) @ Z.T + exact(theta[:, 2:])
    residuals = exact(y) - Fraction(scaling.y_center) - Fraction(scaling.y_scale) * fitted
    loss = WorkingLoss(losses.SquaredError(), scaling.y_scale)
    fast = BatchedRisk(rows, scaling, loss, [risk], center, np.float32)
    assert path is None or isinstance(fast._evaluate, path)
    np.testing.assert_allclose(fast(theta), risk(residuals.astype(float) ** 2), rtol=1e-5)


def test_a_function_sees_the_rows_in_their_own_order(rng):
    X, y = rng.normal(size=(50, 2)), rng.integers(2, size=50)
    rows = Rows.of(X, y, None, Classes(2))
    scaling = fit_scaling(rows, fit_intercept=True, center=True)
    theta = rng.normal(size=(4, 3))
    loss = WorkingLoss(losses.LogLoss())
    fast = BatchedRisk(
        rows, scaling, loss, [_RiskFunction(lambda L: L[:, 7])], theta[0], np.float64
    )
    margin = (2 * y[7] - 1) * theta @ standardised(X, scaling)[7]
    np.testing.assert_allclose(fast(theta), -special.log_expit(margin))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_gradient_matches_differences(n_classes, rng):
    rows = Rows.of(
        rng.normal(size=(80, 2)), rng.integers(n_classes, size=80), None, Classes(n_classes)
    )
    scaling = fit_scaling(rows, fit_intercept=True, center=True)
    theta, mean = rng.normal(size=(1, scaling.n_parameters)), [risks.EmpiricalMean()] * n_classes
    risk = BatchedRisk(rows, scaling, WorkingLoss(losses.LogLoss()), mean, theta[0], np.float64)
    steps = 1e-6 * np.eye(scaling.n_parameters)
    differences = (risk(theta + steps) - risk(theta - steps)) / 2e-6
    gradient = risk.tiles.logistic_gradient(theta, np.full(80, 1 / 80))
    np.testing.assert_allclose(gradient[0], differences, atol=1e-8)


def test_sparse_products_match_dense_ones(rng):
    X, weights = table(rng), rng.random((1500, 3))
    dense, thin = (
        Rows.of(make(X), X[:, 0], None, Real()) for make in (np.asarray, sparse.csr_array)
    )
    scaling = fit_scaling(dense, fit_intercept=True, center=True)
    other = fit_scaling(thin, fit_intercept=True, center=True)
    np.testing.assert_allclose(other.x_scale, scaling.x_scale, rtol=1e-9)
    Z = standardised(X, scaling)
    for rows in (dense, thin):
        design = make_design(rows, scaling)
        np.testing.assert_allclose(design.tdot(weights, slice(None)), Z.T @ weights, atol=1e-8)
        for columns in (weights, weights[:, :1]):
            expected = np.einsum("im,ij,ik->mjk", columns, Z, Z)
            np.testing.assert_allclose(design.grams(columns, slice(None)), expected, atol=1e-8)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_design_that_is_not_kept_gives_the_same_products(fit_intercept, rng):
    rows = Rows.of(table(rng), rng.normal(size=1500), None, Real())
    kept, read = (
        make_design(rows, fit_scaling(rows, fit_intercept=fit_intercept, center=True)) for _ in "ab"
    )
    read._whole, theta, values = None, rng.normal(size=kept.width), rows.y[:, None]
    np.testing.assert_array_equal(read.dense(), kept.dense())
    np.testing.assert_allclose(read.scores(theta), kept.scores(theta), rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(read.pull_back(values), kept.pull_back(values), rtol=1e-9)


def test_closed_form_smoothing_matches_quadrature():
    points, spread = np.linspace(-8, 8, 33), np.full(33, 0.5)
    expected = smoothed(losses.LogLoss(), points, spread)
    np.testing.assert_allclose(smoothed_log_loss(points, spread), expected, atol=3e-4)


def test_median_of_means_on_many_rows(rng):
    rows = Rows.of(rng.normal(size=(20_000, 1)), rng.standard_t(3, 20_000), None, Real())
    scaling = fit_scaling(rows, fit_intercept=True, center=True)
    theta, risk = rng.normal(size=(20, 2)), risks.MedianOfMeans(n_blocks=4001)
    loss = WorkingLoss(losses.AbsoluteError(), scaling.y_scale)
    fitted = scaling.y_center + scaling.y_scale * theta @ standardised(rows.X, scaling).T
    fast = BatchedRisk(rows, scaling, loss, [risk], theta[0], np.float32)
    np.testing.assert_allclose(fast(theta), risk(np.abs(rows.y - fitted)), rtol=1e-5)


@pytest.mark.parametrize("n_blocks", [1, 3, 4, 5, 11, 17, 31, 33])
def test_a_selection_network_finds_the_median(n_blocks, rng):
    means = rng.normal(size=(100, n_blocks, 100))
    means[:, 0, 0] = np.inf
    pieces = np.array_split(means.copy(), min(n_blocks, 2), axis=1)
    np.testing.assert_array_equal(_medians(pieces), np.median(means, axis=1))


def test_long_packed_blocks_round_as_little_as_they_say(rng):
    X, y = rng.normal(size=(70_000, 2)), np.arange(70_000) % 2
    X[:, 0] += y
    rows, loss = Rows.of(X, y, None, Classes(2)), WorkingLoss(losses.LogLoss())
    scaling = fit_scaling(rows, fit_intercept=True, center=True)
    risk = risks.MedianOfMeans(3, partition="packed").tune(y[::2], np.arange(35_000) < 100)
    theta = [math.sqrt(1.25), 0, 0] + 0.01 * rng.normal(size=(16, 3))  # as from the posterior
    fast, slow = (
        BatchedRisk(rows, scaling, loss, [risk] * 2, theta[0], dtype)
        for dtype in (np.float32, np.float64)
    )
    assert fast.rounding < 0.2
    gaps = fast(theta) / slow(theta) - 1
    assert np.ptp(gaps) < 2 * (fast.rounding + 8 * math.sqrt(3 / len(y))) * 2.0**-24


def test_probes_show_the_spread_of_a_wide_model_s_scores(rng):
    X = rng.normal(size=(1100, 130)) * rng.uniform(0.2, 2, (1100, 1))
    rows = Rows.of(X, np.arange(1100) % 2, None, Classes(2))
    design = make_design(rows, fit_scaling(rows, fit_intercept=True, center=True))
    fit = from_precision(np.zeros(131), design.full_gram(np.ones(1100)))
    probed = Surrogate(design, WorkingLoss(losses.LogLoss()))._variances(fit)
    ratios = np.sqrt(probed / score_variances(fit, design))
    assert ratios.mean() == pytest.approx(1, abs=0.03)
    assert 0.01 < ratios.std() < 0.1


@pytest.mark.parametrize("n_classes", [3, 8])
def test_the_curvature_of_several_classes_matches_differences(n_classes, rng):
    rows = Rows.of(rng.normal(size=(90, 13)), np.arange(90) % n_classes, None, Classes(n_classes))
    design = make_design(rows, fit_scaling(rows, fit_intercept=True, center=True))
    surrogate = Surrogate(design, WorkingLoss(losses.LogLoss()), is_smoothed=False)
    surrogate._parts = [slice(0, 50), slice(50, 90)]
    theta, step = rng.normal(size=(2, 14 * n_classes)) * [[0.3], [1e-5]]
    low, high = (design.pull_back(surrogate.expand(theta + s * step)[1]) for s in (-1, 1))
    np.testing.assert_allclose(surrogate.expand(theta)[2] @ step, (high - low) / 2, atol=1e-9)

import math

import numpy as np
import pytest
from scipy import stats

from skpacbayes.bounds import finite_chi2, finite_kl, gaussian_chi2, gaussian_kl

pytestmark = pytest.mark.filterwarnings("error")


def test_a_shifted_standard_gaussian():
    assert gaussian_kl(mean=[1, -2, 2]) == pytest.approx(4.5)
    assert gaussian_chi2(mean=[1, -2, 2]) == pytest.approx(math.expm1(9))
    assert gaussian_kl(mean=1e-10) == pytest.approx(5e-21, rel=1e-12, abs=0)
    assert gaussian_chi2(mean=100) == math.inf


@pytest.mark.parametrize("cov", [0.7, [0.5, 1.2], [[0.8, -0.3], [-0.3, 0.6]]])
@pytest.mark.parametrize("prior_cov", [1.5, [1.0, 2.0], [[2.0, 0.5], [0.5, 1.3]]])
def test_gaussians_against_quadrature(cov, prior_cov):
    mean, prior_mean, step = [0.3, -0.5], [-0.2, 0.1], 0.25
    grid = np.mgrid[-15:15:step, -15:15:step].reshape(2, -1).T
    log_rho = stats.multivariate_normal(mean, cov).logpdf(grid)
    log_ratio = log_rho - stats.multivariate_normal(prior_mean, prior_cov).logpdf(grid)
    pair = {"mean": mean, "cov": cov, "prior_mean": prior_mean, "prior_cov": prior_cov}
    assert gaussian_kl(**pair) == pytest.approx(np.exp(log_rho) @ log_ratio * step**2)
    assert gaussian_chi2(**pair) + 1 == pytest.approx(np.exp(log_rho + log_ratio).sum() * step**2)


def test_chi2_is_infinite_for_a_posterior_that_is_too_wide_in_one_direction():
    assert gaussian_chi2(mean=[0, 0], cov=[[1.2, 0.9], [0.9, 1.2]]) == math.inf
    assert gaussian_chi2(mean=0, cov=1.99) < gaussian_chi2(mean=0, cov=2) == math.inf


def test_finite_divergences():
    pair = {"posterior": [3, 1, 0, 0], "prior": [0.25, 0.5, 0.25, 0]}
    assert finite_kl(**pair) == pytest.approx(0.75 * math.log(3) - 0.25 * math.log(2))
    assert finite_chi2(**pair) == pytest.approx(2.25 + 0.125 - 1)


@pytest.mark.parametrize("divergence", [finite_kl, finite_chi2])
def test_finite_divergences_at_the_ends(divergence):
    assert divergence(posterior=[1, 2], prior=[2, 4]) == 0
    assert divergence(posterior=[1, 1e-200], prior=[1, 0]) == math.inf

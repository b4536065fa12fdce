"""The proposals' densities must be exact, or Ẑ is biased."""

import numpy as np
import pytest
from scipy import stats

from skpacbayes._core.gaussian import DenseGaussian, LowRankGaussian
from skpacbayes._models.linear.conditioning import condition


@pytest.mark.parametrize(("n_rows", "kind"), [(2, LowRankGaussian), (6, DenseGaussian)])
@pytest.mark.parametrize("twice", [False, True])
def test_conditioning_gives_the_exact_gaussian(n_rows, kind, twice, rng):
    scales, factor = rng.uniform(0.5, 3, 6), rng.normal(size=(n_rows, 6))
    factor[1] = factor[0]  # a rank that is lower than it looks
    curvature = factor if n_rows < 6 else factor.T @ factor
    gaussian = condition(LowRankGaussian.independent(rng.normal(size=6), scales), curvature, 4.0)
    gaussian = (condition(gaussian, curvature, 4.0) if twice else gaussian).widened(1.5)
    precision = (np.diag(scales**-2) + 4 * (1 + twice) * factor.T @ factor) / 1.5**2
    covariance, z = np.linalg.inv(precision), rng.normal(size=(5, 6))
    theta = gaussian.color(z)

    assert isinstance(gaussian, kind)
    twin = stats.multivariate_normal(gaussian.mean, covariance)
    np.testing.assert_allclose(gaussian.log_density(theta), twin.logpdf(theta))
    np.testing.assert_allclose(gaussian.whiten(theta), z)
    np.testing.assert_allclose(gaussian.variances, np.diag(covariance))
    np.testing.assert_allclose(gaussian.solve(z), z @ covariance)
    np.testing.assert_allclose(gaussian.gradient(theta), (theta - gaussian.mean) @ precision)
    root = gaussian.precision_factor()
    np.testing.assert_allclose(root.T @ root, precision, atol=1e-10)

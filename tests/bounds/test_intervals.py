import math

import numpy as np
import pytest
from scipy import stats

from skpacbayes.bounds import mean_interval


@pytest.mark.parametrize(
    ("method", "radius"),
    [
        ("subgaussian", 3 * math.sqrt(2 * math.log(40) / 100)),
        ("chebyshev", 3 / math.sqrt(5)),
        ("median_of_means", 3.0),  # 24 blocks of at least 4 values.
    ],
)
def test_width(method, radius):
    interval = mean_interval(sample=[7] * 100, sigma=3, method=method)
    assert interval == pytest.approx((7 - radius, 7 + radius))


def test_the_median_of_means_survives_a_minority_of_bad_blocks():
    sample = np.append(np.zeros(229), np.full(11, 1e300))
    assert sum(mean_interval(sample=sample, sigma=1)) == 0


def test_a_sorted_sample_is_covered():
    sample = np.sort(np.random.default_rng(0).exponential(size=24_000))
    low, high = mean_interval(sample=sample, sigma=1)
    assert low < 1 < high


def test_only_the_subgaussian_interval_fails_under_heavy_tails():
    # One jump among the n values carries the mean just past the sub-Gaussian radius.
    n, delta = 100, 0.001
    jump = 1.2 * math.sqrt(2 * n * math.log(2 / delta))
    rate = 1 / jump**2

    def miss_rate(method):
        total = 0.0
        for k in range(n + 1):
            sample = jump * (np.arange(n) < k)
            low, high = mean_interval(sample=sample, sigma=1, delta=delta, method=method)
            total += stats.binom.pmf(k, n, rate) * (not low <= jump * rate <= high)
        return total

    assert max(miss_rate("chebyshev"), miss_rate("median_of_means")) <= delta
    assert miss_rate("subgaussian") > 10 * delta

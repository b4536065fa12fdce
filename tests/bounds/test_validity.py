"""Each bound fails with probability at most delta, on problems built to make it fail."""

import math
from functools import partial

import numpy as np
import pytest
from scipy import stats

from skpacbayes import bounds

DELTA = 0.1

ZERO_ONE = {
    "kl": bounds.kl_bound,
    "mcallester": bounds.mcallester_bound,
    "catoni": lambda **shared: bounds.catoni_bound(lam=40, **shared),
    "betting_fixed": lambda **shared: bounds.betting_bound(eta=0.5, **shared),
    "occam": lambda kl, **shared: bounds.occam_bound(prior_mass=math.exp(-kl), **shared),
    "holdout": lambda kl, empirical, n, delta: bounds.holdout_bound(
        n=n, n_errors=round(empirical * n), delta=delta * math.exp(-kl)
    ),
}


@pytest.mark.parametrize("name", ZERO_ONE)
def test_exact_failure_rate_for_the_best_of_many_coins(name):
    n, n_coins = 60, 10**5
    counts, risks = np.arange(n + 1), np.linspace(0.01, 0.99, 99)[:, None]

    def worst_rate(kl):
        values = np.array(
            [ZERO_ONE[name](empirical=k / n, kl=kl, n=n, delta=DELTA) for k in counts]
        )
        one_coin = np.sum(stats.binom.pmf(counts, n, risks) * (values < risks), axis=1)
        return np.max(1 - (1 - one_coin) ** n_coins)

    assert worst_rate(math.log(n_coins)) <= DELTA < worst_rate(0.0)


def test_exact_failure_rate_of_betting_on_a_rare_large_loss():
    n, counts = 60, np.arange(61)
    values = np.array(
        [
            bounds.betting_bound(empirical=[0.1, 0.9], weights=[n - k, k], kl=0, n=n, delta=DELTA)
            for k in counts
        ]
    )
    rates = np.linspace(0.001, 0.999, 500)[:, None]
    failure = np.sum(stats.binom.pmf(counts, n, rates) * (values < 0.1 + 0.8 * rates), axis=1)
    assert 0 < failure.max() <= DELTA


@pytest.mark.parametrize(("n_blocks", "n_bad"), [(1, 0), (9, 0), (9, 2), (21, 10)])
@pytest.mark.parametrize("assumption", ["sigma", "kurtosis"])
def test_median_of_means_is_sharp_on_two_point_losses(assumption, n_blocks, n_bad):
    # With one row in a block, a loss that is 1 at the given rate and otherwise 2 attains
    # Cantelli's inequality. The adversary turns n_bad losses into 1.
    def failure(rate):
        risk, variance = 2 - rate, rate * (1 - rate)
        moment = {"sigma": math.sqrt(variance), "kurtosis": 1 + variance / risk**2}[assumption]
        value = bounds.median_of_means_bound(
            empirical=1,
            n=n_blocks,
            n_blocks=n_blocks,
            n_bad=n_bad,
            delta=DELTA,
            **{assumption: moment},
        )
        return (value < risk) * stats.binom.sf(n_blocks // 2 - n_bad, n_blocks, rate)

    assert 0.8 * DELTA < max(map(failure, np.geomspace(0.001, 0.5, 200))) <= DELTA


@pytest.mark.parametrize("method", ["median_of_means", "kurtosis"])
def test_all_particles_are_covered_at_once(method):
    # Independent particles with exponential losses, which have risk 1, sigma 1 and kurtosis 2.
    # The least estimate falls below `unlucky` with probability DELTA, so a valid bound must
    # still cover from there.
    n_particles, n_blocks, size = 10**12, 21, 40
    n, level = n_blocks * size, -math.expm1(math.log1p(-DELTA) / n_particles)
    if method == "kurtosis":
        unlucky = stats.gamma.ppf(level, n) / n
        bound = partial(bounds.kurtosis_bound, kurtosis=2)
    else:
        unlucky = stats.gamma.ppf(stats.beta.ppf(level, 11, 11), size) / size
        bound = partial(bounds.median_of_means_bound, n_blocks=n_blocks, sigma=1)
    bound = partial(bound, empirical=unlucky, n=n, delta=DELTA)
    assert bound(log_u=0) < 1 <= bound(log_u=-math.log(n_particles))


def test_worst_case_losses_dominate_the_clean_ones():
    rng = np.random.default_rng(0)
    n, n_bad, cuts = 30, 4, np.linspace(0, 1, 41)[:, None]
    for _ in range(20):
        seen = rng.integers(0, 11, n) / 10
        losses, masses = bounds.worst_case_losses(empirical=seen, n=n, n_bad=n_bad)
        worst = np.append(np.sort(seen)[n_bad:], np.ones(n_bad))
        np.testing.assert_allclose((losses >= cuts) @ masses, np.mean(worst >= cuts, axis=1))


@pytest.mark.parametrize(("mean", "expected"), [(0, 0.1), (0.3, 0.4), (0.95, 1), (1, 1)])
def test_worst_case_of_a_mean(mean, expected):
    losses, masses = bounds.worst_case_losses(empirical=mean, n=100, n_bad=10)
    assert (losses @ masses, masses.sum()) == pytest.approx((expected, 1))


def test_clean_risk_is_sharp_when_outliers_cost_nothing():
    assert bounds.clean_risk_bound(bound=0.8 * 5 + 0.2 * 0, contamination=0.2) == pytest.approx(5)
    assert bounds.clean_risk_bound(bound=0.9, contamination=0.2, loss_range=1) == 1

"""Against mpmath: each result is close to the exact one, and on the safe side of it."""

import math

import mpmath as mp
import numpy as np
import pytest

from skpacbayes.bounds import betting_bound, holdout_bound, median_of_means_bound
from skpacbayes.bounds._bounded import invert_kl, log_xi
from skpacbayes.bounds._intervals import log_rate_at_level


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(60):
        yield


def coin_kl(q, p):
    q, p = mp.mpf(q), mp.mpf(p)
    if p >= 1:
        return mp.inf
    return (q * mp.log(q / p) if q else 0) + (1 - q) * (mp.log1p(-q) - mp.log1p(-p))


def binomial_mass(counts, n, p):
    """The probability of a range of counts."""
    p = mp.mpf(p)
    term = mp.binomial(n, counts[0]) * p ** counts[0] * (1 - p) ** (n - counts[0])
    total = 0
    for k in counts:
        total += term
        term *= p / (1 - p) * (n - k) / (k + 1)
    return total


@pytest.mark.parametrize("n", [*range(1, 35), 100, 1000])
def test_xi_equals_its_definition(n):
    total = sum(math.comb(n, k) * k**k * (n - k) ** (n - k) for k in range(n + 1))
    assert 0 <= log_xi(n) - mp.log(mp.mpf(total) / n**n) < 1e-12


@pytest.mark.parametrize("n", [10**4, 123_457, 10**6, 10**7, 10**9, 10**12])
def test_xi_equals_its_integral_for_large_n(n):
    # xi(n) is the integral of exp(-t) (1 + t/n)^n over t > 0.
    knots = [mp.sqrt(n) * k for k in (0, 1, 3, 10, 30)]
    exact = mp.quad(lambda t: mp.exp(n * mp.log1p(t / n) - t), knots)
    assert 0 <= log_xi(n) - mp.log(exact) < 2e-12


@pytest.mark.parametrize("q", [0, 1e-310, 1e-100, 1e-9, 0.003, 0.1, 0.5, 0.97, 1 - 1e-12])
def test_invert_kl_is_just_above_the_root(q):
    for budget in np.geomspace(1e-30, 1e4, 60):
        p = invert_kl(q, budget)
        assert coin_kl(q, p) >= budget
        assert coin_kl(q, max(q, p * (1 - 1e-12))) <= budget


def test_invert_kl_at_the_ends():
    assert 0.3 <= invert_kl(0.3, 0) < 0.3 + 1e-12
    assert invert_kl(0, 0) == 0
    assert invert_kl(1, 0) == invert_kl(0, math.inf) == invert_kl(0.3, 1e308) == 1


@pytest.mark.parametrize("delta", [0.9, 0.05, 1e-12, 1e-100, 1e-200, 1e-300])
@pytest.mark.parametrize("n", [1, 7, 1000, 10**6, 10**9])
def test_holdout_is_just_above_the_binomial_quantile(n, delta):
    for k in {min(k, n - 1) for k in (0, 1, 5, 30, 100, 999)}:
        p = holdout_bound(n=n, n_errors=k, delta=delta)
        assert p == 1 or binomial_mass(range(k + 1), n, p) <= delta
        slack = 1e-7 if delta >= 1e-100 else 0.02
        assert binomial_mass(range(k + 1), n, p * (1 - slack)) > delta


@pytest.mark.parametrize(
    ("k", "n"), [(1, 1), (2, 3), (1, 51), (3, 9), (21, 51), (26, 51), (5, 301), (501, 1001)]
)
def test_block_rate_is_just_below_the_root(k, n):
    log_levels = -np.geomspace(0.01, 1e6, 40)
    for log_level, log_rate in zip(log_levels, log_rate_at_level(k, n, log_levels), strict=True):
        reached = mp.log(binomial_mass(range(k, n + 1), n, mp.exp(log_rate)))
        assert reached <= log_level
        assert reached >= log_level * (1 + (1e-5 if log_level > -400 or n < 100 else 0.1))


def test_median_of_means_is_finite_where_its_level_underflows():
    log_level = (mp.log(0.005) - 5000) / 0.9
    log_rate = mp.findroot(
        lambda x: mp.log(binomial_mass(range(26, 52), 51, mp.exp(x))) - log_level, -200
    )
    exact = mp.sqrt(mp.expm1(-log_rate) / 19)
    value = median_of_means_bound(empirical=0, n=1000, n_blocks=51, sigma=1, log_u=-5000)
    assert exact <= value <= exact * (1 + 1e-7)


def exact_betting(eta, losses, masses, budget):
    eta, total = mp.mpf(eta), mp.fsum(masses)
    wealth = mp.fsum(w / total * mp.log1p(-eta * x) for x, w in zip(losses, masses, strict=True))
    return -mp.expm1(wealth - budget) / eta


@pytest.mark.parametrize("seed", range(24))
def test_betting_is_just_above_its_minimum(seed):
    rng = np.random.default_rng(seed)
    losses = np.append(rng.random(4) ** rng.choice([1, 8]), [1, 1 - 1e-15, 0.5][seed % 3])
    masses = rng.dirichlet(np.full(5, 0.3))
    n = int(10 ** rng.uniform(0.5, 9))
    complexity = 2 - mp.log(0.05)

    def at(logit):
        return exact_betting(1 / (1 + mp.exp(-logit)), losses, masses, (complexity + log_xi(n)) / n)

    low, high = mp.mpf(-40), mp.mpf(60)
    for _ in range(80):
        third = (high - low) / 3
        low, high = (
            (low, high - third) if at(low + third) < at(high - third) else (low + third, high)
        )
    value = betting_bound(empirical=losses, weights=masses, kl=2, n=n)
    assert at(low) <= value <= at(low) * (1 + 1e-9)

    for eta in (1e-6, 0.3, 1 - 1e-15, 1):
        exact = min(1, exact_betting(eta, losses, masses, complexity / n))
        fixed = betting_bound(empirical=losses, weights=masses, kl=2, n=n, eta=eta)
        assert exact <= fixed <= exact * (1 + (1e-9 if eta < 0.5 or seed % 3 != 1 else 1e-2))

"""What every bound shares: monotonicity, order, and sense at the edges."""

import inspect
import itertools
import math
from functools import partial

import numpy as np
import pandas as pd
import pytest

from skpacbayes import bounds

pytestmark = pytest.mark.filterwarnings("error")


def betting_on_two_values(*, empirical, **rest):
    spread = min(empirical, 1 - empirical) / 2
    return bounds.betting_bound(empirical=[empirical - spread, empirical + spread], **rest)


def variance(*, kl, **rest):
    return bounds.variance_bound(chi2=kl, sigma=1, **rest)


def occam(*, kl, **rest):
    return bounds.occam_bound(prior_mass=math.exp(-kl), **rest)


def stability(*, kl, n, **rest):
    return bounds.stability_bound(beta=kl / n, n=n, **rest)


def particle(bound, *, kl, **rest):
    return bound(log_u=-kl, **rest)


def median_of_means(*, n, **rest):
    return particle(bounds.median_of_means_bound, n=n, n_blocks=21 if n >= 21 else 1, **rest)


# Each entry takes empirical, kl, n and delta, and is paired with its vacuous value.
FAMILY = {
    "mcallester": (bounds.mcallester_bound, 1),
    "kl": (bounds.kl_bound, 1),
    "catoni": (partial(bounds.catoni_bound, lam=50), 1),
    "betting": (betting_on_two_values, 1),
    "betting_fixed": (partial(betting_on_two_values, eta=0.5), 1),
    "betting_all_in": (partial(bounds.betting_bound, eta=1), 1),
    "tandem": (bounds.tandem_bound, 1),
    "occam": (occam, 1),
    "stability": (stability, 1),
    "subgaussian": (partial(bounds.subgaussian_bound, sigma=1), math.inf),
    "subgaussian_cap": (partial(bounds.subgaussian_bound, sigma=1, kl_is_cap=True), math.inf),
    "variance": (variance, math.inf),
    "truncation": (partial(bounds.soft_truncation_bound, second_moment=1, lam=0.1), math.inf),
    "median_sigma": (partial(median_of_means, sigma=1), math.inf),
    "median_kurtosis": (partial(median_of_means, kurtosis=2), math.inf),
    "median_constant": (partial(median_of_means, kurtosis=1), math.inf),
    "kurtosis": (partial(particle, bounds.kurtosis_bound, kurtosis=3), math.inf),
}
# From the tightest setting to the loosest.
LADDERS = {
    "empirical": [0, 1e-6, 0.01, 0.2, 0.7, 1],
    "kl": [0, 0.1, 3, 50, 400, 600, 1e6, math.inf],
    "n": [10**9, 10**5, 1000, 101, 100, 30, 29, 21],
    "delta": [0.99, 0.5, 0.05, 1e-6, 1e-100, 1e-300],
}


@pytest.mark.parametrize(
    ("name", "argument"),
    # At a fixed lam, Catoni's bound loosens towards its limit as n grows.
    [pair for pair in itertools.product(FAMILY, LADDERS) if pair != ("catoni", "n")],
)
def test_monotone(name, argument):
    rng = np.random.default_rng(0)
    for _ in range(10):
        point = {
            "empirical": rng.random() ** 3,
            "kl": rng.exponential(5),
            "n": int(10 ** rng.uniform(2, 6)),
            "delta": 10 ** rng.uniform(-4, -1),
        }
        values = [FAMILY[name][0](**point | {argument: x}) for x in LADDERS[argument]]
        assert values == sorted(values)


@pytest.mark.parametrize("name", FAMILY)
def test_edges(name):
    bound, vacuous = FAMILY[name]
    for empirical, kl, n, delta in itertools.product(
        [0, 1e-300, 0.5, 1], [0, 1e6, 1e308, math.inf], [1, 2, 10**9], [1e-300, 0.05, 1 - 1e-16]
    ):
        value = bound(empirical=empirical, kl=kl, n=n, delta=delta)
        assert empirical <= value <= vacuous
        assert kl < math.inf or value == vacuous


def test_betting_is_below_kl_which_is_below_mcallester():
    rng = np.random.default_rng(1)
    for _ in range(300):
        losses = rng.beta(*10 ** rng.uniform(-2, 1, 2), size=16)
        shared = {
            "kl": rng.exponential(10),
            "n": int(10 ** rng.uniform(0, 9)),
            "delta": 10 ** rng.uniform(-10, -0.1),
        }
        kl = bounds.kl_bound(empirical=losses.mean(), **shared)
        # The two means may differ in their last digit.
        assert losses.mean() < bounds.betting_bound(empirical=losses, **shared) <= kl * (1 + 1e-14)
        assert bounds.betting_bound(empirical=losses.mean(), **shared) == kl
        assert kl <= bounds.mcallester_bound(empirical=losses.mean(), **shared)


def test_a_fixed_stake_on_a_mean_is_catonis_bound():
    shared = {"empirical": 0.1, "kl": 5, "n": 1000}
    fixed = bounds.betting_bound(eta=1 - math.exp(-0.4), **shared)
    assert fixed == pytest.approx(bounds.catoni_bound(lam=400, **shared), rel=1e-12)


def test_a_histogram_stands_for_its_losses():
    listed = bounds.betting_bound(empirical=[0.1, 0.1, 0.4, 0.1], kl=1, n=50)
    counted = bounds.betting_bound(empirical=[0.1, 0.4, 1.0], weights=[3, 1, 0], kl=1, n=50)
    assert counted == pytest.approx(listed, rel=1e-12)


def test_holdout_at_the_edges():
    for n, delta in itertools.product([1, 10, 10**9], [1e-300, 0.05, 1 - 1e-16]):
        assert bounds.holdout_bound(n=n, n_errors=n, delta=delta) == 1
        for k in (0, n // 10, n - 1):
            exact = bounds.holdout_bound(n=n, n_errors=k, delta=delta)
            assert 0 < exact <= bounds.holdout_bound(n=n, empirical=k / n, delta=delta) <= 1


PARTICLE_BOUNDS = [
    partial(bounds.median_of_means_bound, n=5000, n_blocks=51, sigma=2, n_bad=3),
    partial(bounds.median_of_means_bound, n=5000, n_blocks=51, kurtosis=3),
    partial(bounds.kurtosis_bound, n=5000, kurtosis=3),
]


@pytest.mark.parametrize("bound", PARTICLE_BOUNDS)
def test_an_array_of_particles_equals_one_call_for_each(bound):
    log_u = np.array([50, 0, -3, -40, -450, -800, -1e6, -np.inf])
    risks = np.linspace(0, 3, log_u.size)
    saved = risks.copy(), log_u.copy()
    values = bound(empirical=pd.Series(risks), log_u=log_u)
    alone = [bound(empirical=r, log_u=u) for r, u in zip(risks, log_u, strict=True)]
    np.testing.assert_allclose(values, alone, rtol=1e-12)
    np.testing.assert_array_equal((risks, log_u), saved)
    assert values[-1] == values[-2] == math.inf


@pytest.mark.parametrize("bound", PARTICLE_BOUNDS)
def test_a_particle_gets_the_one_hypothesis_bound_at_its_level(bound):
    level = (0.1 * 0.05 * math.exp(-4)) ** (1 / 0.9)
    assert bound(empirical=1, log_u=-4) == pytest.approx(bound(empirical=1, delta=level))
    assert bound(empirical=1, log_u=50) == bound(empirical=1)


@pytest.mark.parametrize("assumption", [{"sigma": 1}, {"kurtosis": 1}, {"kurtosis": 3}])
def test_bad_rows_in_most_blocks_leave_nothing(assumption):
    bound = partial(bounds.median_of_means_bound, empirical=0, n=10**6, n_blocks=11, **assumption)
    assert bound(n_bad=5) < bound(n_bad=6) == math.inf


def test_a_mean_that_rounds_past_one_is_one():
    assert bounds.kl_bound(empirical=1 + 2e-16, kl=0, n=10) == 1


@pytest.mark.parametrize("name", bounds.__all__)
def test_arguments_are_keyword_only_and_documented(name):
    function = getattr(bounds, name)
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind is parameter.KEYWORD_ONLY
        assert f"{parameter.name} : " in function.__doc__
        assert parameter.name != "delta" or parameter.default == 0.05

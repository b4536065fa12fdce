"""Each bound on a regressor, against a twin computed from its draws on the certified rows."""

import math
from functools import cache

import numpy as np
import pytest

from skpacbayes import bounds
from skpacbayes._core import gather
from skpacbayes._quantities import capped_loss, error_quantile
from skpacbayes._quantities.error_quantile import _EDGES, _MASSES
from tests.certification.formulas import largest_mean, seeger
from tests.certification.twins import DELTA, agrees, fit_case

fitted = cache(fit_case)
ONE = {"predict_with": "draw"}
CASES = [
    ("regressor", {}),
    ("regressor", {"grouped": True}),
    ("regressor", ONE),
    ("regression vote", {"grouped": True, **ONE}),
]


@pytest.fixture(params=CASES, ids=str)
def case(request):
    return fitted(request.param[0], **request.param[1])


def errors_of(case, target):
    """Return the draws' errors, weights and KL, and 2 if they are mirrored pairs, or else 1."""
    if target == "draws" or case.pairs is None:
        each, weights, kl = case.draws(target)
        return np.abs(each - case.y), weights, kl, 1
    pairs = case.pairs
    coef, intercept = pairs.model.scaling.in_user_units(pairs.theta, False)
    each = coef @ case.X.T + intercept[:, None]
    centres = each.reshape(2, -1, len(case.y)).mean(axis=0)
    np.testing.assert_allclose(centres - case.model.predict(case.X), 0, atol=1e-9)
    return np.abs(each - case.y), pairs.weights, max(pairs.complexities.mean(), 0), 2


def capped_loss_agrees(case, target, site=None):
    errors, weights, kl, cap = errors_of(case, target)  # the clip is 1
    losses, among = weights @ np.minimum(errors**2 / cap, 1), site is None or case.sites == site
    record = case.model.certificate(DELTA, method="kl", target=target, subgroup=site)
    return agrees(record, cap * case.kl_bound(losses, kl, among=among))


def quantile_twin(case, target, level, bound=seeger, among=True):
    errors, weights, kl, factor = errors_of(case, target)
    candidates = case.model._measurement().quantity.scale * _EDGES
    too_small = np.quantile(errors, 0.4)
    for candidate, mass in zip(candidates, _MASSES, strict=True):
        if candidate > too_small:
            means = case.unit_means(weights @ (errors > candidate), among)
            if factor * bound(means.mean(), kl, len(means), DELTA * mass) <= 1 - level:
                return candidate
    return math.inf


def quantile_of(case, target, **options):
    options = {"method": "kl", "level": 0.7, **options}
    return case.model.certificate(DELTA, metric="error_quantile", target=target, **options)


@pytest.mark.parametrize("target", ["draws", "predict"])
@pytest.mark.parametrize("site", [None, "south"])
class TestTwins:
    def test_capped_loss(self, case, target, site):
        assert capped_loss_agrees(case, target, site)

    def test_error_quantile(self, case, target, site):
        twin = quantile_twin(case, target, 0.7, among=site is None or case.sites == site)
        assert agrees(quantile_of(case, target, subgroup=site), twin)


def test_pairs_without_a_doubled_cap_are_caught(monkeypatch):
    for module in (gather, capped_loss):
        monkeypatch.setattr(module, "PAIR_CAPS", 1)
    assert not capped_loss_agrees(fit_case("regressor"), "predict")


def test_the_quantiles_candidates_share_delta():
    assert _MASSES.sum() <= 1 + 1e-12


def test_an_unpaid_grid_is_caught(monkeypatch):
    monkeypatch.setattr(error_quantile, "_MASSES", np.ones(len(_MASSES)))
    case = fitted("regressor")
    assert not agrees(quantile_of(case, "draws"), quantile_twin(case, "draws", 0.7))


@pytest.mark.parametrize("level", [0.6, 0.9])
def test_betting_on_a_quantile_gains_no_more_than_a_perfect_stake(level):
    def perfect(mean, kl, n, delta):
        return largest_mean(mean, (kl - math.log(0.85 * delta)) / n)

    def unstaked(mean, kl, n, delta):
        return seeger(mean, kl, n, 0.15 * delta)

    case = fitted("regressor")
    least, most = (quantile_twin(case, "predict", level, bound) for bound in (perfect, unstaked))
    assert (
        least <= quantile_of(case, "predict", method="betting", level=level).value <= most < np.inf
    )


@pytest.mark.parametrize(
    ("options", "bound"),
    [
        ({"n_bad": 40}, lambda mean, kl, n, delta: seeger(mean + 40 / n, kl, n, delta)),
        ({"assumed_contamination": 0.3}, lambda *parts: seeger(*parts) / 0.7),
    ],
)
def test_bad_groups_raise_the_chance_of_a_miss(options, bound):
    case = fitted("regressor", grouped=True)
    assert agrees(quantile_of(case, "draws", **options), quantile_twin(case, "draws", 0.7, bound))


def test_one_draw_pays_its_own_complexity_on_the_uncapped_loss():
    case = fitted("regressor", **ONE)
    c, n = case.model._measurement().complexities[case.shipped()], len(case.y)
    mean = np.mean((case.model.predict(case.X) - case.y) ** 2)
    level = min(DELTA, (0.1 * DELTA * math.exp(-c)) ** (1 / 0.9))
    record = case.model.certificate(DELTA, target="predict", method="kurtosis", kurtosis=3)
    assert agrees(record, mean / (1 - math.sqrt(-6 * math.log(level) / n)))
    record = case.model.certificate(DELTA, target="predict", method="variance", sigma=1)
    assert agrees(record, mean + math.sqrt(math.exp(max(c, 0)) / (n * DELTA)))


def test_blocks_hold_whole_groups():
    case = fitted("regression vote", grouped=True, **ONE)
    means = case.unit_means((case.model.predict(case.X) - case.y) ** 2).to_numpy()
    n, grid = len(means), (5, 15, 45, 135)
    each = [
        bounds.median_of_means_bound(
            empirical=np.median([b.mean() for b in np.split(means, np.arange(1, k) * n // k)]),
            n=n,
            delta=DELTA * case.model.prior_masses[case.shipped()] / len(grid),
            n_blocks=k,
            sigma=1,
        )
        for k in grid
    ]
    record = case.model.certificate(DELTA, target="predict", method="median_of_means", sigma=1)
    assert agrees(record, min(each))


def test_the_share_that_the_cap_cut_counts_rows_within_groups(case):
    errors, weights, _, _ = errors_of(case, "draws")
    twin = case.unit_means(weights @ (errors > 1)).mean()
    assert case.model.certificate().capped_share == pytest.approx(twin)

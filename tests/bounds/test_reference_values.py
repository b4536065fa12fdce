"""Values worked out beforehand, at n = 1000, delta = 0.05 and an empirical risk of 0.1."""

import math

import pytest

from skpacbayes import bounds
from skpacbayes.bounds._bounded import log_xi

PAC_BAYES = {"empirical": 0.1, "kl": 5}
PARTICLE = {"empirical": 0.1, "log_u": -10}


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("mcallester_bound", PAC_BAYES, 0.1902716203),
        ("kl_bound", PAC_BAYES, 0.1520011952),
        ("catoni_bound", PAC_BAYES | {"lam": 400}, 0.1421443574),
        ("betting_bound", PAC_BAYES, 0.1520011952),
        ("betting_bound", {"empirical": [0, 1], "weights": [9, 1], "kl": 5}, 0.1520011952),
        ("betting_bound", {"empirical": [0, 0.2], "kl": 5}, 0.1159696985),
        ("subgaussian_bound", PAC_BAYES | {"sigma": 1}, 0.2514006010),
        ("subgaussian_bound", PAC_BAYES | {"sigma": 1, "kl_is_cap": True}, 0.2264573626),
        ("variance_bound", {"empirical": 0.1, "chi2": math.e**2 - 1, "sigma": 1}, 0.4844231028),
        ("soft_truncation_bound", PAC_BAYES | {"second_moment": 1, "lam": 0.1}, 0.2299573227),
        ("median_of_means_bound", PARTICLE | {"n_blocks": 51, "sigma": 1}, 0.6014338818),
        (
            "median_of_means_bound",
            PARTICLE | {"n_blocks": 51, "sigma": 1, "n_bad": 5},
            0.7463390194,
        ),
        ("median_of_means_bound", PARTICLE | {"n_blocks": 51, "kurtosis": 3}, 0.3438016303),
        ("kurtosis_bound", PARTICLE | {"kurtosis": 3}, 0.1469198603),
        ("holdout_bound", {"n_errors": 100}, 0.1169915321),
        ("occam_bound", {"empirical": 0.1, "prior_mass": 0.01}, 0.1616477999),
        ("tandem_bound", {"empirical": 0.1, "kl": 2.5}, 4 * 0.1520011952),
        ("stability_bound", {"empirical": 0, "beta": 0.002}, 0.1955113780),
        ("stability_excess_bound", {"beta": 0.002}, 0.2342136536),
        ("stability_excess_bound", {"beta": 0.002, "penalty": 0.1}, 0.3342136536),
        # The looser, printed statement has three times the range.
        ("stability_excess_bound", {"beta": 0.002, "loss_range": 3}, 0.3890227560),
        ("mean_stability", {"radius": 3}, 0.072),
        ("svm_stability", {"radius": 3, "lam": 0.5}, 0.036),
        ("gibbs_stability", {"gamma": 25, "loss_range": 2}, 0.2103418362),
    ],
)
def test_reference_value(name, arguments, expected):
    value = getattr(bounds, name)(n=1000, **arguments)
    assert type(value) is float
    assert value == pytest.approx(expected, abs=3e-10)


def test_xi():
    assert math.exp(log_xi(1000)) == pytest.approx(40.30321293, abs=1e-8)


def test_each_bad_row_costs_soft_truncation_its_ceiling():
    value = bounds.soft_truncation_bound(**PAC_BAYES, n=1000, second_moment=1, lam=0.1, n_bad=3)
    assert value == pytest.approx(0.2299573227 + 2 * math.sqrt(2) / 100, abs=1e-10)


def test_occam_scales_with_the_range_of_the_loss():
    value = bounds.occam_bound(empirical=2, prior_mass=0.01, n=1000, loss_range=20)
    assert value == pytest.approx(20 * 0.1616477999, abs=1e-8)


def test_bounds_on_one_predictor():
    slack = 1 - 0.05 ** (1 / 1000)
    assert bounds.vote_bound(bound=0.6, loss_range=1) == 1
    assert bounds.vote_bound(bound=0.8) == 1.6
    assert bounds.disagreement_bound(bound=0.2, empirical=0, n=1000) == pytest.approx(0.2 + slack)
    distance = 9 * bounds.holdout_bound(empirical=0.01, n=1000)
    value = bounds.squared_distance_bound(bound=1, empirical=0.09, n=1000, loss_range=9)
    assert value == pytest.approx((1 + math.sqrt(distance)) ** 2)

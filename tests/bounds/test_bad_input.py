import inspect
import math

import pytest

from skpacbayes import bounds

GOOD = {
    "beta": 0.01,
    "bound": 0.2,
    "chi2": 1.0,
    "contamination": 0.1,
    "empirical": 0.1,
    "gamma": 1.0,
    "kl": 1.0,
    "kurtosis": 3.0,
    "lam": 1.0,
    "mean": [0.0, 1.0],
    "n": 100,
    "n_bad": 0,
    "n_blocks": 5,
    "posterior": [1, 2],
    "prior": [1, 1],
    "prior_mass": 0.5,
    "radius": 1.0,
    "sample": list(range(30)),
    "second_moment": 1.0,
    "sigma": 1.0,
}
MAY_BE_NEGATIVE = {"log_u", "mean", "prior_mean"}


def call(name, **changes):
    function = getattr(bounds, name)
    parameters = inspect.signature(function).parameters.values()
    arguments = {p.name: GOOD[p.name] for p in parameters if p.default is p.empty}
    if name == "median_of_means_bound" and "kurtosis" not in changes:
        arguments["sigma"] = 1.0
    if name == "holdout_bound" and "empirical" not in changes:
        arguments["n_errors"] = 3
    return function(**arguments | changes)


@pytest.mark.parametrize("name", bounds.__all__)
def test_every_argument_refuses_nonsense_by_name(name):
    call(name)
    for argument in inspect.signature(getattr(bounds, name)).parameters.keys() - {"random_state"}:
        negative = [] if argument in MAY_BE_NEGATIVE else [-1]
        for value in [math.nan, "0.5", 1j, [], [[0.5], [0.5, 0.5]], *negative]:
            with pytest.raises(ValueError, match=rf"^{argument} must"):
                call(name, **{argument: value})


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("kl_bound", {"delta": 0}, "delta"),
        ("kl_bound", {"delta": 1}, "delta"),
        ("kl_bound", {"n": 0}, "n must"),
        ("kl_bound", {"n": 10.5}, "n must"),
        ("kl_bound", {"empirical": 1.001}, "empirical must lie"),
        ("kl_bound", {"empirical": None}, "empirical"),
        ("kl_bound", {"empirical": [0.1, 0.2]}, "single number"),
        ("betting_bound", {"empirical": [[0.1]]}, "1-D"),
        ("betting_bound", {"empirical": [0.1, 2]}, "empirical must lie"),
        ("betting_bound", {"weights": [1]}, "shape of empirical"),
        ("betting_bound", {"empirical": [0.1], "weights": [0]}, "all zero"),
        ("betting_bound", {"empirical": [0.1], "weights": [math.inf]}, "finite"),
        ("betting_bound", {"eta": 0}, "eta"),
        ("betting_bound", {"eta": 1.5}, "eta"),
        ("soft_truncation_bound", {"n_bad": 101}, "at most n"),
        ("median_of_means_bound", {"n_blocks": 4}, "odd"),
        ("median_of_means_bound", {"n_blocks": 101}, "at most n"),
        ("median_of_means_bound", {"sigma": None}, "exactly one"),
        ("median_of_means_bound", {"sigma": 1, "kurtosis": 3}, "exactly one"),
        ("median_of_means_bound", {"empirical": [1, 2], "log_u": [[0], [0]]}, "shape"),
        ("kurtosis_bound", {"kurtosis": 0.9}, "kurtosis"),
        ("occam_bound", {"prior_mass": 2}, "prior_mass"),
        ("occam_bound", {"empirical": 3, "loss_range": 2}, "empirical"),
        ("occam_bound", {"empirical": [0, 1], "prior_mass": [0.1] * 3}, "shape"),
        ("holdout_bound", {"n_errors": 101}, "at most n"),
        ("holdout_bound", {"n_errors": None}, "exactly one"),
        ("holdout_bound", {"n_errors": 1, "empirical": 0.1}, "exactly one"),
        ("clean_risk_bound", {"contamination": 1}, "contamination"),
        ("mean_interval", {"delta": 0.01}, "needs 37 blocks"),
        ("mean_interval", {"sample": [1, math.inf]}, "finite"),
        ("gaussian_kl", {"cov": [[1, 2], [2, 1]]}, "positive definite"),
        ("gaussian_kl", {"cov": [[1, 0.5], [0, 1]]}, "symmetric"),
        ("gaussian_kl", {"prior_cov": [1, 1, 1]}, "shape"),
        ("gaussian_kl", {"prior_mean": [1, 1, 1]}, "shape"),
        ("finite_kl", {"prior": [1, 1, 1]}, "one length"),
    ],
)
def test_refusal(name, changes, message):
    with pytest.raises(ValueError, match=message):
        call(name, **changes)


@pytest.mark.parametrize("masses", [0.5, [0.5, 0.4, 0.2]])
def test_occam_refuses_masses_that_add_up_to_more_than_one(masses):
    with pytest.raises(ValueError, match="add up"):
        bounds.occam_bound(empirical=[0.1] * 3, prior_mass=masses, n=100)

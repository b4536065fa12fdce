"""The quick part of benchmarks/validity.py, and failure rates that need no simulation."""

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from benchmarks.validity import SCENARIOS, capped_square, failure_table
from skpacbayes import GibbsRegressor, GibbsVotingClassifier, MoMGibbsRegressor
from skpacbayes._core import options
from skpacbayes._estimators import certified

# A certificate holds at every δ, and a large one gives power at no cost. Twelve failures in these
# 15 runs reject a method: the chance is 0.006 if it fails at δ, and 0.94 if it fails at 2δ.
DELTA, SEEDS, LEVEL = 0.45, range(15), 0.01


def p_values(run, seeds=SEEDS):
    return failure_table(run, seeds, DELTA)["p_value"]


@pytest.mark.parametrize("name", SCENARIOS)
def test_no_method_fails_more_often_than_delta(name):
    assert p_values(SCENARIOS[name]).min() > LEVEL


def test_a_method_that_fails_at_twice_delta_is_caught():
    def exact_bounds(rng, seed, delta):
        estimate = rng.normal(loc=10)
        return {f"{k}δ": (estimate + stats.norm.isf(k * delta), 10) for k in (1, 2)}

    batches = np.arange(60 * len(SEEDS)).reshape(60, -1)
    valid, doubled = np.mean([p_values(exact_bounds, seeds) <= LEVEL for seeds in batches], axis=0)
    assert valid <= 0.05
    assert doubled >= 0.85


@pytest.fixture(scope="module")
def every_sample():
    """One fixed classifier, certified on 30 rows, for each number of errors that it can make."""
    rows = np.arange(30)
    member = FrozenEstimator(DecisionTreeClassifier().fit([[0], [1]], [0, 1]))
    vote = GibbsVotingClassifier([member], anchor_fraction=0, random_state=0)
    return [clone(vote).fit(((rows + (rows < k)) % 2)[:, None], rows % 2) for k in range(31)]


def worst_failure_rate(bounds):
    """Return the exact chance that the bound for k errors is false, at the worst true risk."""
    n, risks = len(bounds) - 1, np.nextafter(bounds, 1)[:, None]
    return np.max(np.sum(stats.binom.pmf(np.arange(n + 1), n, risks) * (bounds < risks), axis=1))


@pytest.mark.parametrize("delta", [0.001, 0.05, 0.45])
@pytest.mark.parametrize(
    "options",
    [
        *({"method": name} for name in ("betting", "kl", "mcallester", "catoni", "occam")),
        {"method": "tandem"},
        {"method": "subgaussian", "sigma": 0.5},
        {"method": "variance", "sigma": 0.5},
        {"method": "soft_truncation", "second_moment": 1},
    ],
    ids=lambda options: options["method"],
)
def test_the_exact_failure_rate_of_one_classifier(every_sample, options, delta):
    bounds = np.array([vote.bound(delta, **options) for vote in every_sample])
    assert worst_failure_rate(bounds) <= delta


def test_the_exact_failure_rate_of_a_sharp_bound_is_its_level():
    errors = np.arange(30)
    sharp = np.append(stats.beta.isf(0.1, errors + 1, 30 - errors), 1.0)
    assert worst_failure_rate(sharp) == pytest.approx(0.1)


def test_an_anchor_that_sees_the_certified_rows_is_caught(monkeypatch):
    monkeypatch.setattr(certified, "split_rows", lambda n, *_: (np.arange(n), np.arange(n)))
    assert p_values(SCENARIOS["noise, wide"])["betting"] <= LEVEL


def test_ignoring_the_bad_rows_is_caught(monkeypatch):
    monkeypatch.setattr(
        options.Options, "n_bad", property(lambda self: 0, lambda self, value: None)
    )
    assert p_values(SCENARIOS["flattering bad rows"])["betting, n_bad"] <= LEVEL


def test_counting_rows_in_the_place_of_groups_is_caught(monkeypatch):
    read = certified.read_labelling
    monkeypatch.setattr(certified, "read_labelling", lambda groups, *rest: read(None, *rest))
    assert p_values(SCENARIOS["near copies"])["betting"] <= LEVEL


def test_the_true_capped_risk(rng):
    simulated = np.minimum(rng.normal(0.7, 1.5, 400_000) ** 2, 4).mean()
    assert capped_square(0.7, 1.5**2, 2.0) == pytest.approx(simulated, rel=0.005)


@pytest.mark.filterwarnings("ignore::skpacbayes.exceptions.ContaminationWarning")
@pytest.mark.parametrize("seed", range(3))
def test_rounding_cannot_erase_the_complexity_of_an_overwhelmed_risk(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(4400, 100)), rng.normal(size=4400)
    y[rng.random(4400) < 0.05] = 1e10
    model = MoMGibbsRegressor(n_blocks=5, n_draws=32, random_state=seed)
    with pytest.warns(ConvergenceWarning, match="overwhelmed"):
        model.fit(X[:400], y[:400])
    fresh = np.minimum((model.predict_draws(X[400:]) - y[400:]) ** 2, model.clip_**2)
    assert model.bound() > fresh.mean()


def test_frozen_features_are_a_stated_assumption(line):
    features = make_pipeline(FrozenEstimator(StandardScaler().fit(line[0])))
    assert "frozen" in str(GibbsRegressor(features=features).fit(*line).certificate())

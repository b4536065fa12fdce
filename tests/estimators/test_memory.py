"""Large inputs are not copied to float64, densified, or multiplied by the draws."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsRegressor
from skpacbayes.samplers import TemperedSMC


def peak_bytes(model, X, y):
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("kind", [GibbsRegressor, GibbsClassifier])
def test_a_read_only_float32_map_is_not_copied_to_float64(kind, rng, tmp_path):
    np.save(tmp_path / "X.npy", rng.standard_normal((80_000, 100), dtype=np.float32))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    y = X[:, 0] + rng.normal(size=len(X)) > 0
    assert peak_bytes(kind(n_draws=256, random_state=0), X, y) < 1.9 * X.nbytes


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [GibbsClassifier, MoMGibbsRegressor])
def test_sparse_input_stays_sparse(kind, rng):
    X = sparse.random_array((50_000, 300), density=0.005, rng=rng, format="csr")
    y = X @ rng.normal(size=300) + rng.normal(size=50_000) > 0
    model = kind(n_draws=32, sampler=TemperedSMC(effort=0.1), random_state=0)
    assert peak_bytes(model, X, y) < 0.5 * 8 * 50_000 * 300
    peer = (LogisticRegression() if is_classifier(model) else Ridge()).fit(X, y)
    blind = (DummyClassifier() if is_classifier(model) else DummyRegressor()).fit(X, y).score(X, y)
    assert model.score(X, y) - blind > 0.9 * (peer.score(X, y) - blind)


def test_the_fitted_state_holds_no_rows(rng):
    X = rng.normal(size=(50_000, 5))
    model = GibbsRegressor(n_draws=64, random_state=0).fit(X, X[:, 0] + rng.normal(size=50_000))
    assert len(pickle.dumps(model)) < 8 * 50_000

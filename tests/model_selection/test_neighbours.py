"""Tools of other libraries that meet ours half way."""

import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import skrub
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.tree import ExtraTreeRegressor

from skpacbayes import GibbsRegressor, GibbsVotingRegressor, certify, compare_posteriors
from skpacbayes.metrics import robust_scorer


def test_a_table_vectorizer_as_features(line, rng):
    X, y = line
    table = pd.DataFrame(X, columns=list("abc")).assign(kind=rng.choice(["u", "v"], len(y)))
    model = GibbsRegressor(features=skrub.TableVectorizer(), n_draws=64, random_state=0)
    assert certify(model.fit(table, y)) == model.certificate()
    assert not certify(model).vacuous


def test_the_anchor_does_not_trust_a_target_encoding_of_noise(rng):
    X, y = rng.integers(100, size=(600, 1)), rng.normal(size=600)
    model = GibbsRegressor(features=TargetEncoder(), random_state=0).fit(X, y)
    assert abs(model.features_coef_[0]) < 0.15
    assert model.certificate().kl < 5
    assert_allclose(model.predict(X[:5]), model.predict(X)[:5])


def test_the_candidates_in_a_members_grid_are_seeded(line):
    search = GridSearchCV(Pipeline([("last", Ridge())]), {"last": [ExtraTreeRegressor()]}, cv=2)
    first, second = (GibbsVotingRegressor([search], random_state=0).fit(*line) for _ in range(2))
    assert_allclose(first.predict(line[0]), second.predict(line[0]))


def test_a_threshold_is_tuned_by_the_robust_scorer(line, rng):
    X, y = line[0], line[1] + 2 * rng.normal(size=300) > 1

    def tuned(scoring):
        return TunedThresholdClassifierCV(LogisticRegression(), scoring=scoring, cv=3).fit(X, y)

    ours, theirs = tuned(robust_scorer("zero_one", risk="mean")), tuned("accuracy")
    assert ours.best_score_ == pytest.approx(theirs.best_score_ - 1)
    assert balanced_accuracy_score(y, tuned(robust_scorer("zero_one")).predict(X)) > 0.7
    with pytest.raises(ValueError, match="zero_one"):
        tuned(robust_scorer("log_loss"))


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_a_comparison_runs_on_any_backend(backend, line):
    def run(n_jobs):
        models = {"gibbs": GibbsRegressor(n_draws=64)}
        result = compare_posteriors(models, *line, cv=2, n_jobs=n_jobs, random_state=0)
        return np.array([(record["score"], record["certificate"]) for record in result.records])

    with joblib.parallel_config(backend=backend):
        assert_allclose(run(2), run(1))


def test_a_comparison_makes_no_multiprocessing_lock():
    script = (
        "import numpy as np, skpacbayes, tqdm\n"
        "from sklearn.linear_model import Ridge\n"
        "skpacbayes.compare_posteriors({'r': Ridge()}, np.eye(8), np.arange(8), cv=2)\n"
        "print(hasattr(tqdm.std.TqdmDefaultWriteLock, 'mp_lock'))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"

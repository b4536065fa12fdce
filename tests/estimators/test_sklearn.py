"""scikit-learn's contract."""

import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsClassifier, MoMGibbsRegressor
from skpacbayes.risks import MedianOfMeans

KINDS = [GibbsRegressor, MoMGibbsRegressor, GibbsClassifier, MoMGibbsClassifier]
MEDIAN = (
    "The robust start and the blocks count a weighted row once and repeats one by one, so they "
    "screen and group other rows. The posterior differs, however many draws are taken."
)
EXPECTED = {
    GibbsClassifier: "The draws are not the same, so the two agree only up to Monte Carlo error.",
    MoMGibbsClassifier: MEDIAN,
}


def expected_failures(estimator):
    reason = EXPECTED.get(type(estimator))
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(checks, reason) if reason else {}


@pytest.fixture(params=KINDS)
def case(request, line, three_classes):
    model = request.param(random_state=0)
    return model, *(three_classes if is_classifier(model) else line)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([kind() for kind in KINDS], expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", EXPECTED)
def test_the_expected_failures_do_fail(kind):
    for name in expected_failures(kind()):
        with pytest.raises(AssertionError, match="not equivalent"):
            getattr(estimator_checks, name)(kind.__name__, kind())


def test_a_seed_fixes_the_result_whatever_n_jobs(case):
    model, X, y = case
    X, y = np.vstack([X + 0.01 * step for step in range(6)]), np.tile(y, 6)
    state, threads = np.random.get_state(), threadpool_info()  # noqa: NPY002
    model.set_params(n_draws=300)
    first, again = clone(model).fit(X, y), clone(model).set_params(n_jobs=2).fit(X, y)
    np.testing.assert_array_equal(first.posterior_.coef, again.posterior_.coef)
    assert first.certificate() == again.certificate()
    assert clone(model).set_params(random_state=1).fit(X, y).bound() != first.bound()
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002
    assert threadpool_info() == threads


def test_pipeline_cross_validation_and_pickle(case):
    model, X, y = case
    pipeline = make_pipeline(StandardScaler(), model)
    assert cross_val_score(pipeline, X, y, cv=2).min() > 0.8
    copy = pickle.loads(pickle.dumps(pipeline.fit(X, y)))
    np.testing.assert_array_equal(copy[-1].predict_draws(X[:5]), model.predict_draws(X[:5]))
    assert copy[-1].certificate() == model.certificate()


def test_grid_search(line):
    grid = [
        {"risk": ["mean", "trimmed_mean"], "prior_scale": [1e-3, 1], "temperature": [1, 4]},
        {"risk": [MedianOfMeans()], "risk__n_blocks": [3, 9], "prior_scale": [1]},
    ]
    search = GridSearchCV(GibbsRegressor(random_state=0), grid, cv=2, n_jobs=2, error_score="raise")
    scores = search.fit(*line).cv_results_["mean_test_score"]
    assert search.best_params_["prior_scale"] == 1
    # On clean rows the trimmed mean trims nothing, and so ties with the mean.
    assert len(set(scores.round(12))) >= 6


def test_sample_weight_is_routed(line):
    X, y = line
    weights = np.arange(300) % 2
    with config_context(enable_metadata_routing=True):
        model = GibbsRegressor(random_state=0).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        y = np.where(weights, y, 99)
        scores = cross_validate(model, X, y, params={"sample_weight": weights}, cv=2)
    assert scores["test_score"].min() > 0.9


def test_predictions_are_those_of_the_draws(case):
    model, X, y = case
    draws, posterior = model.fit(X, y).predict_draws(X), model.posterior_
    assert posterior.coef.shape[1:] == model.coef_.shape
    np.testing.assert_allclose(posterior.intercept.mean(axis=0), model.intercept_)
    if is_classifier(model):
        np.testing.assert_allclose(draws.mean(axis=0), model.predict_proba(X))
        scores = X @ posterior.coef[5].T + posterior.intercept[5]
        np.testing.assert_array_equal(draws[5].argmax(axis=1), scores.argmax(axis=1))
    else:
        np.testing.assert_allclose(draws, posterior.coef @ X.T + posterior.intercept[:, None])
        np.testing.assert_allclose(draws.mean(axis=0), model.predict(X))


@pytest.mark.parametrize("loss", ["log_loss", "zero_one"])
def test_binary_probabilities_are_the_mean_over_draws(loss, two_classes):
    X, y = two_classes
    model = GibbsClassifier(loss=loss, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict_draws(9 * X).mean(axis=0), model.predict_proba(9 * X))


def test_gamma_follows_its_definitions(line, two_classes):
    X, y = line
    noise = np.linalg.lstsq(np.column_stack([X, np.ones(300)]), y, rcond=None)[1][0] / 296
    assert GibbsRegressor().fit(X, y).gamma_ == pytest.approx(300 / (2 * noise), rel=0.01)
    typical = np.sqrt(noise * 2 / np.pi)
    absolute = GibbsRegressor(loss="absolute_error").fit(X, y)
    assert absolute.gamma_ == pytest.approx(300 / typical, rel=0.05)
    assert GibbsRegressor(gamma=6, temperature=4).fit(X, y).gamma_ == 1.5
    assert GibbsClassifier().fit(*two_classes, sample_weight=np.full(300, 2)).gamma_ == 600


def test_gamma_for_the_bound_tightens_it(two_classes):
    settings = {"loss": "zero_one", "prior": "anchor", "random_state": 0}
    best = GibbsClassifier(gamma="bound", **settings).fit(*two_classes)
    for temperature in (1 / 30, 30):
        other = GibbsClassifier(gamma=best.gamma_, temperature=temperature, **settings)
        assert best.bound() < other.fit(*two_classes).bound()


def test_progress_is_shown_only_when_asked(line, capsys):
    GibbsRegressor().fit(*line)
    assert capsys.readouterr().err == ""
    GibbsRegressor(verbose=1).fit(*line)
    assert "Sealing: 100%" in capsys.readouterr().err

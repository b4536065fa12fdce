import pickle

import numpy as np
import pytest
import sklearn
from sklearn.datasets import load_iris, make_regression
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import get_scorer, hinge_loss
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.utils.fixes import parse_version

from skpacbayes import GibbsRegressor
from skpacbayes.datasets import contaminate
from skpacbayes.losses import Huber, LogLoss, Quantile
from skpacbayes.metrics import robust_scorer
from skpacbayes.risks import Catoni, TrimmedMean

X, Y = make_regression(300, 3, noise=20, random_state=0)
ROBUST = ["median_of_means", "trimmed_mean", "catoni", "soft_truncation"]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_mean_gives_scikit_learns_scores(n_classes):
    X, codes = load_iris(return_X_y=True)
    X, y = X[:, :2], np.array(["c", "a", "b"])[codes % n_classes]
    weights = np.arange(len(y)) % 3
    model, ridge = LogisticRegression().fit(X, y), Ridge().fit(X, codes)
    for loss, name, estimator, target, offset in [
        ("squared_error", "neg_mean_squared_error", ridge, codes, 0),
        ("absolute_error", "neg_mean_absolute_error", ridge, codes, 0),
        (LogLoss(), "neg_log_loss", model, y, 0),
        ("zero_one", "accuracy", model, y, 1),
    ]:
        expected = get_scorer(name)(estimator, X, target, sample_weight=weights) - offset
        assert robust_scorer(loss, "mean")(estimator, X, target, weights) == pytest.approx(expected)
    hinge = hinge_loss(y, model.decision_function(X))
    assert robust_scorer("hinge", "mean")(model, X, y) == pytest.approx(-hinge)


@pytest.mark.parametrize("risk", ROBUST)
def test_a_rare_class_is_not_trimmed_away(risk):
    rng = np.random.default_rng(0)
    y = np.arange(2000) < 60
    X = rng.normal(size=(2000, 1)) + 2 * y[:, None]
    logistic, always_no = LogisticRegression().fit(X, y), DummyClassifier(strategy="most_frequent")
    scorer = robust_scorer("log_loss", risk)
    assert scorer(logistic, X, y) > scorer(always_no.fit(X, y), X, y)
    assert scorer(logistic, X, y) > scorer(DummyClassifier().fit(X, y), X, y)


def test_scales_do_not_come_from_the_candidate():
    seen = []

    class SpyLoss(Huber):
        def __call__(self, residuals, scale=1.0):
            seen.append(scale)
            return super().__call__(residuals, scale)

    class SpyRisk(Catoni):
        def __call__(self, losses, weights=None):
            seen.append(self.scale)
            return super().__call__(losses, weights)

    scorer, scales = robust_scorer(SpyLoss(), SpyRisk()), []
    for model in (Ridge(), DummyRegressor(strategy="constant", constant=1e4)):
        seen.clear()
        scorer(model.fit(X, Y), X, Y)
        scales.append(list(seen))
    assert scales[0] == scales[1]
    assert "auto" not in scales[0]


def test_a_search_on_corrupted_data_picks_a_robust_risk():
    _, y, _ = contaminate(X, Y, random_state=0)
    scoring = {"robust": robust_scorer("squared_error"), "plain": "r2"}
    model = GibbsRegressor(n_draws=64, random_state=0)
    search = GridSearchCV(
        model, {"risk": ["mean", *ROBUST[:2]]}, scoring=scoring, refit="robust", cv=3
    )
    search = pickle.loads(pickle.dumps(search.fit(X, y)))
    assert search.cv_results_["rank_test_robust"][0] == 3
    assert search.cv_results_["rank_test_plain"][0] == 1
    assert search.score(X, y) == scoring["robust"](search.best_estimator_, X, y)


def test_a_function_serves_as_the_risk():
    def lower_half(losses):
        return np.sort(losses, axis=1)[:, : losses.shape[1] // 2].mean(axis=1)

    risks = {"function": lower_half, "object": TrimmedMean(0.5)}
    scoring = {name: robust_scorer("huber", risk) for name, risk in risks.items()}
    scores = cross_validate(Ridge(), X, Y, scoring=scoring, error_score="raise")
    assert scores["test_function"] == pytest.approx(scores["test_object"])


def test_bad_input():
    for arguments, message in [
        (["mse"], "loss"),
        (["huber", "median"], "risk"),
        ([Quantile(2)], "quantile"),
        (["huber", TrimmedMean(1)], "trim"),
    ]:
        with pytest.raises(ValueError, match=message):
            robust_scorer(*arguments)
    hard, ridge = RidgeClassifier().fit(X, Y > 0), Ridge().fit(X, Y)
    for loss, model, y, message in [
        ("log_loss", hard, Y > 0, "predict_proba"),
        ("huber", hard, Y > 0, "scores regressors"),
        ("hinge", ridge, Y, "scores classifiers"),
        ("huber", ridge, Y[1:], "inconsistent"),
    ]:
        with pytest.raises(ValueError, match=message):
            robust_scorer(loss)(model, X, y)


def test_weights_reach_the_scorer_with_and_without_routing():
    weights, scorer = 1.0 + (Y > 0), robust_scorer("squared_error")
    train, test = np.arange(200), np.arange(200, 300)
    fitted = Ridge().fit(X[train], Y[train], sample_weight=weights[train])
    expected = scorer(fitted, X[test], Y[test], sample_weight=weights[test])
    assert expected != pytest.approx(scorer(fitted, X[test], Y[test]))

    def score(model):
        scoring = {"ours": scorer, "other": robust_scorer("huber")}
        scoring["other"].set_score_request(sample_weight=False)
        search = GridSearchCV(model, {}, scoring=scoring, cv=[(train, test)], refit=False)
        return search.fit(X, Y, sample_weight=weights).cv_results_["mean_test_ours"][0]

    if parse_version(sklearn.__version__) >= parse_version("1.7"):  # before, no scorer got them
        assert score(Ridge()) == pytest.approx(expected)
    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight=True)
        with pytest.raises(UnsetMetadataPassedError):
            score(model)
        scorer.set_score_request(sample_weight=True)
        assert score(model) == pytest.approx(expected)

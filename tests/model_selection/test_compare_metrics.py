"""Comparisons by a metric other than the default one."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.compose import TransformedTargetRegressor

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsRegressor, compare_posteriors

FAST = {"n_draws": 64, "random_state": 0}
rng = np.random.default_rng(0)
X = rng.normal(size=(1200, 2))
Y = X @ [2.0, -1.0] + 0.5 * rng.normal(size=len(X))
TRAIN, TEST = np.arange(800), np.arange(800, 1200)
ONE_FOLD = {"cv": [(TRAIN, TEST)], "verbose": 0, "random_state": 0}


def test_an_error_quantile_tells_robust_from_plain_on_dirty_rows():
    models = {"plain": GibbsRegressor(**FAST), "robust": MoMGibbsRegressor(**FAST)}
    options = {"corruption": "response", "fractions": [0.1], "metric": "error_quantile"}
    result = compare_posteriors(models, X, Y, level=0.7, **options, **ONE_FOLD)
    plain, robust = result.records
    assert robust["metric_score"] < robust["certificate"] < plain["certificate"] / 3
    assert "true 70% error quantile of their draws" in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("options", "measure"),
    [
        ({"metric": "auc"}, lambda y, p: metrics.roc_auc_score(y, p)),
        ({"metric": "brier"}, lambda y, p: metrics.brier_score_loss(y, p)),
        (
            {"metric": "balanced_error"},
            lambda y, p: 1 - metrics.balanced_accuracy_score(y, p > 0.5),
        ),
        (
            {"metric": "class_error", "label": False},
            lambda y, p: 1 - metrics.recall_score(y, p > 0.5, pos_label=False),
        ),
    ],
)
def test_a_metric_is_certified_and_measured(options, measure):
    model, y = GibbsClassifier(predict_with="draw", **FAST), Y > 1
    result = compare_posteriors({"a": model}, X, y, target="predict", **options, **ONE_FOLD)
    model.fit(X[TRAIN], y[TRAIN])
    (record,) = result.records
    assert record["certificate"] == model.bound(target="predict", **options)
    expected = measure(y[TEST], model.predict_proba(X[TEST])[:, 1])
    assert record["metric_score"] == pytest.approx(expected)
    assert ("lower bounds" in str(result)) == (options["metric"] == "auc")


@pytest.mark.parametrize(
    "options", [{"metric": "auc"}, {"level": 0.5}, {"label": 1}, {"target": "mean"}]
)
def test_a_question_that_no_fit_could_answer_is_an_error(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        compare_posteriors({"a": GibbsRegressor()}, X, Y, **options, **ONE_FOLD)


def test_a_bound_on_another_scale_is_not_set_beside_the_rest():
    model = TransformedTargetRegressor(GibbsRegressor(**FAST), func=np.log, inverse_func=np.exp)
    (record,) = compare_posteriors({"log": model}, X, np.exp(Y), **ONE_FOLD).records
    assert "scale of log(y)" in record["refusal"]
    assert record["coef"] is None


def test_the_cap_on_a_deviance_does_not_follow_the_units_of_y():
    models = {"amounts": GibbsRegressor(loss="gamma", **FAST)}
    small, large = (compare_posteriors(models, X, k * np.exp(Y), **ONE_FOLD) for k in (1, 1e6))
    assert large.records[0]["clip"] == pytest.approx(small.records[0]["clip"])
    assert f"deviance, capped at {large.records[0]['clip'] ** 2:.4g}" in " ".join(
        str(large).split()
    )

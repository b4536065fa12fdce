"""Thresholds and functions of y, checked against each wrapper's own `predict`."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import exp10, expit
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, StandardScaler

from skpacbayes import GibbsClassifier, GibbsRegressor, GibbsVotingClassifier, certify

FAST = {"n_draws": 64, "random_state": 0}
rng = np.random.default_rng(0)
ALL = rng.normal(size=(12000, 2))
LABELS = np.where(rng.random(len(ALL)) < expit(3 * ALL[:, 0] - 1), "yes", "no")
PRICES = np.exp(5 + ALL[:, 0] + 0.2 * rng.normal(size=len(ALL)))
X, FRESH = ALL[:2000], ALL[2000:]
Y, FRESH_Y = LABELS[:2000], LABELS[2000:]
PRICE, FRESH_PRICE = PRICES[:2000], PRICES[2000:]
CUTS = {"auto": ["auto", 0.1], "predict_proba": [0.8], "decision_function": ["auto", -1.5, 2]}


def classifier(**settings):
    return GibbsClassifier(**FAST, **settings)


def through(func=None, inverse=None, inner=None, **settings):
    inner = GibbsRegressor(**FAST) if inner is None else inner
    return TransformedTargetRegressor(
        inner, func=func, inverse_func=inverse, check_inverse=False, **settings
    )


@pytest.mark.parametrize(
    "model",
    [
        classifier(),
        classifier(threshold=0.3),
        classifier(threshold=0.3, predict_with="draw"),
        classifier(threshold=0.3, loss="hinge"),
        classifier(loss="hinge", predict_with="draw"),
        GibbsVotingClassifier([GaussianNB(), LogisticRegression()], gamma=1.0, random_state=0),
    ],
)
def test_the_certified_rule_is_the_one_that_predicts(model):
    wrapper = FixedThresholdClassifier(model).fit(X, Y)
    second = wrapper.predict_proba(FRESH)[:, 1]
    is_hard_draw = (getattr(model, "loss", None), model.predict_with) == ("hinge", "draw")
    for method, pos_label in product(CUTS, [None, "no", "yes"]):
        for cut in CUTS[method]:
            wrapper.set_params(response_method=method, pos_label=pos_label, threshold=cut)
            is_vote = not hasattr(model, "decision_function")
            if method == "decision_function" and (is_vote or (is_hard_draw and cut != "auto")):
                with pytest.raises(ValueError, match=r"Use (response_method|threshold=0)"):
                    certify(wrapper)
                continue
            said, whole = wrapper.predict(FRESH), certify(wrapper, target="predict")
            threshold = whole.threshold or 0.5
            is_clear = np.abs(second - threshold) > 1e-9
            assert_array_equal((said == "yes")[is_clear], (second > threshold)[is_clear])
            assert np.mean(said != FRESH_Y) <= whole.value
            for label in ("no", "yes"):
                one = certify(wrapper, target="predict", metric="class_error", label=label)
                assert np.mean(said[label == FRESH_Y] != label) <= one.value
    assert "wrapper's threshold" in str(whole)


def test_a_wrapped_threshold_is_about_as_tight_as_the_estimators_own():
    options = {"target": "predict", "metric": "class_error", "label": "yes"}
    own = classifier(threshold=0.1, predict_with="draw").fit(X, Y).bound(**options)
    wrapper = FixedThresholdClassifier(classifier(predict_with="draw"), threshold=0.1).fit(X, Y)
    assert certify(wrapper, **options).value == pytest.approx(own, abs=0.015)
    assert wrapper.estimator_.bound(**options) > own + 0.1


def test_a_search_over_thresholds_is_paid_at_any_depth():
    inner = FixedThresholdClassifier(make_pipeline(StandardScaler(), classifier()), threshold=0.9)
    search = GridSearchCV(FixedThresholdClassifier(inner), {"threshold": [0.05, 0.4]}, cv=2)
    found = certify(make_pipeline(StandardScaler(), search).fit(X, Y))
    alone = certify(search.best_estimator_, n_candidates=2)
    assert (found.threshold, found.value) == (0.4, pytest.approx(alone.value))
    assert found.value > certify(search.best_estimator_).value


def test_a_model_fitted_beforehand_is_certified_on_its_own_rows():
    model = make_pipeline(StandardScaler(), classifier()).fit(X, Y)
    expected = certify(FixedThresholdClassifier(model, threshold=0.2).fit(X, Y))
    frozen = FixedThresholdClassifier(FrozenEstimator(model), threshold=0.2)
    assert certify(FixedThresholdClassifier(model, threshold=0.2)) == expected
    assert certify(frozen.fit(FRESH, FRESH_Y)) == expected
    with pytest.raises(ValueError, match="fitted beforehand"):
        certify(make_pipeline(FunctionTransformer(np.negative), frozen).fit(X, Y))


def test_thresholds_that_do_not_map_are_refused():
    model = classifier().fit(X, Y)
    for message, settings in [
        ("strictly between", {"threshold": 0}),
        ("strictly between", {"threshold": 1.0, "pos_label": "no"}),
        ("strictly between", {"threshold": np.nan}),
        ("strictly between", {"threshold": 50, "response_method": "decision_function"}),
        ("pos_label", {"pos_label": 1}),
    ]:
        with pytest.raises(ValueError, match=message):
            certify(FixedThresholdClassifier(model, **settings))
    shifted = type("Mine", (GibbsClassifier,), {"decision_function": lambda self, X: X[:, 1]})
    with pytest.raises(ValueError, match="no decision_function that"):
        certify(
            FixedThresholdClassifier(shifted(**FAST), response_method="decision_function").fit(X, Y)
        )
    with pytest.raises(ValueError, match="X_unlabeled"):
        certify(FixedThresholdClassifier(model), target="predict", X_unlabeled=FRESH)
    with pytest.raises(ValueError, match=r"GridSearchCV\(FixedThresholdClassifier"):
        certify(TunedThresholdClassifierCV(classifier(), cv=0.3).fit(X, Y))


@pytest.mark.parametrize(
    ("func", "inverse"),
    [(np.log, np.exp), (np.log1p, np.expm1), (np.log2, np.exp2), (np.log10, exp10)],
)
def test_after_a_logarithm_the_error_is_a_percentage(func, inverse):
    model = through(func, inverse, GibbsRegressor(predict_with="draw", **FAST)).fit(X, PRICE)
    found = certify(model, target="predict", metric="error_quantile")
    percent = float(str(found).split("within ")[1].split("%")[0])
    shift = func is np.log1p
    errors = np.abs(model.predict(FRESH) - FRESH_PRICE) / (FRESH_PRICE + shift)
    assert np.quantile(errors, 0.9) < percent / 100 < 1.5 * np.quantile(errors, 0.9)
    assert percent / 100 - 0.001 < found.relative_error <= percent / 100
    assert f"on the scale of {func.__name__}(y), a model" in str(certify(model))
    assert not any("Transformed" in line for line in found.assumptions)


@pytest.mark.parametrize(
    ("model", "name", "scale"),
    [
        (through(np.sqrt, np.square), "sqrt", np.sqrt),
        (through(np.log, lambda z: np.e**z), "transform", np.log),
        (
            through(np.sqrt, np.square, make_pipeline(through(np.log, np.exp))),
            "transform",
            lambda y: np.log(np.sqrt(y)),
        ),
        (
            through(transformer=FunctionTransformer(np.cbrt, lambda z: z**3)),
            "cbrt",
            np.cbrt,
        ),
    ],
)
def test_other_functions_are_certified_on_their_own_scale(model, name, scale):
    found = certify(model.fit(X, PRICE), metric="error_quantile")
    plain = GibbsRegressor(**FAST).fit(X, scale(PRICE)).certificate(metric="error_quantile")
    assert (found.value, found.transform) == (pytest.approx(plain.value), name)
    assert "func undoes it" in str(found)
    assert f"on the scale of {name}(y), a model" in str(found)
    assert found.relative_error is None


def test_no_function_changes_nothing():
    assert certify(through().fit(X, PRICE)) == certify(GibbsRegressor(**FAST).fit(X, PRICE))


SCALER = StandardScaler().fit(PRICE[:, None])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (through(transformer=PowerTransformer()), "PowerTransformer may have learned"),
        (through(lambda y: y - y.mean(), lambda z: z), "other rows"),
        (through(lambda y: y, lambda z: z - z.mean()), "other rows"),
        (through(lambda y: SCALER.transform(y), np.positive), "fitted beforehand"),
        (through(np.log, np.expm1), "exact inverse"),
        (through(transformer=FunctionTransformer(np.log)), "exact inverse"),
        (through(transformer=FunctionTransformer(inverse_func=np.exp)), "exact inverse"),
    ],
)
def test_a_function_that_learns_or_is_not_undone_is_refused(model, message):
    model.fit(X[:200], PRICE[:200])
    with pytest.raises(ValueError, match=message):
        certify(model)

"""What a certificate says of metrics and labels, and what it says to an option of no use."""

import datetime
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import RidgeClassifier

from skpacbayes import GibbsClassifier, GibbsRegressor, GibbsVotingClassifier, certify
from tests.certification.twins import fit_case

fitted = cache(lambda name, **settings: fit_case(name, **settings).model)
FRESH, ONE = np.zeros((20, 2)), {"predict_with": "draw"}
PREDICT, GROUPED = {"target": "predict"}, {"grouped": True}


@pytest.mark.parametrize(
    ("name", "settings", "options", "advice"),
    [
        ("regressor", {}, {"metric": "auc"}, r"\['error_quantile'\]"),
        ("regressor", {}, {"level": 0.9}, "only with a regressor's metric='error_quantile'"),
        ("regressor", {}, {"metric": "error_quantile", "level": 90}, "level"),
        ("regressor", {}, {"subgroup": "east"}, "'north'"),
        ("regressor", {}, {"subgroup": pd.NA}, "'north'"),
        ("regressor", {}, {"subgroup": "north", "n_bad": 1}, "They apply to the default metric"),
        ("regressor", GROUPED, {"X_unlabeled": FRESH, **PREDICT}, "predict_with='draw'"),
        ("regressor", ONE, {"X_unlabeled": FRESH, **PREDICT}, "a bound of its own"),
        ("regression vote", {}, {"metric": "error_quantile", **PREDICT}, "predict_with='draw'"),
        ("probabilities", {}, {"metric": "class_error"}, r"label must be one of \[0, 1\]"),
        ("probabilities", {}, {"label": 1}, "metric='class_error'"),
        ("probabilities", {}, {"metric": "auc", **PREDICT}, "predict_with='draw'"),
        ("probabilities", {}, {"metric": "auc", "n_bad": 1}, "They apply to"),
        ("probabilities", {}, {"metric": "balanced_error", "n_bad": 1}, "They apply to"),
        ("probabilities", {}, {"metric": "brier", "method": "variance", "sigma": 1}, "'betting'"),
        ("probabilities", GROUPED, {"metric": "auc"}, "'balanced_error', 'class_error' or"),
        ("vote", {}, {"metric": "auc"}, "linear classifier of two classes"),
        ("vote", {}, {"metric": "brier", "method": "occam"}, "'betting'"),
        ("vote", ONE, {"method": "tandem"}, "with the default method"),
    ],
)
def test_an_option_that_does_not_apply_says_what_does(name, settings, options, advice):
    with pytest.raises(ValueError, match=advice):
        fitted(name, **settings).certificate(**options)


@pytest.mark.parametrize(
    "model",
    [
        GibbsClassifier(loss="hinge", **ONE),
        GibbsVotingClassifier([RidgeClassifier()], **ONE),
        GibbsVotingClassifier([RidgeClassifier()], rule="occam"),
    ],
    ids=str,
)
def test_a_threshold_that_could_change_nothing_is_refused(model, two_classes):
    with pytest.raises(ValueError, match=r"threshold=0\.1.*class_weight"):
        model.set_params(threshold=0.1).fit(*two_classes)


def test_a_threshold_on_the_vote_is_named_only_for_the_vote(two_classes):
    vote = GibbsVotingClassifier([RidgeClassifier()], threshold=0.3).fit(*two_classes)
    assert vote.certificate().threshold is None
    assert vote.certificate(**PREDICT).threshold == 0.3


def test_a_sentence_about_groups_is_about_their_average():
    text = str(fitted("probabilities", **GROUPED).certificate(metric="class_error", label=1))
    assert text.startswith("With 95% confidence, on average over new groups,")
    assert "Each group that holds such rows counts once" in text
    assert "certified groups with that class" in text


def test_a_moment_is_that_of_a_groups_mean_within_the_subgroup():
    options = {"method": "variance", "sigma": 1, "subgroup": "north"}
    text = str(fitted("regressor", **GROUPED).certificate(**options, **PREDICT))
    assert "a group's mean over its rows" in text
    assert "must hold within the subgroup" in text
    assert "tighter" not in text


def test_a_vacuous_bound_says_why(two_classes):
    X, y = two_classes
    model = GibbsClassifier(n_draws=16, random_state=0).fit(X, y, subgroups=y)
    text = str(model.certificate(metric="class_error", label=1, subgroup=0))
    assert "needs at least 10 certified rows of that class" in text
    assert "nan" not in text
    text = str(fitted("regressor").certificate(metric="error_quantile", level=0.999))
    assert "A lower level" in text


def test_a_subclass_with_scores_of_its_own_has_no_auc(two_classes):
    class Reversed(GibbsClassifier):
        def decision_function(self, X):
            return -super().decision_function(X)

    model = Reversed(n_draws=8, random_state=0, **ONE).fit(*two_classes)
    assert model.bound(**PREDICT) < 0.5 < model.bound(metric="auc")
    with pytest.raises(ValueError, match="overrides decision_function"):
        model.bound(metric="auc", **PREDICT)


CODES = np.arange(300) * 7 % 30
WORDS = np.array([f"site {code}" for code in CODES])
DAYS = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(CODES, "D"))


@pytest.mark.parametrize(
    ("labels", "asked", "printed"),
    [
        (WORDS.tolist(), "site 7", "'site 7'"),
        (pd.Series(WORDS, dtype="category", index=CODES), "site 7", "'site 7'"),
        (pl.Series(WORDS).cast(pl.Categorical), "site 7", "'site 7'"),
        (pd.DataFrame({"site": CODES}, dtype="Int64"), 7.0, "7"),
        (list(zip(WORDS, CODES > 3, strict=True)), ("site 7", True), "('site 7', True)"),
        (DAYS, "2020-01-08", "2020-01-08"),
        (DAYS, pd.Timestamp("2020-01-08"), "2020-01-08"),
        (pl.Series(DAYS.to_numpy()).cast(pl.Date), datetime.date(2020, 1, 8), "2020-01-08"),
    ],
)
def test_labels_as_people_hold_them(labels, asked, printed, line):
    model = GibbsRegressor(n_draws=8, random_state=0)
    assert model.fit(*line, groups=labels).bound() == model.fit(*line, groups=CODES).bound()
    empirical = model.fit(*line, subgroups=CODES).certificate(subgroup=7).empirical
    record = model.fit(*line, subgroups=labels).certificate(subgroup=asked)
    assert record.empirical == empirical
    assert f"in subgroup {printed}," in str(record)


@pytest.mark.parametrize(
    ("labels", "problem"),
    [
        ("site", "not the name of a column"),
        (["site"], "one label for each of the 300 rows"),
        ([None, *WORDS[1:]], "missing"),
        (DAYS.where(CODES > 0), "missing"),
        ([{}] * 300, "numbers or text"),
    ],
)
def test_bad_labels(labels, problem, line):
    with pytest.raises(ValueError, match=problem):
        GibbsRegressor().fit(*line, groups=labels)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_model_of_format_1_has_no_baseline_and_asks_for_a_refit():
    sample = pickle.loads((Path(__file__).parents[1] / "stored/format_1.pickle").read_bytes())
    for model, *_ in sample["estimators"]:
        assert model.certificate().baseline is model.certificate().informative is None
        with pytest.raises(ValueError, match="Refit"):
            model.certificate(metric="brier" if hasattr(model, "classes_") else "error_quantile")


def test_an_infinite_bound_is_put_in_words(rng):
    X, y = rng.normal(size=(40, 2)), rng.lognormal(size=40)
    inner = GibbsRegressor(n_draws=64, random_state=0)
    logged = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    for model in (inner, logged):
        text = str(certify(model.fit(X, y), metric="error_quantile", level=0.99))
        assert text.startswith("At 95% confidence, these rows give no finite bound")
        assert " inf" not in text

"""Bad input gets a ValueError that names the cause, and changes nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, scale

from skpacbayes import (
    GibbsClassifier,
    GibbsRegressor,
    GibbsVotingRegressor,
    MoMGibbsClassifier,
    MoMGibbsRegressor,
    losses,
    priors,
    risks,
    samplers,
)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "log_loss"}, "loss"),
        ({"loss": losses.Hinge()}, "loss"),
        ({"loss": losses.Quantile(1.5)}, "quantile"),
        ({"loss": losses.Huber(-1)}, "epsilon"),
        ({"risk": "median"}, "risk"),
        ({"risk": risks.MedianOfMeans}, "risk"),
        ({"risk": risks.MedianOfMeans(n_blocks=0)}, "n_blocks"),
        ({"risk": risks.MedianOfMeans(n_blocks=301)}, "n_blocks=301 is more than the 300 rows"),
        ({"risk": risks.MedianOfMeans(contamination=0.5)}, "contamination"),
        ({"risk": risks.MedianOfMeans(n_partitions=0)}, "n_partitions"),
        ({"risk": risks.TrimmedMean(1)}, "trim"),
        ({"risk": risks.Catoni(0)}, "scale"),
        ({"prior": "flat"}, "prior"),
        ({"prior": priors.GaussianPrior(scale=[1, 2])}, "scale"),
        ({"prior": priors.GaussianPrior(scale=0)}, "scale"),
        ({"prior": priors.LaplacePrior(loc=np.nan)}, "loc"),
        ({"prior": priors.StudentTPrior(df=-1)}, "df"),
        ({"prior_scale": 0}, "prior_scale"),
        ({"prior_scale": 1e-200}, "prior_scale"),
        ({"prior_scale": 1e200}, "prior_scale"),
        ({"gamma": -1}, "gamma"),
        ({"gamma": np.inf}, "gamma"),
        ({"gamma": "best"}, "gamma"),
        ({"gamma": 1e30}, "gamma"),
        ({"gamma": "bound", "anchor_fraction": 0}, "needs a certificate"),
        ({"temperature": np.nan}, "temperature"),
        ({"sampler": "nuts"}, "sampler"),
        ({"sampler": samplers.TemperedSMC(n_moves=0)}, "n_moves"),
        ({"sampler": samplers.TemperedSMC(effort=0)}, "effort"),
        ({"sampler": samplers.Emcee(n_walkers=4)}, "n_walkers"),
        ({"n_draws": 0}, "n_draws"),
        ({"n_draws": 2.5}, "n_draws"),
        ({"n_draws": 10**10}, "n_draws"),
        ({"screen": "yes"}, "screen"),
        ({"fit_intercept": 1}, "fit_intercept"),
        ({"standardize": None}, "standardize"),
        ({"features": "pca"}, "features"),
        ({"features": FunctionTransformer(scale)}, "depends on the other rows"),
        ({"anchor_fraction": 1}, "anchor_fraction"),
        ({"anchor_fraction": 0, "prior": "anchor"}, "anchor_fraction=0"),
        ({"anchor_fraction": 0, "features": StandardScaler()}, "anchor_fraction=0"),
        ({"clip": 0}, "clip"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"verbose": -1}, "verbose"),
        ({"random_state": "seed"}, "seed"),
    ],
)
def test_bad_parameter(settings, message, line):
    with pytest.raises(ValueError, match=message):
        GibbsRegressor(**settings).fit(*line)


@pytest.mark.parametrize("kind", [GibbsRegressor, MoMGibbsClassifier])
def test_bad_data(kind, two_classes):
    X, y = two_classes
    first = np.arange(300) == 0
    for arguments, message in [
        ((np.where(first[:, None], np.nan, X), y), "NaN"),
        ((np.where(first[:, None], np.inf, X), y), "infinity"),
        ((np.where(first[:, None], 1e300, X), y), "beyond"),
        ((X, np.where(first, np.nan, y)), "NaN"),
        ((X * [1, 1e-170, 1], y), "Column 1 of X"),
        ((X[:, 0], y), "2D array"),
        ((X[1:], y), "inconsistent numbers"),
        ((X, np.column_stack([y, y])), "1d array"),
        ((X[:0], y[:0]), "0 (sample|class)"),
        ((X, y, -np.ones(300)), "negative"),
        ((X, y, np.ones(299)), "sample_weight"),
        ((X, y, np.zeros(300)), "zero"),
    ]:
        with pytest.raises(ValueError, match=message):
            kind().fit(*arguments)


def test_bad_labels(two_classes):
    X, y = two_classes
    for labels, settings, message in [
        (np.zeros(300), {}, "1 class"),
        (X[:, 0], {}, "continuous"),
        (["a", None, "b"] * 100, {}, "missing|unknown"),
        (pd.Series(["a", None, "b"] * 100, dtype="string"), {}, "missing|NaN"),
        (y, {"class_weight": {"other": 2}}, "class_weight"),
        (y, {"class_weight": {0: -1}}, "class_weight"),
        (y, {"class_weight": {0: 0, 1: 0}}, "zero"),
        (y, {"class_weight": "balanced", "risk": np.median}, "median cannot take"),
        (y, {"loss": "zero_one", "gamma": 1e20}, "gamma"),
        (y, {"loss": "zero_one", "gamma": "calibrated"}, "calibrated"),
    ]:
        with pytest.raises(ValueError, match=message):
            GibbsClassifier(**settings).fit(X, labels)
    with pytest.raises(ValueError, match=r"did not see: \[7\]"):
        GibbsClassifier().fit(X, y).outlier_scores(X, 7 * y)


@pytest.mark.parametrize("kind", [MoMGibbsRegressor, GibbsClassifier])
def test_before_fit(kind, two_classes):
    X, y = two_classes
    calls = {"predict": [X], "predict_draws": [X], "outlier_scores": [X, y]}
    calls |= {name: [] for name in ("bound", "certificate", "coef_interval", "summary")}
    for name, arguments in {**calls, "log_posterior": [X[0], 0, X, y]}.items():
        with pytest.raises(NotFittedError):
            getattr(kind(), name)(*arguments)


def test_too_many_parameters_are_refused():
    X = sparse.eye_array(4000, 1_000_000, format="csr")
    with pytest.raises(ValueError, match=r"1,000,001 parameters.*TruncatedSVD"):
        GibbsRegressor().fit(X, np.arange(4000))
    with pytest.raises(ValueError, match="at most 200 parameters"):
        GibbsRegressor(sampler="emcee").fit(X[:20, :300], np.arange(20))


def test_a_category_that_the_anchor_lacks(line):
    with pytest.raises(ValueError, match="categories="):
        GibbsRegressor(features=OneHotEncoder()).fit(np.arange(300)[:, None], line[1])


def test_reordered_columns_are_named(line):
    frame = pd.DataFrame(line[0], columns=["a", "b", "c"])
    with pytest.raises(ValueError, match="'c' stands where 'b' did"):
        GibbsRegressor().fit(frame, line[1]).predict(frame[["a", "c", "b"]])


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failed_fit_leaves_the_estimator_as_it_was(failure, line):
    def failing(losses):
        raise failure

    X, y = line
    fresh, fitted = GibbsRegressor(risk=failing), MoMGibbsRegressor().fit(X, y)
    with pytest.raises(failure):
        fresh.fit(X, y)
    assert vars(fresh) == fresh.get_params()
    before = fitted.predict(X)
    with pytest.raises(ValueError, match="n_blocks"):
        fitted.set_params(n_blocks=999).fit(X[:, :2], y)
    np.testing.assert_array_equal(fitted.predict(X), before)


def test_a_refit_forgets_the_attributes_of_the_last_fit(line):
    model = GibbsRegressor(risk="median_of_means").fit(*line)
    assert not hasattr(model.set_params(risk="mean").fit(*line), "n_blocks_")


@pytest.mark.parametrize(
    "model",
    [
        GibbsRegressor(features=StandardScaler(copy=False)),
        GibbsVotingRegressor([make_pipeline(StandardScaler(copy=False), Ridge(copy_X=False))] * 2),
    ],
)
def test_a_step_that_works_in_place_does_not_reach_the_callers_array(model, line):
    X, y = line
    original = X.copy()
    assert model.fit(X, y).score(X, y) > 0.9
    np.testing.assert_array_equal(X, original)


@pytest.mark.parametrize(
    "name", ["y", "sample_weight", "groups", "subgroups", "exposure", "censored"]
)
def test_a_columns_name_is_told_to_be_its_values(name):
    model = GibbsRegressor(loss="weibull" if name == "censored" else "poisson")
    with pytest.raises(ValueError, match=rf"not the name of a column.*{name}=data\['status'\]"):
        model.fit(np.arange(9.0)[:, None], **{"y": np.arange(1.0, 10), name: "status"})

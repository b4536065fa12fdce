import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse
from scipy.stats import median_abs_deviation
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from skpacbayes import (
    GibbsClassifier,
    GibbsRegressor,
    MoMGibbsRegressor,
    certify,
    compare_posteriors,
)
from skpacbayes.metrics import robust_scorer

RNG = np.random.default_rng(0)
X = RNG.normal(size=(240, 3)) * [1, 10, 0.1]
Y = X @ [3, 0.02, 1] + RNG.normal(size=len(X))
PLAIN = GibbsRegressor(n_draws=64)
SEEDED = GibbsRegressor(n_draws=64, random_state=0)


def compare(estimators, X=X, y=Y, **options):
    options = {"cv": 2, "verbose": 0, "random_state": 0, **options}
    return compare_posteriors(estimators, X, y, **options)


def untimed(result):
    return result.to_frame().drop(columns="fit_time")


@pytest.fixture(scope="module")
def result():
    models = {
        "plain": PLAIN,
        "robust": MoMGibbsRegressor(n_draws=64, clip=99.0),
        "<b>ols</b>": LinearRegression(),
        "scaled": make_pipeline(StandardScaler(), LinearRegression()),
    }
    table = pd.DataFrame(X, columns=["<i>", "b", "c"])
    return compare(models, table, corruption=["response", "leverage"], fractions=[0, 0.1])


def test_corruption_reaches_the_training_folds_only(result):
    frame = result.to_frame()
    assert len(frame) == 4 * 2 * 2 * 2
    assert frame.query("estimator == 'robust' or fraction == 0")["score"].max() < 1.2
    assert frame.query("estimator != 'robust' and fraction > 0")["score"].min() > 3
    ours = frame.query("estimator in ['plain', 'robust']")
    assert (ours.groupby("split")["clip"].nunique() == 1).all()
    assert (ours["caveat"].notna() == (ours["fraction"] > 0)).all()
    assert frame.drop(ours.index)["certificate"].isna().all()


def test_all_meet_the_same_rows_and_coefficients_are_in_the_units_of_x(result):
    raw, scaled = (
        [record["coef"] for record in result.records if record["estimator"] == name]
        for name in ("<b>ols</b>", "scaled")
    )
    assert_allclose(raw, scaled)
    moves = {(m["estimator"], m["corruption"]): m for m in result.moved_coefficients(top=1)}
    assert moves["plain", "leverage"]["column"] == "<i>"
    assert moves["plain", "leverage"]["before"] == pytest.approx(3, abs=0.2)
    assert abs(moves["robust", "leverage"]["shift"]) < 0.1 * abs(
        moves["plain", "leverage"]["shift"]
    )
    assert moves["robust", None]["against"] == "plain"


def test_displays_and_pickle(result):
    text, page = str(result), result._repr_html_()
    for words in ("leverage 10%", "±", "none", "baseline", "does not bound", "indicative"):
        assert words in " ".join(text.split())
        assert words in page
    assert "<b>" not in page
    assert "<i>" not in page
    assert "&lt;b&gt;ols" in page
    stored = pickle.dumps(result)
    assert b"._comparison" not in stored
    assert str(pickle.loads(stored)) == text


def test_records_equal_a_loop_by_hand():
    cv = KFold(2)
    search = GridSearchCV(Pipeline([("last", PLAIN)]), {"last": [SEEDED, SEEDED]}, cv=2)
    frame = compare({"bare": SEEDED, "search": search}, cv=cv, delta=0.1).to_frame()
    errors = -cross_val_score(SEEDED, X, Y, cv=cv, scoring="neg_root_mean_squared_error")
    assert_allclose(frame["score"], np.tile(errors, 2))
    for split, (train, test) in enumerate(cv.split(X)):
        clip = 2 * median_abs_deviation(Y[test], scale="normal")
        model = GibbsRegressor(n_draws=64, random_state=0, clip=clip).fit(X[train], Y[train])
        expected = [model.bound(0.1), model.bound(0.05)]
        assert_allclose(frame["certificate"][frame["split"] == split], expected)
    assert SEEDED.clip == "auto"
    assert PLAIN.random_state is None


def test_what_cannot_be_certified_says_why():
    models = {
        "pca": make_pipeline(PCA(), PLAIN),
        "own clip": GridSearchCV(PLAIN, {"clip": [1.0]}, cv=2),
        "squared": PLAIN,
        "absolute": GibbsRegressor(loss="absolute_error", n_draws=64),
    }
    result = compare(models, clip=4.0)
    assert_allclose(result.to_frame()["clip"], [np.nan] * 4 + [4] * 4)
    for words in ("features=", "another clip", "losses differ"):
        assert words in " ".join(str(result).split())


def test_classifiers_with_text_labels_and_chosen_folds(capsys):
    y = np.where(Y > 0, "up", "down")
    models = {"gibbs": GibbsClassifier(), "soft": LogisticRegression(), "hard": RidgeClassifier()}
    result = compare(models, sparse.csr_array(X), y, corruption="flip", fractions=[0], verbose=1)
    assert "6/6" in capsys.readouterr().err
    frame = result.to_frame()
    assert result.score_name == "error rate"
    assert frame["score"].max() < 0.2
    assert frame["robust_score"].isna().tolist() == [False] * 4 + [True] * 2
    assert frame["caveat"].isna().all()
    for cv in (StratifiedKFold(2), KFold(2)):
        assert "no guarantee" in compare(models, y=y, cv=cv).records[0]["caveat"]
    assert compare(models, y=y, cv=KFold(2, shuffle=True)).records[0]["caveat"] is None


def test_the_backend_changes_nothing():
    models, options = {"plain": PLAIN}, {"corruption": "response", "fractions": [0.1]}
    grid, scorer = {"risk": ["mean", "trimmed_mean"]}, robust_scorer("squared_error")
    expected = untimed(compare(models, **options))
    bound = certify(GridSearchCV(SEEDED, grid, scoring=scorer, cv=2).fit(X, Y))
    with joblib.parallel_config(backend="threading"):
        assert_frame_equal(untimed(compare(models, n_jobs=2, **options)), expected)
    with (
        LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert_frame_equal(untimed(compare(models, n_jobs=-1, **options)), expected)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        search = GridSearchCV(SEEDED, grid, scoring=scorer, cv=2, n_jobs=-1).fit(X, Y)
    assert certify(search) == bound


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimators": {}}, "non-empty dict"),
        ({"estimators": {"class": GibbsRegressor}}, "not an estimator object"),
        ({"estimators": {"a": PLAIN, "b": GibbsClassifier()}}, "all regressors"),
        ({"estimators": {"a": GibbsClassifier()}, "y": Y > 0, "clip": 1}, "clip is for"),
        ({"corruption": "flip"}, "corruption must be"),
        ({"fractions": [0.1]}, "needs a corruption"),
        ({"corruption": "response", "fractions": [2]}, "fractions"),
        ({"corruption": []}, "empty"),
        ({"cv": 1}, "cv"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "disjoint"),
        ({"delta": 0}, "delta"),
        ({"clip": -1}, "clip"),
        ({"y": Y[1:]}, "inconsistent"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"estimators": {"plain": PLAIN}, **options})


@pytest.mark.parametrize("kind", ["cells", "units", "response"])
def test_the_test_folds_can_be_corrupted_too(kind):
    models = {"gibbs": PLAIN, "truth": FrozenEstimator(LinearRegression().fit(X, Y))}
    options = {"corruption": kind, "fractions": [0, 0.3]}
    clean, dirty = (compare(models, corrupt_test=flag, **options) for flag in (False, True))
    scores = [each.to_frame().query("estimator == 'truth'")["score"] for each in (clean, dirty)]
    assert_allclose(scores[1][:2], scores[0][2:])
    assert scores[1][2:].min() > 1.5 * scores[0].max()
    assert "not about the clean test folds" in clean.records[-3]["caveat"]
    assert "as the test scores are" in dirty.records[-3]["caveat"]
    assert "corrupted as the training rows are" in str(dirty)
    with pytest.raises(ValueError, match="needs a corruption"):
        compare(models, corrupt_test=True)


def test_a_warning_is_given_once_and_planted_errors_give_none():
    frame = pd.DataFrame(X, columns=list("abc")).assign(id=np.arange(len(X)) % 20)
    dirt = {"corruption": "cells", "fractions": [0, 0.01], "corrupt_test": True}
    models = {"plain": GibbsRegressor(n_draws=64)}
    with pytest.warns(UserWarning, match="In 6 of the fits of 'plain': Column 'id'") as caught:
        compare_posteriors(models, frame, Y, cv=3, verbose=0, random_state=0, **dirt)
    assert len(caught) == 1

"""The repair that `predict` applies is part of what is certified, and sees no certified row."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpacbayes import GibbsRegressor, MoMGibbsClassifier, MoMGibbsRegressor, certify
from skpacbayes._estimators import certified, linear, repair
from skpacbayes._fitting import fit
from skpacbayes.exceptions import ContaminationWarning

QUICK = {"n_draws": 64, "random_state": 0}
N_ANCHOR = 120


def table(rng, n_rows, share=0.03):
    """Return dirty rows, the clean ones, and y."""
    clean = 50 + 5 * rng.normal(size=(n_rows, 1)) + 3 * rng.normal(size=(n_rows, 3))
    accidents = np.where(rng.random(clean.shape) < 0.5, -999, 10 * clean)
    dirty = np.where(rng.random(clean.shape) < share, accidents, clean)
    return dirty, clean, clean @ [1.0, 0.5, -0.5] + rng.normal(size=n_rows)


@pytest.fixture
def terms(monkeypatch):
    fixed, fix = [], fit.fix_terms
    monkeypatch.setattr(
        certified, "split_rows", lambda n, *_: (np.arange(N_ANCHOR), np.arange(N_ANCHOR, n))
    )
    monkeypatch.setattr(fit, "fix_terms", lambda *a, **k: fixed.append(fix(*a, **k)) or fixed[-1])
    return fixed


def is_blind(model, terms, rng):
    (X, _, y), (other, _, z), probes = table(rng, 300), table(rng, 300, 0.2), table(rng, 200)[0]
    other, z, prints = 1.5 * other + 7, 3 * z, []
    other[:N_ANCHOR], z[:N_ANCHOR] = X[:N_ANCHOR], y[:N_ANCHOR]
    for rows, response in [(X, y), (other, z)]:
        model.fit(rows, response > 50 if hasattr(model, "predict_proba") else response)
        found = terms[-1]
        own = [model._matrix(probes), found.anchor.centers, found.stake, found.quantity.clip or 0]
        prints.append([np.ravel(each).tolist() for each in own])
    return prints[0] == prints[1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        MoMGibbsRegressor(**QUICK),
        MoMGibbsClassifier(features="auto", **QUICK),
        GibbsRegressor(repair=True, features=StandardScaler(), **QUICK),
    ],
    ids=["robust", "table", "transformer"],
)
def test_no_certified_row_reaches_the_repair_or_the_anchor(model, terms, rng):
    assert is_blind(model, terms, rng)


@pytest.mark.filterwarnings("ignore")
def test_a_repair_that_sees_every_row_is_caught(terms, rng, monkeypatch):
    learn, everything = repair.TableJudge.for_fit, []

    def recording(rows, **options):
        everything.append(learn(rows, **options))
        return everything[-1]

    monkeypatch.setattr(repair.TableJudge, "for_fit", recording)
    monkeypatch.setattr(repair.TableJudge, "for_predict", lambda *_, **__: everything[-1][0])
    assert not is_blind(MoMGibbsRegressor(**QUICK), terms, rng)


@pytest.mark.filterwarnings("ignore")
def test_the_certified_rows_are_measured_as_predict_reads_them(terms, rng):
    X, _, y = table(rng, 300, 0.08)
    model = MoMGibbsRegressor(predict_with="draw", **QUICK).fit(X, y)
    squares = np.square(y - model.predict(X))[N_ANCHOR:]
    expected = np.minimum(squares, model.clip_**2).mean()
    assert model.certificate(target="predict").empirical == pytest.approx(expected)


@pytest.mark.parametrize(("share", "mass"), [(0.0, 0.9), (0.03, 0.1)])
def test_the_choice_to_repair_is_paid_for(share, mass, rng, monkeypatch):
    X, _, y = table(rng, 300, share)
    paid = MoMGibbsRegressor(**QUICK).fit(X, y)._measurement()
    monkeypatch.setattr(linear, "price_of_choice", lambda repairs: 0.0)
    free = MoMGibbsRegressor(**QUICK).fit(X, y)._measurement()
    for one, other in [(paid, free), (paid.pairs, free.pairs)]:
        np.testing.assert_allclose(one.complexities - other.complexities, -math.log(mass))


@pytest.mark.filterwarnings("ignore")
def test_predictions_and_their_bound_hold_on_dirty_rows(rng):
    (X, _, y), (X_new, _, y_new) = table(rng, 1000), table(rng, 3000)
    model = pickle.loads(pickle.dumps(MoMGibbsRegressor(**QUICK).fit(X, y)))
    errors = np.abs(y_new - model.predict(X_new))
    assert np.sqrt(np.mean(errors**2)) < 1.4
    bound = model.certificate(target="predict", metric="error_quantile", level=0.8).value
    assert np.quantile(errors, 0.8) < bound < 3
    low, high = model.predict_interval(X_new).T
    assert 0.85 < np.mean((low < y_new) & (y_new < high)) < 0.95
    alone = [model.predict(row[None])[0] for row in X_new[:40]]
    np.testing.assert_allclose(alone, model.predict(X_new)[:40])


@pytest.mark.parametrize("kind", [GibbsRegressor, MoMGibbsRegressor])
def test_after_a_clean_fit_predict_is_linear_and_names_an_absurd_cell(kind, rng):
    _, X, y = table(rng, 300)
    frame = pd.DataFrame(X, columns=["age", "height", "waist"])
    model, new = kind(**QUICK).fit(frame, y), frame[:1].assign(age=999.0)
    with pytest.warns(ContaminationWarning, match="'age' holds 1 .* 999 at position 0"):
        found = model.predict(new)
    np.testing.assert_allclose(found, new.to_numpy() @ model.coef_ + model.intercept_)


def test_a_scaler_in_front_of_a_repair_is_refused(rng):
    dirty, clean, y = table(rng, 300)
    model = make_pipeline(StandardScaler(), MoMGibbsRegressor(**QUICK))
    assert certify(model.fit(clean, y)).informative
    with pytest.raises(ValueError, match="Drop the scaler"):
        certify(model.fit(dirty, y))


def test_no_anchor_rows_can_teach_no_repair(rng):
    X, _, y = table(rng, 300)
    with pytest.raises(ValueError, match="anchor_fraction=0"):
        MoMGibbsRegressor(repair=True, anchor_fraction=0).fit(X, y)
    model = MoMGibbsRegressor(anchor_fraction=0, **QUICK).fit(X, y)
    np.testing.assert_allclose(model.coef_, [1.0, 0.5, -0.5], atol=0.1)
    assert not model.find_errors(X).repaired.any()

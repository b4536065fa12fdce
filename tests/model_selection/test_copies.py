import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.preprocessing import PolynomialFeatures

from skpacbayes import GibbsClassifier, GibbsRegressor, GibbsVotingClassifier, certify

pytestmark = pytest.mark.filterwarnings("error")
VOTE = GibbsVotingClassifier([DummyClassifier()], random_state=0)


def is_refused(X, y, model=VOTE, **keywords):
    fitted = clone(model).fit(X, y, **keywords)
    try:
        certify(fitted)
    except ValueError as error:
        return "exact copies" in str(error)
    return False


@pytest.mark.parametrize("model", [GibbsClassifier(n_draws=64), GibbsRegressor(n_draws=64)])
def test_a_bootstrap_sample_is_refused_unless_groups_hold_its_copies(model, rng):
    X, y = rng.normal(size=(300, 3)), rng.integers(2, size=300)
    rows, model = rng.integers(300, size=300), clone(model).set_params(random_state=0)
    assert is_refused(X[rows], y[rows], model)
    assert is_refused(X[rows], y[rows], model, groups=np.arange(300) // 2)
    assert not is_refused(X[rows], y[rows], model, groups=rows)


@pytest.mark.parametrize(
    "form", [np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.csr_array]
)
@pytest.mark.parametrize("draw", ["normal", "poisson"])
def test_an_oversampled_class_of_two_percent_is_refused(form, draw, rng):
    X, y = getattr(rng, draw)(3, size=(1000, 8)), np.arange(1000) < 20
    rows = np.r_[20:1000, rng.integers(20, size=980)]
    assert is_refused(form(X[rows]), y[rows])
    assert not is_refused(form(X), y)


def test_rows_that_differ_only_in_text_are_not_copies(two_classes):
    X, y = (np.repeat(part[:100], 4, axis=0) for part in two_classes)
    assert not is_refused(pd.DataFrame(X, columns=list("abc")).assign(visit=list("wxyz") * 100), y)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(size=(500, 1))[rng.integers(500, size=2000)] ** [1, 2, -1],
        lambda rng: rng.integers(4, size=(2000, 3)),
        lambda rng: rng.random((2000, 20)) < 0.1,
        lambda rng: rng.normal(size=(2000, 2)).round(1),
        lambda rng: rng.normal(size=(2000, 2)) * (rng.random((2000, 1)) < 0.2),
        lambda rng: np.eye(60)[rng.integers(60, size=2000)],
        lambda rng: PolynomialFeatures().fit_transform(rng.integers(-7, 8, size=(2000, 2))),
    ],
)
def test_independent_rows_are_certified_even_where_they_coincide(draw, rng):
    X = draw(rng)
    score = X @ rng.normal(size=X.shape[1])
    assert not is_refused(X, score + rng.normal(0, score.std() / 2, 2000) > score.mean())


@pytest.mark.parametrize("ids", [np.arange(800), np.arange(800.0), [f"r{i}" for i in range(800)]])
def test_an_id_column_neither_hides_copies_nor_makes_them(ids, rng):
    X, y = np.tile(rng.normal(size=(200, 3)), (4, 1)), rng.integers(2, size=200).tolist() * 4
    assert is_refused(pd.DataFrame(X, columns=list("abc")).assign(id=ids), y)
    X = pd.DataFrame(rng.integers(25, size=(800, 2)), columns=["a", "b"])
    assert not is_refused(X.assign(id=ids), y)


@pytest.mark.parametrize("name", ["patient_id", "Subject", "userId", "ID"])
def test_groups_are_suggested_for_a_repeated_id_alone(name):
    visits, y = np.arange(200) // 4, np.arange(200) % 2
    X = pd.DataFrame({"year": visits, "acid": visits, "state": visits.astype(str), "x": y})
    X["x"] += np.linspace(0, 1, 200)
    clone(VOTE).fit(X.assign(**{name: np.arange(200)}), y)
    clone(VOTE).fit(X.assign(**{name: visits}), y, groups=visits)
    with pytest.warns(UserWarning, match=rf"groups=X\['{name}'\]"):
        clone(VOTE).fit(X.assign(**{name: visits}), y)

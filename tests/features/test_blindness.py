"""Whatever replaces the certified rows, only the appended levels and gaps may change."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import trapezoid

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsClassifier, MoMGibbsRegressor
from skpacbayes._estimators import certified, linear, tables
from skpacbayes._fitting import fit
from skpacbayes._models.linear.hypotheses import LinearClass

N_ANCHOR = 60

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def terms(monkeypatch):
    """Make the first rows the anchor's, and collect the terms as the certificate uses them."""
    fixed, fix = [], fit.fix_terms
    monkeypatch.setattr(
        certified, "split_rows", lambda n, *_: (np.arange(N_ANCHOR), np.arange(N_ANCHOR, n))
    )
    monkeypatch.setattr(fit, "fix_terms", lambda *a, **k: fixed.append(fix(*a, **k)) or fixed[-1])
    return fixed


def make_tables(n_other=200):
    """Return two tables that share only their anchor rows. The second has more levels and gaps."""
    rng = np.random.default_rng(0)

    def draw(n, levels, stretch):
        X = pd.DataFrame({"u": stretch * rng.normal(size=n), "town": rng.choice(levels, n)})
        X["v"] = np.where(rng.random(n) < 0.1, np.nan, stretch * rng.lognormal(size=n))
        X["day"] = pd.Timestamp("2020") + pd.to_timedelta(stretch * rng.integers(300, size=n), "D")
        X["note"], X["depth"] = None, np.nan
        return X, np.sin(2 * X["u"]) + (X["town"] == "d") + stretch * 0.2 * rng.normal(size=n)

    (X, y), (Z, z) = draw(200, list("bcdefg"), 1), draw(n_other - N_ANCHOR, list("aagggh"), 9)
    Z.loc[:9, "u"], Z.loc[5:7, "note"], y[:4] = np.nan, "sold twice", 30
    Z.loc[8:12, "depth"] = np.arange(5.0)
    return (X, y), (pd.concat([X[:N_ANCHOR], Z]), pd.concat([y[:N_ANCHOR], z]))


def prints(model, fixed, X):
    """Return all that the anchor rows alone must fix, read without the appended columns."""
    table, anchor = model.features_, fixed.anchor
    known, scaling = ~table.layout().is_appended, anchor.model.scaling
    is_known = np.tile(np.append(known, True), scaling.n_outputs)
    theta = np.zeros((3, len(is_known)))
    theta[:, is_known] = np.random.default_rng(1).normal(size=(3, is_known.sum()))
    # That an appended column leaves the others' density alone is tested with the anchor.
    columns = np.union1d(anchor.unseen[0], np.flatnonzero(~known))
    anchor = replace(anchor, unseen=scaling.positions(columns))
    unseen = anchor.unseen_columns(theta, anchor.model)
    return [
        table.get_feature_names_out()[known].tolist(),
        table.read(X)[:][:, known].tolist(),
        (scaling.x_center[known].tolist(), scaling.x_scale[known].tolist(), scaling.y_scale),
        table.get_feature_names_out()[unseen.columns[known[unseen.columns]]].tolist(),
        (fixed.stake, fixed.quantity.clip, anchor.prior_scale),
        pytest.approx(anchor.log_density(theta, anchor.model) - unseen.log_density(), rel=1e-10),
    ]


def is_blind(model, terms, n_other=200):
    pair, found = make_tables(n_other), []
    for X, y in pair:
        y = np.digitize(y, [0, 1]) if hasattr(model, "predict_proba") else y
        groups = None if n_other == 200 else np.minimum(np.arange(len(y)), 199) // 2
        model.set_params(random_state=0, n_draws=16).fit(X, y, groups=groups)
        found.append(prints(model, terms[-1], pair[1][0]))
    appended = model.features_.get_feature_names_out()[model.features_.layout().is_appended]
    found[0][-1] = found[0][-1].expected
    return found[0] == found[1] and appended.tolist() == [
        "u is missing",
        "town=a",
        "town=h",
        "note=sold twice",
        "depth",
        "depth is given",
    ]


@pytest.mark.parametrize(
    "model",
    [
        GibbsRegressor(features="auto", prior="anchor"),
        MoMGibbsClassifier(features="auto"),
        MoMGibbsRegressor(features="flexible"),
        GibbsClassifier(features="flexible"),
    ],
    ids=str,
)
def test_the_certified_rows_only_append(model, terms):
    assert is_blind(model, terms)


def test_an_appended_level_has_the_anchor_scale_of_its_block(terms):
    model = GibbsRegressor(features="auto", n_draws=16, random_state=0).fit(*make_tables()[1])
    anchor, names = terms[-1].anchor, model.features_.get_feature_names_out().tolist()
    late, known = names.index("town=a"), names.index("town=d")
    units = anchor.model.scaling.units
    assert units[late] == pytest.approx(anchor.prior_scale * units[known])
    # Integrating it out gives the density of an anchor that never had it.
    grid = np.sinh(np.linspace(-9, 9, 2001))
    theta = np.tile(anchor.gaussian.color(np.ones(len(units))), (len(grid), 1))
    theta[:, late] = grid
    without = replace(anchor, unseen=np.append(anchor.unseen, late)[None])
    logs = [
        each.log_density(theta, each.model) - each.unseen_columns(theta, each.model).log_density()
        for each in (anchor, without)
    ]
    assert trapezoid(np.exp(logs[0] - logs[1]), grid) == pytest.approx(1, abs=1e-4)


def test_the_size_of_a_certified_group_stays_unknown(terms):
    assert is_blind(GibbsRegressor(features="flexible"), terms, n_other=3500)


def test_encoders_that_see_one_certified_row_are_caught(terms, monkeypatch):
    def leaking(word, rows, anchor_rows, *others):
        return tables.fit_table(word, rows, np.append(anchor_rows, len(rows) - 1), *others)

    monkeypatch.setattr(linear, "fit_table", leaking)
    assert not is_blind(GibbsRegressor(features="auto"), terms)


def test_a_dictionary_that_sees_one_certified_response_is_caught(terms, monkeypatch):
    def leaking(word, rows, *others):
        return tables.fit_table(word, replace(rows, y=np.roll(rows.y, 1)), *others)

    monkeypatch.setattr(linear, "fit_table", leaking)
    assert not is_blind(GibbsRegressor(features="flexible"), terms)


def test_an_anchor_that_sees_the_appended_columns_is_caught(terms, monkeypatch):
    monkeypatch.setattr(LinearClass, "before_appending", lambda self, rows: (self, rows))
    monkeypatch.setattr(LinearClass, "with_appended", lambda self, anchor: anchor)
    assert not is_blind(MoMGibbsClassifier(features="auto"), terms)

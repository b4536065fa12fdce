"""With groups, the group is the unit of the split, of the anchor and of the intervals."""

import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge

import skpacbayes as sp
from skpacbayes._core.rows import split_rows
from skpacbayes._estimators import certified
from skpacbayes._fitting import fit


def test_the_split_takes_a_count_of_whole_groups_whatever_their_sizes(rng):
    groups = rng.permutation(np.repeat(np.arange(12), np.arange(1, 13) ** 2))
    chosen = []
    for _ in range(600):
        anchor, certified = split_rows(len(groups), 0.25, rng, groups)
        assert sorted([*anchor, *certified]) == list(range(len(groups)))
        assert not set(groups[anchor]) & set(groups[certified])
        assert np.count_nonzero(np.diff(groups[certified])) == 8  # nine runs, one for each group
        chosen.append(np.unique(groups[anchor]))
    assert stats.chisquare(np.bincount(np.ravel(chosen))).pvalue > 0.01


def fit_twice(model, monkeypatch):
    """Yield fits on the same 30 anchor groups, and 90 certified ones of other rows and sizes."""

    def first_groups(n, fraction, rng, groups):
        return np.flatnonzero(groups < 30), np.flatnonzero(groups >= 30)

    monkeypatch.setattr(certified, "split_rows", first_groups)
    for seed, size in [(1, 1), (2, 9)]:
        groups = np.repeat(np.arange(120), [3] * 30 + [size] * 90)
        own, other = np.random.default_rng(0), np.random.default_rng(seed)
        Z = np.vstack([own.normal(size=(90, 3)), size * other.normal(size=(90 * size, 3))])
        y = Z[:, 0] + Z[:, 2]
        model.set_params(random_state=0)
        yield model.fit(Z[:, :2], y > 0 if is_classifier(model) else y, groups=groups)


def anchor_is_blind(model, monkeypatch):
    terms, learn = [], fit.fix_terms
    monkeypatch.setattr(fit, "fix_terms", lambda *a, **k: terms.append(learn(*a, **k)) or terms[-1])
    list(fit_twice(model.set_params(n_draws=16), monkeypatch))
    first = terms[0].anchor
    probes = first.gaussian.color(np.eye(len(first.centers[0])))
    one, other = (
        (t.anchor.log_density(probes, first.model).tolist(), t.stake, t.quantity) for t in terms
    )
    return repr(one) == repr(other)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model",
    [
        sp.GibbsRegressor(gamma=50.0, loss="huber"),
        sp.GibbsRegressor(features="flexible"),
        sp.MoMGibbsRegressor(prior="anchor"),
        sp.MoMGibbsClassifier(gamma="calibrated"),
    ],
    ids=str,
)
def test_the_sizes_of_the_certified_groups_do_not_reach_the_anchor(model, monkeypatch):
    assert anchor_is_blind(model, monkeypatch)


def test_an_anchor_that_counts_all_rows_is_caught(monkeypatch):
    learn, totals = fit.fix_terms, iter([180, 900])
    monkeypatch.setattr(
        fit, "fix_terms", lambda *a, **k: learn(*a, **{**k, "n_units": next(totals)})
    )
    assert not anchor_is_blind(sp.GibbsRegressor(), monkeypatch)


def test_the_sizes_of_the_certified_groups_do_not_reach_a_votes_terms(monkeypatch):
    one, other = (
        (vote.clip_, vote._measurement().stake, vote.predict_draws(np.eye(2)).tolist())
        for vote in fit_twice(sp.GibbsVotingRegressor(n_estimators=1, n_trees=2), monkeypatch)
    )
    assert one == other


def test_groups_of_one_row_change_nothing(line):
    model = sp.GibbsRegressor(n_draws=32, random_state=0)
    alone = model.fit(*line).bound(target="predict")
    assert model.fit(*line, groups=np.arange(300)).bound(target="predict") == pytest.approx(alone)


def test_calibrated_intervals_allow_for_groups(rng):
    groups = np.repeat(np.arange(150), 8)
    X = rng.normal(size=(150, 3))[groups] + 0.3 * rng.normal(size=(1200, 3))
    y = X[:, 0] + rng.normal(size=150)[groups] + 0.5 * rng.normal(size=1200)
    design = np.column_stack([X, np.ones(1200)])
    pulls = np.linalg.pinv(design) * (y - design @ np.linalg.lstsq(design, y, rcond=None)[0])
    cluster_sds = np.linalg.norm(pulls.reshape(4, 150, 8).sum(axis=2), axis=1)[:3]

    def ratios(**labels):
        model = sp.GibbsRegressor(gamma="calibrated", random_state=0).fit(X, y, **labels)
        return model.posterior_.coef.std(axis=0) / cluster_sds

    assert ratios(groups=groups).mean() == pytest.approx(1.05, abs=0.06)
    assert ratios().max() < 0.5


@pytest.mark.parametrize(
    "model",
    [
        sp.GibbsClassifier(n_draws=16, predict_with="draw"),
        sp.GibbsRegressor(n_draws=16),
        sp.GibbsVotingRegressor([Ridge()], predict_with="draw"),
    ],
    ids=str,
)
def test_no_row_and_no_group_label_is_kept(model, line):
    X, y = line
    groups = [f"patient {k // 3}" for k in range(300)]
    model.fit(X, y > 1 if is_classifier(model) else y, groups=groups, subgroups=X[:, 0] > 0)
    stored = pickle.dumps(model)
    assert b"patient" not in stored
    assert sum(value.tobytes() in stored for value in np.append(X, y)) <= 4  # a median may be one

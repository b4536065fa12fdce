"""The blocks of median of means, and the other robust risks' settings."""

import pickle
import warnings
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, InconsistentVersionWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

from skpacbayes import (
    GibbsClassifier,
    GibbsRegressor,
    GibbsVotingRegressor,
    MoMGibbsClassifier,
    MoMGibbsRegressor,
)
from skpacbayes._core import run as core
from skpacbayes._fitting import start
from skpacbayes._fitting.fit import warn_if_degenerate
from skpacbayes.datasets import contaminate
from skpacbayes.exceptions import ContaminationWarning
from skpacbayes.losses import Quantile
from skpacbayes.risks import MedianOfMeans, TrimmedMean

pytestmark = pytest.mark.filterwarnings("error")


ROBUST = pytest.mark.parametrize(
    "risk",
    [MedianOfMeans(n_partitions="auto"), "trimmed_mean", "catoni", "soft_truncation"],
    ids=str,
)


def suspecting(bad):
    """Tell the start of the posterior, but not that of the anchor, which rows are bad."""
    judge = start.judge_responses

    def told(rows, *arguments):
        found, model = judge(rows, *arguments)
        if len(rows) == len(bad):
            found = replace(found, log_odds=bad - 0.5, far=np.zeros_like(bad))
        return found, model

    return mock.patch.object(start, "judge_responses", told)


def assert_like_plain_on_good_rows(risk, X, y, bad):
    with suspecting(bad):
        robust = GibbsRegressor(risk=risk, random_state=0).fit(X, y + 1000 * bad)
    plain = GibbsRegressor(random_state=0).fit(X[~bad], y[~bad])
    ours, theirs = robust.predict_draws(X[~bad]), plain.predict_draws(X[~bad])
    shifts = (ours.mean(axis=0) - theirs.mean(axis=0)) / theirs.std(axis=0)
    assert np.mean(shifts**2) < 0.2
    np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.3)
    assert robust.posterior_.ess > 200


@ROBUST
@pytest.mark.parametrize("share", [0, 0.3])
@pytest.mark.parametrize("kind", ["gaussian", "skewed", "rare levels"])
def test_the_posterior_is_that_of_the_trusted_rows(risk, share, kind, line, rng):
    X, y = line
    if kind == "skewed":
        y = y + rng.lognormal(sigma=1.2, size=300)
    if kind == "rare levels":
        X = np.column_stack([X, np.eye(300)[:, -3:]])
        y = y + X[:, -3:] @ [8, -8, 8]
    assert_like_plain_on_good_rows(risk, X, y, np.arange(300) < 300 * share)


@pytest.mark.parametrize(("n_rows", "n_bad"), [(100, 0), (200, 3)])
def test_many_parameters_for_the_rows(n_rows, n_bad, rng):
    X = rng.normal(size=(n_rows, 70))
    y = X.sum(axis=1) + rng.normal(size=n_rows)
    risk = MedianOfMeans(n_partitions="auto")
    assert_like_plain_on_good_rows(risk, X, y, np.arange(n_rows) < n_bad)


@ROBUST
def test_an_extreme_quantile_keeps_the_rows_that_carry_it(risk):
    above = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 1))
        y = X[:, 0] + rng.normal(size=200)
        model = GibbsRegressor(loss=Quantile(0.99), risk=risk, n_draws=128, random_state=0)
        above.append(ndtr(X[:, 0] - model.fit(X, y).predict(X)).mean())
    assert 0.004 < np.mean(above) < 0.02


@ROBUST
def test_rare_events_keep_their_rate(risk, rng):
    X, y = rng.normal(size=(1000, 3)), np.arange(1000) < 5
    model = GibbsClassifier(risk=risk, random_state=0).fit(X, y)
    assert 4.5 < model.predict_proba(X)[:, 1].sum() < 6.5


def test_blocks_follow_the_contamination(line):
    X, y, _ = contaminate(*line, fraction=0.1, random_state=0)
    assert MoMGibbsRegressor().fit(*line).n_blocks_ == 19
    assert MoMGibbsRegressor().fit(X, y).n_blocks_ == 17
    assert MoMGibbsRegressor(partition="random").fit(X, y).n_blocks_ == 67
    assert MoMGibbsRegressor(contamination=0.2).fit(X, y).n_blocks_ == 141
    assert MoMGibbsRegressor(contamination=0.2, partition="packed").fit(X, y).n_blocks_ == 69
    assert MoMGibbsRegressor(n_blocks=5, partition="packed").fit(X, y).n_blocks_ == 5
    assert MoMGibbsClassifier(n_blocks=7).fit(X, line[1] > 1).n_blocks_ == 7


def test_packed_blocks_outvote_the_suspects_and_as_many_more_as_they_claim():
    suspects = np.arange(6000) < 2500
    risk = MedianOfMeans(9, partition="packed").tune(np.ones(6000), suspects)
    assert risk.tolerance(6000) == 2503
    losses = np.where(np.arange(6000) < [[2503], [2600]], 1e9, 1.0)
    held, broken = risk(losses)
    assert held == pytest.approx(1)
    assert broken > 1e6
    assert risk(losses[0], np.arange(6000) % 3) == pytest.approx(1)
    with pytest.raises(ValueError, match="packed for 6000 rows"):
        risk(losses[:, :50])


def test_the_suspects_are_outvoted_and_not_dropped():
    suspects = np.arange(30) < 10
    risk = MedianOfMeans(3, partition="packed").tune(np.ones(30), suspects)
    losses = np.arange(30.0)
    assert risk(losses) < losses[10:].mean() < risk(np.where(suspects, 99, losses))


def test_the_screen_takes_suspects_that_a_risk_cannot_ignore(line):
    X, y, bad = contaminate(*line, fraction=0.2, random_state=0)
    np.testing.assert_array_equal(GibbsRegressor(risk="catoni").fit(X, y).screened_, bad)
    assert not GibbsRegressor(risk="catoni", screen=False).fit(X, y).screened_.any()
    assert not MoMGibbsRegressor().fit(X, y).screened_.any()


def test_the_order_of_the_rows_does_not_matter(line, rng):
    X, y, _ = contaminate(*line, fraction=0.2, random_state=0)
    order = rng.permutation(300)
    first = MoMGibbsRegressor(random_state=0).fit(X, y)
    second = clone(first).fit(X[order], y[order])
    np.testing.assert_allclose(first.coef_, second.coef_, atol=1e-3)


@pytest.mark.parametrize("kind", [MoMGibbsRegressor, MoMGibbsClassifier])
def test_a_stored_packed_model_gives_the_sampled_density(kind, line, rng):
    X, y = line
    weights = rng.uniform(0.5, 1.5, 300) * (np.arange(300) % 50 > 0)
    y = y + 50 * (np.arange(300) < 30) if kind is MoMGibbsRegressor else (y > 1) ^ (y > 5)
    model = kind(n_blocks=7, partition="packed", random_state=0)
    with mock.patch.object(core, "seal", wraps=core.seal) as seal:
        model = pickle.loads(pickle.dumps(model.fit(X, y, weights)))
    assert any(risk._suspects.any() for risk in model._fit_.density.risks)
    draws = model.posterior_
    sampled = seal.call_args.args[1].log_density(draws._theta)
    assert np.ptp(model.log_posterior(draws.coef, draws.intercept, X, y, weights) - sampled) < 0.01


def test_a_fit_leaves_the_given_risk_untuned(line):
    risk = MedianOfMeans()
    GibbsRegressor(risk=risk).fit(*contaminate(*line, random_state=0)[:2])
    assert vars(risk) == vars(MedianOfMeans())
    with pytest.raises(ValueError, match="partition must be one of"):
        MoMGibbsRegressor(partition="sorted").fit(*line)


def test_a_subclass_keeps_its_own_tuning(line):
    class Fixed(MedianOfMeans):
        def tune(self, losses, outliers):
            return MedianOfMeans(n_blocks=11)

    assert GibbsRegressor(risk=Fixed()).fit(*line).n_blocks_ == 11


def test_a_vote_packs_its_suspects(line):
    X, y, _ = contaminate(*line, fraction=0.2, random_state=0)
    members = [Ridge(), Ridge(alpha=1e4)]
    with mock.patch.object(
        MedianOfMeans, "_blocks", autospec=True, side_effect=MedianOfMeans._blocks
    ) as blocks:
        GibbsVotingRegressor(members, risk="median_of_means", random_state=0).fit(X, y)
    assert blocks.call_args.args[0].partition == "packed"


def test_format_1_has_random_partitions():
    warnings.simplefilter("ignore", InconsistentVersionWarning)
    sample = pickle.loads((Path(__file__).parents[1] / "stored" / "format_1.pickle").read_bytes())
    models = [model for model, *_ in sample["estimators"] if hasattr(model, "n_blocks")]
    assert [clone(model).partition for model in models] == ["random", "random"]
    old = MedianOfMeans()
    del old.partition
    search = pickle.loads(pickle.dumps(GridSearchCV(GibbsRegressor(), {"risk": [old]})))
    assert clone(search).param_grid["risk"][0].get_params()["partition"] == "random"


@pytest.mark.parametrize(
    ("n_draws", "ess", "n_warnings"), [(512, 45, 1), (512, 55, 0), (32, 5, 1), (32, 8, 0)]
)
def test_the_warning_comes_under_fifty_draws_or_a_fifth(n_draws, ess, n_warnings, rng):
    run = SimpleNamespace(
        theta=rng.normal(size=(n_draws, 1)), weight_ess=np.ones(1), log_normaliser=0.0, ess=ess
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warn_if_degenerate(run, [])
    assert [each.category for each in caught] == [ConvergenceWarning] * n_warnings


@pytest.mark.parametrize(
    "model",
    [
        MoMGibbsRegressor(n_blocks=5),
        MoMGibbsRegressor(contamination=0.01),
        GibbsRegressor(risk=TrimmedMean(0.05)),
    ],
)
def test_settings_that_cannot_withstand_the_outliers_warn(model, line):
    with pytest.warns(ContaminationWarning, match="found 30 outliers"):
        model.fit(*contaminate(*line, fraction=0.1, random_state=0)[:2])


def test_catoni_warns_past_its_reach(line):
    model = GibbsRegressor(risk="catoni", screen=False)
    with pytest.warns(ContaminationWarning, match="Catoni"):
        model.fit(*contaminate(*line, fraction=0.4, random_state=0)[:2])


def test_many_partitions_give_a_posterior_that_mixes(rng):
    X = rng.normal(size=(4000, 5))
    y = X[:, 0] + rng.normal(size=4000)
    fits = [MoMGibbsRegressor(n_draws=256, random_state=s).fit(X, y) for s in range(3)]
    draws = np.array([fit.posterior_.coef for fit in fits])
    assert np.all(np.ptp(draws.mean(axis=1), axis=0) < 0.3 * draws[0].std(axis=0))
    np.testing.assert_allclose(draws[0].std(axis=0), 4000**-0.5, rtol=0.3)


@pytest.mark.parametrize("kind", [GibbsClassifier, MoMGibbsClassifier])
def test_the_skewed_posterior_of_separable_classes_is_sampled(kind, line):
    y = line[0][:, 0] > 0
    X = line[0] + np.outer(2 * y - 1, [2, 0, 0])
    fits = [kind(n_draws=512, random_state=seed).fit(X, y) for seed in range(5)]
    assert np.median([fit.posterior_.ess for fit in fits]) > 300

"""Groups and time order, through pipelines, searches and comparisons."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    KFold,
    LeaveOneGroupOut,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metadata_routing import get_routing_for_object

from skpacbayes import GibbsRegressor, GibbsVotingRegressor, certify, compare_posteriors

rng = np.random.default_rng(0)
GROUPS = np.arange(240) // 4
X = rng.normal(size=(240, 2))
Y = X[:, 0] + rng.normal(size=60)[GROUPS]
QUIET = {"verbose": 0, "random_state": 0}


def gibbs():
    return GibbsRegressor(n_draws=32, random_state=0)


def asking():
    with config_context(enable_metadata_routing=True):
        return gibbs().set_fit_request(groups=True)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def search(model, cv=None):
    return GridSearchCV(model, {}, cv=GroupKFold(2) if cv is None else cv)


@pytest.mark.parametrize(
    "wrap",
    [
        search,
        lambda model: search(scaled(model)),
        lambda model: search(TransformedTargetRegressor(model)),
        lambda model: HalvingGridSearchCV(model, {}, cv=GroupKFold(2), min_resources=240),
    ],
)
def test_groups_that_only_the_splitter_saw_are_refused_and_the_remedy_works(wrap):
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        certify(wrap(asking()).fit(X, Y, groups=GROUPS))
    with config_context(enable_metadata_routing=True):
        with pytest.raises(ValueError, match="set_fit_request"):
            certify(wrap(gibbs()).fit(X, Y, groups=GROUPS))
        model = wrap(asking()).fit(X, Y, groups=GROUPS)
    found, alone = certify(model), gibbs().fit(X, Y, groups=GROUPS).certificate()
    assert (found.unit, found.n_certified) == ("groups", alone.n_certified)
    assert found.value == pytest.approx(alone.value, rel=0.05)


def test_groups_routed_to_a_splitter_leave_other_wrappers_working():
    stack = StackingRegressor([("ours", gibbs())], Ridge(), cv=2)
    with config_context(enable_metadata_routing=True):
        assert search(stack).fit(X, Y, groups=GROUPS).best_score_ > 0


def test_the_remedy_without_routing_names_the_keyword():
    model = search(scaled(make_pipeline(gibbs()))).fit(X, Y, groups=GROUPS)
    with pytest.raises(ValueError, match=" pipeline__gibbsregressor__groups="):
        certify(model)
    model.fit(X, Y, groups=GROUPS, pipeline__gibbsregressor__groups=GROUPS)
    assert certify(model).unit == "groups"


def test_a_splitter_that_asks_under_another_name_is_seen():
    with config_context(enable_metadata_routing=True):
        model = search(gibbs(), GroupKFold(2).set_split_request(groups="patient"))
        model.fit(X, Y, patient=GROUPS)
    with pytest.raises(ValueError, match="come in groups"):
        certify(model)


@pytest.mark.filterwarnings("error")
def test_time_order_warns():
    for cv in (TimeSeriesSplit(2), list(TimeSeriesSplit(2).split(X))):
        with pytest.warns(UserWarning, match="time order"):
            certify(search(gibbs(), cv).fit(X, Y))
    for cv in (2, KFold(2), list(KFold(2).split(X)), [(np.arange(200), np.arange(200, 240))]):
        certify(search(gibbs(), cv).fit(X, Y))


def test_a_fold_of_one_group_is_fitted_and_not_certified():
    with config_context(enable_metadata_routing=True), pytest.warns(UserWarning, match="one group"):
        result = cross_validate(
            asking(),
            X,
            Y,
            cv=LeaveOneGroupOut(),
            params={"groups": GROUPS % 2},
            return_estimator=True,
        )
    assert np.isfinite(result["test_score"]).all()
    with pytest.raises(ValueError, match="one group"):
        certify(result["estimator"][0])


def test_a_comparison_gives_the_groups_to_folds_fits_and_searches():
    models = {"bare": gibbs(), "search": search(scaled(gibbs()))}
    models |= {"ridge": scaled(Ridge()), "searched ridge": search(Ridge())}
    result = compare_posteriors(models, X, Y, groups=[f"p{g}" for g in GROUPS], cv=2, **QUIET)
    first = {record["estimator"]: record for record in result.records}
    assert (first["bare"]["refusal"], first["bare"]["caveat"]) == (None, None)
    assert first["search"]["certificate"] == pytest.approx(first["bare"]["certificate"], rel=0.05)
    assert not get_routing_for_object(models["search"].estimator).consumes("fit", ["groups"])
    assert "in a new group" in " ".join(str(result).split())


def test_a_comparison_checks_folds_against_the_groups():
    models, rows = {"ours": gibbs()}, np.arange(len(Y))
    with pytest.raises(ValueError, match="one group in both"):
        compare_posteriors(models, X, Y, groups=GROUPS, cv=[(rows[::2], rows[1::2])], **QUIET)
    by_size = compare_posteriors(models, X, Y, groups=GROUPS, cv=GroupKFold(2), **QUIET)
    assert "no guarantee" in by_size.records[0]["caveat"]


@pytest.mark.parametrize("member", [Ridge(), search(Ridge())], ids=["deaf", "asking"])
def test_a_vote_takes_routed_groups_whether_or_not_a_member_asks(member):
    with config_context(enable_metadata_routing=True):
        vote = GibbsVotingRegressor([member], random_state=0).fit(X, Y, groups=GROUPS)
    assert vote.certificate().n_certified == 30

"""Ways in which the certified rows can reach a fit unseen. Each is refused, or else stated."""

import logging
import pickle
import sys
from collections import deque
from dataclasses import dataclass
from functools import cache, partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial import KDTree
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.random_projection import GaussianRandomProjection
from sklearn.tree import DecisionTreeClassifier

from skpacbayes import GibbsClassifier, GibbsRegressor, GibbsVotingClassifier, certify

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(120, 3)), RNG.integers(2, size=120)
LEVELS = RNG.choice(list("abc"), size=(120, 1))
TREE = DecisionTreeClassifier(random_state=0).fit(X, Y)


def gibbs(kind=GibbsClassifier, **parameters):
    return kind(n_draws=64, random_state=0, **parameters)


def vote(*members):
    return GibbsVotingClassifier(list(members), random_state=0)


def stated(certificate):
    return "\n".join(certificate.assumptions)


def apply(rows, model):
    return model.predict_proba(rows)


def closing_over(model):
    return lambda rows: model.predict_proba(rows)


class Holder:
    def __init__(self, model):
        self.model = model

    def __call__(self, rows):
        return self.model.predict_proba(rows)


class ReadsAGlobal(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        return TREE.predict_proba(X)


BOX = SimpleNamespace(models={"tree": [TREE]})
TABLE, QUEUE, INDEX = pd.DataFrame({"model": [TREE]}), deque([TREE]), KDTree(X)


@cache
def cached():
    return DecisionTreeClassifier().fit(X, Y)


@dataclass(slots=True)
class Experiment:
    baseline: object = TREE
    model: object = None
    logger: object = logging.getLogger(__name__)

    def squash(self, rows):
        self.logger.debug("squashing")
        return np.tanh(rows)

    def stack(self, rows):
        return self.scores(rows)

    def scores(self, rows):
        return self.baseline.predict_proba(rows)

    def look_up(self, rows, name="baseline"):
        return getattr(self, name).predict_proba(rows)


class Forwards:
    def __getattribute__(self, name):
        return getattr(TREE, name) if name == "predict_proba" else super().__getattribute__(name)


HIDING_STEPS = {
    "wrapper": pre.FunctionTransformer(closing_over(Forwards())),
    "deque": pre.FunctionTransformer(lambda rows: apply(rows, QUEUE[0])),
    "inner": pre.FunctionTransformer(lambda rows: (lambda: apply(rows, TREE))()),
    "builtin": pre.FunctionTransformer(lambda rows, get={0: TREE}.get: apply(rows, get(0))),
    "neighbours": pre.FunctionTransformer(lambda rows: Y[INDEX.query(rows)[1], None]),
    "attribute": pre.FunctionTransformer(Experiment().stack),
    "getattr": pre.FunctionTransformer(Experiment().look_up),
    "method": pre.FunctionTransformer(TREE.predict_proba),
    "partial": pre.FunctionTransformer(partial(apply, model=TREE)),
    "closure": pre.FunctionTransformer(closing_over(TREE)),
    "global": pre.FunctionTransformer(lambda rows: TREE.predict_proba(rows)),
    "default": pre.FunctionTransformer(lambda rows, model=TREE: model.predict_proba(rows)),
    "container": pre.FunctionTransformer(lambda rows: apply(rows, BOX.models["tree"][0])),
    "callable": pre.FunctionTransformer(Holder(TREE)),
    "kw_args": pre.FunctionTransformer(lambda rows, f: f(rows), kw_args={"f": TREE.predict_proba}),
    "frozen": pre.FunctionTransformer(apply, kw_args={"model": FrozenEstimator(TREE)}),
    "class": ReadsAGlobal(),
}


@pytest.mark.parametrize("step", HIDING_STEPS.values(), ids=HIDING_STEPS)
def test_a_fitted_model_is_found_in_any_step(step):
    for model in (gibbs(features=step), vote(make_pipeline(step, GaussianNB()))):
        with pytest.raises(ValueError, match=r"fitted beforehand.*unfitted model"):
            certify(model.fit(X, Y))
        assert "fitted beforehand" in stated(model.certificate())
    with pytest.raises(ValueError, match="features="):
        certify(make_pipeline(step, gibbs()).fit(X, Y))


@pytest.mark.parametrize(
    "member",
    [
        vote(FrozenEstimator(TREE)),
        VotingClassifier([("tree", FrozenEstimator(TREE))]),
        GridSearchCV(Pipeline([("last", GaussianNB())]), [{"last": [FrozenEstimator(TREE)]}], cv=2),
    ],
)
def test_a_frozen_model_is_found_in_any_member(member):
    model = vote(GaussianNB(), member).fit(X, Y)
    with pytest.raises(ValueError, match=r"FrozenEstimator in 'estimators\[1\]"):
        certify(model)
    assert "FrozenEstimator" in stated(model.certificate())


@pytest.mark.parametrize("model", [lambda: TABLE.iloc[0, 0], cached], ids=["frame", "cache"])
def test_a_model_that_cannot_be_seen_is_covered_by_an_assumption(model):
    step = pre.FunctionTransformer(lambda rows: apply(rows, model()))
    for fitted in (gibbs(features=step), make_pipeline(step, gibbs())):
        assert "as was every model, table and number" in stated(certify(fitted.fit(X, Y)))
    members = vote(make_pipeline(step, GaussianNB())).fit(X, Y)
    assert "saw none of the certified rows" in stated(certify(members))


def test_a_vectorizers_function_is_a_stated_assumption():
    model = make_pipeline(HashingVectorizer(n_features=4, analyzer=lambda text: [text]), gibbs())
    assert "as was every model" in stated(certify(model.fit(LEVELS[:, 0].tolist(), Y)))


def test_a_pipeline_uses_a_fitted_parameter_as_it_is():
    step = pre.FunctionTransformer(apply, kw_args={"model": TREE})
    with pytest.raises(ValueError, match="fitted beforehand"):
        certify(make_pipeline(step, gibbs()).fit(X, Y))


def test_a_fit_remembers_a_model_that_its_step_no_longer_holds():
    held = [TREE]
    step = pre.FunctionTransformer(lambda rows: apply(rows, held[0]))
    models = [vote(make_pipeline(step, GaussianNB())).fit(X, Y), gibbs(features=step).fit(X, Y)]
    held.clear()
    for model in models:
        with pytest.raises(ValueError, match="fitted beforehand"):
            certify(model)


@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize("step", ["passthrough", "method", "partial", "frozen", "class"])
def test_a_stored_vote_needs_no_clone_of_its_members(step, is_recorded):
    member = make_pipeline(HIDING_STEPS.get(step, step), GaussianNB())
    model = vote(member, FrozenEstimator(TREE), TREE).fit(X, Y)
    stored = pickle.loads(pickle.dumps(model))
    del stored.estimators_[0][-1].priors  # as if a later release had added this parameter
    if not is_recorded:
        stored._borrowed_ = None
    assert stored.certificate() == model.certificate()
    assert stated(stored.certificate()).count("beforehand") == 1 + (step != "passthrough")


def test_a_model_imported_inside_the_function_is_found(monkeypatch):
    def scores(rows):
        from shelf import kept

        return apply(rows, kept)

    monkeypatch.setitem(sys.modules, "shelf", ModuleType("shelf"))
    sys.modules["shelf"].kept = TREE
    with pytest.raises(ValueError, match="fitted beforehand"):
        certify(gibbs(features=pre.FunctionTransformer(scores)).fit(X, Y))


def test_models_that_a_method_does_not_use_are_no_obstacle():
    own = Experiment()
    for function in (own.squash, lambda rows: own.squash(rows)):
        step = pre.FunctionTransformer(function)
        for own.model in (make_pipeline(step, gibbs()), gibbs(features=step)):
            assert "beforehand" not in stated(certify(own.model.fit(X, Y)))


def test_a_fitted_template_is_fitted_again_and_so_accepted():
    search = GridSearchCV(Pipeline([("last", GaussianNB())]), {"last": [TREE]}, cv=2)
    certificate = certify(vote(TREE, search, gibbs()).fit(X, Y))
    assert "beforehand" not in stated(certificate)
    assert certificate.value > 0.5


def test_a_function_in_features_is_a_stated_assumption():
    model = gibbs(features=make_pipeline(pre.FunctionTransformer(np.tanh))).fit(X, Y)
    assert "acts row by row, and was fixed" in stated(model.certificate())
    assert certify(model) == model.certificate()
    assert "averages over the seed" in stated(model.certificate())


@pytest.mark.parametrize(
    "steps",
    [
        [pre.OrdinalEncoder()],
        [pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)],
        [pre.OneHotEncoder(), GaussianRandomProjection(2)],
        [
            pre.OneHotEncoder(),
            pre.FunctionTransformer(lambda x: x @ np.arange(x.shape[1])[:, None]),
        ],
    ],
)
def test_codes_from_learned_categories_are_refused(steps):
    with pytest.raises(ValueError, match=r"categories.*features="):
        certify(make_pipeline(*steps, gibbs()).fit(LEVELS, Y))
    assert certify(gibbs(features=make_pipeline(*steps)).fit(LEVELS, Y)).value > 0.5


@pytest.mark.parametrize(
    ("step", "rows", "assumed"),
    [
        (pre.OneHotEncoder(categories=[list("abc")], drop="first"), LEVELS, None),
        (pre.OneHotEncoder(drop="first"), LEVELS, "drops was known"),
        (pre.OneHotEncoder(handle_unknown="ignore"), LEVELS, None),
        (CountVectorizer(vocabulary=["aa", "bb"]), [2 * c for c in LEVELS[:, 0]], None),
        (DictVectorizer(), [{"level": str(c)} for c in LEVELS[:, 0]], None),
        (SimpleImputer(strategy="constant"), np.where(X > 1, np.nan, X), "found empty"),
    ],
)
def test_steps_that_learn_a_list_at_most(step, rows, assumed):
    model = make_pipeline(step, gibbs()).fit(rows, Y)
    certificate = certify(model)
    assert certificate.value == model[-1].bound()
    about = [line for line in certificate.assumptions if type(step).__name__ in line]
    assert [assumed in line for line in about] == ([True] if assumed else [])


def test_learned_categories_may_reach_only_our_own_models():
    codes = pre.FunctionTransformer(lambda x: x.argmax(axis=1)[:, None])
    encoder = pre.OneHotEncoder(sparse_output=False)
    for model in (gibbs(features=codes), vote(make_pipeline(codes, GaussianNB()))):
        with pytest.raises(ValueError, match="List the categories"):
            certify(make_pipeline(encoder, model).fit(LEVELS, Y))
    forests = GibbsVotingClassifier(n_trees=2, random_state=0)
    assert certify(make_pipeline(encoder, forests).fit(LEVELS, Y)).value == forests.bound()


def test_a_learned_vocabulary_is_refused():
    with pytest.raises(ValueError, match="vocabulary"):
        certify(make_pipeline(CountVectorizer(), gibbs()).fit([2 * c for c in LEVELS[:, 0]], Y))


class Selects:
    def fit(self, X, y):
        return super().fit(X[:, :1], y)


@pytest.mark.parametrize("parent", [GibbsClassifier, GibbsRegressor, GibbsVotingClassifier])
def test_a_subclass_is_certified_only_with_its_parents_fit(parent):
    size = {"n_trees": 2} if parent is GibbsVotingClassifier else {"n_draws": 64}

    def fitted(*bases, **methods):
        return type("Mine", bases, methods)(random_state=0, **size).fit(X, Y)

    assert certify(fitted(parent)) == parent(random_state=0, **size).fit(X, Y).certificate()
    private = fitted(parent, _fit=lambda *data, **labels: parent._fit(*data, **labels))
    for model in (fitted(Selects, parent), private):
        for issue in (partial(certify, model), model.certificate, model.bound):
            with pytest.raises(ValueError, match=r"overrides _?fit.*features="):
                issue()


def test_an_overridden_predict_loses_only_the_bound_on_predict():
    class Contrary(GibbsClassifier):
        def predict(self, X):
            return 1 - super().predict(X)

    model = gibbs(Contrary).fit(X, Y)
    assert model.bound() == gibbs().fit(X, Y).bound()
    with pytest.raises(ValueError, match=r"overrides predict.*holdout_bound"):
        model.bound(target="predict")


HOLED = np.where(X > 1, np.nan, X)
NAMED = pd.DataFrame(HOLED, columns=list("abc"))
FILL = pre.FunctionTransformer(lambda d: d.fillna(d.mean()))
FILL_SERIES = pre.FunctionTransformer(lambda d: d.fillna(d.mean()).to_frame())


@pytest.mark.parametrize(
    ("step", "rows"),
    [
        (FILL, NAMED),
        (FILL, pd.DataFrame(HOLED)),
        (make_column_transformer((FILL, ["a", "b"])), NAMED),
        (make_column_transformer((FILL_SERIES, "a")), NAMED),
        (
            pre.FunctionTransformer(lambda d: d.fill_null(strategy="mean")),
            pl.DataFrame(HOLED, nan_to_null=True),
        ),
    ],
)
def test_filling_gaps_from_the_batch_is_caught(step, rows):
    with pytest.raises(ValueError, match="other rows"):
        certify(make_pipeline(step, gibbs()).fit(rows, Y))
    with pytest.raises(ValueError, match="other rows"):
        certify(vote(make_pipeline(step, GaussianNB())).fit(rows, Y))
    with pytest.raises(ValueError, match="other rows"):
        gibbs(features=step).fit(rows, Y)


def test_a_probe_that_could_not_run_says_so():
    step = pre.FunctionTransformer(lambda d: d["word"].str.len().to_frame())
    table = pd.DataFrame({"word": ["a", "bb", "ccc"] * 40})
    for model in (make_pipeline(step, gibbs()), gibbs(features=step)):
        assert "could not be run" in stated(certify(model.fit(table, Y)))

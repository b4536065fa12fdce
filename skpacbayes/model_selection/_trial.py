"""One fit of a comparison: one estimator, on one split, under one corruption."""

import math
import time
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skpacbayes._certificates.record import Certificate
from skpacbayes._core.rows import Rows
from skpacbayes._estimators.certified import CertifiedEstimator
from skpacbayes._estimators.features import seeded_clone
from skpacbayes._estimators.parameters import check_regression_loss, is_ordinal
from skpacbayes._estimators.parts import parameters, walk
from skpacbayes._families.family import family_of
from skpacbayes._families.likelihood import Likelihood
from skpacbayes._features.frames import take_rows
from skpacbayes._quantities.capped_deviance import auto_clip
from skpacbayes._quantities.capped_loss import capped_loss
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.datasets import contaminate
from skpacbayes.losses import AbsoluteError, Binomial, Ordinal, SquaredError
from skpacbayes.model_selection._certify import certify
from skpacbayes.model_selection._scores import Question, Scoring, regression_losses
from skpacbayes.model_selection._steps import scaler_slopes
from skpacbayes.model_selection._unwrap import is_identity, ours_in, unwrap


@dataclass(frozen=True)
class Split:
    """What every estimator shares on one split. `groups` are those of the training rows."""

    train: Array
    test: Array
    groups: Array | None
    clip: float | str
    corruption_seed: int
    estimator_seed: int
    corrupts_test: bool = False


def run_trial(
    template: Any,
    X: Any,
    y: Array,
    side: dict[str, Array],
    split: Split,
    kind: str | None,
    fraction: float,
    question: Question,
    scoring: Scoring,
) -> dict[str, Any]:
    """Fit a clone on the training fold, and return the measured part of its record."""
    train, test = ({k: v[rows] for k, v in side.items()} for rows in (split.train, split.test))
    model, clips = _prepared(template, split, y[split.test], test, scoring.order)
    X_train, y_train, X_test, y_test = _folds(X, y, split, kind, fraction)
    if kind and any(get_tags(part).target_tags.positive_only for part in ours_in(template)):
        is_share = any(isinstance(loss, Binomial) for loss in regression_losses([template]))
        y_train = y_train.clip(y[split.train].min(), 1 if is_share else None)
    if kind and scoring.likelihood is not None and not isinstance(scoring.likelihood, SquaredError):
        y_test = np.maximum(y_test, y[split.test].min())
    start = time.perf_counter()
    if "exposure" in side:
        _fit_totals(model, X_train, y_train, train["exposure"], groups=split.groups)
    else:  # a baseline gets the recorded values, as if none were censored
        _request(ours := ours_in(model), *side)
        fit_with(model, X_train, y_train, groups=split.groups, **(train if ours else {}))
    fit_time = time.perf_counter() - start
    score, robust_score = scoring(model, X_test, y_test, test)
    return {
        "score": score,
        "robust_score": robust_score,
        "metric_score": question.measure(model, X_test, y_test, test, scoring.order),
        **_certified(model, question, split, clips),
        "fit_time": fit_time,
        "coef": _coefficients(model),
    }


def _folds(X: Any, y: Array, split: Split, kind: str | None, fraction: float) -> tuple[Any, ...]:
    """Return X and y of the training fold, and of the test fold."""
    test = take_rows(X, split.test), y[split.test]
    # Corrupted together, both folds get the wrong unit in the same column.
    rows = np.concatenate([split.train, split.test]) if split.corrupts_test else split.train
    X, y, n_train = take_rows(X, rows), y[rows], len(split.train)
    if kind is not None:
        X, y, _ = contaminate(
            X, y, kind=kind, fraction=fraction, random_state=split.corruption_seed
        )
    if not split.corrupts_test:
        return X, y, *test
    is_train = np.arange(len(rows)) < n_train
    return take_rows(X, is_train), y[is_train], take_rows(X, ~is_train), y[~is_train]


def fit_with(model: Any, X: Any, y: Any, *, groups: Any, **others: Any) -> Any:
    """Fit any estimator, giving `groups` to ours within it, and to other parts that ask."""
    given = {"groups": groups, **others}
    given = {name: value for name, value in given.items() if value is not None}
    if not given or isinstance(model, CertifiedEstimator):
        return model.fit(X, y, **given)
    with config_context(enable_metadata_routing=True):
        for part in ours_in(model) if groups is not None else ():
            part.set_fit_request(groups=True)
        if not get_routing_for_object(model).consumes("fit", ["groups"]):
            given.pop("groups", None)
        return model.fit(X, y, **given)


def _fit_totals(model: Any, X: Any, y: Any, exposure: Any, *, groups: Any) -> Any:
    """Fit any regressor so that it predicts rates. A baseline is given rates, with weights."""
    ours = ours_in(model)
    name, takers = ("exposure", ours) if ours else ("sample_weight", _weighable(model))
    if not takers:
        raise ValueError(
            f"{type(model).__name__} cannot be compared with exposure, because it takes no {name}."
        )
    _request(takers, name)
    if ours:
        return fit_with(model, X, y, groups=groups, exposure=exposure)
    return fit_with(model, X, y / exposure, groups=groups, sample_weight=exposure)


def _request(parts: list[Any], *names: str) -> None:
    """Have each part ask for these inputs, in its fit and in its score."""
    with config_context(enable_metadata_routing=True):
        for part, name in product(parts, names):
            if not has_fit_parameter(part, name):
                raise ValueError(
                    f"{type(part).__name__} cannot be compared with {name}, because it takes no "
                    f"{name}."
                )
            part.set_fit_request(**{name: True})
            if hasattr(part, "set_score_request"):
                part.set_score_request(**{name: True})


def _weighable(model: Any) -> list[Any]:
    """Return the parts whose fit takes weights, or none unless a regressor is among them."""
    parts = [part for _, part in walk(model, parameters) if isinstance(part, BaseEstimator)]
    parts = [part for part in parts if has_fit_parameter(part, "sample_weight")]
    return parts if any(map(is_regressor, parts)) else []


def _prepared(
    template: Any, split: Split, y_test: Array, side: dict[str, Array], order: list[Any]
) -> tuple[Any, list[float]]:
    """Return a clone with a seed wherever there was none, and the shared clips that it got."""
    model, clips = seeded_clone(template, np.random.default_rng(split.estimator_seed)), []
    for part in ours_in(model):
        settings = part.get_params(deep=False)
        if is_ordinal(settings.get("loss")):  # a fold of y is an array, which has no order
            part.set_params(loss=Ordinal(order))
        if "clip" in settings:
            clips.append(_shared_clip(settings["loss"], split.clip, y_test, side))
            part.set_params(clip=clips[-1])
    return model, clips


def _shared_clip(loss: Any, clip: float | str, y_test: Array, side: dict[str, Array]) -> float:
    """The test fold holds no certified row. Under a link, the clip is not in the units of y."""
    if not isinstance(clip, str):
        return clip
    family = family_of(check_regression_loss(loss)._given(side))
    family.check(rows := Rows.of(np.empty((len(y_test), 0)), y_test, None, family))
    if traits(family.plugin).log_link:
        return auto_clip(replace(rows, side=family.read_side(side, len(rows))))
    if isinstance(family, Likelihood):
        return family.auto_clip(rows)
    return capped_loss(AbsoluteError(), None, y_test).clip


def _certified(model: Any, question: Question, split: Split, clips: list[float]) -> dict[str, Any]:
    missing = {"certificate": math.nan, "kl": math.nan, "clip": math.nan, "certified_loss": None}
    if not ours_in(model):
        return {**missing, "refusal": "It is a baseline from outside skpacbayes."}
    try:
        certificate = certify(model, **vars(question))
    except ValueError as error:
        return {**missing, "refusal": str(error)}
    if reason := _why_not_comparable(certificate, split, clips):
        return {**missing, "refusal": reason}
    return {
        "certificate": certificate.value,
        "kl": certificate.kl,
        "clip": math.nan if certificate.clip is None else certificate.clip,
        "certified_loss": certificate.loss,
        "refusal": None,
    }


def _why_not_comparable(certificate: Certificate, split: Split, clips: list[float]) -> str | None:
    if certificate.transform is not None:
        return (
            f"Its bound is on the scale of {certificate.transform}(y). To compare on that scale, "
            "transform y for all the estimators."
        )
    if split.groups is not None and certificate.unit != "groups":
        return "The groups did not reach its fit."
    if certificate.clip is not None and certificate.clip not in clips:
        return "Its search chose another clip than the shared one."
    return None


def _coefficients(model: Any) -> Array | None:
    """Return the slopes on X's own columns, (n_outputs, n_columns), if it is linear in them."""
    chain = unwrap(model)
    final = chain.estimator
    if not isinstance(getattr(final, "coef_", None), np.ndarray):
        return None
    if chain.targets or getattr(final, "features_", None) is not None:
        return None
    coef = np.atleast_2d(final.coef_)
    for _, step in chain.steps:
        slopes = 1.0 if is_identity(step) else scaler_slopes(step)
        if slopes is None:
            return None
        coef = coef * slopes
    return coef

"""From nested pipelines, searches and wrappers to the final estimator and all that surrounds it.

A FixedThresholdClassifier says `pos_label` at or above its threshold. A certificate counts a tie as
an error for both classes, so it does not matter to which of them the tie goes.
"""

import copy
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from scipy.special import expit, logit
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from skpacbayes._estimators.certified import CertifiedEstimator
from skpacbayes._estimators.classifier import LinearClassifier
from skpacbayes._estimators.parts import parameters, walk

# The halving searches are known by name: importing them would enable them for the user as well.
_HALVING_SEARCHES = ("HalvingGridSearchCV", "HalvingRandomSearchCV")
_REFUSAL = "Cannot certify this FixedThresholdClassifier"
TUNED_REMEDY = (
    "It picks its threshold from scores that depend on the certified rows. List the thresholds in "
    "advance, and let a search pick one: GridSearchCV(FixedThresholdClassifier(model), "
    "{'threshold': [0.1, 0.2, 0.3]}, scoring=...). certify then pays for the list."
)


@dataclass(frozen=True)
class Chain:
    """Rows pass through the named `steps` to `estimator`, the best of `n_candidates`.

    `splitters` holds the `cv` of each search, and `targets` the transformers that y passes through,
    in order. `cutter` is the FixedThresholdClassifier that has the last word, which is the
    outermost. `steps_inside_prefit` counts the last steps that belong to a model which was fitted
    before it was wrapped; it is None if there is no such model.
    """

    steps: tuple[tuple[str, Any], ...]
    estimator: Any
    n_candidates: int = 1
    splitters: tuple[Any, ...] = ()
    targets: tuple[Any, ...] = ()
    cutter: Any = None
    steps_inside_prefit: int | None = None

    @property
    def has_steps(self) -> bool:
        return not all(is_identity(step) for _, step in self.steps)

    def transform(self, X: Any) -> Any:
        """Return raw rows as the estimator takes them."""
        if self.has_steps:
            X = copy.deepcopy(X)  # a step with copy=False writes to its input
            for _, step in self.steps:
                X = step.transform(X) if hasattr(step, "transform") else X
        return X


def is_identity(step: Any) -> bool:
    if type(step) is FunctionTransformer:
        return step.func is None
    return step is None or (isinstance(step, str) and step == "passthrough")


def ours_in(model: Any) -> list[CertifiedEstimator]:
    return [part for _, part in walk(model, parameters) if isinstance(part, CertifiedEstimator)]


def unwrap(fitted: Any) -> Chain:
    """Open the wrappers that are known, by exact type, down to the first object that is not."""
    kind = type(fitted)
    if kind is Pipeline:
        inner = unwrap(fitted.steps[-1][1])
        return replace(inner, steps=(*fitted.steps[:-1], *inner.steps))
    if kind is TransformedTargetRegressor:
        check_is_fitted(fitted)
        inner, own = unwrap(fitted.regressor_), fitted.transformer_
        is_idle = is_identity(own) and own.inverse_func is None
        return inner if is_idle else replace(inner, targets=(own, *inner.targets))
    if kind is FixedThresholdClassifier:
        return _unwrap_cutter(fitted)
    is_halving = kind.__name__ in _HALVING_SEARCHES and kind.__module__.startswith("sklearn.")
    if not is_halving and kind not in (GridSearchCV, RandomizedSearchCV):
        return Chain((), fitted)
    check_is_fitted(fitted)
    if not hasattr(fitted, "best_estimator_"):
        raise ValueError(f"This {kind.__name__} kept no fitted model. Run it with refit=True.")
    # The count is of all that could have won, not of those that survived a round.
    count = fitted.n_candidates_[0] if is_halving else len(fitted.cv_results_["params"])
    if is_halving and fitted.resource != "n_samples":
        count *= fitted.n_iterations_
    # Each outer candidate shares its part of δ among its own, so only the winner's count matters.
    inner = unwrap(fitted.best_estimator_)
    return replace(
        inner, n_candidates=int(count) * inner.n_candidates, splitters=(fitted.cv, *inner.splitters)
    )


def _unwrap_cutter(cutter: Any) -> Chain:
    # Without a fit of its own, it predicts with the estimator that it was given.
    model = getattr(cutter, "estimator_", cutter.estimator)
    is_frozen = type(model) is FrozenEstimator
    inner = unwrap(model.estimator if is_frozen else model)
    if inner.steps_inside_prefit is None and (is_frozen or not hasattr(cutter, "estimator_")):
        inner = replace(inner, steps_inside_prefit=len(inner.steps))
    return replace(inner, cutter=cutter)


def second_class_threshold(chain: Chain) -> float:
    """Return the probability of the class with code 1 at which the wrapper's `predict` changes."""
    cutter, estimator = chain.cutter, chain.estimator
    _check_steps_saw_the_same_rows(chain)
    classes = estimator.classes_.tolist() if hasattr(estimator, "classes_") else []
    if len(classes) != 2:
        raise ValueError(f"{_REFUSAL}: it needs two classes, and its model has {len(classes)}.")
    if cutter.pos_label is not None and cutter.pos_label not in classes:
        raise ValueError(f"{_REFUSAL}: pos_label={cutter.pos_label!r} is not one of {classes}.")
    positive = classes[1] if cutter.pos_label is None else cutter.pos_label
    is_second = positive == estimator._coded_classes[1]
    on_scores = cutter.response_method == "decision_function"
    given = cutter.threshold
    if isinstance(given, str) and given == "auto":
        given = 0.0 if on_scores else 0.5
    if not isinstance(given, Real):
        raise ValueError(f"{_REFUSAL}: threshold must be 'auto' or a number; got {given!r}.")
    cut = float(given)
    if on_scores:
        threshold = _from_score(estimator, cut if is_second else -cut)
    else:
        threshold = cut if is_second else 1 - cut
    if not 0 < threshold < 1:
        raise ValueError(
            f"{_REFUSAL}: threshold={cut!r} must stand for a probability strictly between 0 and 1. "
            "At or beyond those ends, the rule need not depend on the model."
        )
    return threshold


def _from_score(estimator: Any, score: float) -> float:
    """`decision_function` is the log odds less those of the estimator's own threshold."""
    method = getattr(estimator, "decision_function", None)
    if getattr(method, "__func__", None) is not LinearClassifier.decision_function:
        raise ValueError(
            f"{_REFUSAL}: {type(estimator).__name__} has no decision_function that its certificate "
            "covers. Use response_method='predict_proba'."
        )
    own = estimator._fit_.threshold
    if score == 0:
        return own
    if estimator._fit_.draw is not None and not estimator._is_soft:
        raise ValueError(
            f"{_REFUSAL}: one draw under the hinge or 0-1 loss is certified only at a score of 0. "
            "Use threshold=0, or fit with loss='log_loss'."
        )
    return float(expit(logit(own) + score))


def _check_steps_saw_the_same_rows(chain: Chain) -> None:
    if chain.steps_inside_prefit is None:
        return
    for name, step in chain.steps[: len(chain.steps) - chain.steps_inside_prefit]:
        if not is_identity(step):
            raise ValueError(
                f"{_REFUSAL}: its model was fitted beforehand, on rows that may not have passed "
                f"through step {name!r}. Wrap the whole fitted pipeline, or fit them together."
            )

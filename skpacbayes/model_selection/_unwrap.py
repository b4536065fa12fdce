"""From nested pipelines, searches and wrappers to the final estimator and all that surrounds it."""

import copy
from dataclasses import dataclass, replace
from typing import Any

from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from skpacbayes._estimators.certified import CertifiedEstimator
from skpacbayes._estimators.parts import parameters, walk

# The halving searches are known by name: importing them would enable them for the user as well.
_HALVING_SEARCHES = ("HalvingGridSearchCV", "HalvingRandomSearchCV")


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

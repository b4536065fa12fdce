"""From nested pipelines and searches to the steps, the final estimator and the candidates."""

from dataclasses import dataclass, replace
from typing import Any

from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

# The halving searches are known by name: importing them would enable them for the user as well.
_HALVING_SEARCHES = ("HalvingGridSearchCV", "HalvingRandomSearchCV")


@dataclass(frozen=True)
class Chain:
    """Rows pass through the named `steps` to `estimator`, the best of `n_candidates`.

    `splitters` holds the `cv` of each search.
    """

    steps: tuple[tuple[str, Any], ...]
    estimator: Any
    n_candidates: int
    splitters: tuple[Any, ...] = ()


def unwrap(fitted: Any) -> Chain:
    """Open pipelines and searches, by exact type, down to the first object that is neither."""
    kind = type(fitted)
    if kind is Pipeline:
        inner = unwrap(fitted.steps[-1][1])
        return replace(inner, steps=(*fitted.steps[:-1], *inner.steps))
    is_halving = kind.__name__ in _HALVING_SEARCHES and kind.__module__.startswith("sklearn.")
    if not is_halving and kind not in (GridSearchCV, RandomizedSearchCV):
        return Chain((), fitted, 1)
    check_is_fitted(fitted)
    if not hasattr(fitted, "best_estimator_"):
        raise ValueError(f"This {kind.__name__} kept no fit to certify. Run it with refit=True.")
    # The count is of all that could have won, not of those that survived a round.
    count = fitted.n_candidates_[0] if is_halving else len(fitted.cv_results_["params"])
    if is_halving and fitted.resource != "n_samples":
        count *= fitted.n_iterations_
    # Each outer candidate shares its part of δ among its own, so only the winner's count matters.
    inner = unwrap(fitted.best_estimator_)
    return replace(
        inner, n_candidates=int(count) * inner.n_candidates, splitters=(fitted.cv, *inner.splitters)
    )

"""What a search's splitter says about dependence between rows, and how metadata reach a fit."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, is_regressor
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skpacbayes._estimators.certified import CertifiedEstimator
from skpacbayes._estimators.parts import parameters, walk
from skpacbayes._warnings import warn


def check_splitters(fitted: Any, splitters: tuple[Any, ...], *, has_groups: bool) -> None:
    """Refuse groups that only a splitter was told of, and warn of time order."""
    for splitter in splitters:
        if _takes_groups(splitter) and not has_groups:
            raise ValueError(
                f"Cannot certify this search: its {type(splitter).__name__} says that the rows "
                "come in groups, but the estimator was fitted without them, and would count every "
                "row as independent. Call sklearn.set_config(enable_metadata_routing=True) and the "
                "estimator's set_fit_request(groups=True), and fit again with groups=."
                f"{_remedy_without_routing(fitted)}"
            )
        if _follows_time(splitter):
            warn(
                "The search's cv says that the rows are in time order. The certificate assumes "
                f"independent {'groups' if has_groups else 'rows'}, and may be far too low. Judge "
                "the model on later rows instead."
            )


def fit_with(
    model: Any, X: Any, y: Any, *, groups: Any, sample_weight: Any = None, exposure: Any = None
) -> Any:
    """Fit any estimator, giving `groups` to ours within it, and to other parts that ask."""
    given = {"groups": groups, "sample_weight": sample_weight, "exposure": exposure}
    given = {name: value for name, value in given.items() if value is not None}
    if not given or isinstance(model, CertifiedEstimator):
        return model.fit(X, y, **given)
    with config_context(enable_metadata_routing=True):
        for part in ours_in(model) if groups is not None else ():
            part.set_fit_request(groups=True)
        if not get_routing_for_object(model).consumes("fit", ["groups"]):
            given.pop("groups", None)
        return model.fit(X, y, **given)


def fit_totals(model: Any, X: Any, y: Any, exposure: Any, *, groups: Any) -> Any:
    """Fit any regressor so that it predicts rates. A baseline is given rates, with weights."""
    ours = ours_in(model)
    name, takers = ("exposure", ours) if ours else ("sample_weight", _weighable(model))
    if not takers or not all(has_fit_parameter(part, name) for part in takers):
        raise ValueError(
            f"{type(model).__name__} cannot be compared with exposure, because it takes no {name}."
        )
    with config_context(enable_metadata_routing=True):
        for part in takers:
            part.set_fit_request(**{name: True})
            if hasattr(part, "set_score_request"):
                part.set_score_request(**{name: True})
    if ours:
        return fit_with(model, X, y, groups=groups, exposure=exposure)
    return fit_with(model, X, y / exposure, groups=groups, sample_weight=exposure)


def _weighable(model: Any) -> list[Any]:
    """Return the parts whose fit takes weights, or none unless a regressor is among them."""
    parts = [part for _, part in walk(model, parameters) if isinstance(part, BaseEstimator)]
    parts = [part for part in parts if has_fit_parameter(part, "sample_weight")]
    return parts if any(map(is_regressor, parts)) else []


def ours_in(model: Any) -> list[CertifiedEstimator]:
    return [part for _, part in walk(model, parameters) if isinstance(part, CertifiedEstimator)]


def _takes_groups(splitter: Any) -> bool:
    routing = get_routing_for_object(splitter)
    # A splitter may ask for its groups under another name.
    alias = routing.split.requests.get("groups") if hasattr(routing, "split") else None
    return bool(routing.consumes("split", ["groups", *([alias] if isinstance(alias, str) else [])]))


def _follows_time(splitter: Any) -> bool:
    """A list of folds does, if there are several and each tests on rows after all that it fits."""
    if not isinstance(splitter, list | tuple):
        return isinstance(splitter, TimeSeriesSplit)
    return len(splitter) > 1 and all(np.max(train) < np.min(test) for train, test in splitter)


def _remedy_without_routing(search: Any) -> str:
    """A search keeps `groups` for its splitter, but hands on a keyword that names a step."""
    model: Any = getattr(search, "best_estimator_", None)
    path = ""
    while type(model) is Pipeline:
        name, model = model.steps[-1]
        path += f"{name}__"
    if not path or not isinstance(model, CertifiedEstimator):
        return ""
    return f" Or, without routing, pass both groups= and {path}groups= to fit."

"""The members of a vote. Whatever fits one is handed the anchor rows and their metadata alone."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import cycle, islice, product
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler
from sklearn.utils import check_array, indexable
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import has_fit_parameter

from skpacbayes._checks import check_count
from skpacbayes._estimators.parts import is_dropped
from skpacbayes._features.frames import take_rows
from skpacbayes._types import Array

_CALLED_IN_FIT = ("fit", "partial_fit", "predict", "score", "transform")
# The default members differ in smoothness, and the posterior finds the one that suits the data.
_LEAF_SIZES = (1, 4, 16)
_COLUMN_SHARES = ("sqrt", 0.5)
# A leaf of rows with next to no weight would outvote the weights.
_LEAST_LEAF_WEIGHT = 1e-6
LEAST_PILOT_ROWS = 20  # for a forest that is tested on some anchor rows and fitted on the others


@dataclass(frozen=True)
class Route:
    """What one member's fit is given.

    `keywords` maps each of its keywords to one of the vote's. Unless the routing `decides_weights`,
    the member gets the rows' weights if it takes them.
    """

    keywords: dict[str, str] = field(default_factory=dict)
    decides_weights: bool = False


def member_routing(member: Any) -> Any:
    """Return a member's requests. If it states none about weights, the routing passes it none."""
    routing = _routing(member)
    if not _states_weights(member):
        for request in _requests(routing, _CALLED_IN_FIT):
            if "sample_weight" in request.requests:
                request.add_request(param="sample_weight", alias=UNUSED)
    return routing


def _routing(member: Any) -> Any:
    """Return a copy of a member's requests."""
    try:
        return get_routing_for_object(member)
    except NotImplementedError:  # AdaBoost, for one, can request nothing
        return get_routing_for_object(None)


def _states_weights(member: Any) -> bool:
    requests = _requests(_routing(member), ("fit",))
    return any(request.requests.get("sample_weight") is not None for request in requests)


def _requests(routing: Any, methods: tuple[str, ...]) -> Iterator[Any]:
    if isinstance(routing, MetadataRouter):
        for _, route in routing:
            yield from _requests(route.router, methods)
    else:
        yield from (getattr(routing, method) for method in methods)


def asks_for_groups(members: dict[str, Any]) -> bool:
    return get_config()["enable_metadata_routing"] and any(
        _routing(member).consumes("fit", ["groups"]) for member in members.values()
    )


def find_routes(
    vote: Any, members: dict[str, Any], metadata: dict[str, Any], sample_weight: Any
) -> dict[str, Route]:
    """Return what each of the named members asks for. It is empty while routing is off."""
    if not (get_config()["enable_metadata_routing"] and members):
        if metadata:
            raise TypeError(
                f"fit got {sorted(metadata)}. Metadata goes only to members given in estimators, "
                "and only after sklearn.set_config(enable_metadata_routing=True)."
            )
        return {}
    given = metadata | {"sample_weight": sample_weight}
    keys = {key: key for key, value in given.items() if value is not None}
    routed = process_routing(vote, "fit", **keys)
    return {
        name: Route(dict(routed[name]["fit"]), "sample_weight" in keys and _states_weights(member))
        for name, member in members.items()
    }


def check_metadata(metadata: dict[str, Any], n_rows: int) -> None:
    """Refuse what cannot be cut to the anchor rows: an evaluation set may hold any row."""
    for key, value in metadata.items():
        is_sized = isinstance(value, list | tuple)
        length = (len(value),) if is_sized else tuple(getattr(value, "shape", ()))[:1]
        if not _is_constant(value) and length != (n_rows,):
            raise ValueError(
                f"{key} must be a number, a string, or hold one entry for each of the {n_rows} "
                "rows. Anything else cannot be cut to the anchor rows, and could show the members "
                "the rows that certify them. Let a member split off its own validation rows."
            )


def cut_metadata(metadata: dict[str, Any], rows: Array) -> dict[str, Any]:
    return {
        key: value if _is_constant(value) else take_rows(indexable(value)[0], rows)
        for key, value in metadata.items()
    }


def _is_constant(value: Any) -> bool:
    return value is None or np.isscalar(value)


@dataclass(frozen=True)
class Training:
    """Rows that members may see. The weights are positive."""

    X: Any
    y: Array
    weights: Array
    metadata: dict[str, Any]

    def take(self, rows: Array) -> "Training":
        """Return a copy of some rows, which a member is free to overwrite."""
        metadata = cut_metadata(self.metadata, rows)
        return Training(take_rows(self.X, rows), self.y[rows], self.weights[rows], metadata)

    def copy(self) -> "Training":
        return self.take(np.arange(len(self.y)))


def given_members(estimators: Any) -> list[Any]:
    """Return the models of a list, with or without names, less those that are "drop"."""
    if not isinstance(estimators, list | tuple) or not estimators:
        raise ValueError(
            "estimators must be None, or a non-empty list of scikit-learn models or of "
            f"(name, model) pairs; got {estimators!r}."
        )
    members = [member for member in named_members(estimators).values() if not is_dropped(member)]
    if not members:
        raise ValueError('Every member of estimators is "drop". Keep at least one.')
    for member in members:
        # The class is asked too, because a stack has no predict until it is fitted.
        if isinstance(member, type) or not all(
            hasattr(member, method) or hasattr(type(member), method)
            for method in ("fit", "predict", "get_params")
        ):
            raise ValueError(
                f"estimators must hold scikit-learn models with fit and predict; got {member!r}."
            )
    return members


def default_members(estimator: Any, X: Any) -> list[Any]:
    """Return unfitted forests. Of X, only whether it is sparse matters."""
    n_members = check_count("n_estimators", estimator.n_estimators)
    depth = None if estimator.max_depth is None else check_count("max_depth", estimator.max_depth)
    members = []
    for leaf, share in islice(cycle(product(_LEAF_SIZES, _COLUMN_SHARES)), n_members):
        model = (RandomForestClassifier if is_classifier(estimator) else RandomForestRegressor)(
            n_estimators=check_count("n_trees", estimator.n_trees),
            max_depth=depth,
            min_samples_leaf=leaf,
            min_weight_fraction_leaf=_LEAST_LEAF_WEIGHT,
            max_features=share,
        )
        # Trees hold X in float32 and have absolute tolerances, so extreme units would blind them.
        if not is_classifier(estimator):
            model = TransformedTargetRegressor(
                model, transformer=_giving_arrays(StandardScaler()), check_inverse=False
            )
        scaler = "passthrough" if sparse.issparse(X) else _giving_arrays(RobustScaler())
        members.append(Pipeline([("scaler", scaler), ("forest", model)]))
    return members


def _giving_arrays(scaler: Any) -> Any:
    """Keep the user's ``transform_output`` from a default member's inner steps."""
    return scaler.set_output(transform="default")


def fit_weighted(member: Any, training: Training) -> Any:
    """Weights that differ reach the final model, whether or not metadata routing is on."""
    own = training.copy()
    keyword = _weight_keyword(member) if np.ptp(own.weights) else None
    if keyword is None:
        return member.fit(own.X, own.y)
    with config_context(enable_metadata_routing=False):
        return member.fit(own.X, own.y, **{keyword: own.weights})


def _weight_keyword(model: Any) -> str | None:
    """Return the keyword by which weights reach the final model, if it takes any."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return (inner := _weight_keyword(last)) and f"{name}__{inner}"
    if isinstance(model, TransformedTargetRegressor):
        return _weight_keyword(model.regressor) if model.regressor is not None else "sample_weight"
    if isinstance(model, GridSearchCV | RandomizedSearchCV):
        return _weight_keyword(model.estimator)
    return "sample_weight" if has_fit_parameter(model, "sample_weight") else None


def fit_given(member: Any, training: Training, route: Route) -> Any:
    own = training.copy()
    metadata = own.metadata | {"sample_weight": own.weights}
    given = {keyword: metadata[key] for keyword, key in route.keywords.items()}
    if given and not route.decides_weights and np.ptp(own.weights) and _weight_keyword(member):
        given.setdefault("sample_weight", own.weights)  # the routing will ask which step wants them
    try:
        if given or route.decides_weights:
            member.fit(own.X, own.y, **given)
        else:
            fit_weighted(member, own)
    except ValueError as error:
        raise ValueError(
            f"{member!r} could not be fitted on the {len(own.y)} anchor rows: {error}"
        ) from error
    if not hasattr(member, "predict"):
        raise ValueError(f"estimators must hold models with predict; {member!r} has none.")
    return member


def check_prior(prior_masses: Any, listed: list[Any]) -> Array:
    """Return positive masses that add up to 1, for the `listed` members that are not dropped."""
    n_members, is_kept = len(listed), [not is_dropped(member) for member in listed]
    if prior_masses is None:
        return np.full(sum(is_kept), 1 / sum(is_kept))
    refusal = ValueError(
        f"prior_masses must hold a positive number for each of the {n_members} members; got "
        f"{prior_masses!r}."
    )
    if np.shape(prior_masses) != (n_members,):
        raise refusal
    masses = check_array(prior_masses, ensure_2d=False, dtype=float, input_name="prior_masses")
    if not masses.min() > 1e-250 * max(masses.max(), 0):
        raise refusal
    masses = masses[is_kept] / masses[is_kept].max()
    return masses / masses.sum()


def named_members(estimators: Any, taken: Iterable[str] = ()) -> dict[str, Any]:
    """Return the members by name, in order. It checks nothing, since `get_params` must not raise.

    A member with no name gets that of its class. Names that repeat, or are `taken`, are numbered.
    """
    entries = estimators if isinstance(estimators, list | tuple) else ()
    pairs = [_pair(entry) for entry in entries]
    counts = Counter([*taken, *(name for name, _ in pairs)])
    members: dict[str, Any] = {}
    for stem, member in pairs:
        name, number = stem, 0
        while name in members or counts[name] > (name == stem):
            number += 1
            name = f"{stem}-{number}"
        members[name] = member
    return members


def _pair(entry: Any) -> tuple[str, Any]:
    is_named = isinstance(entry, tuple | list) and len(entry) == 2
    name, member = entry if is_named else (type(entry).__name__.lower(), entry)
    return re.sub("_+", "_", str(name)).rstrip("_"), member  # "__" would start a parameter

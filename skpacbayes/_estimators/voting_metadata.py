"""The metadata of a vote's fit, on its way to the members. Only anchor rows may get there."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    get_routing_for_object,
    process_routing,
)

from skpacbayes._features.frames import take_rows
from skpacbayes._types import Array

_CALLED_IN_FIT = ("fit", "partial_fit", "predict", "score", "transform")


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

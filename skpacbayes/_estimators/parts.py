"""What a user's estimator is made of, and what input it takes.

`get_params(deep=True)` opens neither a list nor a grid.
"""

import inspect
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from sklearn.utils import InputTags, get_tags

Parts = Iterable[tuple[str, Any]]

_PLAIN = (str, bytes, int, float, np.generic, type(None))
_FITTED_IN_PLACE = ("steps", "transformer_list")


def walk(root: Any, inside: Callable[[Any], Parts], name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each object once, with its path, after all that it holds.

    Containers are always opened. `inside` opens the rest: `parameters` or `fits`, for one.
    """
    seen: dict[int, Any] = {}  # holding the objects keeps their ids from being reused

    def visit(path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, _PLAIN) or id(value) in seen:
            return
        seen[id(value)] = value
        for key, part in (*_items(value), *inside(value)):
            yield from visit(f"{path}__{key}" if path and key else path or key, part)
        yield path, value

    return visit(name, root)


def is_estimator(value: Any) -> bool:
    return hasattr(type(value), "get_params")


def is_dropped(part: Any) -> bool:
    return isinstance(part, str) and part == "drop"


def parameters(value: Any) -> Parts:
    """Open what `clone` makes afresh."""
    if not is_estimator(value) or isinstance(value, FrozenEstimator):
        return ()
    return value.get_params(deep=False).items()


def stored_parameters(value: Any) -> Parts:
    """As `parameters`, for an object that another release of its class may have pickled."""
    if not is_estimator(value) or isinstance(value, FrozenEstimator):
        return ()
    names = inspect.signature(type(value).__init__).parameters
    return [item for item in sorted(getattr(value, "__dict__", {}).items()) if item[0] in names]


def fits(value: Any) -> Parts:
    """Open what `fit` made, and not the templates that it was made from."""
    held = getattr(value, "__dict__", {}) if is_estimator(value) else {}
    return [("", part) for key, part in held.items() if key[-1] == "_" or key in _FITTED_IN_PLACE]


def _items(value: Any) -> Parts:
    if isinstance(value, Mapping):
        return [(str(key), part) for key, part in value.items() if not isinstance(part, _PLAIN)]
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.ravel().tolist()
    if not isinstance(value, list | tuple | set | frozenset | deque):
        return ()
    is_named = isinstance(value, tuple) and len(value) > 1 and isinstance(value[0], str)
    key = next(iter(value)) if is_named else ""
    return [(key, part) for part in value if not isinstance(part, _PLAIN)]


def input_tags(step: Any) -> InputTags:
    """Where the tags are not known, every answer is no."""
    has_tags = hasattr(step, "__sklearn_tags__") and not isinstance(step, type)
    return get_tags(step).input_tags if has_tags else InputTags()


def absorbs_nan(step: Any) -> bool:
    """Return whether `step` takes NaN in any column, and gives none back.

    Its own tag does not say: a scaler allows NaN and hands it on, and a pipeline never claims to.
    """
    if isinstance(step, FrozenEstimator):
        return absorbs_nan(step.estimator)
    if isinstance(step, Pipeline):
        deciding = (part for _, part in step.steps if absorbs_nan(part) or not _lets_nan_in(part))
        return absorbs_nan(next(deciding, None))
    if isinstance(step, FeatureUnion):
        return all(absorbs_nan(part) for _, part in step.transformer_list)
    if isinstance(step, ColumnTransformer):
        return all(map(absorbs_nan, [step.remainder, *(entry[1] for entry in step.transformers)]))
    if isinstance(step, str):
        return step == "drop"
    fills = type(step).__module__.startswith("sklearn.impute.")
    encodes = isinstance(step, OneHotEncoder | TargetEncoder)
    return input_tags(step).allow_nan and (fills or encodes or hasattr(step, "predict"))


def _lets_nan_in(step: Any) -> bool:
    return step is None or step == "passthrough" or input_tags(step).allow_nan

"""What input a user's models and transformers take. Where that is not known, the answer is no."""

from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from sklearn.utils import InputTags, get_tags


def input_tags(step: Any) -> InputTags:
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

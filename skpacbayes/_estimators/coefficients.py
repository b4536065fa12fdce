"""``coef_``, kept from the tools that would take it for slopes on the columns of X.

Under `features` it is on the transformer's output. Feature selectors and shap find it by its name
and ask an estimator nothing else, so who is reading is all that tells them from a user.
"""

import inspect
from types import FrameType
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skpacbayes._types import Array


class Coefficients:
    """The posterior mean of the coefficients; with `features`, on their output."""

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        if "coef_" not in vars(estimator):
            raise AttributeError(f"{type(estimator).__name__} has no coef_ until it is fitted.")
        if getattr(estimator, "features_", None) is not None:
            _check_reader(estimator, _reading_module(inspect.currentframe()))
        return vars(estimator)["coef_"]

    def __set__(self, estimator: Any, coef: Array) -> None:
        vars(estimator)["coef_"] = coef

    def __delete__(self, estimator: Any) -> None:
        del vars(estimator)["coef_"]


def _reading_module(frame: FrameType | None) -> str:
    """Return the module that asked, past wrappers that forward attributes, as a frozen one does."""
    while frame is not None and frame.f_code.co_name in ("__get__", "__getattr__"):
        frame = frame.f_back
    return "" if frame is None else frame.f_globals.get("__name__", "")


def _check_reader(estimator: Any, module: str) -> None:
    problem = f"coef_ is on the output of features={estimator.features!r}, and"
    if module.startswith("shap."):
        raise ValueError(
            f"{problem} shap would apply it to X. Explain the function instead: "
            "shap.Explainer(model.predict, X), or model.predict_proba."
        )
    if module.startswith("sklearn.feature_selection.") and not _keeps_columns(estimator):
        raise ValueError(
            f"{problem} this selector would take it for the columns of X. Select inside features=, "
            "use SequentialFeatureSelector, or pass a function as importance_getter. If a "
            'FunctionTransformer keeps each column in place, set feature_names_out="one-to-one".'
        )


def _keeps_columns(estimator: Any) -> bool:
    """Return whether the transformer names its output as its input, in the same order."""
    unnamed = [f"x{j}" for j in range(getattr(estimator, "n_features_in_", 0))]
    names = list(getattr(estimator, "feature_names_in_", unnamed))
    return _keeps(estimator.features_, names)


def _keeps(step: Any, names: list[str]) -> bool:
    if type(step) is FunctionTransformer and step.feature_names_out is None:
        # A ufunc with no signature acts element by element.
        return step.func is None or (isinstance(step.func, np.ufunc) and not step.func.signature)
    try:
        return list(step.get_feature_names_out(names)) == names
    except AttributeError:  # not every transformer names its output
        return type(step) is Pipeline and all(
            part in (None, "passthrough") or _keeps(part, names) for _, part in step.steps
        )

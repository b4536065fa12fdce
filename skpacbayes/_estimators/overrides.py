"""Refuse a certificate to a subclass that replaces a method on which the certificate rests."""

from inspect import getattr_static
from typing import Any

# These only read the fit or hold parameters. The risk may be any function of all the rows.
_FREE = {
    *("bound", "certificate", "coef_interval", "log_posterior", "outlier_scores", "score"),
    *("predict_interval", "summary", "to_arviz", "_risk"),
    "param_interval",
    *("get_metadata_routing", "get_params", "set_params", "_sk_visual_block_"),
}
_ONLY_FOR_PREDICT = {"predict", "predict_proba", "decision_function"}


def check_not_overridden(estimator: Any, target: str, metric: Any) -> None:
    """Raise unless the fit, and whatever the certificate is about, are this package's own."""
    ours = [c for c in type(estimator).__mro__ if c.__module__.partition(".")[0] == "skpacbayes"]
    methods = {name: method for c in reversed(ours) for name, method in vars(c).items()}
    free = _FREE if target == "predict" else _FREE | _ONLY_FOR_PREDICT
    if metric != "auc":  # the one metric that is about the scores
        free = free | {"decision_function"}
    replaced = sorted(
        name
        for name, method in methods.items()
        if (callable(method) or isinstance(method, property | staticmethod | classmethod))
        # scikit-learn writes the set_..._request methods anew for each subclass.
        and not (name in free or name.startswith("__") or name.endswith("_request"))
        and getattr_static(estimator, name) is not method
    )
    if not replaced:
        return
    remedy = (
        "Use target='draws', or test its predict on fresh rows with bounds.holdout_bound."
        if _ONLY_FOR_PREDICT.issuperset(replaced)
        else "It may select columns or drop rows by looking at the certified rows. Use "
        f"{ours[0].__name__} itself: pass a step that learns as features= (for a vote, inside "
        "its members), and give a row sample_weight=0 in place of dropping it."
    )
    raise ValueError(
        f"Cannot certify {type(estimator).__name__}: it overrides {', '.join(replaced)}, on which "
        f"the certificate rests. {remedy}"
    )

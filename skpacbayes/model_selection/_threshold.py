"""The rule of a FixedThresholdClassifier, as a threshold on the second class's probability.

It says `pos_label` at or above its threshold. A certificate counts a tie as an error for both
classes, so it does not matter to which of them the tie goes.
"""

from numbers import Real
from typing import Any

from scipy.special import expit, logit

from skpacbayes._estimators.classifier import LinearClassifier
from skpacbayes.model_selection._unwrap import Chain, is_identity

_REFUSAL = "Cannot certify this FixedThresholdClassifier"
TUNED_REMEDY = (
    "It picks its threshold from scores that depend on the certified rows. List the thresholds in "
    "advance, and let a search pick one: GridSearchCV(FixedThresholdClassifier(model), "
    "{'threshold': [0.1, 0.2, 0.3]}, scoring=...). certify then pays for the list."
)


def second_class_threshold(chain: Chain) -> float:
    """Return the probability of ``classes_[1]`` at which the wrapper's `predict` changes."""
    cutter, estimator = chain.cutter, chain.estimator
    _check_steps_saw_the_same_rows(chain)
    classes = estimator.classes_.tolist() if hasattr(estimator, "classes_") else []
    if len(classes) != 2:
        raise ValueError(f"{_REFUSAL}: it needs two classes, and its model has {len(classes)}.")
    if cutter.pos_label is not None and cutter.pos_label not in classes:
        raise ValueError(f"{_REFUSAL}: pos_label={cutter.pos_label!r} is not one of {classes}.")
    is_second = cutter.pos_label is None or cutter.pos_label == classes[1]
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

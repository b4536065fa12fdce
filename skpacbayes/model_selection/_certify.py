"""A certificate that accounts for the steps before an estimator and the searches around it."""

import copy
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from skpacbayes._checks import check_count
from skpacbayes._core.assumptions import Assumption
from skpacbayes._core.certificate import Certificate
from skpacbayes._core.evidence import Evidence
from skpacbayes._estimators.certified import CertifiedEstimator
from skpacbayes._estimators.linear import LinearGibbs
from skpacbayes._types import Array
from skpacbayes.model_selection._audit import Audit, check_anchored
from skpacbayes.model_selection._steps import is_identity
from skpacbayes.model_selection._unwrap import unwrap


def certify(
    fitted: Any,
    delta: float = 0.05,
    *,
    method: str = "betting",
    target: str | None = None,
    metric: str | None = None,
    label: Any = None,
    level: float | None = None,
    subgroup: Any = None,
    X_unlabeled: Any = None,
    sigma: float | None = None,
    second_moment: float | None = None,
    kurtosis: float | None = None,
    assumed_contamination: float | None = None,
    n_bad: int | None = None,
    n_candidates: int = 1,
) -> Certificate:
    """Return the certificate of a fitted estimator, pipeline or search.

    By default it bounds the mean true loss of the posterior's *draws*: their error rate, or their
    capped loss. That is not the loss of `predict`, and not an uncapped mean squared error.

    A search pays for all its candidates. A pipeline's steps must learn nothing from the rows, or be
    affine scalers that the estimator's own standardising cancels. A one-hot encoder's categories,
    and that a function acts row by row, are recorded as assumptions.

    Parameters
    ----------
    fitted : estimator
        An estimator of this package, alone or within any nesting of `Pipeline`, `GridSearchCV`,
        `RandomizedSearchCV` and the two halving searches.
    delta : float in (0, 1), default=0.05
        The probability that the bound fails.
    method, target, metric, label, level, subgroup
        As in `GibbsRegressor.certificate`.
    sigma, second_moment, kurtosis, assumed_contamination, n_bad
        As in `GibbsRegressor.certificate`.
    X_unlabeled : array-like of shape (n_fresh, n_columns), default=None
        Fresh rows for ``target="predict"``, as you would give them to ``fitted.predict``.
    n_candidates : int, default=1
        How many objects `fitted` was itself chosen from. It multiplies the searches' counts.

    Returns
    -------
    Certificate

    Raises
    ------
    ValueError
        If a step or a wrapper is outside the theorem. The message names it, and the remedy.

    Warns
    -----
    UserWarning
        If a search's splitter declares groups or time order, so that rows are not independent.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from skpacbayes import GibbsClassifier
    >>> model = make_pipeline(StandardScaler(), GibbsClassifier(random_state=0))
    >>> certify(model.fit(*load_iris(return_X_y=True))).value < 0.5
    True
    """
    chain = unwrap(fitted)
    estimator = chain.estimator
    if not isinstance(estimator, CertifiedEstimator):
        raise ValueError(
            f"Cannot certify {type(estimator).__name__}. Only the estimators of skpacbayes have "
            "certificates, alone or within scikit-learn's own Pipeline and grid, randomised or "
            "halving searches; a subclass or another wrapper may use the rows in ways that cannot "
            "be paid for. Fit the estimator without it, with any learned transformer as features=."
        )
    check_is_fitted(estimator)
    audit = Audit()
    slopes = audit.follow(chain.steps)
    added = audit.assumptions + check_anchored(estimator)
    # The linear anchor is the same for sparse and dense rows. Other learners' fits need not be.
    if not isinstance(estimator, LinearGibbs) or estimator.features_ is not None:
        added += [Assumption("sparse_output", s) for s in audit.switches]
    evidence = estimator._evidence()
    _check_categories(audit.assumptions, estimator, evidence)
    if slopes is not None and not np.isnan(slopes).all():
        evidence = _without_scalers(estimator, np.nan_to_num(slopes, nan=1.0), audit.scalers)

    for splitter in chain.splitters:
        _warn_if_dependent(splitter)

    steps = [step for _, step in chain.steps if not is_identity(step)]
    if X_unlabeled is not None and steps:
        X_unlabeled = copy.deepcopy(X_unlabeled)  # a step with copy=False writes to its input
        for _, step in chain.steps:
            if hasattr(step, "transform"):
                X_unlabeled = step.transform(X_unlabeled)
    kept = [
        replace(each, subject="the pipeline") if steps and each.kind == "no_earlier_step" else each
        for each in evidence.assumptions
    ]
    return estimator._issue(
        replace(evidence, assumptions=tuple(kept)),
        further=tuple(added),
        delta=delta,
        method=method,
        target=target,
        metric=metric,
        label=label,
        level=level,
        subgroup=subgroup,
        X_unlabeled=X_unlabeled,
        sigma=sigma,
        second_moment=second_moment,
        kurtosis=kurtosis,
        assumed_contamination=assumed_contamination,
        n_bad=n_bad,
        n_candidates=check_count("n_candidates", n_candidates) * chain.n_candidates,
    )


def _check_categories(assumed: list[Assumption], estimator: Any, evidence: Evidence) -> None:
    """Learned categories may reach only our own models, which make no codes of their positions."""
    encoders = [each.subject for each in assumed if each.kind == "categories"]
    has_members = Assumption("members") in evidence.assumptions
    if encoders and (has_members or getattr(estimator, "features_", None) is not None):
        raise ValueError(
            f"Cannot certify through {encoders[0]}: its columns depend on the categories in the "
            "certified rows, and a model of yours may turn them into codes. List the categories, "
            "or move the encoder into features= (for a vote, into its members)."
        )


def _warn_if_dependent(splitter: Any) -> None:
    if isinstance(splitter, TimeSeriesSplit):
        declared, remedy = "are in time order", "Judge the model on later rows instead."
    elif get_routing_for_object(splitter).consumes("split", ["groups"]):
        declared = "come in groups"
        remedy = "For a certificate, fit on one row of each group, picked at random."
    else:
        return
    warnings.warn(
        f"The search's {type(splitter).__name__} says that the rows {declared}. The certificate "
        f"assumes independent rows, and may be far too low. {remedy}",
        UserWarning,
        stacklevel=3,
    )


def _without_scalers(estimator: Any, slopes: Array, scalers: list[str]) -> Evidence:
    if not (
        isinstance(estimator, LinearGibbs)
        and estimator._fit_.standardize
        and estimator.posterior_._scaling.fit_intercept
        and estimator.features_ is None
        and estimator._evidence().has_learned_anchor
    ):
        raise ValueError(
            f"Cannot certify through {', '.join(scalers)}: a scaler reads the certified rows, "
            "and cancels only before a linear estimator with standardize=True, fit_intercept=True, "
            "features=None and anchor_fraction above 0. Drop it, or move it into features= (for a "
            "vote, into the base estimators)."
        )
    return estimator._before_scaling(slopes)

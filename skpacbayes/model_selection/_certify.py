"""A certificate that accounts for the steps, searches and wrappers around an estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import TimeSeriesSplit, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from skpacbayes._certificates.record import Certificate
from skpacbayes._checks import check_count
from skpacbayes._core.measurement import Assumption, Measurement
from skpacbayes._estimators.certified import CertifiedEstimator
from skpacbayes._estimators.linear import LinearGibbs
from skpacbayes._warnings import warn
from skpacbayes.model_selection._audit import Audit, check_anchored
from skpacbayes.model_selection._targets import check_fixed, transform_name
from skpacbayes.model_selection._unwrap import TUNED_REMEDY, second_class_threshold, unwrap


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

    A certificate is a guarantee on the error on new rows. An estimator's own `certificate` method
    cannot see the pipeline or the search around it. This function can: it allows for them, or
    refuses if they make the guarantee invalid.

    By default the bound is on the average error rate, or capped loss, of the many models that a fit
    keeps. It is about `predict` only with ``target="predict"``.

    A search widens the bound a little for each candidate that it tried. A pipeline's steps must
    learn nothing from the rows, or only shift, rescale or one-hot encode each column. For a
    function of yours, the certificate assumes that it treats each row on its own.

    The certificate follows the threshold of a `FixedThresholdClassifier`. Through a
    `TransformedTargetRegressor`, whose function must be fixed, it is on the transformed scale.

    Parameters
    ----------
    fitted : estimator
        An estimator of this package, alone or within any nesting of `Pipeline`, `GridSearchCV`,
        `RandomizedSearchCV`, the two halving searches, `FixedThresholdClassifier` and
        `TransformedTargetRegressor`.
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
        If a step or a wrapper is outside the theorem, or if a search's splitter had groups and the
        estimator did not. The message names the cause, and the remedy.

    Warns
    -----
    UserWarning
        If a search's splitter declares time order, so that rows are not independent.

    Notes
    -----
    These steps are accepted, also in a `ColumnTransformer` or a `FeatureUnion`. A subclass is not.

    - `Normalizer`, `Binarizer`, `PolynomialFeatures`, `FunctionTransformer`, the two hashers, the
      two random projections, the two chi-squared samplers and `PolynomialCountSketch`.
    - If their settings leave nothing to learn: `RBFSampler`, `SplineTransformer`, `SimpleImputer`,
      `CountVectorizer`, `MissingIndicator` and `OrdinalEncoder`.
    - `OneHotEncoder` and `DictVectorizer`, before a linear estimator without `features` or a
      default vote. With listed categories, the first may come before anything.
    - `StandardScaler`, `RobustScaler`, `MinMaxScaler` and `MaxAbsScaler`, just before a linear
      estimator that standardises, has no `features` and does not repair new rows.

    A model that was fitted beforehand is looked for in parameters, attributes, containers, bound
    methods, closures, defaults and named globals. One in a data frame or a cache is not found.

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
    _check_ours(estimator)
    audit = Audit()
    slopes = audit.follow(chain.steps)
    added = audit.assumptions + check_anchored(estimator) + check_fixed(chain.targets)
    threshold = None
    if chain.cutter is not None:
        threshold = second_class_threshold(chain)
        added.append(Assumption("fixed_threshold"))
        if X_unlabeled is not None:
            raise ValueError(
                "X_unlabeled is measured against the estimator's own predict, so it cannot serve a "
                "FixedThresholdClassifier. Give the estimator threshold= instead."
            )
    # The linear anchor is the same for sparse and dense rows. Other learners' fits need not be.
    # Nor is the repair, which leaves sparse rows alone.
    if (
        not isinstance(estimator, LinearGibbs)
        or estimator.features_ is not None
        or estimator._may_repair
    ):
        added += [Assumption("sparse_output", s) for s in audit.switches]
    measurement = estimator._measurement()
    _check_categories(audit.assumptions, estimator, measurement)
    has_levels = any(each.kind == "categories" for each in added)
    if has_levels := has_levels and getattr(estimator, "_covers_levels_", False):
        measurement = estimator._fit_.any_level or measurement
        added = [each for each in added if each.kind != "categories"]
    if slopes is not None and not np.isnan(slopes).all():
        _check_scalers(estimator, audit.scalers)
        measurement = estimator._before_scaling(measurement, np.nan_to_num(slopes, nan=1.0))

    _check_splitters(fitted, chain.splitters, has_groups=measurement.has_groups)

    kept = [
        replace(each, subject="the pipeline")
        if chain.has_steps and each.kind == "no_earlier_step"
        else each
        for each in measurement.assumptions
    ]
    return estimator._issue(
        replace(measurement, assumptions=tuple(kept)),
        has_levels=has_levels,
        further=tuple(added),
        threshold=threshold,
        transform=transform_name(chain.targets),
        delta=delta,
        method=method,
        target=target,
        metric=metric,
        label=label,
        level=level,
        subgroup=subgroup,
        X_unlabeled=None if X_unlabeled is None else chain.transform(X_unlabeled),
        sigma=sigma,
        second_moment=second_moment,
        kurtosis=kurtosis,
        assumed_contamination=assumed_contamination,
        n_bad=n_bad,
        n_candidates=check_count("n_candidates", n_candidates) * chain.n_candidates,
    )


def _check_ours(estimator: Any) -> None:
    if isinstance(estimator, TunedThresholdClassifierCV):
        raise ValueError(f"Cannot certify {type(estimator).__name__}. {TUNED_REMEDY}")
    if not isinstance(estimator, CertifiedEstimator):
        raise ValueError(
            f"Cannot certify {type(estimator).__name__}. Only the estimators of skpacbayes have "
            "certificates, alone or within scikit-learn's own Pipeline, FixedThresholdClassifier, "
            "TransformedTargetRegressor and grid, randomised or halving searches; a subclass or "
            "another wrapper may use the rows in ways that cannot be paid for. Fit the estimator "
            "without it, with any learned transformer as features=."
        )
    check_is_fitted(estimator)


def _check_categories(assumed: list[Assumption], estimator: Any, measurement: Measurement) -> None:
    """Learned categories may reach only our own models, which make no codes of their positions."""
    encoders = [each.subject for each in assumed if each.kind == "categories"]
    is_users = any(each.kind in ("members", "curve") for each in measurement.assumptions)
    if encoders and (is_users or getattr(estimator, "features_", None) is not None):
        raise ValueError(
            f"Cannot certify through {encoders[0]}: its columns depend on the categories in the "
            "certified rows, and a model of yours may turn them into codes. List the categories, "
            "or move the encoder into features= (for a vote, into its members)."
        )


def _check_scalers(estimator: Any, scalers: list[str]) -> None:
    if getattr(getattr(estimator, "_repair_", None), "deployed", None):
        raise ValueError(
            f"Cannot certify through {', '.join(scalers)}: this fit found wrong cells, so predict "
            "repairs new rows, and that repair would depend on what the scaler read in the "
            "certified rows. Drop the scaler: the estimator standardises by itself, and finds "
            "misplaced decimal points only in the original units. Or pass repair=False."
        )
    if not (
        isinstance(estimator, LinearGibbs)
        and estimator._fit_.standardize
        and estimator.posterior_._scaling.fit_intercept
        and estimator.features_ is None
        and estimator._measurement().has_learned_anchor
    ):
        raise ValueError(
            f"Cannot certify through {', '.join(scalers)}: a scaler reads the certified rows, "
            "and cancels only before a linear estimator with standardize=True, fit_intercept=True, "
            "features=None and anchor_fraction above 0. Drop it, or move it into features= (for a "
            "vote, into the base estimators)."
        )


def _check_splitters(fitted: Any, splitters: tuple[Any, ...], *, has_groups: bool) -> None:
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

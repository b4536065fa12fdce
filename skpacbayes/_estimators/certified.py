"""What every estimator of this package shares: an all-or-nothing fit, storage and certificates."""

import copy
from abc import ABC, abstractmethod
from dataclasses import replace
from inspect import getattr_static
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skpacbayes._certificates.issue import issue_certificate
from skpacbayes._certificates.printout import hidden_by_cap
from skpacbayes._certificates.record import Certificate
from skpacbayes._core.measurement import Assumption, Measurement
from skpacbayes._core.options import Disagreement, Options
from skpacbayes._core.rows import Rows, split_rows
from skpacbayes._estimators.borrowed import find_borrowed, with_borrowed
from skpacbayes._estimators.copies import copies_refusal, warn_of_subjects
from skpacbayes._estimators.inputs import merged_labels
from skpacbayes._estimators.labelling import ONE_GROUP, read_labelling
from skpacbayes._features.cells import some
from skpacbayes._quantities.catalogue import choose_metric, position_of
from skpacbayes._storage import Stored
from skpacbayes._types import Array
from skpacbayes._warnings import warn

_Self = TypeVar("_Self", bound="CertifiedEstimator")
# These only read the fit or hold parameters. The risk may be any function of all the rows.
_FREE = {
    *("bound", "certificate", "coef_interval", "log_posterior", "outlier_scores", "score"),
    *("predict_interval", "summary", "to_arviz", "_risk", "find_errors"),
    "param_interval",
    *("get_metadata_routing", "get_params", "set_params", "_sk_visual_block_"),
}
_ONLY_FOR_PREDICT = {"predict", "predict_proba", "decision_function"}


class CertifiedEstimator(Stored, BaseEstimator, ABC):
    """Base class of the estimators."""

    # Groups that are meant for a splitter alone must not be an error, nor reach a wrapper or a
    # subclass that cannot take them. `certify` refuses a search that kept them from the fit.
    __metadata_request__fit: ClassVar = {"groups": False}
    random_state: Any
    _scope_: tuple[Assumption, ...]

    @abstractmethod
    def _fit(self, X: Any, y: Any, sample_weight: Any, *, groups: Any, subgroups: Any) -> None:
        """Set the fitted attributes."""

    @abstractmethod
    def _measurement(self) -> Measurement:
        """Return the measurement of the fit, or raise if it can have no certificate."""

    @property
    def _coded_classes(self) -> Array:
        """The classes in the order of their codes. A regressor has none."""
        return getattr(self, "order_", getattr(self, "classes_", np.empty(0)))

    @abstractmethod
    def _disagreement(self, X: Any) -> Disagreement:
        """Measure the draws against `predict` on unlabelled rows."""

    def fit(
        self: _Self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        subgroups: ArrayLike | None = None,
    ) -> _Self:
        """Fit the model, and measure what its certificates will need.

        If the fit fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), default=None
            Weights change the fit, in which by default a weight of 2 counts as two copies of the
            row. Certificates ignore them: every row counts once there, even one of weight 0. So
            they are refused if the weighted loss on the training rows is above the bound.
        groups : array-like of shape (n_rows,), default=None
            A label for rows that may depend on each other, such as a patient's visits. Certificates
            are then about a new group, and the coefficients' intervals allow for the dependence.
        subgroups : array-like of shape (n_rows,), default=None
            A label such as a site or a sex, of at most 100 values. It does not change the fit,
            and lets ``certificate(subgroup=...)`` speak of that subgroup alone.

        Returns
        -------
        self
        """
        return self._fit_or_stay(X, y, sample_weight, groups=groups, subgroups=subgroups)

    def _fit_or_stay(self: _Self, X: Any, y: Any, sample_weight: Any, **metadata: Any) -> _Self:
        draft = copy.copy(self)
        for name in [name for name in vars(draft) if name.endswith("_")]:
            delattr(draft, name)
        draft._scope_ = ()
        draft._fit(X, y, sample_weight, **metadata)
        draft._borrowed_ = find_borrowed(draft)
        if is_classifier(draft) and (merged := merged_labels(draft, y)):
            draft._scope_ += (Assumption("spellings", some(merged)),)
            warn(
                f"In y, {some(merged)} is read as another spelling of a commoner class. If it is a "
                "class of its own, give it a label that differs by more than case or spacing."
            )
        if metadata["groups"] is None:
            warn_of_subjects(X)
        self.__dict__ = draft.__dict__
        return self

    def _split(
        self, rows: Rows, groups: Any, subgroups: Any, fraction: float
    ) -> tuple[Rows, tuple[Array, Array], list[np.random.Generator]]:
        """Label the rows, and split them blind. Return also two generators for the rest of the fit.

        ``rows.X`` is as the user gave it.
        """
        labelling = read_labelling(groups, subgroups, len(rows))
        self._subgroups_ = labelling.names
        # A fold of LeaveOneGroupOut may hold one group, and must still be fitted.
        self._has_one_group_ = labelling.groups is not None and not labelling.groups.any()
        if self._has_one_group_:
            warn(ONE_GROUP)
            labelling = replace(labelling, groups=None)
        seed = check_random_state(self.random_state).randint(2**31, size=4)
        split_rng, *others = np.random.default_rng(seed).spawn(3)
        split = split_rows(len(rows), fraction, split_rng, labelling.groups)
        rows = labelling.onto(rows)
        self._copies_ = copies_refusal(rows)
        return rows, split, others

    def certificate(
        self,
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
        """Return a guarantee on the error on new rows, with what it assumes. Print it to read it.

        A fit keeps many plausible models, called *draws*. By default the bound is on their average
        error rate or, for a regressor, their average loss when no error counts for more than
        ``clip_``. So it is not about `predict` unless you pass ``target="predict"``, and it is not
        an ordinary mean squared error. Choose the options before looking at the results, or count
        the ones you tried in `n_candidates`.

        An estimator cannot see what was done before its `fit`. After a pipeline or a search, use
        `skpacbayes.certify`. A subclass that overrides `fit` is refused for the same reason.

        Parameters
        ----------
        delta : float in (0, 1), default=0.05
            The probability that the bound fails. Any value works without refitting.
        method : str, default="betting"
            The inequality to use. "betting", "kl", "mcallester" and "catoni" bound the error rate
            or the capped loss. The others bound the loss without a cap, and need an assumption of
            yours: `sigma` for "subgaussian" and "variance", `second_moment` for "soft_truncation",
            `kurtosis` for "kurtosis", and either `sigma` or `kurtosis` for "median_of_means". The
            voting estimators also take "occam" and "tandem".
        target : {"draws", "predict"}, default=None
            Whether the bound is on the draws' average loss, or on the loss of `predict`. The second
            is smallest after a fit with ``predict_with="draw"``. None is "draws", except that
            "tandem" is always about `predict`.
        metric : str, default=None
            None is the error rate, or the capped loss. For classifiers: "class_error" (the share
            of the class `label` that is missed), "balanced_error", "brier", and "auc", for which
            the bound is a lower one. With ``loss="ordinal"``, "steps" (the mean number of classes
            by which a prediction is off) takes the place of "brier". For regressors:
            "error_quantile", an absolute error that at least the share `level` of new rows stay
            within.
        label : class label, default=None
            The class, for "class_error".
        level : float in (0, 1), default=None
            The share, for "error_quantile". None is 0.9.
        subgroup : label, default=None
            Bound the quantity on this one of the `subgroups` that `fit` was given.
        X_unlabeled : array-like of shape (n_fresh, n_columns), default=None
            Fresh rows that `fit` has not seen. Enough of them may tighten ``target="predict"``;
            they take a share of `delta`, so a few can loosen it.
        sigma : float, default=None
            A bound on the standard deviation of each draw's loss. For "subgaussian", it is the
            loss's sub-Gaussian parameter instead.
        second_moment : float, default=None
            A bound on the mean square of each draw's loss.
        kurtosis : float, default=None
            A bound on that mean square divided by the squared mean. It cannot hold for an error
            rate below ``1 / kurtosis``, so a classifier's bound is never less than that.
        assumed_contamination : float in [0, 1), default=None
            Bound the risk on clean data, if each row is an outlier with at most this probability.
        n_bad : int, default=None
            Bound the risk on clean data, if at most this many rows, or groups, were replaced.
        n_candidates : int, default=1
            If this is the best of several fits or options, their number. They share `delta`, and
            the list of them must have been fixed in advance.

        Returns
        -------
        Certificate
        """
        check_is_fitted(self)
        return self._issue(
            self._measurement(),
            X_unlabeled=X_unlabeled,
            delta=delta,
            method=method,
            target=target,
            metric=metric,
            label=label,
            level=level,
            subgroup=subgroup,
            sigma=sigma,
            second_moment=second_moment,
            kurtosis=kurtosis,
            assumed_contamination=assumed_contamination,
            n_bad=n_bad,
            n_candidates=n_candidates,
        )

    def _issue(
        self,
        measurement: Measurement,
        *,
        X_unlabeled: Any,
        metric: Any,
        label: Any,
        level: Any,
        subgroup: Any,
        **keywords: Any,
    ) -> Certificate:
        """`keywords` are fields of `Options`."""
        if self._has_one_group_:
            raise ValueError(ONE_GROUP)
        if self._copies_:
            raise ValueError(self._copies_)
        if keywords["target"] is None:
            keywords["target"] = "predict" if keywords["method"] == "tandem" else "draws"
        classes = self._coded_classes.tolist()
        quantity = choose_metric(measurement, classes, metric, label, level)
        check_not_overridden(self, keywords["target"], metric)
        if subgroup is not None:
            if not (names := self._subgroups_):
                raise ValueError("subgroup needs each row's label: refit with subgroups=.")
            code = position_of("subgroup", subgroup, names)
            keywords["subgroup"] = (code, names[code])
        if getattr(getattr(self, "features_", None), "has_levels", False):
            keywords["has_levels"] = True
        if X_unlabeled is not None:
            keywords["disagreement"] = self._disagreement(X_unlabeled)
        return issue_certificate(with_borrowed(measurement, self), Options(**keywords), quantity)

    def bound(
        self,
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
    ) -> float:
        """Return ``certificate(delta, ...).value``; see `certificate` for the options.

        By default, with probability ``1 - delta``, the draws' true error rate or capped loss is at
        most this. It is not a bound on the loss of `predict`. It warns if the uncapped loss on the
        certified rows is above the bound.

        An estimator cannot see what was done before its `fit`. If an earlier step was fitted on
        the same rows, or this fit won a search, use `skpacbayes.certify`.
        """
        record = self.certificate(
            delta,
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
            n_candidates=n_candidates,
        )
        if not (assumed_contamination or n_bad) and (hidden := hidden_by_cap(record)):
            warn(f"This bound is on the loss capped at a residual of {record.clip:.4g}. {hidden}")
        return record.value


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

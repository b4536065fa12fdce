"""What the four linear estimators share."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_consistent_length, check_random_state, indexable
from sklearn.utils.validation import check_is_fitted

from skpacbayes._checks import check_number
from skpacbayes._core.evidence import Evidence
from skpacbayes._core.rows import Rows
from skpacbayes._core.split import split_rows
from skpacbayes._estimators.certified import CertifiedEstimator
from skpacbayes._estimators.coefficients import Coefficients
from skpacbayes._estimators.copies import warn_if_copied
from skpacbayes._estimators.exposure import exposure_offset
from skpacbayes._estimators.features import OUTPUT, fit_features, through
from skpacbayes._estimators.inputs import (
    as_table,
    check_columns,
    check_not_tiny,
    family_of,
    numeric_matrix,
    sample_weights,
    stack_parameters,
)
from skpacbayes._estimators.parameters import check_anchor_fraction, check_jobs, check_settings
from skpacbayes._estimators.reports import feature_names, summary, to_arviz
from skpacbayes._estimators.reports_summary import Summary
from skpacbayes._estimators.tables import fit_table, is_word
from skpacbayes._estimators.tags import absorbs_nan
from skpacbayes._families.family import Family
from skpacbayes._families.working_loss import Loss
from skpacbayes._features.table import Table
from skpacbayes._fitting.alerts import warn_if_misweighted
from skpacbayes._fitting.fit import Fit, fit_posterior
from skpacbayes._fitting.settings import Settings, check_size
from skpacbayes._models.linear.model import reduce_scores
from skpacbayes._models.risk import check_takes_weights
from skpacbayes._threads import worker_threads
from skpacbayes._types import Array, Matrix
from skpacbayes.risks import MedianOfMeans


class LinearGibbs(CertifiedEstimator):
    """A Gibbs posterior over linear models."""

    features: Any
    n_jobs: int | None
    random_state: Any
    _fit_: Fit
    coef_ = Coefficients()

    @abstractmethod
    def _risk(self) -> Any:
        """Return the checked risk estimator."""

    @abstractmethod
    def _learn_targets(self, y: Any) -> tuple[Array, Array, Array | str | None]:
        """Record any classes, and return y checked, y encoded, and the class weights."""

    @abstractmethod
    def _encode(self, y: Any) -> Array:
        """Return y as responses or class codes."""

    def _family_for(self, loss: Loss) -> Family:
        """Return the kind of response, once any classes are recorded."""
        return family_of(self)

    @property
    def _family(self) -> Family:
        return self._family_for(self._fit_.density.loss)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        takes_tables = is_word(self.features)
        tags.input_tags.sparse, tags.input_tags.categorical = not takes_tables, takes_tables
        tags.input_tags.allow_nan = takes_tables or absorbs_nan(self.features)
        return tags

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        groups: Any,
        subgroups: Any,
        exposure: Any = None,
    ) -> None:
        y, encoded, class_weight = self._learn_targets(y)
        settings = check_settings(self, self._risk(), class_weight)
        fraction, n_jobs = check_anchor_fraction(self), check_jobs(self.n_jobs)
        weights = sample_weights(sample_weight, y)
        X = self._learn_columns(X)
        check_consistent_length(X, y)
        family = self._family_for(settings.loss)
        family.check(encoded)
        offset = exposure_offset(family, exposure, len(y))
        labelling = self._label(groups, subgroups, len(y))
        seed = check_random_state(self.random_state).randint(2**31, size=4)
        split_rng, features_rng, sampler_rng = np.random.default_rng(seed).spawn(3)
        anchor_rows, certified_rows = split_rows(len(y), fraction, split_rng, labelling.groups)
        warn_if_copied(X, encoded, anchor_rows, certified_rows)

        rows = labelling.onto(replace(Rows.of(X, encoded, weights, family), offset=offset))
        self.features_: Any = None
        if is_word(self.features):
            with worker_threads(n_jobs):
                self.features_, X = fit_table(
                    self.features, rows, anchor_rows, fraction, settings, features_rng
                )
            settings = replace(settings, layout=self.features_.layout())
        elif self.features is not None:
            self.features_, X = fit_features(self, X, y, anchor_rows, features_rng)
        rows = replace(rows, X=X)
        check_size(rows, settings)
        check_not_tiny(X)
        check_risk_suits(settings.risk, rows, class_weight)
        with worker_threads(n_jobs):
            self.posterior_, self._fit_ = fit_posterior(
                rows,
                (anchor_rows, certified_rows),
                settings,
                feature_names(self, X.shape[1]),
                sampler_rng,
            )
        self._publish(settings)

    def _learn_columns(self, X: Any) -> Any:
        """Record the columns, and return X in the form that `features` takes."""
        if is_word(self.features):
            return as_table(self, X, reset=True)
        checked = numeric_matrix(self, X) if self.features is None else indexable(X)[0]
        check_columns(self, X, reset=True)
        return checked

    def _publish(self, settings: Settings) -> None:
        fit, risk = self._fit_, settings.risk
        self.coef_, self.intercept_ = self.posterior_._means(self._predicting)
        self.gamma_, self.screened_ = fit.density.gamma, fit.screened
        self.prior_scale_, self.suspect_ = fit.prior_scale, fit.suspect
        if fit.evidence is not None and fit.evidence.quantity.clip is not None:
            self.clip_ = fit.evidence.quantity.clip
        elif settings.clip is not None:
            self.clip_ = settings.clip
        if fit.outlier_share is not None:
            self.contamination_ = fit.outlier_share
        if isinstance(risk, MedianOfMeans):
            self.n_blocks_ = max(tuned.n_blocks for tuned in fit.density.risks)
            if risk.contamination != "auto":
                self.contamination_ = float(risk.contamination)

    def _matrix(self, X: Any) -> Matrix:
        """Return new rows in the space in which the model is linear."""
        check_is_fitted(self)
        if isinstance(self.features_, Table):
            return self.features_.transform(as_table(self, X, reset=False))
        if self.features_ is not None:
            check_columns(self, X, reset=False)
            return numeric_matrix(self, through(self.features_, X), OUTPUT)
        # A table's names explain more than its values do; a bare vector has no columns to count.
        has_names = hasattr(X, "columns")
        if has_names:
            check_columns(self, X, reset=False)
        matrix = numeric_matrix(self, X)
        if not has_names:
            check_columns(self, matrix, reset=False)
        return matrix

    @property
    def _predicting(self) -> slice:
        """The draws behind `predict`: all of them, or one."""
        draw = self._fit_.draw
        return slice(None) if draw is None else slice(draw, draw + 1)

    def _reduce(
        self, X: Matrix, reduce: Any, draws: slice = slice(None), *, at_mean: bool = False
    ) -> Array:
        """Apply `reduce` to tiles of standardised scores, (n_rows, n_outputs, n_draws)."""
        theta = self.posterior_._theta[draws]
        theta = theta.mean(axis=0, keepdims=True) if at_mean else theta
        with worker_threads(self.n_jobs):
            return reduce_scores(X, theta, self.posterior_._scaling, reduce)

    def _evidence(self) -> Evidence:
        if self._fit_.evidence is None:
            raise ValueError(self._fit_.refusal)
        return self._fit_.evidence

    def _before_scaling(self, slopes: Array) -> Evidence:
        """Return the evidence as if X's columns had not been multiplied by `slopes`.

        The anchor standardises, so a scaler cancels, but for columns that are constant on the
        anchor rows. Their density is in the units given to `fit`, which the scaler learned from
        every row, so it is taken again in the original units.
        """

        def change(part: Evidence) -> Array:
            unseen = part.unseen
            assert unseen is not None
            return unseen.log_density() - unseen.log_density(np.abs(slopes[unseen.columns]))

        return self._evidence().recharged(change)

    def coef_interval(self, level: float = 0.9) -> Array:
        """Return central credible intervals for the coefficients.

        Their width depends on γ. Use ``gamma="calibrated"`` if they are to cover at `level`.

        Parameters
        ----------
        level : float in (0, 1), default=0.9

        Returns
        -------
        ndarray of shape (n_columns, 2), or (n_outputs, n_columns, 2) for a classifier
        """
        check_is_fitted(self)
        warn_if_misweighted(self._fit_.density.repeats)
        return np.moveaxis(np.quantile(self.posterior_.coef, tails(level), axis=0), 0, -1)

    def summary(self, level: float = 0.9, delta: float = 0.05) -> Summary:
        """Return a printable table of the coefficients, with diagnostics and the certificate.

        The certificate is that of `certificate`, which cannot see what was done before `fit`.

        Parameters
        ----------
        level : float in (0, 1), default=0.9
            Of the credible intervals, as in `coef_interval`.
        delta : float in (0, 1), default=0.05
            Of the certificate.

        Returns
        -------
        Summary
            It prints as text, and as HTML in a notebook. Its ``to_frame()`` gives a pandas
            DataFrame with the columns mean, sd, lower and upper.
        """
        check_is_fitted(self)
        warn_if_misweighted(self._fit_.density.repeats)
        return summary(self, level, delta)

    def to_arviz(self) -> Any:
        """Return the draws of ``coef`` and ``intercept`` for ArviZ, which must be installed.

        The ``posterior`` group has one chain for each run of the sampler. By default there is one
        run, and R-hat, which compares chains, then says nothing. To check convergence, fit with
        ``sampler=TemperedSMC(n_runs=4)``; the first chain holds the draws that predict. The runs
        are independent, but all set out from the same first fit. Draws are in no time order, so
        prefer ``posterior_.ess`` to ArviZ's ESS.

        After ``sampler="emcee"``, ``posterior`` holds emcee's thinned chain, with a chain for
        each walker, and the draws that predict and are certified are in the group ``sealed``.
        Walkers move by each other's positions, so they are not independent chains. A high R-hat
        or a low ESS shows that the run was too short, but good values do not show the reverse.
        No diagnostic sees a region that was never visited, and the certificate relies on none.

        Returns
        -------
        arviz.InferenceData, or xarray.DataTree with ArviZ 1
        """
        return to_arviz(self)

    def log_posterior(
        self,
        coef: ArrayLike,
        intercept: ArrayLike,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
    ) -> Any:
        """Return -γR̂ + log π, for those who bring their own sampler or check this one.

        π is a normalised density in your units, so the exponential integrates to the evidence.

        Parameters
        ----------
        coef, intercept : array-like
            In the shapes of ``coef_`` and ``intercept_``, or with a leading axis of draws.
        X, y, sample_weight
            The training data, in the order given to `fit`. The estimator keeps none of it.

        Returns
        -------
        float, or ndarray of shape (n_draws,)
        """
        return self._log_posterior(coef, intercept, X, y, sample_weight, None)

    def _log_posterior(
        self, coef: Any, intercept: Any, X: Any, y: Any, sample_weight: Any, exposure: Any
    ) -> Any:
        X, y, density = self._matrix(X), self._encode(y), self._fit_.density
        check_consistent_length(X, y)
        if len(y) != len(density.in_risk):
            raise ValueError(
                f"log_posterior needs the {len(density.in_risk)} training rows; got {len(y)}."
            )
        if density.has_sample_weight and sample_weight is None:
            raise ValueError("log_posterior needs the sample_weight that was given to fit.")
        rows = Rows.of(X, y, sample_weights(sample_weight, y), self._family)
        rows = replace(rows, offset=exposure_offset(rows.family, exposure, len(y)))
        raw, is_single = stack_parameters(coef, intercept, self.coef_.shape)
        with worker_threads(self.n_jobs):
            values = density(raw, rows, self.posterior_._theta.mean(axis=0))
        return float(values[0]) if is_single else values


def tails(level: float) -> Array:
    """Return the two quantile levels of a central interval."""
    return 0.5 + np.array([-0.5, 0.5]) * check_number("level", level, 0, 1)


def check_risk_suits(risk: Any, rows: Rows, class_weight: Array | str | None) -> None:
    if isinstance(class_weight, np.ndarray) and not (rows.weights @ class_weight[rows.y]) > 0:
        raise ValueError("class_weight and sample_weight together give every row a weight of zero.")
    if class_weight is not None or np.ptp(rows.weights):
        check_takes_weights(risk)
    if (
        isinstance(risk, MedianOfMeans)
        and risk.n_blocks != "auto"
        and int(risk.n_blocks) > len(rows)
    ):
        raise ValueError(f"n_blocks={risk.n_blocks} is more than the {len(rows)} rows given.")

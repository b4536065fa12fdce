"""What the four linear estimators share."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.sparsefuncs import min_max_axis
from sklearn.utils.validation import check_is_fitted

from skpacbayes._core.measurement import Assumption, Measurement
from skpacbayes._core.rows import Rows
from skpacbayes._core.run import Split
from skpacbayes._estimators.features import OUTPUT, fit_features, through
from skpacbayes._estimators.inputs import (
    check_not_tiny,
    numeric_matrix,
    read_X,
    sample_weights,
    stack_parameters,
)
from skpacbayes._estimators.parameters import check_anchor_fraction, check_jobs, check_settings
from skpacbayes._estimators.parts import absorbs_nan
from skpacbayes._estimators.reports import feature_names
from skpacbayes._estimators.sampled import SampledEstimator, tails
from skpacbayes._estimators.tables import fit_table, reads_tables
from skpacbayes._families.family import Family, family_of
from skpacbayes._features.table import Table
from skpacbayes._fitting.alerts import warn_if_misweighted
from skpacbayes._models.linear.blocks import Layout
from skpacbayes._models.linear.design import reduce_scores
from skpacbayes._models.linear.hypotheses import LinearClass
from skpacbayes._models.settings import Settings
from skpacbayes._threads import worker_threads
from skpacbayes._types import Array, Matrix


class LinearGibbs(SampledEstimator):
    """A Gibbs posterior over linear models."""

    features: Any

    @abstractmethod
    def _risk(self) -> Any:
        """Return the checked risk estimator."""

    @abstractmethod
    def _learn_targets(self, y: Any) -> tuple[Array, Array, Array | str | None]:
        """Record any classes, and return y checked, y encoded, and the class weights."""

    @abstractmethod
    def _encode(self, y: Any) -> Array:
        """Return y as responses or class codes."""

    @property
    def _family(self) -> Family:
        return family_of(self._fit_.density.loss, len(getattr(self, "classes_", ())))

    @property
    def _form(self) -> Any:
        """What `read_X` makes of X."""
        if self.features is None:
            return "numbers"
        return "cells" if reads_tables(self.features) else "as given"

    @property
    def coef_(self) -> Array:
        """The mean of the draws' coefficients, unless `features` is a transformer of yours."""
        check_is_fitted(self)  # its error is an AttributeError too
        if self.features_ is not None and not isinstance(self.features_, Table):
            raise AttributeError(
                f"With features={self.features_!r} there is no coef_, since feature selectors and "
                "shap would take it for slopes on the columns of X. The coefficients of the "
                "transformer's output are in features_coef_."
            )
        return self.features_coef_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        takes_tables = reads_tables(self.features)
        tags.input_tags.sparse, tags.input_tags.categorical = not takes_tables, takes_tables
        tags.input_tags.allow_nan = takes_tables or absorbs_nan(self.features)
        return tags

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, *, groups: Any, subgroups: Any, **side: Any
    ) -> None:
        y, encoded, class_weight = self._learn_targets(y)
        settings = check_settings(self, self._risk(), class_weight)
        fraction, weights = check_anchor_fraction(self), sample_weights(sample_weight, y)
        X = read_X(self, X, self._form, reset=True)
        check_consistent_length(X, y)
        family = family_of(settings.loss, len(getattr(self, "classes_", ())))
        rows = replace(Rows.of(X, encoded, weights, family), side=family.read_side(side, len(y)))
        family.check(rows)
        if isinstance(class_weight, np.ndarray) and not weights @ class_weight[rows.y] > 0:
            raise ValueError(
                "class_weight and sample_weight together give every row a weight of zero."
            )
        rows, split, (features_rng, rng) = self._split(rows, groups, subgroups, fraction)
        self.features_: Any = None
        layout, X = Layout(), rows.X
        if reads_tables(self.features):
            with worker_threads(check_jobs(self.n_jobs)):
                self.features_, X = fit_table(
                    self.features, rows, split[0], fraction, settings, features_rng
                )
            layout = self.features_.layout()
        elif self.features is not None:
            self.features_, X = fit_features(self, X, y, split[0], features_rng)
        check_not_tiny(X)
        rows = replace(rows, X=X)
        anchor, certified = map(rows.take, split)
        model = LinearClass(settings, layout, self._familiar(anchor, settings, layout))
        versions, both_ways = [certified], replace(certified, familiar=model.familiar)
        if model.familiar is not None:  # whether a plain matrix holds levels, only `certify` knows
            versions = [both_ways] if layout.blocks.size else [certified, both_ways]
        names, sides = feature_names(self, X.shape[1]), Split(anchor, tuple(versions))
        start = self._sample(model, rows, sides, split[0], names, rng)
        theta = (
            self._fit_.center
            if self._fit_.draw is None
            else self.posterior_._theta[self._fit_.draw]
        )
        coef, intercept = self.posterior_._linear(theta)
        self.features_coef_, self.intercept_ = coef, intercept[()]
        self.prior_scale_ = start.prior_scale
        self._add_scope(rows)

    def _familiar(self, anchor: Rows, settings: Settings, layout: Layout) -> Array | None:
        """Return `Rows.familiar`, for the columns whose presence may depend on certified rows."""
        has_fixed_list = np.ndim(settings.prior.loc) or np.ndim(settings.prior.scale)
        self._covers_levels_ = self.features is None and len(anchor) > 0 and not has_fixed_list
        familiar = np.where(layout.is_appended, 0.0, np.nan)
        if self._covers_levels_:
            X = anchor.X[anchor.index]
            low, high = min_max_axis(X, 0) if sparse.issparse(X) else (X.min(0), X.max(0))
            # Without an intercept, a constant column takes its place.
            is_constant = (low == high) & ((low == 0) | settings.fit_intercept)
            familiar = np.where(is_constant, low.astype(float), np.nan)
            self._covers_levels_ = not is_constant.all()
        return familiar if 0 < np.isnan(familiar).sum() < len(familiar) else None

    def _add_scope(self, rows: Rows) -> None:
        """Have certificates name the dates and the exposures that they are about."""
        periods = self.features_.periods if isinstance(self.features_, Table) else {}
        scope = [
            Assumption("period", f"{name!r} is from {first} to {last}")
            for name, (first, last) in periods.items()
        ]
        if (exposure := rows.side.get("exposure")) is not None:
            scope.append(Assumption("exposure", f"{exposure.min():.3g} to {exposure.max():.3g}"))
        self._scope_ = tuple(scope)

    def _matrix(self, X: Any) -> Matrix:
        """Return new rows in the space in which the model is linear."""
        check_is_fitted(self)
        if self.features_ is None:
            return read_X(self, X, "numbers", reset=False)
        if isinstance(self.features_, Table):
            return self.features_.transform(read_X(self, X, "cells", reset=False))
        X = read_X(self, X, "as given", reset=False)
        return numeric_matrix(self, through(self.features_, X), OUTPUT)

    def _reduce(self, X: Matrix, reduce: Any, theta: Array | None = None) -> Array:
        """Apply `reduce` to tiles of standardised scores, (n_rows, n_scores, n_draws).

        They are those of all the draws, or of the parameters `theta`.
        """
        theta = self.posterior_._theta if theta is None else np.atleast_2d(theta)
        with worker_threads(self.n_jobs):
            return reduce_scores(X, theta, self.posterior_._scaling, reduce)

    def _before_scaling(self, measurement: Measurement, slopes: Array) -> Measurement:
        """Return the measurement as if X's columns had not been multiplied by `slopes`.

        The anchor standardises, so a scaler cancels, but for columns that are constant on the
        anchor rows. Their density is in the units given to `fit`, which the scaler learned from
        every row, so it is taken again in the original units.
        """

        def change(part: Measurement) -> Array:
            unseen = part.unseen
            assert unseen is not None
            return unseen.log_density() - unseen.log_density(np.abs(slopes[unseen.columns]))

        return measurement.recharged(change)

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
        return self._log_posterior(coef, intercept, X, y, sample_weight)

    def _log_posterior(
        self, coef: Any, intercept: Any, X: Any, y: Any, sample_weight: Any, **side: Any
    ) -> Any:
        X, y, family = self._matrix(X), self._encode(y), self._family
        rows = Rows.of(X, y, self._check_training_rows(X, y, sample_weight), family)
        family.check(rows := replace(rows, side=family.read_side(side, len(y))))
        shape = self.posterior_._linear(self._fit_.center)[0].shape
        raw, is_single = stack_parameters(coef, intercept, shape)
        with worker_threads(self.n_jobs):
            values = self._fit_.density(raw, rows, self.posterior_._theta.mean(axis=0))
        return float(values[0]) if is_single else values

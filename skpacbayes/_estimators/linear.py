"""What the four linear estimators share."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.sparsefuncs import min_max_axis
from sklearn.utils.validation import check_is_fitted

from skpacbayes._checks import check_flag
from skpacbayes._core.measurement import Assumption, Measurement
from skpacbayes._core.rows import Rows
from skpacbayes._core.run import Split
from skpacbayes._errors.cells import Doubts
from skpacbayes._errors.report import ErrorReport, report_errors
from skpacbayes._estimators.features import OUTPUT, fit_features, through, with_rows
from skpacbayes._estimators.inputs import (
    check_not_tiny,
    numeric_matrix,
    read_X,
    sample_weights,
    stack_parameters,
)
from skpacbayes._estimators.parameters import check_anchor_fraction, check_jobs, check_settings
from skpacbayes._estimators.parts import absorbs_nan, fits, input_tags, parameters, walk
from skpacbayes._estimators.repair import (
    Repair,
    TableJudge,
    has_cells,
    learn_ranges,
    price_of_choice,
    repaired,
    wrong_rows,
)
from skpacbayes._estimators.sampled import SampledEstimator, tails
from skpacbayes._estimators.tables import fit_table, reads_tables
from skpacbayes._families.family import Family, family_of
from skpacbayes._features.cells import frame_or_array
from skpacbayes._features.frames import column_names, row_labels, take_rows
from skpacbayes._features.table import Table
from skpacbayes._models.linear.blocks import Layout
from skpacbayes._models.linear.design import reduce_scores
from skpacbayes._models.linear.hypotheses import LinearClass
from skpacbayes._models.settings import Settings, check_size
from skpacbayes._threads import worker_threads
from skpacbayes._traits import traits
from skpacbayes._types import Array, Matrix


class LinearGibbs(SampledEstimator):
    """A Gibbs posterior over linear models."""

    features: Any
    repair: bool | str
    _repair_: Repair | None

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
        settings = replace(settings, loss=settings.loss._given(side))
        fraction, weights = check_anchor_fraction(self), sample_weights(sample_weight, y)
        X = read_X(self, X, self._form, reset=True)
        check_consistent_length(X, y)
        family = family_of(settings.loss, len(getattr(self, "classes_", ())))
        rows = replace(Rows.of(X, encoded, weights, family), side=family.read_side(side, len(y)))
        family.check(rows)
        family.check_fittable(rows)
        if isinstance(class_weight, np.ndarray) and not weights @ class_weight[rows.y] > 0:
            raise ValueError(
                "class_weight and sample_weight together give every row a weight of zero."
            )
        if self.features is None:  # otherwise the columns are not known yet
            check_size(rows, settings)
        judge, doubts, repairs, is_choice = self._judge_cells(rows, fraction)
        # The split's two sides are read as `predict` will read them, and never as `judge` does.
        deployed, made = None, doubts.take(slice(0))
        if judge is not None and repairs:
            larger = check_anchor_fraction(self, has_more_to_learn=True)
            labelled, split, (features_rng, rng) = self._split(rows, groups, subgroups, larger)
            options = {"reads_codes": self._reads_codes, "is_dirty": is_choice}
            offer = TableJudge.for_predict(labelled.take(split[0]), **options)
            found = offer.judge(X)
            if is_choice and offer.does_harm(rows, found):
                cells, doubts = judge.model.switched_off(doubts)
                judge = replace(judge, model=cells)
            else:
                deployed, made, rows, fraction = offer, found, labelled, larger
                judge, doubts = judge.in_step(doubts, made, X.shape)
        if deployed is None:
            rows, split, (features_rng, rng) = self._split(rows, groups, subgroups, fraction)
        price = price_of_choice(repairs=deployed is not None) if is_choice else 0.0
        rows = replace(rows, X=repaired(X, made))
        layout, Z, table_price = self._learn_features(
            rows, y, split[0], fraction, settings, features_rng
        )
        layout, price = replace(layout, is_sparse=settings.is_sparse), price + table_price
        check_not_tiny(Z)
        rows, cleaned = replace(rows, X=Z), repaired(X, doubts)
        anchor = replace(rows, weights=rows.weights * ~wrong_rows(made, len(y))).take(split[0])
        certified = rows.take(split[1])
        if len(changed := np.union1d(doubts.rows, made.rows)):
            rows = replace(
                rows, X=with_rows(Z, changed, self._encoded(take_rows(cleaned, changed)))
            )
        model = LinearClass(settings, layout, self._familiar(anchor, settings, layout))
        versions, both_ways = [certified], replace(certified, familiar=model.familiar)
        if model.familiar is not None:  # whether a plain matrix holds levels, only `certify` knows
            versions = [both_ways] if layout.blocks.size else [certified, both_ways]
        sides = Split(anchor, tuple(versions), price, wrong_rows(doubts, len(y)))
        start = self._sample(model, rows, sides, split[0], rng)
        self.suspect_[doubts.rows] = self.suspect_[made.rows[made.repaired]] = True
        self.screened_ |= sides.dropped
        if (report := self._fit_.suspect_report) is not None:
            report = replace(report, n_cells=int(self.suspect_.sum()) - report.n_suspects)
            self._fit_ = replace(self._fit_, suspect_report=report)
        self._repair_ = None
        if has_cells(X):
            ranges = learn_ranges(cleaned, reads_codes=self._reads_codes)
            self._repair_ = Repair(*ranges, judge, deployed)
        theta = (
            self._fit_.center
            if self._fit_.draw is None
            else self.posterior_._theta[self._fit_.draw]
        )
        coef, intercept = self.posterior_._linear(theta)
        self.features_coef_, self.intercept_ = coef, intercept[()]
        self.prior_scale_ = start.prior_scale
        self._conclude(rows)

    @property
    def _reads_codes(self) -> bool:
        """Whole numbers are quantities, unless a user's encoder may take them for levels."""
        return not any(input_tags(step).categorical for _, step in walk(self.features, parameters))

    @property
    def _may_repair(self) -> bool:
        wanted = check_flag("repair", self.repair, words=("auto",))
        return traits(self._risk()).robust if wanted == "auto" else wanted

    def _judge_cells(
        self, rows: Rows, fraction: float
    ) -> tuple[TableJudge | None, Doubts, bool, bool]:
        """Judge all rows. Return also whether `predict` should repair, and whether they decide."""
        wanted = check_flag("repair", self.repair, words=("auto",))
        if wanted is True and not fraction:
            raise ValueError("anchor_fraction=0 leaves no rows on which to learn repair=True.")
        if not (has_cells(rows.X) and self._may_repair):
            return None, Doubts.join([]), False, False
        judge, doubts = TableJudge.for_fit(rows, reads_codes=self._reads_codes)
        if wanted is True or not fraction:
            return judge, doubts, wanted is True, False
        return judge, doubts, judge.model.is_dirty, True

    def _learn_features(
        self,
        rows: Rows,
        y: Array,
        anchor_rows: Array,
        fraction: float,
        settings: Settings,
        rng: np.random.Generator,
    ) -> tuple[Layout, Matrix, float]:
        """Fit `features` on the anchor rows. Return the columns of all rows, and their price."""
        self.features_: Any = None
        if self.features is None:
            return Layout(), rows.X, 0.0
        if not reads_tables(self.features):
            self.features_, Z = fit_features(self, rows.X, y, anchor_rows, rng)
            return Layout(), Z, 0.0
        with worker_threads(check_jobs(self.n_jobs)):
            self.features_, Z, price = fit_table(
                self.features, rows, anchor_rows, fraction, settings, rng
            )
        return self.features_.layout(), Z, price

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

    def _conclude(self, rows: Rows) -> None:
        """Have certificates name the dates, the exposures and the censoring that they are about."""
        periods = self.features_.periods if isinstance(self.features_, Table) else {}
        scope = [
            Assumption("period", f"{name!r} from {first} to {last}" + ", or missing" * has_gaps)
            for name, (first, last, has_gaps) in periods.items()
        ]
        if (exposure := rows.side.get("exposure")) is not None:
            scope.append(Assumption("exposure", f"{exposure.min():.3g} to {exposure.max():.3g}"))
        if "censored" in rows.side:
            scope.append(Assumption("censored"))
        self._scope_ = tuple(scope)

    def _table(self, X: Any) -> Any:
        """Return new rows, checked, in the form that `features` takes."""
        check_is_fitted(self)
        if self.features_ is None:
            return read_X(self, X, "numbers", reset=False)
        return read_X(
            self, X, "cells" if isinstance(self.features_, Table) else "as given", reset=False
        )

    def _encoded(self, X: Any) -> Matrix:
        if self.features_ is None:
            return X
        if isinstance(self.features_, Table):
            return self.features_.read(X)[:]
        return numeric_matrix(self, through(self.features_, X), OUTPUT)

    def _matrix(self, X: Any) -> Matrix:
        """Return new rows in the space in which the model is linear, after any repair.

        A `Table`'s rows are encoded only when they are indexed.
        """
        X = self._table(X)
        if self._repair_ is not None:
            X = self._repair_.for_predict(self._with_cells(X), self._column_names)
        return self.features_.read(X) if isinstance(self.features_, Table) else self._encoded(X)

    def _as_trained(self, X: Any, y: Array | None = None) -> Matrix:
        """Return `_matrix`, but with the repairs that the fit made in its own rows."""
        X = self._table(X)
        return self._encoded(
            X if self._repair_ is None else self._repair_.for_fit(self._with_cells(X), y)
        )

    @staticmethod
    def _with_cells(X: Any) -> Any:
        if has_cells(X):
            return X
        return X.toarray() if sparse.issparse(X) else frame_or_array(X)

    @property
    def _column_names(self) -> list[str]:
        unnamed = [f"x{j}" for j in range(getattr(self, "n_features_in_", 0))]
        return list(map(str, getattr(self, "feature_names_in_", unnamed)))

    def _notes(self) -> tuple[str, ...]:
        return () if self._repair_ is None else self._repair_.notes(self._column_names)

    def find_errors(self, X: Any, y: ArrayLike | None = None, **side: ArrayLike) -> ErrorReport:
        """List the values that are likelier wrong than right, and say what they should be.

        A robust fit, or one with ``repair=True``, has learned which accidents its table has. A
        plain one lists only the cells that lie far outside the training range. In the training
        rows, those with a listed value are the ones that `suspect_` marks.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_columns)
            Training rows or new ones.
        y : array-like of shape (n_rows,), default=None
            If it is given, a robust fit judges the responses too.
        **side : array-like of shape (n_rows,)
            What `fit` was given beside y, such as ``exposure``. Under "binomial", give the
            trials as ``sample_weight``; no other weights matter here.

        Returns
        -------
        ErrorReport
            It prints as text, and as HTML in a notebook. ``to_frame()`` gives a pandas DataFrame.
        """
        cells, rows = self._judge(X, y, side)
        errors, names = self._fit_.errors, self._column_names
        responses = None if rows is None or errors is None else errors.doubts(rows)
        if responses is not None and hasattr(self, "classes_"):
            labels = self._coded_classes.astype(object)
            values, suggested = labels[responses.values], labels[responses.suggested]
            responses = replace(responses, values=values, suggested=suggested)
        index, y_name = row_labels(X), str([*column_names(y), "y"][0])
        return report_errors(
            cells, names, index, n_rows=len(index), responses=responses, y_name=y_name
        )

    def _judge(self, X: Any, y: Any, side: Mapping[str, Any]) -> tuple[Doubts, Rows | None]:
        """Return the doubted cells and, given y, the rows as the fit would have read them."""
        table, cells = self._table(X), Doubts.join([])
        encoded = None if y is None else self._encode(y)
        check_consistent_length(table, encoded)
        if self._repair_ is not None:
            cells = self._repair_.doubts(self._with_cells(table), encoded)
        if encoded is None:
            return cells, None
        check_side_given(self, side)
        side = dict(side)
        weights = sample_weights(side.pop("sample_weight", None), encoded)
        rows = Rows.of(self._as_trained(X, encoded), encoded, weights, self._family)
        rows = rows.family.absorb_weights(
            replace(rows, side=rows.family.read_side(side, len(rows)))
        )
        rows = replace(rows, weights=np.ones(len(rows)))
        rows.family.check(rows)
        return cells, rows

    def _robust_scores(self, X: Any, y: Any, side: Mapping[str, Any]) -> Array | None:
        """Return `outlier_scores`, if the fit has a model of its errors."""
        check_is_fitted(self)
        if self._fit_.errors is None or y is None:
            return None
        cells, rows = self._judge(X, y, side)
        assert rows is not None
        return self._fit_.errors.outlier_scores(rows, cells)

    def _constants(self) -> dict[str, Array]:
        """Return the draws of what a model of one output has beside its coefficients, by name."""
        posterior, scaling = self.posterior_, self.posterior_._scaling
        extras = (posterior._theta[:, scaling.n_linear :] + scaling.extras).T
        own = {"intercept": posterior.intercept.ravel()} if scaling.fit_intercept else {}
        return self._family.constants(own, extras, list(self._coded_classes))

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
        """Return central intervals for the coefficients.

        They allow for uneven noise and for `groups`, as robust standard errors do. If you set
        `gamma` to a number or "bound", or set `temperature`, they are the draws' own quantiles.

        Parameters
        ----------
        level : float in (0, 1), default=0.9

        Returns
        -------
        ndarray of shape (n_columns, 2), or (n_outputs, n_columns, 2) for a classifier
        """
        check_is_fitted(self)
        draws = self._for_intervals(level).posterior_.coef
        return np.moveaxis(np.quantile(draws, tails(level), axis=0), 0, -1)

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
        check_is_fitted(self)
        y, family = self._encode(y), self._family
        check_consistent_length(X, y)
        X = self._as_trained(X, y)
        rows = Rows.of(X, y, self._check_training_rows(X, y, sample_weight), family)
        family.check(rows := replace(rows, side=family.read_side(side, len(y))))
        shape = self.posterior_._linear(self._fit_.center)[0].shape
        raw, is_single = stack_parameters(coef, intercept, shape)
        with worker_threads(self.n_jobs):
            values = self._fit_.density(raw, rows, self.posterior_._theta.mean(axis=0))
        return float(values[0]) if is_single else values


def check_side_given(estimator: Any, given: Mapping[str, Any]) -> None:
    """Refuse to judge y without the side inputs that any part of `estimator` was fitted with."""
    for _, part in walk(estimator, fits):
        for name in getattr(part, "_side_inputs_", ()):
            if given.get(name) is None:
                raise ValueError(
                    f"This model was fitted with {name}, so y cannot be judged without it. Pass "
                    f"{name}={', or exposure=1 if y holds rates' * (name == 'exposure')}. In a "
                    "search or a cross-validation, enable metadata routing and call "
                    f"set_score_request({name}=True)."
                )

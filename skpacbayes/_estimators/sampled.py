"""What the estimators with a sampled posterior share: the linear ones and the curve."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from sklearn.metrics import r2_score
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from skpacbayes._checks import check_number, row_numbers
from skpacbayes._core.measurement import Measurement
from skpacbayes._core.rows import Rows
from skpacbayes._core.run import Split
from skpacbayes._estimators.certified import CertifiedEstimator
from skpacbayes._estimators.inputs import sample_weights
from skpacbayes._estimators.parameters import check_jobs
from skpacbayes._estimators.reports import Summary, summary, to_arviz
from skpacbayes._families.noise import Noise
from skpacbayes._fitting.fit import Fit, fit_posterior
from skpacbayes._models.hypotheses import HypothesisClass
from skpacbayes._models.linear.sandwich import Sandwich
from skpacbayes._models.linear.start import Start
from skpacbayes._models.settings import check_size
from skpacbayes._threads import worker_threads
from skpacbayes._traits import traits
from skpacbayes._types import Array, Matrix
from skpacbayes._warnings import warn

_Self = TypeVar("_Self", bound="SampledEstimator")
_DOUBTED = 5.0  # sds of the noise


class SampledEstimator(CertifiedEstimator):
    """A Gibbs posterior, known by its draws."""

    n_jobs: int | None
    _fit_: Fit
    _risk: Callable[[], Any]

    def _sample(
        self,
        model: HypothesisClass[Any],
        rows: Rows,
        split: Split,
        anchor_rows: Array,
        rng: np.random.Generator,
    ) -> Start:
        """Fit, and set the attributes that every model has."""
        settings = model.settings
        check_size(rows, settings)
        is_weighted = settings.class_weight is not None or bool(np.ptp(rows.weights))
        settings.risk._check(len(rows), is_weighted=is_weighted)
        with worker_threads(check_jobs(self.n_jobs)):
            self.posterior_, self._fit_, problem = fit_posterior(
                model, rows, split, np.isin(np.arange(len(rows)), anchor_rows), rng
            )
        start, measurement = problem.start, self._fit_.measurement
        self.gamma_, self._side_inputs_ = self._fit_.density.gamma, tuple(rows.side)
        self.suspect_, self.screened_ = map(start.on_all_rows, (start.outliers, start.screened))
        if clip := settings.clip if measurement is None else measurement.quantity.clip:
            self.clip_ = clip
        if settings.looks_for_outliers:
            self.contamination_ = float(start.outliers.mean())
        self.__dict__.update(settings.risk._attributes(problem.risks))
        return start

    @property
    def _predicting(self) -> slice:
        """The draws behind `predict`: all of them, or one."""
        draw = self._fit_.draw
        return slice(None) if draw is None else slice(draw, draw + 1)

    @property
    def _noise(self) -> Noise:
        assert self._fit_.noise is not None
        return self._fit_.noise

    def _noise_at(self, X: Matrix, sample_weight: Any) -> Noise:
        """Return the noise of new rows, whose precisions may be known."""
        if sample_weight is None:
            return self._noise.at(X)
        weights = row_numbers("sample_weight", sample_weight, X.shape[0])
        if weights.min() <= 0:
            raise ValueError(f"A new row's sample_weight must be positive; got {weights.min():g}.")
        return self._noise.of_weights(weights).at(X)

    def _for_intervals(self: _Self, level: float | None = None) -> _Self:
        """Return a copy whose draws are stretched to the sandwich, if the fit has one.

        Their central intervals at `level` allow for the sandwich's own uncertainty too.
        """
        if (sandwich := self._fit_.sandwich) is None:
            return self
        level = None if level is None else check_number("level", level, 0, 1)
        twin, theta = object.__new__(type(self)), self._stretched(sandwich, level)
        twin.__dict__ = vars(self) | {"posterior_": replace(self.posterior_, _theta=theta)}
        return twin

    def _stretched(self, sandwich: Sandwich, level: float | None) -> Array:
        return self.posterior_._theta.mean(axis=0) + sandwich.widening(level) * sandwich.stretched

    def _band_draws(self, X: Any, level: float, **side: Any) -> Array:
        """Return `predict_draws`, stretched so that their quantiles give a band at `level`."""
        return self._for_intervals(level).predict_draws(X, **side)  # type: ignore[attr-defined]

    def _r2(self, y: Array, predictions: Array, sample_weight: Any, distances: Array) -> float:
        """Return R², and warn if a robust fit owes most of its error to rows that it doubts."""
        score = r2_score(y, predictions, sample_weight=sample_weight)
        errors = sample_weights(sample_weight, y) * np.square(y - predictions)
        is_doubted = distances > _DOUBTED
        if traits(self._risk()).robust and errors[is_doubted].sum() > errors.sum() / 2:
            warn(
                f"Most of the squared error in this R² comes from {is_doubted.sum()} of the "
                f"{len(y)} rows, which this robust fit takes to be wrong. R² rewards a model that "
                "follows such rows, so a search by it may pick one that is not robust. Pass "
                "scoring=skpacbayes.metrics.robust_scorer('squared_error')."
            )
        return score

    def _notes(self) -> tuple[str, ...]:
        """Return what `summary` says beside its table."""
        return ()

    def _measurement(self) -> Measurement:
        if self._fit_.measurement is None:
            raise ValueError(self._fit_.refusal)
        return self._fit_.measurement

    def _check_training_rows(self, X: Any, y: Array, sample_weight: Any) -> Array:
        """Return the weights of rows that must be those of the fit."""
        check_consistent_length(X, y)
        density = self._fit_.density
        if len(y) != len(density.in_risk):
            raise ValueError(
                f"log_posterior needs the {len(density.in_risk)} training rows; got {len(y)}."
            )
        if density.has_sample_weight and sample_weight is None:
            raise ValueError("log_posterior needs the sample_weight that was given to fit.")
        return sample_weights(sample_weight, y)

    def summary(self, level: float = 0.9, delta: float = 0.05) -> Summary:
        """Return a printable table of the parameters, with diagnostics and the certificate.

        The certificate is that of `certificate`, which cannot see what was done before `fit`.

        Parameters
        ----------
        level : float in (0, 1), default=0.9
            Of the intervals. They, and the sd, are as in `coef_interval` or `param_interval`.
        delta : float in (0, 1), default=0.05
            Of the certificate.

        Returns
        -------
        Summary
            It prints as text, and as HTML in a notebook. Its ``to_frame()`` gives a pandas
            DataFrame with the columns mean, sd, lower and upper.
        """
        check_is_fitted(self)
        table = summary(self, level, delta)
        return replace(table, notes=table.notes + self._notes())

    def to_arviz(self) -> Any:
        """Return the draws for ArviZ, which must be installed.

        The variables are ``coef`` and ``intercept``, or one for each parameter of a curve.

        The ``posterior`` group has one chain for each run of the sampler. By default there is one
        run, and R-hat, which compares chains, then says nothing. To check convergence, fit with
        ``sampler=TemperedSMC(n_runs=4)``; the first chain holds the draws that predict. The runs
        are independent, but all set out from the same first fit. The draws keep the order of
        `predict_draws`. It is no time order, and the second half nearly mirrors the first, so
        ArviZ's ESS is noisy on few draws. Prefer ``posterior_.ess``.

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


def tails(level: float) -> Array:
    """Return the two quantile levels of a central interval."""
    return 0.5 + np.array([-0.5, 0.5]) * check_number("level", level, 0, 1)

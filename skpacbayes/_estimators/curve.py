"""The estimator for a function of the user's."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from skpacbayes._checks import check_choice, check_flag, check_number
from skpacbayes._core.options import Disagreement
from skpacbayes._core.rows import Rows
from skpacbayes._core.run import Split
from skpacbayes._errors.cells import Doubts
from skpacbayes._errors.report import ErrorReport, report_errors
from skpacbayes._estimators.curve_inputs import check_curves
from skpacbayes._estimators.inputs import read_X, responses, sample_weights
from skpacbayes._estimators.parameters import check_risk
from skpacbayes._estimators.sampled import SampledEstimator, tails
from skpacbayes._families.family import family_of
from skpacbayes._families.real import Real
from skpacbayes._features.frames import column_names, row_labels
from skpacbayes._models.curve.function import TILE, as_x
from skpacbayes._models.curve.probing import (
    check_finite_at_p0,
    check_row_wise,
    with_broadcasting,
    with_layout,
)
from skpacbayes._models.linear.sandwich import Sandwich
from skpacbayes._quantities.capped_loss import CappedLoss
from skpacbayes._threads import slices, thread_map, worker_threads
from skpacbayes._types import Array

_ANCHOR_FRACTION = 0.25
_LEAST_TILE_ROWS = 256
_VISIBLE = 0.1  # posterior sds
_STEP = 1e-3  # posterior sds, over which the slopes of the curve are read
_MOST_LOG = 300.0  # so that a stretched factor stays finite


class GibbsCurveRegressor(RegressorMixin, SampledEstimator):
    """A Gibbs posterior over the parameters of a curve that you write, with a certificate.

    `func`, `p0` and `bounds` mean what they do in ``scipy.optimize.curve_fit``. The fit searches
    from `p0` and far around it, follows bent posteriors and several modes, and warns with a
    ``ConvergenceWarning`` when the result may be wrong. X may be a vector. See :doc:`/curves`.

    Parameters
    ----------
    func : callable
        ``func(x, *params)`` returns one value for each row, from that row alone. `x` has shape
        (n_rows,) if X has one column, and otherwise (n_columns, n_rows). Parameters at which it is
        not finite on a training row get no posterior mass.
    p0 : array-like of shape (n_params,), default=None
        A first guess, at which `func` must be finite. None is all ones, or the middle of the
        bounds. A certificate assumes that it was not computed from the data.
    bounds : (lower, upper) or scipy.optimize.Bounds, default=None
        Each side is a number, or one for each parameter. `func` is never called outside them.
    loss : str or RegressionLoss, default="squared_error"
        "squared_error", "absolute_error", "huber", "quantile", or an object from
        `skpacbayes.losses`. Losses with a log link are refused.
    risk : str, Risk or callable, default="mean"
        "mean", or one that withstands bad rows: "median_of_means", "trimmed_mean", "catoni" or
        "soft_truncation". As in `GibbsRegressor`.
    prior : str or Prior, default="auto"
        "auto" is a Cauchy distribution around the best fit, with a scale of at least twice each
        parameter's size, or on the logarithm of a multiplier that is known only to within a factor.
        "gaussian", "laplace" and "student_t" change only its family. Where other
        parameters give the very same curve, as with the sign of a width, these keep the ones
        nearest to `p0`. The `loc` and `scale` of a `Prior` object are in the parameters' own
        units. Every prior is cut off at the bounds.
    gamma : float, "auto", "calibrated" or "bound", default="auto"
        The inverse temperature, as in `GibbsRegressor`. Under the squared error, "auto" gives the
        posterior of Gaussian noise, widened on few rows as Student's t is.
    temperature : float, default=1.0
        Divides γ.
    predict_with : {"average", "draw"}, default="average"
        Whether `predict` averages the draws' curves, or uses one draw picked at random. The second
        lets ``certificate(target="predict")`` work without unlabelled rows.
    clip : float or "auto", default="auto"
        The residual at which the certified loss is capped. "auto" is twice a robust sd of y.
    anchor_fraction : float in [0, 1) or "auto", default="auto"
        The share of the rows that is set aside to learn the certificate's reference distribution.
        They still shape the posterior. "auto" is 0.25, and 0 needs a number for `clip`.
    sampler : {"smc", "emcee"}, TemperedSMC or Emcee, default="smc"
    n_draws : int or "auto", default="auto"
        "auto" is from 256 to 4,096: fewer on many rows, and under a robust risk.
    vectorized : bool or "auto", default="auto"
        True promises that `func` broadcasts: given each parameter as a column of shape
        (n_draws, 1), it returns (n_draws, n_rows). "auto" tries that, and checks each such call
        against a plain one. False passes only numbers, which is much slower.
    n_jobs : int, default=None
        Threads that call `func` at once. The result does not depend on it.
    verbose : bool, default=False
        Show a progress bar.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    params_ : ndarray of shape (n_params,)
        The posterior mean. If the posterior is so bent or split that the curve of its mean fits
        poorly, it is the posterior's peak instead. With ``predict_with="draw"`` it is that draw.
    param_names_ : list of str
        From the signature of `func`.
    posterior_ : Posterior
        Its ``params`` are the draws, of shape (n_draws, n_params).
    suspect_ : bool ndarray of shape (n_rows,)
        The training rows that stand apart from the curve through the others. Only a robust risk,
        or a loss other than the squared error, looks for them.
    screened_ : bool ndarray of shape (n_rows,)
        The suspects that were left out of the risk, because it could not have withstood them.
    gamma_ : float
    clip_ : float
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> import numpy as np
    >>> def decay(t, height, rate):
    ...     return height * np.exp(-rate * t)
    >>> rng = np.random.default_rng(0)
    >>> t = rng.uniform(0, 10, 100)
    >>> y = decay(t, 5.0, 0.4) + rng.normal(0, 0.05, 100)
    >>> y[:5] = 20
    >>> model = GibbsCurveRegressor(decay, [1, 1], risk="median_of_means", random_state=0)
    >>> model.fit(t, y).params_.round(1)
    array([5. , 0.4])
    >>> np.flatnonzero(model.suspect_)
    array([0, 1, 2, 3, 4])
    """

    def __init__(
        self,
        func: Callable[..., Any],
        p0: ArrayLike | None = None,
        *,
        bounds: Any = None,
        loss: Any = "squared_error",
        risk: Any = "mean",
        prior: Any = "auto",
        gamma: float | str = "auto",
        temperature: float = 1.0,
        predict_with: str = "average",
        clip: float | str = "auto",
        anchor_fraction: float | str = "auto",
        sampler: Any = "smc",
        n_draws: int | str = "auto",
        vectorized: bool | str = "auto",
        n_jobs: int | None = None,
        verbose: bool | int = False,
        random_state: Any = None,
    ) -> None:
        self.func = func
        self.p0 = p0
        self.bounds = bounds
        self.loss = loss
        self.risk = risk
        self.prior = prior
        self.gamma = gamma
        self.temperature = temperature
        self.predict_with = predict_with
        self.clip = clip
        self.anchor_fraction = anchor_fraction
        self.sampler = sampler
        self.n_draws = n_draws
        self.vectorized = vectorized
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # func need not suit the data of a generic check
        return tags

    def _fit(self, X: Any, y: Any, sample_weight: Any, *, groups: Any, subgroups: Any) -> None:
        y, model = responses(self, y), check_curves(self)
        vectorized = check_flag("vectorized", self.vectorized, words=("auto",))
        share = check_number(
            "anchor_fraction", self.anchor_fraction, 0, 1, ends="[)", words=("auto",)
        )
        weights, X = sample_weights(sample_weight, y), read_X(self, X, "curve", reset=True)
        if len(X) != len(y) == X.shape[1]:
            raise ValueError(
                f"X has shape {X.shape}, and needs one row for each of the {len(y)} responses. "
                "Pass the transpose of what curve_fit takes: np.transpose(X)."
            )
        check_consistent_length(X, y)
        x = as_x(X)
        curve = with_layout(model.curve, x, getattr(self, "feature_names_in_", ()))
        check_finite_at_p0(curve, x)
        check_row_wise(curve, x, curve.p0)
        model = replace(model, curve=with_broadcasting(curve, x, vectorized))
        rows = Rows.of(X, y, weights, family_of(model.settings.loss))
        fraction = _ANCHOR_FRACTION if share == "auto" else share
        rows, split, (rng, _) = self._split(rows, groups, subgroups, fraction)
        self.param_names_ = list(curve.names)
        sides = Split(rows.take(split[0]), (rows.take(split[1]),))
        self._sample(model, rows, sides, split[0], rng)
        fit = self._fit_
        self.params_ = (fit.center if fit.draw is None else self.posterior_._theta[fit.draw]).copy()

    def _table(self, X: Any) -> Array:
        check_is_fitted(self)
        return read_X(self, X, "curve", reset=False)

    def _reduce(
        self, X: Array, reduce: Callable[[Array], Array], draws: slice = slice(None)
    ) -> Array:
        """Apply `reduce` to runs of the draws' curves, (n_rows, n_draws), NaN where not finite."""
        curve, params = self._fit_.density.curve, self.posterior_._theta[draws]

        def evaluate(part: slice) -> Array:
            values = curve.values(as_x(X[part]), params)
            if not (is_finite := np.isfinite(values)).all():
                curve.at(as_x(X[part]), params[0])  # if the function raised, say so
                values[~is_finite] = np.nan
            return reduce(values.T)

        parts = slices(len(X), max(TILE // len(params), _LEAST_TILE_ROWS))
        with worker_threads(self.n_jobs):
            return np.concatenate(list(thread_map(evaluate, parts)))

    def _moments(self, X: Array) -> Array:
        """Return the mean and the stretched sd of the draws' curves, as (2, n_rows)."""

        def moments(values: Array) -> Array:
            mean = _finite_mean(values)
            return np.column_stack([mean, np.sqrt(_finite_mean(np.square(values - mean[:, None])))])

        mean, sd = self._reduce(X, moments).T
        return np.array([mean, sd * self._ratios(X)])

    def _ratios(self, X: Array, level: float | None = None) -> Array:
        """Return the factor by which the sandwich stretches the curve's value at each row."""
        if (sandwich := self._fit_.sandwich) is None:
            return np.ones(len(X))
        curve, center = self._fit_.density.curve, self._fit_.center
        steps = np.diag(_STEP * self.posterior_._theta.std(axis=0))
        ends = np.clip([center + steps, center - steps], curve.lower, curve.upper)
        with np.errstate(all="ignore"):
            slopes = np.subtract(*curve.values(as_x(X), ends)).T / np.subtract(*ends).diagonal()
            return sandwich.widening(level) * sandwich.ratios(
                np.nan_to_num(slopes.T, posinf=0, neginf=0)
            )

    def _stretched(self, sandwich: Sandwich, level: float | None) -> Array:
        """Stretch each parameter on its own, or its logarithm if the prior is on that."""
        prior, draws = self._fit_.density.prior, self.posterior_._theta
        ratios, middle = sandwich.ratios(np.eye(draws.shape[1])), np.median(draws, axis=0)
        ratios, logged = ratios * sandwich.widening(level), prior.is_logged
        stretched = middle + ratios * (draws - middle)
        logs = ratios[logged] * np.log(draws[:, logged] / middle[logged])
        stretched[:, logged] = middle[logged] * np.exp(logs.clip(max=_MOST_LOG))
        return stretched.clip(prior.lower, prior.upper)

    def _band_draws(self, X: Any, level: float, **side: Any) -> Array:
        X = self._table(X)
        values = self._reduce(X, lambda values: values)
        mean = _finite_mean(values)
        return mean + self._ratios(X, level) * (values.T - mean)

    def _risk(self) -> Any:
        return check_risk(self.risk)

    def _predictions(self, X: Array) -> Array:
        return self._reduce(X, _finite_mean, self._predicting)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the average of the draws' curves, or one draw's with ``predict_with="draw"``.

        The average is close to ``func(x, *params_)``, but not equal to it. At each row it is taken
        over the draws that are finite there, and it is NaN if none is.

        Parameters
        ----------
        X : array-like of shape (n_rows,) or (n_rows, n_columns)
        return_std : bool, default=False
            Also return the sd of a new response, noise included.

        Returns
        -------
        prediction : ndarray of shape (n_rows,)
        std : ndarray of shape (n_rows,)
            Only with `return_std`.
        """
        X = self._table(X)
        if not return_std:
            return self._predictions(X)
        predictions, (mean, spread) = self._predictions(X), self._moments(X)
        return predictions, np.hypot(self._noise.at(X).std(mean, spread), predictions - mean)

    def predict_draws(self, X: Any) -> Array:
        """Return each draw's curve, of shape (n_draws, n_rows), with NaN where it is not finite."""
        return self._reduce(self._table(X), lambda values: values).T

    def predict_interval(
        self,
        X: Any,
        level: float = 0.9,
        kind: str = "prediction",
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Array:
        """Return central intervals for new responses, or for the curve itself.

        Parameters
        ----------
        X : array-like of shape (n_rows,) or (n_rows, n_columns)
        level : float in (0, 1), default=0.9
        kind : {"prediction", "mean"}, default="prediction"
            "prediction" joins the draws' spread with the noise of the trusted training rows.
            "mean" is for the curve, and is made as `param_interval` is.
        sample_weight : float or array-like of shape (n_rows,), default=None
            If the weights in `fit` were precisions, such as 1/σ², those of the new responses, on
            the same scale. Without them, each is taken to be as noisy as a random training row.

        Returns
        -------
        ndarray of shape (n_rows, 2)
        """
        X, levels = self._table(X), tails(level)
        if check_choice("kind", kind, ("prediction", "mean")) == "prediction":
            return self._noise_at(X, sample_weight).interval(levels, *self._moments(X))

        def ends(values: Array) -> Array:
            quantile = np.nanquantile if np.isnan(values).any() else np.quantile  # which is faster
            return np.column_stack([_finite_mean(values), *quantile(values, levels, axis=1)])

        mean, own = np.split(self._reduce(X, ends), [1], axis=1)
        return mean + self._ratios(X, level)[:, None] * (own - mean)

    def param_interval(self, level: float = 0.9) -> Array:
        """Return central intervals for the parameters.

        They allow for uneven noise and for `groups`, as robust standard errors do. If you set
        `gamma` to a number or "bound", or set `temperature`, they are the draws' own quantiles.

        Parameters
        ----------
        level : float in (0, 1), default=0.9

        Returns
        -------
        ndarray of shape (n_params, 2)
        """
        check_is_fitted(self)
        return np.quantile(self._for_intervals(level).posterior_.params, tails(level), axis=0).T

    def find_errors(self, X: Any, y: ArrayLike) -> ErrorReport:
        """List the responses that are likelier wrong than right, and say what they should be.

        Only a robust fit lists any. In the training rows, they are the ones that `suspect_` marks.

        Returns
        -------
        ErrorReport
            It prints as text, and as HTML in a notebook. ``to_frame()`` gives a pandas DataFrame.
        """
        rows, none = Rows.of(self._table(X), responses(self, y), None, Real()), Doubts.join([])
        check_consistent_length(rows.X, rows.y)
        found = none if self._fit_.errors is None else self._fit_.errors.doubts(rows)
        y_name = str([*column_names(y), "y"][0])
        return report_errors(
            none, [], row_labels(X), n_rows=len(rows), responses=found, y_name=y_name
        )

    def outlier_scores(self, X: Any, y: ArrayLike) -> Array:
        """Return how far each response is from the average curve, in sd of the noise.

        Higher is more suspect. After a robust fit, a y is more likely wrong than right from a score
        of 5. A plain posterior is pulled toward its outliers and so hides them.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        X, y = self._table(X), responses(self, y)
        check_consistent_length(X, y)
        if self._fit_.errors is not None:
            return self._fit_.errors.outlier_scores(Rows.of(X, y, None, Real()), Doubts.join([]))
        return np.fmin(self._noise.distances(y, self._reduce(X, _finite_mean)), np.inf)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the R² of `predict`. A robust fit warns if rows that it doubts decide it."""
        X, y = self._table(X), responses(self, y)
        check_consistent_length(X, y)
        predictions = self._predictions(X)
        return self._r2(y, predictions, sample_weight, self._noise.distances(y, predictions))

    def _notes(self) -> tuple[str, ...]:
        fit, notes = self._fit_, list(self._fit_.cautions)
        draws, curve = self.posterior_._theta, fit.density.curve
        if fit.draw is None and np.any(
            np.abs(fit.center - draws.mean(0)) > _VISIBLE * draws.std(0)
        ):
            notes.append(
                "The posterior is skewed or bent, so params_ is its peak and not its mean: "
                f"{curve.describe(fit.center)}."
            )
        if len(fit.density.region.normals):
            notes.append("Other parameters give the same curve. These are the nearest to p0.")
        return tuple(notes)

    def log_posterior(
        self, params: ArrayLike, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Any:
        """Return -γR̂ + log π, whose exponential integrates to the evidence.

        Parameters
        ----------
        params : array-like of shape (n_params,) or (n_draws, n_params)
        X, y, sample_weight
            The training data, in the order given to `fit`. The estimator keeps none of it.

        Returns
        -------
        float, or ndarray of shape (n_draws,)
        """
        X, y, density = self._table(X), responses(self, y), self._fit_.density
        sets = check_array(params, ensure_2d=False, dtype=float, input_name="params")
        if sets.shape[-1] != len(self.params_):
            raise ValueError(f"params must hold values of {self.param_names_}; got {sets.shape}.")
        rows = Rows.of(X, y, self._check_training_rows(X, y, sample_weight), Real())
        with worker_threads(self.n_jobs):
            values = density.on(rows)(np.atleast_2d(sets))
        return float(values[0]) if sets.ndim == 1 else values

    def _disagreement(self, X: Any) -> Disagreement:
        X, loss = self._table(X), self._measurement().quantity
        assert isinstance(loss, CappedLoss)

        def shares(values: Array) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                gaps = values - _finite_mean(values)[:, None]
                is_finite = np.isfinite(gaps)
                losses = loss(np.where(is_finite, gaps, 0.0)) / loss.cap
            return np.where(is_finite, np.minimum(losses, 1), 1.0).mean(axis=1)

        return Disagreement(float(self._reduce(X, shares).mean()), len(X))


def _finite_mean(values: Array) -> Array:
    """Average each row without its NaN, and without a warning if it holds nothing else."""
    is_known = ~np.isnan(values)
    with np.errstate(over="ignore", invalid="ignore"):
        return values.sum(axis=1, where=is_known) / is_known.sum(axis=1)

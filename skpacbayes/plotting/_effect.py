"""The effect of one input column on the predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from numpy.typing import ArrayLike
from sklearn.utils import gen_batches

from skpacbayes._checks import check_count
from skpacbayes._estimators.sampled import SampledEstimator, tails
from skpacbayes._families.positive import exposures
from skpacbayes._features.frames import take_rows
from skpacbayes._types import Array
from skpacbayes.model_selection._reading import open_up
from skpacbayes.model_selection._targets import backward
from skpacbayes.model_selection._unwrap import Chain
from skpacbayes.plotting._display import Display, draw_intervals, legend_label, plain
from skpacbayes.plotting._sweep import Sweep, plan_sweep

_BATCH_ROWS = 1000  # predicted at once: with 4,096 draws, 33 MB for each class
_FEW = 15  # up to this many values, each is marked


@dataclass(kw_only=True, eq=False, repr=False)
class EffectDisplay(Display):
    """The mean prediction as one input column varies, with its band.

    The column is set to each value in turn on a sample of rows, and each draw's predictions are
    averaged over those rows. This is the partial dependence of each draw, so it follows the
    model's curves and interactions. It describes the model, and not a cause and its effect.

    Parameters
    ----------
    values : ndarray of shape (n_values,)
        Numbers, dates, or the names of categories.
    curves : dict of str to ndarray of shape (n_values, 3)
        The mean, and the band's lower and upper ends. There is one curve for a regressor or for
        two classes, and otherwise one for each class.
    feature : str
    quantity : str
        The labels of the axes.
    centered : bool, default=False
        Whether to mark zero.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skpacbayes import GibbsRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = GibbsRegressor(random_state=0).fit(X, y)
    >>> EffectDisplay.from_estimator(model, X, "sex").values
    array([1., 2.])
    """

    values: Array
    curves: dict[str, Array]
    feature: str
    quantity: str
    centered: bool = False

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        feature: str | int,
        *,
        level: float = 0.9,
        centered: bool = False,
        n_points: int = 60,
        n_rows: int = 200,
        exposure: ArrayLike | None = None,
        ax: Axes | None = None,
    ) -> "EffectDisplay":
        """Draw one column's effect on a fitted estimator, pipeline or search.

        Parameters
        ----------
        estimator : estimator
            One of this package, alone or within the wrappers that `skpacbayes.certify` opens. A
            regressor is drawn in the units of y, and a classifier as a probability.
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Rows as you would give them to ``estimator.predict``.
        feature : str or int
            The column of X, by name or by position.
        level : float in (0, 1), default=0.9
            Of the band. It holds at each value on its own, and is made as `coef_interval` is.
        centered : bool, default=False
            Draw the change from the rows' mean prediction as they are. The band then leaves out
            that mean's uncertainty, so it shows whether the column matters.
        n_points : int, default=60
            The most values to try. They are values that X holds: the commonest categories, or
            numbers and dates between the 0.5% and 99.5% quantiles. If a column has more dates than
            this, each point is an average over whole days or weeks.
        n_rows : int, default=200
            The most rows to average over. They are a fixed random sample of X.
        exposure : float or array-like of shape (n_rows,), default=None
            Required after a fit with one. ``exposure=1`` draws rates.
        ax : matplotlib Axes, default=None

        Returns
        -------
        EffectDisplay
        """
        chain, levels = open_up(estimator, "predict_draws", "This display"), tails(level)
        sizes = check_count("n_points", n_points, 2), check_count("n_rows", n_rows)
        sweep = plan_sweep(X, feature, *sizes)
        units = None if exposure is None else exposures(exposure, np.shape(X)[0])[sweep.sample]
        model = chain.estimator

        def summed_up(method: Callable[..., Array]) -> Array:
            predict = partial(_predictions, chain, method, units)
            draws = _dependence(predict, sweep)
            if centered:
                draws -= predict(take_rows(sweep.table, sweep.sample)).mean(axis=1, keepdims=True)
            return _bands(draws, getattr(model, "weights_", np.ones(len(draws))), levels)

        bands = summed_up(model.predict_draws)
        if isinstance(model, SampledEstimator):
            bands[..., 1:] = summed_up(partial(model._band_draws, level=level))[..., 1:]

        classes = model.classes_.tolist() if hasattr(model, "classes_") else []
        what = "probability" if classes else "prediction"
        curves = {str(name): bands[:, k] for k, name in enumerate(classes or [what])}
        if len(classes) == 2:
            del curves[str(classes[0])]
            what += f" of class {classes[1]!r}"
        quantity = f"{'change in the ' * centered}mean {what},\nwith a {100 * level:g}% band"
        return cls(
            values=sweep.values,
            curves=curves,
            feature=sweep.title,
            quantity=quantity,
            centered=centered,
        ).plot(ax)

    @property
    def _has_categories(self) -> bool:
        return np.asarray(self.values).dtype.kind in "OU"

    def _size(self) -> tuple[float, float] | None:
        height = 2 + len(self.values) * (0.12 + 0.06 * len(self.curves))
        return (6.4, height) if self._has_categories else None

    def _draw(self, ax: Axes) -> None:
        self.lines_: list[Any] = []
        (self._draw_categories if self._has_categories else self._draw_curves)(ax)
        if self.centered:
            (ax.axvline if self._has_categories else ax.axhline)(0, color="0.6", lw=0.8, zorder=1)
        if len(self.curves) > 1:
            for line, name in zip(self.lines_, self.curves, strict=True):
                line.set_label(legend_label(name))

    def _draw_curves(self, ax: Axes) -> None:
        for mean, lower, upper in map(np.transpose, self.curves.values()):
            (line,) = ax.plot(self.values, mean, "o-" if len(mean) <= _FEW else "-", markersize=4)
            ax.fill_between(self.values, lower, upper, color=line.get_color(), alpha=0.25, lw=0)
            self.lines_.append(line)
        if np.asarray(self.values).dtype.kind == "M":
            ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        ax.set(xlabel=plain(self.feature), ylabel=plain(self.quantity))

    def _draw_categories(self, ax: Axes) -> None:
        self.lines_ = draw_intervals(ax, self.values, self.curves.values())
        ax.grid(axis="y", color="0.92")
        ax.set_axisbelow(True)
        ax.locator_params(axis="x", nbins=6)
        ax.set(xlabel=plain(self.quantity), ylabel=plain(self.feature))


def _predictions(
    chain: Chain, method: Callable[..., Array], exposure: Array | None, X: Any
) -> Array:
    """Return each draw's answer to runs of the sampled rows, as (n_draws, n_rows, n_outputs)."""
    side = {} if exposure is None else {"exposure": np.resize(exposure, np.shape(X)[0])}
    return np.atleast_3d(backward(chain.targets, method(chain.transform(X), **side)))


def _dependence(predict: Callable[[Any], Array], sweep: Sweep) -> Array:
    """Return each draw's mean over the sample at each value, as (n_draws, n_values, n_outputs)."""
    size, parts = len(sweep.sample), []
    for which in gen_batches(len(sweep.values), max(_BATCH_ROWS // size, 1)):
        draws = predict(sweep.rows(which))
        parts.append(draws.reshape(len(draws), -1, size, draws.shape[2]).mean(axis=2))
    return np.concatenate(parts, axis=1)


def _bands(draws: Array, weights: Array, levels: Array) -> Array:
    """Return the weighted mean and quantiles, (n_values, n_outputs, 3), of the finite draws."""
    order = np.argsort(draws, axis=0)
    ranked = np.take_along_axis(draws, order, axis=0)
    is_finite = np.isfinite(ranked)
    with np.errstate(invalid="ignore"):
        masses = weights[order] * is_finite
        masses /= masses.sum(axis=0)
    reached = np.cumsum(masses, axis=0)
    places = np.stack([np.argmax(reached >= level, axis=0) for level in levels])
    mean = np.sum(masses * np.where(is_finite, ranked, 0), axis=0)
    return np.stack([mean, *np.take_along_axis(ranked, places, axis=0)], axis=-1)

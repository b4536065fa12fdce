"""A posterior's draws: side by side with others', and two parameters at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from skpacbayes._estimators.reports import labelled_draws
from skpacbayes._types import Array
from skpacbayes.model_selection._reading import coefficient_names, open_up, summary
from skpacbayes.model_selection._targets import transform_name
from skpacbayes.model_selection._unwrap import Chain, unwrap
from skpacbayes.plotting._display import (
    Display,
    check_features,
    draw_intervals,
    legend_label,
    plain,
)

_TALLEST = 40.0  # inches
_MOST_PARAMETERS = 10
_TAIL = 0.005  # left out at each end, so that a far draw does not take up the whole axis
_GAP = 0.08  # between two panels, as a share of one
_N_BINS = 30


@dataclass(kw_only=True, eq=False, repr=False)
class PosteriorDisplay(Display):
    """The coefficients' means and intervals, for one posterior or several.

    Parameters
    ----------
    estimates : dict of str to ndarray of shape (n_coefficients, 3)
        For each posterior: the mean, and the interval's lower and upper ends.
    labels : list of str
        The coefficients' names.
    xlabel : str

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skpacbayes import GibbsRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = GibbsRegressor(random_state=0).fit(X, y)
    >>> PosteriorDisplay.from_estimator(model, features=["bmi", "bp"]).labels
    ['bmi', 'bp']
    """

    estimates: dict[str, Array]
    labels: list[str]
    xlabel: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        level: float = 0.9,
        features: Sequence[str] | None = None,
        scales: ArrayLike | None = None,
        ax: Axes | None = None,
    ) -> "PosteriorDisplay":
        """Draw one fitted estimator, pipeline or search; see `from_estimators` for the options."""
        named = {type(unwrap(estimator).estimator).__name__: estimator}
        return cls.from_estimators(named, level=level, features=features, scales=scales, ax=ax)

    @classmethod
    def from_estimators(
        cls,
        estimators: Mapping[str, Any],
        *,
        level: float = 0.9,
        features: Sequence[str] | None = None,
        scales: ArrayLike | None = None,
        ax: Axes | None = None,
    ) -> "PosteriorDisplay":
        """Draw several posteriors side by side.

        Parameters
        ----------
        estimators : dict of str to estimator
            Fitted linear estimators with the same columns and classes, each alone or within a
            pipeline or a search. After a scaler, the coefficients are in its units. Curves with
            the same parameters work too.
        level : float in (0, 1), default=0.9
        features : list of str, default=None
            The columns to show, by their names in `skpacbayes.summary`. None is all of them.
        scales : array-like of shape (n_columns,), default=None
            Multiplies the coefficients. The columns' standard deviations put them in one unit.
        ax : matplotlib Axes, default=None

        Returns
        -------
        PosteriorDisplay
        """
        if not isinstance(estimators, Mapping) or not estimators:
            raise ValueError("estimators must be a non-empty dict of names to fitted estimators.")
        chains = {
            name: open_up(model, "summary", "This display") for name, model in estimators.items()
        }
        first, *others = map(_layout, chains.values())
        if any(layout != first for layout in others):
            raise ValueError("The estimators must have the same columns, classes and scale of y.")
        names, classes, transform = first
        shown = list(range(len(names)))  # by position, since names may repeat
        if features is not None:
            shown = [names.index(name) for name in check_features(features, names)]
        factors = _factors(scales, len(names))
        estimates = {}
        for name, chain in chains.items():
            table = _estimates(chain.estimator, level)
            estimates[name] = (table * factors[:, None])[..., shown, :].reshape(-1, 3)
        labels = [names[column] for column in shown]
        if len(classes) > 2:
            labels = [f"{label}: {name}" for label in classes for name in labels]
        is_curve = all(hasattr(chain.estimator, "param_names_") for chain in chains.values())
        quantity = ("parameter" if is_curve else "coefficient") + " × scale" * (scales is not None)
        quantity += f" for {transform}(y)" * bool(transform)
        xlabel = f"{quantity}: mean and {100 * level:g}% interval"
        return cls(estimates=estimates, labels=labels, xlabel=xlabel).plot(ax)

    def _size(self) -> tuple[float, float]:
        return 6.4, min(2 + len(self.labels) * (0.15 + 0.1 * len(self.estimates)), _TALLEST)

    def _draw(self, ax: Axes) -> None:
        ax.axvline(0, color="0.7", linewidth=0.8)
        lines = draw_intervals(ax, self.labels, self.estimates.values())
        for line, name in zip(lines, self.estimates, strict=True):
            line.set_label(legend_label(name))
        ax.set_xlabel(plain(self.xlabel))


def _layout(chain: Chain) -> tuple[list[str], list[Any], str | None]:
    is_ordinal = hasattr(chain.estimator, "cut_points_")  # its classes share their coefficients
    classes = [] if is_ordinal else list(getattr(chain.estimator, "classes_", []))
    names = getattr(chain.estimator, "param_names_", None) or coefficient_names(chain)
    return names, classes, transform_name(chain.targets)


def _estimates(model: Any, level: float) -> Array:
    """Return the mean and the interval, along a last axis. `coef_` may not be the mean."""
    if hasattr(model, "param_names_"):
        return np.column_stack([model.posterior_.params.mean(axis=0), model.param_interval(level)])
    means = model.posterior_.coef.mean(axis=0)
    return np.concatenate([means[..., None], model.coef_interval(level)], axis=-1)


def _factors(scales: ArrayLike | None, n_columns: int) -> Array:
    if scales is None:
        return np.ones(n_columns)
    if np.shape(scales) != (n_columns,):
        raise ValueError(f"scales must have shape ({n_columns},); got {np.shape(scales)}.")
    return check_array(scales, ensure_2d=False, dtype=float, input_name="scales")


@dataclass(kw_only=True, eq=False, repr=False)
class PairsDisplay(Display):
    """The draws of each pair of parameters, with each one's histogram on the diagonal.

    It shows what intervals cannot: parameters that trade off, a bent posterior, or several modes.
    Each axis leaves out the farthest draws, at most 1% of them.

    Parameters
    ----------
    draws : ndarray of shape (n_draws, n_parameters)
    labels : list of str
        The parameters' names.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The invisible frame around the panels.
    axes_ : ndarray of shape (n_parameters, n_parameters)
        The panels, with None above the diagonal.
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skpacbayes import GibbsRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = GibbsRegressor(random_state=0).fit(X, y)
    >>> PairsDisplay.from_estimator(model, features=["s1", "s2"]).axes_.shape
    (2, 2)
    """

    draws: Array
    labels: list[str]

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, features: Sequence[str] | None = None, ax: Axes | None = None
    ) -> "PairsDisplay":
        """Draw the posterior of a curve or of a linear model.

        Parameters
        ----------
        estimator : estimator
            A fitted curve or linear estimator, alone or within pipelines and searches.
        features : list of str, default=None
            The parameters to show, by their names in ``summary()``. None is all of them. At most
            10 fit in the figure. With several classes, each name shows one for each class.
        ax : matplotlib Axes, default=None

        Returns
        -------
        PairsDisplay
        """
        draws = labelled_draws(open_up(estimator, "summary", "This display").estimator)[1]
        rows = list(zip(*summary(estimator).labels.values(), strict=True))
        names = list(dict.fromkeys(row[-1] for row in rows))
        wanted = check_features(features, names)
        shown = [j for name in wanted for j, row in enumerate(rows) if row[-1] == name]
        if len(shown) > _MOST_PARAMETERS:
            raise ValueError(
                f"A pairs plot shows at most {_MOST_PARAMETERS} parameters, and this one would "
                f"have {len(shown)}. Choose some with features=, among {names[:20]}."
            )
        labels = [": ".join(map(str, rows[j])) for j in shown]
        return cls(draws=draws[:, shown], labels=labels).plot(ax)

    def _size(self) -> tuple[float, float]:
        side = min(1.5 + 1.5 * len(self.labels), 13.0)
        return side, side

    def _draw(self, ax: Axes) -> None:
        count, (low, high) = len(self.labels), np.quantile(self.draws, [_TAIL, 1 - _TAIL], axis=0)
        margins = np.where(high > low, 0.15 * (high - low), 1.0)
        limits, side = np.column_stack([low - margins, high + margins]), 1 / (count - _GAP)
        opacity = min(1.0, 12 / len(self.draws) ** 0.5)
        ax.set_axis_off()
        self.axes_ = np.full((count, count), None)
        for column, row in combinations_with_replacement(range(count), 2):
            corner = (column * side, (count - 1 - row) * side)
            panel = ax.inset_axes((*corner, side * (1 - _GAP), side * (1 - _GAP)))
            if row == column:
                panel.hist(self.draws[:, row], bins=_N_BINS, range=tuple(limits[row]), color="C0")
                panel.set_yticks([])
            else:
                points = self.draws[:, [column, row]].T
                panel.plot(*points, ".", color="C0", ms=3, mew=0, alpha=opacity, rasterized=True)
                panel.set(ylim=limits[row], ylabel="" if column else plain(self.labels[row]))
            is_last = row == count - 1
            panel.set(xlim=limits[column], xlabel=plain(self.labels[column]) if is_last else "")
            _label_ticks(panel, has_x=is_last, has_y=row > column == 0)
            self.axes_[row, column] = panel


def _label_ticks(panel: Axes, *, has_x: bool, has_y: bool) -> None:
    """Write whole numbers at few ticks: an offset would collide with the next panel."""
    for axis, (low, high) in ((panel.xaxis, panel.get_xlim()), (panel.yaxis, panel.get_ylim())):
        digits = int(np.log10(max(abs(low), abs(high)) / (high - low))) + 4
        axis.set_major_formatter(f"{{x:.{digits}g}}")
    panel.locator_params(axis="x", nbins=4)
    if len(panel.get_yticks()):
        panel.locator_params(axis="y", nbins=4)
    panel.tick_params(labelsize="small", labelbottom=has_x, labelleft=has_y)
    panel.tick_params(axis="x", labelrotation=45)

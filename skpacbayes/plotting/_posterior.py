"""Posteriors side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from skpacbayes._types import Array
from skpacbayes.model_selection._reading import coefficient_names, open_up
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

"""A posterior's draws, two parameters at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from skpacbayes._estimators.reports import labelled_draws
from skpacbayes._types import Array
from skpacbayes.model_selection._reading import open_up, summary
from skpacbayes.plotting._display import Display, check_features, plain

_MOST_PARAMETERS = 10
_TAIL = 0.005  # left out at each end, so that a far draw does not take up the whole axis
_GAP = 0.08  # between two panels, as a share of one
_N_BINS = 30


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

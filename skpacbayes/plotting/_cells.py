"""The doubted values of a table, as a map of its rows and columns."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from skpacbayes._errors.report import MEANINGS, ErrorReport
from skpacbayes.model_selection._reading import find_errors
from skpacbayes.plotting._display import Display, plain

_MARKERS = "oPDsX^v<>*"
_MOST_COLUMNS = 30


class CellDisplay(Display):
    """Where a table's doubted values lie, with a colour and a marker for each kind of error.

    Rows run from left to right, by position. A marker is filled if the value is repaired. Of a
    table with over 30 columns, those with the most doubted values are shown.

    Parameters
    ----------
    report : ErrorReport

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skpacbayes.preprocessing import CellRepair
    >>> X = load_iris().data
    >>> X[7, 0], X[90, 2] = 50, -999
    >>> display = CellDisplay.from_estimator(CellRepair().fit(X), X)
    >>> display.report.positions.tolist()
    [[7, 0], [90, 2]]
    """

    def __init__(self, *, report: ErrorReport) -> None:
        self.report = report

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any = None, *, ax: Axes | None = None, **side: Any
    ) -> "CellDisplay":
        """Draw the doubted values of any rows.

        Parameters
        ----------
        estimator : estimator
            A fitted `CellRepair`, or an estimator that has ``find_errors``, alone or within a
            pipeline or a search.
        X : array-like or data frame of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,), default=None
            If it is given, the responses are judged too.
        ax : matplotlib Axes, default=None
        **side : array-like of shape (n_rows,)
            What `fit` was given beside y, such as ``censored``.

        Returns
        -------
        CellDisplay
        """
        if hasattr(estimator, "find_errors"):
            return cls.from_report(estimator.find_errors(X, y, **side), ax=ax)
        return cls.from_report(find_errors(estimator, X, y, **side), ax=ax)

    @classmethod
    def from_report(cls, report: ErrorReport, *, ax: Axes | None = None) -> "CellDisplay":
        """Draw the result of ``find_errors``.

        Parameters
        ----------
        report : ErrorReport
        ax : matplotlib Axes, default=None

        Returns
        -------
        CellDisplay
        """
        if not isinstance(report, ErrorReport):
            raise TypeError(f"report must be the result of find_errors; got {type(report)}.")
        return cls(report=report).plot(ax)

    def _size(self) -> tuple[float, float]:
        return 8, max(2.8, 1.4 + 0.25 * min(len(self.report.names), _MOST_COLUMNS))

    def _draw(self, ax: Axes) -> None:
        report = self.report
        rows, columns = report.positions.T
        counts = np.bincount(columns, minlength=len(report.names))
        shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_COLUMNS])
        for k, kind in enumerate(MEANINGS):
            if (chosen := (report.kinds == kind) & np.isin(columns, shown)).any():
                ax.scatter(
                    rows[chosen],
                    np.searchsorted(shown, columns[chosen]),
                    s=24,
                    marker=_MARKERS[k],
                    facecolors=np.where(report.repaired[chosen], f"C{k}", "none").tolist(),
                    edgecolors=f"C{k}",
                    label=f"{kind} ({chosen.sum():,})",
                    clip_on=False,
                )
        if not report.repaired[np.isin(columns, shown)].all():
            ax.plot([], [], "o", color="0.4", fillstyle="none", label="hollow: not repaired")
        ax.set_yticks(range(len(shown)), [plain(report.names[j]) for j in shown])
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.grid(axis="y", color="0.9")
        ax.set(xlabel="row", xlim=(-0.5, report.n_rows - 0.5), ylim=(len(shown) - 0.5, -0.5))
        ax.set_axisbelow(True)
        n_rows = len(np.unique(rows))
        ax.set_title(f"doubted values: {len(report):,}, in {n_rows:,} of {report.n_rows:,} rows")

    def plot(self, ax: Axes | None = None) -> "CellDisplay":
        """Draw the display, with its legend beside the map.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            None opens a new figure.

        Returns
        -------
        self
        """
        if super().plot(ax).ax_.get_legend():
            self.ax_.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return self

"""Each row's outlier score."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from skpacbayes._checks import check_count, check_number
from skpacbayes._features.frames import row_labels
from skpacbayes._types import Array
from skpacbayes.model_selection._reading import open_up
from skpacbayes.model_selection._targets import forward
from skpacbayes.plotting._display import Display, plain

_NOISE_SCALES = 5.0
_FEW_DECADES = 100  # up to here, a tick at each power of ten is too few


@dataclass(kw_only=True, eq=False, repr=False)
class OutlierDisplay(Display):
    """The rows' ``outlier_scores`` in their order, with the highest ones named.

    Parameters
    ----------
    scores : ndarray of shape (n_rows,)
    threshold : float
        Rows above it are marked. The axis is linear up to it (or to 1), and logarithmic beyond.
    names : dict of int to str
        Labels for the rows at some positions.
    ylabel : str

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skpacbayes import MoMGibbsRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> y[7] = 5000
    >>> model = MoMGibbsRegressor(random_state=0).fit(X, y)
    >>> OutlierDisplay.from_estimator(model, X, y).names
    {7: '7'}
    """

    scores: Array
    threshold: float
    names: dict[int, str]
    ylabel: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        threshold: float | None = None,
        n_labels: int = 5,
        exposure: ArrayLike | None = None,
        censored: ArrayLike | None = None,
        ax: Axes | None = None,
    ) -> "OutlierDisplay":
        """Draw the outlier scores of any rows.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator that has ``outlier_scores``, alone or within a pipeline or a search.
            A plain one hides its outliers, so prefer a robust one.
        X, y
            The rows to score.
        threshold : float, default=None
            None is 5 for a regressor, and 0 for a classifier: another class fits better.
        n_labels : int, default=5
            The most rows above the threshold to name, by a DataFrame's index or by position.
        exposure, censored : array-like of shape (n_rows,), default=None
            For a regressor that was fitted with them.
        ax : matplotlib Axes, default=None

        Returns
        -------
        OutlierDisplay
        """
        chain = open_up(estimator, "outlier_scores", "This display")
        side = {"exposure": exposure, "censored": censored}
        scores = chain.estimator.outlier_scores(
            chain.transform(X),
            forward(chain.targets, y),
            **{name: values for name, values in side.items() if values is not None},
        )
        usual, ylabel = _NOISE_SCALES, "outlier score"
        if is_classifier(chain.estimator):
            usual, ylabel = 0.0, "preference for another class"
        cut = usual if threshold is None else check_number("threshold", threshold, -np.inf)
        highest = np.argsort(-scores)[: check_count("n_labels", n_labels, 0)].tolist()
        index = row_labels(X)
        names = {row: str(index[row]) for row in highest if scores[row] > cut}
        return cls(scores=scores, threshold=cut, names=names, ylabel=ylabel).plot(ax)

    def _draw(self, ax: Axes) -> None:
        rows, is_high = np.arange(len(self.scores)), self.scores > self.threshold
        linear = max(abs(self.threshold), 1.0)
        ax.set_yscale("symlog", linthresh=linear)
        if np.abs(self.scores).max() < _FEW_DECADES * linear:
            steps = linear * np.outer([-1, 1], [0.5, 1, 2, 4, 10, 20, 40, 100])
            ax.yaxis.set_major_locator(FixedLocator([0, *steps.ravel()]))
        ax.plot(rows[~is_high], self.scores[~is_high], ".", color="0.6", markersize=4)
        label = f"above {self.threshold:g}: {is_high.sum()} of {len(rows)} rows"
        ax.plot(rows[is_high], self.scores[is_high], "x", color="C3", markersize=5, label=label)
        ax.axhline(self.threshold, color="C3", linestyle=":", linewidth=1)
        for row, name in self.names.items():
            point = (row, self.scores[row])
            ax.annotate(plain(name), point, xytext=(3, 3), textcoords="offset points", size="small")
        ax.margins(y=0.1)
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set(xlabel="row", ylabel=plain(self.ylabel))

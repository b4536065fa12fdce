"""Test error against the share of corrupted rows."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn.base import is_classifier

from skpacbayes._types import Array
from skpacbayes.model_selection import Comparison, compare_posteriors
from skpacbayes.plotting._display import Display, legend_label, plain


@dataclass(kw_only=True, eq=False, repr=False)
class ContaminationDisplay(Display):
    """Each estimator's test error against the share of corrupted training rows.

    Parameters
    ----------
    curves : dict of str to ndarray of shape (n_fractions, 4)
        For each estimator: the share, then the mean, least and largest score over the splits.
        The band spans the last two.
    corruption : str
    score_name : str

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skpacbayes import GibbsRegressor, compare_posteriors
    >>> X, y = load_diabetes(return_X_y=True)
    >>> models = {"plain": GibbsRegressor(n_draws=64)}
    >>> result = compare_posteriors(models, X, y, cv=2, corruption="response", verbose=0)
    >>> ContaminationDisplay.from_comparison(result).curves["plain"][:, 0]
    array([0. , 0.1, 0.2])
    """

    curves: dict[str, Array]
    corruption: str
    score_name: str

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any
    ) -> "ContaminationDisplay":
        """Refit an estimator on corrupted folds, and draw its errors.

        Parameters
        ----------
        estimator : estimator, or dict of str to estimator
        X : array-like of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
        ax : matplotlib Axes, default=None
        **options
            Those of `skpacbayes.compare_posteriors`. `corruption` is one kind: by default "flip"
            for classifiers, and "response" for regressors.

        Returns
        -------
        ContaminationDisplay
        """
        named = (
            estimator if isinstance(estimator, Mapping) else {type(estimator).__name__: estimator}
        )
        kind = "flip" if any(map(is_classifier, named.values())) else "response"
        comparison = compare_posteriors(named, X, y, **{"corruption": kind, **options})
        return cls.from_comparison(comparison, ax=ax)

    @classmethod
    def from_comparison(
        cls, comparison: Comparison, *, corruption: str | None = None, ax: Axes | None = None
    ) -> "ContaminationDisplay":
        """Draw the result of `skpacbayes.compare_posteriors`.

        Parameters
        ----------
        comparison : Comparison
            Made with ``corruption=``.
        corruption : str, default=None
            The kind to draw. It may be left out if the comparison has only one.
        ax : matplotlib Axes, default=None

        Returns
        -------
        ContaminationDisplay
        """
        if not isinstance(comparison, Comparison):
            raise ValueError(
                f"comparison must come from compare_posteriors; got a {type(comparison).__name__}."
            )
        kinds = sorted({record["corruption"] for record in comparison.records} - {None})
        if not kinds:
            raise ValueError("Nothing was corrupted. Give compare_posteriors a corruption.")
        kind = kinds[0] if corruption is None and len(kinds) == 1 else corruption
        if kind is None or kind not in kinds:
            raise ValueError(f"corruption must be one of {kinds}; got {corruption!r}.")
        scores: dict[str, Any] = defaultdict(lambda: defaultdict(list))
        for record in comparison.records:
            if record["corruption"] in (kind, None):
                scores[record["estimator"]][record["fraction"]].append(record["score"])
        curves = {
            name: np.array([(f, np.mean(s), min(s), max(s)) for f, s in sorted(splits.items())])
            for name, splits in scores.items()
        }
        return cls(curves=curves, corruption=kind, score_name=comparison.score_name).plot(ax)

    def _draw(self, ax: Axes) -> None:
        self.lines_ = []
        for name, curve in self.curves.items():
            fractions, mean, least, largest = curve.T
            (line,) = ax.plot(fractions, mean, "o-", label=legend_label(name))
            ax.fill_between(fractions, least, largest, color=line.get_color(), alpha=0.2, lw=0)
            self.lines_.append(line)
        ax.xaxis.set_major_formatter(PercentFormatter(xmax=1))
        ax.set(
            xlabel=plain(f"share corrupted ({self.corruption})"),
            ylabel=plain(f"test {self.score_name}: mean and range over the splits"),
        )

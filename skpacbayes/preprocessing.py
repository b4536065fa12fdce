"""Repair the wrong cells of a table, for any model."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from skpacbayes._errors.cells import Doubts
from skpacbayes._errors.cells_learning import learn_cells
from skpacbayes._errors.report import ErrorReport, report_errors
from skpacbayes._features.cells import Cells, frame_or_array, named_columns, read_columns
from skpacbayes._features.frames import as_series, is_frame, row_labels, with_columns
from skpacbayes._storage import Stored
from skpacbayes._types import Array

__all__ = ["CellRepair"]

_MOST_LEVELS = 10  # of a text column or of y, as indicators


class CellRepair(Stored, OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Find the cells that are likelier wrong than right, and put the likely values in their place.

    Each number is compared with what its column and the rest of its row lead one to expect. A
    misplaced decimal point, a wrong sign, a wrong unit or an exchange of two cells is undone. A
    code such as -999, or a value that no such accident explains, is replaced by its prediction
    from the rest of the row. How often each accident happens is learned from the training table.

    A row is repaired on its own, whichever rows come with it. Gaps stay gaps. Text, categories,
    dates and columns of two values pass through, and so does everything if there were fewer than
    ten training rows.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        If the columns have names that are all text.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris(as_frame=True).data
    >>> X.iloc[7, 0] = 50.0
    >>> repair = CellRepair().fit(X)
    >>> repair.find_errors(X)
    1 value doubted, in 1 of 150 rows:
    row 7, sepal length (cm): 50 is probably 5 (a misplaced decimal point)
    >>> float(repair.transform(X).iloc[7, 0])
    5.0
    """

    def fit(self, X: Any, y: Any = None) -> "CellRepair":
        """Learn what is usual in a table, which may itself hold errors.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,) or (n_rows, n_outputs), default=None
            Numbers or labels. If a column's repairs make a linear fit of y worse, they are
            reported but not made. This keeps far values that are real.

        Returns
        -------
        self
        """
        columns = read_columns(X := _dense(X))
        kinds, levels = [cells.kind for cells in columns], list(map(_common_levels, columns))
        table = _table(columns, kinds, levels)
        check_consistent_length(table, y)
        model = learn_cells(table, _targets(y), judged=np.arange(table.shape[1]) < len(columns))
        validate_data(self, X, skip_check_array=True)
        self._kinds, self._levels, self._model = kinds, levels, model
        return self

    def transform(self, X: Any) -> Any:
        """Return a repaired copy of X.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)

        Returns
        -------
        ndarray or data frame of shape (n_rows, n_columns)
            A frame stays a frame of its library. Integers become floats where a cell is repaired.
        """
        table, doubts = self._judge(X := _dense(X))
        repaired, changed = doubts.apply(table), set(doubts.columns[doubts.repaired].tolist())
        new = {
            j: repaired[:, j].astype(np.float32 if _is_single(column) else float)
            for j, (_, column) in enumerate(named_columns(X))
            if j in changed
        }
        return with_columns(X, new)

    def find_errors(self, X: Any, y: Any = None) -> ErrorReport:
        """List the doubted cells of training rows or of new ones.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
        y : None
            Ignored. The estimators' `find_errors` judges the responses too.

        Returns
        -------
        ErrorReport
        """
        table, doubts = self._judge(X := _dense(X))
        names = [name for name, _ in named_columns(X)]
        return report_errors(doubts, names, row_labels(X), n_rows=len(table))

    def _judge(self, X: Any) -> tuple[Array, Doubts]:
        check_is_fitted(self)
        validate_data(self, X, skip_check_array=True, reset=False)
        table = _table(read_columns(X), self._kinds, self._levels)
        return table, self._model.judge(table)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _dense(X: Any) -> Any:
    if sparse.issparse(X):
        raise TypeError("CellRepair takes no sparse matrix. Pass X.toarray(), if it fits.")
    if is_frame(X):
        return frame_or_array(X)
    values = frame_or_array(X)
    is_numeric = isinstance(X, list | tuple) and set(map(type, values.flat)) <= {int, float}
    return values.astype(float) if is_numeric else values


def _is_single(column: Any) -> bool:
    return (column if (s := as_series(column)) is None else s[:0].to_numpy()).dtype == np.float32


def _common_levels(cells: Cells) -> list[str]:
    if cells.kind != "text":
        return []
    levels, counts = np.unique(cells.given, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    return levels[common[counts[common] > 1]].tolist()


def _table(columns: list[Cells], kinds: list[str], levels: list[list[str]]) -> Array:
    """Return the numbers, with NaN in the columns of other kinds, and then levels' indicators."""
    numbers, indicators = np.full((len(columns[0].gaps), len(columns)), np.nan), []
    for j, (cells, kind, common) in enumerate(zip(columns, kinds, levels, strict=True)):
        if kind == "numbers":
            if cells.kind not in ("numbers", "gaps"):
                raise ValueError(
                    f"Column {cells.name!r} held numbers in fit, and now holds {cells.kind} values."
                )
            numbers[~cells.gaps, j] = cells.given
        elif common:
            texts = np.array(common, dtype=object)
            indicators.append(np.where(cells.gaps[:, None], np.nan, cells.values[:, None] == texts))
    return np.column_stack([numbers, *indicators])


def _targets(y: Any) -> Array | None:
    """Return y as columns of numbers. Text, and whole numbers of a few values, are classes."""
    if y is None:
        return None
    parts = []
    for cells in read_columns(y if is_frame(y) else np.asarray(y).reshape(len(np.asarray(y)), -1)):
        levels = _common_levels(cells) if cells.kind == "text" else np.unique(cells.values)
        if len(levels) <= _MOST_LEVELS:
            parts.append(cells.values[:, None] == np.array(levels, dtype=object))
        elif cells.kind != "mixed":
            parts.append(cells.values)
    return np.column_stack(parts).astype(float) if parts else None

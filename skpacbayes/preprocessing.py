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
from skpacbayes._estimators.repair import CellReader, TableJudge, repaired
from skpacbayes._features.cells import frame_or_array, named_columns, read_columns
from skpacbayes._features.frames import as_frame, is_frame, row_labels
from skpacbayes._storage import Stored
from skpacbayes._types import Array

__all__ = ["CellRepair"]

_MOST_CLASSES = 10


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
        check_consistent_length(X := _dense(X), y)
        read_columns(X)  # refuses what is no number, text or date
        reader = CellReader.learn(X)
        model = learn_cells(reader.read(X), _targets(y), judged=reader.judged)
        validate_data(self, X, skip_check_array=True)
        self._judge_ = TableJudge(reader, model)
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
        doubts = self._doubts(X := _dense(X))
        result = repaired(X, doubts)
        if (frame := as_frame(result)) is not None:
            return frame.clone().to_native()
        return result.astype(X.dtype if X.dtype.kind == "f" else result.dtype)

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
        doubts = self._doubts(X := _dense(X))
        names = [name for name, _ in named_columns(X)]
        return report_errors(doubts, names, row_labels(X), n_rows=X.shape[0])

    def _doubts(self, X: Any) -> Doubts:
        check_is_fitted(self)
        validate_data(self, X, skip_check_array=True, reset=False)
        read_columns(X)
        return self._judge_.judge(X)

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


def _targets(y: Any) -> Array | None:
    """Return y as columns of numbers. Text, and whole numbers of a few values, are classes."""
    if y is None:
        return None
    y = y if is_frame(y) else np.asarray(y).reshape(len(np.asarray(y)), -1)
    parts = []
    for column in CellReader.learn(y).read(y).T:
        levels = np.unique(column[~np.isnan(column)])
        parts.append(column[:, None] == levels if 2 < len(levels) <= _MOST_CLASSES else column)
    return np.column_stack(parts).astype(float) if parts else None

"""Frames of pandas, polars and pyarrow are handled alike."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from skpacbayes import GibbsRegressor
from skpacbayes._features.frames import as_frame, column_names, row_labels, take_rows, with_columns

FRAME = pd.DataFrame({"n": [1, 2, 3], "town": ["a", "b", "c"]}, index=[7, 7, 5])


@pytest.mark.parametrize(
    "X", [FRAME, pl.from_pandas(FRAME), pa.Table.from_pandas(FRAME, preserve_index=False)]
)
def test_rows_and_columns_keep_their_container(X):
    changed = take_rows(with_columns(X, {0: np.array([0.5, np.nan, 2])}), np.array([2, 0]))
    assert type(changed) is type(X)
    assert column_names(changed) == ["n", "town"]
    assert np.asarray(changed).tolist() == [[2, "c"], [0.5, "a"]]
    assert list(row_labels(changed)) == ([5, 7] if X is FRAME else [0, 1])
    assert np.asarray(X)[0, 0] == 1
    assert as_frame(with_columns(X, {0: np.array([0.5, np.nan, 2])}))["n"].null_count() == 1


def test_columns_that_are_named_by_numbers_are_replaced():
    changed = with_columns(pd.DataFrame(np.eye(2), columns=[1, 0]), {0: np.array([3.0, 4.0])})
    assert changed.to_dict("list") == {1: [3, 4], 0: [0, 1]}


@pytest.mark.parametrize("features", [None, "auto"])
def test_a_lazy_frame_must_be_collected(features):
    with pytest.raises(TypeError, match=r"LazyFrame.*\.collect\(\)"):
        GibbsRegressor(features=features).fit(pl.LazyFrame({"n": [1, 2, 3]}), [1, 2, 3])

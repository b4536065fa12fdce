"""Levels of a category that a set of suspect rows would take out of the data."""

import numpy as np
from scipy import sparse

from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.scaling import TILE
from skpacbayes._threads import slices
from skpacbayes._types import Array, Matrix

_MOSTLY = 0.75


def lost_levels(rows: Rows, suspect: Array) -> dict[int, Array]:
    """Return the rows of each dummy's level that has several rows, most of them suspect.

    The keys are columns. A dummy is a column in which the other rows take two values at most.
    """
    lost, trusted = {}, rows.take(~suspect)
    if suspect.sum() < 2:
        return {}
    sample, accused = trusted.take(trusted.sample(4096)).read(), rows.take(suspect)
    accused_X = accused.take(accused.sample(4096)).read()
    for part in slices(rows.n_columns, 4 * TILE // max(sample.shape[0], accused_X.shape[0])):
        good, bad = _dense(sample[:, part]), _dense(accused_X[:, part])
        low, high = good.min(axis=0), good.max(axis=0)
        for j in np.flatnonzero(((good == low) | (good == high)).all(axis=0)):
            values, counts = np.unique(bad[:, j], return_counts=True)
            is_level = (values == low[j]) | (values == high[j]) | (low[j] == high[j])
            for value in values[is_level & (counts > 1)][:2]:
                others = len(trusted) * np.mean(good[:, j] == value)
                own = len(accused) * np.mean(bad[:, j] == value)
                if own >= _MOSTLY * (own + others):
                    column = part.start + int(j)
                    lost[column] = _dense(rows.X[:, [column]])[rows.index, 0] == value
    return lost


def in_lost_level(rows: Rows, suspect: Array) -> Array:
    return np.any([np.zeros_like(suspect), *lost_levels(rows, suspect).values()], axis=0)


def _dense(values: Matrix) -> Array:
    return values.toarray() if sparse.issparse(values) else values

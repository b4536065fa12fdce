"""The spread of a regression's responses about its prediction."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from skpacbayes._fitting.start import Start
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.ridge import guarded_scale
from skpacbayes._storage import stored
from skpacbayes._types import Array

_MOST_QUANTILES = 399
_LEAST_DOF = 30  # below this the residuals say little about their own shape


@stored("noise")
@dataclass(frozen=True)
class Noise:
    """`scale` is in y's units. `shape` holds evenly spaced quantiles of the noise ÷ `scale`."""

    scale: float
    dof: float
    shape: Array

    def quantiles(self, levels: Array) -> Array:
        """Return quantiles of the noise ÷ `scale`; past the observed ones, a Student-t's tail."""
        student = stats.t(max(self.dof, 1.0)).ppf
        if not self.shape.size:
            return student(levels)
        known = np.arange(1, len(self.shape) + 1) / (len(self.shape) + 1)
        inner = levels.clip(known[0], known[-1])
        return np.interp(inner, known, self.shape) + student(levels) - student(inner)


def measure_noise(start: Start, theta: Array) -> Noise:
    """Describe the residuals of `theta`; under a robust risk, those of the good rows."""
    rows = start.rows.take(start.trusted)
    residuals = make_design(rows, start.scaling).residuals(theta)
    weights = rows.weights / rows.weights.mean()
    dof = max(len(rows) - start.n_fitted, 0.0)
    scale = guarded_scale(weights @ np.square(residuals), dof)
    shape, size = np.empty(0), math.sqrt(np.average(np.square(residuals), weights=weights))
    if dof >= _LEAST_DOF and size > scale / 10:
        order, count = np.argsort(residuals), min(len(rows), _MOST_QUANTILES)
        ranks = (np.cumsum(weights[order]) + (1 - weights[order]) / 2) / (len(rows) + 1)
        shape = np.interp(np.arange(1, count + 1) / (count + 1), ranks, residuals[order] / size)
    return Noise(scale * start.scaling.y_scale, dof, shape)

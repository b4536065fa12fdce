"""The noise about a linear model's predictions."""

from skpacbayes._families.noise import Noise
from skpacbayes._fitting.start import Start
from skpacbayes._models.linear.design import make_design
from skpacbayes._types import Array


def measure_noise(start: Start, theta: Array) -> Noise:
    """Describe the responses about the fit `theta`; under a robust risk, those of the good rows."""
    rows, scaling = start.rows.take(start.trusted), start.scaling
    scores = scaling.y_center + scaling.y_scale * make_design(rows, scaling).scores(theta)[:, 0]
    if rows.offset is not None:
        scores += rows.offset
    return rows.family.noise(rows, scores, max(len(rows) - start.n_fitted, 0.0), scaling.y_scale)

"""The noise about a linear model's predictions, and how high the responses went."""

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._families.noise import Noise
from skpacbayes._families.positive import log_exposure
from skpacbayes._fitting.start import Start
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.scaling import Scaling
from skpacbayes._types import Array


def measure_noise(start: Start, theta: Array) -> Noise:
    """Describe the responses about the fit `theta`; under a robust risk, those of the good rows."""
    rows, scaling = start.rows.take(start.trusted), start.scaling
    scores = _scores(rows, scaling, theta)
    if rows.offset is not None:
        scores += rows.offset
    return rows.family.noise(rows, scores, max(len(rows) - start.n_fitted, 0.0), scaling.y_scale)


def top_log_rate(start: Start, theta: Array) -> float | None:
    """Return the log of the highest rate that the trusted rows bear out, if there is a log link.

    One event on a short exposure is a huge rate by chance. So such a row's y is spread over the
    mean exposure, unless the fit `theta` expects more there.
    """
    rows = start.rows.take(start.trusted)
    if not start.loss.traits.log_link or not rows.y.any():
        return None
    paid, usual = rows.take(rows.y > 0), np.log(np.exp(log_exposure(rows)).mean())
    logs, offset = np.log(paid.y), log_exposure(paid)
    fitted = _scores(paid, start.scaling, theta)
    return float(fitted.clip(logs - np.maximum(offset, usual), logs - offset).max())


def _scores(rows: Rows, scaling: Scaling, theta: Array) -> Array:
    return scaling.y_center + scaling.y_scale * make_design(rows, scaling).scores(theta)[:, 0]

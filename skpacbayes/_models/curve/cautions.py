"""The signs that a curve's fit has not found its posterior, or that the data do not pin it down."""

import math

import numpy as np

from skpacbayes._models.curve.search import neighbour_correlation
from skpacbayes._models.curve.start import CurveStart
from skpacbayes._types import Array

_ALIKE, _SURELY = 0.5, 2.5  # the neighbours' correlation, and its standard errors
_VISIBLE = 0.01  # of the variance of y
_NO_BETTER = 3.0  # nats over a constant, for each further parameter
_OPEN = 3.0  # scales of the prior that a 90% interval spans; the prior's own spans 13
_OPEN_AND_FLAT = 0.1  # where the curve has no slope either; a step has none, and is determined
_UNREACHED = math.log(1e3)  # the posterior's density over the chart's
_BETTER_START = "Try another p0, or give bounds."


def cautions_of_fit(start: CurveStart, params: Array) -> list[str]:
    """Say what the start and the draws `params` show to be wrong with the curve."""
    squares, curve = start.squares, start.squares.curve
    trusted, cautions = ~start.tangent.outliers, []
    y, residuals = start.rows.y[trusted], (start.rows.y - start.modes.fitted[0])[trusted]
    n_rows, n_params = len(y), len(curve.p0)
    if n_rows <= n_params:
        return [f"{n_rows} rows cannot show the noise about a curve of {n_params} parameters."]
    spans = np.ptp(np.quantile(params, [0.05, 0.95], axis=0), axis=0)
    left = residuals.var() / y.var() if y.var() else 0.0
    alike = neighbour_correlation(squares.x[..., trusted], residuals - residuals.mean())
    if left > math.exp(-2 * _NO_BETTER * (n_params - 1) / n_rows) and left > 0.5:
        cautions.append(
            f"The best curve found fits hardly better than a constant. Either {curve.title} does "
            f"not describe the data, or the search has missed its best parameters. {_BETTER_START}"
        )
    elif left > _VISIBLE and alike > max(_ALIKE, _SURELY / math.sqrt(n_rows)):
        cautions.append(
            f"The residuals of neighbouring rows are alike (correlation {alike:.2f}), so the "
            f"intervals are too narrow. Either {curve.title} does not describe the data, or the "
            f"search has missed its best parameters. Plot the fit. {_BETTER_START}"
        )
    is_open = spans > np.where(start.undetermined, _OPEN_AND_FLAT, _OPEN) * start.prior.scale
    if start.has_default_prior and is_open.any():
        names = ", ".join(np.array(curve.names)[is_open])
        cautions.append(
            f"The data do not determine {names}, so the default prior decides where the intervals "
            "end. Give bounds or a prior, or use fewer parameters. If x is far from 0, as years "
            "are, subtract a round number from it."
        )
    return cautions


def cautions_of_reach(log_ratios: Array) -> list[str]:
    """`log_ratios` are the posterior's log densities over the chart's, at the refits."""
    if np.mean(log_ratios > _UNREACHED) <= 1 / len(log_ratios) and log_ratios[0] < _UNREACHED:
        return []
    return [
        "The posterior bends into regions that the sampler has not reached, so the intervals may "
        "be too narrow. The certificate is still valid. Give bounds, write the curve with other "
        "parameters, or pass sampler=TemperedSMC(effort=5)."
    ]

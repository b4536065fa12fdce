"""The recipe for a curve's anchor."""

import math
from dataclasses import dataclass, replace

import numpy as np

from skpacbayes._models.curve.charting import ChartFitter
from skpacbayes._models.curve.density import CurveDensity
from skpacbayes._models.curve.model import Chart, CurveModel
from skpacbayes._models.curve.prior import CurvePrior
from skpacbayes._models.curve.start import CurveStart
from skpacbayes._types import Array
from skpacbayes.risks import EmpiricalMean

# Copies of the chart this many times as wide, so that a posterior elsewhere costs only a logarithm.
_WIDTHS, _SHARES = (1.0, 2.0, 5.0, 20.0), (0.65, 0.22, 0.09, 0.04)
_PRIOR_SHARE = 0.05  # however wrong the anchor rows are, the anchor is within 3 nats of the prior
_N_ROUNDS, _ROUND_SIZE = 2, 512


@dataclass(frozen=True)
class CurveAnchor:
    """A mixture of a `prior` that saw no data and of a `chart` of the anchor rows' posterior.

    Both are normalised over all parameters. What the chart puts outside the bounds, or where the
    curve is not finite, is lost, and is not handed to the rest. `modes` are the chart's.
    """

    prior: CurvePrior
    chart: Chart | None
    modes: Array

    def log_density(self, theta: Array, model: CurveModel) -> Array:
        """Return the log density of the draws of `model`, in its coordinates."""
        return self.of_params(model.params(theta)) + model.log_jacobians(theta)

    def of_params(self, params: Array) -> Array:
        fixed = self.prior.log_density(params)
        if self.chart is None:
            return fixed
        with np.errstate(all="ignore"):
            learned = np.fmax(self.chart.log_density(params), -np.inf)
        return np.logaddexp(fixed + math.log(_PRIOR_SHARE), learned + math.log1p(-_PRIOR_SHARE))

    def unseen_columns(self, theta: Array, model: CurveModel) -> None:
        return None


def anchor_chart(start: CurveStart) -> Chart:
    """Chart the plain posterior of the trusted anchor rows."""
    tangent, curve = start.tangent, start.squares.curve
    gamma = tangent.gamma_per_weight * float(start.rows.weights[tangent.trusted].sum())
    # A posterior that is made wider than the Bayes-like one needs an anchor as wide as itself.
    wanted = (tangent.settings.given_gamma or math.inf) / tangent.settings.temperature
    factor = min(1.0, wanted / gamma, 4 / tangent.settings.temperature)
    density = CurveDensity(
        curve=curve,
        loss=tangent.settings.loss,
        noise=start.noise,
        risk=EmpiricalMean(),
        prior=start.prior,
        region=start.region,
        gamma=factor * gamma,
        in_risk=tangent.trusted,
        has_sample_weight=False,
    )
    rng = np.random.default_rng(0)
    fitter = ChartFitter(start, start.sharpened(factor), density.on(start.rows), _ROUND_SIZE, rng)
    chart = fitter.fit(_N_ROUNDS).chart
    return replace(chart, mixture=replace(chart.mixture, widths=_WIDTHS, shares=_SHARES))

"""The recipe for a curve's anchor, and for the other terms of its certificate.

`fix_terms` is handed a copy of the anchor rows and the user's settings, and nothing else.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from skpacbayes._core.evidence import Terms
from skpacbayes._core.proposal import paired_normals
from skpacbayes._core.rows import Rows
from skpacbayes._fitting.curve.charting import Surveyor
from skpacbayes._fitting.curve.density import CurveDensity
from skpacbayes._fitting.curve.prior import prior_at_p0
from skpacbayes._fitting.curve.start import CurveSettings, CurveStart, find_curve_start
from skpacbayes._models.curve.model import Chart, CurveModel
from skpacbayes._models.curve.prior import CurvePrior
from skpacbayes._quantities.capped_loss import capped_loss
from skpacbayes._quantities.catalogue import regressor_terms
from skpacbayes._quantities.stake import choose_stake
from skpacbayes._types import Array
from skpacbayes.losses import RegressionLoss
from skpacbayes.risks import EmpiricalMean

NO_TERMS = (
    "With anchor_fraction=0 the certified loss must be fixed in advance, so a certificate needs a "
    "number for clip."
)
# Copies of the chart this many times as wide, so that a posterior elsewhere costs only a logarithm.
_WIDTHS, _SHARES = (1.0, 2.0, 5.0, 20.0), (0.65, 0.22, 0.09, 0.04)
_PRIOR_SHARE = 0.05  # however wrong the anchor rows are, the anchor is within 3 nats of the prior
_N_ROUNDS, _ROUND_SIZE = 2, 512
_STAKE_ROWS, _STAKE_DRAWS = 2048, 16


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


def fix_terms(rows: Rows, settings: CurveSettings, n_units: int) -> Terms | None:
    """Fix the terms on the anchor rows, some of `n_units` rows or groups. None is a refusal."""
    curve, shared = settings.curve, settings.shared
    assert isinstance(shared.loss, RegressionLoss)
    if not len(rows) and shared.clip is None:
        return None
    anchor = CurveAnchor(settings.placed or prior_at_p0(curve), None, np.empty((0, len(curve.p0))))
    start, used = None, rows.take(rows.weights > 0)
    if len(used) > len(curve.p0):
        with np.errstate(all="ignore"):
            start = find_curve_start(used, settings, anchor.modes)
            anchor = replace(anchor, chart=_learn_chart(start), modes=start.modes.params)
    loss = capped_loss(shared.loss, shared.clip, rows.y, None if start is None else start.noise)
    terms = replace(
        regressor_terms(loss, rows), anchor=anchor, ships_one_draw=shared.ships_one_draw
    )
    return replace(terms, stake=_stake(terms, anchor, rows, n_units - rows.n_units))


def _learn_chart(start: CurveStart) -> Chart:
    """Chart the plain posterior of the trusted anchor rows."""
    tangent, curve = start.tangent, start.squares.curve
    assert isinstance(tangent.settings.loss, RegressionLoss)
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
        fence=start.fence,
        gamma=factor * gamma,
        in_risk=tangent.trusted,
    )
    rng = np.random.default_rng(0)
    surveyor = Surveyor(start, start.sharpened(factor), density.on(start.rows), _ROUND_SIZE, rng)
    chart = surveyor.survey(_N_ROUNDS).chart
    return replace(chart, mixture=replace(chart.mixture, widths=_WIDTHS, shares=_SHARES))


def _stake(terms: Terms, anchor: CurveAnchor, rows: Rows, n_certified: int) -> float | None:
    """Draws of the anchor lose on its own rows about what the posterior's will on new ones."""
    if anchor.chart is None:
        return None
    curve, rows = anchor.chart.shear.squares.curve, rows.take(rows.sample(_STAKE_ROWS))
    core = replace(
        anchor.chart, mixture=replace(anchor.chart.mixture, widths=(1.0,), shares=(1.0,))
    )
    theta = paired_normals(_STAKE_DRAWS, len(curve.p0) + 1, np.random.default_rng(0))
    scores = CurveModel(curve, core).scorer(theta, rows).scores(slice(None))
    is_finite = np.isfinite(scores).all(axis=(0, 1))
    if not is_finite.any():
        return None
    losses = terms.quantity.losses(scores[..., is_finite], rows.y)
    return choose_stake(losses, rows, n_certified, 1.0 + len(curve.p0) / 2)

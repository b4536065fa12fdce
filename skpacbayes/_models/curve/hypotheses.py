"""A function of the user's, as a fit sees it, and the signs that its fit has gone wrong."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from skpacbayes._checks import check_number
from skpacbayes._core.measurement import Assumption
from skpacbayes._core.model import Model
from skpacbayes._core.proposal import paired_normals
from skpacbayes._core.rows import Rows
from skpacbayes._core.seal import SealedRun
from skpacbayes._families.family import AnchorFit
from skpacbayes._families.noise import noise_of_good_rows
from skpacbayes._models.curve.anchor import CurveAnchor, anchor_chart
from skpacbayes._models.curve.charting import ChartFitter
from skpacbayes._models.curve.density import BoundDensity, CurveDensity
from skpacbayes._models.curve.function import Curve, x_of
from skpacbayes._models.curve.held_out import curve_refits
from skpacbayes._models.curve.model import CurveModel
from skpacbayes._models.curve.prior import CurvePrior, prior_at_p0
from skpacbayes._models.curve.probing import check_draws
from skpacbayes._models.curve.search import neighbour_correlation
from skpacbayes._models.curve.start import CurveStart, curve_start
from skpacbayes._models.hypotheses import Findings, HypothesisClass, Posed
from skpacbayes._models.linear.held_out import Fit
from skpacbayes._models.linear.problem import Problem, check_draws_are_separate
from skpacbayes._models.linear.sandwich import Sandwich, stretch_for_intervals
from skpacbayes._models.linear.start import Screening
from skpacbayes._models.settings import Settings
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.samplers._posterior import Posterior

_N_ROUNDS, _TRIAL_ROUNDS = 8, 2
_ROUND_SIZES = (256, 1024)
_DRAWS_BY_ROWS = ((4096, 300), (2048, 2_000), (1024, 20_000), (512, 100_000))
_EASY, _FEW_DRAWS = 0.05, 512
_N_ANCHOR_DRAWS = 16
# Nats in favour of the mean, the start's mode and the highest draw, which a rough risk flatters.
_HEAD_STARTS = np.array([0.15, 0.0, -2.0])
_ALIKE, _SURELY = 0.5, 2.5  # the neighbours' correlation, and its standard errors
_VISIBLE = 0.01  # of the variance of y
_NO_BETTER = 3.0  # nats over a constant, for each further parameter
_OPEN = 3.0  # scales of the prior that a 90% interval spans; the prior's own spans 13
_OPEN_AND_FLAT = 0.1  # where the curve has no slope either; a step has none, and is determined
_UNREACHED = math.log(1e3)  # the posterior's density over the chart's
_BETTER_START = "Try another p0, or give bounds."


@dataclass(frozen=True)
class CurveClass(HypothesisClass[CurveStart]):
    """With no `placed` prior, that of the settings is scaled to the start."""

    settings: Settings
    curve: Curve
    placed: CurvePrior | None
    assumptions = (Assumption("curve"),)
    refusal = (
        "With anchor_fraction=0 the certified loss must be fixed in advance, so a certificate "
        "needs a number for clip."
    )

    def can_start(self, rows: Rows) -> bool:
        return bool(np.count_nonzero(rows.weights) > len(self.curve.p0))

    def refits(self, rows: Rows, near: Array) -> list[tuple[Fit, Array]]:
        return curve_refits(self.curve, rows, near)

    def start(self, screening: Screening, anchor: Any) -> CurveStart:
        hints = np.empty((0, len(self.curve.p0))) if anchor is None else anchor.modes
        with np.errstate(all="ignore"):
            return curve_start(screening, self.curve, self.settings, self.placed, hints)

    def anchor_fit(self, start: CurveStart) -> AnchorFit:
        kept = ~start.tangent.outliers
        return AnchorFit(start.rows.take(kept), start.modes.fitted[0][kept, None], start.noise)

    def anchor(self, start: CurveStart | None, share: float) -> CurveAnchor:
        prior = self.placed or prior_at_p0(self.curve)
        if start is None:
            return CurveAnchor(prior, None, np.empty((0, len(self.curve.p0))))
        with np.errstate(all="ignore"):
            return CurveAnchor(prior, anchor_chart(start), start.modes.params)

    def anchor_draws(self, anchor: Any, n_rows: int) -> tuple[Model, Array, float]:
        chart, n_params = anchor.chart, len(self.curve.p0)
        core = replace(chart, mixture=replace(chart.mixture, widths=(1.0,), shares=(1.0,)))
        theta = paired_normals(_N_ANCHOR_DRAWS, n_params + 1, np.random.default_rng(0))
        return CurveModel(self.curve, core), theta, 1.0 + n_params / 2

    def pose(
        self, start: CurveStart, problem: Problem, gamma: float, rng: np.random.Generator | None
    ) -> Posed:
        settings, linear = self.settings, problem.start
        density = CurveDensity(
            curve=self.curve,
            loss=settings.loss,
            noise=start.noise,
            risk=problem.risks[0],
            prior=start.prior,
            region=start.region,
            gamma=gamma,
            in_risk=linear.on_all_rows(linear.in_risk),
            has_sample_weight=bool(np.ptp(linear.given.weights)),
        ).on(linear.given)
        n_draws = next((n for n, most in _DRAWS_BY_ROWS if len(linear.given) <= most), 256)
        n_draws = settings.n_draws or (max(n_draws // 4, 256) if settings.is_robust else n_draws)
        effort = min(check_number("effort", settings.explorer.effort), 10)
        usual = linear.gamma_per_weight * start.rows.weights[linear.trusted].sum()
        squares = start.sharpened(gamma * problem.sharpness / usual)
        size = int(np.clip(n_draws // 2, *_ROUND_SIZES))
        with np.errstate(all="ignore"):
            fitter = ChartFitter(start, squares, density, size, rng or np.random.default_rng(0))
            fitted = fitter.fit(math.ceil(_N_ROUNDS * effort) if rng else _TRIAL_ROUNDS)
        model = CurveModel(self.curve, fitted.chart)
        target = density.target(model)
        if not (traits(settings.loss).formula and traits(settings.risk).formula):
            check_draws_are_separate(target.risk, settings, gamma, target.guess)
        if fitted.ess <= _EASY:  # as for a linear model, there are fewer where each moves often
            n_draws = settings.n_draws or min(n_draws, _FEW_DRAWS)
        conclude = partial(
            _conclude, replace(start, tangent=linear), problem, density, model, fitted.refits
        )
        return Posed(model, target, n_draws, conclude, lambda theta: theta.mean(axis=0))


def _conclude(
    start: CurveStart,
    problem: Problem,
    density: BoundDensity,
    model: CurveModel,
    refits: Array,
    run: SealedRun,
    diagnostics: dict[str, Any],
    chains: dict[str, Array],
) -> Findings:
    linear, params = start.tangent, model.params(run.theta)
    check_draws(model.curve, x_of(linear.given), params)
    heights = run.log_target - model.log_jacobians(run.theta)
    for kind, chain in chains.items():
        walkers = model.params(chain.reshape(-1, chain.shape[-1]))
        diagnostics[f"{kind}_params"] = walkers.reshape(*chain.shape[:2], -1)
    with np.errstate(all="ignore"):
        reach = density(refits) - model.chart.log_density(refits)
        cautions = cautions_of_fit(start, params) + cautions_of_reach(reach - run.log_normaliser)
    rows, fitted = linear.given.take(linear.used), start.modes.fitted[0]
    return Findings(
        Posterior(params, None, False, run.log_normaliser, run.ess, diagnostics),
        density.density,
        _central(density, refits[0], params, heights),
        noise_of_good_rows(rows, fitted[:, None], linear.trusted, params.shape[1], start.noise),
        _sandwich(start, problem, density.density.gamma),
        cautions=tuple(cautions),
    )


def _sandwich(start: CurveStart, problem: Problem, gamma: float) -> Sandwich | None:
    if not (stretch := stretch_for_intervals(problem, gamma)):
        return None
    # The tangent's coordinates make the posterior round. Only ratios are read, so any unit will do.
    root = stretch.fit.spread(np.eye(len(start.factor)))
    stretched, root = (np.linalg.solve(start.factor, each.T).T for each in (stretch(root), root))
    return Sandwich(stretch.dof, stretched, root)


def _central(density: BoundDensity, mode: Array, params: Array, heights: Array) -> Array:
    """Return the mean or, where a bend or a second mode takes that off the data, the peak."""
    stretch = density.density.prior.log_stretch
    highest = params[np.argmax(heights + stretch(params))]
    offers = np.vstack([params.mean(axis=0), mode, highest])
    return offers[np.argmax(density(offers) + stretch(offers) + _HEAD_STARTS)]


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

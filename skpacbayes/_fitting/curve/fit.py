"""A curve's fit from start to end: anchor, start, γ, chart, explore, seal, evidence."""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from skpacbayes._checks import check_number
from skpacbayes._core.assumptions import Assumption, base_assumptions
from skpacbayes._core.evidence import Evidence, Terms
from skpacbayes._core.gaussian import LowRankGaussian
from skpacbayes._core.rows import Rows
from skpacbayes._core.run import Setup, run_certified
from skpacbayes._core.seal import SealedRun
from skpacbayes._core.target import Target
from skpacbayes._families.noise import Noise
from skpacbayes._fitting.alerts import warn_if_degenerate, warn_if_misweighted, warn_if_overwhelmed
from skpacbayes._fitting.curve.alerts import (
    doubts_of_fit,
    doubts_of_reach,
    report_curve_suspects,
    warn_of,
)
from skpacbayes._fitting.curve.anchor import NO_TERMS, CurveAnchor, fix_terms
from skpacbayes._fitting.curve.charting import Survey, Surveyor
from skpacbayes._fitting.curve.density import BoundDensity, CurveDensity
from skpacbayes._fitting.curve.start import CurveSettings, CurveStart, find_curve_start
from skpacbayes._fitting.fit import describe_run
from skpacbayes._fitting.gamma import calibrated_gamma, gamma_for_bound
from skpacbayes._fitting.problem import Problem, problem_of
from skpacbayes._fitting.progress import Progress
from skpacbayes._fitting.suspect_report import SuspectReport
from skpacbayes._fitting.target import check_draws_are_separate
from skpacbayes._models.curve.function import x_of
from skpacbayes._models.curve.model import CurveModel
from skpacbayes._models.curve.probing import check_draws
from skpacbayes._storage import stored
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.losses import RegressionLoss
from skpacbayes.samplers._posterior import Posterior
from skpacbayes.samplers._smc import Exploration

_N_ROUNDS, _TRIAL_ROUNDS = 8, 2
_ROUND_SIZES = (256, 1024)
_DRAWS_BY_ROWS = ((4096, 300), (2048, 2_000), (1024, 20_000), (512, 100_000))
_EASY, _FEW_DRAWS = 0.05, 512
_TANGENT_PRIOR = 10.0  # posterior sds
# Nats in favour of the mean, the start's mode and the highest draw, which a rough risk flatters.
_HEAD_STARTS = np.array([0.15, 0.0, -2.0])


@stored("curve_fit")
@dataclass(frozen=True)
class CurveFit:
    """All that a fitted curve keeps beside its posterior. It holds no training row.

    `draw` is the index of the one that predicts, if one does. `doubts` are what the fit warned of.
    """

    density: CurveDensity
    evidence: Evidence | None
    noise: Noise
    params: Array
    draw: int | None
    suspect: Array
    screened: Array
    suspect_report: SuspectReport | None
    doubts: tuple[str, ...]


@dataclass(frozen=True)
class _CurveProblem:
    """One posterior for each γ. `start` is that of the rows `used`; `tangent` tunes the risk."""

    rows: Rows
    used: Array
    start: CurveStart
    tangent: Problem
    n_draws: int

    def density(self, gamma: float) -> BoundDensity:
        start, weights, settings = self.start, self.rows.weights, self.tangent.start.settings
        assert isinstance(settings.loss, RegressionLoss)
        return CurveDensity(
            curve=start.squares.curve,
            loss=settings.loss,
            noise=start.noise,
            risk=self.tangent.risks[0],
            prior=start.prior,
            fence=start.fence,
            gamma=gamma,
            in_risk=self.on_all_rows(self.tangent.start.in_risk),
            has_sample_weight=bool(np.ptp(weights)),
            repeats=float(weights[self.used].mean()) if settings.gamma == "auto" else 1.0,
        ).on(self.rows)

    def survey(self, density: BoundDensity, n_rounds: int, rng: np.random.Generator) -> Survey:
        start, linear = self.start, self.tangent.start
        usual = linear.gamma_per_weight * start.rows.weights[linear.trusted].sum()
        squares = start.sharpened(density.density.gamma * self.tangent.tuning.sharpness / usual)
        size = int(np.clip(self.n_draws // 2, *_ROUND_SIZES))
        with np.errstate(all="ignore"):
            return Surveyor(start, squares, density, size, rng).survey(n_rounds)

    def trial(self, gamma: float) -> tuple[CurveModel, Target]:
        density = self.density(gamma)
        chart = self.survey(density, _TRIAL_ROUNDS, np.random.default_rng(0)).chart
        model = CurveModel(density.density.curve, chart)
        return model, density.target(model)

    def on_all_rows(self, mask: Array) -> Array:
        whole = np.zeros(len(self.rows), dtype=bool)
        whole[self.used] = mask
        return whole


@dataclass(frozen=True)
class _Notes:
    problem: _CurveProblem
    density: BoundDensity
    model: CurveModel
    scouts: Array
    exploration: Exploration


def fit_curve(
    rows: Rows, split: tuple[Array, Array], settings: CurveSettings, rng: np.random.Generator
) -> tuple[Posterior, CurveFit]:
    """Sample the Gibbs posterior of `rows`, and gather the evidence for its certificates."""
    shared = settings.shared

    def explore(terms: Terms | None, rng: np.random.Generator) -> Setup[_Notes]:
        problem = _pose(rows, settings, None if terms is None else terms.anchor)
        gamma = problem.tangent.first_gamma
        if shared.gamma == "bound":
            if terms is None:
                raise ValueError(f"gamma='bound' needs a certificate. {NO_TERMS}")
            auto, certified = problem.tangent.tuning.auto_gamma, rows.take(split[1])
            gamma = gamma_for_bound(problem.trial, auto, certified, terms, rng) / shared.temperature
        elif shared.gamma == "calibrated":
            gamma = calibrated_gamma(problem.tangent, rng) / shared.temperature
        density = problem.density(gamma)
        survey = problem.survey(
            density,
            math.ceil(_N_ROUNDS * min(check_number("effort", shared.explorer.effort), 10)),
            rng,
        )
        model = CurveModel(settings.curve, survey.chart)
        target = density.target(model)
        if not (traits(shared.loss).formula and traits(shared.risk).formula):
            check_draws_are_separate(target.risk, shared, gamma, target.guess)
        target = progress.counting(target)
        # As for a linear model, there are fewer draws where each needs many moves.
        n_draws = problem.n_draws if survey.ess > _EASY else min(problem.n_draws, _FEW_DRAWS)
        exploration = shared.explorer._explore(target, shared.n_draws or n_draws, rng)
        progress.sealing(exploration.plan)
        notes = _Notes(problem, density, model, survey.scouts, exploration)
        return Setup(model, target, exploration.plan, notes)

    assumptions = base_assumptions(rows, is_weighted=bool(np.ptp(rows.weights)))
    assumptions += (Assumption("curve"),)
    recipe = partial(fix_terms, settings=settings, n_units=rows.n_units)
    with closing(Progress(shared.verbose)) as progress:
        notes, run, evidence = run_certified(rows, split, recipe, explore, assumptions, rng)
    params = notes.model.params(run.theta)
    check_draws(settings.curve, x_of(rows), params)
    fit = _describe_fit(notes, run, params, evidence)
    warn_of(list(fit.doubts))
    warn_if_overwhelmed(notes.problem.tangent)
    warn_if_degenerate(replace(run, theta=params), notes.problem.tangent.risks)
    warn_if_misweighted(fit.density.repeats)
    return _describe_draws(notes, run, params), fit


def _pose(rows: Rows, settings: CurveSettings, anchor: Any) -> _CurveProblem:
    used, n_params = rows.weights > 0, len(settings.curve.p0)
    hints = anchor.modes if isinstance(anchor, CurveAnchor) else np.empty((0, n_params))
    with np.errstate(all="ignore"):
        start = find_curve_start(rows.take(used), settings, hints)
    sd = 1 / (start.noise * math.sqrt(start.squares.weights.sum()))
    prior = LowRankGaussian.independent(np.zeros(n_params), np.full(n_params, _TANGENT_PRIOR * sd))
    n_draws = next((n for n, most in _DRAWS_BY_ROWS if len(rows) <= most), 256)
    if settings.shared.is_robust:
        n_draws = max(n_draws // 4, 256)
    tangent = problem_of(start.tangent, prior, used)
    return _CurveProblem(rows, used, start, tangent, settings.shared.n_draws or n_draws)


def _describe_draws(notes: _Notes, run: SealedRun, params: Array) -> Posterior:
    diagnostics = describe_run(run, notes.exploration)
    for kind, chain in notes.exploration.chains.items():
        walkers = notes.model.params(chain.reshape(-1, chain.shape[-1]))
        diagnostics[f"{kind}_params"] = walkers.reshape(*chain.shape[:2], -1)
    return Posterior(params, None, False, run.log_normaliser, run.ess, diagnostics)


def _describe_fit(
    notes: _Notes, run: SealedRun, params: Array, evidence: Evidence | None
) -> CurveFit:
    problem, linear = notes.problem, notes.problem.tangent.start
    start, shared = problem.start, linear.settings
    with np.errstate(all="ignore"):
        reach = notes.density(notes.scouts) - notes.model.chart.log_density(notes.scouts)
        doubts = doubts_of_fit(start, params) + doubts_of_reach(reach - run.log_normaliser)
    rows, fitted = start.rows.take(linear.trusted), start.modes.fitted[0][linear.trusted]
    # A curve's weights are mostly 1/σ², and a new point is no likelier to be a precise one.
    rows = replace(rows, weights=np.ones(len(rows)))
    heights = run.log_target - notes.model.log_jacobians(run.theta)
    report = report_curve_suspects(start, len(problem.rows)) if shared.looks_for_outliers else None
    return CurveFit(
        density=notes.density.density,
        evidence=evidence,
        noise=rows.family.noise(rows, fitted, max(len(rows) - params.shape[1], 0), start.noise),
        params=params[run.pick] if shared.ships_one_draw else _central(notes, params, heights),
        draw=run.pick if shared.ships_one_draw else None,
        suspect=problem.on_all_rows(linear.outliers),
        screened=problem.on_all_rows(linear.screened),
        suspect_report=report,
        doubts=tuple(doubts),
    )


def _central(notes: _Notes, params: Array, heights: Array) -> Array:
    """Return the mean or, where a bend or a second mode takes that off the data, the peak."""
    stretch = notes.density.density.prior.log_stretch
    highest = params[np.argmax(heights + stretch(params))]
    offers = np.vstack([params.mean(axis=0), notes.scouts[0], highest])
    return offers[np.argmax(notes.density(offers) + stretch(offers) + _HEAD_STARTS)]

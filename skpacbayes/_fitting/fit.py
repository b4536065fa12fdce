"""A fit from start to end: anchor, start, γ, explore, seal, evidence."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from skpacbayes._core.evidence import Evidence
from skpacbayes._core.rows import Rows
from skpacbayes._core.seal import SealedRun, seal
from skpacbayes._core.target import Target
from skpacbayes._fitting.alerts import warn_if_degenerate, warn_if_overwhelmed
from skpacbayes._fitting.anchor import UnseenColumns
from skpacbayes._fitting.definition import Definition
from skpacbayes._fitting.gamma import calibrated_gamma, gamma_for_bound
from skpacbayes._fitting.noise import Noise, measure_noise
from skpacbayes._fitting.problem import Problem, pose_problem
from skpacbayes._fitting.settings import Settings, count_draws
from skpacbayes._fitting.start import class_weights
from skpacbayes._storage import stored
from skpacbayes._types import Array
from skpacbayes.samplers._posterior import Posterior, in_user_units
from skpacbayes.samplers._smc import Exploration


@stored("fit")
@dataclass(frozen=True)
class Fit:
    """All that a fitted estimator keeps beside its posterior. It holds no training row.

    There is either `evidence` or a `refusal`. `class_shares` are those of the weighted rows.
    """

    definition: Definition
    evidence: Evidence | None
    refusal: str | None
    unseen: UnseenColumns | None
    noise: Noise | None
    class_shares: Array | None
    outlier_share: float | None
    screened: Array
    standardize: bool


def fit_posterior(
    rows: Rows,
    anchor_rows: Array,
    certified_rows: Array,
    settings: Settings,
    rng: np.random.Generator,
) -> tuple[Posterior, Fit]:
    """Sample the Gibbs posterior of `rows`, and gather the evidence for its certificates."""
    explore_rng, seal_rng = rng.spawn(2)
    with tqdm(desc="Starting", unit=" sweeps", disable=not settings.verbose) as bar:
        problem = pose_problem(rows, anchor_rows, certified_rows, settings)
        bar.set_description("Exploring")
        gamma = problem.first_gamma
        if settings.gamma in ("bound", "calibrated"):
            choose = gamma_for_bound if settings.gamma == "bound" else calibrated_gamma
            gamma = choose(problem, explore_rng) / settings.temperature
        target = _with_progress(problem.target(gamma), bar)
        exploration = settings.explorer._explore(target, count_draws(settings, rows), explore_rng)

        bar.set_description("Sealing")
        bar.total = bar.n + 1 + sum(rung.n_moves for rung in exploration.plan.rungs)
        run = seal(exploration.plan, target, seal_rng)
        fit = _describe_fit(problem, rows, run, gamma)
    warn_if_overwhelmed(problem)
    warn_if_degenerate(run)
    return _describe_draws(problem, run, exploration), fit


def _with_progress(target: Target, bar: tqdm) -> Target:
    def counted(theta: Array) -> Array:
        bar.update(bar.n != bar.total)
        return target.risk(theta)

    return replace(target, risk=counted)


def _describe_draws(problem: Problem, run: SealedRun, exploration: Exploration) -> Posterior:
    frame, is_classifier = problem.start.frame, problem.certified.n_classes > 0
    diagnostics: dict[str, Any] = {
        "beta": np.array([rung.beta for rung in exploration.plan.rungs]),
        "n_moves": np.array([rung.n_moves for rung in exploration.plan.rungs]),
        "weight_ess": run.weight_ess,
        "acceptance": run.acceptance,
        **exploration.diagnostics,
    }
    if "emcee_chain" in diagnostics:
        chain = in_user_units(diagnostics.pop("emcee_chain"), frame, is_classifier)
        diagnostics["emcee_coef"], diagnostics["emcee_intercept"] = chain
    return Posterior(run.theta, frame, is_classifier, run.log_evidence, run.ess, diagnostics)


def _describe_fit(problem: Problem, rows: Rows, run: SealedRun, gamma: float) -> Fit:
    start, anchor = problem.start, problem.anchor
    in_risk, screened = np.zeros((2, len(rows)), dtype=bool)
    in_risk[problem.in_start], screened[problem.in_start] = start.in_risk, start.screened
    definition = Definition(
        frame=start.frame,
        loss=start.loss.plugin,
        scale=start.loss.scale,
        risks=problem.risks,
        prior=problem.prior,
        gamma=gamma,
        in_risk=in_risk,
        class_weights=class_weights(rows.take(problem.in_start), start.model.class_weight),
        has_sample_weight=bool(np.ptp(rows.weights)),
    )
    noise = shares = None
    if rows.n_classes:
        totals = np.bincount(start.rows.y, start.rows.weights * start.trusted, rows.n_classes)
        shares = totals / totals.sum()
    else:
        noise = measure_noise(start, run.theta.mean(axis=0))
    found = float(start.outliers[start.rows.weights > 0].mean())
    return Fit(
        definition=definition,
        evidence=None if problem.refusal else problem.evidence(run),
        refusal=problem.refusal,
        unseen=None if anchor is None else anchor.unseen_columns(run.theta, start.frame),
        noise=noise,
        class_shares=shares,
        outlier_share=found if start.model.looks_for_outliers else None,
        screened=screened,
        standardize=start.model.standardize,
    )

"""A fit from start to end: anchor, start, γ, explore, seal, evidence."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from skpacbayes._core.anchor import Anchor
from skpacbayes._core.assumptions import base_assumptions
from skpacbayes._core.evidence import Evidence, Terms
from skpacbayes._core.rows import Rows
from skpacbayes._core.run import Setup, run_certified
from skpacbayes._core.seal import SealedRun
from skpacbayes._core.target import Target
from skpacbayes._families.classes import class_weights
from skpacbayes._fitting.alerts import warn_if_degenerate, warn_if_misweighted, warn_if_overwhelmed
from skpacbayes._fitting.anchor import NO_TERMS, fix_terms
from skpacbayes._fitting.appended import terms_before_appending
from skpacbayes._fitting.gamma import calibrated_gamma, gamma_for_bound
from skpacbayes._fitting.log_posterior import LogPosterior
from skpacbayes._fitting.noise import Noise, measure_noise, top_log_rate
from skpacbayes._fitting.problem import Problem, pose_problem
from skpacbayes._fitting.progress import Progress
from skpacbayes._fitting.settings import Settings, count_draws
from skpacbayes._fitting.suspect_report import SuspectReport, report_suspects
from skpacbayes._models.linear.model import LinearModel
from skpacbayes._storage import stored
from skpacbayes._types import Array
from skpacbayes.samplers._posterior import Posterior
from skpacbayes.samplers._smc import Exploration


@stored("fit")
@dataclass(frozen=True)
class Fit:
    """All that a fitted estimator keeps beside its posterior. It holds no training row.

    There is either `evidence` or a `refusal`. Only classifiers stored in format 1 have
    `class_shares`, which their `outlier_scores` divide out. No model of that format has the
    fields with defaults. `draw` is the index of the one that predicts, if one does.
    """

    density: LogPosterior
    evidence: Evidence | None
    refusal: str | None
    noise: Noise | None
    class_shares: Array | None
    outlier_share: float | None
    screened: Array
    standardize: bool
    prior_scale: float | None = None
    suspect: Array | None = None
    suspect_report: SuspectReport | None = None
    draw: int | None = None
    threshold: float = 0.5
    top_log_rate: float | None = None


def fit_posterior(
    rows: Rows,
    split: tuple[Array, Array],
    settings: Settings,
    names: Sequence[str],
    rng: np.random.Generator,
) -> tuple[Posterior, Fit]:
    """Sample the Gibbs posterior of `rows`, and gather the evidence for its certificates."""

    def trial(problem: Problem, gamma: float) -> tuple[LinearModel, Target]:
        return LinearModel(problem.start.scaling), problem.target(gamma)

    def explore(terms: Terms | None, rng: np.random.Generator) -> Setup[Any]:
        anchor = None if terms is None else terms.anchor
        assert anchor is None or isinstance(anchor, Anchor)
        problem = pose_problem(rows, split[1], settings, anchor)
        gamma = problem.first_gamma
        if settings.gamma == "bound":
            auto, certified = problem.tuning.auto_gamma, rows.take(split[1])
            gamma = gamma_for_bound(partial(trial, problem), auto, certified, terms, rng)
            gamma /= settings.temperature
        elif settings.gamma == "calibrated":
            gamma = calibrated_gamma(problem, rng) / settings.temperature
        target = progress.counting(problem.target(gamma))
        exploration = settings.explorer._explore(target, count_draws(settings, rows), rng)
        progress.sealing(exploration.plan)
        notes = (problem, gamma, exploration)
        return Setup(LinearModel(problem.start.scaling), target, exploration.plan, notes)

    is_weighted = settings.class_weight is not None or bool(np.ptp(rows.weights))
    assumptions = base_assumptions(rows, is_weighted=is_weighted)
    recipe = partial(
        terms_before_appending, settings=settings, recipe=partial(fix_terms, n_units=rows.n_units)
    )
    with closing(Progress(settings.verbose)) as progress:
        notes, run, evidence = run_certified(rows, split, recipe, explore, assumptions, rng)
    problem, gamma, exploration = notes
    fit = _describe_fit(problem, rows, run, gamma, evidence, names)
    warn_if_overwhelmed(problem)
    warn_if_degenerate(run, problem.risks)
    warn_if_misweighted(fit.density.repeats)
    return _describe_draws(problem, run, exploration), fit


def describe_run(run: SealedRun, exploration: Exploration) -> dict[str, Any]:
    """Return a posterior's diagnostics, but for the explorer's chains."""
    return {
        "beta": np.array([rung.beta for rung in exploration.plan.rungs]),
        "n_moves": np.array([rung.n_moves for rung in exploration.plan.rungs]),
        "weight_ess": run.weight_ess,
        "acceptance": run.acceptance,
        **exploration.diagnostics,
    }


def _describe_draws(problem: Problem, run: SealedRun, exploration: Exploration) -> Posterior:
    scaling, is_classifier = problem.start.scaling, problem.start.rows.n_classes > 0
    diagnostics = describe_run(run, exploration)
    for kind, chain in exploration.chains.items():
        parts = scaling.in_user_units(chain, is_classifier)
        diagnostics[f"{kind}_coef"], diagnostics[f"{kind}_intercept"] = parts
    return Posterior(run.theta, scaling, is_classifier, run.log_normaliser, run.ess, diagnostics)


def _describe_fit(
    problem: Problem,
    rows: Rows,
    run: SealedRun,
    gamma: float,
    evidence: Evidence | None,
    names: Sequence[str],
) -> Fit:
    start = problem.start
    used = rows.take(problem.in_start)
    in_risk, screened, suspect = np.zeros((3, len(rows)), dtype=bool)
    suspect[problem.in_start] = start.outliers
    in_risk[problem.in_start], screened[problem.in_start] = start.in_risk, start.screened
    weights = rows.family.absorb_weights(rows).weights
    density = LogPosterior(
        scaling=start.scaling,
        loss=start.loss.plugin,
        scale=start.loss.scale,
        risks=problem.risks,
        prior=problem.prior,
        gamma=gamma,
        in_risk=in_risk,
        class_weights=class_weights(
            start.settings.class_weight, used.y, used.weights, rows.n_classes
        ),
        has_sample_weight=bool(np.ptp(rows.weights)),
        repeats=weights[weights > 0].mean() if start.settings.gamma == "auto" else 1.0,
    )
    # The noise is that of the rows as they were given, before a family took in their weights.
    as_given, theta = replace(start, rows=used), run.theta.mean(axis=0)
    noise = None if rows.n_classes else measure_noise(as_given, theta)
    found = float(start.outliers[start.rows.weights > 0].mean())
    return Fit(
        density=density,
        evidence=evidence,
        refusal=NO_TERMS if evidence is None else None,
        noise=noise,
        class_shares=None,
        outlier_share=found if start.settings.looks_for_outliers else None,
        screened=screened,
        standardize=start.settings.standardize,
        prior_scale=start.prior_scale,
        suspect=suspect,
        suspect_report=report_suspects(start, names) if start.settings.looks_for_outliers else None,
        draw=run.pick if start.settings.ships_one_draw else None,
        threshold=start.settings.threshold,
        top_log_rate=top_log_rate(as_given, theta),
    )

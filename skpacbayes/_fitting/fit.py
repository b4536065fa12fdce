"""A fit from start to end: terms, errors, start, tuning, γ, explore, seal, measure, alerts."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from skpacbayes._certificates.issue import with_weighted_loss
from skpacbayes._core.measurement import Measurement, Terms, base_assumptions
from skpacbayes._core.model import Target
from skpacbayes._core.rows import Rows
from skpacbayes._core.run import Setup, Split, run_certified
from skpacbayes._core.seal import Plan, SealedRun
from skpacbayes._errors.responses import ResponseModel, SuspectReport
from skpacbayes._families.noise import Noise
from skpacbayes._fitting.alerts import warn_if_degenerate, warn_if_overwhelmed
from skpacbayes._fitting.gamma import calibrated_gamma, gamma_for_bound
from skpacbayes._fitting.start import fix_terms, screen
from skpacbayes._fitting.tuning import tune
from skpacbayes._models.hypotheses import HypothesisClass
from skpacbayes._models.linear.problem import Problem
from skpacbayes._models.linear.sandwich import Sandwich
from skpacbayes._storage import stored
from skpacbayes._types import Array
from skpacbayes._warnings import warn
from skpacbayes.samplers._posterior import Posterior
from skpacbayes.samplers._smc import Exploration

_WEIGHED_DRAWS = 32


@stored("fit")
@dataclass(frozen=True)
class Fit:
    """All that a fitted estimator keeps beside its posterior. It holds no training row.

    There is either a `measurement` or a `refusal`. `any_level` is a second one, which reads
    unfamiliar cells both ways, for a pipeline that one-hot encodes. `draw` is the index of the one
    that predicts, if one does. The first six fields are those of `Findings`.
    """

    density: Any
    center: Array
    noise: Noise | None
    sandwich: Sandwich | None
    highest_score: float | None
    cautions: tuple[str, ...]
    measurement: Measurement | None
    any_level: Measurement | None
    refusal: str | None
    draw: int | None
    threshold: float
    standardize: bool
    suspect_report: SuspectReport | None
    errors: ResponseModel | None = None


def fit_posterior(
    model: HypothesisClass[Any],
    rows: Rows,
    split: Split,
    is_anchor: Array,
    rng: np.random.Generator,
) -> tuple[Posterior, Fit, Problem]:
    """Sample the Gibbs posterior of `rows`, and measure it for its certificates.

    `rows` may have been cleaned with the help of all of them, and those of `split` never are.
    """
    settings = model.settings
    among = ~is_anchor | (not settings.anchor_is_prior or is_anchor.all())
    among = among & ~split.dropped if (among & ~split.dropped).any() else among

    def explore(terms: Terms | None, rng: np.random.Generator) -> Setup[Any]:
        start = model.start(screen(rows, model, among), terms and terms.anchor)
        problem = tune(start.tangent)
        gamma = problem.first_gamma
        if settings.gamma == "bound":
            if terms is None:
                raise ValueError(f"gamma='bound' needs a certificate. {model.refusal}")
            trial = partial(model.pose, start, problem, rng=None)
            gamma = gamma_for_bound(trial, problem.auto_gamma, split.certified[0], terms, rng)
            gamma /= settings.temperature
        elif settings.gamma == "calibrated":
            gamma = calibrated_gamma(problem) / settings.temperature
        posed = model.pose(start, problem, gamma, rng)
        target = progress.counting(posed.target)
        exploration = settings.explorer._explore(target, posed.n_draws, rng)
        progress.sealing(exploration.plan)
        notes = start, problem, posed, exploration
        return Setup(posed.model, target, exploration.plan, posed.center, notes)

    is_weighted = settings.class_weight is not None or bool(np.ptp(rows.weights))
    assumptions = base_assumptions(rows, is_weighted=is_weighted) + model.assumptions
    recipe = partial(fix_terms, model=model, n_units=rows.n_units)
    with closing(_Progress(settings.verbose)) as progress:
        notes, run, measured = run_certified(split, recipe, explore, assumptions, rng)
    start, problem, posed, exploration = notes
    if np.ptp(rows.weights):
        draws = run.theta[:: max(len(run.theta) // _WEIGHED_DRAWS, 1)]
        measured = [with_weighted_loss(each, posed.model, draws, rows) for each in measured]
    found = posed.conclude(run, _diagnostics(run, exploration), exploration.chains)
    report = None
    if settings.looks_for_outliers:
        report = SuspectReport.of(start.rows, problem.start.outliers, problem.start.far, len(rows))
    for caution in found.cautions:
        warn(caution, ConvergenceWarning)
    warn_if_overwhelmed(problem)
    warn_if_degenerate(replace(run, theta=found.posterior._theta), problem.risks)
    fit = Fit(
        density=found.density,
        center=found.center,
        noise=found.noise,
        sandwich=found.sandwich,
        highest_score=found.highest_score,
        cautions=found.cautions,
        measurement=measured[0] if measured else None,
        any_level=measured[1] if measured[1:] else None,
        refusal=None if measured else model.refusal,
        draw=run.pick if settings.ships_one_draw else None,
        threshold=settings.threshold,
        standardize=settings.standardize,
        suspect_report=report,
        errors=problem.start.responses,
    )
    return found.posterior, fit, problem


def _diagnostics(run: SealedRun, exploration: Exploration) -> dict[str, Any]:
    return {
        "beta": np.array([rung.beta for rung in exploration.plan.rungs]),
        "n_moves": np.array([rung.n_moves for rung in exploration.plan.rungs]),
        "weight_ess": run.weight_ess,
        "acceptance": run.acceptance,
        **exploration.diagnostics,
    }


class _Progress:
    """A progress bar, which counts evaluations of the risk.

    Even a disabled tqdm makes a multiprocessing lock, which fixes the process's start method.
    """

    def __init__(self, verbose: bool) -> None:
        self._bar = tqdm(desc="Exploring", unit=" sweeps") if verbose else None

    def counting(self, target: Target) -> Target:
        if (bar := self._bar) is None:
            return target

        def counted(theta: Array) -> Array:
            bar.update(bar.n != bar.total)
            return target.risk(theta)

        return replace(target, risk=counted)

    def sealing(self, plan: Plan) -> None:
        if self._bar is not None:
            self._bar.set_description("Sealing")
            self._bar.total = self._bar.n + 1 + sum(rung.n_moves for rung in plan.rungs)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

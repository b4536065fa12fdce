"""A fit from start to end: terms, errors, start, tuning, γ, explore, seal, measure, alerts."""

import math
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
from skpacbayes._fitting.gamma import calibrated_gamma, gamma_for_bound
from skpacbayes._fitting.start import fix_terms, screen
from skpacbayes._fitting.tuning import tune
from skpacbayes._models.hypotheses import HypothesisClass
from skpacbayes._models.linear.problem import MOST_NATS, Problem
from skpacbayes._models.linear.sandwich import Sandwich
from skpacbayes._storage import stored
from skpacbayes._types import Array
from skpacbayes._warnings import warn
from skpacbayes.exceptions import ContaminationWarning
from skpacbayes.samplers._posterior import Posterior
from skpacbayes.samplers._smc import Exploration

_WEIGHED_DRAWS = 32
# With fewer effective draws, the ends of a 90% interval are off by a third of a posterior sd.
_LEAST_ESS = 50.0
_LEAST_ESS_SHARE = 0.2  # of the draws, for a user who asks for few
_LEAST_CARRIERS = 2.5  # effective draws at each reweighting, which later moves may multiply
_LEAST_DISTINCT = 0.25  # share of the draws
_PAY = "If you refit on these rows, count every fit in the certificate's n_candidates."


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


def warn_if_degenerate(run: SealedRun, risks: list[Any]) -> None:
    n_draws, n_distinct = len(run.theta), len(np.unique(run.theta[:, 0]))
    carriers = float(run.weight_ess.min()) * n_draws
    if abs(run.log_normaliser) > MOST_NATS:
        warn(
            f"gamma times the risk is about {-run.log_normaliser:.1e}, too large for float64. "
            "The draws are not those of the posterior, and the certificate is loose. Extreme "
            f"values have overwhelmed the risk: use risk='trimmed_mean'. {_PAY}",
            ConvergenceWarning,
        )
        return
    is_spread = n_distinct >= _LEAST_DISTINCT * n_draws
    is_carried = carriers >= min(_LEAST_CARRIERS, n_draws / 8)
    if is_spread and is_carried and run.ess >= min(_LEAST_ESS, _LEAST_ESS_SHARE * n_draws):
        return
    worth = min(run.ess, n_distinct, math.inf if is_carried else carriers)
    warn(
        f"The posterior's cloud is degenerate: its {n_draws} draws ({n_distinct} distinct) are "
        f"worth about {worth:.0f} independent ones. The certificate is still valid, though looser "
        "than it need be, but the draws' spread is unreliable. Pass sampler=TemperedSMC(effort=5) "
        f"(from skpacbayes.samplers), or a larger n_draws.{_block_advice(risks)} {_PAY}",
        ConvergenceWarning,
    )


def _block_advice(risks: list[Any]) -> str:
    if not any(getattr(risk, "partition", None) == "random" for risk in risks):
        return ""
    return (
        " Many random blocks make median of means rough: leave n_blocks, contamination and "
        "partition at 'auto', or give MedianOfMeans more n_partitions."
    )


def warn_if_overwhelmed(problem: Problem) -> None:
    start = problem.start
    if not start.settings.is_robust or not start.settings.risk._is_by_stratum:
        return
    rows, outliers = start.rows.take(start.in_risk), start.outliers[start.in_risk]
    for risk, members in zip(problem.risks, rows.family.strata(rows), strict=True):
        found = np.count_nonzero(outliers[members])
        if found and found > (tolerated := risk.tolerance(len(members))):
            where = "rows of one class" if rows.n_classes else "rows"
            warn(
                f"The robust start found {found} outliers among {len(members)} {where}, and "
                f"{risk!r} withstands only {tolerated}. Leave the risk's settings and screen at "
                f"'auto', or use risk='trimmed_mean'. {_PAY}",
                ContaminationWarning,
            )
            return

"""The steps of a certified fit, in the order that the theorem needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from skpacbayes._core.assumptions import Assumption
from skpacbayes._core.evidence import Evidence, Terms, gather_evidence
from skpacbayes._core.model import Model
from skpacbayes._core.plan import Plan
from skpacbayes._core.rows import Rows
from skpacbayes._core.seal import SealedRun, seal
from skpacbayes._core.target import Target
from skpacbayes._types import Array

_Notes = TypeVar("_Notes")


@dataclass(frozen=True)
class Setup(Generic[_Notes]):
    """A posterior over `model` and a frozen plan for it. Both may have seen every row."""

    model: Model
    target: Target
    plan: Plan
    notes: _Notes


def run_certified(
    rows: Rows,
    split: tuple[Array, Array],
    fix_terms: Callable[[Rows], Terms | None],
    explore: Callable[[Terms | None, np.random.Generator], Setup[_Notes]],
    assumptions: tuple[Assumption, ...],
    rng: np.random.Generator,
) -> tuple[_Notes, SealedRun, Evidence | None]:
    """Fix the terms on a copy of the anchor rows, explore, seal once, and measure the other rows.

    With no terms, there is no evidence.
    """
    explore_rng, seal_rng = rng.spawn(2)
    terms = fix_terms(rows.take(split[0]).detached())
    setup = explore(terms, explore_rng)
    run = seal(setup.plan, setup.target, seal_rng)
    if terms is None:
        return setup.notes, run, None
    certified = rows.take(split[1])
    return (
        setup.notes,
        run,
        weigh_run(run, setup.model, setup.target, certified, terms, assumptions),
    )


def weigh_run(
    run: SealedRun,
    model: Model,
    target: Target,
    certified: Rows,
    terms: Terms,
    assumptions: tuple[Assumption, ...] = (),
) -> Evidence:
    """Return the evidence of a sealed run, whose c is -γR̂ + log π - log Ẑ - log π* at each draw.

    The first three terms cancel, and where outliers overwhelm a risk they are large enough for
    rounding to take the rest. So c is raised by the most that the rungs can have rounded away.
    """
    if terms.anchor is None:
        log_anchor = target.prior.log_density(run.theta)
    else:
        log_anchor = terms.anchor.log_density(run.theta, model)
    size = np.abs(run.log_target) + abs(run.log_normaliser)
    rounding = (len(run.weight_ess) + 8) * np.finfo(float).eps * size
    complexities = run.log_target - run.log_normaliser - log_anchor + rounding
    weights = np.full(len(run.theta), 1 / len(run.theta))
    return gather_evidence(model, run.theta, weights, complexities, certified, terms, assumptions)

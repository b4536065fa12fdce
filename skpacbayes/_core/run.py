"""The steps of a certified fit, in the order that the theorem needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from skpacbayes._core.gather import Deployed, measure_draws
from skpacbayes._core.measurement import Assumption, Draws, Measurement, Terms
from skpacbayes._core.model import Model, Target
from skpacbayes._core.proposal import Proposal, paired_normals
from skpacbayes._core.rows import Rows
from skpacbayes._core.seal import Plan, SealedRun, seal
from skpacbayes._types import Array

_Notes = TypeVar("_Notes")
_N_PAIRS = 64  # their mean loss and complexity then vary far less than the bound's slack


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
) -> tuple[_Notes, SealedRun, Measurement | None]:
    """Fix the terms on a copy of the anchor rows, explore, seal once, and measure the other rows.

    With no terms, there is no measurement.
    """
    explore_rng, seal_rng, pairs_rng = rng.spawn(3)
    terms = fix_terms(rows.take(split[0]).detached())
    setup = explore(terms, explore_rng)
    run = seal(setup.plan, setup.target, seal_rng)
    if terms is None:
        return setup.notes, run, None
    deployed = Deployed()
    if terms.ships_one_draw:
        deployed = Deployed(index=run.pick)
    elif terms.is_mirrored:
        deployed = Deployed(pairs=_mirrored_pairs(run, setup, terms, pairs_rng))
    draws = weigh_run(run, setup.model, setup.target, terms)
    return (
        setup.notes,
        run,
        measure_draws(draws, deployed, rows.take(split[1]), terms, assumptions),
    )


def weigh_run(run: SealedRun, model: Model, target: Target, terms: Terms) -> Draws:
    """Return the draws of a sealed run, whose c is -γR̂ + log π - log Ẑ - log π*.

    The first three terms cancel, and where outliers overwhelm a risk they are large enough for
    rounding to take the rest. So c is raised by the most that the rungs can have rounded away.
    """
    size = np.abs(run.log_target) + abs(run.log_normaliser)
    rounding = (len(run.weight_ess) + 8) * np.finfo(float).eps * size
    log_density = run.log_target - run.log_normaliser + rounding
    return _charged(run.theta, log_density, model, target, terms)


def _mirrored_pairs(
    run: SealedRun, setup: Setup[Any], terms: Terms, rng: np.random.Generator
) -> Draws:
    """Draw fresh pairs around the mean of the draws. They are a sealed run with no rungs."""
    around = Proposal(setup.target.guess.at(run.theta.mean(axis=0)))
    z = paired_normals(2 * _N_PAIRS, run.theta.shape[1], rng)
    theta = around.gaussian.color(z)
    return _charged(theta, around.white_log_density(z), setup.model, setup.target, terms)


def _charged(theta: Array, log_density: Array, model: Model, target: Target, terms: Terms) -> Draws:
    if terms.anchor is None:
        log_anchor = target.prior.log_density(theta)
    else:
        log_anchor = terms.anchor.log_density(theta, model)
    return Draws(model, theta, np.full(len(theta), 1 / len(theta)), log_density - log_anchor)

"""The steps of a certified fit, in the order that the theorem needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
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
    """A posterior over `model` and a frozen plan for it. All may have seen every row.

    `center` gives the parameter that predicts for a run's draws, if the terms are mirrored.
    """

    model: Model
    target: Target
    plan: Plan
    center: Callable[[Array], Array]
    notes: _Notes


@dataclass(frozen=True)
class Split:
    """The two sides of the split, each as a deployed model would read it.

    The draws are measured once on each version in `certified`. `price` is that of `Terms`.
    `dropped` marks the rows that the posterior leaves out; they are certified like any others.
    """

    anchor: Rows
    certified: tuple[Rows, ...]
    price: float = 0.0
    dropped: Array | np.bool_ = np.False_


def run_certified(
    split: Split,
    fix_terms: Callable[[Rows], Terms | None],
    explore: Callable[[Terms | None, np.random.Generator], Setup[_Notes]],
    assumptions: tuple[Assumption, ...],
    rng: np.random.Generator,
) -> tuple[_Notes, SealedRun, list[Measurement]]:
    """Fix the terms on a copy of the anchor rows, explore, seal once, and measure the other rows.

    With no terms, nothing is measured.
    """
    explore_rng, seal_rng, pairs_rng = rng.spawn(3)
    terms = fix_terms(split.anchor.detached())
    terms = terms and replace(terms, price=split.price)
    setup = explore(terms, explore_rng)
    run = seal(setup.plan, setup.target, seal_rng)
    if terms is None:
        return setup.notes, run, []
    deployed = Deployed()
    if terms.ships_one_draw:
        deployed = Deployed(index=run.pick)
    elif terms.is_mirrored:
        deployed = Deployed(pairs=_mirrored_pairs(run, setup, terms, pairs_rng))
    draws = weigh_run(run, setup.model, setup.target, terms)
    found = [measure_draws(draws, deployed, rows, terms, assumptions) for rows in split.certified]
    return setup.notes, run, found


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
    """Draw fresh pairs around the parameter that predicts. They are a sealed run with no rungs."""
    around = Proposal(setup.target.guess.at(setup.center(run.theta)))
    z = paired_normals(2 * _N_PAIRS, run.theta.shape[1], rng)
    theta = around.gaussian.color(z)
    return _charged(theta, around.white_log_density(z), setup.model, setup.target, terms)


def _charged(theta: Array, log_density: Array, model: Model, target: Target, terms: Terms) -> Draws:
    if terms.anchor is None:
        log_anchor = target.prior.log_density(theta)
    else:
        log_anchor = terms.anchor.log_density(theta, model)
    complexities = log_density - log_anchor + terms.price
    return Draws(model, theta, np.full(len(theta), 1 / len(theta)), complexities)

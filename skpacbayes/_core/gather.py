"""The measuring of draws on the certified rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from skpacbayes._core.loss_statistics import LossStatistics, loss_statistics
from skpacbayes._core.measurement import Assumption, Draws, Measurement, Terms
from skpacbayes._core.quantity import MeanLoss
from skpacbayes._core.rows import Rows
from skpacbayes._core.tally import Gauge, Tallier
from skpacbayes._threads import slices
from skpacbayes._types import Array

PAIR_CAPS = 2  # mirrored pairs bound the capped loss of their centre only with a doubled cap
_MOST_STAKE = 0.998


@dataclass(frozen=True)
class Deployed:
    """What stands for `predict`: the draw at `index`, or mirrored `pairs`, or neither."""

    index: int | None = None
    pairs: Draws | None = None


def measure_draws(
    draws: Draws,
    deployed: Deployed,
    certified: Rows,
    terms: Terms,
    assumptions: tuple[Assumption, ...],
) -> Measurement:
    """Measure the draws on every certified row, and on each subgroup's."""

    def on(rows: Rows, terms: Terms) -> Measurement:
        measurement = _measure(draws, rows, terms)
        if deployed.index is not None:
            single = _measure(draws.only(deployed.index), rows, replace(terms, predictor="single"))
            return replace(measurement, single=single)
        if deployed.pairs is not None:
            # Losses that are half as large call for about twice the stake.
            stake = terms.stake and min(1 - (1 - terms.stake) ** PAIR_CAPS, _MOST_STAKE)
            pair_terms = replace(terms, measures={}, stake=stake)
            pairs = _measure(deployed.pairs, rows, pair_terms, PAIR_CAPS)
            return replace(measurement, pairs=pairs)
        return measurement

    codes = np.empty(0, int) if certified.subgroups is None else certified.subgroups
    n_subgroups, unstaked = int(codes.max(initial=-1)) + 1, replace(terms, stake=None)
    subgroups = tuple(on(certified.take(codes == code), unstaked) for code in range(n_subgroups))
    return replace(on(certified, terms), assumptions=assumptions, subgroups=subgroups)


def _measure(draws: Draws, rows: Rows, terms: Terms, n_caps: int = 1) -> Measurement:
    """The losses are shares of `n_caps` times the quantity's cap."""
    scorer, quantity = draws.model.scorer(draws.theta, rows), terms.quantity
    gauges = dict(terms.gauges)
    if rows.groups is not None and quantity.clip is not None:  # a group's mean hides what was cut
        gauges["cut"] = Gauge(lambda s, some: 1 * (quantity.losses(s.copy(), some) > 1), 2)
    talliers = {name: Tallier(gauge, rows, draws.weights) for name, gauge in gauges.items()}

    def losses_of(part: slice, *listeners: Tallier) -> Array:
        readings, some = scorer.readings(part), rows.take(part)
        for tallier in listeners:
            tallier.add(readings, some, part)
        losses = reduce(np.maximum, (quantity.losses(scores, some) for scores in readings))
        if scorer.n_unfamiliar is not None and not quantity.has_one_valley:
            losses[scorer.n_unfamiliar[part] > 1] = np.inf
        return losses if n_caps == 1 else losses / n_caps

    losses, group_means = _statistics(
        lambda part: losses_of(part, *talliers.values()),
        losses_of,
        rows,
        quantity,
        draws.weights,
        scorer.tile_rows,
    )
    readings = {name: tallier.finish() for name, tallier in talliers.items()}
    if len(rows):
        readings |= {name: measure(draws, rows) for name, measure in terms.measures.items()}
    anchor = terms.anchor
    return Measurement(
        weights=draws.weights,
        complexities=draws.complexities,
        losses=losses,
        readings=readings,
        quantity=quantity,
        predictor=terms.predictor,
        assumptions=(),
        has_learned_anchor=terms.has_learned_anchor,
        stake=terms.stake,
        prior_masses=draws.prior_masses,
        unseen=None if anchor is None else anchor.unseen_columns(draws.theta, draws.model),
        group_means=group_means,
    )


def _statistics(
    first_pass: Callable[[slice], Array],
    second_pass: Callable[[slice], Array],
    rows: Rows,
    quantity: MeanLoss,
    weights: Array,
    tile_rows: int,
) -> tuple[LossStatistics, LossStatistics | None]:
    """Summarise the rows' losses; or their means by group, with the cap and without it."""
    is_cut = quantity.clip is not None
    if rows.groups is None:
        dtype = float if is_cut else bool
        return loss_statistics(first_pass, len(rows), weights, tile_rows, dtype), None
    edges = np.append(np.flatnonzero(np.diff(rows.groups, prepend=-1)), len(rows))
    assert len(edges) - 1 == rows.n_units, "the rows of a group must be side by side"

    def by_group(losses_of: Callable[[slice], Array]) -> LossStatistics:
        def means_of(units: slice) -> Array:
            own = edges[units.start : units.stop + 1]
            sums = np.zeros((len(own) - 1, len(weights)))
            for part in slices(own[-1] - own[0], tile_rows, own[0]):
                first, last = np.searchsorted(own, [part.start, part.stop - 1], side="right") - 1
                starts = (own[first : last + 1] - part.start).clip(0)
                sums[first : last + 1] += np.add.reduceat(losses_of(part), starts, dtype=float)
            return sums / np.diff(own)[:, None]

        return loss_statistics(means_of, len(edges) - 1, weights, tile_rows, float)

    uncapped = by_group(first_pass)
    return by_group(lambda part: np.minimum(second_pass(part), 1)) if is_cut else uncapped, uncapped

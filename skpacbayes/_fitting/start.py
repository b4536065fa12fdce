"""The first steps of a fit, on the anchor rows or on all: weigh the rows, judge them, and fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from skpacbayes._core.measurement import Terms
from skpacbayes._core.rows import Rows
from skpacbayes._errors.responses import Verdict, judge_responses
from skpacbayes._families.family import class_weights
from skpacbayes._models.hypotheses import HypothesisClass
from skpacbayes._models.linear.start import Screening
from skpacbayes._quantities.catalogue import choose_stake
from skpacbayes._types import Array

_SWAMPED = 1 / 3  # from about this share of outliers, median of means has blocks of one row
_STAKE_ROWS = 2048


def screen(given: Rows, model: HypothesisClass[Any], among: Array | bool = True) -> Screening:
    """Take the rows `among` that have weight, and find their outliers if the settings say so."""
    settings, rows = model.settings, given.family.absorb_weights(given)
    rows = replace(rows, weights=rows.weights * among)
    by_class = class_weights(settings.class_weight, rows.y, rows.weights, rows.n_classes)
    weights = rows.weights if by_class is None else rows.weights * by_class[rows.y]
    if not weights.any():  # the anchor's share may hold only weightless rows
        weights, by_class = np.ones(len(rows)) * among, None
        rows = replace(rows, weights=weights)
    used = weights > 0
    found, responses = Verdict.of_trusted(rows.take(used)), None
    if settings.looks_for_outliers:
        found, responses = judge_responses(rows.take(used), model)
    rows, outliers, far = replace(rows, weights=weights).take(used), found.is_wrong, found.far
    screened = outliers & (far | _in_swamped_class(rows, outliers & ~far)) & settings.screen
    return Screening(given, used, rows, by_class, outliers, far, screened, responses)


def _in_swamped_class(rows: Rows, outliers: Array) -> Array | bool:
    """Mark the classes in which wrong labels are too many for a risk to withstand.

    A few flips among many rows of a common class can outnumber the true rows of a rare one.
    """
    if not rows.n_classes:
        return False
    return (np.bincount(rows.y, outliers) > _SWAMPED * np.bincount(rows.y))[rows.y]


def fix_terms(rows: Rows, model: HypothesisClass[Any], n_units: int) -> Terms | None:
    """Fix a certificate's terms, given a copy of the anchor rows and no others. None is a refusal.

    `n_units` counts all the rows or, with groups, all the groups: their total of rows would tell
    the sizes of the certified ones.
    """
    settings, (blind, rows) = model.settings, model.before_appending(rows)
    if not len(rows) and not (model.has_fixed_prior and (settings.clip or rows.n_classes)):
        return None
    start = blind.start(screen(rows, blind), None) if blind.can_start(rows) else None
    fit = None if start is None else blind.anchor_fit(start)
    terms = rows.family.terms(rows, fit, settings.clip, settings.threshold)
    anchor, stake = blind.anchor(start, rows.n_units / n_units), None
    if start is not None:
        # Draws of the anchor lose on its own rows about what the posterior's will on new ones.
        some = rows.take(rows.sample(_STAKE_ROWS))
        scorer, theta, kl = blind.anchor_draws(anchor, len(some))
        scores = scorer.scorer(theta, some).scores(slice(None))
        if (is_finite := np.isfinite(scores).all(axis=(0, 1))).any():
            losses = terms.quantity.losses(scores[..., is_finite], some)
            stake = choose_stake(losses, some, n_units - rows.n_units, kl)
    return replace(
        terms,
        anchor=model.with_appended(anchor),
        stake=stake,
        ships_one_draw=settings.ships_one_draw,
        is_mirrored=model.is_affine and terms.predictor == "mean",
    )

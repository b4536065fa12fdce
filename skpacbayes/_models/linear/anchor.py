"""The recipe for a linear model's anchor.

It standardises on the anchor rows, so shifting or rescaling a column changes nothing. Which columns
were appended depends on the certified rows, and even a column of zeros moves an anchor. So it is
learned without them. An appended level of a random intercept then gets the scale that the anchor
rows gave its block, and any other column the density for unseen columns. Either way, a further
column would not change the density of the others, so the same holds for levels that training never
saw.
"""

import math
from dataclasses import replace

import numpy as np

from skpacbayes._core.anchor import Anchor
from skpacbayes._core.gaussian import DenseGaussian, Gaussian, LowRankGaussian
from skpacbayes._models.linear.blocks import NUMBERS, Layout
from skpacbayes._models.linear.design import LinearModel
from skpacbayes._models.linear.first_fit import least_scale
from skpacbayes._models.linear.newton import rescale_to_prior
from skpacbayes._models.linear.start import Start
from skpacbayes._types import Array

_DEGREES_OF_FREEDOM = 5.0  # so that a posterior of another width or place costs only a logarithm
# When the anchor is the prior and γ minimises the bound, the draws' own noise is most of what can
# be saved, so the anchor keeps this share of its spread.
_TIGHT_SPREAD = 0.3
_STEEPENING = 0.25  # the power of the number of rows, roughly, by which such a fit steepens


def learn_anchor(start: Start, share: float, layout: Layout) -> Anchor:
    """Return the anchor of a start that was made on this `share` of the rows."""
    if not start.settings.prior_scale:
        # Nearly separable classes get a steeper fit from all the rows, and with it a wider prior.
        least = least_scale(start.steepness / share**_STEEPENING)
        start = replace(start, prior_scale=max(start.prior_scale, least))
    settings, prior, scaling = start.settings, start.prior(), start.scaling
    gamma = start.auto_gamma / share
    if not settings.anchor_is_prior:
        gamma = (settings.given_gamma or gamma) / settings.temperature
    # The covariance is the uncertainty that these rows leave. Their own mean is too timid where
    # more rows would confirm it, and that of a posterior as sharp as the real one is too bold
    # where they would not. A mixture of the two costs at most log 2 more than the better one.
    wide = start.fit(prior, gamma * share)
    fits, df = [wide.at(start.fit(prior, gamma, wide).mean), wide], _DEGREES_OF_FREEDOM
    if settings.anchor_is_prior:
        fits, df = [fits[0].widened(_TIGHT_SPREAD if settings.gamma == "bound" else 1)], math.inf
    elif start.loss.traits.flat:
        fits = [rescale_to_prior(fit, prior) for fit in fits]
    # Without standardising, the prior is in the user's units and serves for an unseen column.
    unseen = scaling.positions(np.flatnonzero(scaling.constant & settings.standardize))
    parts = scaling.by_parameter(layout.keys(start.rows.n_columns).clip(NUMBERS), NUMBERS, NUMBERS)
    centers = np.array([fit.mean for fit in fits])
    return Anchor(LinearModel(scaling), fits[0], centers, df, unseen, parts, start.prior_scale)


def widened_anchor(anchor: Anchor, familiar: Array, layout: Layout) -> Anchor:
    """Extend an anchor to the columns that hold one `familiar` value in all of its rows."""
    known = np.isnan(familiar)
    assert isinstance(anchor.model, LinearModel)
    old = anchor.model.scaling
    x_scale, is_unseen = _spread(old.x_scale, known, 1.0), ~known
    for block in np.unique(layout.blocks[layout.is_appended & (layout.blocks > NUMBERS)]):
        if (learned := x_scale[known & (members := layout.blocks == block)]).size:
            x_scale[members & ~known] = np.median(learned) / anchor.prior_scale
            is_unseen &= ~members
    scaling = replace(
        old,
        x_center=_spread(old.x_center, known, 0.0) + np.nan_to_num(familiar),
        x_scale=x_scale,
        constant=_spread(old.constant, known, True),
        references=layout.references,
        relevance=None,
    )
    columns = np.union1d(np.flatnonzero(known)[anchor.unseen[0]], np.flatnonzero(is_unseen))
    is_old = scaling.by_parameter(known, True, True)
    # A block's appended levels are a part of their own, whose code no other part has.
    parts = scaling.by_parameter(-1 - layout.keys(len(known)), NUMBERS, NUMBERS)
    parts[is_old] = anchor.parts
    return replace(
        anchor,
        parts=parts,
        model=replace(anchor.model, scaling=scaling),
        gaussian=_with_independent(anchor.gaussian, is_old),
        centers=_spread(anchor.centers.T, is_old, 0.0).T,
        unseen=scaling.positions(columns),
    )


def _with_independent(gaussian: Gaussian, is_old: Array) -> Gaussian:
    """Add standard normal coordinates."""
    mean = _spread(gaussian.mean, is_old, 0.0)
    if isinstance(gaussian, LowRankGaussian):
        scales, basis = _spread(gaussian.scales, is_old, 1.0), _spread(gaussian.basis, is_old, 0.0)
        return LowRankGaussian(mean, scales, basis, gaussian.stretch)
    assert isinstance(gaussian, DenseGaussian)
    factor = np.eye(len(mean))
    factor[np.ix_(is_old, is_old)] = gaussian.factor
    return DenseGaussian(mean, factor)


def _spread(values: Array, places: Array, fill: float) -> Array:
    """Put `values` at the marked places of the first axis, and `fill` at the others."""
    wide = np.full((len(places), *values.shape[1:]), fill, dtype=values.dtype)
    wide[places] = values
    return wide

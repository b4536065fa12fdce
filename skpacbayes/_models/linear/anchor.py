"""The recipe for a linear model's anchor.

It standardises on the anchor rows, so shifting or rescaling a column changes nothing. Which columns
were appended depends on the certified rows, and even a column of zeros moves an anchor. So it is
learned without them. Each then gets the density for unseen columns, independently of all other
parameters, as would any level that training never saw.
"""

import math
from dataclasses import replace

import numpy as np

from skpacbayes._core.anchor import Anchor
from skpacbayes._core.gaussian import DenseGaussian, Gaussian, LowRankGaussian
from skpacbayes._models.linear.design import LinearModel
from skpacbayes._models.linear.newton import rescale_to_prior
from skpacbayes._models.linear.start import Start
from skpacbayes._types import Array

_DEGREES_OF_FREEDOM = 5.0  # so that a posterior of another width or place costs only a logarithm
# When the anchor is the prior and γ minimises the bound, the draws' own noise is most of what can
# be saved, so the anchor keeps this share of its spread.
_TIGHT_SPREAD = 0.3


def learn_anchor(start: Start, share: float) -> Anchor:
    """Return the anchor of a start that was made on this `share` of the rows."""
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
    return Anchor(LinearModel(scaling), fits[0], np.array([fit.mean for fit in fits]), df, unseen)


def widened_anchor(anchor: Anchor, familiar: Array) -> Anchor:
    """Extend an anchor to the columns that hold one `familiar` value in all of its rows."""
    known = np.isnan(familiar)
    assert isinstance(anchor.model, LinearModel)
    old = anchor.model.scaling
    scaling = replace(
        old,
        x_center=_spread(old.x_center, known, 0.0) + np.nan_to_num(familiar),
        x_scale=_spread(old.x_scale, known, 1.0),
        constant=_spread(old.constant, known, True),
    )
    columns = np.union1d(np.flatnonzero(known)[anchor.unseen[0]], np.flatnonzero(~known))
    is_old = scaling.by_parameter(known, True, True)
    return replace(
        anchor,
        model=replace(anchor.model, scaling=scaling),
        gaussian=_with_independent(anchor.gaussian, is_old),
        centers=_spread(anchor.centers.T, is_old, 0.0).T,
        unseen=scaling.positions(columns),
    )


def _with_independent(gaussian: Gaussian, is_old: Array) -> Gaussian:
    """Add standard normal coordinates. They matter only where the anchor serves as the prior."""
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

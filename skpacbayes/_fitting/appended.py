"""Terms for a model with appended columns, which the anchor rows' own recipe must never see.

Which columns were appended depends on the certified rows, and even a column of zeros moves an
anchor. So the terms are fixed without them. Each then gets the density for unseen columns,
independently of all other parameters, as would any level that training never saw.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skpacbayes._core.anchor import Anchor
from skpacbayes._core.evidence import Terms
from skpacbayes._core.gaussian import DenseGaussian, Gaussian, LowRankGaussian
from skpacbayes._core.rows import Rows
from skpacbayes._fitting.settings import Settings
from skpacbayes._models.linear.model import LinearModel
from skpacbayes._types import Array


def terms_before_appending(
    rows: Rows, settings: Settings, recipe: Callable[[Rows, Settings], Terms | None]
) -> Terms | None:
    """Run `recipe` on the anchor rows without their appended columns, and widen its anchor."""
    known = ~settings.layout.is_appended
    settings = replace(settings, layout=settings.layout.before_appending())
    if known.all():
        return recipe(rows, settings)
    terms = recipe(replace(rows, X=np.ascontiguousarray(rows.X[:, known])), settings)
    assert terms is not None
    assert isinstance(terms.anchor, Anchor)
    return replace(terms, anchor=_widened(terms.anchor, known))


def _widened(anchor: Anchor, known: Array) -> Anchor:
    assert isinstance(anchor.model, LinearModel)
    old = anchor.model.scaling
    scaling = replace(
        old,
        x_center=_spread(old.x_center, known, 0.0),
        x_scale=_spread(old.x_scale, known, 1.0),
        constant=_spread(old.constant, known, True),
    )
    columns = np.union1d(np.flatnonzero(known)[anchor.unseen[0]], np.flatnonzero(~known))
    is_old = np.tile(np.append(known, True)[: scaling.width], scaling.n_outputs)
    return replace(
        anchor,
        model=replace(anchor.model, scaling=scaling),
        gaussian=_with_independent(anchor.gaussian, is_old),
        centers=_spread(anchor.centers.T, is_old, 0.0).T,
        unseen=columns + scaling.width * np.arange(scaling.n_outputs)[:, None],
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

"""The weighted fit of a linear model, with each row scored as if it had been left out."""

from dataclasses import dataclass

import numpy as np

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._models.linear.blocks import Layout, scale_blocks
from skpacbayes._models.linear.conditioning import score_variances
from skpacbayes._models.linear.design import Design, make_design
from skpacbayes._models.linear.first_fit import first_fit
from skpacbayes._models.linear.newton import fit_gaussian
from skpacbayes._models.linear.placed_prior import adapted_prior
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._models.linear.surrogate import Surrogate
from skpacbayes._types import Array

_N_PROBES = 64  # draws that show the variances of several outputs
_MOST_LEVERAGE = 1 - 1e-9


@dataclass(frozen=True)
class HeldOut:
    """`scores`, (n_rows, n_scores), are in the user's units, with any offset.

    `variances`, (n_rows, n_outputs), are their own uncertainty. `noise` is the root of the
    dispersion, and `n_fitted` the effective number of parameters.
    """

    scores: Array
    variances: Array
    noise: float
    n_fitted: float


def held_out_fit(rows: Rows, layout: Layout, *, fit_intercept: bool) -> HeldOut:
    """One Newton step takes each row out. A row of weight 0 is scored as a new one."""
    used, family = rows.take(rows.weights > 0), rows.family
    scaling = fit_scaling(used, fit_intercept=fit_intercept, center=True, spare=rows)
    scaling = scale_blocks(used, scaling, layout)
    first = first_fit(design := make_design(used, scaling))
    fit = first.posterior
    if not family.has_dispersion:
        surrogate = Surrogate(
            design, WorkingLoss(family.first_loss), is_smoothed=bool(family.extra_names)
        )
        prior = adapted_prior(scaling, first.prior_scale)
        fit = fit_gaussian(surrogate, prior, float(used.weights.sum()), fit.mean)
    design = make_design(rows, scaling)
    scores, variances = design.scores(fit.mean), _variances(fit, design)
    responses, information = design.linearised(scores)
    # As in the first fit, small weights do not take degrees of freedom away.
    weights = rows.weights / (min(used.weights.mean(), 1.0) if family.has_dispersion else 1.0)
    leverage = (variances * information * weights[:, None] / first.scale**2).clip(0, _MOST_LEVERAGE)
    outputs = scores[:, : family.n_outputs]
    outputs -= leverage / (1 - leverage) * (responses - outputs)
    return HeldOut(
        scaling.score_units.of(scores, rows.offset),
        scaling.y_scale**2 * variances / (1 - leverage),
        scaling.y_scale * first.scale,
        first.n_fitted,
    )


def _variances(fit: Gaussian, design: Design) -> Array:
    """Several outputs are measured from their mean, which a softmax ignores."""
    if design.scaling.n_outputs == 1:
        return score_variances(fit, design)[:, None]
    shifts = fit.spread(np.random.default_rng(0).standard_normal((_N_PROBES, len(fit.mean))))
    tiles = map(design.scorer(shifts), design.parts(_N_PROBES * design.scaling.n_outputs))
    return np.vstack([np.square(t - t.mean(axis=1, keepdims=True)).mean(axis=2) for t in tiles])

"""The weighted fit of a linear model, with each row scored as if it had been left out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._models.linear.blocks import Layout, scale_blocks
from skpacbayes._models.linear.conditioning import score_variances
from skpacbayes._models.linear.design import Design, make_design
from skpacbayes._models.linear.first_fit import first_fit
from skpacbayes._models.linear.newton import fit_gaussian
from skpacbayes._models.linear.placed_prior import adapted_prior
from skpacbayes._models.linear.scaling import Scaling, fit_scaling
from skpacbayes._models.linear.surrogate import Surrogate
from skpacbayes._storage import stored
from skpacbayes._types import Array

_N_PROBES = 64  # draws that show the variances of several outputs
_MOST_PROBED = 0.75  # of a leverage that those draws show only roughly
MOST_LEVERAGE = 1 - 1e-9


@dataclass(frozen=True)
class HeldOut:
    """`scores`, (n_rows, n_scores), are in the user's units, with any offset.

    `variances`, (n_rows, 1), are those of the first score or of a label's margin, and `n_fitted` is
    the effective number of parameters. `predictor` is a stored record that scores new rows.
    """

    scores: Array
    variances: Array
    n_fitted: float
    predictor: Any


Fit = Callable[[Rows], HeldOut]


@stored("linear_predictor")
@dataclass(frozen=True)
class LinearPredictor:
    """Every new row is given the typical `variances` of the training rows' scores."""

    scaling: Scaling
    theta: Array
    variances: Array

    def __call__(self, rows: Rows) -> HeldOut:
        scores = make_design(rows, self.scaling).scores(self.theta)
        scores = self.scaling.score_units.of(scores, rows.offset)
        return HeldOut(scores, np.tile(self.variances, (len(rows), 1)), 0.0, self)


def held_out_fit(rows: Rows, layout: Layout, *, fit_intercept: bool) -> HeldOut:
    """One Newton step takes each row out. A row of weight 0 is scored as a new one."""
    used, family = rows.take(rows.weights > 0), rows.family
    scaling = fit_scaling(used, fit_intercept=fit_intercept, center=True, spare=rows)
    scaling = scale_blocks(used, scaling, layout)
    first = first_fit(design := make_design(used, scaling), top=layout.most_factor)
    fit = first.posterior
    if not family.has_dispersion:
        surrogate = Surrogate(
            design, WorkingLoss(family.first_loss), is_smoothed=bool(family.extra_names)
        )
        prior = adapted_prior(scaling, first.prior_scale)
        fit = fit_gaussian(surrogate, prior, float(used.weights.sum()), fit.mean)
    design = make_design(rows, scaling)
    scores = design.scores(fit.mean)
    if family.n_outputs == 1:
        responses, information = design.linearised(scores)
        variances, pulls = (
            score_variances(fit, design)[:, None],
            information * (responses - scores[:, :1]),
        )
    else:
        variances, pulls, information = _along_margins(fit, design, scores)
    # As in the first fit, small weights do not take degrees of freedom away.
    weights = rows.weights / (min(used.weights.mean(), 1.0) if family.has_dispersion else 1.0)
    reach = variances * weights[:, None] / first.scale**2
    leverage = (reach * information).clip(
        0, MOST_LEVERAGE if family.n_outputs == 1 else _MOST_PROBED
    )
    scores[:, : family.n_outputs] -= np.where(reach > 0, reach * pulls / (1 - leverage), 0.0)
    variances = scaling.y_scale**2 * variances / (1 - leverage)
    predictor = LinearPredictor(scaling, fit.mean, np.median(variances, axis=0))
    return HeldOut(
        scaling.score_units.of(scores, rows.offset), variances, first.n_fitted, predictor
    )


def _along_margins(fit: Gaussian, design: Design, scores: Array) -> tuple[Array, Array, Array]:
    """Return the variance of each label's margin, the label's pull on it, and the curvature."""
    is_own = np.eye(scores.shape[1], dtype=bool)[design.rows.y]
    chances = softmax(scores, axis=1)[is_own][:, None]
    leads = is_own - softmax(np.where(is_own, -np.inf, scores), axis=1)
    shifts = fit.spread(np.random.default_rng(0).standard_normal((_N_PROBES, len(fit.mean))))
    scorer, parts = design.scorer(shifts), design.parts(_N_PROBES * scores.shape[1])
    moves = np.vstack([np.einsum("ik,ikm->im", leads[part], scorer(part)) for part in parts])
    variances = np.mean(moves**2, axis=1, keepdims=True)
    return variances, is_own * (1 - chances), chances * (1 - chances)

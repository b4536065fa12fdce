"""What is learned from a set of rows before any sampling: scales and a Gaussian fit.

The posterior and the anchor both begin here, each with its own rows. Nothing here is random.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._models.linear.blocks import Layout, scale_blocks
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.first_fit import first_fit
from skpacbayes._models.linear.newton import fit_gaussian
from skpacbayes._models.linear.placed_prior import (
    PlacedPrior,
    adapted_prior,
    excess_of_columns,
    place_prior,
)
from skpacbayes._models.linear.ridge import FirstFit
from skpacbayes._models.linear.scaling import Scaling, fit_scaling
from skpacbayes._models.linear.surrogate import Surrogate
from skpacbayes._models.settings import Settings
from skpacbayes._types import Array
from skpacbayes.losses import LogLoss

_LEVEL, _LEAST_DOF = 0.975, 2.0  # 95% intervals are as wide as Student's


@dataclass(frozen=True)
class Screening:
    """The rows `used` of those that a fit was given. Their weights are positive.

    `rows` are as the family absorbed them, and their weights include `class_weights`. The other
    masks are over them. `responses` is the model that judged them, if one did.
    """

    given: Rows
    used: Array
    rows: Rows
    class_weights: Array | None
    outliers: Array
    far: Array
    screened: Array
    responses: Any

    def on_all_rows(self, mask: Array) -> Array:
        whole = np.zeros(len(self.used), dtype=bool)
        whole[self.used] = mask
        return whole


@dataclass(frozen=True)
class Start(Screening):
    """A linear model's first fit. A `fixed_prior` takes the place of the one in the settings."""

    settings: Settings
    scaling: Scaling
    loss: WorkingLoss
    theta: Array
    prior_scale: float
    gamma_per_weight: float
    n_fitted: float  # the effective number of parameters
    steepness: Array | float = 0.0  # that of `FirstFit`
    fixed_prior: Gaussian | None = None

    @property
    def tangent(self) -> "Start":
        return self

    @property
    def in_risk(self) -> Array:
        return ~self.screened

    @property
    def trusted(self) -> Array:
        """The rows whose plain mean loss behaves like the risk."""
        return self.in_risk & ~self.outliers if self.settings.is_robust else self.in_risk

    @property
    def auto_gamma(self) -> float:
        return self.gamma_per_weight * float(self.rows.weights[self.in_risk].sum())

    @cached_property
    def surrogate(self) -> Surrogate:
        rows = self.rows.take(self.trusted)
        # The 0-1 loss has no slope to follow.
        loss = WorkingLoss(LogLoss()) if self.loss.traits.flat else self.loss
        return Surrogate(make_design(rows, self.scaling), loss)

    def prior(self) -> PlacedPrior | Gaussian:
        if self.fixed_prior is not None:
            return self.fixed_prior
        settings = self.settings
        # Among far more columns than rows, a free intercept sends new rows to the larger class.
        is_wide = self.rows.n_classes and excess_of_columns(len(self.rows), self.scaling) > 0.5
        return place_prior(
            settings.prior,
            self.prior_scale,
            self.scaling,
            standardize=settings.standardize,
            is_adapted=settings.prior_scale is None and not is_wide,
        )

    def fit(
        self, prior: PlacedPrior | Gaussian, gamma: float, near: Gaussian | None = None
    ) -> Gaussian:
        """Return a Gaussian close to the posterior of the surrogate."""
        return fit_gaussian(self.surrogate, prior, gamma, self.theta if near is None else near)

    def rescaled(self, scaling: Scaling) -> "Start":
        scale = self.loss.scale * self.scaling.y_scale / scaling.y_scale
        loss = WorkingLoss(self.settings.loss, scaling.y_scale, scale)
        return replace(
            self, scaling=scaling, loss=loss, theta=self.scaling.convert(self.theta, scaling)
        )

    def scored(self, mask: Array, theta: Array) -> tuple[Rows, Array]:
        """Return some rows as they were given, and their scores in the user's units."""
        rows = self.given.take(self.on_all_rows(mask))
        scores = make_design(rows, self.scaling).scores(theta)
        return rows, self.scaling.score_units.of(scores, rows.offset)


def linear_start(screening: Screening, settings: Settings, layout: Layout) -> Start:
    """Standardise on the rows that are no outliers, and fit them."""
    rows, weighted = screening.rows, screening.rows.take(~screening.outliers)
    if screening.class_weights is not None:
        rows = replace(rows, weights=rows.weights / screening.class_weights[rows.y])
    standardise = partial(
        fit_scaling,
        rows.take(~screening.outliers),
        fit_intercept=settings.fit_intercept,
        spare=rows,
    )
    scaling = scale_blocks(weighted, standardise(center=True), layout)
    design, per_weight, widening = make_design(weighted, scaling), 1.0, 1.0
    if settings.prior_scale and rows.family.argument == "margin":  # nothing is left to learn
        first = FirstFit(adapted_prior(scaling, 1.0), 1.0, 1.0, 0.0, len(weighted))
    else:
        first = first_fit(design, top=layout.most_factor)
    is_flipped = screening.outliers & ~screening.far
    if rows.n_classes and not settings.prior_scale and is_flipped.any():
        # Without its wrong labels, and the right ones that look like them, a table seems separable.
        noisy = make_design(screening.rows.take(is_flipped | ~screening.outliers), scaling)
        most = first_fit(noisy, top=layout.most_factor)
        first = replace(
            first, prior_scale=min(first.prior_scale, most.prior_scale), steepness=most.steepness
        )
    theta, scale = first.posterior.mean, first.scale
    if rows.family.has_dispersion:
        # The noise is itself uncertain. The prior widens with the intervals, which keeps the mean.
        widening = student_widening(max(first.dof, first.n_fitted / 2, _LEAST_DOF))
        noise = at_scale(design.residuals(theta), scale) * scaling.y_scale
        per_weight = settings.loss.gamma_per_row(noise, scale * scaling.y_scale) / widening**2
    start = Start(
        **vars(screening),
        settings=settings,
        scaling=scaling,
        loss=WorkingLoss(settings.loss, scaling.y_scale, scale),
        theta=theta,
        prior_scale=settings.prior_scale or first.prior_scale * widening,
        gamma_per_weight=per_weight,
        n_fitted=first.n_fitted,
        steepness=first.steepness,
    )
    return start if settings.standardize else start.rescaled(standardise(center=False))


def student_widening(dof: float) -> float:
    """Return the factor by which an uncertain noise scale widens an interval."""
    return float(stdtrit(dof, _LEVEL) / ndtri(_LEVEL))


def at_scale(residuals: Array, scale: float) -> Array:
    """Return residuals of root mean square `scale`, shaped as these unless they have collapsed."""
    spread = float(residuals.std())
    return residuals * (scale / spread) if spread > scale / 2 else np.array([-scale, scale])

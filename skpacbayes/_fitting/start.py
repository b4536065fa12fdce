"""What is learned from a set of rows before any sampling: outliers, scales and a Gaussian fit.

The posterior and the anchor both begin here, each with its own rows. Nothing here is random.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtri, stdtrit

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.rows import Rows
from skpacbayes._families.classes import Classes, class_weights
from skpacbayes._families.positive import Positive
from skpacbayes._families.real import Real
from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._fitting.class_prior import classifier_prior_scale
from skpacbayes._fitting.settings import Settings
from skpacbayes._models.linear.design import Design, make_design
from skpacbayes._models.linear.groups import scale_groups
from skpacbayes._models.linear.log_link import fit_log_link
from skpacbayes._models.linear.placed_prior import PlacedPrior, excess_of_columns, place_prior
from skpacbayes._models.linear.ridge import Ridge, fit_ridge
from skpacbayes._models.linear.scaling import Scaling, fit_scaling
from skpacbayes._models.linear.surrogate import Surrogate, make_surrogate
from skpacbayes._models.linear.variational import fit_gaussian
from skpacbayes._robust.counts import count_suspects
from skpacbayes._robust.curved import curved_suspects
from skpacbayes._robust.label_noise import classification_suspects
from skpacbayes._robust.regression import regression_suspects
from skpacbayes._robust.suspects import Suspects
from skpacbayes._types import Array
from skpacbayes.losses import ClassificationLoss, LogLoss

_LEVEL, _LEAST_DOF = 0.975, 2.0  # 95% intervals are as wide as Student's
_SWAMPED = 1 / 3  # from about this share of outliers, median of means has blocks of one row
# On a classifier's group scales, which the evidence has chosen already. Most tables need under 3.
# Hundreds of columns can separate a rare class, and the evidence then seems to have a far mode.
_MOST_COMMON_FACTOR = 5.0
_SUSPECTS: dict[type, Callable[[Rows, bool], Suspects]] = {
    Real: regression_suspects,
    Positive: count_suspects,
    Classes: classification_suspects,
}
_FIRST_FITS: dict[type, Callable[[Design], Ridge]] = {Real: fit_ridge, Positive: fit_log_link}


@dataclass(frozen=True)
class Start:
    """The masks are over `rows`, whose weights include the class weights."""

    settings: Settings
    rows: Rows
    outliers: Array
    far: Array
    screened: Array
    scaling: Scaling
    loss: WorkingLoss
    theta: Array
    prior_scale: float
    gamma_per_weight: float
    n_fitted: float  # the effective number of parameters of a regression

    @property
    def in_risk(self) -> Array:
        return (self.rows.weights > 0) & ~self.screened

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
        return make_surrogate(make_design(rows, self.scaling), loss, rows.weights)

    def prior(self) -> PlacedPrior | Gaussian:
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


def find_start(rows: Rows, settings: Settings) -> Start:
    """Find the outliers if the settings ask for it, and standardise on the other rows."""
    rows = rows.family.absorb_weights(rows)
    by_class = class_weights(settings.class_weight, rows.y, rows.weights, rows.n_classes)
    weighted = rows if by_class is None else replace(rows, weights=rows.weights * by_class[rows.y])
    if not weighted.weights.any():  # the anchor's share may hold only weightless rows
        rows = weighted = replace(rows, weights=np.ones(len(rows)))
    used = weighted.weights > 0
    outliers, far = np.zeros((2, len(rows)), dtype=bool)
    if settings.looks_for_outliers:
        found = find_suspects(rows.take(used), settings)
        outliers[used], far[used] = found.mask, found.far
    screened = outliers & (far | _in_swamped_class(rows, outliers & ~far, used)) & settings.screen

    good, spare = rows.take(used & ~outliers), rows.take(used)
    scaling = fit_scaling(good, fit_intercept=settings.fit_intercept, center=True, spare=spare)
    scaling = scale_groups(weighted.take(used & ~outliers), scaling, settings.layout)
    theta, scale, per_weight, n_fitted = np.zeros(scaling.n_parameters), 1.0, 1.0, 0.0
    if not isinstance(settings.loss, ClassificationLoss):
        design = make_design(good, scaling)
        ridge = _FIRST_FITS[type(rows.family)](design)
        theta, scale, n_fitted = ridge.posterior.mean, ridge.scale, ridge.n_fitted
        # The noise is itself uncertain. The prior widens with the intervals, which keeps the mean.
        widening = student_widening(max(ridge.dof, n_fitted / 2, _LEAST_DOF))
        prior_scale = ridge.prior_scale * widening
        noise = at_scale(design.residuals(theta), scale) * scaling.y_scale
        per_weight = settings.loss.gamma_per_row(noise, scale * scaling.y_scale) / widening**2
    else:
        most = _MOST_COMMON_FACTOR if settings.layout.has_dictionary else np.inf
        prior_scale = settings.prior_scale or classifier_prior_scale(
            weighted.take(used & ~outliers), scaling, most
        )
    loss = WorkingLoss(settings.loss, scaling.y_scale, scale)
    start = Start(
        settings,
        weighted,
        outliers,
        far,
        screened,
        scaling,
        loss,
        theta,
        settings.prior_scale or prior_scale,
        per_weight,
        n_fitted,
    )
    if settings.standardize:
        return start
    uncentred = fit_scaling(good, fit_intercept=settings.fit_intercept, center=False, spare=spare)
    return start.rescaled(uncentred)


def student_widening(dof: float) -> float:
    """Return the factor by which an uncertain noise scale widens an interval."""
    return float(stdtrit(dof, _LEVEL) / ndtri(_LEVEL))


def find_suspects(rows: Rows, settings: Settings) -> Suspects:
    """Judge `rows`, each of which counts once whatever its weight."""
    rows = replace(rows, weights=np.ones(len(rows)))
    judge = _SUSPECTS[type(rows.family)]
    if settings.layout.has_dictionary:
        if isinstance(rows.family, Positive):
            judge = partial(count_suspects, n_inputs=int(settings.layout.is_own.sum()))
        return curved_suspects(rows, settings.fit_intercept, settings.layout, judge)
    return judge(rows, settings.fit_intercept)


def _in_swamped_class(rows: Rows, outliers: Array, used: Array) -> Array | bool:
    """Mark the classes in which wrong labels are too many for a risk to withstand.

    A few flips among many rows of a common class can outnumber the true rows of a rare one.
    """
    if not rows.n_classes:
        return False
    return (np.bincount(rows.y, outliers) > _SWAMPED * np.bincount(rows.y, used))[rows.y]


def at_scale(residuals: Array, scale: float) -> Array:
    """Return residuals of root mean square `scale`, shaped as these unless they have collapsed."""
    spread = float(residuals.std())
    return residuals * (scale / spread) if spread > scale / 2 else np.array([-scale, scale])

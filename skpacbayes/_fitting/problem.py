"""One posterior for each γ."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skpacbayes._core.anchor import Anchor
from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.rows import Rows
from skpacbayes._core.target import Target
from skpacbayes._fitting.settings import Settings
from skpacbayes._fitting.start import Start, find_start
from skpacbayes._fitting.target import make_target
from skpacbayes._fitting.tuning import Tuning, row_gamma, tune_risk
from skpacbayes._models.linear.model import LinearModel
from skpacbayes._models.linear.placed_prior import PlacedPrior
from skpacbayes._types import Array

_RARE_EFFECT = 0.25  # the prior sd of a level that the anchor rows lack, in standardised scores


@dataclass(frozen=True)
class Problem:
    """`start` is that of the rows `in_start`: all rows, or the certified ones."""

    tuning: Tuning
    in_start: Array
    prior: PlacedPrior | Gaussian
    first_fit: Gaussian
    first_gamma: float

    @property
    def start(self) -> Start:
        return self.tuning.start

    @property
    def risks(self) -> list[Any]:
        return self.tuning.risks

    def gaussian(self, gamma: float) -> Gaussian:
        if gamma == self.first_gamma:
            return self.first_fit
        return self.start.fit(self.prior, gamma * self.tuning.sharpness, self.first_fit)

    def target(self, gamma: float) -> Target:
        return make_target(self.tuning, self.prior, gamma, self.gaussian(gamma))


def pose_problem(
    rows: Rows, certified_rows: Array, settings: Settings, anchor: Anchor | None
) -> Problem:
    """Prepare the posterior. It uses the anchor only as a prior, if the settings say so."""
    in_start, prior = np.ones(len(rows), dtype=bool), None
    if settings.anchor_is_prior and len(certified_rows):
        in_start = np.isin(np.arange(len(rows)), certified_rows)
    start = find_start(rows.take(in_start), settings)
    if anchor is not None and settings.anchor_is_prior:
        assert isinstance(anchor.model, LinearModel)
        # As a prior, the anchor may take an unseen column's unit from the other rows.
        scaling, x_scale = anchor.model.scaling, anchor.model.scaling.x_scale.copy()
        x_scale[anchor.unseen[0]] = start.scaling.x_scale[anchor.unseen[0]]
        if not settings.layout.has_dictionary:  # which has a scale for each category's levels
            x_scale[np.flatnonzero(settings.layout.is_appended)] = 1 / _RARE_EFFECT
        start, prior = start.rescaled(replace(scaling, x_scale=x_scale)), anchor.gaussian
    return problem_of(start, start.prior() if prior is None else prior, in_start)


def problem_of(start: Start, placed: PlacedPrior | Gaussian, in_start: Array) -> Problem:
    """Tune the risk and γ to a start."""
    settings, fit = start.settings, None
    if settings.is_robust:
        fit = start.fit(placed, row_gamma(start))
        tuning = tune_risk(start, fit)
    else:
        tuning = Tuning(start, [settings.risk] * max(start.rows.n_classes, 1), start.auto_gamma)
    gamma = (settings.given_gamma or tuning.auto_gamma) / settings.temperature
    if fit is None or gamma * tuning.sharpness != row_gamma(start):
        fit = start.fit(placed, gamma * tuning.sharpness, fit)
    return Problem(tuning, in_start, placed, fit, gamma)

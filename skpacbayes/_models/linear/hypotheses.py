"""Linear models, as a fit sees them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from skpacbayes._core.anchor import Anchor
from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.model import Model
from skpacbayes._core.proposal import paired_normals
from skpacbayes._core.rows import Rows
from skpacbayes._core.seal import SealedRun
from skpacbayes._families.family import AnchorFit, WorkingLoss
from skpacbayes._families.noise import noise_of_good_rows
from skpacbayes._models.hypotheses import Findings, HypothesisClass, Posed
from skpacbayes._models.linear.anchor import learn_anchor, widened_anchor
from skpacbayes._models.linear.batched_risk import BatchedRisk
from skpacbayes._models.linear.blocks import Layout
from skpacbayes._models.linear.design import LinearModel, make_design
from skpacbayes._models.linear.held_out import Fit, held_out_fit
from skpacbayes._models.linear.placed_prior import PlacedPrior
from skpacbayes._models.linear.problem import Problem, make_target
from skpacbayes._models.linear.sandwich import Sandwich, stretch_for_intervals
from skpacbayes._models.linear.scaling import Scaling, against_references
from skpacbayes._models.linear.start import Screening, Start, linear_start
from skpacbayes._models.settings import Settings, count_draws
from skpacbayes._storage import stored
from skpacbayes._types import Array
from skpacbayes.samplers._posterior import Posterior

_N_ANCHOR_DRAWS = 16
_N_STEPS_TO_TOTAL = 5  # Newton's; the last is along the intercept, and exact


@dataclass(frozen=True)
class LinearClass(HypothesisClass[Start]):
    """`familiar` is that of `Rows`. The anchor is learned without the columns that it marks.

    It and `layout` have seen the anchor rows, and of the others only which columns they add.
    """

    settings: Settings
    layout: Layout = field(default_factory=Layout)
    familiar: Array | None = None
    is_affine = True
    refusal = (
        "With anchor_fraction=0 the prior and the certified loss must be fixed in advance, so a "
        "certificate needs standardize=False and, for a regressor, a number for clip."
    )

    @property
    def has_fixed_prior(self) -> bool:
        return not self.settings.standardize

    def before_appending(self, anchor: Rows) -> tuple["LinearClass", Rows]:
        if self.familiar is not None:
            X = anchor.X[:, np.isnan(self.familiar)]
            anchor = replace(anchor, X=X if sparse.issparse(X) else np.ascontiguousarray(X))
        return LinearClass(self.settings, self.layout.before_appending()), anchor

    def with_appended(self, anchor: Any) -> Anchor | None:
        if self.familiar is None:
            return anchor
        return widened_anchor(anchor, self.familiar, self.layout)

    def start(self, screening: Screening, anchor: Any) -> Start:
        start = linear_start(screening, self.settings, self.layout)
        if anchor is None or not self.settings.anchor_is_prior:
            return start
        # As a prior, the anchor may take an unseen column's unit from the other rows.
        scaling, x_scale = anchor.model.scaling, anchor.model.scaling.x_scale.copy()
        x_scale[anchor.unseen[0]] = start.scaling.x_scale[anchor.unseen[0]]
        start = start.rescaled(replace(scaling, x_scale=x_scale))
        return replace(start, fixed_prior=anchor.gaussian)

    def anchor_fit(self, start: Start) -> AnchorFit:
        noise = start.loss.scale * start.scaling.y_scale
        return AnchorFit(*start.scored(~start.outliers, start.theta), noise)

    def anchor(self, start: Start | None, share: float) -> Anchor | None:
        return None if start is None else learn_anchor(start, share, self.layout)

    def anchor_draws(self, anchor: Anchor, n_rows: int) -> tuple[Model, Array, float]:
        center, rng = anchor.centers[0], np.random.default_rng(0)
        theta = anchor.gaussian.at(center).color(paired_normals(_N_ANCHOR_DRAWS, len(center), rng))
        n_informed = 0 if self.settings.anchor_is_prior else min(len(center), n_rows)
        return anchor.model, theta, 1.0 + n_informed / 2

    def pose(
        self, start: Start, problem: Problem, gamma: float, rng: np.random.Generator | None
    ) -> Posed:
        model, n_draws = LinearModel(start.scaling), count_draws(self.settings, start.given)
        target = make_target(problem, gamma)
        center = partial(_center, problem.start, target.guess)
        return Posed(model, target, n_draws, partial(_conclude, problem, gamma, center), center)

    def own_columns(self, rows: Rows) -> Array:
        if self.layout.has_dictionary:
            return np.flatnonzero(self.layout.is_own)
        return super().own_columns(rows)

    def refits(self, rows: Rows, near: Array) -> list[tuple[Fit, Array]]:
        fit = partial(held_out_fit, layout=self.layout, fit_intercept=self.settings.fit_intercept)
        return [(fit, near)]


def _center(start: Start, guess: Gaussian, theta: Array) -> Array:
    """Return the draws' mean. Under a log link, it is moved to keep the trusted rows' total.

    It moves the way that the posterior minds least. If a few rows hold most of the total, a shift
    of the intercept alone would spoil every other prediction.
    """
    center = theta.mean(axis=0)
    if not (start.loss.traits.log_link and start.scaling.fit_intercept):
        return center
    if not (rows := start.given.take(start.on_all_rows(start.trusted))).y.any():
        return center
    design = make_design(rows, start.scaling)
    for steps_left in range(_N_STEPS_TO_TOTAL)[::-1]:
        logs = start.scaling.score_units.of(design.scores(center), rows.offset)
        logs += np.log(rows.weights / (rows.weights @ rows.y))[:, None]
        slopes = design.pull_back(softmax(logs))
        way = guess.solve(slopes) if steps_left else 1.0 * ~start.scaling.is_slope
        center = center - way * logsumexp(logs) / (way @ slopes)
    return center


def _conclude(
    problem: Problem,
    gamma: float,
    center_of: Callable[[Array], Array],
    run: SealedRun,
    diagnostics: dict[str, Any],
    chains: dict[str, Array],
) -> Findings:
    start, center = problem.start, center_of(run.theta)
    scaling, family = start.scaling, start.rows.family
    is_classifier = family.n_classes > 0
    for kind, chain in chains.items():
        parts = scaling.in_user_units(chain, is_classifier)
        diagnostics[f"{kind}_coef"], diagnostics[f"{kind}_intercept"] = parts
    density = LogPosterior(
        scaling=scaling,
        loss=start.loss.plugin,
        scale=start.loss.scale,
        risks=problem.risks,
        prior=problem.prior,
        gamma=gamma,
        in_risk=start.on_all_rows(start.in_risk),
        class_weights=start.class_weights,
        has_sample_weight=bool(np.ptp(start.given.weights)),
    )
    sandwich = None
    if stretch := stretch_for_intervals(problem, gamma):
        sandwich = Sandwich(stretch.dof, stretch(run.theta - run.theta.mean(axis=0)))
    rows, scores = start.scored(np.ones_like(start.trusted), center)
    return Findings(
        Posterior(run.theta, scaling, is_classifier, run.log_normaliser, run.ess, diagnostics),
        density,
        center,
        noise_of_good_rows(rows, scores, start.trusted, start.n_fitted, scaling.y_scale),
        sandwich,
        family.highest_score(rows.take(start.trusted), scores[start.trusted]),
    )


@stored("definition")
@dataclass(frozen=True)
class LogPosterior:
    """All of exp(-γR̂) π but the rows.

    `in_risk` marks the training rows that R̂ uses; `class_weights` are the resolved ones.
    """

    scaling: Scaling
    loss: Any
    scale: float
    risks: list[Any]
    prior: PlacedPrior | Gaussian
    gamma: float
    in_risk: Array
    class_weights: Array | None
    has_sample_weight: bool

    def __call__(self, raw: Array, rows: Rows, center: Array) -> Array:
        """Return -γR̂ + log π at parameters in the user's units, π being a density in those.

        `raw` has shape (n_sets, n_outputs, n_columns + 1), with the intercept last. Any extra
        parameters are those of `center`.
        """
        scaling, rows = self.scaling, rows.family.absorb_weights(rows).take(self.in_risk)
        if self.class_weights is not None:
            rows = replace(rows, weights=rows.weights * self.class_weights[rows.y])
        loss = WorkingLoss(self.loss, scaling.y_scale, self.scale)
        risk = BatchedRisk(rows, scaling, loss, self.risks, center, np.float64)
        extras = np.tile(center[scaling.n_linear :] + scaling.extras, (len(raw), 1))
        coef, shift = against_references(raw[..., :-1], scaling.references)
        raw = np.dstack([coef, raw[..., -1] + shift])
        raw = np.hstack([raw[..., : scaling.width].reshape(len(raw), -1), extras])
        theta = scaling.raw().convert(raw, scaling)
        log_prior = self.prior.log_density(theta) + scaling.raw().log_jacobian(scaling)
        return log_prior - self.gamma * risk(theta)

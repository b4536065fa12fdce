"""One posterior for each γ, and the evidence of any run on it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skpacbayes._core.assumptions import base_assumptions
from skpacbayes._core.evidence import Evidence
from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.rows import Rows
from skpacbayes._core.seal import SealedRun
from skpacbayes._core.target import Target
from skpacbayes._fitting.anchor import Anchor, AnchorSettings, learn_anchor
from skpacbayes._fitting.settings import Settings
from skpacbayes._fitting.start import Start, find_start
from skpacbayes._fitting.target import make_target, tune_risks
from skpacbayes._models.linear.model import complexities, measure_draws
from skpacbayes._models.linear.placed_prior import PlacedPrior
from skpacbayes._quantities.capped_loss import CappedLoss, capped_loss
from skpacbayes._types import Array
from skpacbayes.losses import RegressionLoss

# When the anchor is the prior and γ minimises the bound, the draws' own noise is most of what can
# be saved, so the anchor keeps this share of its spread.
_TIGHT_SPREAD = 0.3


@dataclass(frozen=True)
class Problem:
    """`start` is that of the rows `in_start`: all rows, or the certified ones."""

    start: Start
    in_start: Array
    prior: PlacedPrior | Gaussian
    risks: list[Any]
    first_fit: Gaussian
    first_gamma: float
    anchor: Anchor | None
    certified: Rows
    certified_loss: CappedLoss | None
    refusal: str | None  # why there can be no certificate
    is_weighted: bool

    def gaussian(self, gamma: float) -> Gaussian:
        if gamma == self.first_gamma:
            return self.first_fit
        return self.start.fit(self.prior, gamma, self.first_fit)

    def target(self, gamma: float) -> Target:
        return make_target(self.start, self.prior, gamma, self.risks, self.gaussian(gamma))

    def evidence(self, run: SealedRun) -> Evidence:
        frame, anchor, soft = self.start.frame, self.anchor, self.start.loss.probabilistic
        if anchor is None:
            log_anchor = self.prior.log_density(run.theta)
        else:
            log_anchor = anchor.log_density(run.theta, frame)
        losses, soft_error = measure_draws(
            run.theta, frame, self.certified, self.certified_loss, soft=soft
        )
        is_classifier = self.certified.n_classes > 0
        return Evidence(
            weights=np.full(len(run.theta), 1 / len(run.theta)),
            complexities=complexities(run, log_anchor),
            losses=losses,
            loss=self.certified_loss,
            predictor="probabilities" if soft else "vote" if is_classifier else "mean",
            assumptions=base_assumptions(is_classifier=is_classifier, is_weighted=self.is_weighted),
            has_learned_anchor=anchor is not None,
            soft_error=soft_error,
            stake=None if anchor is None else anchor.stake,
        )


def pose_problem(
    rows: Rows, anchor_rows: Array, certified_rows: Array, settings: Settings
) -> Problem:
    """Learn the anchor from its rows, then prepare the posterior."""
    model, given = settings.model, None if isinstance(settings.gamma, str) else settings.gamma
    anchor, loss, refusal = None, None, None
    if len(anchor_rows):
        spread = _TIGHT_SPREAD if settings.gamma == "bound" else 1.0
        anchor = learn_anchor(
            rows.take(anchor_rows).detached(),
            AnchorSettings(
                model=model,
                n_rows=len(rows),
                gamma=given,
                temperature=settings.temperature,
                clip=settings.clip,
                spread=spread if settings.anchor_is_prior else None,
            ),
        )
        loss = anchor.loss
    elif model.standardize or (settings.clip is None and not rows.n_classes):
        refusal = (
            "With anchor_fraction=0 the prior and the certified loss must be fixed in advance, so "
            "a certificate needs standardize=False and, for a regressor, a number for clip."
        )
    elif isinstance(model.loss, RegressionLoss):
        loss = capped_loss(model.loss, settings.clip, np.empty(0))

    in_start, prior = np.ones(len(rows), dtype=bool), None
    if settings.anchor_is_prior and len(certified_rows):
        in_start[anchor_rows] = False
    start = find_start(rows.take(in_start), model)
    if anchor is not None and settings.anchor_is_prior:
        # As a prior, the anchor may take an unseen column's unit from the other rows.
        x_scale = np.where(anchor.unseen, start.frame.x_scale, anchor.frame.x_scale)
        start, prior = start.in_frame(replace(anchor.frame, x_scale=x_scale)), anchor.gaussian
    placed = start.prior() if prior is None else prior
    gamma = (given or start.auto_gamma) / settings.temperature
    fit = start.fit(placed, gamma)
    return Problem(
        start=start,
        in_start=in_start,
        prior=placed,
        risks=tune_risks(start, fit.mean),
        first_fit=fit,
        first_gamma=gamma,
        anchor=anchor,
        certified=rows.take(certified_rows),
        certified_loss=loss,
        refusal=refusal,
        is_weighted=model.class_weight is not None or bool(np.ptp(rows.weights)),
    )

"""The recipe for a linear model's anchor, and for the other terms of its certificate.

`fix_terms` is handed a copy of the anchor rows and the user's settings, and nothing else. It
standardises on those rows, so shifting or rescaling a column changes nothing.
"""

import math
from dataclasses import replace

import numpy as np

from skpacbayes._core.anchor import Anchor
from skpacbayes._core.evidence import Terms
from skpacbayes._core.proposal import paired_normals
from skpacbayes._core.rows import Rows
from skpacbayes._fitting.settings import Settings
from skpacbayes._fitting.start import Start, find_start
from skpacbayes._models.linear.model import LinearModel
from skpacbayes._models.linear.variational import rescale_to_prior
from skpacbayes._quantities.capped_deviance import deviance_terms
from skpacbayes._quantities.capped_loss import capped_loss
from skpacbayes._quantities.catalogue import classifier_terms, regressor_terms
from skpacbayes._quantities.error_rate import ErrorRate
from skpacbayes._quantities.stake import choose_stake
from skpacbayes.losses import RegressionLoss, Tweedie

NO_TERMS = (
    "With anchor_fraction=0 the prior and the certified loss must be fixed in advance, so a "
    "certificate needs standardize=False and, for a regressor, a number for clip."
)
_DEGREES_OF_FREEDOM = 5.0  # so that a posterior of another width or place costs only a logarithm
# When the anchor is the prior and γ minimises the bound, the draws' own noise is most of what can
# be saved, so the anchor keeps this share of its spread.
_TIGHT_SPREAD = 0.3
_STAKE_ROWS, _STAKE_PAIRS = 2048, 8


def fix_terms(rows: Rows, settings: Settings, n_units: int) -> Terms | None:
    """Fix the terms on the anchor rows. None is a refusal.

    `n_units` counts all the rows or, with groups, all the groups: their total of rows would tell
    the sizes of the certified ones.
    """
    if not len(rows):
        is_fixed = not settings.standardize and (settings.clip is not None or rows.n_classes)
        return _terms(settings, rows, None) if is_fixed else None
    start = find_start(rows, settings)
    terms = _terms(settings, rows, start)
    anchor = learn_anchor(start, rows.n_units / n_units)
    stake = _stake(terms, anchor, rows, settings, n_units - rows.n_units)
    return replace(terms, anchor=anchor, stake=stake)


def _terms(settings: Settings, rows: Rows, start: Start | None) -> Terms:
    loss = settings.loss
    if isinstance(loss, RegressionLoss):
        scale = None if start is None else start.loss.scale * start.scaling.y_scale
        terms = regressor_terms(capped_loss(loss, settings.clip, rows.y, scale), rows)
    elif isinstance(loss, Tweedie):
        good, scores = rows, np.empty(0)
        if start is not None:
            good = rows.take((start.rows.weights > 0) & ~start.outliers)
            scorer = LinearModel(start.scaling).scorer(start.theta[None], good)
            scores = scorer.scores(slice(None)).ravel()
        terms = deviance_terms(rows, settings.clip, good, scores)
    else:
        error = ErrorRate(soft=loss.probabilistic, threshold=settings.threshold)
        terms = classifier_terms(error, rows, has_scores=True)
    return replace(terms, ships_one_draw=settings.ships_one_draw, is_mirrored=not rows.n_classes)


def _stake(terms: Terms, anchor: Anchor, rows: Rows, settings: Settings, n_certified: int) -> float:
    """Draws of the anchor lose on its own rows about what the posterior's will on new ones."""
    rows = rows.take(rows.sample(_STAKE_ROWS))
    center, rng = anchor.centers[0], np.random.default_rng(0)
    theta = anchor.gaussian.at(center).color(paired_normals(2 * _STAKE_PAIRS, len(center), rng))
    losses = terms.quantity.losses(anchor.model.scorer(theta, rows).scores(slice(None)), rows.y)
    kl = 1.0 if settings.anchor_is_prior else 1.0 + min(len(center), len(rows)) / 2
    return choose_stake(losses, rows, n_certified, kl)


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
    columns = np.flatnonzero(scaling.constant & settings.standardize)
    unseen = columns + scaling.width * np.arange(scaling.n_outputs)[:, None]
    return Anchor(LinearModel(scaling), fits[0], np.array([fit.mean for fit in fits]), df, unseen)

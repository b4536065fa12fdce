"""The anchor π*: the distribution against which complexity is charged.

`learn_anchor` is handed a copy of the anchor rows and the user's settings, and nothing else. Its
recipe standardises on those rows, so shifting or rescaling a column changes nothing.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from skpacbayes._core.gaussian import Gaussian, standard_log_density
from skpacbayes._core.rows import Rows
from skpacbayes._families.working_loss import margins
from skpacbayes._fitting.start import Model, Start, find_start
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.scaling import Frame
from skpacbayes._models.linear.variational import rescale_to_prior
from skpacbayes._quantities.capped_loss import CappedLoss, capped_loss
from skpacbayes._storage import stored
from skpacbayes._types import Array
from skpacbayes.bounds import betting_bound
from skpacbayes.losses import RegressionLoss, ZeroOne

_DEGREES_OF_FREEDOM = 5.0  # so that a posterior of another width or place costs only a logarithm
# A column that is constant on the anchor rows says nothing about its coefficient, not even the
# unit. It gets Gaussians of sd 4**k, most of the mass being near k = 0: two or three nats.
_OCTAVES = np.arange(-20, 21)
_LOG_SDS = _OCTAVES * math.log(4)
_LOG_MASSES = -np.log1p((_OCTAVES / 6) ** 2) - logsumexp(-np.log1p((_OCTAVES / 6) ** 2))
_STAKES = 1 - np.exp(-np.geomspace(0.01, 6, 24))


@dataclass(frozen=True)
class AnchorSettings:
    """`gamma` is the user's number, if any. `spread` is set if the anchor will be the prior too."""

    model: Model
    n_rows: int
    gamma: float | None
    temperature: float
    clip: float | None
    spread: float | None


@stored("unseen_columns")
@dataclass(frozen=True)
class UnseenColumns:
    """The draws' coefficients, (n_draws, n_outputs, n), on columns constant on the anchor rows."""

    columns: Array
    coef: Array

    def log_density(self, slopes: Array | float = 1.0) -> Array:
        """Return their log density under the anchor, whose unit of x is `slopes` of ours."""
        n_outputs, squares = self.coef.shape[1], np.square(self.coef * slopes).sum(axis=1)
        total = np.full(squares.shape, -np.inf)
        for log_mass, log_sd in zip(_LOG_MASSES, _LOG_SDS, strict=True):  # one sd for all outputs
            term = log_mass - n_outputs * log_sd - 0.5 * squares * math.exp(-2 * log_sd)
            total = np.logaddexp(total, term)
        return (total + n_outputs * (np.log(slopes) - 0.5 * math.log(2 * math.pi))).sum(axis=1)


@dataclass(frozen=True)
class Anchor:
    """Equal Student-ts of shape `gaussian` around `centers`, in `frame`.

    The columns marked `unseen` have a density of their own.
    `loss` is the certified loss of a regression, and `stake` a value of the betting bound's η.
    """

    frame: Frame
    gaussian: Gaussian
    centers: Array
    df: float
    unseen: Array
    loss: CappedLoss | None
    stake: float | None

    def unseen_columns(self, theta: Array, frame: Frame) -> UnseenColumns:
        shaped = frame.convert(theta, self.frame).reshape(len(theta), frame.n_outputs, -1)
        columns = np.flatnonzero(self.unseen)
        return UnseenColumns(columns, shaped[..., columns])

    def log_density(self, theta: Array, frame: Frame) -> Array:
        """Return the normalised log density of parameters given in `frame`, in that frame."""
        unseen = np.tile(np.append(self.unseen, False)[: frame.width], frame.n_outputs)
        # Unseen columns were all zeros in the fit, so their coordinates are independent of the
        # rest, and leave the Gaussian by being set to its mean.
        gaps = (frame.convert(theta, self.frame) - self.centers[:, None]) * ~unseen
        z = self.gaussian.at(np.zeros(len(unseen))).whiten(gaps)
        log_det = self.gaussian.log_det - 0.5 * np.log(self.gaussian.variances[unseen]).sum()
        shape = standard_log_density(np.sum(z * z, axis=-1), int(np.sum(~unseen)), self.df)
        shape = logsumexp(shape, axis=0) - math.log(len(self.centers))
        if unseen.any():
            shape += self.unseen_columns(theta, frame).log_density()
        return shape - log_det + frame.log_jacobian(self.frame)


def learn_anchor(rows: Rows, settings: AnchorSettings) -> Anchor:
    """Learn the anchor and the certified loss from the anchor rows alone."""
    model = settings.model
    start = find_start(rows, model)
    prior, share = start.prior(), len(rows) / settings.n_rows
    if settings.spread is None:
        gamma = (settings.gamma or start.auto_gamma / share) / settings.temperature
    else:
        gamma = start.auto_gamma / share
    # The covariance is the uncertainty that these rows leave. Their own mean is too timid where
    # more rows would confirm it, and that of a posterior as sharp as the real one is too bold
    # where they would not. A mixture of the two costs at most log 2 more than the better one.
    wide = start.fit(prior, gamma * share)
    fits = [wide.at(start.fit(prior, gamma, wide).mean), wide]
    if settings.spread is not None:
        fits = [fits[0].widened(settings.spread)]
    elif isinstance(model.loss, ZeroOne):
        fits = [rescale_to_prior(fit, prior) for fit in fits]
    gaussian, centers = fits[0], np.array([fit.mean for fit in fits])

    loss = None
    if isinstance(model.loss, RegressionLoss):
        loss = capped_loss(
            model.loss, settings.clip, rows.y, start.loss.scale * start.frame.y_scale
        )
    # Without standardising, the prior is in the user's units and serves for an unseen column.
    unseen = start.frame.constant & model.standardize
    anchor = Anchor(start.frame, gaussian, centers, _DEGREES_OF_FREEDOM, unseen, loss, None)
    if settings.spread is None:
        return anchor
    stake = _likely_stake(start, gaussian.mean, loss, settings.n_rows - len(rows))
    return replace(anchor, df=math.inf, stake=stake)


def _likely_stake(start: Start, theta: Array, loss: CappedLoss | None, n_certified: int) -> float:
    """Return the η that would be best if the certified rows were like the anchor's."""
    rows = start.rows.take(start.rows.sample(4096))
    design = make_design(rows, start.frame)
    if loss is None:
        losses = 1.0 * (margins(design.scores(theta), rows.y, soft=False) <= 0)
    else:
        losses = np.minimum(loss(design.residuals(theta) * start.frame.y_scale) / loss.cap, 1)
    losses = np.append(losses, 1.0)  # training losses flatter, and may all be 0
    values = [betting_bound(empirical=losses, kl=1, n=max(n_certified, 1), eta=e) for e in _STAKES]
    return float(_STAKES[np.argmin(values)])

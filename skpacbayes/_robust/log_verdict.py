"""How far each count or amount lies from a log-link fit of the trusted rows.

A positive response is measured by its logarithm, against what a positive response would be there.
So a single claim on a short policy is ordinary, however small its mean.
"""

import math
from dataclasses import dataclass

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._families.noise import LEAST_SCALE, sample_positions
from skpacbayes._families.noise_profile import fit_profile
from skpacbayes._families.positive import log_exposure
from skpacbayes._families.positive_laws import chance_of_any, fit_log_events, log_information
from skpacbayes._families.positive_noise import even_lots
from skpacbayes._models.linear.conditioning import score_variances
from skpacbayes._models.linear.design import Design, make_design
from skpacbayes._models.linear.first_fit import first_fit
from skpacbayes._models.linear.ridge import FirstFit
from skpacbayes._robust.leverage import NORMAL_MAD
from skpacbayes._types import Array

_SAMPLE = 4096
_EDGE = 0.02  # of the kept rows have a more extreme rate, on each side
_PROFILE_DOF = 200  # with fewer, a profile would follow the bad rows that are still kept
_LEAST_SPREAD = 0.7  # of the usual one
_MOST_ALLOWANCE = 2.0  # far from the data every residual has an excuse
_EXPONENTS = np.linspace(0, 1, 5)[:, None]  # from one noise for all rows, to the family's own


@dataclass(frozen=True)
class LogVerdict:
    """The fit of the `kept` rows, and its log means `scores` for all rows.

    `sizes` are the log residuals in units of the noise around them. That of a zero is the size of
    the least positive response, or 0 if that is positive. A size of 1 is typically `log_scale`.
    """

    kept: Array
    ridge: FirstFit
    scores: Array
    sizes: Array
    log_scale: float


def unrounded_logs(rows: Rows) -> Array:
    """Return log y, with tied values spread over their step. A zero stands just below the rest."""
    paid = rows.y > 0
    distinct = np.unique(np.append(rows.y, 0.0))
    gaps = np.diff(distinct)
    step = gaps[gaps > 1e-9 * distinct[1:]].min()
    lots = even_lots(np.round(rows.y / step), np.arange(len(rows)))
    return np.log(np.where(paid, rows.y + step * (lots - 0.5), distinct[1] - step / 2))


def hear(design: Design, logs: Array, kept: Array, near: LogVerdict | None) -> LogVerdict:
    """Fit the `kept` rows of `design`, and measure the `logs` of all of its rows by that fit."""
    rows, power = design.rows, design.rows.family.power
    earlier = None if near is None else near.ridge
    ridge = first_fit(make_design(rows.take(kept), design.scaling), earlier)
    offset, paid = log_exposure(rows), rows.y > 0
    rates = design.scaling.y_center + design.scores(ridge.posterior.mean)[:, 0]
    # A trend may level off, so an extreme rate is taken back toward the others if y lies there.
    edge = rates.clip(*np.quantile(rates[kept], [_EDGE, 1 - _EDGE]))
    scores = offset + np.clip(logs - offset, np.minimum(rates, edge), np.maximum(rates, edge))
    log_sizes = log_information(power, scores, offset)
    log_events = fit_log_events(log_sizes[kept], paid[kept], rows.weights[kept])
    chances = chance_of_any(log_events + log_sizes)
    residuals = logs - scores + np.log(chances)
    known = np.flatnonzero(kept & paid)
    known = known[sample_positions(len(known), _SAMPLE)]
    noise = _log_noise(residuals, np.log(chances) - log_sizes, known)

    # Where positive responses are rare, their size hardly follows the score.
    doubt = score_variances(ridge.posterior, design) * (1 - (2 - power) * (1 - chances)) ** 2
    leverage = doubt * np.exp(log_sizes.clip(max=300)) / ridge.scale**2
    most = _MOST_ALLOWANCE * math.sqrt(1 + ridge.n_fitted / max(ridge.dof, 1))
    shares = np.where(kept, 1 - leverage.clip(max=0.9), 1 + doubt / noise**2)
    sizes = (residuals + noise**2 / 2 - np.median((residuals + noise**2 / 2)[known])) / noise
    sizes /= np.sqrt(shares).clip(max=most)
    dof = len(known) - ridge.n_fitted
    if dof > _PROFILE_DOF and (
        profile := fit_profile(scores[known], sizes[known], np.ones(len(known)), dof)
    ):
        centers, spreads = profile(scores)
        sizes = (sizes - centers) / (spreads / np.median(spreads[known])).clip(_LEAST_SPREAD)
    sizes -= np.median(sizes[known])
    scale = max(np.median(np.abs(sizes[known])) / NORMAL_MAD, 0.5 ** max(dof / 2, 0), 0.3)
    sizes /= scale
    return LogVerdict(
        kept,
        ridge,
        rates + offset,
        np.where(paid, sizes, sizes.clip(max=0)),
        scale * float(np.median(noise[known])),
    )


def _log_noise(residuals: Array, log_variances: Array, known: Array) -> Array:
    """Return each residual's sd: that of a lognormal whose variance is a power of the family's."""
    tilts = _EXPONENTS * (log_variances - np.median(log_variances[known])).clip(-30, 30)
    typical = np.clip(residuals[known].var(), LEAST_SCALE**2, 30)
    variances = np.log1p(math.expm1(typical) * np.exp(tilts))
    gaps, assumed = residuals[known] + variances[:, known] / 2, variances[:, known]
    gaps -= np.average(gaps, axis=1, weights=1 / assumed, keepdims=True)
    costs = np.log(np.mean(gaps**2 / assumed, axis=1) + 1e-9) + np.log(assumed).mean(axis=1)
    # The family's own law wins a near tie.
    return np.sqrt(variances[np.argmin(len(known) * costs - 2 * _EXPONENTS[:, 0])])

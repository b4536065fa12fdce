"""A robust risk's "auto" settings and its γ, by one rule: spare the trusted rows.

The reference is the plain posterior of the trusted rows. A candidate's harm is the variance, over
draws from that posterior, of the difference between the two log densities. It is the squared shift
of the fit in standard errors, summed over the parameters, plus the roughness that a sampler must
climb. The most robust candidate whose harm is small is taken.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.proposal import paired_normals
from skpacbayes._models.linear.batched_risk import BatchedRisk
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.problem import Problem
from skpacbayes._models.linear.start import Start
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.risks import EmpiricalMean, _is_plain_mean, _tuned_by_stratum

_N_PROBES = 64
# In posterior sd. The outer probes find the plateau where a risk gives up on a few rows that alone
# inform a direction, such as those of a rare level.
_REACHES = np.array([[1.0], [4.0]])
_HARM_PER_PARAMETER = 0.1  # a coefficient's squared error rises by a tenth
_HARM_PER_ROW = 0.01  # the RMSE of a prediction rises by half a percent
_MOST_HARM = 1.0  # squared nats, which one reweighting and a few moves can sample
# A risk that ignores half of the rows halves or doubles the mean's curvature, and no more.
_SHARPNESS_RANGE = (0.4, 2.5)
_MOST_INFLATION = 3.0  # beyond this the shift is a failure to warn of, not noise to allow for


@dataclass(frozen=True)
class _Tuning:
    """A candidate for the first fields of a `Problem`."""

    start: Start
    risks: list[Any]
    auto_gamma: float
    sharpness: float = 1.0
    harm: float = 0.0


def _row_gamma(start: Start) -> float:
    """Return the Bayes-like γ of the trusted rows' mean loss, each row counted once."""
    return start.gamma_per_weight * int(start.trusted.sum())


def tune(start: Start) -> Problem:
    """Tune the risk and γ to a start."""
    settings, prior, fit = start.settings, start.prior(), None
    if settings.is_robust:
        fit = start.fit(prior, _row_gamma(start))
        tuning = _tune_risk(start, fit)
    else:
        n_strata = len(start.rows.family.strata(start.rows))
        tuning = _Tuning(start, [settings.risk] * n_strata, start.auto_gamma)
    gamma = (settings.given_gamma or tuning.auto_gamma) / settings.temperature
    if fit is None or gamma * tuning.sharpness != _row_gamma(start):
        fit = start.fit(prior, gamma * tuning.sharpness, fit)
    return Problem(
        tuning.start, tuning.risks, tuning.sharpness, tuning.auto_gamma, prior, fit, gamma
    )


def _tune_risk(start: Start, fit: Gaussian) -> _Tuning:
    """Fix the settings of a robust risk. `fit` is the surrogate's Gaussian at `_row_gamma`.

    If no setting can both ignore the suspects and spare the other rows, the screen takes the
    suspects. The last candidate for the rows that remain is their mean, which does no harm.
    """
    risk = start.settings.risk
    if not traits(risk, "tune").formula:
        return _Tuning(start, _candidates(start, fit.mean)[0], start.auto_gamma)
    reference = _Reference(start, fit)
    best = reference.choose(start)
    if best.harm > reference.allowance and risk._is_automatic and start.settings.screen:
        return reference.choose(replace(start, screened=start.screened | start.outliers))
    return best


def _candidates(start: Start, theta: Array) -> list[list[Any]]:
    rows = start.rows.take(start.in_risk)
    design, outliers = make_design(rows, start.scaling), start.outliers[start.in_risk]
    loss = design.bound(start.loss)
    losses = rows.family.floored_losses(loss, design.scores(theta), design.targets)
    return _tuned_by_stratum(start.settings.risk, rows.family.strata(rows), losses, outliers)


class _Reference:
    """The trusted rows' plain posterior, known by its heights at mirrored pairs of probes."""

    def __init__(self, start: Start, fit: Gaussian) -> None:
        n_rows, n_parameters = int(start.trusted.sum()), len(fit.mean)
        normals = paired_normals(_N_PROBES, n_parameters, np.random.default_rng(0))
        self._start, self._center = start, fit.mean
        self._probes = fit.color((_REACHES[..., None] * normals).reshape(-1, n_parameters))
        self._n_informed = min(n_parameters, n_rows)
        self._plain = self._heights(start.trusted, [EmpiricalMean()])
        self.allowance = min(_HARM_PER_PARAMETER * n_parameters, _HARM_PER_ROW * n_rows, _MOST_HARM)

    def choose(self, start: Start) -> _Tuning:
        """Return the first candidate within the allowance, or else the least harmful."""
        tried = []
        for risks in _candidates(start, self._center):
            tried.append(self._judge(start, risks))
            if tried[-1].harm <= self.allowance:
                break
        return min(tried, key=lambda tuning: tuning.harm)

    def _judge(self, start: Start, risks: list[Any]) -> _Tuning:
        gamma = start.gamma_per_weight * float(start.rows.weights[start.trusted].sum())
        if _is_plain_mean(risks) and np.array_equal(start.in_risk, start.trusted):
            return _Tuning(start, risks, gamma)
        if traits(start.settings.risk).formula == "median_of_means":
            # Weights that count as repeats would shrink the posterior into one kink of the median.
            gamma = min(gamma, _row_gamma(start))
        with np.errstate(over="ignore", invalid="ignore"):
            heights = self._heights(start.in_risk, risks)
            sharpness = _sharpness(heights, self._plain)
            gaps = (heights / sharpness - self._plain) / _REACHES
            harm = float(gaps.var(axis=1).max())
        if not math.isfinite(harm):
            return _Tuning(start, risks, gamma, harm=math.inf)
        # The risk's own shift adds to the sampling variance, so the intervals widen to match.
        shift = np.mean(np.square(np.subtract(*np.split(gaps[0], 2)) / 2))
        inflation = min(1 + float(shift) / self._n_informed, _MOST_INFLATION)
        return _Tuning(start, risks, gamma / sharpness / inflation, sharpness, harm)

    def _heights(self, mask: Array, risks: list[Any]) -> Array:
        """Return γR̂ on the rows `mask`, (n_reaches, n_probes)."""
        start, rows = self._start, self._start.rows.take(mask)
        # Margins stay near 1, so float32 rounds their losses by far less than the allowance.
        is_light = rows.family.argument == "margin" and start.loss.traits.formula
        dtype = np.float32 if is_light else np.float64
        risk = BatchedRisk(rows, start.scaling, start.loss, risks, self._center, dtype)
        return _row_gamma(start) * risk(self._probes).reshape(len(_REACHES), -1)


def _sharpness(heights: Array, plain: Array) -> float:
    """Regress one on the other. A pair's sum holds the curvature, and no shift."""
    rises, plain_rises = (np.add(*np.split(each, 2, axis=1)).ravel() for each in (heights, plain))
    rises, plain_rises = rises - rises.mean(), plain_rises - plain_rises.mean()
    # One nat of agreement settles it where the mean loss is flat.
    slope = (rises @ plain_rises + 1) / (plain_rises @ plain_rises + 1)
    return float(np.clip(slope, *_SHARPNESS_RANGE))

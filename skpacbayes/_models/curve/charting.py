"""Fit a chart to a curve's posterior. This is exploring: a poor chart only makes a bound loose.

The first chart is a Gaussian at each mode. If its draws are uneven in weight, the amplitudes are
sheared. If they still are, *refits*, the best fits to the data with fresh noise added, mark where
the posterior bends to. Each gets a Gaussian, and rounds of importance sampling refit the mixture.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, softmax

from skpacbayes._core.proposal import paired_normals, weight_ess
from skpacbayes._models.curve.descent import Descent, Squares, local_factors, triangle
from skpacbayes._models.curve.model import Chart, Mixture, Shear
from skpacbayes._models.curve.start import CurveStart
from skpacbayes._types import Array

_CLOSE, _GOOD = 0.75, 0.7  # shares of effective draws that end the search at once, and later
_HOPELESS = 0.02
_WIDTHS, _SHARES = (1.0, 2.0), (0.92, 0.08)
_PRIOR_MASS = 0.01
_N_REFITS, _REFIT_STEPS, _REFIT_NOISE = 24, 12, 1.3
_N_SPAWNED, _MOST_COMPONENTS = 6, 64
_POOLED_ROUNDS = 3
_PROBE = 1.5  # sds
_FLOOR = 0.05  # of the mass, which the components share equally
_CLEAR_OF_BOUNDS = 2.0  # sds


@dataclass(frozen=True)
class FittedChart:
    """A chart, and the `refits`, at which it should be about as dense as the posterior.

    `ess` is the share of the last round's draws that was effective.
    """

    chart: Chart
    refits: Array
    ess: float


@dataclass(frozen=True)
class _Round:
    points: Array
    log_weights: Array

    @property
    def ess(self) -> float:
        return weight_ess(self.log_weights) if np.isfinite(self.log_weights).any() else 0.0


class ChartFitter:
    """`log_density` is the unnormalised posterior, and `squares` its least-squares stand-in."""

    def __init__(
        self,
        start: CurveStart,
        squares: Squares,
        log_density: Callable[[Array], Array],
        size: int,
        rng: np.random.Generator,
    ) -> None:
        self._start, self._squares, self._log_density = start, squares, log_density
        self._size, self._rng = size, rng
        self._shear = Shear(replace(squares, amplitudes=squares.amplitudes[:0]))

    def fit(self, n_rounds: int) -> FittedChart:
        modes = self._start.modes
        mixture = self._gaussians_at(modes)
        rounds = [self._draw(mixture, self._size // 2)]
        if rounds[0].ess < _CLOSE and len(free := self._free_amplitudes()):
            plain, self._shear = self._shear, Shear(replace(self._squares, amplitudes=free))
            sheared = self._gaussians_at(modes)
            trial = self._draw(sheared, self._size // 2)
            if trial.ess > rounds[0].ess or rounds[0].ess < _GOOD / 2:
                mixture, rounds = sheared, [trial]
            else:
                self._shear = plain
        if rounds[0].ess >= _CLOSE:
            return FittedChart(self._chart(mixture), modes.params, rounds[0].ess)
        refits = self._refits()
        mixture = _joined(self._narrowed(mixture), self._spawn(refits), 0.6)
        for _ in range(n_rounds):
            rounds.append(self._draw(mixture, self._size))
            shares = [each.ess for each in rounds]
            is_stuck = len(rounds) > 4 and max(shares[-2:]) < 1.1 * max(shares[:-2])
            if shares[-1] >= _GOOD or not shares[-1]:
                break
            mixture = self._improved(mixture, rounds[-_POOLED_ROUNDS:])
            if is_stuck and (shares[-1] > _GOOD / 2 or max(shares) < _HOPELESS):
                break
        return FittedChart(self._chart(mixture), np.vstack([modes.params, refits]), rounds[-1].ess)

    def _chart(self, mixture: Mixture) -> Chart:
        """Add heavy tails, and a component as wide as the prior, which finds plateaus."""
        prior, amplitudes = self._start.prior, self._shear.squares.amplitudes
        mean = prior.loc.clip(prior.lower, prior.upper)
        sds = np.minimum(prior.scale, (prior.upper - prior.lower) / 2)
        mean[amplitudes], sds[amplitudes] = 0.0, 1.0
        wide = Mixture(np.ones(1), mean[None], np.diag(1 / sds)[None])
        whole = _joined(mixture, wide, _PRIOR_MASS)
        return Chart(self._shear, replace(whole, widths=_WIDTHS, shares=_SHARES))

    def _heights(self, points: Array) -> Array:
        params, log_dets = self._shear.to_params(points)
        return self._log_density(params) + log_dets

    def _draw(self, mixture: Mixture, size: int) -> _Round:
        whole = self._chart(mixture).mixture
        points = whole.place(paired_normals(size, mixture.means.shape[1] + 1, self._rng))
        return _Round(points, self._heights(points) - whole.log_density(points))

    def _free_amplitudes(self) -> Array:
        """A shear knows no bounds, so it leaves alone the amplitudes that are near theirs."""
        start, curve = self._start, self._squares.curve
        params, positions = start.modes.params[0], self._squares.amplitudes
        room = np.minimum(params - curve.lower, curve.upper - params)
        sds = np.linalg.norm(np.linalg.inv(start.factor), axis=1)
        is_free = (room > _CLEAR_OF_BOUNDS * sds) | ((room > 0) & (sds > 1e3 / self._slopes()))
        return positions[(is_free | (start.prior.is_logged & (room > 0)))[positions]]

    def _slopes(self) -> Array:
        return np.linalg.norm(self._start.factor, axis=0)

    def _gaussians_at(self, optima: Descent) -> Mixture:
        precisions = self._start.prior.precision(optima.params)
        factors = local_factors(self._shear.squares, optima, precisions)
        means = self._shear.to_points(optima.params)[0]
        masses = self._heights(means) - np.log(np.abs(np.einsum("kjj->kj", factors))).sum(axis=1)
        return Mixture(_floored(softmax(masses.clip(-1e300))), means, factors)

    def _refits(self) -> Array:
        squares, modes = self._squares, self._start.modes
        homes = self._rng.choice(len(modes.costs), _N_REFITS, p=self._gaussians_at(modes).masses)
        noise = _REFIT_NOISE * paired_normals(_N_REFITS, len(squares.y), self._rng)
        y = modes.fitted[homes] + noise / np.sqrt(
            np.where(squares.weights, squares.weights, np.inf)
        )
        refits = squares.toward(y).descend(modes.params[homes], _REFIT_STEPS).params
        heights = self._log_density(np.vstack([modes.params[:1], refits]))
        is_plausible = heights[1:] > heights[0] - 2 * _REFIT_NOISE**2 * (refits.shape[1] + 4)
        return np.vstack([modes.params[:1], refits[is_plausible]])

    def _spawn(self, params: Array) -> Mixture:
        fitted = self._squares.curve.values(self._squares.x, params)
        mixture = self._gaussians_at(Descent(params, fitted, np.zeros(len(params))))
        return self._narrowed(replace(mixture, masses=np.full(len(params), 1 / len(params))))

    def _narrowed(self, mixture: Mixture) -> Mixture:
        """Shorten each Gaussian's axes until it stays within the valley, however that bends."""
        roots, n_params = mixture.roots, mixture.means.shape[1]
        turns = np.linalg.svd(roots / np.linalg.norm(roots, axis=2, keepdims=True))[2]
        axes, lengths = turns @ roots.swapaxes(1, 2), np.ones(mixture.means.shape)
        center = self._heights(mixture.means)[:, None]
        for _ in range(2):
            steps = _PROBE * lengths[..., None] * axes
            points = mixture.means[:, None] + np.array([steps, -steps])
            drops = center - self._heights(points.reshape(-1, n_params)).reshape(2, -1, n_params)
            excess = drops.mean(axis=0) / (_PROBE**2 / 2)
            # Leaving a parabola, the drop grows as the fourth power.
            shrink = np.where(np.isfinite(excess), (excess / 2).clip(1, 1e6) ** -0.25, 1.0)
            lengths *= np.where(np.isfinite(drops).any(axis=0), shrink, 0.3)
        factors = triangle((turns / lengths[..., None]) @ mixture.factors)
        return replace(mixture, factors=factors)

    def _improved(self, mixture: Mixture, rounds: list[_Round]) -> Mixture:
        """Put new Gaussians on the heaviest draws, and refit all to the recent rounds."""
        last = rounds[-1]
        heaviest = np.argsort(-last.log_weights)[:_N_SPAWNED]
        level = logsumexp(last.log_weights) - math.log(len(last.points)) + math.log(4)
        heaviest = heaviest[last.log_weights[heaviest] > level]
        if len(heaviest):
            spawned = self._spawn(self._shear.to_params(last.points[heaviest])[0])
            mixture = _joined(mixture, spawned, 0.1)
        rounds = [each for each in rounds if each.ess]
        points = np.vstack([each.points for each in rounds])
        weights = np.concatenate([_counts(each) for each in rounds])
        is_felt = weights > 1e-3 * weights.mean()
        for _ in range(2):
            mixture = _refitted(mixture, points[is_felt], weights[is_felt])
        return mixture


def _counts(each: _Round) -> Array:
    """Return weights, the largest cut down, that add up to the draws that they are worth."""
    weights = softmax(each.log_weights).clip(max=1 / math.sqrt(len(each.points)))
    return weights * weights.sum() / (weights @ weights)


def _refitted(mixture: Mixture, points: Array, weights: Array) -> Mixture:
    """Make a step of expectation-maximisation, in which the present fit counts as a few points."""
    z, n_params = mixture.whiten(points), points.shape[1]
    terms = mixture.log_peaks[0][:, None] - np.einsum("kji,kji->ki", z, z).clip(max=1e300) / 2
    shares = np.exp((terms - terms.max(axis=0)).clip(-60))
    shares *= weights / shares.sum(axis=0)
    z, counts, strength = z.clip(-6, 6), shares.sum(axis=1), 2.0 * n_params + 4
    totals = (counts + strength)[:, None, None]
    shifts = z @ shares[..., None] / totals
    scatter = (z * shares[:, None]) @ z.swapaxes(1, 2) + strength * np.eye(n_params)
    covariances = scatter / totals - shifts * shifts.swapaxes(1, 2)
    factors = np.linalg.cholesky(np.linalg.inv(covariances)).swapaxes(1, 2) @ mixture.factors
    means = mixture.means + (mixture.roots @ shifts)[..., 0]
    masses = counts + len(counts) * mixture.masses
    kept = np.argsort(-masses, kind="stable")[:_MOST_COMPONENTS]
    return Mixture(_floored(masses[kept] / masses[kept].sum()), means[kept], factors[kept])


def _floored(masses: Array) -> Array:
    return (1 - _FLOOR) * masses + _FLOOR / len(masses)


def _joined(old: Mixture, new: Mixture, share: float) -> Mixture:
    masses = np.append((1 - share) * old.masses, share * new.masses)
    return Mixture(masses, np.vstack([old.means, new.means]), np.vstack([old.factors, new.factors]))

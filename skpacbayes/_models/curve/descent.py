"""Levenberg-Marquardt from many starts at once, so that one call of the function serves all.

Amplitudes are the parameters in which a curve is linear, such as heights and baselines. Given the
others, least squares has a closed form for them. That straightens the narrow, bent valleys in which
both an optimiser and a sampler would crawl.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from skpacbayes._models.curve.function import Curve
from skpacbayes._types import Array

_ROUNDING = 1e-10
_CANCELLED = 1e-14  # of the largest parameter
_JITTER = 1e-13  # on a unit diagonal, for each amplitude: equal columns stay solvable
_LARGEST = 1e140  # whose square can be summed
# It maps residuals, (n_starts, n_rows), and those starts' numbers to a cost for each start, in
# squared residuals, and to the weights under which least squares lowers that cost.
Weigh = Callable[[Array, Array], tuple[Array, Array]]

_DAMPINGS = np.array([0.03, 1.0, 30.0])  # tried together, as multiples of the last that worked
_DAMPING_RANGE = (1e-13, 1e7)
_STEP = 1e-7  # the relative change in the curve from which a slope is read
_SETTLED = 1e-3  # nats gained by a step
_PINNED = 1e12
_SAME_MODE = 1.0  # posterior sds
_LEAST_MASS = -9.0  # nats below the heaviest mode
_MOST_MODES = 12


def find_amplitudes(curve: Curve, x: Array, probes: Array) -> Array:
    """Return the positions of parameters in which the curve is jointly linear at all `probes`."""
    found: list[int] = []
    others = np.roll(probes, 1, axis=0)
    for position in range(probes.shape[1]):
        trial = np.isin(np.arange(probes.shape[1]), [*found, position])
        ends = np.where(trial, others, probes)
        alone = np.where(np.arange(len(trial)) == position, others, probes)
        values = curve.values(x, np.stack([probes, (probes + ends) / 2, ends, alone]))
        is_finite = (np.abs(values) < _LARGEST).all(axis=(0, 2))
        first, middle, last, moved = values[:, is_finite]
        rounding = _ROUNDING * (np.abs(first) + np.abs(last)).max(axis=1)
        bends = np.abs(first + last - 2 * middle).max(axis=1)
        is_straight = bends <= rounding
        # In low + (high - low) / 1, a wild guess at low rounds away the digits of high.
        may_cancel = bends <= _CANCELLED * np.abs([probes, ends]).max(axis=(0, 2))[is_finite]
        is_linear = np.all(is_straight | may_cancel) and 2 * is_straight.sum() > len(bends)
        if is_linear and np.any(is_straight & (np.abs(moved - first).max(axis=1) > 1e4 * rounding)):
            found.append(position)
    return np.array(found, dtype=int)


@dataclass(frozen=True)
class Basis:
    """Curves as ``offset + (amplitudes - origin) @ columns``, one for each set of parameters.

    Where the function is not finite, `columns` and `offset` are zeros.
    """

    origin: Array
    offset: Array
    columns: Array

    @classmethod
    def at(cls, curve: Curve, x: Array, params: Array, positions: Array) -> "Basis":
        """The amplitudes in `params` are not read."""
        lower, upper, units = (each[positions] for each in (curve.lower, curve.upper, curve.units))
        origin = np.clip(0.0, lower, upper)
        steps = np.where(origin + units / 2 <= upper, units, -units) / 2
        values = curve.varied(x, params, positions, origin + np.vstack([0 * steps, np.diag(steps)]))
        values[~(np.abs(values).max(axis=(1, 2)) < _LARGEST)] = 0
        return cls(origin, values[:, 0], (values[:, 1:] - values[:, :1]) / steps[:, None])

    def solve(self, y: Array, weights: Array, loc: Array, precision: Array) -> tuple[Array, Array]:
        """Minimise Σ weights·residual² + Σ precision·(amplitude - loc)².

        Return the minimisers, and upper triangular roots of the inverse curvatures.
        """
        columns, eye = self.columns, np.eye(len(self.origin))
        weighted = columns * weights[..., None, :]
        gram = weighted @ columns.swapaxes(1, 2) + precision[..., None] * eye
        norms = np.sqrt(np.einsum("sjj->sj", gram)).clip(1 / _LARGEST)
        unit = gram / norms[:, None] / norms[..., None]
        unit[~np.isfinite(unit).all(axis=(1, 2))] = eye
        factor = np.linalg.cholesky(unit + _JITTER * len(eye) * eye)
        root = np.linalg.inv(factor.swapaxes(1, 2)) / norms[..., None]
        shift, residuals = np.zeros(norms.shape), y - self.offset
        for _ in range(2):  # the second pass removes the rounding of the first
            left = residuals - (shift[:, None] @ columns)[:, 0]
            pull = (weighted @ left[..., None])[..., 0] + precision * (loc - self.origin - shift)
            shift += (root @ (pull[:, None] @ root).swapaxes(1, 2))[..., 0]
        return self.origin + shift, root


@dataclass(frozen=True)
class Descent:
    """Where each start ended, with its curve and its cost."""

    params: Array
    fitted: Array
    costs: Array

    def take(self, which: Array | slice) -> "Descent":
        return Descent(self.params[which], self.fitted[which], self.costs[which])


@dataclass(frozen=True)
class Squares:
    """The cost Σ weights·(y - curve)² + Σ precision·(params - loc)², or that of `weigh`.

    `y` may hold a row for each start. `amplitudes` are the positions of the linear parameters.
    """

    curve: Curve
    x: Array
    y: Array
    weights: Array
    amplitudes: Array
    loc: Array
    precision: Array
    least_noise: float
    weigh: Weigh | None = None

    def on(self, rows: Array) -> "Squares":
        return replace(self, x=self.x[..., rows], y=self.y[..., rows], weights=self.weights[rows])

    def toward(self, y: Array) -> "Squares":
        return replace(self, y=y)

    def nats(self, costs: Array) -> Array:
        """Return minus the log likelihood, up to a constant, with the noise's scale unknown."""
        dof = max(len(self.weights) - len(self.loc), 1)
        return dof / 2 * np.log(costs + self.weights.sum() * self.least_noise**2)

    def settle(self, params: Array) -> Descent:
        """Solve for the amplitudes under the plain weights, and measure the result."""
        starts = np.arange(len(params))
        return self._measure(self._solved(params, starts, self.weights), starts)[0]

    def slopes(
        self, params: Array, fitted: Array, steps: Array | None = None
    ) -> tuple[Array, Array]:
        """Return the Jacobians, (n_starts, n_params, n_rows), and better steps to read them by."""
        curve, sizes = self.curve, np.maximum(np.abs(params), self.curve.units)
        if steps is None:
            steps = self.slopes(params, fitted, _STEP * np.where(params, np.abs(params), sizes))[1]
        steps = np.minimum(steps, (curve.upper - curve.lower) / 2)
        steps = (params + np.where(params + steps <= curve.upper, steps, -steps)) - params
        moved = curve.values(self.x, params[:, None] + steps[..., None] * np.eye(params.shape[1]))
        slopes = (moved - fitted[:, None]) / steps[..., None]
        slopes[~(np.abs(slopes).max(axis=2) < 1e140)] = 0
        better = _STEP * np.abs(fitted).mean(axis=1, keepdims=True) / np.abs(slopes).mean(axis=2)
        return slopes, np.fmax(np.fmin(better, 1e-4 * sizes), 1e-12 * np.abs(params) + 1e-200)

    def descend(self, params: Array, n_steps: int, margin: float = math.inf) -> Descent:
        """Improve each start. Any but the first stops once it cannot come within `margin` nats."""
        active = np.arange(len(params))
        best, weights = self._measure(params.copy(), active)
        damping, norms = np.full(len(params), 1e-2), np.zeros(params.shape)
        steps = _STEP * np.where(params, np.abs(params), self.curve.units)
        active, nats = active[np.isfinite(best.costs)], self.nats(best.costs)
        dof, floor = (
            max(len(self.weights) - len(self.loc), 1),
            self.weights.sum() * self.least_noise**2,
        )
        for step in range(n_steps):
            if not len(active):
                break
            now, own = best.take(active), weights[active]
            slopes, steps[active] = self.slopes(now.params, now.fitted, steps[active])
            dampings = damping[active, None] * _DAMPINGS
            offered = self._offers(now, active, slopes, own, dampings, norms[active])
            trials, norms[active], promises = offered
            has_hope = promises > _SETTLED / dof * (now.costs + floor) / 10
            if not has_hope.any():
                break
            active, now, trials = active[has_hope], now.take(has_hope), trials[has_hope]
            starts = np.repeat(active, len(_DAMPINGS))
            trials = self._solved(trials.reshape(len(starts), -1), starts, weights[starts])
            offers, offered_weights = self._measure(trials, starts)
            choice = offers.costs.reshape(len(active), -1).argmin(axis=1)
            chosen = choice + len(_DAMPINGS) * np.arange(len(active))
            is_better = offers.costs[chosen] < now.costs
            won, chosen = active[is_better], chosen[is_better]
            best.params[won], best.fitted[won] = offers.params[chosen], offers.fitted[chosen]
            best.costs[won], weights[won] = offers.costs[chosen], offered_weights[chosen]
            damping[active] *= np.where(is_better, _DAMPINGS[choice], _DAMPINGS[-1] ** 2)
            damping.clip(_DAMPING_RANGE[0], out=damping)
            reached = dof / 2 * np.log(best.costs[active] + floor)
            gains, nats[active] = nats[active] - reached, reached
            # A small gain under heavy damping shows a short step, and not the last one.
            is_done = (gains < _SETTLED) & is_better & ((choice > 0) | (damping[active] < 1e-5))
            is_done |= damping[active] > _DAMPING_RANGE[1]
            is_behind = reached - gains * min(n_steps - step, 20) > nats.min() + margin
            active = active[~(is_done | (is_behind & is_better & (active > 0) & (step > 3)))]
        return best

    def _y(self, starts: Array) -> Array:
        return self.y if self.y.ndim == 1 else self.y[starts]

    def _measure(self, params: Array, starts: Array) -> tuple[Descent, Array]:
        fitted = self.curve.values(self.x, params)
        residuals = self._y(starts) - fitted
        if self.weigh is None:
            costs = np.square(residuals) @ self.weights
            weights = np.tile(self.weights, (len(params), 1))
        else:
            costs, weights = self.weigh(np.fmin(residuals, 1e140).clip(-1e140), starts)
            costs[~np.isfinite(fitted).all(axis=1)] = np.inf
        costs += np.square(params - self.loc) @ self.precision
        return Descent(params, fitted, np.fmin(costs, np.inf)), weights

    def _offers(
        self,
        now: Descent,
        starts: Array,
        slopes: Array,
        weights: Array,
        dampings: Array,
        norms: Array,
    ) -> tuple[Array, Array, Array]:
        """Return trials for each damping, the running scales, and what a full step would gain."""
        curve, eye, weighted = self.curve, np.eye(len(self.loc)), slopes * weights[:, None]
        pull = (weighted @ (self._y(starts) - now.fitted)[..., None])[..., 0]
        pull += self.precision * (self.loc - now.params)
        curvature = weighted @ slopes.swapaxes(1, 2) + self.precision * eye
        own = np.sqrt(np.einsum("sjj->sj", curvature))
        # A parameter whose slope has just vanished would otherwise be thrown far out on a plateau.
        norms = np.maximum(own, norms / 2)
        norms[:, self.amplitudes] = own[:, self.amplitudes]
        is_held = np.where(pull > 0, now.params >= curve.upper, now.params <= curve.lower)
        inverse = np.where(is_held | (norms < 1e-140), 0.0, 1 / norms)
        damped = eye.copy()
        damped[self.amplitudes] *= 1e-6
        unit = curvature * inverse[:, None] * inverse[..., None] + _DAMPING_RANGE[0] * eye
        dampings = np.column_stack([dampings, np.zeros(len(dampings))])
        systems = (
            np.where(np.isfinite(unit), unit, eye)[:, None] + dampings[..., None, None] * damped
        )
        moves = np.linalg.solve(systems, (pull * inverse)[:, None, :, None])[..., 0]
        moves *= inverse[:, None]
        trials = (now.params[:, None] + moves[:, :-1]).clip(curve.lower, curve.upper)
        return trials, norms, np.sum(moves[:, -1] * pull, axis=1)

    def _solved(self, params: Array, starts: Array, weights: Array) -> Array:
        if not len(positions := self.amplitudes):
            return params
        basis, y = Basis.at(self.curve, self.x, params, positions), self._y(starts)
        loc, precision = self.loc[positions], self.precision[positions]
        lower, upper = self.curve.lower[positions], self.curve.upper[positions]
        amplitudes = basis.solve(y, weights, loc, precision)[0]
        if (is_out := (amplitudes < lower) | (amplitudes > upper)).any():
            pins = _PINNED * np.square(basis.columns).sum(axis=2) * self.weights.max()
            loc = np.where(is_out, amplitudes.clip(lower, upper), loc)
            amplitudes = basis.solve(y, weights, loc, np.where(is_out, pins, precision))[0]
        solved = params.copy()
        solved[:, positions] = amplitudes.clip(lower, upper)
        return solved


def local_factors(squares: Squares, optima: Descent, precisions: Array) -> Array:
    """Return upper triangular roots of the Gauss-Newton curvature, with the prior's `precisions`.

    The weights must be inverse variances. The factors are for sheared points, whose amplitudes
    are standard normal and leave the other parameters their marginal spread.
    """
    curve, (n_optima, n_params) = squares.curve, optima.params.shape
    slopes = squares.slopes(optima.params, optima.fitted)[0]
    # Against a bound, the density falls as fast as the data pull.
    pulls = (slopes @ ((squares.y - optima.fitted) * squares.weights)[..., None])[..., 0]
    is_held = (optima.params <= curve.lower) | (optima.params >= curve.upper)
    own = np.hypot(np.sqrt(precisions + is_held * pulls**2), 3 / (curve.upper - curve.lower))
    stacked = np.concatenate(
        [slopes * np.sqrt(squares.weights), own[..., None] * np.eye(n_params)], 2
    )
    others = np.setdiff1d(np.arange(n_params), squares.amplitudes)
    whole = triangle(stacked[:, np.append(squares.amplitudes, others)].swapaxes(1, 2))
    factors, first = np.tile(np.eye(n_params), (n_optima, 1, 1)), len(squares.amplitudes)
    factors[:, others[:, None], others] = whole[:, first:, first:]
    return factors


def triangle(matrices: Array) -> Array:
    """Return upper triangular R with RᵀR = MᵀM, without forming that product."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def distinct_modes(optima: Descent, factors: Array, heights: Array) -> Array:
    """Return the positions of the optima that hold mass and differ, the highest first."""
    masses = heights - np.log(np.abs(np.einsum("kjj->kj", factors))).sum(axis=1)
    order = np.argsort(-heights, kind="stable")
    kept = [int(order[0])]
    for k in order[1:][masses[order[1:]] > masses[order[0]] + _LEAST_MASS]:
        gaps = np.einsum("kij,kj->ki", factors[kept], optima.params[k] - optima.params[kept])
        if np.all(np.linalg.norm(gaps, axis=1) > _SAME_MODE):
            kept.append(int(k))
    return np.array(kept[:_MOST_MODES])

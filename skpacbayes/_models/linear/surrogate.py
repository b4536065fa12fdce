"""The weighted mean loss, smoothed by a Gaussian's spread so that Newton's method can follow it.

Everything here is in the standardised units of `WorkingLoss`.
"""

from abc import ABC, abstractmethod

import numpy as np

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._families.classes import soft_max, split_scores
from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._models.linear.conditioning import curvature_of, score_variances
from skpacbayes._models.linear.design import Design
from skpacbayes._models.linear.smoothing import N_NODES, smoothed, smoothed_log_loss, smoothed_ramp
from skpacbayes._types import Array


class Surrogate(ABC):
    """A smoothed risk. It keeps its smoothing, so that one fit starts where the last ended."""

    def __init__(self, design: Design, loss: WorkingLoss, weights: Array) -> None:
        self.design, self.loss, self.weights = design, design.bound(loss), weights / weights.sum()

    @abstractmethod
    def smooth_toward(self, gaussian: Gaussian, pace: float) -> None:
        """Move the smoothing the share `pace` of the way to the spread of `gaussian`."""

    @abstractmethod
    def value(self, theta: Array) -> float:
        """Return the smoothed risk."""

    @abstractmethod
    def expand(self, theta: Array) -> tuple[float, Array, Array]:
        """Return the value, each row's weighted slope in its scores, and the curvature."""


class _ScalarSurrogate(Surrogate):
    """One score a row, whose Gaussian noise is integrated by quadrature."""

    def __init__(self, design: Design, loss: WorkingLoss, weights: Array) -> None:
        super().__init__(design, loss, weights)
        is_regression = not design.rows.n_classes
        self._offset = design.targets if is_regression else 0.0
        self._sign = -1.0 if is_regression else 2.0 * design.rows.y - 1
        self._spread = np.full(len(design), self.loss.step * (0.3 if loss.probabilistic else 1.0))

    def smooth_toward(self, gaussian: Gaussian, pace: float) -> None:
        if self.loss.traits.quadratic:  # smoothing only adds a constant to it
            return
        spread = np.sqrt(score_variances(gaussian, self.design)).clip(1e-3 * self.loss.step)
        self._spread *= (spread / self._spread) ** pace

    def _moments(self, theta: Array) -> Array:
        t = self._offset + self._sign * self.design.scores(theta)[:, 0]
        parts = self.design.parts(4 * N_NODES)
        return np.hstack([self._smoothed(t[p], p) for p in parts]) * self.weights

    def _smoothed(self, t: Array, part: slice) -> Array:
        spread, loss = self._spread[part], self.loss.at(part)
        if self.loss.traits.formula == "log_loss":
            return smoothed_log_loss(t, spread)
        if self.loss.traits.formula == "hinge":
            return smoothed_ramp(t - 1, spread)
        return smoothed(lambda nodes: loss(nodes.T).T, t, spread)

    def value(self, theta: Array) -> float:
        return float(self._moments(theta)[0].sum())

    def expand(self, theta: Array) -> tuple[float, Array, Array]:
        values, slopes, curvatures = self._moments(theta)
        curvature = curvature_of(self.design, np.maximum(curvatures, 0))
        return float(values.sum()), (self._sign * slopes)[:, None], curvature


class _ClassSurrogate(Surrogate):
    """Several scores a row, whose noise is averaged over fixed antithetic draws."""

    def __init__(self, design: Design, loss: WorkingLoss, weights: Array) -> None:
        super().__init__(design, loss, weights)
        # Many rows a parameter leave little spread to average over.
        n_pairs = int(np.clip(1000 * design.width // len(design), 2, 64))
        half = np.random.default_rng(0).standard_normal((n_pairs, design.scaling.n_parameters))
        self._noise = np.vstack([half, -half])
        self._offsets = np.zeros_like(self._noise)
        self._bandwidth = 1.0  # softens the hard maximum over rivals, and the loss's kinks

    def smooth_toward(self, gaussian: Gaussian, pace: float) -> None:
        self._offsets += pace * (gaussian.spread(self._noise) - self._offsets)
        if not self.loss.probabilistic:
            first = self.design.parts(self._offsets.size // self.design.width)[0]
            spread = float(np.median(self._scores(self._offsets, first).std(axis=1)))
            self._bandwidth *= (max(spread, 0.02) / self._bandwidth) ** pace

    def _scores(self, draws: Array, part: slice) -> Array:
        shaped = draws.reshape(len(draws), -1, self.design.width)
        columns = shaped.transpose(2, 1, 0).reshape(self.design.width, -1)
        return self.design.dot(columns, part).reshape(-1, shaped.shape[1], len(draws))

    def _margins(self, theta: Array, part: slice) -> tuple[Array, Array]:
        scores = self._scores(theta + self._offsets, part)
        own = split_scores(scores, self.design.rows.y[part])
        rival, shares = soft_max(scores, self._bandwidth)
        return own - rival, shares

    def _parts(self) -> list[slice]:
        n_classes = self.design.rows.n_classes
        return self.design.parts(n_classes * max(n_classes, len(self._noise)) // 8)

    def _moments(self, margins: Array) -> Array:
        """Central differences, over the bandwidth unless the loss is smooth by itself."""
        step = 0.01 if self.loss.probabilistic else self._bandwidth
        low, middle, high = (self.loss(margins + shift) for shift in (-step, 0.0, step))
        curvature = (high + low - 2 * middle) / step**2
        return np.stack([(low + high + middle) / 3, (high - low) / (2 * step), curvature])

    def value(self, theta: Array) -> float:
        values = [self._moments(self._margins(theta, p)[0])[0] for p in self._parts()]
        return float(self.weights @ np.concatenate(values).mean(axis=1))

    def expand(self, theta: Array) -> tuple[float, Array, Array]:
        design, n_classes = self.design, self.design.rows.n_classes
        upper = np.triu_indices(n_classes)
        value, slopes, factors = 0.0, [], []
        grams: Array | float = 0.0
        for part in self._parts():
            margins, shares = self._margins(theta, part)
            moments = self._moments(margins) * (self.weights[part, None] / len(self._noise))
            toward = -shares  # the margin's gradient in the scores
            toward[np.arange(len(shares)), design.rows.y[part]] = 1.0
            value += moments[0].sum()
            slopes.append(np.einsum("iks,is->ik", toward, moments[1]))
            switching = shares * (np.maximum(-moments[1], 0) / self._bandwidth)[:, None]
            hessians = (toward * np.maximum(moments[2], 0)[:, None]) @ toward.transpose(0, 2, 1)
            hessians -= switching @ shares.transpose(0, 2, 1)
            hessians[:, np.arange(n_classes), np.arange(n_classes)] += switching.sum(axis=2)
            if design.is_wide:
                sizes, directions = np.linalg.eigh(hessians)
                roots = directions * np.sqrt(sizes.clip(0))[:, None]
                factors.append(np.einsum("ikr,ij->irkj", roots, design.dense(part)))
            else:
                grams += design.grams(hessians[:, upper[0], upper[1]], part)
        if design.is_wide:
            return value, np.vstack(slopes), np.vstack(factors).reshape(-1, len(theta))
        blocks = np.empty((n_classes, n_classes, design.width, design.width))
        blocks[upper] = blocks[upper[::-1]] = grams
        return value, np.vstack(slopes), blocks.transpose(0, 2, 1, 3).reshape(len(theta), -1)


def make_surrogate(design: Design, loss: WorkingLoss, weights: Array) -> Surrogate:
    kind = _ScalarSurrogate if design.scaling.n_outputs == 1 else _ClassSurrogate
    return kind(design, loss, weights)

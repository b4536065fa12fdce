"""The weighted mean loss, smoothed by a Gaussian's spread so that Newton's method can follow it.

Everything here is in the standardised units of `WorkingLoss`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.proposal import paired_normals
from skpacbayes._families.family import WorkingLoss
from skpacbayes._families.smoothing import N_NODES
from skpacbayes._models.linear.conditioning import curvature_of, score_variances
from skpacbayes._models.linear.design import Design
from skpacbayes._types import Array

Expansion = tuple[float, Array, Array]  # the value, each row's weighted slopes, and the curvature


class Surrogate:
    """It keeps its smoothing, so that one fit starts where the last ended.

    The family integrates over the noise of one score. That of several outputs is averaged over
    fixed antithetic draws. If not `is_smoothed`, a fit ends at the mode.
    """

    def __init__(self, design: Design, loss: WorkingLoss, *, is_smoothed: bool = True) -> None:
        rows, scaling = design.rows, design.scaling
        self.design, self.loss = design, design.bound(loss)
        self.weights, self._targets = rows.weights / rows.weights.sum(), design.targets
        self._noise, self._spread = np.zeros((1, scaling.n_parameters)), None
        n_scores = scaling.n_outputs + len(scaling.extras)
        if is_smoothed and not loss.traits.quadratic:
            self._spread = np.full(len(rows), self.loss.step * (0.3 if loss.probabilistic else 1.0))
        if is_smoothed and scaling.n_outputs > 1:
            # Many rows a parameter leave little spread to average over.
            n_pairs = int(np.clip(1000 * design.width // len(design), 2, 64))
            self._noise = paired_normals(
                2 * n_pairs, scaling.n_parameters, np.random.default_rng(0)
            )
        self._shifts = np.zeros_like(self._noise)
        self._parts = design.parts(
            max(4 * N_NODES, n_scores * max(n_scores, len(self._noise)) // 8)
        )

    def smooth_toward(self, gaussian: Gaussian, pace: float) -> None:
        """Move the smoothing the share `pace` of the way to the spread of `gaussian`."""
        if self._spread is None:
            return
        if len(self._noise) == 1:
            spread = np.sqrt(score_variances(gaussian, self.design)).clip(1e-3 * self.loss.step)
        else:
            self._shifts += pace * (gaussian.spread(self._noise) - self._shifts)
            some = self.design.scorer(self._shifts)(self._parts[0])
            spread = np.median(some.std(axis=1)).clip(0.02)
        self._spread *= (spread / self._spread) ** pace

    def tiles(self, theta: Array) -> Iterator[tuple[slice, tuple[Any, ...]]]:
        scores = self.design.scorer(theta + self._shifts)
        for part in self._parts:
            spread = None if self._spread is None else self._spread[part]
            yield part, (self.loss.at(part), scores(part), self._targets[part], spread)

    def value(self, theta: Array) -> float:
        losses = self.design.rows.family.smoothed_losses
        return float(sum(self.weights[part] @ losses(*tile) for part, tile in self.tiles(theta)))

    def expand(self, theta: Array) -> Expansion:
        design, value, slopes, pieces = self.design, 0.0, [], []
        for part, tile in self.tiles(theta):
            values, gradients, hessians = design.rows.family.derivatives(*tile)
            weights = self.weights[part]
            value += float(weights @ values)
            slopes.append(gradients * weights[:, None])
            hessians = hessians * weights[:, None, None]
            if hessians.shape[1] == 1:
                pieces.append(hessians[:, 0, 0].clip(0))
            elif design.is_wide:
                sizes, directions = np.linalg.eigh(hessians)
                roots = directions.swapaxes(1, 2) * np.sqrt(sizes.clip(0))[..., None]
                pieces.append(design.row_gradients(roots, part).reshape(-1, len(theta)))
            else:
                pieces = [sum(pieces, hessian_in_parameters(design, hessians, part))]
        curvature = np.concatenate(pieces)
        if curvature.ndim == 1:
            curvature = curvature_of(design, curvature)
        elif not design.is_wide:
            curvature = _convex(curvature, design.scaling.n_linear)
        elif len(curvature) >= len(theta):
            curvature = curvature.T @ curvature
        return value, np.vstack(slopes), curvature


def hessian_in_parameters(design: Design, hessians: Array, part: slice) -> Array:
    """Turn the Hessians of a run of rows, in their scores, into one in the parameters."""
    k, width = design.scaling.n_outputs, design.width
    upper, blocks = np.triu_indices(k), np.empty((k, k, width, width))
    blocks[upper] = blocks[upper[::-1]] = design.grams(hessians[:, upper[0], upper[1]], part)
    linear = blocks.transpose(0, 2, 1, 3).reshape(k * width, -1)
    if hessians.shape[1] == k:
        return linear
    mixed = np.vstack([design.tdot(hessians[:, j, k:], part) for j in range(k)])
    return np.block([[linear, mixed], [mixed.T, hessians[:, k:, k:].sum(axis=0)]])


def _convex(hessian: Array, n_linear: int) -> Array:
    """A loss need not be convex in its extra parameters. Where it is not, they step alone."""
    if n_linear == len(hessian):
        return hessian
    ridge = np.diag(1e-9 * hessian.diagonal().clip(1e-9))
    if linalg.lapack.dpotrf(hessian + ridge)[1]:
        sizes, directions = np.linalg.eigh(hessian[n_linear:, n_linear:])
        own = (directions * np.abs(sizes)) @ directions.T
        return linalg.block_diag(hessian[:n_linear, :n_linear], own)
    return hessian

"""The weighted mean loss, smoothed by a Gaussian's spread so that Newton's method can follow it.

Everything here is in the standardised units of `WorkingLoss`.
"""

from collections.abc import Iterable, Iterator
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

# So many draws show each score's spread to within a tenth. That will do where the rows are many,
# and the spread small, and it saves a product that costs twice as much as the curvature.
_N_PROBES, _ROWS_PER_COLUMN = 64, 6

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
            spread = np.sqrt(self._variances(gaussian)).clip(1e-3 * self.loss.step)
        else:
            self._shifts += pace * (gaussian.spread(self._noise) - self._shifts)
            some = self.design.scorer(self._shifts)(self._parts[0])
            spread = np.median(some.std(axis=1)).clip(0.02)
        self._spread *= (spread / self._spread) ** pace

    def _variances(self, gaussian: Gaussian) -> Array:
        design = self.design
        if not 2 * _N_PROBES < design.width <= len(design) / _ROWS_PER_COLUMN:
            return score_variances(gaussian, design)
        normals = np.random.default_rng(0).standard_normal((_N_PROBES, len(gaussian.mean)))
        scores = design.scorer(gaussian.spread(normals))
        return np.concatenate([np.square(scores(p)[:, 0]).mean(axis=1) for p in design.parts()])

    def tiles(self, theta: Array) -> Iterator[tuple[slice, tuple[Any, ...]]]:
        scores = self.design.scorer(theta + self._shifts)
        for part in self._parts:
            spread = None if self._spread is None else self._spread[part]
            yield part, (self.loss.at(part), scores(part), self._targets[part], spread)

    def value(self, theta: Array) -> float:
        losses = self.design.rows.family.smoothed_losses
        return float(sum(self.weights[part] @ losses(*tile) for part, tile in self.tiles(theta)))

    def expand(self, theta: Array) -> Expansion:
        design, values, slopes = self.design, [], []

        def weighted_hessians() -> Iterator[tuple[slice, Array]]:
            """They are too large to keep, so the values and slopes are collected on the way."""
            for part, tile in self.tiles(theta):
                losses, gradients, hessians = design.rows.family.derivatives(*tile)
                weights = self.weights[part]
                values.append(float(weights @ losses))
                slopes.append(gradients * weights[:, None])
                yield part, hessians * weights[:, None, None]

        curvature = _curvature(design, weighted_hessians())
        return sum(values), np.vstack(slopes), curvature


def _curvature(design: Design, matrices: Iterable[tuple[slice, Array]]) -> Array:
    """Return the rows' Hessians, made convex, in the form that `condition` takes."""
    scaling = design.scaling
    if scaling.n_parameters == design.width:
        return curvature_of(design, np.concatenate([each[:, 0, 0] for _, each in matrices]).clip(0))
    if not design.is_wide:
        return _convex(hessian_in_parameters(design, matrices), scaling.n_linear)
    pieces = []
    for part, hessians in matrices:
        sizes, directions = np.linalg.eigh(hessians)
        roots = directions.swapaxes(1, 2) * np.sqrt(sizes.clip(0))[..., None]
        pieces.append(design.row_gradients(roots, part).reshape(-1, scaling.n_parameters))
    factor = np.concatenate(pieces)
    return factor if len(factor) < scaling.n_parameters else factor.T @ factor


def hessian_in_parameters(design: Design, matrices: Iterable[tuple[slice, Array]]) -> Array:
    """Turn the Hessians of runs of rows, in their scores, into one in the parameters."""
    scaling, width = design.scaling, design.width
    k, n_linear = scaling.n_outputs, scaling.n_linear
    upper, total = np.triu_indices(k), np.zeros((scaling.n_parameters, scaling.n_parameters))
    grams: Array | float = 0.0
    for part, hessians in matrices:
        grams += design.grams(hessians[:, upper[0], upper[1]], part)
        if n_linear < len(total):
            mixed = np.vstack([design.tdot(hessians[:, j, k:], part) for j in range(k)])
            total[:, n_linear:] += np.vstack([mixed, hessians[:, k:, k:].sum(axis=0)])
    total[n_linear:, :n_linear] = total[:n_linear, n_linear:].T
    blocks = np.empty((k, k, width, width))
    blocks[upper] = blocks[upper[::-1]] = grams
    total[:n_linear, :n_linear] = blocks.transpose(0, 2, 1, 3).reshape(n_linear, -1)
    return total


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

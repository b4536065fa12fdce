"""Losses of a batch of draws on a cache-sized run of rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._families.classes import soft_max
from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._models.linear.design import FLOAT32_REACH, make_design
from skpacbayes._models.linear.scaling import TILE, Scaling
from skpacbayes._threads import slices, thread_map
from skpacbayes._types import Array

_DRAWS = 128  # in a tile
_PIECE = 2**14  # rows in one piece of work for a thread
_TERMS = 32  # in a float32 sum
_FACTORS = 64  # numbers in [1, 2] whose product fits in float32


@dataclass(frozen=True)
class Group:
    """A run of rows of one class (or all the rows of a regression), and its share of the weight."""

    label: int
    part: slice
    share: float

    def __len__(self) -> int:
        return self.part.stop - self.part.start

    def within(self, part: slice) -> "Group":
        """Return the run that `part` picks out of this one."""
        return replace(self, part=slice(self.part.start + part.start, self.part.start + part.stop))


class LossTiles:
    """`rows` must be sorted by class, so that the margins of a tile are one matrix product.

    Residuals are written as those of `center`, found in float64, plus a small correction. That
    keeps their digits in float32 when the fit is almost exact.
    """

    def __init__(
        self, rows: Rows, scaling: Scaling, loss: WorkingLoss, center: Array, dtype: type
    ) -> None:
        self.rows, self.center, self.dtype = rows, center, dtype
        self.weights = rows.weights / rows.weights.sum()
        self.design = make_design(rows, scaling, dtype)
        self.loss = self.design.bound(loss)
        labels = rows.y if rows.n_classes else np.zeros(len(rows), dtype=int)
        ends = np.cumsum([0, *np.bincount(labels)]).tolist()
        parts = map(slice, ends[:-1], ends[1:])
        groups = [Group(label, p, self.weights[p].sum()) for label, p in enumerate(parts)]
        self.groups = [group for group in groups if len(group)]
        if not rows.n_classes:
            reach = FLOAT32_REACH if dtype is np.float32 else np.inf
            residuals = make_design(rows, scaling).residuals(center)
            self._residuals: Array = residuals.clip(-reach, reach).astype(dtype)[:, None]

    def _operand(self, theta: Array, label: int) -> Array:
        """Return the columns whose product with Z gives residual shifts, margins or rival leads."""
        if not self.rows.n_classes:
            columns = (self.center - theta).T
        elif self.rows.n_classes == 2:
            columns = (theta if label else -theta).T
        else:
            shaped = theta.reshape(len(theta), self.rows.n_classes, -1)
            leads = np.delete(shaped, label, axis=1) - shaped[:, label, None]
            columns = leads.transpose(2, 1, 0).reshape(self.design.width, -1)
        return np.ascontiguousarray(columns, dtype=self.dtype)

    def _products(self, theta: Array, label: int, run: slice) -> Iterator[tuple[slice, Array]]:
        operand = self._operand(theta, label)
        step = max(self.design.least_tile, TILE // operand.shape[1] // _FACTORS * _FACTORS, 64)
        for part in slices(run.stop - run.start, step, run.start):
            product = self.design.dot(operand, part)
            yield part, product.reshape(len(product), -1, len(theta))

    def _arguments(self, product: Array, part: slice) -> Array:
        """Return residuals or margins, (n_rows, n_draws)."""
        if self.rows.n_classes > 2:
            return -(soft_max(product)[0] if self.loss.probabilistic else product.max(axis=1))
        if not self.rows.n_classes:
            product[:, 0] += self._residuals[part]
        return product[:, 0]

    def losses(self, theta: Array, group: Group, order: str) -> Array:
        """Return a group's losses for a few draws, (n_rows, n_draws), in this memory order."""
        out = None
        for part, product in self._products(theta, group.label, group.part):
            tile = self.loss.at(part)(self._arguments(product, part))
            if len(tile) == len(group):
                return np.asarray(tile, order=order)  # type: ignore[call-overload]
            if out is None:
                out = np.empty((len(group), len(theta)), tile.dtype, order=order)  # type: ignore[call-overload]
            out[part.start - group.part.start : part.stop - group.part.start] = tile
        assert out is not None
        return out

    def _pieces(self, n_draws: int) -> list[tuple[slice, int, slice]]:
        runs = [(g.label, run) for g in self.groups for run in slices(len(g), _PIECE, g.part.start)]
        return [(draws, *run) for draws in slices(n_draws, _DRAWS) for run in runs]

    def mean(self, theta: Array) -> Array:
        """Return the weighted mean loss of each draw."""
        weights = self.weights.astype(self.dtype)[:, None]
        is_logistic = self.loss.traits.formula == "log_loss" and np.ptp(self.weights) == 0

        def add_up(piece: tuple[slice, int, slice]) -> Array:
            draws, label, run = piece
            total = np.zeros(len(theta[draws]))
            for part, product in self._products(theta[draws], label, run):
                arguments = self._arguments(product, part)
                if is_logistic:
                    total += self.weights[0] * _summed_log_loss(arguments)
                else:
                    total += _summed(self.loss.at(part)(arguments) * weights[part])
            return total

        risks, pieces = np.zeros(len(theta)), self._pieces(len(theta))
        for (draws, _, _), total in zip(pieces, thread_map(add_up, pieces), strict=True):
            risks[draws] += total
        return risks

    def logistic_gradient(self, theta: Array, weights: Array) -> Array:
        """Return the gradient of the log loss summed with `weights`, (n_draws, n_parameters)."""
        weights = weights.astype(self.dtype)[:, None, None]

        def add_up(piece: tuple[slice, int, slice]) -> Array:
            draws, label, run = piece
            total: Array | float = 0.0
            for part, product in self._products(theta[draws], label, run):
                if self.rows.n_classes == 2:
                    wrong = (np.tanh(0.5 * product) - 1) * (0.5 * weights[part])
                else:
                    rival, wrong = soft_max(product)
                    wrong *= (np.tanh(0.5 * rival)[:, None] + 1) * (0.5 * weights[part])
                total += self.design.tdot(wrong.reshape(len(wrong), -1), part)
            rivals = np.reshape(total, (self.design.width, -1, len(theta[draws]))).T
            if self.rows.n_classes == 2:
                return rivals[:, 0] if label else -rivals[:, 0]
            return np.insert(rivals, label, -rivals.sum(axis=1), axis=1).reshape(len(rivals), -1)

        gradient, pieces = np.zeros_like(theta), self._pieces(len(theta))
        for (draws, _, _), total in zip(pieces, thread_map(add_up, pieces), strict=True):
            gradient[draws] += total
        return gradient


def _summed(values: Array) -> Array:
    """Sum down the rows: in short runs, and then in float64.

    A long float32 sum would round by more than the losses do, and by the draw's place in its batch.
    """
    n_whole = len(values) // _TERMS * _TERMS
    runs = values[:n_whole].reshape(_TERMS, -1).sum(axis=0).reshape(-1, values.shape[1])
    return runs.sum(axis=0, dtype=float) + values[n_whole:].sum(axis=0, dtype=float)


def _summed_log_loss(margins: Array) -> Array:
    """Sum log(1 + exp(-margins)) down the rows, in place, with one logarithm for 64 of them."""
    linear = _summed(np.minimum(margins, np.zeros_like(margins[0])))  # faster than with a scalar
    np.exp(np.negative(np.abs(margins, out=margins), out=margins), out=margins)
    margins += 1
    n_whole = len(margins) // _FACTORS * _FACTORS
    products = margins[:n_whole].reshape(_FACTORS, -1).prod(axis=0).reshape(-1, margins.shape[1])
    rest = margins[n_whole:].prod(axis=0)
    return np.log(products).sum(axis=0, dtype=float) + np.log(rest) - linear

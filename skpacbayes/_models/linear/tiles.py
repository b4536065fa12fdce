"""Losses of a batch of draws on a cache-sized run of rows, and the gradients that steer moves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from skpacbayes._core.gaussian import Gaussian, LowRankGaussian
from skpacbayes._core.model import Force
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._models.linear.design import FLOAT32_REACH, Design, make_design
from skpacbayes._models.linear.scaling import TILE, Scaling
from skpacbayes._quantities.margins import margins, soft_max
from skpacbayes._threads import slices, thread_map
from skpacbayes._types import Array

_DRAWS = 128  # in a tile
_PIECE = 2**14  # rows in one piece of work for a thread
_TERMS = 32  # in a float32 sum
_FACTORS = 16  # rows that share one logarithm; their losses must add up to less than 88


@dataclass(frozen=True)
class Stratum:
    """A run of rows of one class (or all the rows of a regression), and its share of the weight."""

    label: int
    part: slice
    share: float

    def __len__(self) -> int:
        return self.part.stop - self.part.start

    def within(self, part: slice) -> "Stratum":
        """Return the run that `part` picks out of this one."""
        return replace(self, part=slice(self.part.start + part.start, self.part.start + part.stop))


class LossTiles:
    """`rows` must be sorted by stratum, so that the margins of a tile are one matrix product.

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
        self._argument = rows.family.argument
        ends = np.cumsum([0, *map(len, rows.family.strata(rows))]).tolist()
        parts = map(slice, ends[:-1], ends[1:])
        strata = [Stratum(label, p, self.weights[p].sum()) for label, p in enumerate(parts)]
        self.strata = [stratum for stratum in strata if len(stratum)]
        if self._argument == "residual":
            reach = FLOAT32_REACH if dtype is np.float32 else np.inf
            residuals = make_design(rows, scaling).residuals(center)
            self._residuals: Array = residuals.clip(-reach, reach).astype(dtype)[:, None]

    def _operand(self, theta: Array, label: int) -> Array:
        """Return the columns whose product with Z gives residual shifts, margins or scores."""
        if self._argument == "residual":
            columns = (self.center - theta).T
        elif self.rows.n_classes == 2:
            columns = (theta if label else -theta).T
        else:
            shaped: Array = theta.astype(self.dtype).reshape(len(theta), self.rows.n_classes, -1)
            columns = shaped.T.reshape(self.design.width, -1)
        return np.ascontiguousarray(columns, dtype=self.dtype)

    def _products(self, theta: Array, label: int, run: slice) -> Iterator[tuple[slice, Array]]:
        if self._argument is None:
            scores, step = self.design.scorer(theta), TILE // len(theta) // self.rows.n_outputs
            yield from ((p, scores(p)) for p in slices(run.stop - run.start, step, run.start))
            return
        operand = self._operand(theta, label)
        step = max(self.design.least_tile, TILE // operand.shape[1] // _TERMS * _TERMS, 64)
        for part in slices(run.stop - run.start, step, run.start):
            product = self.design.dot(operand, part)
            yield part, product.reshape(len(product), -1, len(theta))

    def _arguments(self, product: Array, part: slice) -> Array:
        """Return what the loss is a function of: residuals, margins, or the scores themselves."""
        if self._argument is None:
            return product
        if self.rows.n_classes > 2:
            return margins(product, self.rows.y[part], soft=self.loss.probabilistic)
        if self._argument == "residual":
            product[:, 0] += self._residuals[part]
        return product[:, 0]

    def losses(self, theta: Array, stratum: Stratum, order: str) -> Array:
        """Return a stratum's losses for a few draws, (n_rows, n_draws), in this memory order."""
        out = None
        for part, product in self._products(theta, stratum.label, stratum.part):
            tile = self.loss.at(part)(self._arguments(product, part))
            if len(tile) == len(stratum):
                return np.asarray(tile, order=order)  # type: ignore[call-overload]
            if out is None:
                out = np.empty((len(stratum), len(theta)), tile.dtype, order=order)  # type: ignore[call-overload]
            out[part.start - stratum.part.start : part.stop - stratum.part.start] = tile
        assert out is not None
        return out

    def _pieces(self, n_draws: int) -> list[tuple[slice, int, slice]]:
        # Only a margin of two classes has an operand for each.
        strata = (
            self.strata if self.rows.n_classes == 2 else [Stratum(0, slice(0, len(self.rows)), 1)]
        )
        runs = [(s.label, run) for s in strata for run in slices(len(s), _PIECE, s.part.start)]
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
                if is_logistic and np.isfinite(summed := _summed_log_loss(arguments)).all():
                    total += self.weights[0] * summed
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
                    product -= product.max(axis=1, keepdims=True)
                    wrong = np.exp(product, out=product)
                    wrong *= weights[part] / wrong.sum(axis=1, keepdims=True)
                    wrong[np.arange(len(wrong)), self.rows.y[part]] -= weights[part, 0]
                total += self.design.tdot(wrong.reshape(len(wrong), -1), part)
            total = np.reshape(total, (self.design.width, -1, len(theta[draws]))).T
            return (-1 if self.rows.n_classes == 2 and not label else 1) * total.reshape(
                len(total), -1
            )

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
    """Sum log(1 + exp(-margins)) down the rows, by few logarithms. Large losses overflow."""
    factors, n_whole = np.negative(margins), len(margins) // _FACTORS * _FACTORS
    with np.errstate(over="ignore"):
        np.exp(factors, out=factors)
        factors += 1
        products = factors[:n_whole].reshape(_FACTORS, -1).prod(axis=0).reshape(-1, len(margins.T))
        rest = factors[n_whole:].prod(axis=0)
    return np.log(products).sum(axis=0, dtype=float) + np.log(rest)


def full_force(tiles: LossTiles, weights: Array, site: Gaussian) -> Force:
    """Return the force in every direction. `weights` are those of the tiles' rows, times γ.

    It is that of the log loss on the trusted rows, under a Gaussian stand-in for the prior. A move
    is valid under any fixed force, so a robust risk needs no gradient of its own.
    """

    def kick(z: Array, proposal: Gaussian) -> Array:
        theta = proposal.color(z)
        return z - proposal.pull(tiles.logistic_gradient(theta, weights) + site.gradient(theta))

    return Force(kick)


def subspace_force(design: Design, weights: Array, site: Gaussian, guess: LowRankGaussian) -> Force:
    """Return the force along the few directions that the rows inform, at no cost in the others."""
    y, n_outputs = design.rows.y, design.scaling.n_outputs
    directions = guess.spread(guess.basis.T)
    columns = directions.reshape(len(directions), n_outputs, -1).T.reshape(design.width, -1)
    slopes = design.dot(columns, slice(None)).reshape(len(y) * n_outputs, -1)
    offsets = design.scores(guess.mean).reshape(-1, 1)
    prior_slope = site.gradient(guess.mean) @ directions.T
    prior_curvature = site.gradient(site.mean + directions) @ directions.T
    labels = (y[:, None] == np.arange(design.rows.n_classes))[:, -n_outputs:, None]

    def kick(along: Array, proposal: Gaussian) -> Array:
        scores = (offsets + slopes @ along.T).reshape(len(y), n_outputs, -1)
        chances = expit(scores) if n_outputs == 1 else soft_max(scores)[1]
        pulls = ((chances - labels) * weights[:, None, None]).reshape(len(slopes), -1)
        return along - pulls.T @ slopes - prior_slope - along @ prior_curvature

    return Force(kick, guess.basis)

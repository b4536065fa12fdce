"""Losses of a batch of draws on a cache-sized run of rows, and the gradients that steer moves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg
from scipy.special import expit

from skpacbayes._core.gaussian import DenseGaussian, Gaussian, LowRankGaussian
from skpacbayes._core.model import Force
from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._models.linear.design import FLOAT32_REACH, Design, make_design
from skpacbayes._models.linear.scaling import TILE, Scaling
from skpacbayes._quantities.margins import margins, soft_max
from skpacbayes._threads import slices, thread_map
from skpacbayes._types import Array, Matrix

_DRAWS = 128  # in a tile
_PIECE = 2**14  # rows in one piece of work for a thread
_TERMS = 32  # in a float32 sum
_MOST_ODDS = 1e20  # in a gradient, so that sums of them are finite
_FACTORS = 32  # rows times classes that share one logarithm; their losses must add up to under 88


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
        self.is_logistic = loss.traits.formula == "log_loss" and np.ptp(self.weights) == 0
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
        yield from ((part, self._product(operand, part)) for part in self._parts(operand, run))

    def _parts(self, operand: Array, run: slice) -> list[slice]:
        step = max(self.design.least_tile, TILE // operand.shape[1] // _TERMS * _TERMS, 64)
        return slices(run.stop - run.start, step, run.start)

    def _product(self, operand: Array, part: slice | Array) -> Array:
        product = self.design.dot(operand, part)
        return product.reshape(len(product), self.rows.n_outputs, -1)

    def _arguments(self, product: Array, part: slice | Array) -> Array:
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

    def _rivals(self, product: Array, part: slice | Array) -> Array:
        """Overwrite a product with each other class's odds against the label."""
        if self.rows.n_classes == 2:
            np.negative(product, out=product)
        else:
            own = np.arange(len(product)), self.rows.y[part]
            product -= product[own][:, None]
            product[own] = -np.inf
        with np.errstate(over="ignore"):
            return np.exp(product, out=product)

    def _log_loss(self, operand: Array, part: slice | Array) -> Array:
        """Sum the log loss down the rows, by few logarithms unless their factors overflow."""
        odds = self._rivals(self._product(operand, part), part)
        size = max(_FACTORS // self.rows.n_classes, 1)
        n_whole, n_draws = len(odds) // size * size, odds.shape[2]
        with np.errstate(over="ignore"):
            factors = odds[:, 0] if odds.shape[1] == 1 else np.einsum("ijk->ik", odds)
            factors += 1
            products = factors[:n_whole].reshape(size, -1).prod(axis=0).reshape(-1, n_draws)
            rest = factors[n_whole:].prod(axis=0)
        total = np.log(products).sum(axis=0, dtype=float) + np.log(rest)
        if np.isfinite(total).all():
            return total
        losses = self.loss(self._arguments(self._product(operand, part), part))
        return np.where(np.isfinite(total), total, _summed(losses))

    def cell_means(self, theta: Array, run: Stratum, cells: Matrix) -> Array:
        """Return `cells` times the losses of a `run` of rows, (n_cells, n_draws).

        A cell of about a tile's size is summed on its own, which needs few logarithms.
        """
        n_values = cells.nnz / cells.shape[0] * self.rows.n_outputs * len(theta)  # in a cell
        if not (self.is_logistic and cells.dtype == float and TILE / 8 < n_values < 4 * TILE):
            return cells @ self.losses(theta, run, "C")
        operand = self._operand(theta, run.label)
        members = np.split(run.part.start + cells.indices, cells.indptr[1:-1])
        return np.array([self._log_loss(operand, each) / len(each) for each in members])

    def mean(self, theta: Array) -> Array:
        """Return the weighted mean loss of each draw."""
        weights = self.weights.astype(self.dtype)[:, None]

        def add_up(piece: tuple[slice, int, slice]) -> Array:
            draws, label, run = piece
            if self.is_logistic:
                operand = self._operand(theta[draws], label)
                sums = [self._log_loss(operand, part) for part in self._parts(operand, run)]
                return self.weights[0] * np.sum(sums, axis=0)
            total = np.zeros(len(theta[draws]))
            for part, product in self._products(theta[draws], label, run):
                total += _summed(self.loss.at(part)(self._arguments(product, part)) * weights[part])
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
                wrong = self._rivals(product, part)
                if not wrong.max() < _MOST_ODDS:
                    wrong.clip(0, _MOST_ODDS, out=wrong)
                if self.rows.n_classes == 2:
                    wrong *= weights[part] / (-1 - wrong)
                else:
                    odds = np.einsum("ijk->ik", wrong)
                    wrong[np.arange(len(wrong)), self.rows.y[part]] = -odds
                    wrong *= weights[part] / (1 + odds[:, None])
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


def full_force(tiles: LossTiles, weights: Array, site: Gaussian) -> Force:
    """Return the force in every direction. `weights` are those of the tiles' rows, times γ.

    It is that of the log loss on the trusted rows, under a Gaussian stand-in for the prior. A move
    is valid under any fixed force, so a robust risk needs no gradient of its own.
    """

    def kick(z: Array, proposal: Gaussian) -> Array:
        assert isinstance(proposal, DenseGaussian)
        root: Array = np.asfortranarray(proposal.root, tiles.dtype)
        times = partial(linalg.get_blas_funcs("trmm", [root]), 1.0, root, lower=1)
        theta = proposal.mean + times(z.T, trans_a=1).T
        return z - times((tiles.logistic_gradient(theta, weights) + site.gradient(theta)).T).T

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

"""One prior scale for each block of columns, chosen by the evidence.

The scales go into the `Scaling`: a column is divided by less where its coefficient may be larger.
One common prior in those coordinates is then the prior by blocks, and no other code knows of
blocks.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import linalg

from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._families.noise import guarded_scale
from skpacbayes._models.linear.conditioning import from_precision
from skpacbayes._models.linear.design import Design, make_design
from skpacbayes._models.linear.scaling import Scaling
from skpacbayes._types import Array

NUMBERS = 0  # the one block whose columns come in units of their own
RULES = -1  # the one block whose columns were fitted to the anchor rows' responses
_SAMPLE, _SAMPLE_CELLS = 4096, 2**23  # rows, or rows times columns, that are enough for the scales
_MOST_STEPS = 12
_SETTLED = 0.1  # nats, roughly, that a further step would gain
# What a block adds to the variance of the scores at first. The table's own columns may need a huge
# one, to cancel each other, and the updates find that mode only from above, with little noise. A
# classifier's steps need more restraint.
_ADDED_VARIANCE, _OWN_VARIANCE, _OWN_IN_NATS, _FIRST_NOISE = 0.3, 1e3, 30.0, 1e-3
_MOST_VARIANCE = 1e4  # separable classes would ask for ever more
_INTERCEPT_VARIANCE = 100.0
# On the anchor rows, each variance is drawn toward a tenth of the noise's by a made-up fraction of
# a parameter. The evidence of a few rows would often take it to 0.
_FIRST_COUNT, _FIRST_SHARE = 0.1, 0.1
# There the rules fit too well, and would take the variance of all the dictionary's other blocks.
# So those blocks share one, of which the rules get this much.
_RULES_SHARE = 0.3
# On all rows, a variance is drawn toward the anchor's by this share of its block's columns, since a
# certificate pays for the gap between the two in each of them. On real tables this halved KL at no
# cost in accuracy. The share is reached only from so many rows: few give a poor guide.
_GUIDED_SHARE, _GUIDED_ROWS = 0.25, 1000
_MOST_OWN_COUNT, _MOST_COUNT = 4.0, 30.0  # for a block of the table's, and of the dictionary's
_LONGEST_STEP = 3.0  # in log odds or log means, beyond which a linearisation says little
_FOLDS = 8


@dataclass(frozen=True)
class Layout:
    """Each column's block, and whether it was appended. A plain matrix has the empty layout.

    The dictionary's blocks are negative. `guide` holds the variance that the anchor rows gave
    each block, for the fits that go on to all rows.
    """

    blocks: Array = field(default_factory=lambda: np.empty(0, dtype=int))
    is_appended: Array = field(default_factory=lambda: np.empty(0, dtype=bool))
    guide: Mapping[int, float] = field(default_factory=dict)

    @property
    def is_own(self) -> Array:
        return self.blocks >= 0

    @property
    def has_dictionary(self) -> bool:
        return not self.is_own.all()

    def before_appending(self) -> "Layout":
        """Return the layout as the anchor rows alone made it."""
        known = ~self.is_appended
        return Layout(self.blocks[known], self.is_appended[known])


class BlockFit:
    """Ridge on the working responses, alternated with MacKay's (1992) updates of the variances.

    Several classes are each fitted against the rest, under the same variances.
    """

    def __init__(self, rows: Rows, scaling: Scaling, layout: Layout) -> None:
        self._standard, self._guide = scaling, layout.guide
        self._codes, self._blocks = np.unique(layout.blocks, return_inverse=True)
        # Within a block the prior is the same in the columns' own units, so that a rare level or a
        # narrow rule is shrunk more than a common one. Together the columns have variance 1.
        spreads = np.where(layout.blocks == NUMBERS, 1.0, scaling.x_scale) * ~scaling.constant
        totals = np.sqrt(np.bincount(self._blocks, np.square(spreads)))[self._blocks]
        self._shares = np.where(scaling.constant, 1.0, spreads / np.where(totals, totals, 1.0))
        self._picked = rows.sample(max(_SAMPLE, _SAMPLE_CELLS // scaling.width))
        self._design = self._design_of(rows.take(self._picked))
        self._bases = self._row_spaces(self._design.dense())
        self._Z = self._reduced(self._design.dense())
        sizes = [len(basis) if basis.ndim == 1 else basis.shape[1] for basis in self._bases]
        self._owners = np.repeat(np.arange(len(sizes)), sizes)
        own = _OWN_VARIANCE if rows.family.has_dispersion else _OWN_IN_NATS
        self._variances = np.where(self._codes < 0, _ADDED_VARIANCE, own)
        self._noise, self._extras = 1.0, np.zeros(len(scaling.extras))
        self._search()

    def variances(self) -> dict[int, float]:
        """Return what each block adds to the variance of the standardised scores."""
        return dict(zip(self._codes.tolist(), self._variances.tolist(), strict=True))

    def scaling(self) -> Scaling:
        """Return the coordinates in which a prior of scale 1 is the one that was found."""
        standard, scales = self._standard, self._shares * np.sqrt(self._variances)[self._blocks]
        return replace(standard, x_scale=standard.x_scale / np.where(standard.constant, 1, scales))

    def held_out_scores(self, rows: Rows, fitted: Array) -> Array:
        """Score all `rows`, each by a fit without its own response, (n_rows, n_outputs).

        `fitted` marks those that this fit was given.
        """
        folds = np.random.default_rng(0).permutation(len(rows)) % _FOLDS
        own = folds[fitted][self._picked]
        theta = np.empty((self._Z.shape[1], _FOLDS, rows.n_outputs))
        for k, (z, weights) in enumerate(zip(self._responses.T, self._weights.T, strict=True)):
            gram, cross = _moments(self._Z, z, weights)
            for fold in range(_FOLDS):
                part = _moments(self._Z[own == fold], z[own == fold], weights[own == fold])
                factor = self._factor(gram - part[0])
                theta[:, fold, k] = linalg.cho_solve((factor, True), cross - part[1]) / self._noise
        design = self._design_of(rows)
        return np.vstack(
            [
                np.tensordot(self._reduced(design.dense(part)), theta, 1)[
                    np.arange(len(folds[part])), folds[part]
                ]
                for part in design.parts()
            ]
        )

    def _search(self) -> None:
        rows, n_blocks = self._design.rows, len(self._variances)
        # Weights count as repeats, but small ones do not take degrees of freedom away.
        repeats = rows.weights[:, None] / min(rows.weights.mean(), 1.0)
        scores = np.zeros((len(rows), rows.n_outputs))
        self._weights, grams, spread = np.zeros_like(scores), [], 1.0
        for step in range(_MOST_STEPS):
            z, weights = self._design.linearised(self._with_extras(scores, spread))
            weights, typical = weights * repeats, np.mean(weights * repeats)
            is_straight = np.array_equal(weights, self._weights) and np.allclose(z, self._responses)
            if not is_straight:
                grams = [_moments(self._Z, *pair) for pair in zip(z.T, weights.T, strict=True)]
            self._responses: Array = z
            self._weights = weights
            if not step and rows.family.has_dispersion:
                self._noise = _FIRST_NOISE * max(np.sum(weights * z**2) / repeats.sum(), 1e-9)
            theta, freedom = self._solve(grams)
            fitted, spread = self._Z @ theta, np.sqrt(freedom.sum().clip(0) / weights.sum())
            scores += (fitted - scores).clip(-_LONGEST_STEP, _LONGEST_STEP)
            if rows.family.has_dispersion:
                dof = max(repeats.sum() - freedom.sum(), 0.0)
                unit = typical / repeats.mean()
                squares = float(np.sum(weights * np.square(z - fitted))) / unit
                self._noise = unit * guarded_scale(squares, dof) ** 2
            squares, counts = (
                np.bincount(self._owners, each[: len(self._owners)], n_blocks)
                for each in (np.square(theta).sum(axis=1), freedom.clip(0))
            )
            earlier = self._variances
            self._variances = self._updated(squares, counts, self._noise / typical)
            if step > 2 and counts @ np.square(np.log(self._variances / earlier)) < 4 * _SETTLED:
                break

    def _with_extras(self, scores: Array, spread: float) -> Array:
        """Step the family's extra parameters toward their best at `scores`, and append them.

        `spread` is the typical uncertainty of a score.
        """
        design, family = self._design, self._design.rows.family

        def whole() -> Array:
            return np.hstack([scores, np.tile(self._extras, (len(scores), 1))])

        if self._extras.size:
            loss, own = design.bound(WorkingLoss(family.first_loss)), slice(family.n_outputs, None)
            tile = whole()[..., None], design.targets, np.full(len(scores), spread)
            _, slopes, hessians = family.derivatives(loss, *tile)
            sizes, axes = np.linalg.eigh(
                np.tensordot(design.rows.weights, hessians[:, own, own], 1)
            )
            step = axes @ (design.rows.weights @ slopes[:, own] @ axes / np.abs(sizes).clip(1e-9))
            self._extras -= step.clip(-1, 1)
        return whole()

    def _updated(self, squares: Array, counts: Array, noise: float) -> Array:
        """Return each block's sum of squares over its effective count, each with a made-up part."""
        is_added, shares = self._codes < 0, np.ones(len(counts))
        if self._guide:
            most = np.where(is_added, _MOST_COUNT, _MOST_OWN_COUNT)
            trust = min(len(self._Z) / _GUIDED_ROWS, 1.0) ** 2
            made_up = trust * np.minimum(_GUIDED_SHARE * np.bincount(self._owners), most)
            made_up += _FIRST_COUNT
        else:
            squares = np.where(is_added, squares[is_added].sum(), squares)
            counts = np.where(is_added, counts[is_added].sum(), counts)
            made_up, shares[self._codes == RULES] = np.full(len(counts), _FIRST_COUNT), _RULES_SHARE
        centers = np.array([self._guide.get(code, _FIRST_SHARE * noise) for code in self._codes])
        variances = shares * (squares + made_up * centers) / (counts + made_up)
        return variances.clip(max=_MOST_VARIANCE)

    def _solve(self, grams: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        """Return the means, (width, n_outputs), and how far the data settle each row of them."""
        means, freedom = [], np.zeros(self._Z.shape[1])
        for gram, cross in grams:
            root = linalg.lapack.dtrtri(self._factor(gram), lower=1)[0]
            means.append(root.T @ (root @ cross) / self._noise)
            freedom += 1 - np.einsum("ij,ij->j", root, root) / self._prior_variances()
        return np.column_stack(means), freedom

    def _prior_variances(self) -> Array:
        intercept = [_INTERCEPT_VARIANCE] * self._standard.fit_intercept
        return np.append(self._variances[self._owners], intercept)

    def _factor(self, gram: Array) -> Array:
        precision = gram / self._noise
        precision.flat[:: len(gram) + 1] += 1 / self._prior_variances()
        return from_precision(np.zeros(len(gram)), precision).factor

    def _design_of(self, rows: Rows) -> Design:
        scales = self._standard.x_scale / self._shares
        return make_design(rows, replace(self._standard, x_scale=scales))

    def _row_spaces(self, Z: Array) -> list[Array]:
        """Return each block's columns or, if they outnumber the rows, a basis of the rows' span."""
        members = [np.flatnonzero(self._blocks == block) for block in np.unique(self._blocks)]
        return [
            columns if len(columns) <= len(Z) else linalg.qr(Z[:, columns].T, mode="economic")[0]
            for columns in members
        ]

    def _reduced(self, Z: Array) -> Array:
        width = len(self._blocks)
        blocks = [
            Z[:, basis] if basis.ndim == 1 else Z[:, np.flatnonzero(self._blocks == block)] @ basis
            for block, basis in enumerate(self._bases)
        ]
        return np.hstack([*blocks, Z[:, width:]])


def scale_blocks(rows: Rows, scaling: Scaling, layout: Layout) -> Scaling:
    """Return `scaling` with the blocks' scales worked in, if there is a dictionary."""
    return BlockFit(rows, scaling, layout).scaling() if layout.has_dictionary else scaling


def _moments(Z: Array, responses: Array, weights: Array) -> tuple[Array, Array]:
    weighted = Z * np.sqrt(weights)[:, None]
    return weighted.T @ weighted, (weights * responses) @ Z

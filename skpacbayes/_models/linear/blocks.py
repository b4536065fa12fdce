"""One prior scale for each block of columns, chosen by the evidence.

A block is a table's numbers, a category's levels, a part of a dictionary or, under a sparse prior,
a single column.

The scales go into the `Scaling`: a column is divided by less where its coefficient may be larger.
One common prior in those coordinates is then the prior by blocks, and no other code knows of
blocks.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._families.noise import guarded_scale
from skpacbayes._models.linear.conditioning import curvature_of, from_precision
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.scaling import Scaling
from skpacbayes._types import Array

NUMBERS = 0  # the one block whose columns come in units of their own; levels' are positive
RULES = -1  # the one block whose columns were fitted to the anchor rows' responses
_SAMPLE, _SAMPLE_CELLS = 4096, 2**23  # rows, or entries of X, that are enough for the scales
_LEAST_STEPS, _MOST_STEPS = 3, 12
_SPARSE_STEPS = 30  # at most, which follow those of one ridge
_SETTLED, _SPARSE_SETTLED = 0.1, 0.005  # nats, roughly, that a further step would gain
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
# The prior of a category's sd is worth so many parameters. It fades beyond a few levels, which are
# often a designed factor; many are a sample from a population of their own.
_COMMON_COUNT, _FEW_LEVELS = 8.0, 6
_MOST_LIFT = 0.8  # of the effective count, or precise data could never show that an sd is small
_LONGEST_STEP = 3.0  # in log odds or log means, beyond which a linearisation says little
# A common factor on the blocks' scales. Most tables need under 3. Hundreds of columns can separate
# a rare class, and the evidence then seems to have a far mode.
_MOST_FACTOR = 5.0
# Variances of a sparse prior, in units of that of an estimate: those that the spike may have, and
# those over which the slab is spread.
_SPIKES, _SLAB = 4.0 ** np.arange(-4, 1), 2.0 ** np.arange(2, 50)
_N_SHARES = 12  # that are tried, of columns that matter


@dataclass(frozen=True)
class Layout:
    """Each column's block, and whether it was appended or is a reference level.

    A plain matrix has the empty layout. The dictionary's blocks are negative. `guide` holds the
    variance that the anchor rows gave each block, for the fits that go on to all rows.
    """

    blocks: Array = field(default_factory=lambda: np.empty(0, dtype=int))
    is_appended: Array = field(default_factory=lambda: np.empty(0, dtype=bool))
    is_reference: Array = field(default_factory=lambda: np.empty(0, dtype=bool))
    guide: Mapping[int, float] = field(default_factory=dict)
    is_sparse: bool = False

    @property
    def is_own(self) -> Array:
        return self.blocks >= 0

    @property
    def has_dictionary(self) -> bool:
        return not self.is_own.all()

    @property
    def has_scales(self) -> bool:
        return self.is_sparse or bool(np.any(self.blocks != NUMBERS))

    @property
    def most_factor(self) -> float:
        """The largest common prior scale. The evidence would reward a selection a second time."""
        return 1.0 if self.is_sparse else _MOST_FACTOR if self.has_scales else math.inf

    @property
    def references(self) -> Array:
        """For each column, that of its block's reference level, or -1."""
        references = np.full(len(self.blocks), -1)
        for j in np.flatnonzero(self.is_reference):
            references[self.blocks == self.blocks[j]] = j
        return references

    def keys(self, n_columns: int) -> Array:
        """Return a code for each column's scale. Under a sparse prior, each number has its own."""
        blocks = self.blocks if self.blocks.size else np.full(n_columns, NUMBERS)
        is_alone = (blocks == NUMBERS) & self.is_sparse
        return np.where(is_alone, blocks.max(initial=0) + 1 + np.arange(n_columns), blocks)

    def before_appending(self) -> "Layout":
        """Return the layout as the anchor rows alone made it."""
        known = ~self.is_appended
        masks = self.is_appended[known], self.is_reference[known]
        return Layout(self.blocks[known], *masks, {}, self.is_sparse)


class BlockFit:
    """Ridge on the working responses, alternated with updates of the blocks' variances.

    Several classes are each fitted against the rest, under the same variances.
    """

    def __init__(self, rows: Rows, scaling: Scaling, layout: Layout) -> None:
        self._standard, self._layout = scaling, layout
        blocks = layout.blocks if layout.blocks.size else np.full(rows.n_columns, NUMBERS)
        # Within a block the prior is the same in the columns' own units, so that a rare level or a
        # narrow rule is shrunk more than a common one. Together the columns have variance 1.
        units = np.where(blocks == NUMBERS, 1.0, scaling.x_scale)
        keys = layout.keys(len(blocks))
        _, firsts, self._blocks = np.unique(keys, return_index=True, return_inverse=True)
        self._codes = blocks[firsts]
        totals = np.sqrt(np.bincount(self._blocks, np.square(units) * ~scaling.constant))
        self._shares = units / np.where(totals, totals, 1.0)[self._blocks]
        # The indicators of all the levels add up to the intercept's column.
        sizes = np.bincount(self._blocks, ~scaling.constant)
        self._ranks = (sizes - np.isin(self._codes, layout.blocks[layout.is_reference])).clip(1)
        n_entries = rows.X.size // rows.X.shape[0] + 1  # of a row; a sparse one has few
        some = rows.take(rows.sample(max(_SAMPLE, _SAMPLE_CELLS // n_entries)))
        self._design = make_design(some, replace(scaling, x_scale=scaling.x_scale / self._shares))
        own = _OWN_VARIANCE if rows.family.has_dispersion else _OWN_IN_NATS
        self._variances = np.where(self._codes < 0, _ADDED_VARIANCE, own)
        self._relevance = np.full(len(self._codes), np.nan)
        self._noise, self._extras = 1.0, np.zeros(len(scaling.extras))
        self._search()

    def variances(self) -> dict[int, float]:
        """Return what each block adds to the variance of the standardised scores."""
        return dict(zip(self._codes.tolist(), self._variances.tolist(), strict=True))

    def scaling(self) -> Scaling:
        """Return the coordinates in which a prior of scale 1 is the one that was found."""
        standard, layout = self._standard, self._layout
        scales = self._shares * np.sqrt(self._variances)[self._blocks]
        scales[standard.constant & (self._codes[self._blocks] <= NUMBERS)] = 1.0
        return replace(
            standard,
            x_scale=standard.x_scale / scales,
            references=layout.references,
            relevance=self._relevance[self._blocks] if layout.is_sparse else None,
        )

    def _search(self) -> None:
        design, rows, is_sparse = self._design, self._design.rows, self._layout.is_sparse
        # Weights count as repeats, but small ones do not take degrees of freedom away.
        repeats = rows.weights[:, None] / min(rows.weights.mean(), 1.0)
        scores = np.zeros((len(rows), rows.n_outputs))
        weights, curvatures, spread = np.zeros_like(scores), [], 1.0
        for step in range(_LEAST_STEPS + _SPARSE_STEPS if is_sparse else _MOST_STEPS):
            z, information = design.linearised(self._with_extras(scores, spread))
            if not np.array_equal(information * repeats, weights):
                weights = information * repeats
                curvatures = [curvature_of(design, each) for each in weights.T]
            if not step and rows.family.has_dispersion:
                self._noise = _FIRST_NOISE * max(np.sum(weights * z**2) / repeats.sum(), 1e-9)
            solved = [self._solve(*each) for each in zip(curvatures, z.T, weights.T, strict=True)]
            theta, freedom = np.transpose(solved, (1, 2, 0))
            fitted = np.vstack([design.dot(theta, part) for part in design.parts()])
            scores += (fitted - scores).clip(-_LONGEST_STEP, _LONGEST_STEP)
            squares, counts = (
                np.bincount(self._blocks, each.sum(axis=1)[: len(self._blocks)])
                for each in (np.square(theta), freedom)
            )
            earlier, n_fitted, typical = self._variances, freedom.sum(), weights.mean()
            self._variances = self._updated(squares, counts, self._noise / typical)
            if is_sparse and step >= _LEAST_STEPS:
                unit = self._noise / typical / repeats.sum()
                n_fitted += self._select(earlier, squares, counts, unit)
            spread = np.sqrt(n_fitted / weights.sum())
            if rows.family.has_dispersion:
                unit = typical / repeats.mean()
                residual = float(np.sum(weights * np.square(z - fitted))) / unit
                self._noise = unit * guarded_scale(residual, max(repeats.sum() - n_fitted, 0)) ** 2
            gain = counts @ np.square(np.log(self._variances / earlier)) / 4
            if step >= _LEAST_STEPS * (1 + is_sparse) and gain < (
                _SPARSE_SETTLED if is_sparse else _SETTLED
            ):
                break

    def _solve(self, curvature: Array, z: Array, weights: Array) -> tuple[Array, Array]:
        """Return the means of one output, and how far the data settle each of them."""
        intercept = [_INTERCEPT_VARIANCE] * self._standard.fit_intercept
        ratios = np.append(self._variances[self._blocks], intercept) / self._noise
        if self._design.is_wide:  # the rows' kernel is the smaller matrix
            kernel = (curvature * ratios) @ curvature.T + np.eye(len(z))
            root = from_precision(z, kernel).root
            white = root @ curvature
            means = ratios * (root @ (np.sqrt(weights) * z) @ white)
            return means, ratios * np.einsum("ij,ij->j", white, white)
        fit = from_precision(ratios, curvature + np.diag(1 / ratios))
        cross = self._design.tdot((weights * z)[:, None], slice(None))[:, 0]
        return fit.solve(cross), (1 - fit.variances / ratios).clip(0)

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
        """Return each block's sum of squares over its effective count (MacKay 1992).

        Each has a made-up part. Beside categories, the table's own blocks are also drawn toward one
        common variance, by a Laplace prior on its logarithm.
        """
        is_added, is_number, guide = self._codes < 0, self._codes == NUMBERS, self._layout.guide
        fading = np.where(self._codes > NUMBERS, np.minimum(_FEW_LEVELS / self._ranks, 1.0), 1.0)
        shares, made_up = np.ones(len(counts)), _FIRST_COUNT * fading
        sizes = np.where(is_number, self._ranks, np.sqrt(self._ranks))
        total, count = np.sum((squares / sizes)[~is_added]), counts[~is_added].sum()
        # As in ridge, a common variance below 1 is charged one parameter.
        common = sizes * np.clip(1.0, total / max(count, 1e-9), total / max(count - 1, 1e-9))

        def summed(over: Array) -> list[Array]:
            return [np.where(over, each[over].sum(), each) for each in (squares, counts)]

        squares, counts = summed(is_number)  # which are many blocks under a sparse prior
        if guide:
            most = np.where(is_added, _MOST_COUNT, _MOST_OWN_COUNT)
            trust = min(len(self._design) / _GUIDED_ROWS, 1.0) ** 2
            made_up += trust * np.minimum(_GUIDED_SHARE * np.bincount(self._blocks), most)
        else:
            squares, counts = summed(is_added)
            shares[self._codes == RULES] = _RULES_SHARE
        centers = np.array([guide.get(code, _FIRST_SHARE * noise) for code in self._codes])
        squares, counts = shares * (squares + made_up * centers), counts + made_up
        pull = _COMMON_COUNT * fading * ~is_added * np.any(self._codes > NUMBERS)
        lift = np.minimum(pull, _MOST_LIFT * counts)
        variances = np.clip(common, squares / (counts + pull), squares / (counts - lift))
        return variances.clip(1e-30, _MOST_VARIANCE)

    def _select(self, earlier: Array, squares: Array, counts: Array, unit: float) -> float:
        """Move each own block's variance toward one that shrinks as a spike and a slab would.

        Each is judged given the others' present scales, as in Tipping and Faul's (2003) coordinate
        ascent. `unit` is the variance of one estimate. Return the degrees of freedom that the
        choice takes.
        """
        own = self._codes >= 0
        ranks = self._ranks[own].clip(max=len(self._design)) * self._standard.n_outputs
        settled = (counts[own] / ranks).clip(1e-12, 1 - 1e-12)
        # The block's precision and its chi-square, given the others and without its own prior.
        precisions = settled / (1 - settled) / earlier[own]
        chi = squares[own] / (earlier[own] * settled * (1 - settled))
        variances = unit * np.append(_SPIKES, _SLAB)
        gains = np.outer(precisions, variances)
        shrinks = gains / (1 + gains)
        likelihoods = softmax(0.5 * (chi[:, None] * shrinks - ranks[:, None] * np.log1p(gains)), 1)
        posterior = softmax(np.log(likelihoods * _masses(likelihoods, unit) + 1e-300), 1)
        shrink, kept = np.sum(posterior * shrinks, 1), np.sum(posterior / (1 + gains), 1)
        target = (shrink / kept / precisions).clip(max=_MOST_VARIANCE)
        self._variances[own] = np.sqrt(earlier[own] * target)  # half way, since all move at once
        self._relevance[own] = posterior[:, len(_SPIKES) :].sum(axis=1)
        return float(chi @ (np.sum(posterior * shrinks**2, 1) - shrink**2))


def _masses(likelihoods: Array, unit: float) -> Array:
    """Return the prior masses of the variances, given all the blocks' likelihoods of them.

    The spike's variance and the share of blocks that matter are averaged over their posterior. The
    slab is flat in the logarithm, up to the variance of y.
    """
    slab = 1 / (1 + unit * _SLAB)
    slab /= slab.sum()
    narrow, wide = np.split(likelihoods, [len(_SPIKES)], axis=1)
    odds = np.geomspace(0.5 / len(wide), 4, _N_SHARES)
    shares = odds / (1 + odds)
    mixed = narrow[..., None] * (1 - shares) + (wide @ slab)[:, None, None] * shares
    chances = softmax(np.log(mixed + 1e-300).sum(axis=0))
    return np.append(chances @ (1 - shares), np.sum(chances @ shares) * slab)


def scale_blocks(rows: Rows, scaling: Scaling, layout: Layout) -> Scaling:
    """Return `scaling` with the blocks' scales worked in, if they have any."""
    return BlockFit(rows, scaling, layout).scaling() if layout.has_scales else scaling

"""Risk estimators: ways to sum up a model's losses on the training rows in one number.

The usual way is the mean, which one bad row can ruin. The others are robust: they limit what a few
rows can do. Their "auto" settings rely on the *robust start*, a first fit that divides the rows
into *suspects*, which the other rows cannot explain, and *trusted* rows.

A new one subclasses `Risk` and defines ``__call__``. Classifiers apply a risk to each class on its
own and weight the results by the classes' shares, so that no class is discarded as outliers.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize.elementwise import find_root
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_array

from skpacbayes._blocks import Blocks, make_blocks, make_packed_blocks, packed_order, shuffled_order
from skpacbayes._checks import check_choice, check_count, check_number
from skpacbayes._migrations import migrate_plugin
from skpacbayes._storage import stored
from skpacbayes._threads import slices
from skpacbayes._traits import Traits, traits
from skpacbayes._types import Array

__all__ = ["Catoni", "EmpiricalMean", "MedianOfMeans", "Risk", "SoftTruncation", "TrimmedMean"]

_AUTO = ("auto",)
# Outside a fit nothing says which rows are bad, so "auto" prepares for this share.
_UNTUNED_CONTAMINATION = 0.2
# The share of blocks left clean. The median needs a half; this much also gives K > 2 × outliers.
_CLEAN_BLOCKS = 0.62
# One median roughens the log posterior by nats that grow as the fourth root of the rows, whatever
# the blocks. This many partitions for each √row bring that down to one or two nats.
_SMOOTH = 2.0
_ALL_BLOCKS = (2**13, 2**17)  # the range of the budget for blocks in all partitions
_LEAST_PARTITIONS = 8
# Packed blocks need only withstand the few rows that the start missed, and so stay cheap at any
# size. With several partitions for each block, chance in the partitions hardly moves the fit.
_MOST_PACKED_BLOCKS = 31
_PACKED_PARTITIONS = 256
_FEWER_BLOCKS = 3  # the factor between one "auto" candidate and the next
_MARGIN_FACTORS = (1.0, 0.25, 0.0)
_SCALE_FACTORS = (1.0, 4.0, 16.0)
_CACHED_LOSSES = 2**15


class Risk(BaseEstimator, ABC):
    """Base class for risk estimators, which sum up each model's losses in one number.

    A fit scores many candidate models at once. Each is called a draw, and has one row of `losses`.

    Examples
    --------
    >>> class Median(Risk):
    ...     def __call__(self, losses, weights=None):
    ...         return np.median(losses, axis=-1)
    >>> Median()(np.array([[1.0, 2.0, 90.0]]))
    array([2.])
    """

    _is_by_stratum = True  # or else it gets the rows of all classes together, in their own order

    @abstractmethod
    def __call__(self, losses: ArrayLike, weights: ArrayLike | None = None) -> Array:
        """Estimate the risk of each draw from that draw's losses alone, with no randomness.

        Parameters
        ----------
        losses : array-like of shape (n_draws, n_rows)
        weights : array-like of shape (n_rows,), default=None
            Non-negative row weights.

        Returns
        -------
        ndarray of shape (n_draws,)
        """

    def tune(self, losses: Array, outliers: Array) -> "Risk":
        """Return a risk whose "auto" settings suit the data; this one is not changed.

        Parameters
        ----------
        losses : ndarray of shape (n_rows,)
            The rows' losses under a first, robust fit. Very small ones are raised to the loss of
            half a typical residual or, for a classifier, of a row on the boundary.
        outliers : bool ndarray of shape (n_rows,)
            The rows that this first fit suspects of being bad.
        """
        return self

    def tolerance(self, n_rows: int) -> int:
        """Return how many outliers among `n_rows` this risk withstands; `fit` warns beyond it."""
        return n_rows

    def _candidates(self, losses: Array, outliers: Array) -> list["Risk"]:
        """Return the tuned risks among which a fit chooses, the most robust first."""
        return [self.tune(losses, outliers)]

    def _check(self, n_rows: int, *, is_weighted: bool) -> None:
        """Refuse rows that these settings cannot take."""

    def _attributes(self, tuned: list[Any]) -> dict[str, Any]:
        """Return the fitted attributes that an estimator shows, given each stratum's tuned risk."""
        return {}

    def _estimate(self, losses: Array, weights: Array | None = None) -> Array:
        """Return one finite risk for each row of `losses`. Equal weights are not passed on."""
        options = {"weights": weights} if weights is not None and np.ptp(weights) else {}
        estimates = np.asarray(self(losses, **options), dtype=float)
        if estimates.shape != losses.shape[:1]:
            raise ValueError(
                f"The risk {self!r} must map losses of shape (n_draws, n_rows) to shape "
                f"(n_draws,). For {losses.shape} it returned {estimates.shape}."
            )
        if not np.isfinite(estimates).all():
            raise ValueError(f"The risk {self!r} returned NaN or infinity.")
        return estimates

    @property
    def _is_automatic(self) -> bool:
        """Whether the user has left it to the fit how the outliers are withstood."""
        return False

    @property
    def _is_mean(self) -> bool:
        """Whether these settings make a built-in formula the plain mean."""
        return False


@stored("risk_function")
@dataclass(eq=False, repr=False)
class _RiskFunction(Risk):
    """A plain function of the user's, as a risk."""

    function: Callable[[ArrayLike], Array]
    _is_by_stratum = False

    def __call__(self, losses: ArrayLike, weights: ArrayLike | None = None) -> Array:
        return self.function(losses)

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", None) or repr(self.function)

    def _check(self, n_rows: int, *, is_weighted: bool) -> None:
        if is_weighted:
            raise ValueError(
                f"The risk function {self!r} cannot take sample_weight or class_weight. Subclass "
                "skpacbayes.risks.Risk, whose __call__ receives weights."
            )


class EmpiricalMean(Risk):
    """The weighted mean of the losses.

    Examples
    --------
    >>> EmpiricalMean()([[1.0, 2.0, 90.0]])
    array([31.])
    """

    _traits = Traits("mean", robust=False)

    def __call__(self, losses: ArrayLike, weights: ArrayLike | None = None) -> Array:
        losses, weights = _weighted_rows(losses, weights)
        return np.average(losses, axis=-1, weights=weights)

    def tolerance(self, n_rows: int) -> int:
        return 0

    @property
    def _is_mean(self) -> bool:
        return True


class MedianOfMeans(Risk):
    """Median of means: deal the rows into blocks, and take the median of the blocks' mean losses.

    A bad row spoils only its own block, and the median ignores the spoiled blocks as long as they
    are fewer than half. The result is averaged over several *partitions*, or ways to deal the rows.

    Parameters
    ----------
    n_blocks : int or "auto", default="auto"
        The number of blocks; prefer an odd one. More blocks withstand more bad rows, but cost
        accuracy on the good ones. In a fit, "auto" takes as many as it can without changing the
        fit of the good rows, up to √n (or 31 if they are packed). Random blocks are also made so
        short that 62% of them are expected to hold no bad row.
    contamination : float in [0, 0.5) or "auto", default="auto"
        The share of bad rows that ``n_blocks="auto"`` prepares for. "auto" is the share of rows
        that a first, robust fit suspects. It is 0.2 if you call this object outside a fit.
    n_partitions : int or "auto", default=8
        More partitions give a smoother posterior and a more accurate fit, and take longer. "auto",
        which the `MoM` estimators use, takes up to 256 packed or 2√n random ones, and at least 8.
    partition : {"auto", "packed", "random"}, default="auto"
        "packed" puts all the suspect rows into one block, so that the other blocks can be long.
        "random" deals out all rows alike, as in the textbook. "auto" packs inside a fit, unless
        `n_blocks` or `contamination` is a number.

    Examples
    --------
    >>> MedianOfMeans(n_blocks=3)([[1.0, 1.0, 1.0, 1.0, 1.0, 90.0]])
    array([1.])
    """

    _traits = Traits("median_of_means")
    _suspects: Array | None = None  # the mask of the rows that a tuned risk packs

    def __init__(
        self,
        n_blocks: int | str = "auto",
        contamination: float | str = "auto",
        n_partitions: int | str = 8,
        *,
        partition: str = "auto",
    ) -> None:
        self.n_blocks = n_blocks
        self.contamination = contamination
        self.n_partitions = n_partitions
        self.partition = partition

    def __call__(self, losses: ArrayLike, weights: ArrayLike | None = None) -> Array:
        losses, positive = _weighted_rows(losses, weights)
        n_rows, suspects = losses.shape[-1], self._suspects
        if suspects is not None:
            is_kept = np.ones(n_rows, bool) if weights is None else np.greater(weights, 0)
            if len(is_kept) != len(suspects):
                raise ValueError(
                    f"These blocks were packed for {len(suspects)} rows; got {len(is_kept)}. "
                    "Use a clone of this risk for other rows."
                )
            suspects = suspects[is_kept]
        order = self._order(np.arange(n_rows), suspects)
        ordered = np.ones(n_rows) if positive is None else positive[order]
        blocks = self._blocks(ordered, suspects, float)
        columns = np.atleast_2d(losses).T
        risks = blocks.mean_of_medians(s.cells @ columns[order[s.part]] for s in blocks.stretches)
        return risks.reshape(losses.shape[:-1])

    def tune(self, losses: Array, outliers: Array) -> Risk:
        return self._tuned(outliers, self.partition == "packed")[0]

    def tolerance(self, n_rows: int) -> int:
        n_spoiled = (self._counts(n_rows)[0] - 1) // 2
        n_packed = 0 if self._suspects is None else int(self._suspects.sum())
        return n_spoiled + max(n_packed - 1, 0) if n_spoiled else 0

    def _candidates(self, losses: Array, outliers: Array) -> list[Risk]:
        return self._tuned(outliers, self.partition == "packed" or self._is_automatic)

    def _check(self, n_rows: int, *, is_weighted: bool) -> None:
        if self.n_blocks != "auto" and int(self.n_blocks) > n_rows:
            raise ValueError(f"n_blocks={self.n_blocks} is more than the {n_rows} rows given.")

    def _attributes(self, tuned: list[Any]) -> dict[str, Any]:
        shown: dict[str, Any] = {"n_blocks_": max(each.n_blocks for each in tuned)}
        if self.contamination != "auto":
            shown["contamination_"] = float(self.contamination)
        return shown

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrate_plugin(self, state))

    @property
    def _is_automatic(self) -> bool:
        return self.n_blocks == self.contamination == "auto" and self.partition != "random"

    @property
    def _is_mean(self) -> bool:
        return self.n_blocks == 1

    def _order(self, keys: Array, suspects: Array | None) -> Array:
        return shuffled_order(len(keys)) if suspects is None else packed_order(keys, suspects)

    def _blocks(self, weights: Array, suspects: Array | None, dtype: type) -> Blocks:
        """Partition the rows, whose `weights` are in the order of `_order`."""
        n_blocks, n_partitions = self._counts(len(weights))
        if n_blocks > len(weights):
            raise ValueError(f"n_blocks={n_blocks} is more than the {len(weights)} rows given.")
        if suspects is None:
            return make_blocks(weights, n_blocks, n_partitions, dtype)
        return make_packed_blocks(weights, int(suspects.sum()), n_blocks, n_partitions, dtype)

    def _tuned(self, outliers: Array, is_packed: bool) -> list[Risk]:
        n_rows, candidates = len(outliers), []
        n_packed = int(outliers.sum()) if is_packed else 0
        most = min(math.sqrt(n_rows - n_packed), _MOST_PACKED_BLOCKS if is_packed else math.inf)
        for count in self._block_counts(n_rows, float(outliers.mean()), n_packed, most):
            n_blocks = min(count, n_rows - max(n_packed - 1, 0))
            usual = _PACKED_PARTITIONS if is_packed else _SMOOTH * math.sqrt(n_rows)
            tuned = clone(self).set_params(
                n_blocks=n_blocks,
                n_partitions=self._count_partitions(n_rows, n_blocks, usual),
                partition="packed" if is_packed else "random",
            )
            if is_packed:
                tuned._suspects = outliers.copy()
            candidates.append(tuned)
        return candidates

    def _counts(self, n_rows: int) -> tuple[int, int]:
        n_blocks = self._block_counts(n_rows, _UNTUNED_CONTAMINATION, 0, math.sqrt(n_rows))[0]
        return n_blocks, self._count_partitions(n_rows, n_blocks, _SMOOTH * math.sqrt(n_rows))

    def _block_counts(self, n_rows: int, found: float, n_packed: int, most: float) -> list[int]:
        """Return odd counts from about `most` down to the fewest that outvote the bad rows."""
        check_count("n_partitions", self.n_partitions, words=_AUTO)
        check_choice("partition", self.partition, ("auto", "packed", "random"))
        share = check_number("contamination", self.contamination, 0, 0.5, ends="[)", words=_AUTO)
        if check_count("n_blocks", self.n_blocks, words=_AUTO) != "auto":
            return [int(self.n_blocks)]
        loose = max(min(found if share == "auto" else share, 0.5) - n_packed / n_rows, 0.0)
        needed = math.ceil(n_rows * math.log1p(-loose) / math.log(_CLEAN_BLOCKS) - 1e-9) | 1
        needed += 2 if n_packed else 0
        counts = [max(math.ceil(most) | 1, needed)]
        while counts[-1] > needed:
            counts.append(max(counts[-1] // _FEWER_BLOCKS | 1, needed))
        return [min(count, n_rows if n_rows % 2 else n_rows - 1) for count in counts]

    def _count_partitions(self, n_rows: int, n_blocks: int, usual: float) -> int:
        if self.n_partitions != "auto":
            return int(self.n_partitions)
        if n_blocks in (1, n_rows):  # every partition is the same
            return 1
        affordable = np.clip(_SMOOTH * n_rows, *_ALL_BLOCKS) / n_blocks
        return max(_LEAST_PARTITIONS, round(min(usual, affordable)))


class TrimmedMean(Risk):
    """The mean of the losses without the largest ones.

    Parameters
    ----------
    trim : float in [0, 1) or "auto", default="auto"
        The share of the rows (or of the weight) to leave out. "auto" is the share of rows that a
        first, robust fit suspects, and a little more if that does not change the fit of the good
        rows. It is 0.2 if you call this object outside a fit.

    Examples
    --------
    >>> TrimmedMean(trim=0.25)([[1.0, 2.0, 3.0, 90.0]])
    array([2.])
    """

    _traits = Traits("trimmed_mean")

    def __init__(self, trim: float | str = "auto") -> None:
        self.trim = trim

    def __call__(self, losses: ArrayLike, weights: ArrayLike | None = None) -> Array:
        losses, weights = _weighted_rows(losses, weights)
        n_rows = losses.shape[-1]
        n_kept = n_rows - self.tolerance(n_rows)
        if weights is None:
            kept = np.partition(losses, n_kept - 1, axis=-1)[..., :n_kept]
            return kept.sum(axis=-1, dtype=float) / n_kept
        order = np.argsort(losses, axis=-1)
        budget = weights.sum() * n_kept / n_rows
        mass = np.diff(np.minimum(np.cumsum(weights[order], axis=-1), budget), prepend=0.0)
        return np.sum(mass * np.take_along_axis(losses, order, axis=-1), axis=-1) / budget

    def tune(self, losses: Array, outliers: Array) -> Risk:
        return self._candidates(losses, outliers)[0]

    def _candidates(self, losses: Array, outliers: Array) -> list[Risk]:
        if self.trim != "auto":
            return [self]
        share = float(outliers.mean())
        # The margin covers outliers that the start missed, and never takes all the good rows.
        margin = (1 - share) * (0.005 + 0.1 * share)
        trims = [min(share + factor * margin, 1 - 1 / len(losses)) for factor in _MARGIN_FACTORS]
        return [clone(self).set_params(trim=t if t * len(losses) > 0.999 else 0.0) for t in trims]

    @property
    def _is_automatic(self) -> bool:
        return self.trim == "auto"

    @property
    def _is_mean(self) -> bool:
        return self.trim == 0

    def tolerance(self, n_rows: int) -> int:
        trim = check_number("trim", self.trim, 0, 1, ends="[)", words=_AUTO)
        share = _UNTUNED_CONTAMINATION if trim == "auto" else trim
        return min(math.floor(share * n_rows + 1e-9), n_rows - 1)


class _ScaledRisk(Risk):
    """A risk that damps the losses beyond a scale."""

    def __init__(self, scale: float | str = "auto") -> None:
        self.scale = scale

    def tune(self, losses: Array, outliers: Array) -> Risk:
        if self.scale != "auto":
            return self
        good = losses if outliers.all() else losses[~outliers]
        # The scale that balances bias against the pull of the outliers and of chance, the latter
        # counted as log(1/δ) ≈ 3 rows.
        scale = math.sqrt(np.mean(np.square(good)) / (2 * (outliers.mean() + 3 / len(losses))))
        return clone(self).set_params(scale=max(scale, float(np.quantile(good, 0.95))) or 1.0)

    def _candidates(self, losses: Array, outliers: Array) -> list[Risk]:
        if self.scale != "auto":
            return [self]
        scale = self.tune(losses, outliers).get_params()["scale"]
        scaled: list[Risk] = [clone(self).set_params(scale=f * scale) for f in _SCALE_FACTORS]
        return scaled if outliers.any() else [*scaled, EmpiricalMean()]

    @property
    def _is_automatic(self) -> bool:
        return self.scale == "auto"

    def _scale_for(self, losses: Array) -> float:
        if check_number("scale", self.scale, words=_AUTO) != "auto":
            return float(self.scale)
        typical = np.median(np.atleast_2d(losses), axis=0)
        tuned = self.tune(typical, typical > np.quantile(typical, 1 - _UNTUNED_CONTAMINATION))
        return tuned.get_params()["scale"]


class Catoni(_ScaledRisk):
    """Catoni's estimator: like a mean, but a very large loss pulls only by its logarithm.

    It is the root μ of Σ ψ((loss - μ) / scale) = 0, where ψ(x) = sign(x) log(1 + abs(x) + x²/2).

    Parameters
    ----------
    scale : float or "auto", default="auto"
        In the units of the loss; the estimate tends to the mean as it grows. "auto" sets it from
        the losses of the good rows and the share of outliers, and a fit raises it if it would
        change the fit of the good rows.

    Examples
    --------
    >>> Catoni(scale=1.0)([[1.0, 2.0, 3.0, 90.0]]).round(1)
    array([6.5])
    """

    _traits = Traits("catoni")

    def __call__(self, losses: ArrayLike, weights: ArrayLike | None = None) -> Array:
        losses, weights = _weighted_rows(losses, weights)
        scale = self._scale_for(losses)
        scaled = np.atleast_2d(losses).astype(float) / scale
        lowest = scaled.min(axis=-1)
        scaled -= lowest[:, None]

        # The unknown is log(1 + μ), in which the equation is nearly linear at any outlier size.
        def balance(log_root: Array, draws: Array) -> Array:
            roots, rows = np.expm1(log_root)[:, None], draws.astype(int)
            parts = slices(len(rows), _CACHED_LOSSES // scaled.shape[1])
            return np.concatenate([_catoni_psi(scaled[rows[p]] - roots[p]) @ shares for p in parts])

        shares = np.ones(scaled.shape[1]) if weights is None else weights
        top = np.log1p(2 * scaled.max(axis=-1)) + 1e-300
        root = find_root(
            balance, (0.0, top), args=(np.arange(len(top)),), tolerances={"xrtol": 1e-12}
        )
        return (scale * (lowest + np.expm1(root.x))).reshape(losses.shape[:-1])

    def tolerance(self, n_rows: int) -> int:
        """A rule of thumb: far losses still pull, and past a quarter of the rows they win."""
        return n_rows // 4


def _catoni_psi(gaps: Array) -> Array:
    size = np.abs(gaps).clip(max=1e150)
    size *= 1 + 0.5 * size
    return np.copysign(np.log1p(size, out=size), gaps, out=size)


class SoftTruncation(_ScaledRisk):
    """The mean of the losses, after each has been smoothly capped.

    A loss counts as ``scale * ψ(loss / scale)``, with ψ(x) = x - x³/6 up to √2 and flat beyond.

    Parameters
    ----------
    scale : float or "auto", default="auto"
        In the units of the loss; no row counts for more than 0.94 of it. "auto" sets it from the
        losses of the good rows and the share of outliers, and a fit raises it if it would change
        the fit of the good rows.

    Examples
    --------
    >>> SoftTruncation(scale=10.0)([[1.0, 2.0, 3.0, 90.0]]).round(1)
    array([3.8])
    """

    _traits = Traits("soft_truncation")

    def __call__(self, losses: ArrayLike, weights: ArrayLike | None = None) -> Array:
        losses, weights = _weighted_rows(losses, weights)
        scale = self._scale_for(losses)
        capped = np.minimum(losses / scale, math.sqrt(2))
        return scale * np.average(capped * (1 - capped * capped / 6), axis=-1, weights=weights)


def _weighted_rows(losses: ArrayLike, weights: ArrayLike | None) -> tuple[Array, Array | None]:
    """Return float losses and their weights, without the rows of weight 0."""
    losses = np.asarray(losses)
    if losses.dtype.kind != "f":
        losses = losses.astype(float)
    if losses.ndim not in (1, 2) or losses.size == 0:
        raise ValueError(f"losses must have shape (n_draws, n_rows); got {losses.shape}.")
    if np.isnan(losses.min()):
        raise ValueError("losses contains NaN.")
    if weights is None:
        return losses, None
    checked = check_array(weights, ensure_2d=False, dtype=float, input_name="weights")
    if checked.shape != losses.shape[-1:] or checked.min() < 0 or not checked.any():
        raise ValueError(
            f"weights must hold {losses.shape[-1]} non-negative values, not all zero; got shape "
            f"{checked.shape}, from {checked.min():g} to {checked.max():g}."
        )
    return (losses, checked) if checked.all() else (losses[..., checked > 0], checked[checked > 0])


_RISKS: dict[str, type] = {
    "mean": EmpiricalMean,
    "median_of_means": MedianOfMeans,
    "trimmed_mean": TrimmedMean,
    "catoni": Catoni,
    "soft_truncation": SoftTruncation,
}


def _tuned_by_stratum(
    risk: Risk, strata: list[Array], losses: Array, outliers: Array
) -> list[list[Risk]]:
    """Return ways to fix the "auto" settings, the most robust first, each for every stratum."""
    if not risk._is_by_stratum:
        return [[risk]]

    def candidates(rows: Array) -> list[Risk]:
        if traits(risk, "tune").formula:
            return risk._candidates(losses[rows], outliers[rows])
        return [risk.tune(losses[rows], outliers[rows])]

    found = [candidates(rows) for rows in strata if len(rows)]
    # A class with no rows is never evaluated; it repeats another's risk to keep the list uniform.
    remaining = iter(found)
    lists = [next(remaining) if len(rows) else found[0] for rows in strata]
    steps = range(max(map(len, lists)))
    return [[each[min(step, len(each) - 1)] for each in lists] for step in steps]


def _is_plain_mean(risks: list[Risk]) -> bool:
    return all(traits(risk).formula and risk._is_mean for risk in risks)

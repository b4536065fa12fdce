"""The search for the likeliest explanation of real responses, counts and amounts.

EM sets out from a high-breakdown fit and from all rows, on the raw scale and on a warped one. Those
fits are straight, in the table's own columns. A richer model then takes over from the best of them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import xlogy

from skpacbayes._core.rows import Rows
from skpacbayes._errors.responses_leverage import (
    NORMAL_MAD,
    dense,
    knees,
    read_columns,
    unwarp,
    warp,
)
from skpacbayes._errors.responses_mixture import (
    CHARGE,
    GROSS,
    N_STEPS,
    VISIBLE,
    Explanation,
    View,
    likeliest,
)
from skpacbayes._errors.responses_numbers import NumberLaw, Support, log_slope
from skpacbayes._models.hypotheses import HypothesisClass
from skpacbayes._models.linear.held_out import MOST_LEVERAGE, Fit, HeldOut
from skpacbayes._storage import stored
from skpacbayes._types import Array

_PENALTIES = np.geomspace(1e-10, 1e3, 40)[:, None]  # of a ridge, for each row
_MOST_COLUMNS = 256  # of a straight fit; a wider table is left to the model's own
_CENTRAL = 0.8  # the share of the rows, nearest in y, from which such a table's search starts
_WARP_SIZE = 3  # the numbers that a warped scale is charged for
_RANDOM_STARTS = 24  # subsets of one row for each parameter; with half as many, none is clean
_LANDMARKS = 64  # rows from which the others' distances are measured
_COPY = 0.05  # the mean squared difference of two standardised rows that are near copies
PLAUSIBLE = 7.0  # sds of the right y, within which a second regime may lie
_STRAY = 4.0  # typical errors of the fit, beyond which zeros are no floor
_PATTERN = 10.0  # nats by which X must predict a regime, beside a third of a nat for each row


@stored("straight_predictor")
@dataclass(frozen=True)
class _Straight:
    """A ridge fit in warped `columns`. A score's variance is `base` plus a square in `root`."""

    center: Array
    level: float
    slopes: Array
    root: Array
    base: float
    columns: Any = None
    knees: Any = None

    def read(self, rows: Rows) -> Array:
        return _design(rows, self.columns, self.knees)

    def __call__(self, rows: Rows) -> HeldOut:
        Z = self.read(rows) - self.center
        variances = np.square(Z @ self.root).sum(axis=1) + self.base
        return HeldOut((self.level + Z @ self.slopes)[:, None], variances[:, None], 0.0, self)


@stored("warped_predictor")
@dataclass(frozen=True)
class _Warped:
    """A fit or a predictor of log means, as one of the warped y."""

    inner: Any
    knee: float

    def __call__(self, rows: Rows) -> HeldOut:
        held = self.inner(rows)
        means = rows.family.mean(held.scores)
        variances = held.variances * (means / np.hypot(means, self.knee)) ** 2
        return HeldOut(
            warp(means, self.knee), variances, held.n_fitted, _Warped(held.predictor, self.knee)
        )


def explain_numbers(rows: Rows, excess: Array, model: HypothesisClass[Any]) -> Explanation:
    """Weights count rows, unless the right rows' noise follows them and that explains as much."""
    search, weights = _Search(rows, excess, model), rows.weights
    counts = weights * weights.sum() / (weights @ weights)  # they sum to Kish's effective number
    counted = search.run(counts)
    if not np.ptp(weights):
        return counted
    best = search.run(None)
    kept = (best.right > 0.5) & ~best.law.exempt(rows)
    if not kept.any() or counts @ best.totals + _PATTERN < counted.evidence:
        return counted
    sizes = np.abs(warp(rows.y, best.law.support.knee) - best.held.scores[:, 0])[kept]
    slope = log_slope(np.log(weights[kept]), sizes, np.full(len(sizes), 1 / len(sizes)), len(sizes))
    return best if slope < -1 / 4 else counted  # precisions give -1/2, and counts give 0


class _Search:
    """Under a log link y is always warped, and otherwise only as a rival to the raw scale."""

    def __init__(self, rows: Rows, excess: Array, model: HypothesisClass[Any]) -> None:
        self.rows, self.excess, self.near, self.is_affine = (
            rows,
            excess,
            excess <= 1,
            model.is_affine,
        )
        self.refits, self.columns = model.refits(rows, self.near), model.own_columns(rows)
        if len(self.columns) > _MOST_COLUMNS:
            self.columns = self.columns[:0]
        self.knees = knees(dense(read_columns(rows, self.columns)))
        self.knee, self.plain_knee = float(knees(rows.y[:, None])[0]), 0.0
        if rows.family.right_law == "log":
            self.knee = self.plain_knee = float(rows.y[rows.y > 0].min() if rows.y.any() else 1)
        among = (rows.y != 0) | ~rows.y.any()
        is_near = ~among | is_central(rows.y, among) | is_central(warp(rows.y, self.knee), among)
        self.support, self.Z = Support.of(rows.y, is_near), _design(rows, self.columns, self.knees)
        points = _standardised(np.column_stack([self.Z, warp(rows.y, self.knee)]), self.near)
        copies = np.sum(_distances(points) < _COPY * points.shape[1], axis=1)
        self.is_clump = copies > 3 * (np.median(copies) + 1)

    def run(self, counts: Array | None) -> Explanation:
        """Each row stands for `counts` rows. With None, the weights are precisions instead."""
        self.counts = counts
        best = self._search()
        if 0 in self.support.atoms and best.evidence > -math.inf and self._is_code(best):
            self.support = self.support.with_wrong_zeros()
            self.near = self.near & (self.rows.y != 0)
            return self._search()
        return best

    def _is_code(self, best: Explanation) -> bool:
        """Zeros stand for missing values if they strike at random, far from what X expects."""
        rows, is_zero = self.rows, self.rows.y == 0
        if (kept := (best.right > 0.5) & ~is_zero).sum() <= is_zero.sum():
            return False
        scores = best.view.fit(replace(rows, weights=rows.weights * kept)).scores[:, 0]
        sizes = np.abs(rows.y - unwarp(scores, best.law.support.knee))
        if np.median(sizes[is_zero]) <= _STRAY * np.sqrt(np.mean(sizes[kept] ** 2)):
            return False
        marks = 1.0 * is_zero[among := kept | is_zero]
        misses = marks - ridge(self.Z[among], marks, np.ones(len(marks))).scores[:, 0]
        return bool(len(marks) / 2 * np.log(marks.var() / np.mean(misses**2)) < 3 * CHARGE)

    def _search(self) -> Explanation:
        knee = self.plain_knee
        if not self.is_affine:
            views = ((self._view(fit, knee), start) for fit, start in self.refits)
            return self._accidental([view.explain(1.0 * start) for view, start in views])
        found = []
        for each in self._straight(0 * self.knees, knee):
            found.append(each)
            if is_clear := len(found) == 1 and self._is_clear(each):
                break
        if self.knees.any() or (self.knee != knee and not is_clear):
            found += self._straight(self.knees, self.knee)
        best = self._accidental(found)
        return best if len(self.columns) == self.rows.n_columns else self._richer(best)

    def _richer(self, straight: Explanation) -> Explanation:
        """Let the model's own fit try the accused that are ordinary in y, or fill a region of X.

        A region that it reaches is right, however badly its edge is missed.
        """
        fit, knee, among = self.refits[0][0], self.plain_knee, self.near & ~self.is_clump
        view = self._view(_Warped(fit, knee) if knee else fit, knee)
        right = straight.right if straight.evidence > -math.inf else 1.0 * self.near
        region = np.zeros_like(among)
        region[among] = among.any() and _predicted(self.Z[among], right[among] < 0.5)
        odd = region | (self._is_ordinary(straight) & (self.excess <= GROSS))
        found = [view.explain(np.maximum(right, odd))]
        if region.any() and found[0].evidence > -math.inf:
            t = warp(self.rows.y, knee)
            misses, gaps = (t - found[0].held.scores[:, 0])[region], t[region] - np.median(t[~odd])
            if np.median(np.abs(misses)) < np.median(np.abs(gaps)) / 3:
                return found[0]
        if not len(self.columns):  # with no column, gross values pass for the long tail of y
            gaps = np.abs(self.rows.y - np.median(self.rows.y))
            starts = right, 1.0 * (gaps <= np.quantile(gaps, _CENTRAL))
            found.append(view.explain(starts[1]))
            if self.knee != knee:
                t = warp(self.rows.y, self.knee)
                warped = self._view(lambda rows: fit(replace(rows, y=t)), self.knee)
                found += map(replace(warped, size=_WARP_SIZE).explain, starts)
        return self._accidental([straight, *found, *([view.explain(right)] if odd.any() else [])])

    def _view(self, fit: Fit, knee: float) -> View:
        support = replace(self.support, knee=knee)
        learn = partial(NumberLaw.learn, support=support, counts=self.counts)
        counts = np.ones(len(self.rows)) if self.counts is None else self.counts
        return View(self.rows, fit, learn, self.excess, counts)

    def _straight(self, column_knees: Array, knee: float) -> Iterator[Explanation]:
        """Run EM from ever more rows, for as long as some are accused."""
        Z, t = _design(self.rows, self.columns, column_knees), warp(self.rows.y, knee)
        view = self._view(lambda rows: ridge(Z, t, rows.weights, self.columns, column_knees), knee)
        view = replace(view, size=_WARP_SIZE * bool(column_knees.any() or knee != self.plain_knee))
        is_atom = np.isin(self.rows.y, self.support.atoms)
        usual = self.near & (is_atom | is_central(t, ~is_atom))
        tried = np.zeros(len(t), dtype=bool)

        def starts() -> Iterator[Array]:
            # A y that is far from the others may be an accident, or the effect of a rare level.
            for rows in [usual, self.near][: 1 + (np.sum(self.near & ~usual) > 1)]:
                among = rows & ~is_atom & ~self.is_clump
                if among.sum() > 2 * Z.shape[1] + 4 and np.any(rows & ~tried):
                    sizes = np.where(rows & is_atom, 0.0, np.inf)
                    sizes[among] = _s_residuals(Z[among], t[among], view.counts[among])
                    yield from (sizes <= VISIBLE, sizes <= PLAUSIBLE)
                if rows is usual and usual.any():
                    yield usual
            yield np.ones(len(t), dtype=bool)

        for start in starts():
            if np.any(start & ~tried):
                yield (found := view.explain(1.0 * start))
                tried = start | (found.right > 0.5)

    def _is_clear(self, first: Explanation) -> bool:
        """Say if the accused are gross beside a y that is not skewed, and no fit can reach them."""
        kept, t = first.right > 0.5, warp(self.rows.y, first.law.support.knee)
        if (
            first.evidence == -math.inf
            or self._is_ordinary(first).any()
            or knees(t[kept, None]).any()
        ):
            return False
        errors, if_fitted = t - first.held.scores[:, 0], t - first.view.fit(self.rows).scores[:, 0]
        return bool(np.all(np.abs(if_fitted[~kept]) > np.abs(errors[~kept]) / 3))

    def _accidental(self, found: list[Explanation]) -> Explanation:
        """Return the likeliest explanation, less the accused rows that X accounts for.

        Accidents strike at random. So rows that are ordinary in y are right if a curved mean
        explains them better, or if X tells them from the others, as it does a second regime.
        """
        best = likeliest(self._with_far_rows(found)).settled()
        kept, odd = best.right > 0.5, self._is_ordinary(best) & self.near
        if odd.any() and not _predicted(self.Z[kept | odd], odd[kept | odd]).any():
            odd &= self._bent(best, odd).right > 0.5
        if not odd.any():
            return best
        return replace(best.view.explain(np.maximum(best.right, odd), 1), evidence=best.evidence)

    def _with_far_rows(self, found: list[Explanation]) -> list[Explanation]:
        """Add a run from the far rows and the right near ones, which no other start has."""
        is_far = self.excess > 1
        both = [each for each in found if len(set(is_far[each.right < 0.5])) == 2]
        if not both or (best := likeliest(both)).evidence == -math.inf:
            return found
        return [*found, best.view.explain(np.maximum(best.right, is_far))]

    def _is_ordinary(self, best: Explanation) -> Array:
        """Mark the accused rows whose y is plausible, and that are not near copies of others."""
        kept, t = best.right > 0.5, warp(self.rows.y, best.law.support.knee)
        if best.evidence == -math.inf:
            return np.zeros_like(kept)
        center, spread = best.law.normals[0]
        is_plausible = np.abs(t - center) <= PLAUSIBLE * min(t[kept].std(), 2 * spread)
        # An accident whose other rows are gross also made those that happen to look plausible.
        is_plausible &= np.bincount(best.kinds, ~kept * (is_plausible - 0.5))[best.kinds] > 0
        return ~kept & ~self.is_clump & is_plausible & ~self.support.is_lost(self.rows.y)

    def _bent(self, best: Explanation, odd: Array) -> Explanation:
        """Let the mean bend along the fitted values, if that is likelier."""
        if not isinstance(line := best.held.predictor, _Straight):
            return best
        t = warp(self.rows.y, best.law.support.knee)
        index = np.arcsinh(_standardised(line(self.rows).scores, best.right > 0.5))
        Z = np.hstack([line.read(self.rows), index, index**2, index**3])
        view = replace(
            best.view,
            fit=lambda rows: ridge(Z, t, rows.weights),
            size=best.view.size + _PATTERN / CHARGE,
        )
        starts = best.right, np.maximum(best.right, odd)
        return likeliest([best, *(view.explain(start, 2) for start in starts)])


def _predicted(Z: Array, marks: Array) -> Array:
    """Return the marked rows that a kernel ridge expects, if it clearly tells them apart."""
    share, least = marks.mean(), _PATTERN + marks.sum() / 3
    if -len(marks) * (xlogy(share, share) + xlogy(1 - share, 1 - share)) <= least:
        return np.zeros_like(marks)
    points = _standardised(Z, slice(None))
    distances = _distances(points)
    features = np.hstack([points, np.exp(-1.5 * distances / (np.median(distances) + 1e-9))])
    chances = ridge(features, 1.0 * marks, np.ones(len(marks))).scores[:, 0].clip(share / 10, 0.95)
    gain = np.log(np.where(marks, chances / share, (1 - chances) / (1 - share))).sum()
    return marks & (chances > share) & (gain > least)


def ridge(Z: Array, t: Array, weights: Array, *labels: Array) -> HeldOut:
    """Fit with the penalty of the largest evidence. A row of weight 0 is scored as a new one."""
    used, total = weights > 0, weights.sum()
    inner, shares = Z[used], weights[used] / total
    center = inner[0] + shares @ (inner - inner[0])
    level, inner = shares @ t[used], inner - center
    sds, targets = np.sqrt(shares @ inner**2), t[used] - level
    if not sds.all():  # the effect of such a column is unknown
        sds = np.where(sds > 0, sds, np.where(np.ptp(Z, axis=0) > 0, Z.std(axis=0), np.inf))
    inner /= sds
    sizes, axes = np.linalg.eigh((inner.T * shares) @ inner)
    sizes, pulls, square = sizes.clip(0), (shares * targets) @ inner @ axes, shares @ targets**2
    left = (square - np.sum(pulls**2 / (sizes + _PENALTIES), axis=1)).clip(1e-14 * square + 1e-200)
    dof = max(used.sum() - 1, 1)
    best = np.argmin(np.log1p(sizes / _PENALTIES).sum(axis=1) + dof * np.log(left))
    roots, base = (sizes + _PENALTIES[best]) ** -0.5, left[best] / dof
    axes = axes * roots / sds[:, None]
    along = (Z - center) @ axes
    reach = 1 + np.einsum("ij,ij->i", along, along)
    rest = (1 - reach * weights / total).clip(1 - MOST_LEVERAGE)
    fitted = level + along @ (pulls * roots)
    scores = fitted - np.where(used, t - fitted, 0.0) * (1 / rest - 1)
    line = _Straight(center, level, axes @ (pulls * roots), axes * base**0.5, base, *labels)
    return HeldOut(scores[:, None], (base * reach / rest)[:, None], 1 + sizes @ roots**2, line)


def _design(rows: Rows, columns: Array, column_knees: Array) -> Array:
    """An offset is one more column: it changes the chance of any event, or their number."""
    Z = warp(dense(read_columns(rows, columns)), column_knees).clip(-1e100, 1e100)
    return np.column_stack([Z, np.zeros(len(rows)) if rows.offset is None else rows.offset])


def is_central(t: Array, among: Array | slice = slice(None)) -> Array:
    """Mark the values within reach of the shortest half of those `among`."""
    ordered, half = np.sort(t[among]), len(t[among]) // 2
    widths = ordered[half:] - ordered[: len(ordered) - half]
    first = np.argmin(widths)
    gaps = np.abs(t - ordered[first + half // 2])
    scale = _core_scale(gaps[among], widths[first] / 2) or gaps[gaps > 0].min(initial=np.inf)
    return gaps <= PLAUSIBLE * scale


def _core_scale(sizes: Array, median: float) -> float:
    """Return the sd of the inner hump of `sizes`, grown from their `median` outward."""
    scale, ordered = 0.0, np.sort(sizes)
    for _ in range(2 * N_STEPS):
        count = max(int(ordered.searchsorted(max(VISIBLE * scale, median), "right")), 1)
        scale = (ordered[(count - 1) // 2] + ordered[count // 2]) / (2 * NORMAL_MAD)
    return max(scale, median / VISIBLE)


def _s_residuals(Z: Array, t: Array, counts: Array) -> Array:
    """Return the sizes, in scales, of the residuals of the best half's fit, from many starts.

    No weight is ever 0, so a rare level with a large effect is still fitted.
    """
    Z = np.column_stack([_standardised(Z[:, np.ptp(Z, axis=0) > 0], slice(None)), np.ones(len(t))])
    (n_rows, width), t = Z.shape, t - np.median(t)
    least, shares = 1e-9 * np.median(np.abs(t)) + 1e-100, counts / counts.sum()
    weights = np.array([np.ones(n_rows), _redescending(t, np.median(np.abs(t)) + least)])
    if 2 * width <= _RANDOM_STARTS:
        lots = np.random.default_rng(0).random((_RANDOM_STARTS, n_rows))
        weights = np.vstack([weights, lots <= np.partition(lots, width)[:, width, None]])
    for n_starts in (len(weights), 4, 4, 2, 2, 1, 1, 1):
        weighted = (weights * counts)[:, None] * Z.T
        theta = np.linalg.solve(weighted @ Z + 1e-7 * np.eye(width), (weighted @ t)[..., None])
        sizes = np.abs(t - theta[..., 0] @ Z.T)
        order = np.argsort(sizes)
        is_inner = np.cumsum(shares[order], axis=1) <= 0.5 + width / (2 * n_rows)
        inner = np.take_along_axis(sizes, order, axis=1) * is_inner
        best = np.argsort(np.sum(inner**2 * shares[order], axis=1), kind="stable")[:n_starts]
        sizes, medians = sizes[best], inner[best].max(axis=1, keepdims=True) + least
        weights = _redescending(sizes, medians)
    return sizes[0] / (_core_scale(sizes[0], medians[0, 0]) * (1 + 2 * width / n_rows))


def _redescending(errors: Array, scale: Array | float) -> Array:
    return 1 / (1 + np.square(np.square((errors / scale).clip(-1e30, 1e30))))


def _standardised(Z: Array, among: Array | slice) -> Array:
    sds = Z[among].std(axis=0)
    return ((Z - Z[among].mean(axis=0)) / np.where(sds > 0, sds, np.inf)).clip(-1e3, 1e3)


def _distances(points: Array) -> Array:
    """Return the points' squared distances to some of them, chosen whatever their order is."""
    squares = np.einsum("ij,ij->i", points, points)
    step = math.ceil(max(len(points) / _LANDMARKS, 4))
    marks = np.argsort(squares)[min(step // 2, len(points) - 1) :: step]
    return (squares[:, None] + squares[marks] - 2 * points @ points[marks].T).clip(0)

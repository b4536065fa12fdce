"""The suspect rows of a regression.

Rows are suspect when the other rows cannot explain them: they stand apart from the others, and no
fit can take them in without spoiling its fit of the others.
"""

import math
from functools import partial

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.conditioning import condition, curvature_of
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.placed_prior import adapted_prior
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._robust.apart import apart_limits
from skpacbayes._robust.codes import differ_broadly
from skpacbayes._robust.levels import in_lost_level
from skpacbayes._robust.leverage import NORMAL_MAD
from skpacbayes._robust.outlying import in_clump, outlying_in_x, outlying_in_y, spike_step
from skpacbayes._robust.pattern import is_predictable
from skpacbayes._robust.suspects import Suspects
from skpacbayes._robust.trimmed_fit import CORE, least_trimmed_squares
from skpacbayes._robust.verdict import Verdict, gains_by_leaving_out, hear
from skpacbayes._types import Array

_MOST_PASSES = 6
_MOST_APPEALS = 3
_SPOILED = 0.1  # the rise in the trusted rows' squared error that loses an appeal
_HUBER, _HUBER_STEPS = 1.5, 5
_FITS = 4.0  # scales within which a row is worth a hearing
_STEEPER, _FLATTER = 4.0, 2.5  # the factors by which a curve may leave its tangent
_WILD = 8.0  # sds of the trusted y
_NEAR_END = 0.6  # of the way to the middle of the wild values
_MISFIT = 1.0  # scales by which the fit typically misses a code's rows


def regression_suspects(rows: Rows, fit_intercept: bool) -> Suspects:
    """Judge all rows, and once more without the grossest, which can make a real tail look odd."""
    court = _Court(rows, fit_intercept)
    mask = _judge(court)
    gross = _gross(rows.y, mask, mask & court.outlying & ~court.has_usual_y)
    if gross.any() and (mask & ~gross).any():
        mask[~gross] &= _judge(_Court(rows.take(~gross), fit_intercept))
    return Suspects(mask, court.x.far)


def _gross(y: Array, suspect: Array, odd: Array) -> Array:
    """Return the `odd` rows whose y is wild, and the near end of the hump that those form."""
    gaps = y - y[~suspect].mean()
    wild = odd & (np.abs(gaps) > _WILD * y[~suspect].std())
    if not wild.any():
        return wild
    return wild | (odd & (gaps / np.quantile(gaps[wild], 0.5, method="lower") > _NEAR_END))


def _judge(court: "_Court") -> Array:
    """Judge the ordinary rows by their residuals, then hear the appeals of those left out."""
    rows = court.rows
    first = verdict = court.settle(court.first_guess(), court.outlying)
    if (~first.kept & ~court.outlying).any():
        whole = court.hear(~court.outlying)
        first = verdict = first if gains_by_leaving_out(first, whole) else whole
    if first.kept.all():
        return ~first.kept
    if (bend := court.on_trend(first)).any():
        kept = first.kept | bend
        court.near = court.near | bend
        first = verdict = court.settle(kept, court.outlying & ~kept)
    fitting = (np.abs(first.sizes) <= _FITS) & court.outlying & ~court.misfit_codes(first)
    verdict = court.retry(first, verdict, fitting & ~verdict.kept)
    # The groups widen, since one bad far row would wreck the appeal of all the others.
    heard = np.zeros(len(rows), dtype=bool)
    inner = ~court.x.apart | in_lost_level(rows, ~verdict.kept)
    for group in (inner, inner | court.has_usual_y, ~heard):
        for _ in range(_MOST_APPEALS * (group & ~heard & ~verdict.kept).any()):
            verdict, earlier = court.retry(first, verdict, court.reached(verdict, group)), verdict
            if verdict is earlier:
                break
        heard = group
    return ~verdict.kept


class _Court:
    """`outlying` rows stand apart in X or in y, and `near` rows are not even in a long tail."""

    def __init__(self, rows: Rows, fit_intercept: bool) -> None:
        self.rows, self.x = rows, outlying_in_x(rows)
        step = spike_step(rows.y[~self.x.apart])
        odd_y, far_y = outlying_in_y(rows, ~self.x.apart, step)
        self.outlying = self.x.apart | odd_y | (self.x.far & far_y)
        near = ~self.outlying & ~self.x.far & ~far_y
        usual = rows.y[~self.outlying]
        self.has_usual_y = np.abs(rows.y - usual.mean()) <= max(
            np.abs(usual - usual.mean()).max(), 5 * usual.std()
        )
        self.near = near if 2 * near.sum() > (~self.outlying).sum() else ~self.outlying
        self.scaling = fit_scaling(
            rows.take(self.near),
            fit_intercept=fit_intercept,
            center=True,
            spare=rows.take(~self.outlying),
        )
        self.design = make_design(rows, self.scaling)
        self.step = step / self.scaling.y_scale
        self.picked = rows.sample(max(1000, 6 * self.scaling.width))
        sample, self.clumped = (
            make_design(rows.take(self.picked), self.scaling),
            np.zeros(len(rows), dtype=bool),
        )
        self.clumped[self.picked] = in_clump(np.column_stack([sample.dense(), sample.targets]))

    def first_guess(self) -> Array:
        """Return the near rows that lie close to the best fit to half of them."""
        width = self.scaling.width
        picked = self.picked[(self.near & ~self.clumped)[self.picked]]
        if self.step or len(picked) < 2.5 * width + 2:
            return self.near
        theta = least_trimmed_squares(make_design(self.rows.take(picked), self.scaling))
        sizes, scale = np.abs(self.design.residuals(theta)), np.inf
        known = sizes[picked]
        for _ in range(_MOST_PASSES):
            scale = np.median(known[known <= max(CORE * scale, np.median(known))]) / NORMAL_MAD
        return self.near & (sizes <= max(CORE * scale * (1 + width / len(picked)), 1e-9))

    def hear(self, kept: Array) -> Verdict:
        return hear(self.design, kept, self.step)

    def settle(self, kept: Array, barred: Array) -> Verdict:
        """Refit until the rows left out, beside the `barred`, are those that stand apart."""
        verdict, most = self.hear(kept), (int(np.sum(~barred)) - 1) // 2
        for _ in range(_MOST_PASSES):
            sizes, is_credible = verdict.sizes, partial(self._is_credible, verdict, ~barred)
            low, high = apart_limits(sizes[~barred], most, verdict.ridge.n_fitted, is_credible)
            kept = (sizes >= low) & (sizes <= high) & ~barred
            changed = np.mean(kept != verdict.kept)
            verdict = self.hear(kept) if changed else verdict
            if changed < 0.001:
                break
        return verdict

    def _is_credible(self, verdict: Verdict, among: Array, marked: Array, is_deep: bool) -> bool:
        """Misses that X predicts are a shape that the model lacks, unless they are a clump."""
        if self.step and not is_deep:
            return False
        rows = np.flatnonzero(among)[marked]
        is_odd = self.clumped[rows].sum() > min(len(rows), 20) / 2 or self.near[rows].mean() < 0.5
        if is_deep and is_odd and self.on_trend(verdict)[rows].mean() < 0.5:
            return True
        return not is_predictable(self.rows.take(among), marked, verdict.fitted[among])

    def on_trend(self, verdict: Verdict) -> Array:
        """Return the far rows that lie roughly where the trend of the others points, if most do."""
        bulk = self.design.targets[verdict.kept]
        actual, predicted = self.design.targets - bulk.mean(), verdict.fitted - bulk.mean()
        actual, predicted = actual / (bulk.std() or 1), predicted / (bulk.std() or 1)
        along, reach = actual * np.sign(predicted), np.abs(predicted)

        def if_usual(agrees: Array, is_far: Array, least: int) -> Array:
            is_far = is_far & ~verdict.kept
            n_opposite, agrees = np.sum(is_far & (along < 0)), agrees & is_far
            return agrees & (
                agrees.sum() > max(n_opposite, 0.6 * (is_far.sum() - n_opposite), least)
            )

        bends = (along < _STEEPER * reach) & (reach < _FLATTER * along)
        flattens = (along > 0.8) & (along < np.minimum(_FLATTER * reach, 8))
        is_far = (reach > 2) & (np.abs(along) > 1) & (self.x.codes < 0)
        return if_usual(bends, is_far, 0) | if_usual(flattens, reach > 1.5, 3)

    def misfit_codes(self, verdict: Verdict) -> Array:
        """A code's rows are judged together, since some will fit by chance."""
        misfit = np.zeros(len(self.rows), dtype=bool)
        for code in np.unique(self.x.codes[self.x.codes >= 0]):
            members = self.x.codes == code
            chance = 1.5 / math.sqrt(members.sum())
            misfit[members] = abs(np.median(verdict.sizes[members])) > _MISFIT + chance
        return misfit

    def reached(self, verdict: Verdict, group: Array) -> Array:
        """Return the suspects in `group` that a Huber fit reaches, with other rows to vouch."""
        kept, scale = verdict.kept, verdict.scale
        heard, reached = kept | group, np.zeros_like(kept)
        if not (group & ~kept).any():
            return reached
        design, theta = (
            make_design(self.rows.take(heard), self.scaling),
            verdict.ridge.posterior.mean,
        )
        prior = adapted_prior(self.scaling, 10 * max(verdict.ridge.prior_scale, 1))
        residuals = design.residuals(theta)
        for _ in range(_HUBER_STEPS):
            weights = _HUBER * scale / np.maximum(np.abs(residuals), _HUBER * scale)
            posterior = condition(prior, curvature_of(design, weights), scale**-2)
            pull = design.pull_back((weights * residuals)[:, None]) / scale**2
            theta = theta + posterior.solve(pull - prior.gradient(theta))
            residuals = design.residuals(theta)
        reached[heard] = np.abs(residuals) <= np.maximum(
            _FITS * scale, np.abs(verdict.errors[heard]) / 10
        )
        # Rows that are odd in X and in y alike must fit as well as any, and do so as a rule.
        odd = (self.x.apart & ~self.has_usual_y & ~kept & ~in_lost_level(self.rows, ~kept))[heard]
        if odd.any() and np.median(np.abs(residuals[odd])) > _HUBER * scale:
            reached[np.flatnonzero(heard)[odd]] = False
        # Ordinary rows that were that near all along have been judged already.
        reached &= ~kept & ((np.abs(verdict.sizes) > 1.5 * _FITS) | self.outlying)
        if reached.any():
            errors = np.abs(self.hear(kept | reached).errors)
            reached &= errors <= np.maximum(_FITS * scale, np.abs(verdict.errors) / 2)
        return reached

    def _is_population(self, entered: Array, trusted: Array) -> Array:
        """Mark whole levels, and rows with a usual y that differ from the rest in many columns."""
        usual = entered & self.has_usual_y & ~self.clumped
        parts = [self.rows.take(mask) for mask in (usual, trusted)]
        is_broad = usual.any() and differ_broadly(*(p.take(p.sample(4096)).read() for p in parts))
        return (usual & is_broad) | in_lost_level(self.rows, ~trusted)

    def retry(self, first: Verdict, verdict: Verdict, appellants: Array) -> Verdict:
        """Take `appellants` in, unless that spoils the fit of the rows that `first` trusted."""
        if not appellants.any():
            return verdict
        kept = verdict.kept | appellants
        other = self.settle(kept, self.outlying & ~kept)
        before, after = (np.mean(np.square(each.errors[first.kept])) for each in (first, other))
        allowed = 1 + _SPOILED + (first.ridge.n_fitted + 8) / first.kept.sum()
        # Another population bends a linear fit in proportion to its size.
        entered = other.kept & ~first.kept
        allowed += 3 * np.mean(entered & self._is_population(entered, first.kept))
        is_harmless = after <= allowed * max(before, first.ridge.scale**2)
        return other if is_harmless and other.kept.sum() > verdict.kept.sum() else verdict

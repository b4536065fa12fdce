"""The suspect rows among counts and amounts.

A response is suspect if its logarithm stands apart from the others, or lies in a second hump above
them. One long tail, however long, is what these families expect. A row that stands apart in X is
suspect unless a fit can take it in without harm to the others.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._families.positive import log_exposure
from skpacbayes._families.positive_laws import chance_of_any, fit_log_events, log_information
from skpacbayes._families.real import Real
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.ridge import fit_ridge
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._robust.apart import apart_limits
from skpacbayes._robust.levels import in_lost_level
from skpacbayes._robust.leverage import NORMAL_MAD
from skpacbayes._robust.log_verdict import LogVerdict, hear, unrounded_logs
from skpacbayes._robust.outlying import outlying_in_x, values_apart
from skpacbayes._robust.pattern import is_predictable
from skpacbayes._robust.shoulder import shoulder_limit
from skpacbayes._robust.suspects import Suspects
from skpacbayes._robust.trimmed_fit import least_trimmed_squares
from skpacbayes._types import Array

_LEAST_POSITIVE = 8  # fewer responses have no noise to stand apart from
_MOST_PASSES = 5
_MOST_CODES = 8  # that get a hearing, the commonest first
_CORE, _FITS = 2.5, 3.0  # scales
_RARE_ZEROS = 0.05  # more zeros than this share belong to the response, whatever the means are
_SPOILED = 0.1  # of the deviance that the fit explains
# The factor by which the fit may miss the total of a code's rows, if it lies this many sds out.
_MISFIT, _GROSS = 2.0, 20.0


def count_suspects(rows: Rows, fit_intercept: bool, n_inputs: int | None = None) -> Suspects:
    """Judge the rows that are ordinary in X, then hear the appeals of those left out.

    Only the first `n_inputs` columns can make a row far. A column of predictions may follow them,
    which categories split into tight clusters.
    """
    x = outlying_in_x(rows if n_inputs is None else replace(rows, X=rows.X[:, :n_inputs]))
    if np.count_nonzero(rows.y[~x.far]) < _LEAST_POSITIVE:
        return Suspects(x.apart, x.far)
    court = _Court(rows, fit_intercept, ~x.far, x.apart)
    first = verdict = court.settle(court.first_guess(), x.apart, None)
    paid = rows.y > 0
    lost = np.zeros(len(rows), dtype=bool)
    lost[paid] = in_lost_level(rows.take(paid), ~first.kept[paid])
    verdict = court.retry(first, verdict, lost)
    loose = x.apart & (x.codes < 0)
    for group in (loose & ~court.is_wild, loose & paid & (np.abs(first.sizes) < _FITS)):
        verdict = court.retry(first, verdict, group)
    codes, counts = np.unique(x.codes[x.codes >= 0], return_counts=True)
    for code in codes[np.argsort(-counts)[:_MOST_CODES]]:
        if court.may_be_real(first, x.codes == code):
            verdict = court.retry(first, verdict, x.codes == code)
    return Suspects(~verdict.kept, x.far)


class _Court:
    """`near` rows are not even in a long tail of X, and `is_wild` responses stand apart alone."""

    def __init__(self, rows: Rows, fit_intercept: bool, near: Array, barred: Array) -> None:
        self.rows, self.near, self.barred, self.paid = rows, near, barred, rows.y > 0
        self.logs = unrounded_logs(rows)
        # Where events are rare, a longer exposure makes one likelier, and not larger.
        offset = log_exposure(rows)
        sizes = log_information(rows.family.power, offset, offset)
        chances = chance_of_any(fit_log_events(sizes, self.paid, rows.weights) + sizes)
        self.rates = self.logs - offset + np.log(chances)
        self.is_wild = np.zeros(len(rows), dtype=bool)
        self.is_wild[self.paid] = values_apart(self.rates[self.paid])
        self.scaling = fit_scaling(
            rows.take(near & ~self.is_wild if np.any(near & self.paid & ~self.is_wild) else near),
            fit_intercept=fit_intercept,
            center=True,
            spare=rows.take(~barred),
        )
        self.design = make_design(rows, self.scaling)

    def first_guess(self) -> Array:
        """Return the near zeros, and the near rows close to a robust fit of the logarithms."""
        among = self.near & self.paid
        logs = replace(self.rows, y=self.rates, family=Real(), side={}).take(among)
        scaling = replace(self.scaling, y_center=float(np.median(logs.y)))
        sample = make_design(logs.take(logs.sample(max(1000, 6 * scaling.width))), scaling)
        if len(sample) < 2.5 * scaling.width + 2:
            theta = fit_ridge(sample).posterior.mean
        else:
            theta = least_trimmed_squares(sample)
        residuals = make_design(logs, scaling).residuals(theta)
        gaps = np.abs(residuals - np.median(residuals))
        kept = self.near.copy()
        kept[among] = gaps <= _CORE * np.median(gaps) / NORMAL_MAD * (1 + scaling.width / len(logs))
        return kept

    def settle(self, kept: Array, barred: Array, near: LogVerdict | None) -> LogVerdict:
        """Refit until the rows left out, beside the `barred`, are those that stand apart."""
        verdict = hear(self.design, self.logs, kept, near)
        for _ in range(_MOST_PASSES):
            kept = self._ordinary(verdict, ~barred)
            changed = np.mean(kept != verdict.kept)
            if changed:
                verdict = hear(self.design, self.logs, kept, verdict)
            if changed < 0.002:
                break
        return verdict

    def _ordinary(self, verdict: LogVerdict, among: Array) -> Array:
        has_rare_zeros = np.mean(~self.paid[among]) <= _RARE_ZEROS
        judged = among & (self.paid | (has_rare_zeros & (verdict.sizes < -_FITS)))
        sizes, is_credible = verdict.sizes[judged], partial(self._is_credible, verdict, judged)
        low, high = apart_limits(sizes, (len(sizes) - 1) // 2, verdict.ridge.n_fitted, is_credible)
        shoulder = shoulder_limit(sizes[(sizes >= low) & (sizes <= high)], verdict.log_scale)
        if shoulder < high and is_credible((sizes > shoulder) & (sizes <= high), False):
            high = shoulder
        return among & ~(judged & ((verdict.sizes < low) | (verdict.sizes > high)))

    def _is_credible(self, verdict: LogVerdict, among: Array, marked: Array, is_deep: bool) -> bool:
        """Misses that X predicts are a shape that the model lacks, unless they are wild."""
        if is_deep and self.is_wild[among][marked].mean() > 0.5:
            return True
        return not is_predictable(self.rows.take(among), marked, verdict.scores[among])

    def may_be_real(self, verdict: LogVerdict, members: Array) -> bool:
        """A gross code would pin a weak coefficient to 0 at no cost, so it must fit as it is."""
        rows = self.rows.take(members)
        if np.abs(make_design(rows.take(rows.sample(64)), self.scaling).dense()).max() < _GROSS:
            return True
        predicted = rows.family.mean(verdict.scores[members]).sum()
        return bool(predicted / _MISFIT < rows.y.sum() < predicted * _MISFIT)

    def retry(self, first: LogVerdict, verdict: LogVerdict, appellants: Array) -> LogVerdict:
        """Take `appellants` in, unless that spoils the fit of the rows that `first` trusted."""
        if not (appellants & ~verdict.kept).any():
            return verdict
        kept = verdict.kept | appellants
        other = self.settle(kept, self.barred & ~kept, None)
        trusted = make_design(self.rows.take(first.kept), self.scaling)
        loss = trusted.bound(WorkingLoss(self.rows.family.plugin))
        fits = (first.ridge.posterior.mean, other.ridge.posterior.mean)
        blind, before, after = (
            loss(trusted.residuals(theta)).sum() / first.ridge.scale**2
            for theta in (0 * fits[0], *fits)
        )
        allowed = first.ridge.n_fitted + 8 + _SPOILED * min(max(blind - before, 1), before + 1)
        return (
            other
            if after - before <= allowed and other.kept.sum() > verdict.kept.sum()
            else verdict
        )

"""EM for "this response is right, or an accident made it", given any law and any weighted fit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from skpacbayes._core.rows import Rows
from skpacbayes._models.linear.held_out import Fit, HeldOut
from skpacbayes._types import Array

CHARGE = 2.0  # nats for each number that is learned
LOG_RANGE = 8.0  # the e-folds over which a wild value is spread
VISIBLE = 2.5  # the normal score from which an accident shows, and is modelled at all
N_STEPS = 4  # of EM, before explanations are compared
_LEAST_RATE = 1e-4  # of an accident that the table gives no evidence for
_LEAST_FAR_RATE = 0.02  # the same, for a response that is unrelated to a far row of X
GROSS = 5.0  # the excess from which a row's distance itself counts against it
_PRIOR_ROWS, _PRIOR_ROWS_IN_LOGS = 60, 24  # under a log link, a missed accident costs more
_LUMP_CHARGE = 0.5  # nats for each row of a lump, which could else patch any flaw of "right"
_RATE_STEPS = 8
_SETTLED = 0.002  # the share of the rows whose verdict may still change


class ResponseLaw(ABC):
    """The densities of a response around its scores, if it is right and after each accident.

    The first of the `kinds` is "right", and the second a response that is unrelated to X. `sizes`
    says how many numbers each must learn, and `n_learned` how many "right" has learned.
    """

    kinds: tuple[str, ...]
    sizes: tuple[int, ...]
    n_learned: float

    @abstractmethod
    def log_densities(self, rows: Rows, held: HeldOut) -> Array:
        """Return the log density of each row's y under each kind, (n_rows, n_kinds)."""

    @abstractmethod
    def suggested(self, rows: Rows, held: HeldOut, kinds: Array) -> Array:
        """Return what each y probably was, given the position of its accident in `kinds`."""

    def exempt(self, rows: Rows) -> Array:
        """Mark the responses that are right for sure, unless their row is far out in X."""
        return np.zeros(len(rows), dtype=bool)

    def normal_scores(self, rows: Rows, held: HeldOut) -> Array:
        """Return the size of each residual. An accident that leaves y plausible is not modelled."""
        return np.full(len(rows), np.inf)

    def first_rates(self) -> Array:
        return np.where(self.sizes, _LEAST_FAR_RATE, 1.0)

    def without_weights(self, found: "Explanation") -> "ResponseLaw":
        """Return the law for new rows, which come with no weights."""
        return self

    def log_likelihoods(self, rows: Rows, held: HeldOut, excess: Array) -> Array:
        """Return the log densities of the whole rows.

        Very far out, X has a Pareto tail if it is right, and is wild if y is unrelated to it.
        """
        logs, exempt = self.log_densities(rows, held), self.exempt(rows)
        sizes = self.normal_scores(rows, held).clip(0.02, 30)
        shows, tail = (
            np.log(-np.expm1(-((sizes / VISIBLE) ** 6))),
            2 * np.log((excess / GROSS).clip(1)),
        )
        logs[:, 1] += shows * (excess <= 1)
        logs[:, 2:] += shows[:, None]
        logs[exempt & (excess <= 1), :2] = 0.0, -np.inf
        logs[:, 1] += tail
        return logs - tail[:, None]

    def log_odds(self, rows: Rows, held: HeldOut, joint: Array) -> Array:
        """Return the log odds that each y is wrong, from the logs of the kinds' `joint` terms."""
        top = joint[:, 1:].max(axis=1).clip(-1e300)
        return top + np.log(np.exp(joint[:, 1:] - top[:, None]).sum(axis=1)) - joint[:, 0]


@dataclass(frozen=True)
class View:
    """One way to describe `rows`: a fit, and how to learn a law around it from the right rows.

    `excess` is how far out in X each row lies, and `counts` is its say in the likelihood. The
    view is charged for `size` numbers, beside those of its law.
    """

    rows: Rows
    fit: Fit
    learn: Callable[[Rows, HeldOut, Array], ResponseLaw]
    excess: Array
    counts: Array
    size: float = 0

    def explain(self, right: Array, n_steps: int = N_STEPS) -> "Explanation":
        """Run EM from each row's probability of being right."""
        is_far = self.excess > 1
        closeness = np.minimum(self.excess, 1 / self.excess.clip(1)) ** 4  # to the limit
        for _ in range(n_steps):
            # A wild value would outweigh any small weight.
            held = self.fit(replace(self.rows, weights=self.rows.weights * right * (right > 0.5)))
            law = self.learn(self.rows, held, right)
            logs = law.log_likelihoods(self.rows, held, self.excess)
            top = logs.max(axis=1)
            densities = np.exp(logs - top[:, None])
            counts = self.counts * (is_far | ~law.exempt(self.rows))
            rates, n_learned = _learn_rates(law, densities, is_far, counts)
            spill = (1 - right) @ (closeness * is_far) / (closeness.sum() + 1)
            priors = rates_of_rows(rates, spill, self.excess)
            joint = logs + np.log(priors)
            right, earlier = expit(-law.log_odds(self.rows, held, joint)), right
            is_settled = np.mean((earlier > 0.5) != (right > 0.5)) <= _SETTLED
            is_minority = (self.counts * ~is_far) @ (right - 0.5) <= 0 or not np.any(right > 0.5)
            if is_settled or is_minority:
                break
        totals = top + np.log(np.sum(densities * priors, axis=1))
        # The prior on the share of wrong rows is a Beta law, worth a few right rows. Each
        # parameter adds two, since it helps the fit to choose which rows to drop.
        is_log = self.rows.family.right_law == "log"
        n_prior = (
            min(_PRIOR_ROWS_IN_LOGS if is_log else _PRIOR_ROWS, len(right) / 2) + 2 * held.n_fitted
        )
        share = (counts @ (right > 0.5) + 1e-9) / (counts.sum() + 1e-9)
        prior = n_prior * math.log(share) - CHARGE * (n_learned + law.n_learned + self.size)
        evidence = -math.inf if is_minority else counts @ totals + prior
        kinds = 1 + joint[:, 1:].argmax(axis=1)
        return Explanation(
            self, held, law, rates, spill, right, kinds, totals, evidence, is_settled
        )


@dataclass(frozen=True)
class Explanation:
    """Where EM ended. `rates` has a row for the near rows of X, and one for the far rows.

    `right` is each row's probability of being so, `kinds` are their likeliest accidents, and
    `totals` their log likelihoods.
    """

    view: View
    held: HeldOut
    law: Any
    rates: Array
    spill: float
    right: Array
    kinds: Array
    totals: Array
    evidence: float
    is_settled: bool

    @property
    def accuses(self) -> bool:
        return bool(np.any(self.right < 0.5))

    def settled(self) -> "Explanation":
        """Return the end of a longer run, unless that is less likely."""
        if self.is_settled or self.evidence == -math.inf:
            return self
        return likeliest([self, self.view.explain(self.right)])


def likeliest(explanations: list[Explanation]) -> Explanation:
    return max(reversed(explanations), key=lambda each: each.evidence)


def rates_of_rows(rates: Array, spill: float, excess: Array) -> Array:
    """Return each row's prior. A nearly far row has up to `spill` more of being unrelated to X."""
    priors = rates[1 * (excess > 1)]
    priors[:, 1] += np.where(excess > 1, 0.0, spill * excess.clip(max=1) ** 4)
    return priors / priors.sum(axis=1, keepdims=True)


def log_wild(gaps: Array, scale: Array | float) -> Array:
    """Return the log of a density that is uniform in the log of the gap, from `scale` on."""
    return -np.log(2 * LOG_RANGE * np.hypot(gaps, scale))


def _learn_rates(
    law: ResponseLaw, densities: Array, is_far: Array, counts: Array
) -> tuple[Array, float]:
    """Return the rates of the accidents that earn their charge, and how many numbers they cost."""
    sizes, n_learned = np.array(law.sizes), 0.0
    rates = np.full((2, len(sizes)), _LEAST_RATE)
    rates[1, 1] = _LEAST_FAR_RATE
    for each, members in zip(rates, (~is_far, is_far), strict=True):
        each[0] = 0.0
        if members.any():
            found = _rates(densities[members], counts[members], law.first_rates(), each, sizes)
            each[:], n_learned = found[0], n_learned + sizes @ found[1]
        else:
            each[0] = 1 - each.sum()
    return rates, n_learned


def _rates(
    densities: Array, counts: Array, rates: Array, floors: Array, sizes: Array
) -> tuple[Array, Array]:
    """Run EM on the rates alone, and drop the accident that gains least until all that stay pay."""
    is_free = np.ones(len(rates), dtype=bool)
    while True:
        for _ in range(_RATE_STEPS):
            found = rates * ((counts / (densities @ rates)) @ densities)
            found += np.where(sizes, -0.5, 1)  # one or two rows are a poor witness to a rate
            rates = np.maximum(found * is_free / (found.clip(0) @ is_free), floors)
        rates /= rates.sum()
        spare = (rates - floors).clip(0) * (sizes > 0)
        left = 1 - densities * spare / (densities @ rates)[:, None]
        gains = counts.sum() * np.log1p(-spare) - counts @ np.log(left.clip(1e-300))
        gains -= _LUMP_CHARGE * (sizes > 1) * spare * counts.sum()
        margins = np.where(is_free & (sizes > 0), gains - CHARGE * sizes, np.inf)
        if margins.min() >= 0:
            return rates, is_free
        # Two accidents that hold rows may each be spare only because the other is there.
        is_free &= (margins >= 0) | (spare * counts.sum() > 0.5)
        is_free[margins.argmin()] = False

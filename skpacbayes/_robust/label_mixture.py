"""Logistic regression in which a second source gives some of the labels, whatever x is.

P(label j | x) = (1 - sum of the rates) · softmax_j(x) + rate_j.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._models.linear.design import Design
from skpacbayes._quantities.margins import soft_max, split_scores
from skpacbayes._types import Array

_TINY = 1e-12  # keeps the likelihood of a hopeless label above 0
_MOST_STEPS = 100


@dataclass(frozen=True)
class Mixture:
    """A fit, and minus its log posterior. `rates` has an entry for each class."""

    theta: Array
    rates: Array
    cost: float

    def likelihoods(self, right: Array, y: Array) -> Array:
        """Return each label's probability, given its probability under the softmax."""
        return (1 - self.rates.sum()) * right + self.rates[y] + _TINY

    def is_wrong(self, right: Array, y: Array) -> Array:
        """Mark the labels that more likely than not differ from what the softmax would give."""
        return self.rates[y] * (1 - right) > self.likelihoods(right, y) / 2


@dataclass(frozen=True)
class MixtureProblem:
    """The rows and the prior. `metric` is a rough fit, whose coordinates the search moves in.

    Each row's scores are multiplied by its entry of `shrink`.
    """

    design: Design
    prior: Gaussian
    metric: Gaussian
    shrink: Array | float = 1.0

    def fit_plain(self) -> Mixture:
        """Return the mode with no second source."""
        n_classes = self.design.rows.n_classes
        return self.fit(self.metric.mean, np.zeros(n_classes), np.empty((0, n_classes)))

    def fit(self, theta: Array, rates: Array, ties: Array) -> Mixture:
        """Climb to a mode from `theta` and `rates`.

        `ties`, (n_free, n_classes), marks the classes that share each free rate. With no row, the
        rates are held.
        """
        y, n_classes = self.design.rows.y, self.design.rows.n_classes
        n_free, shrink = len(ties), np.reshape(self.shrink, (-1, 1))
        # The search moves the rates' odds, whose square roots have about this standard error.
        unit, odds = len(y) ** -0.5, rates / (1 - rates.sum())
        held = odds * ~ties.any(axis=0)

        def unpack(point: Array) -> tuple[Array, Array]:
            return self.metric.color(point[n_free:]), held + np.square(unit * point[:n_free]) @ ties

        def cost(point: Array) -> tuple[float, Array]:
            theta, odds = unpack(point)
            log_right, toward = _log_softmax(self.design.scores(theta) * shrink, y)
            with np.errstate(divide="ignore"):
                log_totals = np.logaddexp(log_right, np.log(odds)[y])
            slopes = np.exp(log_right - log_totals) * -np.expm1(log_right)
            pull = self.prior.gradient(theta)
            by_theta = pull - self.design.pull_back(toward * slopes[:, None] * shrink)
            by_odds = len(y) / (1 + odds.sum()) - np.bincount(
                y, np.exp(-log_totals.clip(-100)), n_classes
            )
            value = 0.5 * theta @ pull + len(y) * np.log1p(odds.sum()) - log_totals.sum()
            by_roots = 2 * unit**2 * point[:n_free] * (ties @ by_odds)
            return value, np.concatenate([by_roots, self.metric.pull(by_theta)])

        roots = np.sqrt(ties @ odds / ties.sum(axis=1)) / unit
        found = minimize(
            cost,
            np.concatenate([roots, self.metric.whiten(theta)]),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": _MOST_STEPS, "gtol": 0.01, "ftol": 1e-6},
        )
        theta, odds = unpack(found.x)
        return Mixture(theta, odds / (1 + odds.sum()), float(found.fun))


def _log_softmax(scores: Array, y: Array) -> tuple[Array, Array]:
    """Return each label's log probability, and the gradient of its margin in the scores."""
    if scores.shape[1] == 1:
        toward = (2.0 * y - 1)[:, None]
        margins = (scores * toward)[:, 0]
    else:
        own = split_scores(scores, y)
        rival, shares = soft_max(scores)
        margins, toward = own - rival, -shares
        toward[np.arange(len(y)), y] = 1.0
    return np.minimum(margins, 0) - np.log1p(np.exp(-np.abs(margins))), toward

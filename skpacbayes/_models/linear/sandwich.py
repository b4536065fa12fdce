"""The sampling covariance of a fit, to which intervals stretch its draws.

A posterior's covariance is C = (H + P)⁻¹, from the curvatures of the risk and of the prior. The
sandwich is C (M + P) C, where M is the covariance of the risk's gradient, as the rows or the groups
show it. If the loss suits the noise then M = H, and nothing changes. Nor does it in a direction
that the prior decides.

A fit hides from a unit's gradient the share of the noise that is the unit's leverage. So each
gradient takes one step toward its value with the unit left out, and the hidden share is supplied by
H. Dividing by one less the leverage instead would fail where that is near 0.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.special import ndtri, stdtrit

from skpacbayes._core.gaussian import LowRankGaussian
from skpacbayes._models.linear.newton import newton_step
from skpacbayes._models.linear.problem import Problem
from skpacbayes._models.linear.surrogate import hessian_in_parameters
from skpacbayes._storage import stored
from skpacbayes._types import Array

_N_PROBES = 128  # draws that show the leverages, if there are more directions than this
_MOST_GROUPS = 4096  # more are merged: unions of independent groups are independent too
_MOST_SIGNS = 8  # sets of random signs, of which many directions need fewer
_LEAST_VARIANCE = 1e-6  # of the posterior's, in a direction where the rows show no noise at all


@stored("sandwich")
@dataclass(frozen=True)
class Sandwich:
    """The rows of `stretched` are the draws' deviations from their mean, after the stretch.

    A curve's draws may lie along a bend, which a linear map would leave. There, the rows of `root`
    are stretched in their place: they are a root of the covariance at the best fit.
    """

    dof: int
    stretched: Array
    root: Array | None = None

    def widening(self, level: float | None) -> float:
        """Return the ratio of Student's central interval to the normal one, or 1 with no level."""
        if level is None:
            return 1.0
        tail = min((1 - level) / 2, 0.499)
        return float(stdtrit(self.dof, tail) / ndtri(tail))

    def ratios(self, slopes: Array) -> Array:
        """Return the stretch of each function of a curve's parameters, (n_params, n_functions)."""
        after, before = (np.linalg.norm(m @ slopes, axis=0) for m in (self.stretched, self.root))
        return np.divide(after, before, out=np.ones_like(after), where=before > 0)


class Stretch:
    """The map from the Gaussian `fit` at `gamma` to the sandwich.

    It multiplies the columns of `axes`, which are orthonormal in the fit's whitened coordinates, by
    `factors`. With more parameters than rows, they span only what the rows inform.
    """

    def __init__(self, problem: Problem, gamma: float) -> None:
        near, surrogate = problem.gaussian(gamma), problem.start.surrogate
        strength = gamma * problem.sharpness * surrogate.loss.unit
        site, mean = problem.prior.site(near.mean, near), near.mean
        self.fit = newton_step(surrogate, surrogate.expand(mean), site, strength, mean)[0].at(mean)
        self._design, self._surrogate, self._strength = surrogate.design, surrogate, strength
        self._is_wide = isinstance(self.fit, LowRankGaussian)
        basis = self.fit.basis if isinstance(self.fit, LowRankGaussian) else np.eye(len(mean))
        self._root = self.fit.spread(basis.T)
        self.dof = max(self._design.rows.n_units - 1, 1)
        sizes, axes = linalg.eigh(self._excess(), driver="evd")
        self.axes = basis @ axes if self._is_wide else axes
        self.factors = np.sqrt((1 + sizes).clip(_LEAST_VARIANCE))

    def __call__(self, deviations: Array) -> Array:
        """Stretch deviations from the mean, (..., n_parameters)."""
        z = self.fit.at(np.zeros_like(self.fit.mean)).whiten(deviations)
        return deviations + self.fit.spread((z @ self.axes * (self.factors - 1)) @ self.axes.T)

    @property
    def variances(self) -> Array:
        """The sandwich's marginal variances."""
        gains = (np.square(self.factors) - 1) @ np.square(self.fit.spread(self.axes.T))
        return (self.fit.variances + gains).clip(_LEAST_VARIANCE * self.fit.variances)

    def _rows(self) -> Iterator[tuple[slice, Array, Array]]:
        """Yield runs of rows, each with its gradients and Hessians in the scores, in nats."""
        for part, tile in self._surrogate.tiles(self.fit.mean):
            _, slopes, hessians = self._design.rows.family.derivatives(*tile)
            weights = self._strength * self._surrogate.weights[part, None]
            hessians = hessians.clip(0) if slopes.shape[1] == 1 else hessians
            yield part, slopes * weights, hessians * weights[..., None]

    def _excess(self) -> Array:
        """Return M - H, whitened."""
        leverages, variances, dispersion = self._leverages()
        # Where a score is uncertain by a whole unit, as among a few rare events or separable
        # classes, small gradients do not show that the noise is small.
        vague = dispersion * variances * (not self._surrogate.loss.traits.quadratic)
        vague = (vague / (1 + vague) - leverages).clip(0)
        if (labels := self._design.rows.groups) is not None and self._design.rows.n_units > 1:
            groups = np.unique(labels, return_inverse=True)[1] % _MOST_GROUPS
            factors = dispersion * vague[:, None, None] - 1
            return (
                self._seen_in_groups(groups, np.sqrt(1 - vague))
                + dispersion * self._hidden_in_groups(groups)
                + self._whitened((part, factors[part] * each) for part, _, each in self._rows())
            )
        seen = ((1 + leverages) * (1 - vague))[:, None, None]
        hidden = dispersion * (leverages + vague)[:, None, None]
        return self._whitened(
            (part, seen[part] * slopes[:, None] * slopes[..., None] + (hidden[part] - 1) * hessians)
            for part, slopes, hessians in self._rows()
        )

    def _leverages(self) -> tuple[Array, Array, float]:
        """Return each row's leverage, the variance of its scores, and the factor that H lacks.

        That factor is about the mean weight, if weights were taken for counts and are none.
        """
        probes = self._root
        if len(probes) > _N_PROBES:
            probes = _signs(_N_PROBES, len(probes)) @ probes / math.sqrt(_N_PROBES)
        scores, columns = self._design.scorer(probes), []
        for part, slopes, hessians in self._rows():
            shifts = scores(part)
            leverages = np.einsum("ikq,ikq->i", hessians @ shifts, shifts)
            columns.append([leverages, np.einsum("ikk->i", hessians), np.square(slopes).sum(1)])
        leverages, sizes, squares = np.hstack(columns).clip(0)
        variances, leverages = leverages / sizes.clip(1e-300), leverages.clip(max=1)
        expected = sizes @ (1 - leverages).clip(1 / len(sizes))
        return leverages, variances, max(squares.sum() / max(expected, 1e-300), 1.0)

    def _whitened(self, matrices: Iterable[tuple[slice, Array]]) -> Array:
        """Add up matrices in the rows' scores, given by runs of rows, in whitened coordinates."""
        if not self._is_wide:
            return self._root @ hessian_in_parameters(self._design, matrices) @ self._root.T
        scores, size = self._design.scorer(self._root), len(self._root)
        total = np.zeros((size, size))
        for part, each in matrices:
            shifts = scores(part)
            total += shifts.reshape(-1, size).T @ (each @ shifts).reshape(-1, size)
        return total

    def _seen_in_groups(self, groups: Array, shares: Array) -> Array:
        """Return the sum of the outer products of the groups' gradients, whitened."""
        design, n_linear = self._design, self._design.scaling.n_linear

        def add(values: Array, part: slice) -> None:
            codes, places = np.unique(groups[part], return_inverse=True)
            members = sparse.csr_array((shares[part], (places, np.arange(len(places)))))
            totals[codes] += members @ design.row_gradients(values[:, None], part)[:, 0]

        totals = np.zeros((groups.max() + 1, len(self.fit.mean)))
        for part, slopes, _ in self._rows():
            add(slopes, part)
        steps = self.fit.solve(totals)
        for part, _, hessians in self._rows():
            linear, extras = np.split(steps[groups[part]], [n_linear], axis=1)
            linear = linear.reshape(len(linear), -1, design.width) @ design.dense(part)[..., None]
            add((hessians @ np.hstack([linear, extras[..., None]]))[..., 0], part)
        pulls = totals @ self._root.T
        return pulls.T @ pulls

    def _hidden_in_groups(self, groups: Array) -> Array:
        """Return the sum of the groups' squared curvatures: the mean square of a signed sum."""
        count = int(np.clip(512 // len(self._root), 1, _MOST_SIGNS))
        sums = (
            self._whitened((p, h * signs[groups[p], None, None]) for p, _, h in self._rows())
            for signs in _signs(count, groups.max() + 1)
        )
        return np.mean([each @ each.T for each in sums], axis=0)


def stretch_for_intervals(problem: Problem, gamma: float) -> Stretch | None:
    """Return None if the user chose γ, or if the loss has no slope."""
    settings = problem.start.settings
    if settings.gamma not in ("auto", "calibrated") or settings.temperature != 1:
        return None
    return None if problem.start.loss.traits.flat else Stretch(problem, gamma)


def _signs(*shape: int) -> Array:
    return np.random.default_rng(0).choice([-1.0, 1.0], shape)

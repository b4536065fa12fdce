"""The suspects of a classification.

A label is suspect when a second source explains the data clearly better than one logistic model
does, and the label more likely comes from that source. Two sources are tried: wrong labels among
the ordinary rows, and far-out rows whose labels have nothing to do with x. Wrong labels must also
beat the model's best interaction, since a missing one can look just like them.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from skpacbayes._core.rows import Rows
from skpacbayes._families.family import WorkingLoss
from skpacbayes._models.linear.conditioning import condition
from skpacbayes._models.linear.design import Design, make_design
from skpacbayes._models.linear.placed_prior import adapted_prior
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._models.linear.surrogate import Surrogate
from skpacbayes._quantities.margins import margins
from skpacbayes._robust.far_classes import far_from_classes, row_lengths
from skpacbayes._robust.interaction import with_best_product
from skpacbayes._robust.label_mixture import Mixture, MixtureProblem
from skpacbayes._robust.suspects import Suspects
from skpacbayes._types import Array
from skpacbayes.losses import LogLoss

# Nats that wrong labels must gain, and that each further rate must. Without evidence for them,
# overlapping classes, and a rare class above all, would be explained away as noise.
_EVIDENCE, _EVIDENCE_PER_RATE = 4.0, 2.0
_FAR_EVIDENCE = 10.0  # a linear model is seldom quite right in the tails of clean data
# A rate of its own may supply this share of a class. More is a class that x hardly predicts.
_MOST_OF_A_CLASS = 0.45
# The prior's sd of a score, and of a coefficient at least. Under a wider prior a steep fit can call
# any overlap noise.
_SCORE_SCALE, _LEAST_SCALE = 3.0, 0.7
_FIRST_NOISE, _STEEPER = 0.2, 3.0  # wrong labels flatten a plain fit, so the search starts steeper
_FITS = 0.75  # a far row whose label is this probable agrees with the fit, and cannot spoil it
# In lengths of a typical row. Far rows are drawn in to the first, where the search can still follow
# them. Beyond the second, a row would swamp its column's scale whatever its label.
_REACH, _GROSS = 20.0, 1000.0
_SAMPLE, _SAMPLE_PER_COLUMN, _SAMPLE_PER_GROUP = 2**14, 20, 256


def classification_suspects(rows: Rows, fit_intercept: bool) -> Suspects:
    """Return the rows whose labels more likely come from a second source."""
    far, coded = far_from_classes(rows)
    sample = _sample(rows, far)
    near = rows.take(sample & ~far)
    scaling = fit_scaling(near, fit_intercept=fit_intercept, center=True, spare=rows.take(sample))
    problem = _pose(make_design(near, scaling))
    fit, whole = _fit_wrong_labels(problem), make_design(rows, scaling)
    right = _label_probabilities(whole, fit)
    mask = fit.is_wrong(right, rows.y)
    if far.any():
        lengths = np.ones(len(rows))
        lengths[far] = row_lengths(make_design(rows.take(far), scaling)) / math.sqrt(scaling.width)
        shrink = np.minimum(1, _REACH / lengths[sample])
        together = replace(problem, design=make_design(rows.take(sample), scaling), shrink=shrink)
        joint = together.fit(fit.theta, fit.rates, np.empty((0, rows.n_classes)))
        likelihoods = fit.likelihoods(right[far], rows.y[far])
        cost, is_stray = _fit_strays(likelihoods, rows.y[far], sample[far])
        if fit.cost + cost + _FAR_EVIDENCE < joint.cost:
            mask[far] |= is_stray & (coded[far] | (right[far] < _FITS))
        else:
            mask = joint.is_wrong(_label_probabilities(whole, joint), rows.y)
        mask |= lengths > _GROSS
    # A class with no row left would vanish from the model.
    survivors = np.bincount(rows.y[~mask], minlength=rows.n_classes)
    return Suspects(mask & (survivors[rows.y] > 0), far)


def _sample(rows: Rows, far: Array) -> Array:
    """Mark the rows that the decision is made on, with some of each class, both near and far."""
    chosen = np.zeros(len(rows), dtype=bool)
    chosen[rows.sample(max(_SAMPLE, _SAMPLE_PER_COLUMN * rows.n_columns))] = True
    groups = 2 * rows.y + far
    for group in np.flatnonzero(np.bincount(groups, ~chosen)):
        members = np.flatnonzero(groups == group)
        if np.count_nonzero(chosen[members]) < _SAMPLE_PER_GROUP:
            chosen[members[rows.take(members).sample(_SAMPLE_PER_GROUP)]] = True
    return chosen


def _pose(design: Design) -> MixtureProblem:
    """Choose the prior, and take the metric from the curvature at the plain fit."""
    scale = max(_SCORE_SCALE / math.sqrt(design.rows.n_columns), _LEAST_SCALE)
    prior = adapted_prior(design.scaling, scale)
    surrogate = Surrogate(design, WorkingLoss(LogLoss()))

    def around(theta: Array) -> MixtureProblem:
        metric = condition(prior, surrogate.expand(theta)[2], len(design)).at(theta)
        return MixtureProblem(design, prior, metric)

    return around(around(prior.mean).fit_plain().theta)


def _fit_wrong_labels(problem: MixtureProblem) -> Mixture:
    """Return the best of three fits: no wrong labels, one rate for all classes, a rate for each."""
    y, n_classes = problem.design.rows.y, problem.design.rows.n_classes
    plain = problem.fit_plain()
    rates = np.full(n_classes, _FIRST_NOISE / n_classes)
    common = problem.fit(_STEEPER * plain.theta, rates, np.ones((1, n_classes)))
    each = problem.fit(common.theta, (common.rates + rates) / 2, np.eye(n_classes))
    charged = [(plain.cost, plain), (common.cost + _EVIDENCE, common)]
    if np.all(each.rates * len(y) <= _MOST_OF_A_CLASS * np.bincount(y, minlength=n_classes) + 0.5):
        charged.append((each.cost + _EVIDENCE + _EVIDENCE_PER_RATE * (n_classes - 1), each))
    cost, best = min(charged, key=lambda pair: pair[0])
    return plain if best is not plain and _interaction_cost(problem, plain) < cost else best


def _interaction_cost(problem: MixtureProblem, plain: Mixture) -> float:
    """Return the cost of a plain fit with one product of two columns, and of choosing it."""
    design = problem.design
    if design.rows.n_columns < 2:
        return math.inf
    rows, n_pairs = with_best_product(design, plain.theta)
    scaling = fit_scaling(rows, fit_intercept=design.scaling.fit_intercept, center=True)
    return _pose(make_design(rows, scaling)).fit_plain().cost + _EVIDENCE + math.log(n_pairs)


def _fit_strays(likelihoods: Array, y: Array, counted: Array) -> tuple[float, Array]:
    """Let a share of the far rows draw their labels without regard to x.

    Return minus the log likelihood of the `counted` rows, and the rows that more likely did so.
    """
    by_chance = (np.bincount(y)[y] - 0.5) / len(y)  # half a row pays for learning the shares
    shares = np.linspace(0, 1, 101)[:, None]
    costs = -np.log(shares * by_chance[counted] + (1 - shares) * likelihoods[counted]).sum(axis=1)
    share = shares[np.argmin(costs), 0]
    return float(costs.min()), share * by_chance > (1 - share) * likelihoods


def _label_probabilities(design: Design, fit: Mixture) -> Array:
    return expit(margins(design.scores(fit.theta), design.rows.y, soft=True))

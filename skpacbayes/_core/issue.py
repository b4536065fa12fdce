"""From evidence and options to a `Certificate`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from skpacbayes import bounds
from skpacbayes._core.assumptions import Assumption
from skpacbayes._core.certificate import Certificate
from skpacbayes._core.evidence import Evidence
from skpacbayes._core.methods import capped_bound, mean_bound, unclipped_bound
from skpacbayes._core.options import Options

# A bound on fewer rows, or this close to the cap, is reported as the cap, which is always true.
_LEAST_ROWS = 10
_NEARLY_CAP = 0.99


@dataclass(frozen=True)
class Disagreement:
    """The mean capped loss between `predict` and a draw on `n` fresh rows, over the cap."""

    share: float
    n: int


def issue_certificate(
    evidence: Evidence, options: Options, disagreement: Disagreement | None = None
) -> Certificate:
    """Return the certificate. `options` must have been checked against the evidence."""
    losses, loss, is_capped = evidence.losses, evidence.quantity, options.is_bounded
    largest = evidence.cap if is_capped or loss.clip is None else math.inf
    value = math.inf
    if losses.n >= _LEAST_ROWS:
        value = _bound(evidence, options, options.delta / options.n_candidates, disagreement)
        value = (
            value * (evidence.cap if is_capped else 1) / (1 - (options.assumed_contamination or 0))
        )
    vacuous = not value < _NEARLY_CAP * largest
    return Certificate(
        value=largest if vacuous else float(value),
        delta=float(options.delta),
        method=options.method,
        target=options.target,
        loss=loss.name,
        clip=loss.clip if is_capped else None,
        n_certified=losses.n,
        empirical=evidence.cap
        * float(evidence.weights @ (losses.capped_means if is_capped else losses.means)),
        kl=evidence.kl,
        assumptions=tuple(map(str, _assumptions(evidence, options))),
        vacuous=vacuous,
        capped_share=float(losses.masses[losses.levels > 1].sum()) if is_capped else 0.0,
    )


def _bound(
    evidence: Evidence, options: Options, delta: float, disagreement: Disagreement | None
) -> float:
    """Return a share of the cap for a bounded method, and the user's units for the others."""
    if options.method == "tandem":
        return mean_bound(evidence.readings["tandem"], evidence, options, delta)
    on_draws = capped_bound if options.is_bounded else unclipped_bound
    if disagreement is None:
        # Jensen's inequality carries a convex loss from the draws to their mean.
        if options.target == "draws" or evidence.predictor in ("single", "mean"):
            return on_draws(evidence, options, delta)
        if evidence.predictor == "vote":
            return 2 * on_draws(evidence, options, delta)
        return _doubled_soft_error(evidence, options, delta)

    draws = min(capped_bound(evidence, options, delta / 2), 1.0)
    has_third_route = evidence.predictor == "probabilities"
    is_squared = evidence.quantity.degree == 2
    triangle = bounds.squared_distance_bound if is_squared else bounds.disagreement_bound
    rest = delta / 4 if has_third_route else delta / 2
    value = triangle(bound=draws, empirical=disagreement.share, n=disagreement.n, delta=rest)
    if has_third_route:
        return min(value, _doubled_soft_error(evidence, options, rest))
    return min(value, 2 * draws) if evidence.predictor == "vote" else value


def _doubled_soft_error(evidence: Evidence, options: Options, delta: float) -> float:
    """The argmax of the mean probabilities errs only where the true class has at most a half."""
    return 2 * mean_bound(evidence.readings["doubt"], evidence, options, delta)


def _assumptions(evidence: Evidence, options: Options) -> Iterator[Assumption]:
    yield from evidence.assumptions
    if options.n_candidates > 1:
        yield Assumption("candidates", options.n_candidates)
    else:
        yield Assumption("fixed_settings")
    if options.sigma is not None:
        yield Assumption("subgaussian" if options.method == "subgaussian" else "sd", options.sigma)
    if options.second_moment is not None:
        yield Assumption("second_moment", options.second_moment)
    if options.kurtosis is not None:
        kind = "kurtosis_of_errors" if evidence.quantity.clip is None else "kurtosis"
        yield Assumption(kind, options.kurtosis)
    if options.assumed_contamination:
        yield Assumption("contamination", options.assumed_contamination)
    if options.n_bad:
        yield Assumption("replaced_rows", options.n_bad)
        if evidence.has_learned_anchor:
            yield Assumption("blind_adversary")
    if options.has_unlabeled:
        yield Assumption("clean_unlabeled" if options.n_bad else "unlabeled")
    yield from options.further

"""From evidence and options to a `Certificate`."""

import math
from dataclasses import dataclass

from skpacbayes import bounds
from skpacbayes._certification.certificate import Certificate
from skpacbayes._certification.draw_bounds import capped_bound, mean_bound, unclipped_bound
from skpacbayes._certification.evidence import Evidence
from skpacbayes._certification.options import Options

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
    losses, loss, is_capped = evidence.losses, evidence.loss, options.is_bounded
    largest = evidence.cap if is_capped or loss is None else math.inf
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
        loss="zero_one" if loss is None else loss.name,
        clip=loss.clip if loss is not None and is_capped else None,
        n_certified=losses.n,
        empirical=evidence.cap
        * float(evidence.weights @ (losses.capped_means if is_capped else losses.means)),
        kl=evidence.kl,
        assumptions=_assumptions(evidence, options),
        vacuous=vacuous,
        capped_share=float(losses.masses[losses.levels > 1].sum()) if is_capped else 0.0,
    )


def _bound(
    evidence: Evidence, options: Options, delta: float, disagreement: Disagreement | None
) -> float:
    """Return a share of the cap for a bounded method, and the user's units for the others."""
    if options.method == "tandem":
        assert evidence.tandem is not None
        return mean_bound(evidence.tandem, evidence, options, delta)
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
    is_squared = evidence.loss is not None and evidence.loss.degree == 2
    triangle = bounds.squared_distance_bound if is_squared else bounds.disagreement_bound
    rest = delta / 4 if has_third_route else delta / 2
    value = triangle(bound=draws, empirical=disagreement.share, n=disagreement.n, delta=rest)
    if has_third_route:
        return min(value, _doubled_soft_error(evidence, options, rest))
    return min(value, 2 * draws) if evidence.predictor == "vote" else value


def _doubled_soft_error(evidence: Evidence, options: Options, delta: float) -> float:
    """The argmax of the mean probabilities errs only where the true class has at most a half."""
    assert evidence.soft_error is not None
    return 2 * mean_bound(evidence.soft_error, evidence, options, delta)


def _assumptions(evidence: Evidence, options: Options) -> tuple[str, ...]:
    lines = list(evidence.assumptions)
    if options.n_candidates > 1:
        lines.append(
            f"This fit was chosen from {options.n_candidates} candidates fixed in advance."
        )
    else:
        lines.append("The settings, the seed included, were fixed without looking at these rows.")
    if options.sigma is not None:
        meaning = (
            "sub-Gaussian with parameter" if options.method == "subgaussian" else "of sd at most"
        )
        lines.append(f"Each draw's loss is {meaning} {options.sigma:g}.")
    if options.second_moment is not None:
        lines.append(f"Each draw's loss has a second moment of at most {options.second_moment:g}.")
    if options.kurtosis is not None:
        lines.append(
            f"Each draw's loss has a finite second moment, of at most {options.kurtosis:g} times "
            "its squared mean."
            if evidence.loss is not None
            else f"A kurtosis of {options.kurtosis:g} holds only for error rates from "
            f"1/{options.kurtosis:g} up, so no smaller one is claimed."
        )
    if options.assumed_contamination:
        lines.append(
            f"Each row is an outlier with probability at most {options.assumed_contamination:g}, "
            "and the bound is on clean data. Any moment assumed here includes the outliers."
        )
    if options.n_bad:
        lines.append(f"At most {options.n_bad} rows were replaced, and the bound is on clean data.")
        if evidence.has_learned_anchor:
            lines.append(
                "The bad rows were made without seeing the good ones. Against an adversary who saw "
                "them, only anchor_fraction=0 gives a guarantee."
            )
    if options.has_unlabeled:
        source = "clean data, with no replaced row" if options.n_bad else "the same distribution"
        lines.append(f"X_unlabeled is a fresh sample from {source}, unseen by the fit.")
    return tuple(lines)


def base_assumptions(*, is_classifier: bool, is_weighted: bool) -> tuple[str, ...]:
    """Return what every certificate of a fit assumes."""
    known = "columns and classes" if is_classifier else "columns"
    lines = [
        "The rows are independent and identically distributed.",
        "No step before fit was fitted on these rows.",
        f"The list of {known} was known in advance.",
    ]
    if is_weighted:
        lines.append(
            "Weights shaped the posterior only: the bound is on the unweighted risk, and a row's "
            "sample weight depends on no other row."
        )
    return tuple(lines)

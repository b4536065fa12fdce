"""From evidence and options to a `Certificate`."""

from collections.abc import Iterator
from typing import Any

from skpacbayes._core.assumptions import Assumption
from skpacbayes._core.certificate import Certificate
from skpacbayes._core.evidence import Evidence
from skpacbayes._core.options import Options
from skpacbayes._core.quantity import Quantity

_NEARLY_WORST = 0.01  # a bound this close to the worst value is reported as that value


def issue_certificate(
    evidence: Evidence, options: Options, quantity: Quantity | None = None
) -> Certificate:
    """Return the certificate of `quantity`, or of the fit's default one."""
    options.check(evidence)
    quantity = quantity or evidence.quantity
    part = _part_in_question(evidence, options)
    claim = quantity.claim(part, options)
    if is_lower := claim.worst == 0:
        vacuous = not claim.value > _NEARLY_WORST
    else:
        vacuous = not claim.value < (1 - _NEARLY_WORST) * claim.worst
    value, informative = claim.worst if vacuous else float(claim.value), None
    if claim.baseline is not None:
        informative = bool(value > claim.baseline if is_lower else value < claim.baseline)
    details: dict[str, Any] = {"method": options.method, "clip": None, **claim.details}
    return Certificate(
        value=value,
        delta=float(options.delta),
        target=options.target,
        loss=quantity.name,
        n_certified=claim.n,
        empirical=claim.empirical,
        kl=claim.kl,
        assumptions=tuple(map(str, _assumptions(evidence, options))),
        vacuous=vacuous,
        baseline=claim.baseline,
        informative=informative,
        subgroup=None if options.subgroup is None else options.subgroup[1],
        is_averaged=options.is_averaged(part),
        excuses_new_levels=Assumption("new_levels") in evidence.assumptions,
        unit="groups" if evidence.has_groups else "rows",
        transform=options.transform,
        **details,
    )


def _part_in_question(evidence: Evidence, options: Options) -> Evidence:
    if options.subgroup is not None:
        code, label = options.subgroup
        if code >= len(evidence.subgroups) or not evidence.subgroups[code].losses.n:
            raise ValueError(
                f"No certified row is in subgroup {label!r}: its few rows all fell among those "
                "that the anchor was learned on. Merge it with another."
            )
        evidence = evidence.subgroups[code]
    return (evidence.single or evidence) if options.target == "predict" else evidence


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
    if not options.is_bounded and evidence.has_groups:
        yield Assumption("moments_of_groups")
    if not options.is_bounded and options.subgroup is not None:
        yield Assumption("moments_in_subgroup")
    if options.assumed_contamination:
        yield Assumption(
            "spoiled_groups" if evidence.has_groups else "contamination",
            options.assumed_contamination,
        )
    if options.n_bad:
        yield Assumption(
            "replaced_groups" if evidence.has_groups else "replaced_rows", options.n_bad
        )
        if evidence.has_learned_anchor:
            yield Assumption("blind_adversary")
    if options.subgroup is not None:
        yield Assumption("subgroups")
    if options.disagreement is not None:
        yield Assumption("clean_unlabeled" if options.n_bad else "unlabeled")
    yield from options.further

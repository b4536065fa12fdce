"""From measurement and options to a `Certificate`."""

from typing import Any

from skpacbayes._certificates.assumptions import all_assumptions, in_words
from skpacbayes._certificates.record import Certificate
from skpacbayes._core.measurement import Assumption, Measurement
from skpacbayes._core.options import Options
from skpacbayes._core.quantity import Quantity

_NEARLY_WORST = 0.01  # a bound this close to the worst value is reported as that value


def issue_certificate(
    measurement: Measurement, options: Options, quantity: Quantity | None = None
) -> Certificate:
    """Return the certificate of `quantity`, or of the fit's default one."""
    options.check(measurement)
    quantity = quantity or measurement.quantity
    part = _part_in_question(measurement, options)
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
        assumptions=tuple(map(in_words, all_assumptions(measurement, options))),
        vacuous=vacuous,
        baseline=claim.baseline,
        informative=informative,
        subgroup=None if options.subgroup is None else options.subgroup[1],
        is_averaged=options.is_averaged(part),
        excuses_new_levels=Assumption("new_levels") in measurement.assumptions,
        unit="groups" if measurement.has_groups else "rows",
        transform=options.transform,
        **details,
    )


def _part_in_question(measurement: Measurement, options: Options) -> Measurement:
    if options.subgroup is not None:
        code, label = options.subgroup
        if code >= len(measurement.subgroups) or not measurement.subgroups[code].losses.n:
            raise ValueError(
                f"No certified row is in subgroup {label!r}: its few rows all fell among those "
                "that the anchor was learned on. Merge it with another."
            )
        measurement = measurement.subgroups[code]
    return (measurement.single or measurement) if options.target == "predict" else measurement

"""From measurement and options to a `Certificate`."""

from dataclasses import replace
from typing import Any

import numpy as np

from skpacbayes._certificates.assumptions import all_assumptions, in_words, scope_of
from skpacbayes._certificates.record import Certificate
from skpacbayes._core.measurement import Measurement
from skpacbayes._core.model import Model
from skpacbayes._core.options import Options
from skpacbayes._core.quantity import Quantity
from skpacbayes._core.rows import Rows
from skpacbayes._threads import slices
from skpacbayes._types import Array

_NEARLY_WORST = 0.01  # a bound this close to the worst value is reported as that value


def issue_certificate(
    measurement: Measurement, options: Options, quantity: Quantity | None = None
) -> Certificate:
    """Return the certificate of `quantity`, or of the fit's default one."""
    options.check(measurement)
    _check_weights(measurement, options)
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
    assumed = list(all_assumptions(measurement, options))
    kinds = {each.kind for each in assumed}
    details: dict[str, Any] = {"method": options.method, "clip": None, **claim.details}
    return Certificate(
        value=value,
        delta=float(options.delta),
        target=options.target,
        loss=quantity.name,
        n_certified=claim.n,
        empirical=claim.empirical,
        kl=claim.kl,
        assumptions=tuple(map(in_words, assumed)),
        vacuous=vacuous,
        baseline=claim.baseline,
        informative=informative,
        subgroup=None if options.subgroup is None else options.subgroup[1],
        is_averaged=options.is_averaged(part),
        excuses_new_levels=bool(kinds & {"new_levels", "categories"}),
        scope=scope_of(assumed),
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


def with_weighted_loss(
    measurement: Measurement, model: Model, theta: Array, rows: Rows
) -> Measurement:
    """Record the mean loss of a few draws on `rows`, under their sample weights.

    Of several such figures, the largest is kept.
    """
    if not rows.weights.any():
        return measurement
    scorer, total = model.scorer(theta, rows), 0.0
    for part in slices(len(rows), scorer.tile_rows):
        shares = measurement.quantity.losses(scorer.scores(part), rows.take(part))
        total += float(rows.weights[part] @ np.minimum(shares, 1).mean(axis=1))
    earlier = measurement.readings.get("weighted_loss", 0.0)
    reading = {"weighted_loss": max(measurement.cap * total / rows.weights.sum(), earlier)}
    return replace(measurement, readings=measurement.readings | reading)


def _check_weights(measurement: Measurement, options: Options) -> None:
    """Weights that count rows say that the rows, taken once each, are no fair sample."""
    if (weighted := measurement.readings.get("weighted_loss")) is None:
        return
    plain = Options(options.delta, n_candidates=options.n_candidates)
    if weighted > (bound := measurement.quantity.claim(measurement, plain).value):
        raise ValueError(
            "A certificate counts every row once, and that would mislead here: under sample_weight "
            f"the loss on the training rows is {weighted:.4g}, above the bound of {bound:.4g} on "
            "the unweighted loss. If the weights count identical rows, fit on the rows as they "
            "were before you collapsed them, as in X.repeat(counts, axis=0). To favour a class, "
            "use class_weight, and metric='class_error' for its guarantee."
        )

"""A certificate in words. Every bound is rounded so that the sentence stays true."""

import math
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import TYPE_CHECKING

import numpy as np

from skpacbayes._core.methods import LEAST_ROWS
from skpacbayes._core.options import MOMENTS

if TYPE_CHECKING:
    from skpacbayes._certificates.record import Certificate

_OFTEN = 0.05  # the share of capped losses from which the printout mentions them
_HEAVY_NATS, _HEAVY_SHARE = 20.0, 0.05  # a KL above both, the second for each row, sets the bound
_LOG_BASES = {"log": math.e, "log1p": math.e, "log2": 2.0, "log10": 10.0}
_SHARES = ("zero_one", "class_error", "balanced_error")
_BY_CLASS = {
    "class_error": "that class",
    "balanced_error": "the rarest class",
    "auc": "the rarer class",
}
_DRAWS = "a model drawn from the posterior"


def printout(record: "Certificate") -> str:
    assumed = (f"  - {line}" for line in record.assumptions)
    return "\n".join([_headline(record), *_remarks(record), "It assumes:", *assumed])


def hidden_by_cap(record: "Certificate") -> str | None:
    """Return a sentence about the losses beyond the cap, if they take the mean past the bound."""
    if record.uncapped is None or not record.uncapped > record.value:
        return None
    return (
        f"Without the cap, the mean on the certified {record.unit} is "
        f"{_figure(record, record.uncapped)}, above this bound. For a guarantee that needs no "
        "cap, use metric='error_quantile'; for one that counts larger errors, raise clip."
    )


def relative_error(record: "Certificate", error: float) -> float | None:
    """Return an absolute error of a logarithm as a share of the true value; else None."""
    if record.level is None or record.transform not in _LOG_BASES:
        return None
    growth = error * math.log(_LOG_BASES[record.transform])
    return math.expm1(growth) if growth < 700 else math.inf


def _headline(record: "Certificate") -> str:
    who = "predict" if record.target == "predict" else _DRAWS
    if math.isinf(relative_error(record, record.value) or record.value):
        return (
            f"At {_exact(record.delta, of_rest=True)} confidence, these {record.unit} give no "
            f"finite bound on the error of {who}."
        )
    bound = _figure(record, record.value, ROUND_FLOOR if record.metric == "auc" else ROUND_CEILING)
    rows = "a group's rows" if record.unit == "groups" else "new rows"
    if record.loss == "zero_one":
        claim = f"{who} is wrong on at most {bound} of {rows}"
    elif record.metric == "class_error":
        claim = f"{who} misses at most {bound} of the rows of class {_quoted(record.label)}"
    elif record.metric == "balanced_error":
        claim = f"{who} misses at most {bound} of the rows of the average class"
    elif record.metric == "auc":
        who = "decision_function" if record.target == "predict" else who
        claim = f"{who} has an AUC of at least {bound}"
    elif record.metric == "brier":
        who = "predict_proba" if record.target == "predict" else who
        claim = f"{who} has a Brier score of at most {bound} on {rows}"
    elif record.metric == "steps":
        claim = f"{who} is off by at most {bound} steps of the scale, on average over {rows}"
    elif record.level is not None:
        truth = "the true value"
        if record.transform == "log1p":
            who, truth = f"1 + {who}", f"1 + {truth}"
        claim = f"{who} is within {bound} of {truth} on at least {_exact(record.level)} of {rows}"
    else:
        loss = record.loss.replace("_", " ") if record.loss.isidentifier() else record.loss
        loss += "" if loss.endswith(("error", "deviance")) else " loss"
        claim = f"{who} has a mean {loss} of at most {bound} on {rows}"
        if record.clip is not None and loss.endswith("deviance"):
            claim += f", if no row counts for more than {_digits(record.clip**2, ROUND_FLOOR)}"
        elif record.clip is not None and loss == "squared log error":
            usual, most = np.exp(np.clip([math.sqrt(record.value), record.clip], 0, 700))
            claim += (
                f" (as if each time were off by a factor of {_digits(usual, ROUND_CEILING, 3)}), "
                f"if no error counts for more than a factor of {_digits(most, ROUND_FLOOR, 3)}"
            )
        elif record.clip is not None:
            claim += f", if no error counts for more than {_digits(record.clip, ROUND_FLOOR)}"
        if hidden_by_cap(record):
            claim += f" (uncapped, it is about {_figure(record, record.uncapped or 0.0)})"
    where = "".join(f"{clause}, " for clause in record.scope)
    where += "" if record.subgroup is None else f"in subgroup {_quoted(record.subgroup)}, "
    if record.unit == "groups":
        where += "on average over new groups, "
    if record.transform and relative_error(record, record.value) is None:
        where += f"on the scale of {record.transform}(y), "
    if record.excuses_new_levels:
        claim += ", counting no error on a row with a category or a gap that is new"
    return f"With {_exact(record.delta, of_rest=True)} confidence, {where}{claim}."


def _remarks(record: "Certificate") -> Iterator[str]:
    if record.baseline is not None:
        rival = "The best constant prediction"
        if record.metric == "class_error":
            rival = "Guessing that class as often as the model predicts it"
        verdict = "the bound beats it" if record.informative else "the bound is no better"
        yield f"{rival} would give about {_figure(record, record.baseline)}, so {verdict}."
    if record.vacuous:
        yield "This is vacuous: it is true of any model."
        if record.n_certified < LEAST_ROWS:
            yield f"A bound needs at least {LEAST_ROWS} certified {_units(record)}."
        elif record.level is not None:
            yield f"A lower level, or more {record.unit}, may give a finite bound."
    if hidden := hidden_by_cap(record):
        yield hidden
    elif record.capped_share > _OFTEN:
        yield (
            f"The cap cut {record.capped_share:.0%} of the losses, so the uncapped loss may be "
            "much larger."
        )
    if record.target == "draws":
        yield "This is an average over the posterior draws. For predict, use target='predict'."
    elif record.is_averaged and record.metric != "brier" and record.method not in MOMENTS:
        yield "A fit with predict_with='draw' would usually get a tighter bound."
    if record.kl > max(_HEAVY_NATS, _HEAVY_SHARE * record.n_certified):
        yield (
            "The model has many parameters for this much data, which makes the bound loose. A "
            "linear model gets a tighter one, and is a little less accurate, with prior='anchor' "
            "and gamma='bound'."
        )
    if record.threshold is not None:
        yield f"The second class is predicted above a probability of {record.threshold:.4g}."
    if record.unit == "groups":
        is_part = record.subgroup is not None or record.metric in _BY_CLASS
        which = "Each group that holds such rows" if is_part else "Each group"
        yield f"{which} counts once, whatever its size. A single group may fare worse."
    if record.n_certified:
        whose = "The draws' own figure" if record.is_averaged else "The figure"
        yield (
            f"Method: {record.method}, with {record.n_certified} certified {_units(record)}. "
            f"{whose} on the certified data is {_figure(record, record.empirical)}, and KL is "
            f"{record.kl:.4g} nats."
        )


def _units(record: "Certificate") -> str:
    if record.metric not in _BY_CLASS:
        return record.unit
    link = "with" if record.unit == "groups" else "of"
    return f"{record.unit} {link} {_BY_CLASS[record.metric]}"


def _quoted(label: object) -> str:
    return repr(label) if isinstance(label, str) else str(label)


def _figure(record: "Certificate", value: float, rounding: str = ROUND_HALF_EVEN) -> str:
    if record.loss in _SHARES:
        return _digits(100 * value, rounding, 3) + "%"
    if (share := relative_error(record, value)) is not None:
        return _digits(100 * share, rounding, 3) + "%"
    return _digits(value, rounding)


def _digits(value: float, rounding: str = ROUND_HALF_EVEN, count: int = 4) -> str:
    rounded = float(Context(count, rounding).create_decimal(repr(float(value))))
    return f"{rounded:,.10g}"


def _exact(share: float, *, of_rest: bool = False) -> str:
    """Return a share, or one minus it, as a percentage with every digit that was given."""
    exact = Context(400)
    given = Decimal(repr(float(share)))
    percent = exact.multiply(exact.subtract(1, given) if of_rest else given, 100)
    return f"{exact.normalize(percent):f}%"

"""A certificate in words. Every bound is rounded so that the sentence stays true."""

import math
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skpacbayes._core.certificate import Certificate

_OFTEN = 0.05  # the share of capped losses from which the printout mentions them
_HIDDEN = 2.0  # an uncapped loss of this many times the bound is hidden by the cap
_LOG_BASES = {"log": math.e, "log1p": math.e, "log2": 2.0, "log10": 10.0}
_SHARES = ("zero_one", "class_error", "balanced_error")
_DRAWS = "a model drawn from the posterior"


def printout(record: "Certificate") -> str:
    assumed = (f"  - {line}" for line in record.assumptions)
    return "\n".join([_headline(record), *_remarks(record), "It assumes:", *assumed])


def hidden_by_cap(record: "Certificate") -> str | None:
    """Return a sentence about the losses beyond the cap, if they dwarf the bound."""
    if record.uncapped is None or not record.uncapped > _HIDDEN * record.value:
        return None
    return (
        f"The cap hides most of the loss: without it, the mean on the certified {record.unit} is "
        f"{_figure(record, record.uncapped)}, far above this bound. For a guarantee that needs no "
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
    bound = _figure(record, record.value, ROUND_FLOOR if record.metric == "auc" else ROUND_CEILING)
    rows = "the rows of a new group" if record.unit == "groups" else "new rows"
    if record.loss == "zero_one":
        claim = f"{who} is wrong on at most {bound} of {rows}"
    elif record.metric == "class_error":
        claim = f"{who} misses at most {bound} of the rows of class {record.label!r}"
        claim += " in a new group" * (record.unit == "groups")
    elif record.metric == "balanced_error":
        claim = f"{who} misses at most {bound} of each class on average over the classes"
        claim += ", in a new group" * (record.unit == "groups")
    elif record.metric == "auc":
        who = "decision_function" if record.target == "predict" else who
        claim = f"{who} has an AUC of at least {bound}"
    elif record.metric == "brier":
        who = "predict_proba" if record.target == "predict" else who
        claim = f"{who} has a Brier score of at most {bound} on {rows}"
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
        elif record.clip is not None:
            claim += f", if no error counts for more than {_digits(record.clip)}"
    where = "" if record.subgroup is None else f"in subgroup {record.subgroup!r}, "
    if record.transform and relative_error(record, record.value) is None:
        where += f"on the scale of {record.transform}(y), "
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
    if hidden := hidden_by_cap(record):
        yield hidden
    elif record.capped_share > _OFTEN:
        yield (
            f"The cap cut {record.capped_share:.0%} of the losses, so the uncapped loss may be "
            "much larger."
        )
    if record.target == "draws":
        yield "This is an average over the posterior draws. For predict, use target='predict'."
    elif record.is_averaged and record.metric != "brier":
        yield "A fit with predict_with='draw' would usually get a tighter bound."
    if record.threshold is not None:
        yield f"The second class is predicted above a probability of {record.threshold:.4g}."
    if record.unit == "groups":
        yield "It is an average over new groups, each counting once whatever its size."
    yield (
        f"Method: {record.method}, on {record.n_certified} certified {record.unit}; the figure "
        f"measured there is {_figure(record, record.empirical)}, and KL is {record.kl:.4g} nats."
    )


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

"""From the stored attributes of an earlier format to today's. It works on plain values alone."""

from collections.abc import Callable
from typing import Any

_Record = dict[str, Any]

# Format 1 kept its assumptions as sentences. These are all that an estimator could hold.
_SENTENCES = {
    "The rows are independent and identically distributed.": ("iid", None),
    "No step before fit was fitted on these rows.": ("no_earlier_step", "fit"),
    "The list of columns was known in advance.": ("known_lists", "columns"),
    "The list of columns and classes was known in advance.": ("known_lists", "columns and classes"),
    "Weights shaped the posterior only: the bound is on the unweighted risk, and a row's sample "
    "weight depends on no other row.": ("weights", None),
    "Each member predicts a row from that row alone, and saw none of the certified rows.": (
        "members",
        None,
    ),
}


def migrate(attributes: _Record, number: int) -> _Record:
    """Return today's form of the attributes of an object that was stored in format `number`."""
    if number > 1:
        return attributes
    attributes = _from_format_1(attributes)
    if "n_blocks" in attributes:  # one of the MoM estimators
        attributes = {"partition": "random", **attributes}
    if "temperature" in attributes:  # an estimator
        attributes = {"predict_with": "average", **attributes}
        if "class_weight" in attributes:
            attributes = {"threshold": 0.5, **attributes}
    if "posterior_" in attributes:
        attributes = {"prior_scale_": attributes["prior_scale"], **attributes}
    return _renamed("_frame", "_scaling")(attributes) if "_frame" in attributes else attributes


def _from_format_1(value: Any) -> Any:
    if type(value) is not dict:
        return value
    fields = {name: _from_format_1(field) for name, field in value.items()}
    step = _STEPS.get(fields.get("__record__", ""))
    return fields if step is None else step(fields)


def _evidence(old: _Record) -> _Record:
    pairs = map(_SENTENCES.__getitem__, old["assumptions"])
    records = tuple({"__record__": "assumption", "kind": k, "subject": s} for k, s in pairs)
    new = {**old, "assumptions": records}
    readings = {"doubt": new.pop("soft_error"), "tandem": new.pop("tandem")}
    new["readings"] = {name: value for name, value in readings.items() if value is not None}
    new["quantity"] = new.pop("loss") or {
        "__record__": "error_rate",
        "soft": old["predictor"] == "probabilities",
    }
    return new


def _fit(old: _Record) -> _Record:
    new = _renamed("definition", "density")(old)
    unseen = new.pop("unseen")
    return {**new, "evidence": new["evidence"] and {**new["evidence"], "unseen": unseen}}


def _renamed(old: str, new: str) -> Callable[[_Record], _Record]:
    return lambda record: {new if name == old else name: field for name, field in record.items()}


_STEPS = {
    "evidence": _evidence,
    "posterior": _renamed("_frame", "_scaling"),
    "definition": _renamed("frame", "scaling"),
    "fit": _fit,
}

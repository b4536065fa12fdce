"""From the stored attributes of an earlier format to today's. It works on plain values alone."""

import datetime
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_Record = dict[str, Any]
_Step = Callable[[_Record], _Record]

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
_PLUGIN_DEFAULTS: dict[str, _Record] = {
    "MedianOfMeans": {"partition": "random"},
    "TemperedSMC": {"n_runs": 1},
}


def migrate(attributes: _Record, number: int) -> _Record:
    """Return today's form of the attributes of an object that was stored in format `number`."""
    for records, whole in _FORMATS[number - 1 :]:
        attributes = whole(_each_record(attributes, records))
    return attributes


def migrate_plugin(plugin: object, state: _Record) -> _Record:
    """A plug-in is pickled as scikit-learn does it, with no format. It may lack a parameter."""
    for kind in type(plugin).__mro__:
        state = _PLUGIN_DEFAULTS.get(kind.__name__, {}) | state
    return state


def _each_record(value: Any, steps: dict[str, _Step]) -> Any:
    """Apply the step of each record's tag, from the inside out. All else stays itself."""
    if type(value) in (list, tuple):
        items = [_each_record(item, steps) for item in value]
        return value if all(map(operator.is_, items, value)) else type(value)(items)
    if type(value) is not dict:
        return value
    fields = {name: _each_record(field, steps) for name, field in value.items()}
    step = steps.get(fields.get("__record__", ""))
    return fields if step is None else step(fields)


def _renamed(**names: str) -> _Step:
    return lambda record: {names.get(name, name): field for name, field in record.items()}


def _assumption(kind: str, subject: str | None) -> _Record:
    return {"__record__": "assumption", "kind": kind, "subject": subject}


def _with(**defaults: Any) -> _Step:
    return lambda record: defaults | record


# From format 1 to format 2.


def _object_1(old: _Record) -> _Record:
    new = _posterior_1(old) if "_frame" in old else dict(old)
    if "n_blocks" in old:  # one of the MoM estimators
        new.setdefault("partition", "random")
    if "temperature" in old:  # an estimator
        new.setdefault("predict_with", "average")
        if "class_weight" in old:
            new.setdefault("threshold", 0.5)
    if "posterior_" in old:
        new.setdefault("prior_scale_", old["prior_scale"])
    if "estimators_" in old:  # a fitted vote, of which no member could be dropped
        pairs = [each for each in old["estimators"] or () if isinstance(each, tuple | list)]
        new["_is_kept_"] = {str(name): True for name, _ in pairs}
    if "refusal" in old:  # a summary
        new |= {"suspects": None, "ratios": None, "notes": (), "printed": None}
    if "records" in old:  # a comparison
        new |= {"target": "draws", "metric": None, "label": None, "level": None, "unit": "rows"}
    return new


def _posterior_1(old: _Record) -> _Record:
    new = _renamed(_frame="_scaling")(old)
    if "emcee_acceptance" in old["diagnostics"]:  # nothing had checked the chain's length
        new["diagnostics"] = old["diagnostics"] | {"emcee_is_short": True}
    return new


def _evidence_1(old: _Record) -> _Record:
    pairs = map(_SENTENCES.__getitem__, old["assumptions"])
    records = tuple(_assumption(*pair) for pair in pairs)
    new = {**old, "assumptions": records}
    readings = {"mean_soft_error": new.pop("soft_error"), "tandem": new.pop("tandem")}
    new["readings"] = {name: value for name, value in readings.items() if value is not None}
    new["quantity"] = new.pop("loss") or {
        "__record__": "error_rate",
        "soft": old["predictor"] == "probabilities",
    }
    return new


def _fit_1(old: _Record) -> _Record:
    new = _renamed(definition="density")(old)
    unseen = new.pop("unseen")
    later = {"suspect_report": None, "draw": None, "threshold": 0.5, "top_log_rate": None}
    return later | new | {"evidence": new["evidence"] and {**new["evidence"], "unseen": unseen}}


# From format 2 to format 3.

_ADDED_IN_3: dict[str, _Record] = {
    "weight_request": {"exposure_request": None, "censored_request": None},  # a scorer
    "ratios": {"ratio_name": "rate ratio", "relevance": None, "level_sds": {}},  # a summary
    "n_certified": {"scope": ()},  # a certificate
    "standardize": {"repair": False},  # a linear estimator
    "standardize clip": {"quantile": None},  # a linear regressor
    "standardize features_": {"_repair_": None, "_covers_levels_": False},  # a fitted one
    "estimators_": {"_member_": None},  # a fitted vote
    "temperature gamma_": {  # any fitted estimator
        "_subgroups_": [],
        "_has_one_group_": False,
        "_borrowed_": None,
        "_scope_": (),
        "_copies_": None,
    },
}


def _object_2(old: _Record) -> _Record:
    """A stored object does not name its class, so each kind is known by an attribute."""
    names = {"_evidence_": "_measurement_", "coef_": "features_coef_", "_is_kept_": "_kept_at_fit_"}
    new: _Record = _renamed(**names)(old)
    for mark, defaults in _ADDED_IN_3.items():
        if set(mark.split()) <= old.keys():
            new = defaults | new
    if "weight_request" in old:  # a scorer
        new["risk"] = _risk_2(old["risk"])
    if "_fit_" in old:
        new["_side_inputs_"] = ("exposure",) if new.pop("_has_exposure_", False) else ()
        new["_fit_"] = fit = _fit_2(old["_fit_"], old["posterior_"])
        if isinstance(table := old.get("features_"), dict) and fit["measurement"]:
            # Its measurement did not cover new levels.
            has_levels = any(each.get("flag", True) for each in table["encoders"])
            clause = _assumption("new_levels" if has_levels else "new_gaps", None)
            fit["measurement"]["assumptions"] += (clause,)
    return new


def _fit_2(old: _Record, posterior: _Record) -> _Record:
    """Curves had a record of their own, and a linear model took its centre from the draws."""
    names = {"doubts": "cautions", "params": "center", "top_log_rate": "highest_score"}
    new = _renamed(**names, evidence="measurement")(old)
    center = posterior["_theta"].mean(axis=0)
    refusal = "With anchor_fraction=0, a certificate needs a number for clip."
    defaults = {
        "center": center,
        "cautions": (),
        "any_level": None,
        "sandwich": None,
        "highest_score": None,
        "refusal": None if old["evidence"] else refusal,
        "threshold": 0.5,
        "standardize": False,
    }
    shares, scaling = old.get("class_shares"), posterior["_scaling"]
    if shares is not None and old["density"]["loss"].probabilistic and scaling["fit_intercept"]:
        # Format 1 divided the classes' shares out of outlier_scores, which alone read the centre.
        logs = np.log(shares.clip(1e-12))
        center.reshape(scaling["n_outputs"], -1)[:, -1] -= logs if len(logs) > 2 else np.diff(logs)
    gone = ("class_shares", "outlier_share", "prior_scale", "screened", "suspect")
    kept = {name: field for name, field in new.items() if name not in gone}
    return defaults | kept | {"__record__": "fit"}


def _density_2(old: _Record) -> _Record:
    return {name: field for name, field in old.items() if name != "repeats"}


def _risk_2(risk: Any) -> Any:
    return risk if hasattr(risk, "tune") else {"__record__": "risk_function", "function": risk}


def _unseen_2(old: _Record) -> _Record:
    new = dict(old)
    new["shared_mass"] = 0.5 * new.pop("may_share")
    return new


def _dates_2(old: _Record) -> _Record:
    """A zone was an object of zoneinfo, pytz, dateutil or datetime, not a name or an offset."""
    new: _Record = {**old, "kinds": ("dates",), "zones": (), "period": None}
    if (zone := new.pop("zone")) is not None:
        path = getattr(zone, "_filename", "").partition("zoneinfo/")[2]
        name = getattr(zone, "key", None) or getattr(zone, "zone", None) or path
        new["zones"] = (name or zone.utcoffset(datetime.datetime(2000, 1, 1)).total_seconds(),)
    return new


_FORMATS: list[tuple[dict[str, _Step], _Step]] = [
    (
        {
            "evidence": _evidence_1,
            "posterior": _posterior_1,
            "definition": _renamed(frame="scaling"),
            "fit": _fit_1,
            "unseen_columns": _with(may_share=False),
        },
        _object_1,
    ),
    (
        {
            "frame": _with(extras=np.empty(0), references=None, relevance=None),
            "levels": _with(is_random=False),
            "definition": lambda old: _density_2(old) | {"risks": list(map(_risk_2, old["risks"]))},
            "curve_density": lambda old: _renamed(fence="region")(
                _density_2(old) | {"risk": _risk_2(old["risk"])}
            ),
            "unseen_columns": _unseen_2,
            "capped_deviance": _with(keeps_total=False),
            "numbers": _with(kinds=("numbers", "durations")),
            "dates": _dates_2,
        },
        _object_2,
    ),
]

"""Every public call of the first release still binds. Its stored listing is never rewritten."""

import json
import pkgutil
from pathlib import Path

import pytest

from tests.stored.make_interface import parameters, results

RELEASED = json.loads((Path(__file__).parent / "stored" / "interface_1.json").read_text())


def breaks(released, current):
    """Describe each way in which `current` does not extend the `released` parameters."""
    old, new = (
        {n: rest for n, *rest in map(str.split, each) if n[0] != "_"}
        for each in (released, current)
    )
    for name, (kind, need) in old.items():
        if name not in new:
            yield f"{name} is gone"
        elif new[name][0] != kind:
            yield f"{name} is no longer {kind}"
        elif kind != "KEYWORD_ONLY" and list(new).index(name) != list(old).index(name):
            yield f"{name} has moved"
        elif need == "optional" and new[name][1] == "required":
            yield f"{name} has lost its default"
    for name in new.keys() - old.keys():
        if new[name] != ["KEYWORD_ONLY", "optional"] and new[name][0] != "VAR_KEYWORD":
            yield f"{name} is new, so it must be keyword-only with a default"


def test_every_name_is_still_there():
    for path in RELEASED["names"]:
        pkgutil.resolve_name(path)
        module, name = path.split(":")
        assert name.split(".")[0] in pkgutil.resolve_name(module).__all__


def test_every_call_still_binds():
    found = [
        f"{path}: {fault}"
        for path, released in RELEASED["signatures"].items()
        for fault in breaks(released, parameters(pkgutil.resolve_name(path)))
    ]
    assert not found, "\n".join(found)


def test_a_users_subclass_needs_no_new_method():
    for path, released in RELEASED["abstract_methods"].items():
        needed = getattr(pkgutil.resolve_name(path), "__abstractmethods__", ())
        assert set(needed) <= set(released), path


def test_fitted_estimators_and_their_records_keep_their_attributes():
    current = results()
    missing = [
        f"{owner}.{name}"
        for owner, names in RELEASED["attributes"].items()
        for name in names
        if not hasattr(current[owner], name)
    ]
    assert not missing


@pytest.mark.parametrize(
    ("changed", "fault"),
    [
        (lambda a, b=0, *, d=0, c=0: None, None),
        (lambda a, b=0: None, "c is gone"),
        (lambda a, *, b=0, c=0: None, "b is no longer"),
        (lambda b=0, a=0, *, c=0: None, "a has moved"),
        (lambda a, b, *, c=0: None, "b has lost its default"),
        (lambda a, b=0, d=0, *, c=0: None, "d is new"),
        (lambda a, b=0, *, c=0, d: None, "d is new"),
    ],
)
def test_each_kind_of_break_is_noticed(changed, fault):
    found = " ".join(breaks(parameters(lambda a, b=0, *, c=0: None), parameters(changed)))
    assert fault in found if fault else not found

"""The labels that put rows in groups and subgroups, as codes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skpacbayes._checks import check_not_a_name
from skpacbayes._core.rows import Rows
from skpacbayes._features.frames import unmasked
from skpacbayes._features.spelling import merge_spellings
from skpacbayes._types import Array

MOST_SUBGROUPS = 100  # each keeps measurement of its own
ONE_GROUP = (
    "groups put every row in one group, so this fit has no certificate, and its intervals treat "
    "the rows as independent. A certificate needs many groups, such as patients or customers."
)


@dataclass(frozen=True)
class Labelling:
    """One code for each row, or None. `names` are the subgroups' labels."""

    groups: Array | None
    subgroups: Array | None
    names: list[Any]

    def onto(self, rows: Rows, which: Array | slice = slice(None)) -> Rows:
        """Return `rows`, which are the training rows `which`, with their codes."""
        groups, subgroups = (
            None if codes is None else codes[which] for codes in (self.groups, self.subgroups)
        )
        return replace(rows, groups=groups, subgroups=subgroups)


def read_labelling(groups: Any, subgroups: Any, n_rows: int) -> Labelling:
    group_codes, _ = _codes("groups", groups, n_rows)
    subgroup_codes, names = _codes("subgroups", subgroups, n_rows)
    if len(names) > MOST_SUBGROUPS:
        raise ValueError(
            f"subgroups holds {len(names):,} labels, and the limit is {MOST_SUBGROUPS}. It is for "
            "a few large parts of the data, such as sites. For repeated subjects, use groups."
        )
    return Labelling(group_codes, subgroup_codes, names)


def _codes(name: str, labels: Any, n_rows: int) -> tuple[Array | None, list[Any]]:
    """Number the labels as they first appear, so that their type and order change nothing."""
    if labels is None:
        return None, []
    check_not_a_name(name, labels)
    if isinstance(labels, list | tuple) and all(isinstance(each, tuple) for each in labels):
        labels = np.fromiter(labels, object)  # such as (site, sex), which is one label
    values = np.asarray(
        unmasked(labels), dtype=object if isinstance(labels, list | tuple) else None
    )
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must hold one label for each of the {n_rows} rows; its shape is "
            f"{values.shape}."
        )
    known: dict[Any, int] = {}
    each = list(values.ravel()) if values.dtype.kind in "mM" else values.ravel().tolist()
    try:
        usual = merge_spellings(each, keeps_rivals=name != "groups")  # larger groups are safe
        codes = np.array([known.setdefault(usual.get(label, label), len(known)) for label in each])
    except TypeError as error:
        raise ValueError(f"{name} must hold labels such as numbers or text: {error}.") from error
    # NaN and NaT differ from themselves, and pandas' NA is not sure.
    if any(label is None or str(label == label) != "True" for label in known):
        raise ValueError(f"{name} has missing labels. Give every row one.")
    return codes, list(map(_plain, known))


def _plain(label: Any) -> Any:
    """Return a label as a user would write it."""
    if isinstance(label, np.datetime64):
        return np.datetime64(np.datetime_as_string(label, unit="auto"))
    if isinstance(label, tuple):
        return tuple(map(_plain, label))
    return label.item() if isinstance(label, np.number | np.str_ | np.bool_) else label

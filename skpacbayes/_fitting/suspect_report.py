"""What a fit tells its user about the rows that it distrusts."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skpacbayes._fitting.start import Start
from skpacbayes._models.linear.design import make_design
from skpacbayes._robust.codes import coded_rows
from skpacbayes._robust.levels import lost_levels
from skpacbayes._robust.pattern import is_predictable
from skpacbayes._storage import stored
from skpacbayes.exceptions import ContaminationWarning

_MANY = 0.1  # of the rows
_PLAUSIBLE = np.array([8.0, 30.0])  # sds of y, for the responses and for their predictions
_ADVICE = (
    "Look at the rows in suspect_. If they are right, the model does not describe them: transform "
    "y, add terms with features=, or use risk='mean'."
)


@stored("suspect_report")
@dataclass(frozen=True)
class SuspectReport:
    """`n_far` of the suspects lie far out in X. `pattern` says why they may be real after all."""

    n_suspects: int
    n_far: int
    n_rows: int
    is_label: bool
    pattern: str | None

    def __str__(self) -> str:
        if not self.n_suspects:
            return f"None of the {self.n_rows} training rows is suspect."
        near = (
            "have a label that is more likely wrong than right"
            if self.is_label
            else "have a y that stands apart from the noise of the others"
        )
        counts = {near: self.n_suspects - self.n_far, "lie far out in X and do not fit": self.n_far}
        why = ", and ".join(f"{count} {reason}" for reason, count in counts.items() if count)
        line = (
            f"{self.n_suspects} of the {self.n_rows} training rows are suspect (suspect_): {why}."
        )
        return f"{line} {self.pattern}, so they may be real." if self.pattern else line


def report_suspects(start: Start, names: Sequence[str]) -> SuspectReport:
    """Count the suspects, and warn if the fit overrules rows that look like structure."""
    pattern = _pattern(start, names)
    if pattern and (start.settings.is_robust or start.screened.any()):
        message = f"{pattern}, so they may be real and not corrupt. {_ADVICE}"
        warnings.warn(message, ContaminationWarning, stacklevel=2)
    n_suspects, n_far = int(start.outliers.sum()), int(np.sum(start.outliers & start.far))
    return SuspectReport(n_suspects, n_far, len(start.rows), start.rows.n_classes > 0, pattern)


def _pattern(start: Start, names: Sequence[str]) -> str | None:
    """Say what the suspect rows have in common, if they look more like structure than accident."""
    used = start.rows.weights > 0
    rows, suspect, far = start.rows.take(used), start.outliers[used], start.far[used]
    if suspect.sum() < 2:
        return None
    for column, members in lost_levels(rows, suspect).items():
        if members.sum() > 2:
            return (
                f"{np.sum(suspect & members)} of the {members.sum()} rows of a whole level of "
                f"column {names[column]!r} are suspect"
            )
    if rows.n_classes:  # wrong labels can be seen only where X predicts the label well
        return None
    fitted = make_design(rows, start.scaling).scores(start.theta)[:, 0]
    if is_predictable(rows.take(~far), suspect[~far], fitted[~far]):
        return f"The {np.sum(suspect & ~far)} suspect rows can be predicted from X"
    group, trusted = suspect & far & ~coded_rows(rows), rows.y[~suspect]
    if group.sum() <= max(_MANY * len(rows), 5):
        return None
    predicted = start.scaling.y_center + start.scaling.y_scale * fitted
    reach = np.median(np.abs([rows.y[group], predicted[group]] - trusted.mean()), axis=1)
    if np.all(reach < _PLAUSIBLE * trusted.std()):
        return f"{group.sum()} suspect rows lie together in X, and neither X nor y is wild there"
    return None

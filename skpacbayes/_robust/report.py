"""What a fit tells its user about the rows that it distrusts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from skpacbayes._core.rows import Rows
from skpacbayes._models.curve.hypotheses import CurveClass
from skpacbayes._models.curve.start import CurveStart
from skpacbayes._models.linear.blocks import Layout
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._models.linear.start import Start
from skpacbayes._robust.codes import coded_rows
from skpacbayes._robust.curve import follows_x
from skpacbayes._robust.levels import lost_levels
from skpacbayes._robust.pattern import is_predictable
from skpacbayes._robust.sway import sway
from skpacbayes._robust.totals import close_share, log_ratios, sway_of_high, top_share
from skpacbayes._storage import stored
from skpacbayes._warnings import warn
from skpacbayes.exceptions import ContaminationWarning

_MANY = 0.1  # of the rows
_PLAUSIBLE = np.array([8.0, 30.0])  # sds of y, for the responses and for their predictions
_SAMPLE = 512  # suspect rows among which a code is looked for
_CODE_DISTANCE = 20.0  # sds; a nearer value moves a prediction too little to warn of
_SWAYED = 1.25  # the factor by which a few rows may raise the others' RMSE in silence
_SWAYED_DEVIANCE = 1.8  # the same for their deviance; real medical costs seldom reach it
_CURVES = 'add curves and interactions with features="flexible", '
_ADVICE = (
    "Look at the rows in suspect_. If they are right, the model does not describe them: transform "
    "y, {}or use risk='mean'."
)


@stored("suspect_report")
@dataclass(frozen=True)
class SuspectReport:
    """`n_far` of the suspects lie far out in X. `pattern` says why they may be real after all.

    `cautions` are the other things that the fit warned of. `means` are those of a regression's y,
    with the suspects and without them.
    """

    n_suspects: int
    n_far: int
    n_rows: int
    is_label: bool
    pattern: str | None
    cautions: tuple[str, ...] = ()
    means: tuple[float, ...] = ()

    def __str__(self) -> str:
        doubt = [f"{self.pattern}, so they may be real."] if self.pattern else []
        shift = "The mean of y is {:.4g} with all rows, and {:.4g} with the trusted ones."
        means = [shift.format(*self.means)] if self.means else []
        return " ".join([self._count(), *means, *doubt, *self.cautions])

    def _count(self) -> str:
        if not self.n_suspects:
            return f"None of the {self.n_rows} training rows is suspect."
        near = (
            "a label that is more likely wrong than right"
            if self.is_label
            else "a y that stands apart from the noise of the others"
        )
        reasons = [
            (self.n_suspects - self.n_far, f"has {near}", f"have {near}"),
            (self.n_far, "lies far out in X and does not fit", "lie far out in X and do not fit"),
        ]
        why = ", and ".join(f"{n} {one if n == 1 else many}" for n, one, many in reasons if n)
        verb = "is" if self.n_suspects == 1 else "are"
        return (
            f"{self.n_suspects} of the {self.n_rows} training rows {verb} suspect (suspect_): "
            f"{why}."
        )


def report_suspects(model: Any, own: Any, start: Start, names: Sequence[str]) -> SuspectReport:
    """Count the suspects, and warn where the start's verdict may lead to a poor fit."""
    if isinstance(model, CurveClass):
        return _report_curve(replace(own, tangent=start), len(start.given))
    layout = model.layout
    pattern, cautions = _pattern(start, layout, names), []
    if start.settings.is_robust or start.screened.any():
        cautions = [
            text for text in (_ignored_code(start, layout, names), _trusted_tail(start)) if text
        ]
        advice = _ADVICE.format("" if layout.has_dictionary else _CURVES)
        doubt = [f"{pattern}, so they may be real and not corrupt. {advice}"] if pattern else []
        for message in doubt + cautions:
            warn(message, ContaminationWarning)
    n_suspects, n_far = int(start.outliers.sum()), int(np.sum(start.outliers & start.far))
    rows, is_label = start.rows, start.rows.n_classes > 0
    parts = (rows, rows.take(~start.outliers)) if n_suspects and not is_label else ()
    means = tuple(float(np.average(part.y, weights=part.weights)) for part in parts)
    return SuspectReport(
        n_suspects, n_far, len(start.given), is_label, pattern, tuple(cautions), means
    )


def _own_columns(start: Start, layout: Layout) -> Rows:
    """Return the rows without a dictionary's columns, which come last, and are no levels."""
    rows = start.rows
    return replace(rows, X=rows.X[:, : layout.is_own.sum()]) if layout.has_dictionary else rows


def _ignored_code(start: Start, layout: Layout, names: Sequence[str]) -> str | None:
    """Name the furthest value that several suspects share, since new rows will hold it too."""
    if np.count_nonzero(start.outliers & start.far) < 2:
        return None
    rows, scaling = _own_columns(start, layout), start.scaling
    if layout.has_dictionary:  # whose scaling holds the groups' prior scales
        trusted = rows.take(~start.outliers & (rows.weights > 0))
        scaling = fit_scaling(trusted, fit_intercept=scaling.fit_intercept, center=True)
    ignored = rows.take(start.outliers & start.far)
    X = ignored.take(ignored.sample(_SAMPLE)).read()
    X = X.toarray() if sparse.issparse(X) else X
    distances = np.abs(X - scaling.x_center) / scaling.x_scale
    ordered = np.sort(np.where(distances > _CODE_DISTANCE, X, np.nan), axis=0)
    tied = np.where(ordered[1:] == ordered[:-1], ordered[1:], scaling.x_center)
    distances = np.abs(tied - scaling.x_center) / scaling.x_scale
    row, column = np.unravel_index(np.argmax(distances), distances.shape)
    value = tied[row, column]
    # Whole numbers in the wrong unit tie by chance, but most of them differ.
    n_far = np.count_nonzero(~np.isnan(ordered[:, column]))
    if not distances[row, column] or 2 * np.sum(X[:, column] == value) <= n_far:
        return None
    return (
        f"Several suspect rows hold {value:g} in column {names[int(column)]!r}, far from its other "
        "values. The fit ignores them, and may predict badly for new rows that hold it. If it "
        "stands for a missing value, write NaN instead, and use features='auto'."
    )


def _trusted_tail(start: Start) -> str | None:
    """Say if a few rows decide a robust fit, because no gap sets them apart from a long tail."""
    risk = start.settings.risk
    if not getattr(risk, "_is_automatic", False):  # the user has said what to withstand
        return None
    if start.loss.traits.log_link:
        return _doubtful_total(start)
    if not start.loss.traits.quadratic:
        return None
    n_far, factor = sway(make_design(start.rows.take(start.trusted), start.scaling), start.theta)
    if factor <= _SWAYED:
        return None
    return (
        f"The fit misses {n_far} of the trusted rows by far, and following them makes its error on "
        f"the others {factor:.1f} times as large. The robust start took them for a long tail of y. "
        "Look at the highest outlier_scores. If those rows are wrong, tell the risk what share "
        "to withstand, as in contamination=0.1 or TrimmedMean(trim=0.1)."
    )


def _doubtful_total(start: Start) -> str | None:
    """Say if much of a total rests on the verdict on a long tail, whichever way that went."""
    among = (start.rows.weights > 0) & (start.rows.y > 0) & ~(start.outliers & start.far)
    if not (trusted := start.trusted[among]).any():
        return None
    ratios, pulls = log_ratios(make_design(start.rows.take(among), start.scaling), start.theta)
    if share := close_share(ratios, pulls, trusted):
        return (
            f"The suspect rows carry {share:.0%} of the total of y, and no clear gap sets them "
            "apart from the other rows. Look at the rows in suspect_. If they are right, the "
            "predictions are much too low: use risk='mean'."
        )
    if share := top_share(ratios[trusted], pulls[trusted]):
        return (
            f"The 1% of the positive responses that are furthest above their predictions carry "
            f"{share:.0%} of the total that the fit follows. The robust start took them for a long "
            "tail. Look at the highest outlier_scores. If those rows are wrong, tell the risk what "
            "share to leave out, as in risk=TrimmedMean(trim=0.02)."
        )
    design = make_design(start.rows.take(start.trusted), start.scaling)
    n_high, factor = sway_of_high(design, start.theta)
    if factor > _SWAYED_DEVIANCE:
        return (
            f"The fit follows {n_high} of the trusted responses far above the rest, which makes "
            f"its deviance on the other rows {factor:.1f} times as large. The robust start took "
            "them for a long tail. Look at the largest responses and the highest outlier_scores. "
            "If those rows are wrong, drop them, or pass risk=TrimmedMean(trim=0.1)."
        )
    return None


def _pattern(start: Start, layout: Layout, names: Sequence[str]) -> str | None:
    """Say what the suspect rows have in common, if they look more like structure than accident."""
    used = start.rows.weights > 0
    rows, suspect, far = (
        _own_columns(start, layout).take(used),
        start.outliers[used],
        start.far[used],
    )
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
    fitted = make_design(start.rows.take(used), start.scaling).scores(start.theta)[:, 0]
    if is_predictable(rows.take(~far), suspect[~far], fitted[~far]):
        return f"The {np.sum(suspect & ~far)} suspect rows can be predicted from X"
    group, trusted = suspect & far & ~coded_rows(rows), rows.y[~suspect]
    if group.sum() <= max(_MANY * len(rows), 5):
        return None
    scores = start.scaling.y_center + start.scaling.y_scale * fitted
    predicted = rows.family.mean(scores if rows.offset is None else scores + rows.offset)
    reach = np.median(np.abs([rows.y[group], predicted[group]] - trusted.mean()), axis=1)
    if np.all(reach < _PLAUSIBLE * trusted.std()):
        return f"{group.sum()} suspect rows lie together in X, and neither X nor y is wild there"
    return None


def _report_curve(start: CurveStart, n_rows: int) -> SuspectReport:
    """Count the suspects, and warn if the fit overrules rows that lie together."""
    suspect, pattern = start.tangent.outliers, None
    if follows_x(start.rows, suspect, start.modes.fitted[0]):
        pattern = f"The {suspect.sum()} suspect rows lie together in X"
        if start.tangent.settings.is_robust:
            warn(
                f"{pattern}, so they may be real and not corrupt. Look at the rows in suspect_. If "
                "they are right, func does not describe them: change it, or use risk='mean'.",
                ContaminationWarning,
            )
    return SuspectReport(int(suspect.sum()), 0, n_rows, False, pattern)

"""The result of a comparison, and its displays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skpacbayes._checks import check_count
from skpacbayes._render import Block, Grid, Paragraphs, Rendered
from skpacbayes._storage import Stored
from skpacbayes._types import Array
from skpacbayes.model_selection._scores import metric_name

_Cell = tuple[str | None, float, str]  # corruption (None if clean), fraction, estimator


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Stored, Rendered):
    """The result of `compare_posteriors`. It prints as a table of means over the splits.

    Attributes
    ----------
    records : list of dict
        One for each corruption, fraction, estimator and split, with these keys:

        - "estimator", "corruption" (None if none was asked for), "fraction", "split".
        - "score" and "robust_score": of `predict` on the test fold; lower is better. The latter
          drops the worst 20%, within each class, and is NaN without `predict_proba`.
          A deviance is NaN if a prediction is not positive.
        - "metric_score": the `metric` of the fitted model on the test fold, or NaN.
        - "certificate", "kl", "clip", "certified_loss": of the `target`; NaN or None if missing.
        - "refusal": why there is no certificate, or None.
        - "caveat": why the certificate is not a strict guarantee, or None.
        - "fit_time": in seconds.
        - "coef": of shape (n_outputs, n_columns), in the units of X, or None unless the model is
          linear in X's own columns.
    score_name : str
        "RMSE", "error rate", "share of misordered pairs", or a deviance such as "poisson deviance".
    robust_score_name : str
        Such as "trimmed RMSE".
    delta : float
    column_scales : dict of str to float
        The standard deviation of each column of X, if any record has coefficients.
    target, metric, label, level
        What was certified.
    unit : {"rows", "groups"}
    corrupt_test : bool
        Whether the test folds were corrupted as the training folds were.
    """

    records: list[dict[str, Any]]
    score_name: str
    robust_score_name: str
    delta: float
    column_scales: dict[str, float]
    target: str
    metric: str | None
    label: Any
    level: float | None
    unit: str
    corrupt_test: bool = False

    def to_frame(self) -> Any:
        """Return `records`, without the coefficients, as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.records).drop(columns="coef")

    def moved_coefficients(self, top: int = 3) -> list[dict[str, Any]]:
        """Return the coefficients, averaged over the splits, that moved the most.

        A corrupted fit is set against the same estimator's clean fit. A clean fit, or one that
        has none, is set against the first linear estimator under the same corruption.

        Parameters
        ----------
        top : int, default=3
            How many to return for each estimator and corruption.

        Returns
        -------
        list of dict
            With "estimator", "corruption", "fraction", "against" (the reference, in words),
            "column", "output" (the row of ``coef_``), "before", "after", and "shift": the change
            times the column's standard deviation, by whose size they are ranked.
        """
        top, moves = check_count("top", top), []
        means, names = self._mean_coefficients(), list(self.column_scales)
        scales = np.array(list(self.column_scales.values()))
        for cell, after in means.items():
            kind, fraction, name = cell
            reference: _Cell = (None, 0.0, name)
            against = "its clean fit"
            if reference == cell or reference not in means:
                reference = next(other for other in means if other[:2] == cell[:2])
                against = str(reference[2])
            before = means[reference]
            if reference == cell or before.shape != after.shape:
                continue
            shifts = (after - before) * scales
            for flat in np.argsort(-np.abs(shifts), axis=None, kind="stable")[:top]:
                output, column = divmod(int(flat), len(names))
                moves.append(
                    {
                        "estimator": name,
                        "corruption": kind,
                        "fraction": fraction,
                        "against": against,
                        "column": names[column],
                        "output": output,
                        "before": float(before[output, column]),
                        "after": float(after[output, column]),
                        "shift": float(shifts[output, column]),
                    }
                )
        return moves

    def _blocks(self) -> list[Block]:
        blocks: list[Block] = [Grid(self._means()), Paragraphs(self._notes())]
        return [*blocks, Grid(moves)] if (moves := self._moves()) else blocks

    def _by_cell(self) -> dict[_Cell, list[dict[str, Any]]]:
        """Group the records; each kind of corruption repeats the clean ones."""
        cells: dict[_Cell, dict[int, dict[str, Any]]] = {}
        for record in self.records:
            kind = record["corruption"] if record["fraction"] else None
            cell = (kind, record["fraction"], record["estimator"])
            cells.setdefault(cell, {})[record["split"]] = record
        return {cell: list(splits.values()) for cell, splits in cells.items()}

    def _mean_coefficients(self) -> dict[_Cell, Array]:
        means = {}
        for cell, records in self._by_cell().items():
            coefs = [record["coef"] for record in records]
            shapes = {np.shape(coef) for coef in coefs}
            if len(shapes) == 1 and shapes.pop()[1:] == (len(self.column_scales),):
                means[cell] = np.mean(coefs, axis=0)
        return means

    def _means(self) -> list[list[str]]:
        measured = {"score": self.score_name, "robust_score": self.robust_score_name}
        if self.metric is not None:
            measured["metric_score"] = metric_name(self.metric, self.label, self.level)
        rows = [["training rows", "estimator", *measured.values(), "certificate", "KL", "fit (s)"]]
        for (kind, fraction, name), records in self._by_cell().items():
            bound, kl, seconds, *figures = (
                np.array([record[key] for record in records])
                for key in ("certificate", "kl", "fit_time", *measured)
            )
            certified = ["none", "-"]
            if not np.isnan(bound).any():
                mark = "*" if any(record["caveat"] for record in records) else ""
                certified = [_digits(bound.mean()) + mark, f"{kl.mean():.1f}"]
            scores = map(_with_spread, figures)
            place = [_condition(kind, fraction), str(name)]
            rows.append([*place, *scores, *certified, f"{seconds.mean():.2f}"])
        return rows

    def _moves(self) -> list[list[str]]:
        rows = [["training rows", "estimator", "against", "coefficient that moved most"]]
        for move in self.moved_coefficients(top=1):
            place = [_condition(move["corruption"], move["fraction"]), str(move["estimator"])]
            change = f"{move['column']}: {move['before']:.4g} to {move['after']:.4g}"
            rows.append([*place, move["against"], change])
        return rows if len(rows) > 1 else []

    def _notes(self) -> list[str]:
        n_splits = len({record["split"] for record in self.records})
        folds = "test folds" + ", corrupted as the training rows are" * self.corrupt_test
        notes = [f"Scores: predict on the {folds}, mean ± sd over {n_splits} splits."]
        unscored = [record["estimator"] for record in self.records if np.isnan(record["score"])]
        notes += [f"{name} has no deviance, since it predicts 0 or less." for name in unscored]
        certified = [record for record in self.records if record["refusal"] is None]
        if certified:
            notes += self._about_certificates(certified)
        notes += [f"* {record['caveat']}" for record in certified if record["caveat"]]
        refused = [record for record in self.records if record["refusal"]]
        notes += [f"No certificate for {r['estimator']}. {r['refusal']}" for r in refused]
        return list(dict.fromkeys(notes))

    def _about_certificates(self, certified: list[dict[str, Any]]) -> list[str]:
        notes, quantity = [], "error rate"
        if self.metric is not None:
            quantity = metric_name(self.metric, self.label, self.level)
        elif self.score_name != "error rate":
            quantity = " or ".join(_capped_losses(certified))
            if len({record["certified_loss"] for record in certified}) > 1:
                notes.append("The certified losses differ, so not all certificates compare.")
        subject = "predict" if self.target == "predict" else "their draws"
        bounds = "lower bounds" if self.metric == "auc" else "bounds"
        note = (
            f"Certificate: the mean of the fits' {bounds} (delta = {self.delta:g}) on the true "
            f"{quantity} of {subject}{' in a new group' * (self.unit == 'groups')}."
        )
        if self.target != "predict" or quantity != self.score_name:
            note += f" It does not bound the {self.score_name} of predict."
        return [*notes, note + " For AUC, higher is better." * (self.metric == "auc")]


def _capped_losses(certified: list[dict[str, Any]]) -> Iterator[str]:
    clips: dict[str, list[float]] = {}
    for record in certified:
        clips.setdefault(record["certified_loss"].split(" (threshold")[0], []).append(
            record["clip"]
        )
    for loss, each in clips.items():
        is_deviance = loss.endswith("deviance")
        ends = np.power([min(each), max(each)], 2 if is_deviance else 1)
        span = " to ".join(dict.fromkeys(f"{end:.4g}" for end in ends))
        yield (
            f"{loss}, capped at {span},"
            if is_deviance
            else f"{loss} loss, capped at a residual of {span},"
        )


def _condition(kind: str | None, fraction: float) -> str:
    return "as given" if kind is None else f"{kind} {100 * fraction:g}%"


def _digits(value: float) -> str:
    """Return four significant digits, with no exponent below a million."""
    return f"{float(f'{value:.4g}'):g}"


def _with_spread(values: Array) -> str:
    if np.isnan(values).any():
        return "-"
    spread = f" ± {float(f'{values.std(ddof=1):.2g}'):g}" if len(values) > 1 else ""
    return _digits(values.mean()) + spread

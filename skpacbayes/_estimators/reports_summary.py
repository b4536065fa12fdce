"""The printable summary of a posterior."""

import math
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from skpacbayes._certificates.record import Certificate
from skpacbayes._render import Block, Grid, Rendered, Verbatim
from skpacbayes._storage import Stored
from skpacbayes._types import Array

_DIGITS = (4, 15)


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Stored, Rendered):
    """Coefficients, sampler diagnostics and the certificate. Print it, or call `to_frame`.

    Attributes
    ----------
    title : str
    labels : dict of lists
        Each row's "feature" and, with more than two classes, its "class"; or its "parameter".
    values : ndarray of shape (n_rows, 4)
        The mean, the sd, and the interval's lower and upper ends.
    level : float
    diagnostics : dict
    certificate : Certificate or None
    refusal : str or None
        Why there is no certificate.
    suspects : str or None
        How many training rows the fit distrusts, and why. None if it did not look.
    ratios : ndarray of shape (n_rows, 3) or None
        With a log link: the exponentials of the mean and of the interval's ends. Each is the factor
        by which one more unit of a feature multiplies the rate; the intercept's is the base rate.
    notes : tuple of str
        How to read the table and, for a curve, what the fit warned of.
    printed : ndarray of bool of shape (n_rows,), or None
        The rows that are printed, if not all. `to_frame` has every row.
    """

    title: str
    labels: dict[str, list[Any]]
    values: Array
    level: float
    diagnostics: dict[str, float]
    certificate: Certificate | None
    refusal: str | None
    suspects: str | None = field(default=None, kw_only=True)
    ratios: Array | None = field(default=None, kw_only=True)
    notes: tuple[str, ...] = field(default=(), kw_only=True)
    printed: Array | None = field(default=None, kw_only=True)

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame with the columns mean, sd, lower and upper.

        With a log link, rate_ratio, rate_ratio_lower and rate_ratio_upper follow.
        """
        import pandas as pd

        table = pd.DataFrame(self.values, columns=["mean", "sd", "lower", "upper"], copy=True)
        if self.ratios is not None:
            table[["rate_ratio", "rate_ratio_lower", "rate_ratio_upper"]] = self.ratios
        return table.assign(**self.labels).set_index(list(self.labels))

    def _blocks(self) -> list[Block]:
        rows = self._cells()
        table = Grid(rows, n_numbers=len(rows[0]) - len(self.labels))
        return [Verbatim(self.title), table, Verbatim(self._footer())]

    def _cells(self) -> list[list[str]]:
        ends = [f"{50 + side * self.level:.10g}%" for side in (-50, 50)]
        rows = [[*self.labels, "mean", "sd", *ends]]
        for *names, (mean, sd, lower, upper) in zip(
            *self.labels.values(), self.values.tolist(), strict=True
        ):
            # Enough digits to tell the interval's ends apart.
            needed = math.ceil(math.log10(abs(mean) / sd)) + 2 if mean and sd else 0
            digits = min(max(needed, _DIGITS[0]), _DIGITS[1])
            middle, *ends = (f"{value:.{digits}g}" for value in (mean, lower, upper))
            rows.append([*map(str, names), middle, f"{sd:.3g}", *ends])
        if self.ratios is not None:
            added = [["rate ratio", *(f"ratio {end}" for end in rows[0][-2:])]]
            added += [_ratio_cells(*each) for each in self.ratios.tolist()]
            rows = [row + more for row, more in zip(rows, added, strict=True)]
        return rows if self.printed is None else list(compress(rows, [True, *self.printed]))

    def _footer(self) -> str:
        width = max(map(len, self.diagnostics))
        lines = [f"  {name:<{width}}  {value:.6g}" for name, value in self.diagnostics.items()]
        verdict = str(self.certificate or f"There is none. {self.refusal}")
        suspects = [self.suspects, ""] if self.suspects else []
        notes = [line for note in self.notes for line in (note, "")]
        return "\n".join([*suspects, *notes, "Sampler", *lines, "", "Certificate", verdict])


def _ratio_cells(ratio: float, lower: float, upper: float) -> list[str]:
    """A column in small units has a ratio near 1, whose ends differ only in late digits."""
    needed = math.ceil(math.log10(ratio / (upper - lower))) + 2 if 0 < lower < upper < 1e300 else 0
    digits = min(max(needed, _DIGITS[0]), _DIGITS[1])
    return [f"{value:.{digits}g}" for value in (ratio, lower, upper)]

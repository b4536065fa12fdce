"""The certificate against δ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from skpacbayes._certificates.record import Certificate
from skpacbayes.model_selection import certify
from skpacbayes.plotting._display import (
    Display,
    bound_name,
    certified_quantity,
    check_grid,
    legend_label,
    measured_name,
    note_infinite,
)


@dataclass(kw_only=True, eq=False, repr=False)
class CertificateDisplay(Display):
    """The certificate of one fit against δ, beside the figure measured on the certified rows.

    Each point holds on its own: choose δ, and the method, before looking.

    Parameters
    ----------
    certificates : list of Certificate
    name : str, default=None
        The curve's label. None is the method.

    Attributes
    ----------
    line_ : matplotlib Line2D
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skpacbayes import GibbsRegressor
    >>> model = GibbsRegressor(random_state=0).fit(*load_diabetes(return_X_y=True))
    >>> display = CertificateDisplay.from_estimator(model, deltas=[0.01, 0.05])
    >>> display.certificates[1].value == model.bound(0.05)
    True
    """

    certificates: list[Certificate]
    name: str | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        deltas: ArrayLike | None = None,
        name: str | None = None,
        ax: Axes | None = None,
        **options: Any,
    ) -> "CertificateDisplay":
        """Draw the certificates of a fitted estimator, pipeline or search. Nothing is refitted.

        Parameters
        ----------
        estimator : estimator
            Whatever `skpacbayes.certify` accepts.
        deltas : array-like of floats in (0, 1), default=None
            None is 25 values from 1e-6 to 0.5.
        name : str, default=None
        ax : matplotlib Axes, default=None
        **options
            For `skpacbayes.certify`, such as `method` or `metric`.

        Returns
        -------
        CertificateDisplay
        """
        grid = check_grid("deltas", np.geomspace(1e-6, 0.5, 25) if deltas is None else deltas, 1)
        certificates = [certify(estimator, delta, **options) for delta in grid]
        return cls(certificates=certificates, name=name).plot(ax)

    def _draw(self, ax: Axes) -> None:
        first = self.certificates[0]
        deltas, values = np.transpose([(each.delta, each.value) for each in self.certificates])
        (self.line_,) = ax.semilogx(
            deltas,
            values,
            marker=".",
            label=legend_label(
                f"{first.method} {bound_name(first)}" if self.name is None else self.name
            ),
        )
        note_infinite(ax, deltas, values)
        # Curves of one fit on shared axes have one empirical loss between them.
        label = f"{measured_name(first)}: {first.empirical:.4g}"
        if label not in ax.get_legend_handles_labels()[1]:
            ax.axhline(first.empirical, color=self.line_.get_color(), linestyle=":", label=label)
        ax.set(xlabel="δ, the probability that the bound fails", ylabel=certified_quantity(first))

"""What the displays share: their axes, and labels that show a user's text as it is."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import TypeVar

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from skpacbayes._certificates.record import Certificate
from skpacbayes._checks import check_number
from skpacbayes._storage import PickledByPublicName
from skpacbayes._types import Array
from skpacbayes.model_selection._scores import metric_name

_Self = TypeVar("_Self", bound="Display")
_BAND = 0.6  # of the distance between two rows of intervals, shared by the tables
_INVISIBLE = "\N{ZERO WIDTH SPACE}"  # a legend skips labels that start with an underscore


class Display(PickledByPublicName, ABC):
    """Base class of the displays."""

    @abstractmethod
    def _draw(self, ax: Axes) -> None:
        """Add the artists and the axes' labels."""

    def _size(self) -> tuple[float, float] | None:
        return None

    def plot(self: _Self, ax: Axes | None = None) -> _Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            None opens a new figure.

        Returns
        -------
        self
        """
        if ax is None:
            _, ax = plt.subplots(figsize=self._size(), layout="constrained")
        if not isinstance(ax, Axes):
            raise ValueError(f"ax must be one matplotlib Axes or None; got {ax!r}.")
        self._draw(ax)
        if ax.get_legend_handles_labels()[0]:
            for text in ax.legend().get_texts():
                text.set_text(text.get_text().removeprefix(_INVISIBLE))
        self.ax_, self.figure_ = ax, ax.figure
        return self


def plain(text: object) -> str:
    """Return `text` such that matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


def legend_label(text: object) -> str:
    return (_INVISIBLE if str(text).startswith("_") else "") + plain(text)


def certified_quantity(certificate: Certificate) -> str:
    """Return an axis label that says what a certificate is about."""
    loss = "error rate" if certificate.loss == "zero_one" else certificate.loss
    if certificate.metric is not None:
        loss = metric_name(certificate.metric, certificate.label, certificate.level)
    elif not loss.endswith(("rate", "deviance")):
        loss += " loss"
    words = f"{loss} of {'predict' if certificate.target == 'predict' else 'the draws'}"
    words += " in a new group" * (certificate.unit == "groups")
    if certificate.subgroup is not None:
        words += f",\nin subgroup {certificate.subgroup!r}"
    if certificate.transform is not None:
        words += f",\non the scale of {certificate.transform}(y)"
    if certificate.clip is not None and loss.endswith("deviance"):
        words += f",\ncapped at {certificate.clip**2:.3g}"
    elif certificate.clip is not None:
        words += f",\ncapped at a residual of {certificate.clip:.3g}"
    return plain(words)


def bound_name(certificate: Certificate) -> str:
    return "lower bound" if certificate.metric == "auc" else "bound"


def note_infinite(ax: Axes, positions: ArrayLike, bounds: ArrayLike) -> None:
    """Mark at the top of the axes the bounds that are infinite, and so cannot be drawn."""
    if len(lost := np.asarray(positions)[np.isinf(bounds)]):
        top, label = np.full(len(lost), 0.98), "no finite bound"
        ax.plot(lost, top, "^", color="C3", transform=ax.get_xaxis_transform(), label=label)


def measured_name(certificate: Certificate) -> str:
    """Say what `empirical` was measured on."""
    return f"measured on the certified {certificate.unit}"


def check_grid(name: str, values: ArrayLike, high: float = np.inf) -> list[float]:
    """Return positive numbers below `high`, sorted."""
    if np.ndim(values) != 1 or not np.size(values):
        raise ValueError(f"{name} must be a non-empty list of numbers; got {values!r}.")
    return sorted(check_number(name, value, 0, high) for value in np.asarray(values).tolist())


def check_features(features: Sequence[str] | None, names: list[str]) -> Sequence[str]:
    """Return the names to show, which are all of them by default."""
    if features is None:
        return names
    if isinstance(features, str) or not len(features) or not set(features) <= set(names):
        raise ValueError(f"features must list some of the names {names[:20]}; got {features!r}.")
    return features


def draw_intervals(ax: Axes, labels: Collection[object], tables: Collection[Array]) -> list[Line2D]:
    """Draw a row for each label, with each table's mean and interval, and return the means."""
    rows, lines = np.arange(len(labels)), []
    for place, table in enumerate(tables):
        heights = rows + _BAND * ((place + 0.5) / len(tables) - 0.5)
        lines += ax.plot(table[:, 0], heights, "o", markersize=4)
        ax.hlines(heights, table[:, 1], table[:, 2], color=lines[-1].get_color())
    ax.set_yticks(rows, [plain(label) for label in labels])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    return lines

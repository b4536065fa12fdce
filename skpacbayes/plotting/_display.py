"""What the displays share: their axes, and labels that show a user's text as it is."""

from abc import ABC, abstractmethod
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skpacbayes._checks import check_number
from skpacbayes._core.certificate import Certificate
from skpacbayes._estimators.linear import LinearGibbs
from skpacbayes._public_name import PickledByPublicName

_Self = TypeVar("_Self", bound="Display")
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
    loss = "error rate" if certificate.loss == "zero_one" else f"{certificate.loss} loss"
    subject = "predict" if certificate.target == "predict" else "the draws"
    cap = "" if certificate.clip is None else f",\ncapped at a residual of {certificate.clip:.3g}"
    return plain(f"{loss} of {subject}{cap}")


def check_grid(name: str, values: ArrayLike, high: float = np.inf) -> list[float]:
    """Return positive numbers below `high`, sorted."""
    if np.ndim(values) != 1 or not np.size(values):
        raise ValueError(f"{name} must be a non-empty list of numbers; got {values!r}.")
    return sorted(check_number(name, value, 0, high) for value in np.asarray(values).tolist())


def check_linear(estimator: Any) -> Any:
    """Return `estimator`, which must be a fitted linear estimator of this package."""
    if not isinstance(estimator, LinearGibbs):
        raise ValueError(
            "This display needs one of skpacbayes' four linear estimators; got a "
            f"{type(estimator).__name__}. From a pipeline pass its last step, and from a search "
            "its best_estimator_."
        )
    check_is_fitted(estimator)
    return estimator

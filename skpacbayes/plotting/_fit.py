"""A regression's rows, with its fitted bands."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from skpacbayes._checks import check_flag
from skpacbayes._families.positive import exposures
from skpacbayes._features.frames import column_names, is_frame, take_rows, with_columns
from skpacbayes._types import Array
from skpacbayes.model_selection._reading import open_up, predict_interval
from skpacbayes.model_selection._targets import backward
from skpacbayes.plotting._display import Display, plain

_N_POINTS = 400
_REACH = 1.0  # heights of the rest of the picture, beyond which a suspect is drawn at the edge


@dataclass(kw_only=True, eq=False, repr=False)
class FitDisplay(Display):
    """The rows, the fitted curve with its bands, and the suspect rows marked.

    The inner band is for the curve, and the outer one for a new response. If X has several
    columns, or the exposure varies, y is drawn against the prediction. A suspect far outside the
    picture is drawn at its edge, as a triangle.

    Parameters
    ----------
    x, y : ndarray of shape (n_rows,)
    suspect : bool ndarray of shape (n_rows,)
    grid : ndarray of shape (n_points,)
    curve : ndarray of shape (n_points,)
    bands : ndarray of shape (2, n_points, 2)
        The intervals for a new response, and those for the curve.
    level : float
    xlabel, ylabel : str
    log_x : bool

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> import numpy as np
    >>> from skpacbayes import GibbsCurveRegressor
    >>> x = np.linspace(1, 9, 40)
    >>> y = 2 * np.sqrt(x) + np.random.default_rng(0).normal(0, 0.1, 40)
    >>> y[7] = 9
    >>> model = GibbsCurveRegressor(lambda x, a, b: a * x**b, risk="trimmed_mean", random_state=0)
    >>> FitDisplay.from_estimator(model.fit(x, y), x, y).suspect.nonzero()
    (array([7]),)
    """

    x: Array
    y: Array
    suspect: Array
    grid: Array
    curve: Array
    bands: Array
    level: float
    xlabel: str
    ylabel: str
    log_x: bool

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        level: float = 0.9,
        log_x: bool = False,
        exposure: ArrayLike | None = None,
        ax: Axes | None = None,
    ) -> "FitDisplay":
        """Draw a regression with its training rows.

        Parameters
        ----------
        estimator : estimator
            A fitted curve or linear regressor, alone or within pipelines and searches.
        X, y
            The training rows, in the order given to `fit`, so that ``suspect_`` fits them.
        level : float in (0, 1), default=0.9
            Of both bands.
        log_x : bool, default=False
            Use a logarithmic axis, as for doses. It is linear near 0 if a row is at or below 0.
        exposure : float or array-like of shape (n_rows,), default=None
            That of `fit`, if it was given one.
        ax : matplotlib Axes, default=None

        Returns
        -------
        FitDisplay
        """
        chain = open_up(estimator, "predict_interval", "This display")
        suspect, side = chain.estimator.suspect_, {}
        responses, log_x = column_or_1d(y, dtype=float), check_flag("log_x", log_x)
        check_consistent_length(X, responses)
        suspect = np.zeros(len(responses), dtype=bool) if suspect is None else suspect
        if exposure is not None:
            units = exposures(exposure, len(responses))
            side = {"exposure": units if np.ptp(units) else units[0]}

        def predict(rows: Any) -> Array:
            return backward(chain.targets, chain.estimator.predict(chain.transform(rows), **side))

        if len(suspect) != len(responses):
            raise ValueError(
                f"This display needs the {len(suspect)} training rows; got {len(responses)}."
            )
        if np.shape(X)[1:] in ((), (1,)) and not np.ndim(side.get("exposure", 1)):
            x = check_array(X, ensure_2d=False, dtype=float, input_name="X").ravel()
            grid = _grid(x[~suspect], log_x)
            rows, order = _like(X, grid), np.arange(len(grid))
            xlabel = _name(X, "x")
        else:
            x, rows, xlabel = predict(X), X, "prediction"
            order = np.flatnonzero(~suspect)[np.argsort(x[~suspect])]
            grid = x[order]
        bands = [
            predict_interval(estimator, rows, level, kind, **side)
            for kind in ("prediction", "mean")
        ]
        return cls(
            x=x,
            y=responses,
            suspect=suspect.copy(),
            grid=grid,
            curve=predict(rows)[order],
            bands=np.array(bands)[:, order],
            level=level,
            xlabel=xlabel,
            ylabel=_name(y, "y"),
            log_x=log_x,
        ).plot(ax)

    def _draw(self, ax: Axes) -> None:
        if self.log_x and self.x.min() > 0:
            ax.set_xscale("log")
        elif self.log_x:
            ax.set_xscale("symlog", linthresh=_least_size(self.x))
        (line,) = ax.plot(self.grid, self.curve, label="prediction", zorder=3)
        names, shades = ("a new row", "the curve"), (0.15, 0.4)
        for band, name, shade in zip(self.bands, names, shades, strict=True):
            label = f"{100 * self.level:g}% band for {name}"
            ax.fill_between(
                self.grid, *band.T, color=line.get_color(), alpha=shade, lw=0, label=label
            )
        ax.plot(self.x[~self.suspect], self.y[~self.suspect], ".", color="0.25", ms=5, zorder=4)
        if self.suspect.any():
            self._draw_suspects(ax)
        ax.set(xlabel=plain(self.xlabel), ylabel=plain(self.ylabel))

    def _draw_suspects(self, ax: Axes) -> None:
        points = np.column_stack([self.x, self.y])[self.suspect]
        low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
        reach = _REACH * (high - low)
        is_near = np.all((points > low - reach) & (points < high + reach), axis=1)
        label = f"suspect: {len(points)} of {len(self.y)} rows"
        ax.plot(*points[is_near].T, "x", color="C3", label=label, zorder=5)
        if not is_near.all():
            ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
            edges = points[~is_near].clip(*np.transpose([ax.get_xlim(), ax.get_ylim()]))
            ax.plot(*edges.T, "^", color="C3", clip_on=False, label="suspect, outside the picture")


def _grid(x: Array, is_log: bool) -> Array:
    if not is_log:
        return np.linspace(x.min(), x.max(), _N_POINTS)
    size = _least_size(x)
    bent = np.linspace(np.arcsinh(x.min() / size), np.arcsinh(x.max() / size), _N_POINTS)
    return (size * np.sinh(bent)).clip(x.min(), x.max())


def _least_size(x: Array) -> float:
    return float(np.abs(x[x != 0]).min()) if x.any() else 1.0


def _like(X: Any, values: Array) -> Any:
    """Return one column of `values` in the form of X, so that a frame keeps its column's name."""
    if is_frame(X):
        return with_columns(take_rows(X, np.zeros(len(values), dtype=int)), {0: values})
    return values if np.ndim(X) == 1 else values[:, None]


def _name(data: Any, default: str) -> str:
    return next((name for name in column_names(data) if isinstance(name, str) and name), default)

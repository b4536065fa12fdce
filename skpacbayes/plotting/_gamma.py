"""The certificate against γ."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

from skpacbayes._certificates.record import Certificate
from skpacbayes._checks import check_count, check_number
from skpacbayes._estimators.certified import CertifiedEstimator
from skpacbayes._types import Array
from skpacbayes.model_selection import certify
from skpacbayes.model_selection._trial import fit_with
from skpacbayes.model_selection._unwrap import ours_in, unwrap
from skpacbayes.plotting._display import (
    Display,
    bound_name,
    certified_quantity,
    check_grid,
    measured_name,
    note_infinite,
)

_TEMPERATURES = np.geomspace(100, 0.1, 7)
_UNTEMPERED = {"gamma": "auto", "temperature": 1.0}


@dataclass(kw_only=True, eq=False, repr=False)
class GammaDisplay(Display):
    """The certificate against γ, from one refit at each value.

    Each point of the solid curve holds on its own. Picking the best of them is a search, which
    costs ``n_candidates``: the dashed curve has paid that, and holds at all points at once.

    Parameters
    ----------
    gammas : ndarray of shape (n_fits,)
    certificates : list of Certificate
        Of each fit on its own.
    simultaneous : ndarray of shape (n_fits,)
        The bounds with ``n_candidates=n_fits``.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The solid curve.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skpacbayes import GibbsRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = GibbsRegressor(random_state=0)
    >>> GammaDisplay.from_estimator(model, X, y, gammas=[0.01, 0.1]).gammas
    array([0.01, 0.1 ])
    """

    gammas: Array
    certificates: list[Certificate]
    simultaneous: Array

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        gammas: ArrayLike | None = None,
        delta: float = 0.05,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        censored: ArrayLike | None = None,
        n_jobs: int | None = None,
        ax: Axes | None = None,
        **options: Any,
    ) -> "GammaDisplay":
        """Fit clones of an estimator, all with one seed, and draw their certificates.

        Parameters
        ----------
        estimator : estimator
            One of this package, alone or within whatever `skpacbayes.certify` accepts. It need not
            be fitted, and is not changed. Its `gamma` and `temperature` are replaced.
        X, y
            The training data.
        gammas : array-like of floats, default=None
            Fixed without looking at the data. None is seven values from 0.01 to 10 times that of
            ``gamma="auto"``.
        delta : float in (0, 1), default=0.05
        sample_weight, groups, censored : array-like of shape (n_rows,), default=None
            For `fit`. Through a pipeline or a search, they go by metadata routing.
        n_jobs : int, default=None
            Fits to run at once.
        ax : matplotlib Axes, default=None
        **options
            For `skpacbayes.certify`, such as `metric`.

        Returns
        -------
        GammaDisplay
        """
        check_number("delta", delta, 0, 1)
        n_candidates = check_count("n_candidates", options.pop("n_candidates", 1))
        template = _template(estimator)
        if gammas is None:
            grid = [{"temperature": temperature} for temperature in _TEMPERATURES]
        else:
            grid = [{"gamma": gamma} for gamma in check_grid("gammas", gammas)]

        def measure(settings: dict[str, float]) -> tuple[float, Certificate, float]:
            model = clone(template)
            _outermost(model)[0].set_params(**settings)
            fit_with(model, X, y, groups=groups, sample_weight=sample_weight, censored=censored)
            # An estimator on its own takes the user's word for members that were fitted elsewhere.
            issue = (
                model.certificate
                if isinstance(model, CertifiedEstimator)
                else partial(certify, model)
            )
            own, paid = (
                issue(delta, n_candidates=n_candidates * k, **options) for k in (1, len(grid))
            )
            final = unwrap(model).estimator
            if {"gamma": final.gamma, "temperature": final.temperature} != _UNTEMPERED | settings:
                raise ValueError("The search sets gamma or temperature, which this display varies.")
            return final.gamma_, own, paid.value

        used, certificates, paid = zip(*Parallel(n_jobs)(map(delayed(measure), grid)), strict=True)
        return cls(
            gammas=np.array(used), certificates=list(certificates), simultaneous=np.array(paid)
        ).plot(ax)

    def _draw(self, ax: Axes) -> None:
        first, gammas = self.certificates[0], self.gammas
        values, empirical = np.transpose([(c.value, c.empirical) for c in self.certificates])
        label = f"{bound_name(first)} at δ = {first.delta:g}, each fit on its own"
        (self.line_,) = ax.semilogx(gammas, values, "o-", label=label)
        color, label = (
            self.line_.get_color(),
            f"{bound_name(first)} if you pick the best of {len(gammas)}",
        )
        ax.plot(gammas, self.simultaneous, "--", color=color, label=label)
        ax.plot(gammas, empirical, ".:", color=color, label=measured_name(first))
        note_infinite(ax, gammas, values)
        ax.set(xlabel="γ", ylabel=certified_quantity(first))


def _template(estimator: Any) -> Any:
    if len(_outermost(estimator)) != 1:
        raise ValueError(
            "estimator must be one of skpacbayes' own, or a pipeline or search around exactly one; "
            f"this {type(estimator).__name__} holds {len(_outermost(estimator))}."
        )
    template = clone(estimator)
    ours = _outermost(template)[0].set_params(**_UNTEMPERED)
    if getattr(ours, "rule", None) == "occam":
        raise ValueError("rule='occam' does not use gamma.")
    if ours.random_state is None:  # one split for all fits, and so one clip
        ours.set_params(random_state=check_random_state(None).randint(2**31))
    return template


def _outermost(model: Any) -> list[Any]:
    """Return this package's estimators, but not those that are members of a vote."""
    found = ours_in(model)
    members = [member for each in found for member in ours_in(each) if member is not each]
    return [each for each in found if each not in members]

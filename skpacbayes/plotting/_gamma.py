"""The certificate against γ."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed

from skpacbayes._checks import check_number
from skpacbayes._core.certificate import Certificate
from skpacbayes._estimators.certified import CertifiedEstimator
from skpacbayes._types import Array
from skpacbayes.plotting._display import Display, certified_quantity, check_grid

_TEMPERATURES = np.geomspace(100, 0.1, 7)


class GammaDisplay(Display):
    """The certificate against γ, from one refit at each value.

    Each point of the solid curve holds on its own. Picking the lowest of them is a search, which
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

    def __init__(
        self, *, gammas: Array, certificates: list[Certificate], simultaneous: Array
    ) -> None:
        self.gammas = gammas
        self.certificates = certificates
        self.simultaneous = simultaneous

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
        n_jobs: int | None = None,
        ax: Axes | None = None,
    ) -> "GammaDisplay":
        """Fit clones of an estimator, all with one seed, and draw their default certificates.

        Parameters
        ----------
        estimator : estimator of this package
            It need not be fitted, and is not changed. Its `gamma` and `temperature` are replaced.
        X, y
            The training data.
        gammas : array-like of floats, default=None
            Fixed without looking at the data. None is seven values from 0.01 to 10 times that of
            ``gamma="auto"``.
        delta : float in (0, 1), default=0.05
        sample_weight : array-like of shape (n_rows,), default=None
        n_jobs : int, default=None
            Fits to run at once.
        ax : matplotlib Axes, default=None

        Returns
        -------
        GammaDisplay
        """
        if not isinstance(estimator, CertifiedEstimator):
            raise ValueError(
                f"estimator must be one of skpacbayes' own; got a {type(estimator).__name__}. Put "
                "any preprocessing in its features or in its members."
            )
        check_number("delta", delta, 0, 1)
        template = clone(estimator).set_params(gamma="auto", temperature=1.0)
        if getattr(template, "rule", None) == "occam":
            raise ValueError("rule='occam' does not use gamma.")
        if template.random_state is None:  # one split for all fits, and so one clip
            template.set_params(random_state=check_random_state(None).randint(2**31))
        if gammas is None:
            grid = [{"temperature": temperature} for temperature in _TEMPERATURES]
        else:
            grid = [{"gamma": gamma} for gamma in check_grid("gammas", gammas)]

        def measure(settings: dict[str, float]) -> tuple[float, Certificate, float]:
            model = clone(template).set_params(**settings).fit(X, y, sample_weight)
            paid = model.bound(delta, n_candidates=len(grid))
            return model.gamma_, model.certificate(delta), paid

        used, certificates, paid = zip(*Parallel(n_jobs)(map(delayed(measure), grid)), strict=True)
        return cls(
            gammas=np.array(used), certificates=list(certificates), simultaneous=np.array(paid)
        ).plot(ax)

    def _draw(self, ax: Axes) -> None:
        first, gammas = self.certificates[0], self.gammas
        values, empirical = np.transpose([(c.value, c.empirical) for c in self.certificates])
        label = f"bound at δ = {first.delta:g}, each fit on its own"
        (self.line_,) = ax.semilogx(gammas, values, "o-", label=label)
        color, label = self.line_.get_color(), f"bound if you pick the best of {len(gammas)}"
        ax.plot(gammas, self.simultaneous, "--", color=color, label=label)
        ax.plot(gammas, empirical, ".:", color=color, label="draws on the certified rows")
        ax.set(xlabel="γ", ylabel=certified_quantity(first))

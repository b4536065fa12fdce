"""The sampler's diagnostics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from skpacbayes._estimators.reports import SHORT_CHAIN
from skpacbayes.model_selection._reading import open_up
from skpacbayes.plotting._display import Display


@dataclass(kw_only=True, eq=False, repr=False)
class SamplerDisplay(Display):
    """The sealed run, rung by rung: its ladder, its reweightings and its moves.

    An ESS share or an acceptance rate near 0 means that the draws are worth few independent ones.
    That loosens the certificate and spoils the intervals, but never makes the certificate false.
    One rung is usual for a smooth loss. For emcee's chain, give ``to_arviz()`` to ArviZ.

    Parameters
    ----------
    diagnostics : dict
        That of ``posterior_``.
    ess : float
    n_draws : int

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skpacbayes import GibbsRegressor
    >>> model = GibbsRegressor(n_draws=256, random_state=0).fit(*load_diabetes(return_X_y=True))
    >>> SamplerDisplay.from_estimator(model).n_draws
    256
    """

    diagnostics: dict[str, Any]
    ess: float
    n_draws: int

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> "SamplerDisplay":
        """Draw the diagnostics of a fit.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator, pipeline or search. A vote has no sampler.
        ax : matplotlib Axes, default=None

        Returns
        -------
        SamplerDisplay
        """
        posterior = open_up(estimator, "summary", "This display").estimator.posterior_
        n_draws = len(posterior._theta)
        return cls(diagnostics=posterior.diagnostics, ess=posterior.ess, n_draws=n_draws).plot(ax)

    def _draw(self, ax: Axes) -> None:
        record = self.diagnostics
        rungs = np.arange(1, len(record["beta"]) + 1)
        ax.plot(rungs, record["beta"], "s-", label="β: 0 is the proposal, 1 the posterior")
        ax.plot(rungs, record["weight_ess"], "o-", label="ESS share of the reweighting")
        ax.plot(rungs, record["acceptance"], "^-", label="acceptance rate of the moves")
        title = f"{self.n_draws} draws, worth about {self.ess:.0f} independent ones"
        if "emcee_acceptance" in record:
            title += (
                f"\nemcee: acceptance {record['emcee_acceptance']:.2f}, autocorrelation time "
                f"{record['emcee_autocorrelation_time']:.0f} steps"
            )
            title += f"\n({SHORT_CHAIN})" if record["emcee_is_short"] else ""
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.set(title=title, xlabel="rung", xlim=(0.5, len(rungs) + 0.5), ylim=(-0.03, 1.05))

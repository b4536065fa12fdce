"""The draws of a fit, in the user's units."""

from dataclasses import dataclass, field
from typing import Any

from skpacbayes._storage import Stored, stored
from skpacbayes._types import Array


@stored("posterior")
@dataclass(frozen=True, eq=False)
class Posterior(Stored):
    """Equally weighted draws from a Gibbs posterior: an estimator's ``posterior_``.

    Attributes
    ----------
    coef, intercept : ndarray
        In the shapes of ``coef_`` and ``intercept_``, after a leading axis of draws.
    params : ndarray of shape (n_draws, n_params)
        For a curve, which has these in the place of `coef` and `intercept`.
    log_evidence : float
        log Ẑ, where Ẑ is an unbiased estimate of the integral of exp(-γR̂) under the prior.
    ess : float
        An estimate of how many independent draws these are worth. It cannot see a region that no
        particle reached.
    diagnostics : dict
        For each rung of the sealed run: ``beta``, ``weight_ess`` (a share of the draws),
        ``n_moves`` and ``acceptance``, which is 1 if the draws needed no move.
        After the emcee explorer also ``emcee_acceptance``,
        ``emcee_autocorrelation_time`` (the longest, in steps), ``emcee_is_short`` (whether the
        chain is too short to show that time, which may then be longer), and the thinned chain as
        ``emcee_coef`` and ``emcee_intercept``, or ``emcee_params``, with leading axes
        (n_walkers, n_steps). With ``TemperedSMC(n_runs=...)``, the further runs' draws are
        ``rerun_coef`` and ``rerun_intercept``, or ``rerun_params``.
    """

    _theta: Array = field(repr=False)
    _scaling: Any = field(repr=False)  # a linear model's coordinates, or None for a curve
    _is_classifier: bool = field(repr=False)
    log_evidence: float
    ess: float
    diagnostics: dict[str, Any] = field(repr=False)

    @property
    def coef(self) -> Array:
        return self._linear(self._theta)[0]

    @property
    def intercept(self) -> Array:
        return self._linear(self._theta)[1]

    @property
    def params(self) -> Array:
        if self._scaling is not None:
            raise AttributeError("A linear model's posterior has coef and intercept, not params.")
        return self._theta.copy()

    def _linear(self, theta: Array) -> tuple[Array, Array]:
        if self._scaling is None:
            raise AttributeError("A curve's posterior has params, not coef and intercept.")
        return self._scaling.in_user_units(theta, self._is_classifier)

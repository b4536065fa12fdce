"""The explorers' settings, and the posterior that a fit returns.

A fit first *explores*, by any means, to tune a plan. It then runs that plan once, frozen, with
fresh randomness. Only this sealed run makes the draws, so no setting here can make a certificate
false; a poor one makes it loose.
"""

from skpacbayes.samplers._emcee import Emcee
from skpacbayes.samplers._posterior import Posterior
from skpacbayes.samplers._smc import TemperedSMC

__all__ = ["Emcee", "Posterior", "TemperedSMC"]

_SAMPLERS: dict[str, type] = {"smc": TemperedSMC, "emcee": Emcee}

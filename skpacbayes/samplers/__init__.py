"""The samplers, which pick random models, called draws, from a fit's posterior.

A sampler first *explores*: it makes trial runs to plan a series of steps, or *rungs*, from a simple
distribution to the posterior. The plan is then frozen and followed once, in the *sealed run*. Only
that run makes the draws. So no setting here can make a certificate false, though a poor one makes
the bound larger than it need be.
"""

from skpacbayes.samplers._emcee import Emcee
from skpacbayes.samplers._posterior import Posterior
from skpacbayes.samplers._smc import TemperedSMC

__all__ = ["Emcee", "Posterior", "TemperedSMC"]

_SAMPLERS: dict[str, type] = {"smc": TemperedSMC, "emcee": Emcee}

"""Robust Gibbs posteriors with PAC-Bayes certificates, as scikit-learn estimators."""

import importlib

from skpacbayes import (
    bounds,
    datasets,
    exceptions,
    losses,
    metrics,
    model_selection,
    priors,
    risks,
    samplers,
)
from skpacbayes._core.certificate import Certificate
from skpacbayes._estimators.public import (
    GibbsClassifier,
    GibbsRegressor,
    MoMGibbsClassifier,
    MoMGibbsRegressor,
)
from skpacbayes._estimators.reports_summary import Summary
from skpacbayes._estimators.voting_classifier import GibbsVotingClassifier
from skpacbayes._estimators.voting_regressor import GibbsVotingRegressor
from skpacbayes._version import __version__
from skpacbayes.model_selection import certify, compare_posteriors

__all__ = [
    "Certificate",
    "GibbsClassifier",
    "GibbsRegressor",
    "GibbsVotingClassifier",
    "GibbsVotingRegressor",
    "MoMGibbsClassifier",
    "MoMGibbsRegressor",
    "Summary",
    "__version__",
    "bounds",
    "certify",
    "compare_posteriors",
    "datasets",
    "exceptions",
    "losses",
    "metrics",
    "model_selection",
    "priors",
    "risks",
    "samplers",
]

# Pickles name a class by its module, and only the public ones are sure to stay.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__


def __getattr__(name: str) -> object:
    """Import `plotting` on first use, since it needs matplotlib."""
    if name != "plotting":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.plotting")

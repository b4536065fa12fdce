"""Robust Gibbs posteriors with PAC-Bayes certificates, as scikit-learn estimators."""

import importlib
from typing import TYPE_CHECKING

from skpacbayes import (
    bounds,
    datasets,
    exceptions,
    losses,
    metrics,
    model_selection,
    preprocessing,
    priors,
    risks,
    samplers,
)
from skpacbayes._certificates.record import Certificate
from skpacbayes._errors.report import ErrorReport
from skpacbayes._estimators.curve import GibbsCurveRegressor
from skpacbayes._estimators.public import (
    GibbsClassifier,
    GibbsRegressor,
    MoMGibbsClassifier,
    MoMGibbsRegressor,
)
from skpacbayes._estimators.reports import Summary
from skpacbayes._estimators.voting_classifier import GibbsVotingClassifier
from skpacbayes._estimators.voting_regressor import GibbsVotingRegressor
from skpacbayes._version import __version__
from skpacbayes.model_selection import (
    certify,
    compare_posteriors,
    find_errors,
    predict_interval,
    summary,
)

__all__ = [
    "Certificate",
    "ErrorReport",
    "GibbsClassifier",
    "GibbsCurveRegressor",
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
    "find_errors",
    "losses",
    "metrics",
    "model_selection",
    "predict_interval",
    "preprocessing",
    "priors",
    "risks",
    "samplers",
    "summary",
]

# plotting needs matplotlib, so it is imported on first use. A type checker that saw __getattr__
# would accept any misspelt name.
if TYPE_CHECKING:
    from skpacbayes import plotting as plotting
else:

    def __getattr__(name: str) -> object:
        if name != "plotting":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module(f"{__name__}.plotting")

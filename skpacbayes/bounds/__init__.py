"""Risk bounds as pure, keyword-only functions, usable without an estimator.

Each bound holds with probability at least ``1 - delta`` over `n` i.i.d. rows. Logarithms are
natural. Results are rounded upward, and a bound that says nothing is the largest possible loss
(``inf`` for an unbounded one), never NaN.

A function sees only numbers, so it cannot check its assumptions. The prior and the loss must not
depend on the rows. `kl` must be exact or too large, which an estimate from a Markov chain is not.
To report the smallest of G bounds, give each ``delta / G``.
"""

from skpacbayes.bounds._bounded import betting_bound, catoni_bound, kl_bound, mcallester_bound
from skpacbayes.bounds._contamination import clean_risk_bound, worst_case_losses
from skpacbayes.bounds._divergences import finite_chi2, finite_kl, gaussian_chi2, gaussian_kl
from skpacbayes.bounds._finite import holdout_bound, occam_bound, tandem_bound
from skpacbayes.bounds._heavy_tails import kurtosis_bound, median_of_means_bound
from skpacbayes.bounds._intervals import mean_interval
from skpacbayes.bounds._prediction import disagreement_bound, squared_distance_bound, vote_bound
from skpacbayes.bounds._stability import (
    gibbs_stability,
    mean_stability,
    stability_bound,
    stability_excess_bound,
    svm_stability,
)
from skpacbayes.bounds._unbounded import soft_truncation_bound, subgaussian_bound, variance_bound

__all__ = [
    "betting_bound",
    "catoni_bound",
    "clean_risk_bound",
    "disagreement_bound",
    "finite_chi2",
    "finite_kl",
    "gaussian_chi2",
    "gaussian_kl",
    "gibbs_stability",
    "holdout_bound",
    "kl_bound",
    "kurtosis_bound",
    "mcallester_bound",
    "mean_interval",
    "mean_stability",
    "median_of_means_bound",
    "occam_bound",
    "soft_truncation_bound",
    "squared_distance_bound",
    "stability_bound",
    "stability_excess_bound",
    "subgaussian_bound",
    "svm_stability",
    "tandem_bound",
    "variance_bound",
    "vote_bound",
    "worst_case_losses",
]

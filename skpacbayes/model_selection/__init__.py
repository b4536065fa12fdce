"""Certificates for pipelines and searches, and comparisons of estimators."""

from skpacbayes.model_selection._certify import certify
from skpacbayes.model_selection._compare import compare_posteriors
from skpacbayes.model_selection._comparison import Comparison

__all__ = ["Comparison", "certify", "compare_posteriors"]

"""Certificates for pipelines and searches, and comparisons of estimators."""

from skpacbayes.model_selection._certify import certify
from skpacbayes.model_selection._compare import compare_posteriors
from skpacbayes.model_selection._comparison import Comparison

__all__ = ["Comparison", "certify", "compare_posteriors"]

# Pickles name a class by its module, and only the public ones are sure to stay.
Comparison.__module__ = __name__

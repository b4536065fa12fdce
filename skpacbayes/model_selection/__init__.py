"""Certificates, summaries and intervals for pipelines and searches, and comparisons."""

from skpacbayes.model_selection._certify import certify
from skpacbayes.model_selection._compare import compare_posteriors
from skpacbayes.model_selection._comparison import Comparison
from skpacbayes.model_selection._reading import find_errors, predict_interval, summary

__all__ = [
    "Comparison",
    "certify",
    "compare_posteriors",
    "find_errors",
    "predict_interval",
    "summary",
]

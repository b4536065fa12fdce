"""Warnings of this package."""

__all__ = ["ContaminationWarning"]


class ContaminationWarning(UserWarning):
    """The fit found more outliers than the settings of its risk estimator can withstand."""

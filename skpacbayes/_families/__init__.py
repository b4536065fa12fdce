"""The kinds of response, one to a file. Importing one registers it with `family_of`."""

from skpacbayes._families import censored, classes, ordinal, positive, real, shares

__all__ = ["censored", "classes", "ordinal", "positive", "real", "shares"]

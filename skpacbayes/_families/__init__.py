"""The kinds of response, one to a file. Importing one registers it with `family_of`."""

from skpacbayes._families import classes, positive, real

__all__ = ["classes", "positive", "real"]

"""Whether X says which rows are suspect. Accidents strike at random, and structure does not."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from skpacbayes._core.rows import Rows
from skpacbayes._families.real import Real
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.ridge import fit_ridge
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._types import Array

_SAMPLE = 4096
_NEIGHBOURS = 10
_EXPLAINED = 0.12  # share of the mask's variance


def is_predictable(rows: Rows, marked: Array, fitted: Array | None = None) -> bool:
    """Return whether the mask can be told from the columns, or from nearby `fitted` values."""
    if marked.sum() < 3 or marked.all():
        return False
    needed = _EXPLAINED + 4 / len(rows)
    if fitted is not None and _by_neighbours(marked, fitted) > needed:
        return True
    picked = rows.sample(max(_SAMPLE, 4 * rows.n_columns))
    if not np.ptp(target := 1.0 * marked[picked]):
        return False
    sample = Rows(rows.X, rows.index[picked], target, np.ones(len(picked)), Real())
    design = make_design(sample, fit_scaling(sample, fit_intercept=True, center=True))
    ridge = fit_ridge(design)
    error = np.mean(np.square(design.residuals(ridge.posterior.mean)))
    return bool(1 - error * (len(sample) / max(ridge.dof, 1e-9)) ** 2 > needed)


def _by_neighbours(marked: Array, fitted: Array) -> float:
    """Return how much likelier than chance a marked row's neighbours are marked, less its error."""
    ties = np.random.default_rng(0).permutation(len(fitted))
    share, ordered = marked.mean(), 1.0 * marked[np.lexsort([ties, fitted])]
    around = (_NEIGHBOURS + 1) * uniform_filter1d(ordered, _NEIGHBOURS + 1, mode="mirror") - ordered
    excess = (around[ordered > 0].mean() / _NEIGHBOURS - share) / (1 - share)
    return float(excess - 1 / np.sqrt(_NEIGHBOURS * marked.sum()))

"""The curves and interactions that ``features="flexible"`` adds to a table's own columns."""

import numpy as np

from skpacbayes._core.rows import Rows
from skpacbayes._features.rules import Rules, best_rules, boost, importances
from skpacbayes._features.smooth import Curves, Surface, learn_curves, learn_surface, learn_warp
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._types import Array

Part = Curves | Surface | Rules

_LEAST_ROWS, _LEAST_SIZE = 10, 8
_SAMPLE = 8192  # rows that shape a dictionary
_MOST_INPUTS = 300
_SURFACES = (("broad interaction", 0.35), ("local interaction", 1.5))
_CURVES, _SURFACE = 0.3, 0.2  # shares of the size; the rules take what is left
_CLIPPED = 0.005  # at each end, so that no tree spends its cuts on a few extreme responses


def learn_dictionary(rows: Rows, size: int, rng: np.random.Generator) -> tuple[Part, ...]:
    """Return parts with at most `size` columns in all, each part to have its own prior scale."""
    rows = rows.take(rows.sample(_SAMPLE))
    X = rows.read()
    if len(rows) < _LEAST_ROWS or size < _LEAST_SIZE or not np.ptp(X, axis=0).any():
        return ()
    columns = np.sort(by_relevance(rows)[:_MOST_INPUTS])
    warps = [learn_warp(X, int(j)) for j in columns if np.ptp(X[:, j])]
    warped = np.column_stack([warp(X) for warp in warps])
    trees = boost(warped, _targets(rows), rng)
    importance = importances(trees, len(warps))
    parts: list[Part] = [learn_curves(warps, X, importance, int(_CURVES * size))]
    for kind in _SURFACES:
        parts.append(learn_surface(kind, warps, warped, importance, int(_SURFACE * size), rng))
    left = size - sum(part(X[:1]).shape[1] for part in parts)
    parts.append(best_rules(trees, warps, X, left))
    return tuple(part for part in parts if part(X[:1]).size)


def by_relevance(rows: Rows) -> Array:
    """Return the columns in the order of their correlation with the response, strongest first."""
    scaling = fit_scaling(rows, fit_intercept=True, center=True)
    pulls = make_design(rows, scaling).pull_back(_targets(rows)).reshape(rows.n_outputs, -1)
    return np.argsort(
        np.where(scaling.constant, 1, -np.square(pulls).sum(axis=0)[:-1]), kind="stable"
    )


def _targets(rows: Rows) -> Array:
    """Return how each row pulls on a model of scores 0, centred, (n_rows, n_outputs)."""
    scaling = fit_scaling(rows, fit_intercept=True, center=True)
    scores = np.zeros((len(rows), rows.n_outputs + len(scaling.extras)))
    z, weights = make_design(rows, scaling).linearised(scores)
    pulls = z * weights / weights.mean()
    if not rows.n_classes:
        pulls = pulls.clip(*np.quantile(pulls, [_CLIPPED, 1 - _CLIPPED]))
    return pulls - pulls.mean(axis=0)

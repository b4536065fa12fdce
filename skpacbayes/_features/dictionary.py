"""The curves and interactions that ``features="flexible"`` adds to a table's own columns.

Interactions with sharp edges are rules: the branches of a few small boosted trees.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.tree import ExtraTreeRegressor

from skpacbayes._core.rows import Rows
from skpacbayes._features.smooth import (
    Curves,
    Surface,
    Warp,
    learn_curves,
    learn_surface,
    learn_warp,
)
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._storage import stored
from skpacbayes._types import Array

_N_TREES, _PACE = 50, 0.15
_TREE = {"max_leaf_nodes": 7, "max_depth": 4, "min_samples_leaf": 5, "max_features": 0.7}

Condition = tuple[int, float, bool]  # a column, a threshold, and whether the value is above it

_LEAST_ROWS, _LEAST_SIZE = 10, 8
_SAMPLE = 8192  # rows that shape a dictionary
_MOST_INPUTS = 300
_SURFACES = (("broad interaction", 0.35), ("local interaction", 1.5))
_CURVES, _SURFACE = 0.3, 0.2  # shares of the size; the rules take what is left
_CLIPPED = 0.005  # at each end, so that no tree spends its cuts on a few extreme responses


@stored("rules")
@dataclass(frozen=True)
class Rules:
    """Each column is 1 where all the conditions of one rule hold."""

    rules: tuple[tuple[Condition, ...], ...]

    def __call__(self, X: Array) -> Array:
        holds = np.ones((len(self.rules), len(X)), dtype=bool)
        for row, rule in zip(holds, self.rules, strict=True):
            for column, threshold, is_above in rule:
                row &= (X[:, column] > threshold) == is_above
        return holds.T

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [
            " and ".join(f"[{inputs[j]}] {'>' if up else '<='} {cut:.4g}" for j, cut, up in rule)
            for rule in self.rules
        ]


Part = Curves | Surface | Rules


def boost(warped: Array, targets: Array, rng: np.random.Generator) -> list[Any]:
    """Return the structures of trees that are boosted on `targets`, (n_rows, n_outputs).

    Their cuts are the best of a few random ones. The very best cuts would fit the noise of these
    rows, and then mislead the evidence and the anchor, which are computed on the same rows.
    """
    warped, residuals, trees = np.asfortranarray(warped, np.float32), targets.copy(), []
    for seed in rng.integers(2**31, size=_N_TREES):
        tree = ExtraTreeRegressor(**_TREE, random_state=seed).fit(warped, residuals)
        residuals -= _PACE * tree.predict(warped).reshape(residuals.shape)
        trees.append(tree.tree_)
    return trees


def importances(trees: list[Any], n_columns: int) -> Array:
    """Return each column's share of what the trees' cuts gain."""
    gains = np.full(n_columns, 1e-12)
    for tree in trees:
        for gain, path in _branches(tree):
            gains[path[-1][0]] += max(gain, 0.0)
    return gains / gains.sum()


def best_rules(trees: list[Any], warps: Sequence[Warp], X: Array, most: int) -> Rules:
    """Return the branches that gain most, in the units of X, without those that X cannot tell."""
    rules: list[tuple[Condition, ...]] = []
    seen = set()
    branches = [branch for tree in trees for branch in _branches(tree)]
    for _, path in sorted(branches, key=lambda branch: -branch[0]):
        tightest = {(j, is_above): cut for j, cut, is_above in path}
        rule = tuple(
            (warps[j].column, _threshold(warps[j], cut), is_above)
            for (j, is_above), cut in tightest.items()
        )
        holds = Rules((rule,))(X)[:, 0]
        if len(rules) < most and (key := (holds ^ holds[0]).tobytes()) not in seen and holds.any():
            seen.add(key)
            rules.append(rule)
    return Rules(tuple(rules))


def _threshold(warp: Warp, cut: float) -> float:
    return float(warp.knots.mean() if len(warp.knots) == 2 else warp.inverse(cut))


def _branches(
    tree: Any, node: int = 0, path: tuple[Condition, ...] = ()
) -> Iterator[tuple[float, tuple[Condition, ...]]]:
    """Yield each cut's gain, and the way to its smaller side."""
    children = [tree.children_left[node], tree.children_right[node]]
    if children[0] < 0:
        return
    squares = tree.impurity * tree.n_node_samples
    ways = [(*path, (int(tree.feature[node]), tree.threshold[node], up)) for up in (False, True)]
    yield squares[node] - squares[children].sum(), ways[np.argmin(tree.n_node_samples[children])]
    for child, way in zip(children, ways, strict=True):
        yield from _branches(tree, child, way)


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

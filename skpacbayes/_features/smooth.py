"""The smooth parts of a dictionary: a curve in each column, and surfaces over all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestNeighbors

from skpacbayes._storage import stored
from skpacbayes._types import Array

_QUANTILES = np.linspace(0, 1, 17)
_DUMMY_SPAN = 2.0  # as far as an even dummy spans in sds; a rare level lies no further out
_MOST_RAMPS, _LEAST_RAMPS = 10, 4  # for one column
# Low powers of the importances: a few rows judge them badly, and no column should be shut out.
_CURVE_POWER, _SURFACE_POWER, _LEAST_IMPORTANCE = 1 / 4, 1 / 3, 1e-3
_MOST_INPUTS = 50  # of a surface
_CENTERS_PER_COLUMN, _NEIGHBOURS = 2, 4
_LEAST_EIGENVALUE = 1e-6  # of the largest


@stored("warp")
@dataclass(frozen=True)
class Warp:
    """The broken line through `knots` and `heights`, which is flat beyond its ends."""

    column: int
    knots: Array
    heights: Array

    def __call__(self, X: Array) -> Array:
        return np.interp(X[:, self.column], self.knots, self.heights)

    def inverse(self, heights: Array | float) -> Array:
        return np.asarray(np.interp(heights, self.heights, self.knots))


def learn_warp(X: Array, column: int) -> Warp:
    """Mix a column's ranks, which resolve its bulk, with its values, which resolve its tails."""
    values = np.sort(X[:, column])
    if len(distinct := np.unique(values)) == 2:
        return Warp(column, distinct, np.array([0, _DUMMY_SPAN]))
    knots = np.unique(np.quantile(values, _QUANTILES))
    ranks = sum(np.searchsorted(values, knots, side) for side in ("left", "right")) / len(values)
    heights = np.sqrt(3) * ranks + (knots - knots[0]) / values.std()
    return Warp(column, knots, heights / np.interp(values, knots, heights).std())


@stored("curves")
@dataclass(frozen=True)
class Curves:
    """Ramps (column, start, end, height), which rise from 0 at their start to their height.

    Under independent coefficients, a column's ramps add up to a random walk.
    """

    ramps: tuple[tuple[int, float, float, float], ...]

    def __call__(self, X: Array) -> Array:
        columns, starts, ends, heights = np.reshape(self.ramps, (-1, 4)).T
        return (X[:, columns.astype(int)].clip(starts, ends) - starts) * (heights / (ends - starts))

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [f"{inputs[j]}: from {start:.6g} to {end:.6g}" for j, start, end, _ in self.ramps]


def learn_curves(warps: Sequence[Warp], X: Array, importance: Array, most: int) -> Curves:
    """Share at most `most` ramps among the columns that matter most and have over two values."""
    order = [j for j in np.argsort(-importance, kind="stable") if len(warps[j].knots) > 2]
    order, ramps = order[: most // _LEAST_RAMPS], []
    for j in order:
        warp, count = warps[j], min(most // len(order), _MOST_RAMPS)
        if len(knots := np.unique(X[:, warp.column])) > count + 1:
            heights = np.linspace(warp.heights[0], warp.heights[-1], count + 1)
            knots = np.unique(warp.inverse(heights))
        height = float(importance[j] + _LEAST_IMPORTANCE) ** _CURVE_POWER
        ramps += [(warp.column, start, end, height) for start, end in pairwise(knots.tolist())]
    return Curves(tuple(ramps))


@stored("surface")
@dataclass(frozen=True)
class Surface:
    """The Nyström map of a Gaussian kernel: its values at `centers`, times `mixing`."""

    name: str
    warps: tuple[Warp, ...]
    units: Array
    centers: Array
    mixing: Array

    def __call__(self, X: Array) -> Array:
        points = np.column_stack([warp(X) for warp in self.warps]) * self.units
        return rbf_kernel(points, self.centers, gamma=1.0) @ self.mixing

    def names(self, inputs: Sequence[str]) -> list[str]:
        return [f"{self.name} {k + 1}" for k in range(self.mixing.shape[1])]


def learn_surface(
    kind: tuple[str, float],
    warps: Sequence[Warp],
    warped: Array,
    importance: Array,
    most: int,
    rng: np.random.Generator,
) -> Surface:
    """Return at most `most` columns. `kind` is a name, and the kernel's γ for unit variance.

    scikit-learn's Nystroem would keep rows. Here a centre is a random blend of several neighbours.
    """
    name, gamma = kind
    chosen = np.argsort(-importance, kind="stable")[:_MOST_INPUTS]
    units = (importance[chosen] + _LEAST_IMPORTANCE / len(chosen)) ** _SURFACE_POWER
    units *= np.sqrt(gamma / (warped[:, chosen] * units).var(axis=0).sum())
    points = warped[:, chosen] * units
    distinct = np.unique(points, axis=0)
    picked = np.resize(rng.permutation(len(distinct)), _CENTERS_PER_COLUMN * most)
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(distinct)), algorithm="brute")
    near = distinct[search.fit(distinct).kneighbors(distinct[picked], return_distance=False)]
    centers = np.einsum("ij,ijk->ik", rng.dirichlet(np.ones(near.shape[1]), len(near)), near)
    sizes, directions = linalg.eigh(rbf_kernel(centers, gamma=1.0), driver="evd")
    kept = np.flatnonzero(sizes > _LEAST_EIGENVALUE * sizes[-1])[::-1][:most]
    mixing = directions[:, kept] / np.sqrt(sizes[kept])
    return Surface(name, tuple(warps[j] for j in chosen), units, centers, mixing)

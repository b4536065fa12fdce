"""Parameters that differ and give the same curve, as with a width's sign or the order of two peaks.

Intervals that spanned such twins would be useless, so the default prior keeps one of them.
"""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from skpacbayes._models.curve.descent import Descent, Squares
from skpacbayes._storage import stored
from skpacbayes._types import Array

_SAME_CURVE = 0.1  # the squared distance between two curves, in variances of the noise
_APART = 3.0  # posterior sds
_ROUNDING = 1e-3
_MOST_STEPS = 8
_SMOOTH_GAPS = 500  # between rows, in which a curve is watched for swings
_MOST_PAIRED = 9  # parameters, among which two changes at once are tried
_SOLVER_REACH = 100.0  # times a parameter, beyond which an equation may be too stiff to solve
_PROBE_ROWS = 8  # and three for each parameter
# Where p0 repeats a value, twins come in rising order, for the anchor and the posterior alike.
_TILT = 0.005
_AMPLITUDE_WEIGHT = 0.03  # people guess amplitudes least carefully


@stored("fence")
@dataclass(frozen=True)
class TwinRegion:
    """It keeps the parameters with ``normals @ (params - home) <= 1``, one row for each twin."""

    home: Array
    normals: Array

    def admits(self, params: Array) -> Array:
        return ((params - self.home) @ self.normals.T <= 1).all(axis=1)


def find_twins(squares: Squares, optima: Descent) -> Array:
    """Return parameters that give the first optimum's curve, beginning with the nearest to `p0`.

    The weights must be inverse variances.
    """
    gaps = np.square(optima.fitted - optima.fitted[0]) @ squares.weights
    twins = _ranked(squares, optima.params[gaps < _SAME_CURVE])
    used = np.flatnonzero(squares.weights)
    few = used[np.linspace(0, len(used) - 1, _PROBE_ROWS + 3 * twins.shape[1]).astype(int)]
    for _ in range(_MOST_STEPS * (len(squares.amplitudes) < twins.shape[1])):
        home = twins[0]
        offers, own = _changed(squares, home), squares.curve.values(squares.x, home)
        for rows in (few, used):
            copies = squares.toward(own).on(rows).settle(offers)
            offers = copies.params[copies.costs < _SAME_CURVE]
        twins = _ranked(squares, np.vstack([twins, offers]))
        if np.allclose(twins[0], home, rtol=1e-3, atol=0):
            break
    return twins


def nearest_twin_region(twins: Array, amplitudes: Array, factor: Array) -> TwinRegion:
    """Keep the first of the `twins`, whose curvature has the root `factor`.

    A boundary stands halfway to each other twin, and ignores the amplitudes.
    """
    home, others = twins[0], np.setdiff1d(np.arange(twins.shape[1]), amplitudes)
    root = np.linalg.inv(factor)[others]
    whiten, normals = (
        np.linalg.pinv(root / (sds := np.linalg.norm(root, axis=1))[:, None]) / sds,
        [],
    )
    for twin in twins[1:, others]:
        gap, sizes = twin - home[others], np.abs(twin) + np.abs(home[others])
        if np.linalg.norm(whiten @ gap) < _APART:
            continue
        gap[np.abs(gap) < _ROUNDING * np.minimum(sizes, 100 * sds)] = 0
        normal, moved = gap / np.square(sizes).clip(1e-280), np.flatnonzero(gap)
        before, after = home[others][moved], twin[moved]
        image = -before if len(moved) == 1 else before[::-1]
        is_mirror = len(moved) <= 2 and np.allclose(after, image, rtol=_ROUNDING, atol=0)
        # Only a mirror may cut through the posterior. Any other boundary runs along its ridge.
        if not is_mirror and normal @ gap < 4 * _APART * np.linalg.norm(normal @ root):
            normal = whiten.T @ (whiten @ gap)
        normals.append(np.zeros(len(home)))
        normals[-1][others] = 2 * normal / (normal @ gap)
    return TwinRegion(home, np.reshape(normals, (-1, len(home))))


def _smoothest(squares: Squares, params: Array) -> Array:
    """Mark the curves that do not swing between the rows, as a frequency's alias does on a grid."""
    if squares.x.ndim > 1 or len(params) < 2 or len(places := np.unique(squares.x)) < 2:
        return np.ones(len(params), dtype=bool)
    between = places[:-1] + np.outer([0, 0.31, 0.62], np.diff(places))
    between = between[:, :: len(places) // _SMOOTH_GAPS + 1]
    values = squares.curve.values(between.T.ravel(), params)
    lengths = np.fmin(np.abs(np.diff(values, axis=1)).sum(axis=1), np.inf)
    return lengths <= 1.2 * lengths.min()


def _ranked(squares: Squares, params: Array) -> Array:
    """Put the smooth curves first, and among them the nearest to `p0`."""
    curve = squares.curve
    # On this scale a factor of ten counts the same at any size, and a change of sign far more.
    knees = 1e-3 * curve.units
    knees[squares.amplitudes] = curve.units[squares.amplitudes]
    bent, origin = (np.arcsinh(each / knees) for each in (params, curve.p0))
    distances = np.square(bent - origin - _TILT * np.arange(len(origin)))
    distances[:, squares.amplitudes] *= _AMPLITUDE_WEIGHT
    return params[np.lexsort([distances.sum(axis=1), ~_smoothest(squares, params)])]


def _changed(squares: Squares, params: Array) -> Array:
    """Return the parameters with signs changed, places swapped, phases turned or aliases undone."""
    eye, p0 = np.eye(len(params)), squares.curve.p0
    others = np.setdiff1d(np.arange(len(params)), squares.amplitudes)
    flips = [eye - 2 * np.outer(eye[j], eye[j]) for j in others]
    swaps = [eye - np.outer(eye[i] - eye[j], eye[i] - eye[j]) for i, j in combinations(others, 2)]
    changes = flips + swaps
    if len(others) <= _MOST_PAIRED:
        changes += [a @ b for kind in (flips, swaps) for a, b in combinations(kind, 2)]
    turns = np.round((p0 - params) / math.pi) + np.arange(-2, 3)[:, None]
    turned = params + math.pi * turns[:, others, None] * eye[others]
    folded = params + (_folded(squares.x, params) - params)[:, others, None] * eye[others]
    offers = np.vstack([np.array(changes) @ params, *turned, *folded])
    if squares.curve.needs_order:
        offers = offers[np.all(np.abs(offers) <= _SOLVER_REACH * np.abs(params), axis=1)]
    return offers[np.any(offers != params, axis=1)]


def _folded(x: Array, params: Array) -> Array:
    """Read each parameter as a frequency or a period, and fold it below the Nyquist limit."""
    gap = np.diff(np.unique(np.atleast_2d(x)[0])).min(initial=np.inf)
    turns = np.array([[1.0], [2 * math.pi]]) / gap
    rates = np.array([params, 1 / params])[:, None]
    folded = np.abs(rates - turns * np.round(rates / turns))
    return np.nan_to_num(np.vstack([folded[0], 1 / folded[1]]))

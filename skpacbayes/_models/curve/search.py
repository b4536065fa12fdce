"""The search for a curve's least-squares optima, from `p0` and from guesses far around it."""

import math

import numpy as np

from skpacbayes._models.curve.descent import Descent, Squares, find_amplitudes
from skpacbayes._models.curve.function import Curve
from skpacbayes._types import Array

MARGIN = 20.0  # nats behind the best, within which an optimum may still hold mass
_LEAST_NOISE = 1e-12  # of the size of y: float64 resolves a posterior no narrower
_N_GUESSES, _N_STARTS = 192, 10
_N_STEPS = 60
_ALIKE = 0.02  # the squared distance between two curves, over their cost
_MOST_ROUNDS, _PATIENCE = 10, 3
_WIDER = 6  # times as many guesses, once the first have left doubt
_N_PROBES, _PROBE_ROWS = 24, 32
_RIVALS = (0.5, 5.0)  # nats behind: where one other curve fits nearly as well, more may
_STRUCTURE = 2.0  # standard errors of the neighbours' correlation


def least_squares(curve: Curve, x: Array, y: Array, weights: Array) -> Squares:
    """Pose the problem, with no prior."""
    rng, few = np.random.default_rng(0), np.linspace(0, len(y) - 1, _PROBE_ROWS).astype(int)
    near = curve.p0 + curve.units * rng.uniform(-0.5, 0.5, (_N_PROBES // 3, len(curve.p0)))
    probes = np.vstack([near, _guesses(curve, x, y, curve.p0, _N_PROBES, rng)])
    amplitudes = find_amplitudes(curve, x[..., few], probes.clip(curve.lower, curve.upper))
    least_noise = _LEAST_NOISE * float(np.median(np.abs(y)) or y.std() or 1.0)
    return Squares(curve, x, y, weights, amplitudes, curve.p0, 0 * curve.p0, least_noise)


def find_optima(squares: Squares, hints: Array) -> Descent:
    """Return the ends of many descents, the best first. The first round starts at `hints` too.

    The search goes on while it finds better curves, and for longer if the best has rivals or leaves
    a pattern.
    """
    curve, rng = squares.curve, np.random.default_rng(0)
    center, size, idle = curve.p0, _N_GUESSES, 0
    given = np.vstack([curve.p0, hints])
    solved = squares.settle(given)
    given = np.where(np.isfinite(solved.costs)[:, None], solved.params, given)
    if len(squares.amplitudes) == len(center):
        return _ranked(squares.descend(given[:1], _N_STEPS))
    found: Descent | None = None
    for _ in range(_MOST_ROUNDS):
        guesses = squares.settle(_guesses(curve, squares.x, squares.y, center, size, rng))
        starts = np.vstack([given, _promising(squares, guesses, found)])
        ends = squares.descend(starts, _N_STEPS, MARGIN)
        gain = squares.nats(ends.costs[0]) - squares.nats(ends.costs.min())
        found = _ranked(ends if found is None else joined(found, ends))
        idle = 0 if gain > 0.5 else idle + 1
        if idle >= (_PATIENCE if _leaves_doubt(squares, found) else 1):
            break
        center, given, size = found.params[0], found.params[:1], _WIDER * _N_GUESSES
    assert found is not None
    found = found.take(squares.nats(found.costs) <= squares.nats(found.costs[0]) + MARGIN)
    is_copy = np.isclose(found.params[:, None], found.params, rtol=1e-3, atol=0).all(axis=2)
    return found.take(np.tril(is_copy, -1).sum(axis=1) == 0)


def joined(*descents: Descent) -> Descent:
    parts = ((each.params, each.fitted, each.costs) for each in descents)
    return Descent(*map(np.concatenate, zip(*parts, strict=True)))


def neighbour_correlation(x: Array, residuals: Array) -> float:
    """Return the largest correlation between the residuals of rows adjacent in a column."""
    ties, total = np.random.default_rng(0).permutation(len(residuals)), residuals @ residuals
    ordered = (residuals[np.lexsort([ties, column])] for column in np.atleast_2d(x))
    return max(float(each[1:] @ each[:-1] / total) for each in ordered) if total > 0 else 0.0


def _leaves_doubt(squares: Squares, found: Descent) -> bool:
    fitted, nats = found.fitted[0], squares.nats(found.costs)
    residuals = squares.y - fitted
    if np.abs(residuals).max() <= 1e3 * squares.least_noise:
        return False
    if np.any((nats > nats[0] + _RIVALS[0]) & (nats < nats[0] + _RIVALS[1])):
        return True
    has_pattern = neighbour_correlation(squares.x, residuals) > _STRUCTURE / math.sqrt(len(fitted))
    return has_pattern or residuals @ residuals > 0.5 * len(fitted) * squares.y.var()


def _ranked(descent: Descent) -> Descent:
    return descent.take(np.argsort(descent.costs, kind="stable"))


def _promising(squares: Squares, guesses: Descent, found: Descent | None) -> Array:
    """Return the best guesses, passing over those whose curve is much like a known one."""
    ranked = _ranked(guesses).take(slice(len(guesses.costs) // 3))
    is_open = np.isfinite(ranked.costs)
    chosen: list[int] = []
    for fitted in () if found is None else found.fitted[: 3 * _N_STARTS]:
        is_open &= np.square(ranked.fitted - fitted) @ squares.weights > _ALIKE * ranked.costs
    while is_open.any() and len(chosen) < _N_STARTS:
        chosen.append(first := int(is_open.argmax()))
        gaps = np.square(ranked.fitted - ranked.fitted[first]) @ squares.weights
        is_open &= gaps > _ALIKE * ranked.costs[first]
    return ranked.params[chosen]


def _guesses(
    curve: Curve, x: Array, y: Array, center: Array, size: int, rng: np.random.Generator
) -> Array:
    """Redraw some of the parameters of `center` or `p0`, each as a thing that it may stand for."""
    shape = (size, len(center))
    columns = np.atleast_2d(x)
    column = rng.integers(len(columns), size=shape)
    place = columns[column, rng.integers(len(y), size=shape)]
    span = np.ptp(columns, axis=1)[column]
    sign = np.where(rng.random(shape) < 0.85, 1, -1) * np.where(curve.p0 < 0, -1, 1)
    base = np.where(rng.random((size, 1)) < 0.7, center, curve.p0)
    own, share = np.where(base == 0, curve.units, np.abs(base)) * sign, rng.random(shape)
    meanings = [
        own * np.exp(rng.normal(0, 0.4, shape)),
        own * np.exp(rng.normal(0, 3.0, shape)),
        sign * 10 ** (2 * share - 1),  # a power or a phase
        place,
        sign * span * 10 ** (0.5 - 2.5 * share),  # a width or a period
        sign / span * 10 ** (2.5 * share - 0.5),  # a rate
        math.pi * len(y) / span * share**2,  # a frequency
        np.where(share < 0.5, y[rng.integers(len(y), size=shape)], np.log(np.abs(place)) * sign),
    ]
    if curve.needs_order:  # a wild guess makes an equation stiff, and its solver may never return
        meanings = [base * np.exp(rng.normal(0, spread, shape)) for spread in (0.4, 1.0)]
    drawn = np.choose(rng.integers(len(meanings), size=shape), meanings)
    is_boxed = np.isfinite(room := curve.upper - curve.lower)
    anywhere = np.where(is_boxed, curve.lower + share * np.where(is_boxed, room, 0), meanings[0])
    drawn = np.where((drawn > curve.lower) & (drawn < curve.upper), drawn, anywhere)
    is_redrawn = rng.random(shape) < rng.uniform(0.25, 1.25, (size, 1))
    return np.where(is_redrawn, drawn, base).clip(curve.lower, curve.upper)

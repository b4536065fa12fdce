"""Columns that are partly in another unit.

On the log scale a wrong unit is a shift, so the column's residual has a second mode. Skew and long
tails have none: the rival of "a unit" is any density that falls away from the first mode.
"""

import numpy as np
from scipy.special import xlogy

from skpacbayes._errors.cells_margins import DECIMAL_FACTORS, PRICE, TIE_SHARE
from skpacbayes._types import Array

# Pounds in a kilogram, centimetres in an inch, feet in a metre, and so on.
_CONVERSIONS = np.array([2.20462, 2.54, 3.28084, 1.60934, 3.78541, 4.184, 12, 24, 60])
_KNOWN = np.concatenate([DECIMAL_FACTORS, _CONVERSIONS, 1 / _CONVERSIONS])
_LEAST_SHIFT = np.log(1.5)
_REACH = 1.5  # half the width of a mode, in sds


def find_units(X: Array, scores: Array, counts: Array, judged: Array) -> tuple[Array, Array]:
    """Return each column's wrong factor, or 1, and the mask of the cells that seem to have it.

    `scores` are the warped cells, with NaN where they are absent, and `counts` says how many cells
    of its column share each one's value. Only distinct values count as evidence, since a discrete
    column has a mode at each.
    """
    units, has_unit = np.ones(X.shape[1]), np.zeros(X.shape, bool)
    is_valid = (X * np.sign(np.nansum(np.sign(X), axis=0)) > 0) & ~np.isnan(scores)
    at = np.flatnonzero(judged & (2 * is_valid.sum(axis=0) > len(X)))
    is_valid, votes = is_valid[:, at], (is_valid / counts)[:, at]
    logs = np.log(np.abs(X[:, at], out=np.ones(votes.shape), where=is_valid))
    logs = (logs - logs.sum(axis=0) / is_valid.sum(axis=0)) * is_valid
    Z = np.nan_to_num(scores).clip(-3, 3)
    while len(at):
        evidence, _, _, is_shifted = _second_modes(logs - regress_on_others(Z, logs, at), votes)
        if not (is_open := evidence > PRICE).any():
            break
        at, logs, votes, is_shifted = (a[..., is_open] for a in (at, logs, votes, is_shifted))
        # Without the shifted cells' pull, the regression is sharper.
        undone = _undo(logs, logs - regress_on_others(Z, logs, at), is_shifted)
        expected = regress_on_others(Z, undone, at)
        evidence, shifts, errors, is_shifted = _second_modes(logs - expected, votes)
        # An accident strikes rows at random, whereas a real subgroup differs in the other columns.
        strays = (expected * is_shifted).sum(axis=0) ** 2 / is_shifted.sum(axis=0).clip(1)
        evidence -= (strays / (expected.var(axis=0) + 1e-12) - 4).clip(0) / 2
        misses = np.abs(shifts - np.log(_KNOWN)[:, None])
        is_known = misses.min(axis=0) < 2.5 * errors
        evidence -= PRICE * np.where(is_known, 2, 4)
        # A column's second mode shows in its neighbours' residuals too, so one is taken at a time.
        if evidence[k := evidence.argmax()] <= 0:
            break
        units[at[k]] = _KNOWN[misses[:, k].argmin()] if is_known[k] else np.exp(shifts[k])
        has_unit[:, at[k]] = is_shifted[:, k]
        Z[:, at[k]] = (undone[:, k] / undone[:, k].std()).clip(-3, 3)
        at, logs, votes = (np.delete(a, k, axis=-1) for a in (at, logs, votes))
    return units, has_unit


def _undo(logs: Array, residuals: Array, is_shifted: Array) -> Array:
    share = is_shifted.mean(axis=0)
    shifts = (residuals * is_shifted).mean(axis=0) / (share * (1 - share))
    return logs - shifts * (is_shifted - share)


def regress_on_others(Z: Array, Y: Array, at: Array) -> Array:
    """Fit each centred column of Y from all the columns of Z but its own, which is in `at`."""
    Z = Z - Z.mean(axis=0)
    inverse = np.linalg.inv(Z.T @ Z + (1 + Z.shape[1] ** 2 / len(Z)) * np.eye(Z.shape[1]))
    slopes = inverse @ (Z.T @ Y)
    return Z @ (slopes - inverse[:, at] * slopes[at, np.arange(len(at))] / inverse[at, at])


def _second_modes(residuals: Array, votes: Array) -> tuple[Array, Array, Array, Array]:
    """Return the log likelihood ratio of each column's best second mode, and more about that mode.

    The rest is its distance from the first mode, that distance's standard error, and its cells.
    """
    n_rows, n_columns = residuals.shape
    each, half = np.arange(n_columns), n_rows // 2
    order = np.argsort(residuals, axis=0)
    ordered = residuals[order, each]
    lengths = ordered[half:] - ordered[: n_rows - half]
    start = lengths.argmin(axis=0)
    mode, sds = ordered[start + half // 2, each], np.maximum(lengths[start, each] / 1.35, 0.005)
    ordered, gap = (ordered - mode).T, 4 * np.ptp(residuals) + 1
    line = (ordered + gap * each[:, None]).ravel()  # all columns in one sorted vector
    totals = np.append(0, np.cumsum(votes[order, each].T))

    at, rows = np.nonzero(np.abs(ordered) > np.maximum(2.5 * _REACH * sds, _LEAST_SHIFT)[:, None])
    centers, reach = ordered[at, rows], _REACH * sds[at]
    sizes = np.abs(centers)
    # The valley runs from the first mode's foot, or from a third of the way, to the second's.
    marks = np.array([np.maximum(reach, sizes / 3), sizes - reach, sizes + reach])
    below = totals[np.searchsorted(line, np.sign(centers) * marks + gap * at)]
    held, widths = np.abs(np.diff(below, axis=0)), np.diff(marks, axis=0)
    held[1] = (held[1] - 1).clip(0)  # the cell that placed the window is no evidence for it
    densities, flat = held / widths, held.sum(axis=0) / widths.sum(axis=0)
    ratios = np.zeros(ordered.shape)
    gains = xlogy(held, densities).sum(axis=0) - xlogy(held.sum(axis=0), flat)
    # A few slips of the decimal point are found one by one, and must not hide a unit.
    is_slip = np.abs(sizes - np.log(10) * np.round(sizes / np.log(10))) < 2 * reach
    is_slip &= (sizes > np.log(5)) & (held[1] < TIE_SHARE * votes.sum(axis=0)[at])
    ratios[at, rows] = gains * (densities[1] > flat) * ~is_slip

    shifts, residuals = ordered[each, ratios.argmax(axis=1)], residuals - mode
    for _ in range(2):
        is_first = (np.abs(residuals) < np.minimum(np.abs(shifts) / 2, 3 * sds)) & (votes > 0)
        is_second = np.abs(residuals - shifts) < np.minimum(np.abs(shifts) / 2, 3 * sds)
        is_second &= votes > 0
        first, second = (
            (residuals * side).sum(axis=0) / side.sum(axis=0).clip(1)
            for side in (is_first, is_second)
        )
        shifts, residuals = second - first, residuals - first
    n_second = is_second.sum(axis=0)
    # A factor moves a mode, and does not blur it.
    near_first, near_second = (
        ((np.abs(residuals - place) < np.abs(shifts) / 2) & (votes > 0)).sum(axis=0)
        for place in (0, shifts)
    )
    n_first = is_first.sum(axis=0)
    is_sharp = 3 * n_second * near_first > 2 * n_first * near_second
    evidence = ratios.max(axis=1) * is_sharp * (2 * n_second < n_first)
    return evidence, shifts, sds / np.sqrt(n_second.clip(1)) + 0.005, is_second

"""Learn the model of the cells by EM."""

from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform
from scipy.stats import rankdata

from skpacbayes._errors.cells import KINDS, CellModel, Doubts, doubt, extremes, learn_limits
from skpacbayes._errors.cells_margins import (
    FAR,
    FEW,
    RARE,
    TIE_SHARE,
    Ties,
    find_steps,
    learn_margins,
)
from skpacbayes._errors.cells_panel import (
    LEAST_RATE,
    MOST_ZEROS,
    N_ACCIDENTS,
    SIGN,
    UNIT,
    ZERO,
    Examined,
    Gaussian,
    Panel,
    log_student,
)
from skpacbayes._errors.cells_switches import (
    repairs_matter,
    sample_rows,
    standardise,
    with_switches,
)
from skpacbayes._errors.cells_units import find_units, regress_on_others
from skpacbayes._types import Array

_FEWEST_ROWS = 10
_PANEL = 32  # the most judged columns in a panel, and the most other columns
_PASSES = 3
_LEAST_SHRINKAGE = 1e-3
_FIRST_RATE = 2e-3
_REAL_TIE = 1 / 3  # its share of the rows, plus the share of its pattern that is foreseen

# The log likelihood of each Student-t (tail, scale) for a residual in each bin of log size.
_STEP = 0.2
_SIZES = np.exp(np.arange(-20, 25) * _STEP)
_DFS, _SCALES = (a.ravel() for a in np.meshgrid([2.0, 3, 5, 10], np.geomspace(0.1, 10, 60)))
_LOG_T = log_student(_SIZES[:, None] / _SCALES, _DFS) - np.log(_SCALES)


def learn_cells(
    X: Array,
    y: Array | None = None,
    *,
    judged: Array | None = None,
    weights: Array | None = None,
    is_dirty: bool = False,
) -> CellModel:
    """Learn the model that judges and repairs any row, without its y.

    Parameters
    ----------
    X : ndarray of shape (n_rows, n_columns)
        Floats, with NaN at the gaps.
    y : ndarray of shape (n_rows,) or (n_rows, n_outputs), default=None
        Repairs that worsen its leave-one-out fit are switched off. Give classes one-hot.
    judged : bool ndarray of shape (n_columns,), default=None
        The columns that may be doubted. The rest, and those of two values, only help to predict.
    weights : ndarray of shape (n_rows,), default=None
        Rows of weight 0 are left out. The others count alike.
    is_dirty : bool, default=False
        Whether these rows come from a table that is known to hold errors, even if they hold none.
    """
    if weights is not None:
        X, y = X[weights > 0], None if y is None else y[weights > 0]
    model = _learn(X, None, judged, is_dirty=is_dirty)
    model, found = with_switches(model, X, y, model.judge(X))
    # The range of a few values, such as a rare event's counts, says little about the next one.
    is_held = np.isfinite(model.limits.low) & (_count_values(X[sample_rows(len(X))]) >= FEW)
    bounds = learn_limits(_without_lone_ends(found.apply(X)), is_held)
    return replace(model, bounds=bounds, holds=is_dirty or model.is_dirty)


def judge_training(
    X: Array, y: Array, *, judged: Array | None = None, weights: Array | None = None
) -> tuple[CellModel, Doubts]:
    """Return the model for the rows of a fit, and their doubts. See `learn_cells`.

    A y of one dimension is one more column, so it can reveal a wrong cell or take the blame. If no
    doubted value is gross, and together they do not matter to y, none is repaired.
    """
    rows = np.arange(len(X))
    if weights is not None and not weights.all():
        rows = rows[weights > 0]
        X, y = X[rows], y[rows]
    response = y.astype(float) if y.ndim == 1 else None
    model = _learn(X, response, judged, is_dirty=False)
    model, found = with_switches(model, X, y, model.judge(X, response))
    if model.is_dirty and not repairs_matter(model, X, y, found):
        model, found = model.switched_off(found)
    return model, replace(found, rows=rows[found.rows])


def _count_values(X: Array) -> Array:
    return (np.diff(np.sort(X, axis=0), axis=0) > 0).sum(axis=0) + 1


def _without_lone_ends(X: Array) -> Array:
    """Return X's `extremes`, but let no one value more than double a range: it may have escaped."""
    ends, each = extremes(X), np.arange(X.shape[1])
    if len(X) < _FEWEST_ROWS:
        return ends
    for end in ends:
        X[np.argmax(end == X, axis=0), each] = np.nan
    low, high = extremes(X)
    low, high = np.where(low < high, [low, high], [[-np.inf], [np.inf]])
    return np.clip(ends, 2 * low - high, 2 * high - low)


def _totals(X: Array, y: Array | None) -> Array:
    """Return the values of a row that sums the others, or NaN. It would fit y, and pass as real."""
    columns = [*X.T, *([] if y is None else [y])]
    halves = np.array([np.nansum(column, dtype=float) / 2 for column in columns])
    ends = extremes(X) if y is None else np.hstack([extremes(X), extremes(y[:, None])])
    totals, rows = np.where(-ends[0] > ends[1], *ends), np.full(len(columns), -1)
    for j in np.flatnonzero(np.abs(halves - totals) < 1e-4 * np.abs(totals)):
        if (np.abs(columns[j]) > 0).sum() > _FEWEST_ROWS:
            rows[j] = np.argmax(columns[j] == totals[j])
    # One column may do so by chance.
    return np.where((rows >= 0) & (np.bincount(rows + 1)[rows + 1] > 1), totals, np.nan)


def _learn(X: Array, y: Array | None, judged: Array | None, *, is_dirty: bool) -> CellModel:
    """Return the model of X, and of y as a last column, with every repair switched on."""
    totals, rows, none = (
        _totals(X, y),
        sample_rows(len(X)),
        np.zeros((len(KINDS), X.shape[1]), bool),
    )
    X, judged = X[rows].astype(float), np.ones(X.shape[1], bool) if judged is None else judged
    if y is not None:
        X, judged = np.column_stack([X, y[rows]]), np.append(judged, True)
    X = X[~(totals == X).any(axis=1)]
    n_values = _count_values(X)
    is_usable = (n_values > 1) & ((~np.isnan(X)).sum(axis=0) >= _FEWEST_ROWS)
    judged = judged & is_usable & (n_values > 2)
    # In a dirty table, each accident is expected once even if these rows happen to lack it.
    least_rate = max(LEAST_RATE, is_dirty / max(len(X) * judged.sum(), 1))
    trusted, panels, fillers = X.copy(), [], []
    for own, others in _group(X, judged, is_usable):
        columns = np.append(own, others)
        panel, values = _learn_panel(
            X[:, columns], columns, np.arange(len(columns)) < len(own), least_rate
        )
        trusted[:, own] = values[:, : len(own)]
        panels.append(replace(panel, ties=replace(panel.ties, totals=totals[columns])))
        fillers.append(_learn_filler(values))
    limits = learn_limits(trusted, judged)
    return CellModel(tuple(panels), tuple(fillers), limits, ~none, none, limits, holds=is_dirty)


def _group(X: Array, judged: Array, is_usable: Array) -> list[tuple[Array, Array]]:
    """Split the judged columns into correlated groups, each with its best other columns."""
    own, others = np.flatnonzero(judged), np.flatnonzero(is_usable & ~judged)
    if max(len(own), len(others)) <= _PANEL:
        return [(own, others)] if len(own) else []
    ranks = np.zeros_like(X)
    ranks[:, is_usable] = standardise(rankdata(X[:, is_usable], axis=0, nan_policy="omit"))
    groups = []
    for chunk in _split(own, _PANEL**2):
        if len(chunk) > _PANEL:
            distances = 1 - np.abs(ranks[:, chunk].T @ ranks[:, chunk] / len(X)).round(6)
            chunk = chunk[leaves_list(linkage(squareform(distances, checks=False), "average"))]
        for group in _split(chunk, _PANEL):
            links = np.abs(ranks[:, group].T @ ranks[:, others]).max(axis=0).round(6)
            groups.append((group, others[np.argsort(-links, kind="stable")[:_PANEL]]))
    return groups


def _split(items: Array, most: int) -> list[Array]:
    return np.array_split(items, -(-len(items) // most)) if len(items) else []


def _learn_panel(X: Array, columns: Array, judged: Array, least_rate: float) -> tuple[Panel, Array]:
    """Return the panel, and X with its factors undone and NaN for its other doubted cells."""
    warps, tails, ties, equals = learn_margins(X)
    scores = np.where(ties.is_code(X) & judged, np.nan, warps.scores(X))
    units, has_unit = find_units(X, scores, equals, judged)
    trusted = np.where(has_unit, X / units, X)
    if has_unit.any():
        warps, tails, ties, equals = learn_margins(trusted)
    ties = _clear_codes(ties, X, scores)
    trusted[np.isnan(scores) | (judged & (np.abs(tails.rarity(warps.scores(trusted))) > RARE))] = (
        np.nan
    )
    rates = np.full((N_ACCIDENTS, len(columns)), _FIRST_RATE)
    rates[UNIT] = has_unit.mean(axis=0)
    votes, ones = np.minimum(1, max(TIE_SHARE * len(X), 1) / equals), np.ones(len(columns))
    # No cell is predicted more sharply than its column is rounded.
    roundings = judged * find_steps(np.sort(X, axis=0)) * warps.slopes(warps.median) / 2
    means, weights = np.zeros_like(X), np.ones(len(X))
    for _ in range(_PASSES):
        scores, is_lost = warps.scores(trusted), np.isnan(trusted)
        law = _fit_gaussian(np.where(is_lost, means, scores), weights, roundings)
        panel = Panel(columns, judged, warps, tails, ties, law, ones, ones, units, rates)
        means, scales = panel.predict(scores, is_lost)
        sizes = np.where(is_lost, 0, np.abs(scores - means) / scales)
        panel = _fit_residuals(panel, sizes, votes * ~is_lost, roundings)
        weights = (FAR / (sizes / panel.scales)[:, judged].max(axis=1, initial=FAR)) ** 2
        cells, ratios = panel.examine(X)
        panel = replace(
            panel, rates=(rates := _fit_rates(panel, cells, ratios, len(X), least_rate))
        )
        found = doubt(panel, X, cells, panel.odds(cells, ratios))
        before, trusted = trusted, X.copy()
        # A value that was made to fit must not vouch for the fit, unless a whole unit is at stake.
        place = found.rows, found.columns
        trusted[place] = np.where(has_unit[place], found.suggested, np.nan)
        if np.array_equal(trusted, before, equal_nan=True):
            break
    return panel, found.apply(X)


def _clear_codes(ties: Ties, X: Array, scores: Array) -> Ties:
    """Take a far tie for real if it is large, or if the other columns foresee it.

    That does not hold for a negative value, or one that starts as 98 and 999 do.
    """
    leading = ties.codes / 10 ** np.floor(np.log10(ties.codes.clip(1)))
    places, at = np.nonzero((ties.codes >= 0) & ~((leading > 9.79) & (ties.codes % 1 == 0)))
    if not len(at):
        return ties
    marks = X[:, at] == (values := ties.codes[places, at])
    marks = marks - (shares := marks.mean(axis=0))
    misses = marks - regress_on_others(np.nan_to_num(scores).clip(-FAR, FAR), marks, at)
    foreseen = 1 - misses.var(axis=0) / marks.var(axis=0) - X.shape[1] / len(X)
    # Wrong rows may be foreseen too, so for any value but 0 that only adds weight to a large tie.
    foreseen = np.where(values == 0, foreseen, np.minimum(foreseen, shares))
    real, real_shares = np.full(ties.codes.shape, np.nan), np.zeros(ties.codes.shape)
    real[places, at] = np.where(shares + foreseen > _REAL_TIE, values, np.nan)
    real_shares[places, at] = shares
    return replace(
        ties,
        codes=np.where(np.isnan(real), ties.codes, np.nan),
        common=np.vstack([ties.common, real]),
        shares=np.vstack([ties.shares, real_shares]),
    )


def _fit_gaussian(X: Array, weights: Array, least_sd: Array | float = 0.0) -> Gaussian:
    weights = weights / weights.sum()
    mean = np.clip(weights @ X, *extremes(X))  # so that a constant is filled with itself, exactly
    own = np.sqrt(weights @ (X - mean) ** 2)
    sd = np.maximum(own, least_sd)
    sd[sd == 0] = 1
    Z = (X - mean) / sd
    correlations = (Z.T * weights) @ Z + np.diag(_shrinkage(*X.shape) + 1 - (own / sd) ** 2)
    return Gaussian(mean, sd, np.linalg.inv(correlations))


def _shrinkage(n_rows: int, n_columns: int) -> float:
    return _LEAST_SHRINKAGE + (n_columns / (2 * n_rows)) ** 2


def _learn_filler(X: Array) -> Gaussian:
    is_lost, weights = np.isnan(X), np.ones(len(X))
    means = np.nansum(X, axis=0) / (~is_lost).sum(axis=0).clip(1)
    filled = np.where(is_lost, np.nan_to_num(np.clip(means, *extremes(X)), neginf=0), X)
    rows = np.flatnonzero(is_lost.any(axis=1))
    for _ in range(2 if len(rows) else 0):
        guesses = _fit_gaussian(filled, weights).predict(X[rows], is_lost[rows])[0]
        filled[rows] = np.where(is_lost[rows], guesses, X[rows])
    return _fit_gaussian(filled, weights)


def _fit_residuals(panel: Panel, sizes: Array, weights: Array, least: Array) -> Panel:
    """Fit each column's Student-t to the sizes of its residuals, by the likelihood on a grid."""
    n_rows, n_columns = sizes.shape
    bins = np.log(sizes.clip(_SIZES[0], _SIZES[-1]) / _SIZES[0]) / _STEP + 0.5
    places = bins.astype(int) + len(_SIZES) * np.arange(n_columns)
    counts = np.bincount(places.ravel(), weights.ravel(), n_columns * len(_SIZES))
    # The prior on the tail keeps it heavy until the rows show otherwise.
    best = np.argmax(counts.reshape(n_columns, -1) @ _LOG_T - np.abs(np.log(_DFS / 3)), axis=1)
    # A new row's residual is larger than a fitted one's, by the degrees of freedom that were used.
    used = n_columns - _shrinkage(*sizes.shape) * panel.law.precision.trace()
    least = least * np.sqrt(panel.law.precision.diagonal()) / panel.law.sd
    scales = np.maximum(_SCALES[best] / max(1 - used / n_rows, 0.2), least)
    return replace(panel, scales=scales, dfs=_DFS[best])


def _fit_rates(panel: Panel, cells: Examined, ratios: Array, n_rows: int, least: float) -> Array:
    """Learn each accident's rate in each column, shrunk to its rate in the table."""
    rates, at = panel.rates, cells.columns
    member, n_cells = np.eye(len(panel.columns))[at], n_rows * panel.judged.sum()
    for _ in range(3):
        odds = rates[:, at] * ratios
        counts = odds / (1 + odds.sum(axis=0)) @ member
        # No one cell vouches for itself, and no one column for the table.
        totals = counts.sum(axis=1, keepdims=True)
        pooled = (totals - counts.max(axis=1, keepdims=True)) / max(n_cells - n_rows, 1)
        own = (counts - 1).clip(0) / n_rows
        # Right zeros and right negative values come in heaps, so a heap of them proves nothing.
        own[[SIGN, ZERO]] = pooled[[SIGN, ZERO]]
        learned = np.maximum((own + pooled) / 2, least)
        learned[UNIT], learned[ZERO] = counts[UNIT] / n_rows, learned[ZERO].clip(max=MOST_ZEROS)
        rates = learned
    return rates

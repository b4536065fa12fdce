"""Rows that are not independent: copies of each other, or several rows of one subject.

Independent rows coincide too, where columns take few values, and the certificate is then right.
But rows that agree in full by chance come with many more that agree in part. So, as in
capture-recapture, the columns are cut in two, and the rows that match a row on one side or on the
other say how many should match it on both. A refusal may depend on any data.
"""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import xlog1py

from skpacbayes._core.rows import Rows
from skpacbayes._features.frames import as_frame
from skpacbayes._types import Array
from skpacbayes._warnings import warn

# Rivals to chance: this share of the distinct rows was copied. Fewer hardly move a bound.
_COPIED_SHARES = (0.2, 0.4, 0.7, 1.0)
_TOLERATED_SHARE = 0.1
_EVIDENCE = 10.0  # nats by which a rival must win
_LEAST_NOISE = 0.1  # the share of the pairs with one X that differ in y, if any do
_DEPENDENCE = 2.0  # the factor by which dependent sides may raise the chance of a match
_MOST_ROWS, _MOST_COLUMNS = 20_000, 32  # beyond them, rows are sampled and columns are merged
_N_GLANCED = 2000
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses nothing
_SUBJECT = re.compile(
    r"(?i:(.*[\W_])?id|(subj(ect)?|patient|person|customer|user)(id)?)|.*[a-z]I[dD]"
)
_LEAST_SUBJECTS = 10


def copies_refusal(rows: Rows) -> str | None:
    """Return why rows cannot be certified, if chance does not explain those that repeat.

    ``rows.X`` is as the user gave it. Each class is judged apart, and a repeat within a group is
    none.
    """
    classes = rows.y.astype(int) if rows.n_classes else np.zeros(len(rows), dtype=int)
    keys, columns = _hashed(rows.y, 0), [rows.y]
    for column in chain(_columns(rows.X), rows.side.values()):
        keys += _hashed(column, len(columns))
        columns.append(column)
        is_due = len(columns).bit_count() == 1  # a few columns clear most tables
        if is_due and _most_repeats(keys, classes) < _TOLERATED_SHARE / 2:
            return None
    first, codes = np.unique(keys, return_index=True, return_inverse=True)[1:]
    if rows.groups is None:
        is_repeated = np.bincount(codes) > 1
    else:
        is_repeated = np.bincount(codes, rows.groups != rows.groups[first][codes]) > 0
    n_distinct, first, is_repeated = len(first), first[:_MOST_ROWS], is_repeated[:_MOST_ROWS]
    if not is_repeated.any():
        return None
    chances = _chances([column[first] for column in columns], n_distinct)
    for code in np.unique(classes[first][is_repeated]):
        own = classes[first] == code
        if _evidence(is_repeated[own], chances[own]) > _EVIDENCE:
            return (
                f"No certificate: {is_repeated[own].mean():.0%} of the distinct rows"
                f"{' of one class' * (rows.n_classes > 0)} have exact copies"
                f"{' in other groups' * (rows.groups is not None)}, far more than chance explains, "
                "so the bound could be much too low. If rows were repeated by oversampling or a "
                "join, fit on the rows from before that step, with class_weight or sample_weight "
                "for emphasis. Otherwise pass each row's subject or source to fit as groups=, so "
                "that copies share a group."
            )
    return None


def warn_of_subjects(X: Any) -> None:
    """Suggest groups for a column that is named as an ID is, and whose values mostly repeat.

    The values alone cannot tell subjects from states, years or doses.
    """
    frame = as_frame(X)
    for column in () if frame is None else frame.iter_columns():
        if _SUBJECT.fullmatch(name := str(column.name)):
            counts = np.unique(_read(column.to_numpy()), return_counts=True)[1]
            if len(counts) >= _LEAST_SUBJECTS and np.median(counts) > 1:
                warn(
                    f"Column {name!r} looks like an ID, with several rows for most of its "
                    f"{len(counts)} values. Intervals and certificates assume independent rows, so "
                    f"they may not hold for a new subject. For that, pass groups=X[{name!r}]."
                )


def _evidence(is_repeated: Array, chances: Array) -> float:
    """Return the log likelihood ratio of the likeliest share of copied rows to a tolerated one."""
    shares = np.array([_TOLERATED_SHARE, *_COPIED_SHARES])
    repeated = np.log1p(-np.outer(1 - shares, 1 - chances[is_repeated])).sum(axis=1)
    logs = repeated + xlog1py(np.sum(~is_repeated), -shares)
    return float(logs[1:].max() - logs[0])


def _chances(columns: list[Array], n_distinct: int) -> Array:
    """Return the chance that an independent row repeats each in a sample of the distinct rows.

    The first column is y.
    """
    ranks = (np.unique(column, return_inverse=True)[1] for column in columns)
    # A column that rises or falls with another, as its logarithm does, tells rows no further apart.
    y, *X = {min(each.tobytes(), (each.max() - each).tobytes()): each for each in ranks}.values()
    parts = np.zeros((1 + min(len(X), _MOST_COLUMNS), n_rows := len(y)), dtype=np.uint64)
    for position, column in enumerate(X):
        parts[1 + position * (len(parts) - 1) // len(X)] += _hashed(column, position)
    # Rows that share X and differ in y are no copies, and stand for more that agree in y.
    discordant = np.mean(_n_others(parts.sum(axis=0)))
    expected = discordant / _LEAST_NOISE * _n_others(y) / n_rows
    if discordant or len(X) < 2:  # otherwise y may be a function of X
        parts[0] = _hashed(y, len(X))
    whole, least = parts.sum(axis=0), np.ones(n_rows)
    for side in chain(parts, parts.cumsum(axis=0)[1:-1]):
        left, right = _n_others(side), _n_others(whole - side)
        expected = np.maximum(expected, left * right / (n_rows - left - right))
        # With no match on a side, the table shows only that it is rarer than one row in all.
        least = np.minimum(least, (left + 1) * (right + 1) / n_rows)
    return np.minimum(_DEPENDENCE * np.maximum(expected, least) * n_distinct / n_rows, 1)


def _n_others(keys: Array) -> Array:
    codes, counts = np.unique(keys, return_inverse=True, return_counts=True)[1:]
    return counts[codes] - 1.0


def _most_repeats(keys: Array, classes: Array) -> float:
    """Return the largest share of a class's rows that repeat an earlier one."""
    sizes, first = np.bincount(classes), np.unique(keys, return_index=True)[1]
    return float(np.max((sizes - np.bincount(classes[first])) / sizes.clip(1)))


def _columns(X: Any) -> Iterator[Array]:
    """Yield the columns as numbers, less those that name each row, as they would among copies."""
    if sparse.issparse(X):
        places = np.arange(width := X.shape[1])
        factors, runs = np.random.default_rng(0).random(width), places * _MOST_COLUMNS // width
        yield from (X @ sparse.csr_array((factors, (places, runs)))).toarray().T
        return
    if (frame := as_frame(X)) is not None:
        given: Any = (column.to_numpy() for column in frame.iter_columns())
    else:
        X = X if hasattr(X, "shape") else np.array(X, dtype=object)
        given = np.asarray(X).T if len(X.shape) == 2 else ()
    for column in map(_read, given):
        glanced = column[:_N_GLANCED]
        is_whole = np.array_equal(glanced, np.round(glanced))
        if not is_whole or any(_n_others(cells).any() for cells in (glanced, column)):
            yield column


def _read(column: Array) -> Array:
    """Return numbers as they are, and any other cells as whole codes."""
    try:
        return column if column.dtype.kind in "fiu" else column.astype(float)
    except (TypeError, ValueError):
        codes: dict[str, int] = {}
        return np.array([codes.setdefault(str(cell), len(codes)) for cell in column])


def _hashed(column: Array, position: int) -> Array:
    """Hash cells to 64 bits, so that a sum over columns is a hash of the row."""
    keys = np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # adding 0 turns -0 into 0
    for _ in range(2):
        keys = (keys ^ (keys >> np.uint64(32)) ^ np.uint64(position + 1)) * _MIXER
    return keys ^ (keys >> np.uint64(32))

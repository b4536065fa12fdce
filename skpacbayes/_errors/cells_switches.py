"""What y says of the repairs: which to withdraw, and whether the rest matter.

Both are read off a ridge regression of y on the repaired columns, by its leave-one-out residuals.
"""

from dataclasses import dataclass, replace

import numpy as np

from skpacbayes._errors.cells import KINDS, CellModel, Doubts
from skpacbayes._errors.cells_margins import RARE
from skpacbayes._types import Array

_MOST_ROWS = 3000
_TOLERANCE = 0.02  # the share of y's squared error that is negligible
_GROSS = 1.0  # ranges beyond the trusted range


def sample_rows(n_rows: int) -> Array:
    """Return the same scattered rows each time. Every k-th row could follow a cycle."""
    if n_rows <= _MOST_ROWS:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, _MOST_ROWS, replace=False))


def standardise(X: Array, like: Array | None = None) -> Array:
    """Give X, or what it is `like`, columns of mean 0 and sd 1. The gaps become 0."""
    like = (X if like is None else like).astype(float, copy=False)
    means = np.nansum(like, axis=0) / (~np.isnan(like)).sum(axis=0).clip(1)
    sds = np.sqrt(np.nansum((like - means) ** 2, axis=0) / len(like))
    return np.nan_to_num(X - means) / np.where(sds > 0, sds, 1)


def with_switches(
    model: CellModel, X: Array, y: Array | None, found: Doubts
) -> tuple[CellModel, Doubts]:
    """Withdraw a column's repairs, of codes or of all else, while y is fitted better without them.

    `found` are the model's doubts about X. A row of totals has no say, and stays repaired.
    """
    held, switches = np.zeros_like(model.held), model.switches.copy()
    if y is not None and len(found):
        is_total = np.zeros(len(X), bool)
        for panel in model.panels:
            own = panel.columns[is_in_X := panel.columns < X.shape[1]]
            is_total |= (X[:, own] == panel.ties.totals[is_in_X]).any(axis=1)
        rows = (kept := np.flatnonzero(~is_total))[sample_rows(len(kept))]
        keys = 2 * found.columns + (found.kinds == KINDS.index("code"))
        withdrawn = _withdrawn(X[rows], y[rows], *_among(found, rows, keys))
        off = found.take(np.isin(keys, withdrawn) & ~is_total[found.rows])
        switches[off.kinds, off.columns] = False
    found = replace(found, repaired=switches[found.kinds, found.columns])
    held[found.kinds, found.columns] = found.repaired
    return replace(model, switches=switches, held=held), found


def repairs_matter(model: CellModel, X: Array, y: Array, found: Doubts) -> bool:
    """Return whether a repaired value is gross, or all of them move the predictions of y."""
    made = found.take(found.repaired)
    low, high = model.limits.low[made.columns], model.limits.high[made.columns]
    if (np.maximum(made.values - high, low - made.values) > _GROSS * (high - low)).any():
        return True
    rows = sample_rows(len(X))
    repaired = _among(found, rows, found.rows)[0].apply(X := X[rows])
    ridge = _Ridge.fit(Z := standardise(repaired), y[rows])
    moves = (standardise(X, like=repaired) - Z) @ (Z.T @ ridge.residuals) / ridge.penalty
    return bool((moves**2).sum() > _TOLERANCE * ridge.losses.sum())


def repairs_harm(X: Array, y: Array, found: Doubts) -> bool:
    """Return whether y is clearly fitted better with none of the repairs."""
    rows = sample_rows(len(X))
    made = _among(found := found.take(found.repaired), rows, found.rows)[0]
    ridge = _Ridge.fit(standardise(made.apply(X[rows])), y[rows])
    return ridge.is_beaten_by(X[rows], y[rows], made.rows)


def _among(found: Doubts, rows: Array, keys: Array) -> tuple[Doubts, Array]:
    """Return the doubts about these sorted rows, numbered among them, and their keys."""
    chosen = np.isin(found.rows, rows)
    return replace(found, rows=np.searchsorted(rows, found.rows)).take(chosen), keys[chosen]


def _withdrawn(X: Array, y: Array, found: Doubts, keys: Array) -> list[int]:
    distinct, groups = np.unique(keys, return_inverse=True)
    columns, differs = distinct // 2, np.zeros((len(X), len(distinct)), bool)
    differs[found.rows, groups] = True
    withdrawn: list[int] = []
    for _ in distinct:
        repaired = found.take(~np.isin(keys, withdrawn)).apply(X)
        undone = standardise(np.where(differs, X[:, columns], repaired[:, columns]))
        ridge = _Ridge.fit(Z := standardise(repaired), y)
        saved = ridge.losses - ridge.losses_after(Z[:, columns], undone)
        # A wild value may also help by silencing a misleading column, and is no less wrong for it.
        gains = np.minimum(saved.sum(axis=0), (saved * differs).sum(axis=0))
        if gains.max() <= ridge.negligible:
            # Parts of a whole are extreme together, and then no one of them helps alone.
            return distinct.tolist() if ridge.is_beaten_by(X, y, found.rows) else withdrawn
        withdrawn.append(distinct[gains.argmax()])
    return withdrawn


@dataclass(frozen=True)
class _Ridge:
    """A fit with the hat matrix H = U diag(shares) Uᵀ, on centred columns. `slacks` is 1 - Hᵢᵢ."""

    Y: Array
    U: Array
    shares: Array
    penalty: float
    slacks: Array
    residuals: Array

    @classmethod
    def fit(cls, Z: Array, y: Array) -> "_Ridge":
        Y = standardise(y.reshape(len(y), -1).astype(float))
        U, singular, _ = np.linalg.svd(Z, full_matrices=False)
        fits = []
        for penalty in len(Z) * np.geomspace(1e-4, 10, 6):
            shares = (singular**2 / (singular**2 + penalty))[:, None]
            slacks, residuals = 1 - 1 / len(Z) - U**2 @ shares, Y - U @ (shares * (U.T @ Y))
            fits.append(cls(Y, U, shares, penalty, slacks, residuals))
        return min(fits, key=lambda fit: fit.losses.sum())

    @property
    def losses(self) -> Array:
        """Each row's squared leave-one-out residual, (n_rows, 1)."""
        return (self.residuals**2).sum(axis=1, keepdims=True) / self.slacks**2

    @property
    def negligible(self) -> float:
        return (_TOLERANCE + 2 * RARE / len(self.Y)) * self.losses.sum()

    def is_beaten_by(self, X: Array, y: Array, rows: Array) -> bool:
        """Return whether X, which differs in these `rows`, does better on them and on all."""
        saved = self.losses - _Ridge.fit(standardise(X), y).losses
        return bool(min(saved.sum(), saved[np.unique(rows)].sum()) > self.negligible)

    def losses_after(self, old: Array, new: Array) -> Array:
        """Return the `losses` after each of the columns `old`, in turn, is replaced by its `new`.

        That changes I - H by two terms of rank one, so no fit is repeated.
        """
        out, into = (a - self.U @ (self.shares * (self.U.T @ a)) for a in (old, new))
        out /= np.sqrt(np.maximum(self.penalty - (old * out).sum(axis=0), 1e-12))
        into += out * (out * new).sum(axis=0)
        into /= np.sqrt(self.penalty + (new * into).sum(axis=0))
        squares = sum(
            (left[:, None] + out * (y @ out) - into * (y @ into)) ** 2
            for left, y in zip(self.residuals.T, self.Y.T, strict=True)
        )
        return squares / (self.slacks + out**2 - into**2) ** 2

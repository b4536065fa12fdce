"""Corruption that is hard to see: RMSE on clean rows ÷ that of ridge on the good rows.

python benchmarks/hard_regression.py

There are 400 rows of five standard normal columns (20 for cells), coefficients 2/√d, unit noise.
"""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.linear_model import HuberRegressor, RidgeCV
from sklearn.metrics import root_mean_squared_error

from skpacbayes import GibbsRegressor, MoMGibbsRegressor
from skpacbayes.datasets import contaminate

N_ROWS, N_SEEDS = 400, 9


def rows(share, change):
    """`change` returns the bad rows' X and y."""

    def corrupt(X, y, rng):
        bad = np.arange(len(y)) < share * len(y)
        X[bad], y[bad] = change(X[bad], y[bad], rng)
        return X, y, bad

    return corrupt


def cells(share, value):
    def corrupt(X, y, rng):
        bad = rng.random(X.shape) < share
        return np.where(bad, value, X), y, bad.any(axis=1)

    return corrupt


def shifted(X, y, rng):
    return X, y + rng.uniform(3, 6, len(y))


def cluster(x1):
    return lambda X, y, rng: (
        rng.normal([x1, 0, 0, 0, 0], 0.05, X.shape),
        rng.normal(-5, 0.05, len(y)),
    )


def first_column(change):
    return lambda X, y, rng: (np.column_stack([change(X[:, 0]), X[:, 1:]]), y)


def gross(kind, share):
    return lambda X, y, rng: contaminate(
        X, y, kind=kind, fraction=share, random_state=rng.integers(99)
    )


# name: (corruption, the ratio to stay under)
CORRUPTIONS = {
    **{f"y + U(3, 6) in {share:.0%}": (rows(share, shifted), 1.05) for share in (0.1, 0.2, 0.3)},
    "20% in a tight cluster at x1 = 5": (rows(0.2, cluster(5)), 1.1),
    "20% in a tight cluster at x1 = 3": (rows(0.2, cluster(3)), 1.03),
    "3% of cells are -999": (cells(0.03, -999), 1.1),
    "2% of cells are 6": (cells(0.02, 6), 1.15),
    "gross y in 45%": (gross("response", 0.45), 1.03),
    "far leverage in 45%": (gross("leverage", 0.45), 1.03),
    "y is -999 in 30%": (rows(0.3, lambda X, y, rng: (X, 0 * y - 999)), 1.03),
    "x1 is 99999 in 30%": (rows(0.3, first_column(lambda x: 0 * x + 99999)), 1.03),
    "y × 1000 in 30%": (rows(0.3, lambda X, y, rng: (X, 1000 * y)), 1.03),
    "x1 × 1000 in 30%": (rows(0.3, first_column(lambda x: 1000 * x)), 1.03),
    "clean, but 30% of y are 0": (rows(0, shifted), 1.05),
}
# No target is set for these, and the start does not find them.
UNSEEN = {
    "x1 × 10 in 20%": (rows(0.2, first_column(lambda x: 10 * x)), None),
    "y changes sign in 15%": (rows(0.15, lambda X, y, rng: (X, -y)), None),
}


def ratio(model, name, seed):
    rng, d = np.random.default_rng(seed), 20 if "cells" in name else 5
    X = rng.normal(size=(6 * N_ROWS, d))
    y = X.sum(axis=1) * 2 / np.sqrt(d) + rng.normal(size=len(X))
    if name.startswith("clean"):
        y[rng.random(len(y)) < 0.3] = 0
    X_bad, y_bad, bad = (CORRUPTIONS | UNSEEN)[name][0](X[:N_ROWS].copy(), y[:N_ROWS].copy(), rng)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fits = clone(model).fit(X_bad, y_bad), RidgeCV().fit(X_bad[~bad], y_bad[~bad])
        ours, best = (root_mean_squared_error(y[N_ROWS:], fit.predict(X[N_ROWS:])) for fit in fits)
    return ours / best


if __name__ == "__main__":
    models = {
        "MoM": MoMGibbsRegressor(random_state=0),
        "trimmed": GibbsRegressor(risk="trimmed_mean", random_state=0),
        "Huber": HuberRegressor(),
    }
    keys = pd.MultiIndex.from_product([CORRUPTIONS | UNSEEN, models, range(N_SEEDS)])
    ratios = pd.Series(Parallel(-1)(delayed(ratio)(models[m], c, s) for c, m, s in keys), keys)
    table = ratios.groupby(level=[0, 1], sort=False).agg(["median", "max"]).unstack(sort=False)
    print(table.round(3).to_string())

"""The robust posterior on dirty rows: its coverage, its error and what its draws are worth.

python benchmarks/dirty_posterior.py [repetitions] [packed random trimmed_mean catoni ...]

There are 2,000 rows and 10 columns, and a share of the responses is shifted by 10 to 30 sd. The
squared error of the coefficients is divided by that of least squares on the good rows. "shuffle" is
the furthest that reordering the rows moves a coefficient, in standard errors, in the first
repetitions. speed.py compares the sampler with emcee, and scale.py times a million rows.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression

from skpacbayes import GibbsRegressor, MoMGibbsClassifier, MoMGibbsRegressor

N_ROWS, N_COLUMNS, N_SHUFFLED = 2000, 10, 3
SHARES = (0.0, 0.1, 0.2, 0.3)
RISKS = ("trimmed_mean", "catoni", "soft_truncation")
MODELS = {
    "packed": MoMGibbsRegressor(),
    "random": MoMGibbsRegressor(partition="random"),
    **{risk: GibbsRegressor(risk=risk) for risk in RISKS},
}


def simulate(rng):
    X = rng.normal(size=(N_ROWS, N_COLUMNS))
    return X, rng.normal(size=N_COLUMNS) * 2 / np.sqrt(N_COLUMNS)


def shuffle_shift(model, X, y, rng):
    order = rng.permutation(N_ROWS)
    shift = clone(model).fit(X[order], y[order]).coef_ - model.coef_
    return np.max(np.abs(shift) / model.posterior_.coef.std(axis=0))


def regression(model, share, seed):
    rng = np.random.default_rng(seed)
    X, truth = simulate(rng)
    y, bad = X @ truth + rng.normal(size=N_ROWS), rng.permutation(N_ROWS) < share * N_ROWS
    y += bad * y.std() * rng.uniform(10, 30, N_ROWS)
    model = clone(model).set_params(random_state=seed).fit(X, y)
    low, high = model.coef_interval(0.9).T
    return {
        "coverage": np.mean((low < truth) & (truth < high)),
        "error": np.sum((model.coef_ - truth) ** 2),
        "oracle": np.sum((LinearRegression().fit(X[~bad], y[~bad]).coef_ - truth) ** 2),
        "ess": model.posterior_.ess,
        "blocks": getattr(model, "n_blocks_", np.nan),
        "screened": model.screened_.mean(),
        "shuffle": shuffle_shift(model, X, y, rng) if seed < N_SHUFFLED else np.nan,
    }


def summarise(runs):
    return {
        "coverage": runs["coverage"].mean(),
        "error": runs["error"].sum() / runs["oracle"].sum(),
        "ess": runs["ess"].median(),
        "least ess": runs["ess"].min(),
        "shuffle": runs["shuffle"].max(),
        "blocks": runs["blocks"].median(),
        "screened": runs["screened"].mean(),
    }


def classification(seed):
    rng = np.random.default_rng(seed)
    X, truth = simulate(rng)
    y = (rng.random(N_ROWS) < expit(2 * X @ truth)) ^ (rng.random(N_ROWS) < 0.1)
    model = MoMGibbsClassifier(random_state=seed).fit(X, y)
    shift = shuffle_shift(model, X, y, rng) if seed < N_SHUFFLED else np.nan
    return {"ess": model.posterior_.ess, "shuffle": shift, "blocks": model.n_blocks_}


def main(repetitions="40", *names):
    warnings.simplefilter("ignore", ConvergenceWarning)  # the table says what the draws are worth
    seeds = range(int(repetitions))
    for name in names or MODELS:
        table = {
            share: summarise(pd.DataFrame([regression(MODELS[name], share, s) for s in seeds]))
            for share in SHARES
        }
        print(f"\n{name}\n{pd.DataFrame(table).T.round(2).to_string()}", flush=True)
    flips = pd.DataFrame([classification(seed) for seed in seeds]).agg(["min", "median", "max"])
    print(f"\nclassifier, 10% of labels flipped\n{flips.round(2).to_string()}")


if __name__ == "__main__":
    main(*sys.argv[1:])

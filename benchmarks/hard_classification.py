"""Classifiers on corruption that is hard to see.

python benchmarks/hard_classification.py [--repeats 20]

Labels come from 2 Σx plus logistic noise, on 400 rows of five standard normal columns. The second
table ranks flipped labels of ISLR/Default by `outlier_scores`.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import matrix

from skpacbayes import GibbsClassifier, MoMGibbsClassifier
from skpacbayes.datasets import contaminate

N_ROWS, N_TEST, N_COLUMNS = 400, 10_000, 5
PEER = make_pipeline(StandardScaler(), LogisticRegression())
ROBUST = {
    "MoM": MoMGibbsClassifier(random_state=0),
    "trimmed": GibbsClassifier(risk="trimmed_mean", random_state=0),
}
CODED = "-999 in one column of 10%"
# Each marks the bad rows, given the true scores, the labels and a uniform number for each row.
CORRUPTIONS = {
    "clean": lambda scores, y, u: u < 0,
    CODED: lambda scores, y, u: u < 0.1,
    "20% of one class flipped": lambda scores, y, u: (u < 0.2) & y,
    "30% of all flipped": lambda scores, y, u: u < 0.3,
    "most confident positives flipped, 10% of rows": lambda scores, y, u: (
        y & (scores > np.quantile(scores, 0.9))
    ),
}


def draw(n_rows, rng):
    X = rng.normal(size=(n_rows, N_COLUMNS))
    return X, 2 * X.sum(axis=1) + rng.logistic(size=n_rows) > 0


def errors(corruption, seed):
    rng = np.random.default_rng(seed)
    (X, y), test = draw(N_ROWS, rng), draw(N_TEST, rng)
    bad = CORRUPTIONS[corruption](X.sum(axis=1), y, rng.random(N_ROWS))
    if corruption == CODED:
        X[bad, 0] = -999
    else:
        y = y ^ bad
    fits = {"logistic, good rows": clone(PEER).fit(X[~bad], y[~bad])}
    fits |= {name: clone(model).fit(X, y) for name, model in {"logistic": PEER, **ROBUST}.items()}
    return {name: 1 - fit.score(*test) for name, fit in fits.items()}


def precisions(X, y, seed):
    _, y, bad = contaminate(X, y.astype(int), kind="flip", fraction=0.05, random_state=seed)
    held_out = cross_val_predict(PEER, X, y, method="predict_proba")
    scores = {"logistic, cross-validated": -held_out[np.arange(len(y)), y]}
    for name, model in {"plain": GibbsClassifier(random_state=0), **ROBUST}.items():
        scores[name] = clone(model).fit(X, y).outlier_scores(X, y)
    return {name: average_precision_score(bad, each) for name, each in scores.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    seeds = range(parser.parse_args().repeats)
    warnings.simplefilter("ignore")
    table = {name: pd.DataFrame([errors(name, s) for s in seeds]).median() for name in CORRUPTIONS}
    print(f"Median test error\n{pd.DataFrame(table).T.round(3).to_string()}", flush=True)
    X, y = matrix("ISLR/Default")
    found = pd.DataFrame([precisions(X, y, seed) for seed in range(3)]).median()
    print(f"\nAverage precision for 5% flips on ISLR/Default\n{found.round(3).to_string()}")


if __name__ == "__main__":
    main()

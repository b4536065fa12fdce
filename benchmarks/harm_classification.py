"""What the classifiers cost on clean tables: test log loss ÷ that of scaled logistic regression.

python benchmarks/harm_classification.py [--tables ...] [--only ...] [--splits 3] [--jobs -1]

Each figure is the median over stratified 70/30 splits of a table of tables.py.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import CLASSIFICATION, matrix

from skpacbayes import GibbsClassifier, MoMGibbsClassifier

ESTIMATORS = {
    "plain": GibbsClassifier(),
    "MoM": MoMGibbsClassifier(),
    "trimmed": GibbsClassifier(risk="trimmed_mean"),
}


def measure(name, X, y, seed):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=seed, stratify=y)
    peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(X, y)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = clone(ESTIMATORS[name]).set_params(random_state=seed).fit(X, y)
    ours, theirs = (
        log_loss(y_test, fit.predict_proba(X_test), labels=fit.classes_) for fit in (model, peer)
    )
    return ours / theirs, bool(caught)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=list(CLASSIFICATION))
    parser.add_argument("--only", nargs="+", default=list(ESTIMATORS), choices=ESTIMATORS)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    ratios, warned = [], []
    print(f"{'':32}", *(f"{name:>8}" for name in args.only), " (* a fit warned)")
    for table in args.tables:
        X, y = matrix(table)
        runs = Parallel(args.jobs)(
            delayed(measure)(name, X, y, seed) for name in args.only for seed in range(args.splits)
        )
        runs = np.reshape(runs, (len(args.only), args.splits, 2))
        ratios.append(np.median(runs[..., 0], axis=1))
        warned.append(runs[..., 1].mean(axis=1))
        cells = [
            f"{r:7.3f}{'*' if w else ' '}" for r, w in zip(ratios[-1], warned[-1], strict=True)
        ]
        print(f"{table:32}", *cells, flush=True)
    summary = pd.DataFrame(
        [*np.quantile(ratios, [0.5, 0.9, 1], axis=0), np.mean(warned, axis=0)],
        ["median", "nine tables in ten", "worst", "share of fits that warn"],
        args.only,
    )
    print(f"\n{summary.round(3).to_string()}")


if __name__ == "__main__":
    main()

"""Test accuracy when the training rows are corrupted, beside other robust methods.

python benchmarks/accuracy.py regression|ablation|classification [--sets ...] [--only ...]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from joblib import Parallel, delayed
from real_data import CLASSIFICATION, REGRESSION, available
from sklearn import linear_model
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsClassifier, MoMGibbsRegressor
from skpacbayes._core.rows import Rows
from skpacbayes._estimators.parameters import check_settings
from skpacbayes._families.real import Real
from skpacbayes._fitting.start import screen
from skpacbayes._models.linear.hypotheses import LinearClass
from skpacbayes.datasets import contaminate
from skpacbayes.risks import MedianOfMeans

ROBUST_RISKS = ["median_of_means", "trimmed_mean", "catoni", "soft_truncation"]


class TukeyRLM(BaseEstimator):
    def fit(self, X, y):
        design = sm.add_constant(X, has_constant="add")
        self.params_ = sm.RLM(y, design, M=sm.robust.norms.TukeyBiweight()).fit().params
        return self

    def predict(self, X):
        return self.params_[0] + X @ self.params_[1:]


class StartAlone(BaseEstimator):
    """The robust start, with no posterior around it."""

    def fit(self, X, y):
        model = LinearClass(check_settings(MoMGibbsRegressor(), MedianOfMeans(), None))
        start = model.start(screen(Rows.of(X, y, None, Real()), model), None)
        self.params_ = start.scaling.convert(start.theta, start.scaling.raw())
        return self

    def predict(self, X):
        return X @ self.params_[:-1] + self.params_[-1]


def scaled(estimator):
    return make_pipeline(StandardScaler(), estimator)


# The first estimator of each study, trained on clean rows, is the reference.
STUDIES = {
    "regression": {
        "Ridge": scaled(linear_model.RidgeCV()),
        "HuberRegressor": scaled(linear_model.HuberRegressor()),
        "RANSAC": scaled(linear_model.RANSACRegressor(random_state=0)),
        "Theil-Sen": scaled(linear_model.TheilSenRegressor(max_subpopulation=2000, random_state=0)),
        "RLM (Tukey)": scaled(TukeyRLM()),
        "MoMGibbsRegressor": MoMGibbsRegressor(random_state=0),
        **{risk: GibbsRegressor(risk=risk, random_state=0) for risk in ROBUST_RISKS[1:]},
    },
    "ablation": {
        "Ridge": scaled(linear_model.RidgeCV()),
        "start alone": StartAlone(),
        "mean, screen": GibbsRegressor(screen=True, random_state=0),
        "median_of_means, no screen": MoMGibbsRegressor(screen=False, random_state=0),
        **{
            f"{risk}, no screen": GibbsRegressor(risk=risk, screen=False, random_state=0)
            for risk in ROBUST_RISKS[1:]
        },
    },
    "classification": {
        "LogisticRegression": scaled(linear_model.LogisticRegression(max_iter=1000)),
        "MoMGibbsClassifier": MoMGibbsClassifier(random_state=0),
        **{risk: GibbsClassifier(risk=risk, random_state=0) for risk in ROBUST_RISKS[1:]},
    },
}


def measure(estimator, X, y, kind, fraction, seed):
    warnings.simplefilter("ignore")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
    if fraction:
        X, y, _ = contaminate(X, y, kind=kind, fraction=fraction, random_state=seed)
    began = time.perf_counter()
    fitted = clone(estimator).fit(X, y)
    row = {"seconds": time.perf_counter() - began}
    if not hasattr(fitted, "classes_"):
        return {**row, "rmse": root_mean_squared_error(y_test, fitted.predict(X_test))}
    proba = fitted.predict_proba(X_test)
    auc = roc_auc_score(y_test, proba[:, 1] if proba.shape[1] == 2 else proba, multi_class="ovr")
    return {**row, "error": 100 * np.mean(fitted.predict(X_test) != y_test), "auc": auc}


def show(title, values, digits):
    print(f"\n{title}\n{values.unstack('condition', sort=False).round(digits).to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--sets", nargs="+", help="data sets of real_data.py")
    parser.add_argument("--only", nargs="+", help="estimators, beside the reference")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    is_regression, estimators = args.study != "classification", STUDIES[args.study]
    reference = next(iter(estimators))
    data = available(args.sets or (REGRESSION if is_regression else CLASSIFICATION))
    kinds = ("response", "leverage") if is_regression else ("flip", "far")
    conditions = {"clean": (None, 0)}
    conditions |= {f"{kind} {f:.0%}": (kind, f) for kind in kinds for f in (0.1, 0.2)}
    names = [reference, *args.only] if args.only else estimators
    keys = pd.MultiIndex.from_product(
        [names, data, conditions, range(args.splits)],
        names=["estimator", "data", "condition", "split"],
    )
    rows = Parallel(args.jobs)(
        delayed(measure)(estimators[name], *data[set_name], *conditions[condition], split)
        for name, set_name, condition, split in keys
    )
    table = pd.DataFrame(rows, keys).groupby(keys.names[:3], sort=False).mean()
    base = table.loc[reference].xs("clean", level="condition")
    over_sets = {"by": ["estimator", "condition"], "sort": False}
    if is_regression:
        ratios = table["rmse"].div(base["rmse"], level="data")
        show("Test RMSE ÷ that of ridge on clean rows", ratios, 3)
        show("Median over the data sets", ratios.groupby(**over_sets).median(), 3)
        show("Worst data set", ratios.groupby(**over_sets).max(), 2)
    else:
        for column, digits in (("error", 1), ("auc", 3)):
            gaps = table[column].sub(base[column], level="data")
            show(f"Test {column} less that of logistic regression on clean rows", gaps, digits)
            show("Mean over the data sets", gaps.groupby(**over_sets).mean(), digits + 1)
    show("Seconds a fit, on the slowest data set", table["seconds"].groupby(**over_sets).max(), 1)


if __name__ == "__main__":
    main()

"""features="flexible" beside default HistGradientBoosting, on raw tables over three 70/30 splits.

python benchmarks/flexible.py [regression corrupted classification time]

Boosting gets the categories one-hot. Certificates are those of ``features="auto"`` and
``"flexible"``: the 80% quantile of one draw's absolute error, in sds of y, or the error rate.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
import tables
from joblib import Parallel, delayed
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsClassifier, MoMGibbsRegressor

N_SPLITS, TIMED_ROWS, BAD_SHARE = 3, 5000, 0.1
REGRESSION = [
    "modeldata/concrete",
    "ggplot2/diamonds",
    "AER/Guns",
    "AER/CPS1988",
    "AER/PSID7682",
    "Ecdat/Computers",
    "Ecdat/BudgetFood",
    "ISLR/College",
    "ISLR/Wage",
    "MASS/Boston",
    "modeldata/ames",
    "modeldata/deliveries",
    "modeldata/car_prices",
    "mosaicData/SaratogaHouses",
    "datasets/quakes",
    "wooldridge/gpa2",
]
CORRUPTED = [
    "modeldata/concrete",
    "ggplot2/diamonds",
    "Ecdat/Computers",
    "ISLR/College",
    "MASS/Boston",
    "modeldata/car_prices",
    "mosaicData/SaratogaHouses",
    "datasets/quakes",
]
CLASSIFICATION = [
    "AER/HMDA",
    "carData/BEPS",
    "carData/TitanicSurvival",
    "carData/Wells",
    "DAAG/spam7",
    "ISLR/OJ",
    "modeldata/attrition",
    "modeldata/cells",
    "modeldata/credit_data",
    "modeldata/hpc_data",
    "modeldata/mlc_churn",
    "openintro/email",
]
TIMED = [
    "ggplot2/diamonds",
    "AER/CPS1988",
    "Ecdat/Computers",
    "modeldata/deliveries",
    "modeldata/mlc_churn",
    "ISLR/Default",
    "AER/HealthInsurance",
    "modeldata/lending_club",
]
PLAIN, ROBUST = (GibbsRegressor, GibbsClassifier), (MoMGibbsRegressor, MoMGibbsClassifier)
BOOSTING = (HistGradientBoostingRegressor, HistGradientBoostingClassifier)


def split(name, seed):
    X, y = tables.frame(name)
    strata = y if name in tables.CLASSIFICATION else None
    one_hot = pd.get_dummies(X).to_numpy(float)
    return train_test_split(X, one_hot, y, test_size=0.3, random_state=seed, stratify=strata)


def error(model, X, y):
    if hasattr(model, "classes_"):
        return log_loss(y, model.predict_proba(X), labels=model.classes_)
    return root_mean_squared_error(y, model.predict(X))


def certified(model, y):
    if hasattr(model, "classes_"):
        return model.bound()
    return model.bound(metric="error_quantile", level=0.8) / y.std()


def against_boosting(name, seed):
    X, X_test, A, A_test, y, y_test = split(name, seed)
    kind = name in tables.CLASSIFICATION
    peer, found = error(BOOSTING[kind](random_state=seed).fit(A, y), A_test, y_test), {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for word in ("auto", "flexible"):
            model = PLAIN[kind](features=word, random_state=seed).fit(X, y)
            found[word] = error(model, X_test, y_test) / peer
            found[f"{word} bound"] = certified(model, y)
    is_unsettled = any(each.category is ConvergenceWarning for each in caught)
    return {"rows": len(y) + len(y_test), **found, "unsettled": is_unsettled}


def corrupted(name, seed):
    """Move a tenth of the responses by 5 to 15 sds, or all numbers of those rows by 20 sds."""
    X, X_test, _, _, y, y_test = split(name, seed)
    X, y, rng = X[:2000], y[:2000].to_numpy(float), np.random.default_rng(seed)
    bad = rng.random(len(y)) < BAD_SHARE
    numbers = [column for column in X.select_dtypes("number") if X[column].nunique() > 2]
    far = X.assign(**{c: X[c] + bad * 20 * X[c].std() * rng.normal(size=len(y)) for c in numbers})
    shifted = y + bad * y.std() * rng.uniform(5, 15, len(y)) * rng.choice([-1, 1, 1], len(y))
    model = MoMGibbsRegressor(features="flexible", random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pairs = [(X, y), (X, shifted), (far, y)]
        clean, response, leverage = (error(model.fit(*pair), X_test, y_test) for pair in pairs)
    plain = GibbsRegressor(features="flexible", random_state=seed).fit(X, y)
    return {
        "clean ÷ plain": clean / error(plain, X_test, y_test),
        "response": response / clean,
        "leverage": leverage / clean,
    }


def timed(name):
    X, y = (part[:TIMED_ROWS] for part in tables.frame(name))
    kind = name in tables.CLASSIFICATION

    def seconds(model, X):
        start = time.process_time()
        model.fit(X, y)
        return time.process_time() - start

    one_hot = pd.get_dummies(X).to_numpy(float)
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        peer = np.median([seconds(BOOSTING[kind](), one_hot) for _ in range(3)])
        ours = [seconds(k[kind](features="flexible", random_state=0), X) for k in (PLAIN, ROBUST)]
    return {"boosting, s": peer, "plain": ours[0] / peer, "robust": ours[1] / peer}


def over_splits(measure, names):
    keys = pd.MultiIndex.from_product([names, range(N_SPLITS)])
    fits = pd.DataFrame(Parallel(-1)(delayed(measure)(*key) for key in keys), keys).astype(float)
    table = fits.groupby(level=0).median()
    if "unsettled" in fits:
        table["unsettled"] = fits["unsettled"].groupby(level=0).sum()
    return table


PARTS = {
    "regression": lambda: over_splits(against_boosting, REGRESSION),
    "corrupted": lambda: over_splits(corrupted, CORRUPTED),
    "classification": lambda: over_splits(against_boosting, CLASSIFICATION),
    "time": lambda: pd.DataFrame({name: timed(name) for name in TIMED}).T,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        table = PARTS[part]()
        table = pd.concat([table, table.agg(["median", "max"])])
        print(f"\n{part}\n{table.round(3).to_string()}", flush=True)

"""Certificates on `predict`, beside the draws' bound, a hold-out bound and the test figure.

python benchmarks/deployed.py [classification regression quantile recipes]

The splits and the hold-out bound are those of tightness.py.
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from real_data import available
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from tightness import N_SEEDS, PUBLISHED, REGRESSION, TIGHTEST, table

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsRegressor

QUANTILE_ROWS = 2000
RECIPES = {"defaults": {}, "tightest": TIGHTEST, "tightest, 0-1": {**TIGHTEST, "loss": "zero_one"}}


def both(kind, X, y, seed):
    return (kind(predict_with=way, random_state=seed).fit(X, y) for way in ("average", "draw"))


def on_predict(model, **options):
    return model.certificate(target="predict", **options).value


def classification(X, X_test, y, y_test, seed):
    average, draw = both(GibbsClassifier, X, y, seed)
    return {
        "draws": draw.bound(),
        "one draw": on_predict(draw),
        "average": on_predict(average),
        "test error, one draw": 1 - draw.score(X_test, y_test),
        "test error, average": 1 - average.score(X_test, y_test),
    }


def regression(X, X_test, y, y_test, seed):
    average, draw = both(GibbsRegressor, X, y, seed)
    draws = draw.certificate().value
    return {"average ÷ draws": on_predict(average) / draws, "one ÷ draws": on_predict(draw) / draws}


def recipes(X, X_test, y, y_test, seed):
    found = {}
    for name, settings in RECIPES.items():
        model = GibbsClassifier(random_state=seed, **settings).fit(X, y)
        found[f"{name}: bound"] = model.bound()
        found[f"{name}: AUC"] = roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
    return found


def quantile(X, X_test, y, y_test, seed):
    """Certified ÷ true quantile of one draw's error; the dirty test rows are as dirty."""
    rng = np.random.default_rng(seed)
    X, y, found = X[:QUANTILE_ROWS], y[:QUANTILE_ROWS], {}
    for kind, share, level in ((GibbsRegressor, 0.0, 0.9), (MoMGibbsRegressor, 0.1, 0.8)):
        spoiled, spoiled_test = (
            each + y.std() * rng.uniform(10, 30, len(each)) * (rng.random(len(each)) < share)
            for each in (y, y_test)
        )
        model = kind(predict_with="draw", random_state=seed).fit(X, spoiled)
        truth = np.quantile(np.abs(model.predict(X_test) - spoiled_test), level)
        bound = on_predict(model, metric="error_quantile", level=level)
        found[f"level {level}, {share:.0%} gross errors"] = bound / truth
    return {"rows": len(y), **found}


def simulated(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50_000, 10))
    return X, X @ rng.normal(size=10) + noise(rng, 50_000)


def run(measure, data):
    keys = pd.MultiIndex.from_product([data, range(N_SEEDS)], names=["data", "seed"])
    rows = Parallel(-1)(
        delayed(measure)(*train_test_split(*data[name], test_size=0.2, random_state=seed), seed)
        for name, seed in keys
    )
    return pd.DataFrame(rows, keys).groupby("data", sort=False).mean()


def study(name):
    if name == "classification":
        data = available(PUBLISHED)
        result = run(classification, data)
        holdout = table("hold-out", data)["bound"]
        result["one ÷ draws"] = result["one draw"] / result["draws"]
        result["one ÷ hold-out"] = result["one draw"] / holdout
        result["average ÷ hold-out"] = result["average"] / holdout
        return result
    if name == "recipes":
        return run(recipes, available([*PUBLISHED, "ISLR/Default"]))
    data = available(REGRESSION)
    if name == "regression":
        return run(regression, data)
    data["Gaussian"] = simulated(lambda rng, n: rng.normal(size=n))
    data["Student-t(3)"] = simulated(lambda rng, n: rng.standard_t(3, n))
    return run(quantile, data | available(["ggplot2/diamonds"]))


if __name__ == "__main__":
    for name in sys.argv[1:] or ["classification", "regression", "quantile", "recipes"]:
        result = study(name)
        result.loc["median"] = result.median()
        print(f"\n{name}\n{result.round(4).to_string()}", flush=True)

"""Do no harm: test RMSE on clean real tables ÷ that of scaled RidgeCV, over three 70/30 splits.

python benchmarks/harm_regression.py [plain MoM trimmed]
"""

import sys
import warnings

import numpy as np
import pandas as pd
import tables
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler

from skpacbayes import GibbsRegressor, MoMGibbsRegressor

MODELS = {
    "plain": GibbsRegressor(),
    "MoM": MoMGibbsRegressor(),
    "trimmed": GibbsRegressor(risk="trimmed_mean"),
}
SPLINES = {f"concrete, {knots} splines": knots for knots in ("uniform", "quantile")}


def measure(name, model, seed):
    X, y = tables.matrix("modeldata/concrete" if name in SPLINES else name)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
    if name in SPLINES:
        splines = SplineTransformer(knots=SPLINES[name]).fit(X)
        X, X_test = splines.transform(X), splines.transform(X_test)
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.geomspace(1e-3, 1e4, 30))).fit(X, y)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ours = clone(MODELS[model]).set_params(random_state=seed).fit(X, y)
    errors = [root_mean_squared_error(y_test, fit.predict(X_test)) for fit in (ours, ridge)]
    low, high = ours.predict_interval(X_test).T
    return {
        "ratio": errors[0] / errors[1],
        "suspect": ours.suspect_.mean(),
        "covered": np.mean((low <= y_test) & (y_test <= high)),
        "warned": bool(caught),
    }


if __name__ == "__main__":
    for model in sys.argv[1:] or MODELS:
        keys = pd.MultiIndex.from_product([[*tables.REGRESSION, *SPLINES], range(3)])
        fits = pd.DataFrame(Parallel(-1)(delayed(measure)(t, model, s) for t, s in keys), keys)
        table = fits.astype(float).groupby(level=0).median().sort_values("ratio")
        spread = table["ratio"].quantile([0.5, 0.9, 1]).round(3).tolist()
        print(f"\n{model}, {len(table)} tables: median, ninth decile and worst {spread}")
        worst, warned, covered = fits["ratio"].max(), fits["warned"].mean(), table["covered"]
        print(f"worst single split {worst:.2f}; {warned:.1%} of fits warn")
        print(f"90% intervals cover {covered.median():.3f}, at least {covered.min():.3f}")
        print(table.tail(6).round(3).to_string(), flush=True)

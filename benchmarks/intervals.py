"""Coverage of 90% prediction intervals on real data, and of coefficient intervals in simulation.

python benchmarks/intervals.py [predictions coefficients]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from real_data import REGRESSION, available
from sklearn.base import clone
from sklearn.model_selection import train_test_split

from skpacbayes import GibbsRegressor, MoMGibbsRegressor
from skpacbayes.datasets import contaminate

N_REPETITIONS, N_ROWS = 200, 300
FITS = {
    "plain": (GibbsRegressor(), 0.0),
    "robust": (MoMGibbsRegressor(), 0.0),
    "robust, 10% outliers": (MoMGibbsRegressor(), 0.1),
}
COEF = np.array([1.0, -1.0, 0.5, 0.0])
NOISES = {
    "Gaussian": lambda X, rng: rng.normal(size=len(X)),
    "Student-t(3)": lambda X, rng: rng.standard_t(3, len(X)),
    "sd = |x|": lambda X, rng: np.linalg.norm(X, axis=1) * rng.normal(size=len(X)),
    "sd = 0.5 + |x₁|": lambda X, rng: (0.5 + np.abs(X[:, 0])) * rng.normal(size=len(X)),
}
ESTIMATORS = {
    "plain, auto": GibbsRegressor(),
    "plain, calibrated": GibbsRegressor(gamma="calibrated"),
    "huber, calibrated": GibbsRegressor(loss="huber", gamma="calibrated"),
    "robust, auto": MoMGibbsRegressor(),
    "robust, calibrated": MoMGibbsRegressor(gamma="calibrated"),
}


def covered_rows(estimator, fraction, X, y, seed):
    warnings.simplefilter("ignore")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
    X, y, _ = contaminate(X, y, fraction=fraction, random_state=seed)
    model = clone(estimator).set_params(random_state=seed).fit(X, y)
    low, high = model.predict_interval(X_test).T
    return np.mean((low <= y_test) & (y_test <= high))


def covered_coefficients(estimator, noise, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N_ROWS, len(COEF)))
    model = clone(estimator).set_params(n_draws=512, random_state=seed)
    low, high = model.fit(X, X @ COEF + noise(X, rng)).coef_interval().T
    return (low <= COEF) & (high >= COEF)


def predictions():
    def cell(fit, X, y):
        # Five splits of a small set would leave an error of a point or two.
        seeds = range(25 if len(y) < 2000 else 5)
        return np.mean(Parallel(-1)(delayed(covered_rows)(*fit, X, y, seed) for seed in seeds))

    data = available(REGRESSION)
    table = {name: {k: cell(fit, *data[name]) for k, fit in FITS.items()} for name in data}
    print(f"Clean test rows covered, %\n{(100 * pd.DataFrame(table).T).round(1).to_string()}")


def coefficients():
    def cell(estimator, noise):
        seeds = range(N_REPETITIONS)
        hits = Parallel(-1)(delayed(covered_coefficients)(estimator, noise, s) for s in seeds)
        return f"{100 * np.mean(hits):.1f} ({100 * np.mean(hits, axis=0)[0]:.0f})"

    table = {n: {k: cell(e, noise) for k, e in ESTIMATORS.items()} for n, noise in NOISES.items()}
    print(f"Coefficients covered, % (the first alone)\n{pd.DataFrame(table).to_string()}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (predictions, coefficients)}
    for part in sys.argv[1:] or parts:
        parts[part]()

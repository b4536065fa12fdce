"""
What median of means adds
=========================

The robust start finds gross outliers by itself. This example asks what the blocks do beyond that,
and how their number and the temperature matter. :doc:`/study` draws the conclusions.

Each figure is the median over five simulations of 400 rows, five standard normal columns and unit
noise. "Error" is the RMSE on clean test rows, divided by that of least squares on the good rows.
To stay short, the example makes 128 draws with a quarter of the sampler's usual effort.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error

from skpacbayes import GibbsRegressor, MoMGibbsRegressor
from skpacbayes.exceptions import ContaminationWarning
from skpacbayes.risks import MedianOfMeans, TrimmedMean
from skpacbayes.samplers import TemperedSMC

N_ROWS, N_COLUMNS, N_BAD, CLIP = 400, 5, 40, 4.0
QUICK = {"n_draws": 128, "sampler": TemperedSMC(effort=0.25), "clip": CLIP, "random_state": 0}
# Each returns the bad rows' X and y.
CORRUPTIONS = {
    "clean": lambda X, y, rng: (X, y),
    "y + U(20, 60)": lambda X, y, rng: (X, y + rng.uniform(20, 60, len(y))),
    "y + Exp(6)": lambda X, y, rng: (X, y + rng.exponential(6, len(y))),
    "y changes sign": lambda X, y, rng: (X, -y),
    "x1 × 10": lambda X, y, rng: (X * [10, 1, 1, 1, 1], y),
}


def simulate(corruption, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(10 * N_ROWS, N_COLUMNS))
    y = X.sum(axis=1) * 2 / np.sqrt(N_COLUMNS) + rng.normal(size=len(X))
    X[:N_BAD], y[:N_BAD] = CORRUPTIONS[corruption](X[:N_BAD], y[:N_BAD], rng)
    good = slice(0 if corruption == "clean" else N_BAD, N_ROWS)

    def rmse(model):
        return root_mean_squared_error(y[N_ROWS:], model.predict(X[N_ROWS:]))

    reference = rmse(LinearRegression().fit(X[good], y[good]))
    order = rng.permutation(N_ROWS)
    return X[order], y[order], lambda model: rmse(model) / reference


def measure(model, corruption):
    rows = []
    for seed in range(5):
        X, y, error = simulate(corruption, seed)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.set_params(**QUICK).fit(X, y)
        trusted = ~model.suspect_
        rows.append(
            {
                "error": error(model),
                "start alone": error(LinearRegression().fit(X[trusted], y[trusted])),
                "suspects": model.suspect_.sum(),
                "effective draws of 128": model.posterior_.ess,
                "certificate ÷ cap": model.certificate(0.05).value / CLIP**2,
                "warned": 1 * any(each.category is ContaminationWarning for each in caught),
            }
        )
    return pd.DataFrame(rows).median()


def report(title, xlabel, results):
    """Print and plot results whose keys are a line's name and a setting."""
    table = pd.DataFrame(results).T.drop(columns=["start alone", "suspects"])
    print(f"\n{title}\n{table.round(2).to_string()}")
    figure, panels = plt.subplots(1, 3, figsize=(11, 3.8), layout="constrained")
    for axes, column in zip(panels, table, strict=False):
        lines = table[column].unstack(0, sort=False)
        for name, marker in zip(lines, "osv", strict=False):
            axes.plot(lines.index.map("{:g}".format), lines[name], marker=marker, mfc="none")
        axes.set(xlabel=xlabel, ylabel=column)
    panels[1].set_ylim(0, 135)
    panels[2].set_ylim(0, 1)
    figure.suptitle(title)
    figure.legend(panels[0].lines, lines.columns, loc="outside lower center", ncols=3)


# %%
# Bad rows that the start finds, and bad rows that it misses
# ----------------------------------------------------------
# A tenth of the rows are bad. In the last three kinds they blend into the others. The last two
# models are told to withstand a share of bad rows, whatever the start finds.

MODELS = {
    "packed": MoMGibbsRegressor(),
    "random": MoMGibbsRegressor(partition="random"),
    "trimmed": GibbsRegressor(risk="trimmed_mean"),
    "contamination=0.1": MoMGibbsRegressor(contamination=0.1),
    "trim=0.1": GibbsRegressor(risk=TrimmedMean(trim=0.1)),
}
table = pd.DataFrame({(c, m): measure(MODELS[m], c) for c in CORRUPTIONS for m in MODELS}).T
start = table.xs("packed", level=1)[["suspects", "start alone"]]
print(f"Error\n{start.join(table['error'].unstack(sort=False)).round(3).to_string()}")
draws = table["effective draws of 128"].unstack(sort=False)
print(f"\nEffective draws of 128\n{draws.round().to_string()}")

# %%
# The number of blocks
# --------------------
# There are 40 gross responses. Random blocks must be so many that most are clean by luck. The
# textbook estimator takes one median, and the others here average several partitions.

RISKS = {
    "packed": {"partition": "packed", "n_partitions": "auto"},
    "random": {"partition": "random", "n_partitions": "auto"},
    "random, one partition": {"partition": "random", "n_partitions": 1},
}
results = {
    (name, count): measure(GibbsRegressor(risk=MedianOfMeans(count, **settings)), "y + U(20, 60)")
    for name, settings in RISKS.items()
    for count in (1, 5, 21, 51, 81, 201)
}
report("Median of means with 10% of gross responses", "number of blocks", results)

# %%
# The temperature
# ---------------
# γ is its automatic value divided by the temperature.

results = {
    (name, heat): measure(MODELS[name].set_params(temperature=heat), "y + U(20, 60)")
    for name in ("packed", "random", "trimmed")
    for heat in (0.1, 1, 10, 100)
}
report("Temperature, with 10% of gross responses", "temperature", results)
plt.show()

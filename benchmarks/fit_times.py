"""The cost of a whole default fit, with its certificate, beside a peer's or a smaller fit's.

python benchmarks/fit_times.py [name ...]

Times are CPU seconds on one thread. The tables have 20 columns, and a tenth of their responses or
labels are bad. Two fits that are compared take turns, and short ones are repeated. lmrob is run
through Rscript, and is skipped if that is absent. For the comparison with NUTS, see speed.py.
"""

import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsClassifier, MoMGibbsRegressor

N_COLUMNS, BAD, N_PREDICTED = 20, 0.1, 200_000
ENOUGH_SECONDS, MOST_REPEATS = 2.0, 15
LMROB = f"""
suppressMessages(library(robustbase))
table <- read.csv(commandArgs(TRUE)[1], header = FALSE)
fit <- function(rows) system.time(lmrob(V1 ~ ., rows))[["user.self"]]
times <- fit(head(table, 100))[0]
while (sum(times) < {ENOUGH_SECONDS} && length(times) < {MOST_REPEATS})
    times <- c(times, fit(table))
cat(median(times))
"""


def responses(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, N_COLUMNS))
    y = X @ rng.normal(size=N_COLUMNS) * 2 / np.sqrt(N_COLUMNS) + rng.normal(size=n_rows)
    return X, y + (rng.random(n_rows) < BAD) * rng.uniform(10, 30, n_rows)


def labels(n_rows, n_classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, N_COLUMNS))
    scores = X @ rng.normal(size=(N_COLUMNS, n_classes)) * np.sqrt(2 / N_COLUMNS)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return X, (y + (rng.random(n_rows) < BAD) * rng.integers(1, n_classes, n_rows)) % n_classes


def text_columns(n_rows):
    """Ten columns of 100 levels each."""
    rng = np.random.default_rng(0)
    codes, names = rng.integers(100, size=(n_rows, 10)), np.array([f"v{k}" for k in range(100)])
    y = rng.normal(size=(10, 100))[np.arange(10), codes].sum(axis=1) + rng.normal(size=n_rows)
    return pd.DataFrame({f"x{j}": names[codes[:, j]] for j in range(10)}), y


def job(kind, table, **settings):
    return partial(kind(random_state=0, **settings).fit, *table)


def seconds(*jobs):
    """Return the median time of each job."""
    rounds = []
    while np.sum(rounds) < ENOUGH_SECONDS * len(jobs) and len(rounds) < MOST_REPEATS:
        stamps = [time.process_time()]
        for work in jobs:
            work()
            stamps.append(time.process_time())
        rounds.append(np.diff(stamps))
    return np.median(rounds, axis=0)


def quotient(top, bottom):
    return f"{top / bottom:.3g} ({top:.3g} s ÷ {bottom:.3g} s)"


def ratio(top, bottom):
    return quotient(*seconds(top, bottom))


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.0f}"


def against_lmrob(n_rows):
    if not shutil.which("Rscript"):
        return "skipped: no Rscript"
    X, y = responses(n_rows)
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        np.savetxt(file.name, np.column_stack([y, X]), delimiter=",")
        peer = float(subprocess.check_output(["Rscript", "-e", LMROB, file.name]))
    return quotient(*seconds(job(MoMGibbsRegressor, (X, y))), peer)


def against_plain(n_rows):
    return ratio(job(MoMGibbsClassifier, labels(n_rows)), job(GibbsClassifier, labels(n_rows)))


def digits():
    table = load_digits(return_X_y=True)
    peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return quotient(*seconds(job(GibbsClassifier, table)), *seconds(partial(peer.fit, *table)))


def growth(kind, make, n_rows, **settings):
    return ratio(job(kind, make(10 * n_rows), **settings), job(kind, make(n_rows), **settings))


def classes():
    return ratio(job(GibbsClassifier, labels(5000, 100)), job(GibbsClassifier, labels(5000, 30)))


def predict_memory(make, features):
    X, y = make(N_PREDICTED)
    model = GibbsRegressor(features=features, random_state=0).fit(X[:5000], y[:5000])
    return peak_megabytes(partial(model.predict, X))


def fit_memory():
    return peak_megabytes(job(GibbsRegressor, text_columns(300_000), features="auto"))


# name: (what is measured, the target, the measurement)
ROWS = {
    "lmrob-300": ("MoMGibbsRegressor ÷ lmrob, 300 rows", 1, partial(against_lmrob, 300)),
    "lmrob-3000": ("the same, 3,000 rows", 0.5, partial(against_lmrob, 3000)),
    "lmrob-30000": ("the same, 30,000 rows", 0.25, partial(against_lmrob, 30_000)),
    "robust-300": (
        "MoMGibbsClassifier ÷ GibbsClassifier, 300 rows",
        3,
        partial(against_plain, 300),
    ),
    "robust-300000": ("the same, 300,000 rows", 2, partial(against_plain, 300_000)),
    "digits": ("GibbsClassifier ÷ scaled LogisticRegression, digits", 150, digits),
    "rows": (
        "MoMGibbsClassifier, 10⁶ ÷ 10⁵ rows",
        11,
        partial(growth, MoMGibbsClassifier, labels, 100_000),
    ),
    "rows-flexible": (
        "MoMGibbsClassifier with 'flexible', 20,000 ÷ 2,000 rows",
        11,
        partial(growth, MoMGibbsClassifier, labels, 2000, features="flexible"),
    ),
    "classes": ("GibbsClassifier, 100 ÷ 30 classes, 5,000 rows", 6, classes),
    "predict-flexible": (
        "peak MB of predict on 200,000 rows, with 'flexible'",
        100,
        partial(predict_memory, responses, "flexible"),
    ),
    "predict-levels": (
        "the same, with ten columns of 100 levels",
        100,
        partial(predict_memory, text_columns, "auto"),
    ),
    "memory-levels": ("peak MB of a fit on 300,000 rows of those columns", 600, fit_memory),
    "rows-levels": (
        "its time ÷ that of 30,000 rows",
        11,
        partial(growth, GibbsRegressor, text_columns, 30_000, features="auto"),
    ),
}


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # only the cost is measured here
    with threadpool_limits(1):
        job(MoMGibbsClassifier, labels(100))()  # the first fit loads libraries
        for name in sys.argv[1:] or ROWS:
            what, target, measure = ROWS[name]
            print(f"{name:<17}{what:<57} target {target:<5} {measure()}", flush=True)

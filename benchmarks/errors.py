"""Wrong cells in random real tables: are they found, and do the predictions survive them?

python benchmarks/errors.py [--seed 2031] [--tables 120] [part ...]

Bad cells are 2% of those of the many-valued columns, in training and test rows alike. Errors are
the test RMSE, or log loss, ÷ that of tuned ridge, or logistic regression, on the clean table.
R's lmrob is skipped if it is absent, and so is "real" without the folder of data sets.
"""

import argparse
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import random_tables
from random_tables import logistic, ridge, spoil
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import HuberRegressor, LinearRegression
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpacbayes import GibbsRegressor, MoMGibbsClassifier, MoMGibbsRegressor

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
LMROB = """
library(robustbase)
for (path in Sys.glob(file.path(commandArgs(TRUE), "*.csv"))) {
  set.seed(0)
  fit <- try(suppressWarnings(lmrob(V1 ~ ., read.csv(path, header = FALSE))), silent = TRUE)
  if (inherits(fit, "try-error")) next
  write(replace(coef(fit), is.na(coef(fit)), 0), paste0(path, ".b"))
}
"""


def lmrob(problems):
    """Return the intercept and slopes for each (X, y), or NaN where lmrob fails or is absent."""
    with tempfile.TemporaryDirectory() as folder:
        for i, (X, y) in enumerate(problems):
            np.savetxt(Path(folder, f"{i}.csv"), np.column_stack([y, X]), delimiter=",")
        if shutil.which("Rscript"):
            Path(folder, "fit.R").write_text("options(digits = 15)" + LMROB)
            subprocess.run(["Rscript", Path(folder, "fit.R"), folder], check=False)
        paths = [Path(folder, f"{i}.csv.b") for i in range(len(problems))]
        return [
            np.fromfile(path, sep=" ") if path.exists() else np.full(X.shape[1] + 1, np.nan)
            for path, (X, _) in zip(paths, problems, strict=True)
        ]


def spoiled(table, i):
    """Return the dirty training and test rows, and the accidents of the test rows."""
    rng = np.random.default_rng(i)
    return spoil(table.X, table.many, rng)[0], *spoil(table.X_test, table.many, rng)


def error(model, X, table):
    if hasattr(model, "predict_proba"):
        return log_loss(table.y_test, model.predict_proba(X), labels=model.classes_)
    return root_mean_squared_error(table.y_test, model.predict(X))


def show(title, ratios):
    summary = ratios.quantile([0.5, 0.9, 1]).set_axis(["median", "ninth decile", "worst"]).T
    summary["above 1.15"], summary["above 5"] = (ratios > 1.15).sum(), (ratios > 5).sum()
    summary["tables"] = ratios.count()
    print(f"\n{title}\n{summary.round(3).to_string()}")
    for name in ratios.filter(like="ours"):
        print(f"worst, {name}: {ratios[name].nlargest(5).round(2).to_dict()}", flush=True)


def count_cells(model, table, X, accidents):
    """Count the test cells: altered, rightly so, gross, found, gross factors, and those undone."""
    found = model.find_errors(X)
    suggested = X.copy()
    suggested[tuple(found.positions.T)] = found.suggested
    is_doubted, is_wrong = suggested != X, table.X_test != X
    is_gross = np.abs(X - table.X_test) > 3 * table.X.std(axis=0)
    is_factor, is_undone = is_gross & (accidents < 3), np.isclose(suggested, table.X_test)
    masks = is_doubted, is_wrong, is_gross, is_doubted, is_factor, is_undone
    return [(a.sum(), (a & b).sum()) for a, b in zip(masks[::2], masks[1::2], strict=True)]


def regression(tables):
    ratios, counts, doubted, totals = {}, [], [], []
    dirty = [spoiled(table, i) for i, table in enumerate(tables)]
    peers = lmrob([(X, table.y) for table, (X, _, _) in zip(tables, dirty, strict=True)])
    for table, (X, X_test, accidents), peer in zip(tables, dirty, peers, strict=True):
        clean, ours = (MoMGibbsRegressor(random_state=0).fit(A, table.y) for A in (table.X, X))
        boosting = HistGradientBoostingRegressor(random_state=0).fit(X, table.y)
        errors = {
            "ours, clean": error(clean, table.X_test, table),
            "ours, bad cells": error(ours, X_test, table),
            "ridge, bad cells": error(ridge().fit(X, table.y), X_test, table),
            "boosting, bad cells": error(boosting, X_test, table),
            "lmrob, bad cells": np.sqrt(np.mean((peer[0] + X_test @ peer[1:] - table.y_test) ** 2)),
        }
        ratios[table.name] = pd.Series(errors) / error(
            ridge().fit(table.X, table.y), table.X_test, table
        )
        counts.append(count_cells(ours, table, X_test, accidents))
        doubted.append(len(clean.find_errors(table.X)) / table.X.size)
        if abs(table.y.mean()) > table.y.std() / 4:  # else the ratio says nothing
            totals.append(clean.predict(table.X).mean() / table.y.mean())
    show("Regression", pd.DataFrame(ratios).T)
    precision, recall, exact = (hits / total for total, hits in np.sum(counts, axis=0))
    print(f"test cells: precision {precision:.3f}; of those moved by 3 sds, recall {recall:.3f}")
    print(f"and {exact:.1%} of the factors are undone exactly")
    print(f"doubted in clean tables: median {np.median(doubted):.2%}, most {max(doubted):.2%}")
    n_near = np.sum(np.abs(np.array(totals) - 1) <= 0.05)
    print(f"the mean prediction is within 5% of y's in {n_near} of {len(totals)} clean tables")


def responses(tables):
    """5, 10 or 20% of the training responses are wrong. The shift is in sds of the residuals."""
    ratios = {}
    for i, table in enumerate(tables):
        rng, (X, y) = np.random.default_rng(i), (table.X, table.y)
        is_bad, peer = rng.random(len(y)) < [0.05, 0.1, 0.2][i % 3], ridge().fit(X, y)
        shifts = np.std(y - peer.predict(X)) * rng.uniform(4, 8, len(y))
        accidents = {"× 10": 10 * y, "0": 0, "+ 4 to 8": y + shifts, "shuffled": rng.permutation(y)}
        models = {"ours": MoMGibbsRegressor(random_state=0), "Huber": huber()}
        errors = {
            f"{name}, {kind}": error(model.fit(X, np.where(is_bad, bad, y)), table.X_test, table)
            for kind, bad in accidents.items()
            for name, model in models.items()
        }
        ratios[table.name] = pd.Series(errors) / error(peer, table.X_test, table)
    show("Wrong responses", pd.DataFrame(ratios).T)


def huber():
    """Its penalty and its tolerance are not free of y's unit."""
    model = make_pipeline(StandardScaler(), HuberRegressor(max_iter=500))
    return TransformedTargetRegressor(model, transformer=StandardScaler())


def classes(tables):
    ratios = {}
    for i, table in enumerate(tables):
        X, X_test, _ = spoiled(table, i)
        clean, ours = (MoMGibbsClassifier(random_state=0).fit(A, table.y) for A in (table.X, X))
        boosting = HistGradientBoostingClassifier(random_state=0).fit(X, table.y)
        errors = {
            "ours, clean": error(clean, table.X_test, table),
            "ours, bad cells": error(ours, X_test, table),
            "logistic, bad cells": error(logistic().fit(X, table.y), X_test, table),
            "boosting, bad cells": error(boosting, X_test, table),
        }
        ratios[table.name] = pd.Series(errors) / error(
            logistic().fit(table.X, table.y), table.X_test, table
        )
    show("Classification", pd.DataFrame(ratios).T)


def flexible(tables):
    ratios, options = {}, {"features": "flexible", "random_state": 0}
    for i, table in enumerate(tables):
        X, X_test, _ = spoiled(table, i)
        clean, ours = (MoMGibbsRegressor(**options).fit(A, table.y) for A in (table.X, X))
        plain = GibbsRegressor(**options).fit(table.X, table.y)
        boosting = HistGradientBoostingRegressor(random_state=0).fit(X, table.y)
        ratios[table.name] = {
            "ours ÷ plain, clean": error(clean, table.X_test, table)
            / error(plain, table.X_test, table),
            "ours ÷ boosting, bad cells": error(ours, X_test, table)
            / error(boosting, X_test, table),
        }
    show('features="flexible"', pd.DataFrame(ratios).T)


def units(tables):
    """One positive column in another unit. The slopes are compared with the clean least squares."""
    cases = []
    for i, table in enumerate(tables):
        rng, X = np.random.default_rng(i), table.X.copy()
        if len(columns := np.flatnonzero(table.many & (X.min(axis=0) > 0))):
            n_wrong = int(np.ceil(len(X) * [0.01, 0.05, 0.1, 0.2][i % 4]))
            X[:n_wrong, rng.choice(columns)] *= [2.2, 2.54, 10][i % 3]
            cases.append((table, X))
    ratios = {}
    for (table, X), peer in zip(cases, lmrob([(X, t.y) for t, X in cases]), strict=True):
        right = LinearRegression().fit(table.X, table.y).coef_
        ours = MoMGibbsRegressor(random_state=0).fit(X, table.y).coef_
        plain = LinearRegression().fit(X, table.y).coef_
        errors = [np.std(table.X @ (slopes - right)) for slopes in (ours, plain, peer[1:])]
        ratios[table.name] = {"ours": errors[0] / errors[2], "plain": errors[1] / errors[2]}
    show("A wrong unit: the slopes' error ÷ lmrob's", pd.DataFrame(ratios).T)


def bounds(tables):
    """What the option to repair costs the certificates of clean tables."""
    ratios = {}
    for table in tables:
        ours, linear = (
            MoMGibbsRegressor(repair=repair, random_state=0, clip=2 * table.y.std())
            .fit(table.X, table.y)
            .bound()
            for repair in ("auto", False)
        )
        ratios[table.name] = {"ours": ours / linear}
    show("Clean tables: the bound ÷ that with repair=False", ratios := pd.DataFrame(ratios).T)
    print(f"above 1.01: {(ratios['ours'] > 1.01).sum()}")


def real():
    air = pd.read_csv(DATA / "air_quality.csv.gz", sep=";", decimal=",")
    air = air[air["CO(GT)"] > -200].drop(columns=["Time", "NMHC(GT)"]).sample(3000, random_state=0)
    X, X_test, y, y_test = train_test_split(air, air.pop("CO(GT)"), test_size=0.3, random_state=0)
    print("\nAir quality, with its codes of -200: test RMSE")
    for name, model in {
        "ours": MoMGibbsRegressor(random_state=0),
        "ours, flexible": MoMGibbsRegressor(features="flexible", random_state=0),
        "ridge": ridge(),
        "boosting": HistGradientBoostingRegressor(random_state=0),
    }.items():
        print(f"{name:15} {root_mean_squared_error(y_test, model.fit(X, y).predict(X_test)):.3f}")
    pima = pd.read_csv(DATA / "pima.csv.gz")
    y = pima.pop("target")
    found = MoMGibbsClassifier(random_state=0).fit(pima, y).find_errors(pima).to_frame()
    print("\nPima", found.value_counts(["column", "kind", "value"]).to_string(), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = ["regression", "responses", "classes", "flexible", "units", "bounds", "real"]
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--seed", type=int, default=2031)
    parser.add_argument("--tables", type=int, default=120)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = random_tables.draw(options.seed, options.tables)
    if "regression" in options.parts:
        regression(tables)
    if "responses" in options.parts:
        responses(tables)
    if "classes" in options.parts:
        classes(random_tables.draw(options.seed, options.tables * 5 // 12, classes=True))
    if "flexible" in options.parts:
        flexible(tables[: options.tables // 3])
    if "units" in options.parts:
        units(tables)
    if "bounds" in options.parts:
        bounds(tables)
    if "real" in options.parts and DATA.exists():
        real()

"""Write the sample of the current storage format. Run it once, when a format is introduced.

Use the oldest supported dependencies, so that every supported version can open the file:

python -m tests.stored.make_sample
"""

import datetime
import pickle
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import skpacbayes as sp
from skpacbayes._storage import FORMAT
from tests.stored.decay import decay, median_loss


def answers(model, X, y):
    """Return everything that an estimator of format 1 must still be able to say."""
    found = {"predict": model.predict(X), "bound": model.certificate(0.01).value}
    if not isinstance(getattr(model, "features", None), str):
        found["heavy"] = model.bound(method="median_of_means", sigma=1)
    if hasattr(model, "posterior_"):
        found["draws"] = model.predict_draws(X[:3])
        fitted = (model.params_,) if hasattr(model, "params_") else (model.coef_, model.intercept_)
        found["density"] = model.log_posterior(*fitted, X, y)
        found["suspects"] = model.outlier_scores(X, y)
    if hasattr(model, "predict_interval"):
        found["interval"] = model.predict_interval(X[:3])
    return found


def later_answers(model):
    """Return the certificates that format 2 added, by their options, if the model gives them."""
    metrics = [{"metric": "error_quantile", "level": 0.3}]
    if hasattr(model, "classes_"):
        metrics = [{"metric": name} for name in ("balanced_error", "brier", "auc")]
        metrics.append({"metric": "class_error", "label": model.classes_.tolist()[0]})
    found = []
    for metric, target, subgroup in product([{}, *metrics], ["draws", "predict"], [None, "a"]):
        options = {**metric, "target": target, "subgroup": subgroup}
        with suppress(ValueError):
            record = model.certificate(**options)
            found.append((options, [record.value, record.baseline, record.empirical, record.kl]))
    return found


def partition_prints():
    """A stored model's `log_posterior` draws its partitions again, so they must never change."""
    losses = np.cos(np.arange(5000.0)) ** 2
    return [sp.risks.MedianOfMeans(n_blocks, n_partitions=70)(losses) for n_blocks in (71, 1001)]


def later_cases(rng, small):
    """Return a fitted model with its X and y for each kind of record that format 2 added."""
    X = rng.normal(size=(240, 2))
    y = X[:, 0] + np.exp(X[:, 0] / 2) * rng.normal(size=240)
    y[:5], mean, times = 80, np.exp(1 + X[:, 0] / 2), rng.uniform(0, 3, 240)
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(int(d)) for d in 200 * times]
    table = np.array([*X.T, rng.choice(["p", "q", None], 240), days], dtype=object).T
    curved = np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1] + 0.1 * rng.normal(size=240)
    groups, subgroups = {"groups": np.arange(240) // 2}, {"subgroups": ["a", "b"] * 120}
    one, members = {**small, "predict_with": "draw"}, [LogisticRegression(), DummyClassifier()]
    reruns = sp.samplers.TemperedSMC(n_runs=2)
    cases = [
        (sp.MoMGibbsRegressor(sampler=reruns, **small), X, y, groups | subgroups),
        (sp.GibbsClassifier(threshold=0.3, **one), X, y > 0, subgroups),
        (sp.GibbsVotingClassifier(members, predict_with="draw", random_state=0), X, y > 0, groups),
        (sp.GibbsRegressor(features="flexible", **small), table, curved, {}),
        (sp.MoMGibbsRegressor(loss="poisson", **small), X, rng.poisson(mean), {}),
        (sp.GibbsRegressor(loss=sp.losses.Gamma(), **one), X, rng.gamma(2, mean), {}),
        (
            sp.GibbsCurveRegressor(decay, [1, 1], risk="median_of_means", **one),
            times,
            decay(times, 5, 1) + 0.2 * rng.normal(size=240),
            {},
        ),
    ]
    return [(model.fit(X, y, **labels), X, y) for model, X, y, labels in cases]


def newest_answers(model, X, y, side):
    """Return what format 3 added, if the model gives it."""
    found = {"predict": model.predict(X, **{k: v for k, v in side.items() if k == "exposure"})}
    found["bound"] = model.certificate(target="predict" if hasattr(model, "repair") else None).value
    if hasattr(model, "find_errors"):
        report = model.find_errors(X, y, **side)
        found |= {"places": report.positions, "probabilities": report.probabilities}
        found |= {"table": model.summary().values, "scores": model.outlier_scores(X, y, **side)}
    if hasattr(model, "predict_interval") and "exposure" not in side:
        found["interval"] = model.predict_interval(X[:3])
    return found


def newest_cases(rng, small):
    """Return a fitted model with its X, y and side inputs for each kind of record of format 3."""
    X, towns = 50 + 5 * rng.normal(size=(240, 2)), rng.integers(6, size=240)
    z = (X[:, 0] - 50) / 5
    y, dirty = z + towns / 3 + np.exp((X[:, 1] - 50) / 5) * rng.normal(size=240), X.copy()
    dirty[:8, 0], dirty[8:12, 0] = -999, 10 * X[8:12, 0]
    table = np.array([*dirty.T, np.array(list("abcdef"))[towns]], dtype=object).T
    times, exposure = np.exp(z + 0.3 * rng.normal(size=240)), rng.uniform(1, 3, 240)
    counts = rng.poisson(exposure * np.exp(z))
    ranks, shares = np.digitize(z + rng.logistic(size=240), [-1, 1]), rng.binomial(9, 0.4, 240) / 9
    cases = [
        (sp.MoMGibbsRegressor(features="auto", **small), table, y, {}),
        (sp.MoMGibbsClassifier(prior="sparse", **small), dirty, z + rng.logistic(size=240) > 0, {}),
        (sp.MoMGibbsClassifier(loss="ordinal", **small), X, ranks, {}),
        (sp.GibbsRegressor(loss="binomial", **small), X, shares, {}),
        (
            sp.MoMGibbsRegressor(loss="weibull", **small),
            X,
            times.clip(0, 3),
            {"censored": times > 3},
        ),
        (sp.MoMGibbsRegressor(loss="poisson", **small), X, counts, {"exposure": exposure}),
        (
            sp.MoMGibbsRegressor(loss="gamma", features="flexible", **small),
            X,
            np.exp(np.sin(3 * z)) * rng.gamma(30, size=240),
            {},
        ),
        (sp.GibbsRegressor(risk=median_loss, **small), X, times, {}),
        (sp.GibbsRegressor(**small), X, y, {}),
    ]
    return [(model.fit(X, y, **side), X, y, side) for model, X, y, side in cases]


def main():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(60, 2)), np.ones(60)])
    y = X[:, 0] + rng.normal(size=60)
    labels, small = np.digitize(y, [-0.5, 0.5]), {"n_draws": 8, "random_state": 0}
    emcee = sp.samplers.Emcee(n_walkers=10, n_steps=8)
    cases = [
        (sp.GibbsRegressor(loss=sp.losses.Huber(), prior="laplace", sampler=emcee, **small), X, y),
        (sp.GibbsRegressor(risk=sp.risks.Catoni(), **small), rng.normal(size=(20, 25)), y[:20]),
        (sp.MoMGibbsRegressor(prior="anchor", sampler=sp.samplers.TemperedSMC(), **small), X, y),
        (sp.GibbsClassifier(class_weight="balanced", risk="trimmed_mean", **small), X, labels),
        (sp.MoMGibbsClassifier(loss="hinge", **small), X, labels > 0),
        (
            sp.GibbsVotingClassifier([LogisticRegression(), DummyClassifier()], random_state=0),
            X,
            labels,
        ),
        (sp.GibbsVotingRegressor([Ridge(), DummyRegressor()], random_state=0), X, y),
    ]
    first = cases[0][0].fit(X, y)
    records = [first.certificate(), first.summary(), first.posterior_]
    records.append(sp.compare_posteriors({"plain": sp.GibbsRegressor(**small)}, X, y, cv=2))
    scorer = sp.metrics.robust_scorer("squared_error").set_score_request(sample_weight=True)
    fitted = [(model.fit(*data), *data) for model, *data in cases] + later_cases(rng, small)
    newest = newest_cases(rng, small)
    repair = sp.preprocessing.CellRepair().fit(newest[1][1])
    report = newest[0][0].find_errors(*newest[0][1:3])
    sample = {
        "scorer": (scorer, scorer(first, X, y)),
        "estimators": [(*each, answers(*each)) for each in fitted],
        "later": [later_answers(model) for model, *_ in fitted],
        "records": records,
        "partitions": partition_prints(),
        "newest": [(*each, newest_answers(*each)) for each in newest],
        "repair": (repair, newest[1][1], repair.transform(newest[1][1])),
        "report": (report, str(report)),
        "certificate": vars(records[0]).copy(),
    }
    with (Path(__file__).parent / f"format_{FORMAT}.pickle").open("xb") as file:
        pickle.dump(sample, file, protocol=4)


if __name__ == "__main__":
    main()

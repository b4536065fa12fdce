"""Write the sample of the current storage format. Run it once, when a format is introduced.

Use the oldest supported dependencies, so that every supported version can open the file.
"""

import pickle
from pathlib import Path

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import skpacbayes as sp
from skpacbayes._storage import FORMAT


def answers(model, X, y):
    """Return everything that a stored estimator must still be able to say."""
    found = {"predict": model.predict(X), "bound": model.bound(0.01)}
    found["heavy"] = model.bound(method="median_of_means", sigma=1)
    if hasattr(model, "posterior_"):
        found["draws"] = model.predict_draws(X[:3])
        found["density"] = model.log_posterior(model.coef_, model.intercept_, X, y)
        found["suspects"] = model.outlier_scores(X, y)
    if hasattr(model, "predict_interval"):
        found["interval"] = model.predict_interval(X[:3])
    return found


def partition_prints():
    """A stored model's `log_posterior` draws its partitions again, so they must never change."""
    losses = np.cos(np.arange(5000.0)) ** 2
    return [sp.risks.MedianOfMeans(n_blocks, n_partitions=70)(losses) for n_blocks in (71, 1001)]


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
    sample = {
        "scorer": (scorer, scorer(first, X, y)),
        "estimators": [(m.fit(*data), *data, answers(m, *data)) for m, *data in cases],
        "records": records,
        "partitions": partition_prints(),
        "certificate": vars(records[0]).copy(),
    }
    with (Path(__file__).parent / f"format_{FORMAT}.pickle").open("xb") as file:
        pickle.dump(sample, file, protocol=4)


if __name__ == "__main__":
    main()

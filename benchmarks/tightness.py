"""Certificates at δ = 0.05 on the training part of 80/20 splits, beside a hold-out bound.

python benchmarks/tightness.py [defaults tightest features vote regression]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from real_data import available
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skpacbayes
from skpacbayes.bounds import holdout_bound

# Other models under other protocols, and some bound a vote: see RESULTS.md.
PUBLISHED = {
    "breast_cancer": 0.154,
    "haberman": 0.455,
    "pima": 0.341,
    "tictactoe": 0.139,
    "spambase": 0.111,
    "svmguide1": 0.055,
    "mushroom": 0.048,
    "phishing": 0.048,
}
REGRESSION = ["diabetes", "modeldata/concrete", "AER/HousePrices", "AER/CPS1988"]
TIGHTEST = {"prior": "anchor", "gamma": "bound"}
N_SEEDS = 5


def classifier(setting):
    if setting == "vote":
        return skpacbayes.GibbsVotingClassifier()
    if setting == "features":
        kernel = make_pipeline(StandardScaler(), Nystroem(n_components=100))
        return skpacbayes.GibbsClassifier(features=kernel, **TIGHTEST)
    return skpacbayes.GibbsClassifier(**(TIGHTEST if setting == "tightest" else {}))


def measure(setting, X, y, seed):
    warnings.filterwarnings("ignore", "n_components > n_samples")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=seed)
    if setting == "hold-out":
        X, X_held, y, y_held = train_test_split(X, y, test_size=0.5, random_state=seed)
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(X, y)
        n_errors = int(np.sum(model.predict(X_held) != y_held))
        return {"bound": holdout_bound(n=len(y_held), n_errors=n_errors)}
    if setting == "regression":
        model = skpacbayes.GibbsRegressor(random_state=seed).fit(X, y)
        loss = np.minimum((model.predict_draws(X_test) - y_test) ** 2, model.clip_**2).mean()
        return {"bound ÷ capped test loss": model.bound() / loss, "KL": model.certificate().kl}
    model = classifier(setting).set_params(random_state=seed).fit(X, y)
    error = 1 - model.score(X_test, y_test)
    return {"bound": model.bound(), "test error": error, "KL": model.certificate().kl}


def table(setting, data):
    keys = pd.MultiIndex.from_product([data, range(N_SEEDS)], names=["data", "seed"])
    rows = Parallel(-1)(delayed(measure)(setting, *data[name], seed) for name, seed in keys)
    return pd.DataFrame(rows, keys).groupby("data", sort=False).mean()


def main(settings):
    data = available(PUBLISHED)
    holdout = table("hold-out", data)["bound"]
    for setting in settings:
        result = table(setting, available(REGRESSION) if setting == "regression" else data)
        if setting != "regression":
            result["published"], result["hold-out"] = pd.Series(PUBLISHED), holdout
            result["÷ hold-out"] = result["bound"] / holdout
            result.loc["median", "÷ hold-out"] = result["÷ hold-out"].median()
        print(f"\n{setting}\n{result.round(4).to_string(na_rep='')}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["defaults", "tightest", "features", "vote", "regression"])

"""How often each certificate fails on problems whose true risk is known.

python benchmarks/validity.py [repetitions]

A scenario returns, for each method, the bound and the truth. A method passes if a binomial test
does not show that it fails more often than δ.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

import skpacbayes
from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsClassifier, MoMGibbsRegressor
from skpacbayes._core.moves import Rung
from skpacbayes._core.proposal import Proposal
from skpacbayes._core.seal import Plan
from skpacbayes.samplers._smc import Exploration, Explorer

DELTA = 0.2
BOUNDED = ("betting", "kl", "mcallester", "catoni")
TIGHTEST = {"loss": "zero_one", "prior": "anchor", "gamma": "bound"}


class Crippled(Explorer):
    """One jump from a proposal that is off centre and too narrow, and no moves."""

    def _explore(self, target, n_draws, rng):
        guess = target.guess
        proposal = guess.widened(0.3).at(guess.color(np.full(len(guess.mean), 0.7)))
        return Exploration(
            Plan(Proposal(proposal), (Rung(beta=1.0, angle=1.0, n_moves=0),), n_draws)
        )


def two_gaussians(rng, n, d, gap):
    """Classes at ± gap along the first column, in units that are far from standard."""
    y = rng.integers(2, size=n)
    X = rng.normal(size=(n, d))
    X[:, 0] += gap * (2 * y - 1)
    return 1000 * X, y


def error_rates(coef, intercept, gap):
    coef = 1000 * coef
    size = np.linalg.norm(coef, axis=-1)
    tails = [stats.norm.sf((gap * coef[..., 0] + s * intercept) / size) for s in (1, -1)]
    return np.mean(tails, axis=0).ravel()


def classification(estimator, rng, delta, n=200, d=3, gap=1.0):
    fit = estimator.fit(*two_gaussians(rng, n, d, gap))
    truth = error_rates(fit.posterior_.coef, fit.posterior_.intercept, gap).mean()
    results = {method: (fit.bound(delta, method=method), truth) for method in BOUNDED}
    X_test, y_test = two_gaussians(rng, 4000, d, gap)
    error = 1 - fit.score(X_test, y_test) if gap else 0.5
    fresh = two_gaussians(rng, 1000, d, gap)[0]
    results["predict"] = fit.bound(delta, target="predict"), error
    results["predict, unlabelled"] = fit.bound(delta, target="predict", X_unlabeled=fresh), error
    return results


def flattering_rows(estimator, rng, delta, n=600, gap=0.5, share=0.3):
    """Bad rows that are easy to classify, so that an uncorrected bound would be too low."""
    X, y = two_gaussians(rng, n, 2, gap)
    bad = rng.random(n) < share
    X[bad, 0] = 3000 * (2 * y[bad] - 1)
    fit = estimator.fit(X, y)
    truth = error_rates(fit.posterior_.coef, fit.posterior_.intercept, gap).mean()
    results = {"assumed_contamination": (fit.bound(delta, assumed_contamination=share), truth)}
    for method in BOUNDED:
        results[f"{method}, n_bad"] = fit.bound(delta, method=method, n_bad=int(bad.sum())), truth
    return results


def linear_rows(rng, n, d, noise):
    X = rng.normal(size=(n, d))
    return X, X[:, 0] + noise(n)


def residual_moments(coef, intercept):
    """The mean of y - prediction, and its variance without the noise."""
    return -intercept, np.sum((coef - np.eye(coef.shape[-1])[0]) ** 2, axis=-1)


def capped_square(mean, variance, clip):
    sd = np.sqrt(variance)
    low, high = (-clip - mean) / sd, (clip - mean) / sd
    inside = stats.norm.cdf(high) - stats.norm.cdf(low)
    edges = (mean - clip) * stats.norm.pdf(low) - (mean + clip) * stats.norm.pdf(high)
    return np.mean((mean**2 + variance) * inside + sd * edges + clip**2 * (1 - inside))


def regression(estimator, rng, delta, n=200, d=3):
    fit = estimator.fit(*linear_rows(rng, n, d, rng.standard_normal))
    mean, variance = residual_moments(fit.posterior_.coef, fit.posterior_.intercept)
    truth = capped_square(mean, variance + 1, fit.clip_)
    results = {method: (fit.bound(delta, method=method), truth) for method in BOUNDED}
    # The residual is Gaussian for every draw, so κ = 3.
    results["kurtosis"] = (
        fit.bound(delta, method="kurtosis", kurtosis=3),
        np.mean(mean**2 + variance + 1),
    )
    mean, variance = residual_moments(fit.coef_, fit.intercept_)
    bound = fit.bound(delta, target="predict", X_unlabeled=rng.normal(size=(1000, d)))
    results["predict, unlabelled"] = bound, capped_square(mean, variance + 1, fit.clip_)
    return results


def absolute_loss(estimator, rng, delta):
    fit = estimator.fit(*linear_rows(rng, 400, 2, rng.standard_normal))
    mean, variance = residual_moments(fit.posterior_.coef, fit.posterior_.intercept)
    sd = np.sqrt(variance + 1)
    assert sd.max() < 1.2  # |r| is a 1-Lipschitz function of a Gaussian, so σ = 1.2 holds
    truth = stats.foldnorm.mean(np.abs(mean) / sd, scale=sd).mean()
    return {"subgaussian": (fit.bound(delta, method="subgaussian", sigma=1.2), truth)}


def heavy_tails(estimator, rng, delta, n=2000, n_bad=0):
    """Student-t(5) noise: E r⁴ is 25 at the truth, and below 36 for any draw near it."""
    X, y = linear_rows(rng, n, 2, lambda size: rng.standard_t(5, size))
    y[:n_bad] = X[:n_bad, 0]
    fit = estimator.fit(X, y)
    mean, variance = residual_moments(fit.posterior_.coef, fit.posterior_.intercept)
    assert np.max(mean**2 + variance) < 0.8
    truth, bad = np.mean(mean**2 + variance) + 5 / 3, {"n_bad": n_bad}
    options = {
        "median_of_means, sigma": {"method": "median_of_means", "sigma": 6, **bad},
        "soft_truncation": {"method": "soft_truncation", "second_moment": 36, **bad},
    }
    if n > 10_000:  # with shorter blocks this bound is infinite, and could not fail
        options["median_of_means, kurtosis"] = {"method": "median_of_means", "kurtosis": 9, **bad}
    if not n_bad:
        options["variance"] = {"method": "variance", "sigma": 6}
        options["kurtosis"] = {"method": "kurtosis", "kurtosis": 9}
    return {name: (fit.bound(delta, **keywords), truth) for name, keywords in options.items()}


def vote(rng, seed, delta, gap):
    members = [LogisticRegression(C=C) for C in np.geomspace(1e-9, 1e-3, 7)]
    fit = skpacbayes.GibbsVotingClassifier(members, random_state=seed)
    fit.fit(*two_gaussians(rng, 300, 5, gap))
    errors = [error_rates(m.coef_, m.intercept_, gap)[0] for m in fit.estimators_]
    results = {m: (fit.bound(delta, method=m), fit.weights_ @ errors) for m in (*BOUNDED, "occam")}
    error = 1 - fit.score(*two_gaussians(rng, 4000, 5, gap))
    return {**results, "tandem": (fit.bound(delta, method="tandem"), error)}


def regression_vote(rng, seed, delta):
    fit = skpacbayes.GibbsVotingRegressor([Ridge(a) for a in (1, 30, 100)], random_state=seed)
    fit.fit(*linear_rows(rng, 2000, 2, lambda size: rng.standard_t(5, size)))
    moments = [residual_moments(m.coef_, m.intercept_) for m in fit.estimators_]
    truth = fit.weights_ @ [mean**2 + variance for mean, variance in moments] + 5 / 3
    return {"median_of_means": (fit.bound(delta, method="median_of_means", sigma=6), truth)}


def near_copies(rng, X, y, is_easy):
    """Make a group of each row. Easy ones are large, so that a mean over rows would flatter."""
    groups = np.repeat(np.arange(len(y)), np.where(is_easy, 8, 2))
    return X[groups] * rng.normal(1, 0.01, X[groups].shape), y[groups], groups


def class_metrics(estimator, rng, delta, n=300, grouped=False):
    """Each metric of `predict` itself. The truth is measured on fresh rows, or fresh groups."""

    def sample(size):
        is_easy = rng.random(size) < 0.5
        return *two_gaussians(rng, size, 2, np.where(is_easy, 2.0, 0.5)), is_easy

    X, y, groups = near_copies(rng, *sample(n)) if grouped else (*sample(n)[:2], None)
    fit = estimator.fit(X, y, groups=groups, subgroups=X[:, 1] > 0)
    X, y, _ = sample(10_000)
    wrong, bound = fit.predict(X) != y, partial(fit.bound, delta, target="predict")
    missed = [wrong[y == label].mean() for label in (0, 1)]
    results = {method: (bound(method=method), wrong.mean()) for method in ("betting", "kl")}
    results["class_error"] = bound(metric="class_error", label=0), missed[0]
    results["balanced_error"] = bound(metric="balanced_error"), np.mean(missed)
    results["brier"] = bound(metric="brier"), np.mean((fit.predict_proba(X)[:, 1] - y) ** 2)
    results["subgroup"] = bound(subgroup=True), wrong[X[:, 1] > 0].mean()
    if fit.predict_with == "draw" and not grouped:
        results["1 - auc"] = 1 - bound(metric="auc"), 1 - roc_auc_score(y, fit.decision_function(X))
    return results


def regression_metrics(estimator, rng, delta, n=400, grouped=False):
    """As `class_metrics`. Half of the rows have five times the noise of the others."""

    def sample(size):
        is_easy = rng.random(size) < 0.5
        return *linear_rows(
            rng, size, 2, partial(rng.normal, 0, np.where(is_easy, 0.2, 1))
        ), is_easy

    X, y, groups = near_copies(rng, *sample(n)) if grouped else (*sample(n)[:2], None)
    fit = estimator.fit(X, y, groups=groups, subgroups=X[:, 1] > 0)
    X, y, _ = sample(10_000)
    errors, bound = np.abs(fit.predict(X) - y), partial(fit.bound, delta, target="predict")
    losses = np.minimum(errors, fit.clip_) ** 2
    results = {method: (bound(method=method), losses.mean()) for method in ("betting", "kl")}
    results["subgroup"] = bound(subgroup=True), losses[X[:, 1] > 0].mean()
    results["error_quantile"] = bound(metric="error_quantile", level=0.6), np.quantile(errors, 0.6)
    return results


def bounds_on_new_rows(estimator, sample, delta, n):
    """Bounds on `predict`, against its loss on fresh rows of the same kind."""
    fit, (X, y) = estimator.fit(*sample(n)), sample(10_000)
    errors, bound = np.abs(fit.predict(X) - y), partial(fit.bound, delta, target="predict")
    loss = np.mean(np.minimum(errors, fit.clip_) ** 2)
    results = {method: (bound(method=method), loss) for method in ("betting", "kl")}
    results["error_quantile"] = bound(metric="error_quantile", level=0.5), np.median(errors)
    return results


def bad_cells(estimator, rng, delta, n=300, share=0.05):
    """Some accidents are undone, and others lose a value that only y could restore."""

    def sample(size):
        X = rng.lognormal(3, 0.3, (size, 3))
        wrong = np.choose(rng.integers(4, size=X.shape), [10 * X, 2 * X, X / 10, -999])
        y = X @ [1, 0.5, -0.5] + rng.normal(size=size)
        return np.where(rng.random(X.shape) < share, wrong, X), y

    return bounds_on_new_rows(estimator, sample, delta, n)


def new_levels(estimator, rng, delta, n=300):
    """Levels with a long tail and large effects, so that many new rows hold an unseen one."""
    effects = rng.normal(0, 3, 1000)

    def sample(size):
        levels, x = rng.zipf(1.9, size) % len(effects), rng.normal(size=size)
        X = pd.DataFrame({"level": [f"level {k}" for k in levels], "x": x})
        return X, effects[levels] + x + rng.normal(0, 0.3, size)

    return bounds_on_new_rows(estimator, sample, delta, n)


def drawn_member(rng, seed, delta):
    members = [LogisticRegression(C=C) for C in (1e-9, 1e-8, 1e-3)]
    fit = skpacbayes.GibbsVotingClassifier(members, predict_with="draw", random_state=seed)
    return class_metrics(fit, rng, delta, grouped=True)


def scenario(problem, kind, data=None, **settings):
    settings = {"n_draws": 128, **settings}
    return lambda rng, seed, delta: problem(
        kind(random_state=seed, **settings), rng, delta, **(data or {})
    )


NOISE = {"n": 40, "d": 60, "gap": 0.0}
CRIPPLED = {"sampler": Crippled(), "n_draws": 3}
FIXED_PRIOR = {"anchor_fraction": 0, "standardize": False}
ONE_DRAW = {"predict_with": "draw", "n_draws": 32}
SCENARIOS = {
    "classifier": scenario(classification, GibbsClassifier),
    "robust classifier": scenario(classification, MoMGibbsClassifier),
    "tightest classifier": scenario(classification, GibbsClassifier, **TIGHTEST),
    "crippled classifier": scenario(classification, GibbsClassifier, **CRIPPLED),
    "classifier, fixed prior": scenario(
        classification, GibbsClassifier, prior_scale=1e-3, **FIXED_PRIOR
    ),
    "noise, wide": scenario(classification, GibbsClassifier, NOISE, prior_scale=1.0),
    "noise, wide, adapted prior": scenario(classification, GibbsClassifier, NOISE),
    "noise, wide, anchor as prior": scenario(
        classification, GibbsClassifier, NOISE, prior="anchor"
    ),
    "noise, wide, crippled": scenario(classification, GibbsClassifier, NOISE, **CRIPPLED),
    "flattering bad rows": scenario(flattering_rows, GibbsClassifier),
    "regressor": scenario(regression, GibbsRegressor),
    "robust regressor": scenario(regression, MoMGibbsRegressor),
    "tightest regressor": scenario(regression, GibbsRegressor, prior="anchor", gamma="bound"),
    "crippled regressor": scenario(regression, GibbsRegressor, **CRIPPLED),
    "regressor, fixed prior": scenario(regression, GibbsRegressor, clip=3.0, **FIXED_PRIOR),
    "wide regressor": scenario(regression, GibbsRegressor, {"n": 40, "d": 60}),
    "absolute loss": scenario(absolute_loss, GibbsRegressor, loss="absolute_error"),
    "heavy tails": scenario(heavy_tails, GibbsRegressor),
    "heavy tails, many rows": scenario(heavy_tails, GibbsRegressor, {"n": 20_000, "n_bad": 5}),
    "heavy tails, crippled": scenario(heavy_tails, GibbsRegressor, **CRIPPLED),
    "heavy tails, bad rows": scenario(
        heavy_tails, GibbsRegressor, {"n_bad": 20}, **FIXED_PRIOR, clip=3.0
    ),
    "vote": lambda rng, seed, delta: vote(rng, seed, delta, gap=1.0),
    "vote on noise": lambda rng, seed, delta: vote(rng, seed, delta, gap=0.0),
    "vote, heavy tails": regression_vote,
    "one draw": scenario(class_metrics, GibbsClassifier, threshold=0.3, **ONE_DRAW),
    "low threshold": scenario(class_metrics, GibbsClassifier, threshold=0.05, n_draws=32),
    "mirrored pairs": scenario(regression_metrics, GibbsRegressor, n_draws=32),
    "near copies": scenario(regression_metrics, GibbsRegressor, {"grouped": True}, **ONE_DRAW),
    "repaired cells": scenario(bad_cells, MoMGibbsRegressor, **ONE_DRAW),
    "a rare bad cell": scenario(bad_cells, MoMGibbsRegressor, {"share": 0.002}, **ONE_DRAW),
    "new levels": scenario(new_levels, GibbsRegressor, features="auto", **ONE_DRAW),
    "near copies, one member": drawn_member,
}


def repeat(run, seed, delta):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = run(np.random.default_rng(seed), seed, delta)
    return [{"method": m, "fails": b < t, "ratio": b / t} for m, (b, t) in results.items()]


def failure_table(run, seeds, delta, n_jobs=None):
    """Count the failures of each method in one run of a scenario for each seed."""
    runs = Parallel(n_jobs)(delayed(repeat)(run, seed, delta) for seed in seeds)
    by_method = pd.DataFrame([row for rows in runs for row in rows]).groupby("method", sort=False)
    table = by_method.agg(failures=("fails", "sum"), bound_over_truth=("ratio", "median"))
    return table.assign(p_value=stats.binom.sf(table["failures"] - 1, len(seeds), delta))


def report(scenarios):
    repetitions = int(sys.argv[1]) if sys.argv[1:] else 200
    seeds = range(repetitions)
    table = pd.concat({k: failure_table(run, seeds, DELTA, -1) for k, run in scenarios.items()})
    print(f"Failures in {repetitions} repetitions at δ = {DELTA}\n{table.round(3).to_string()}")
    sys.exit(int(table["p_value"].min() < 0.001))


if __name__ == "__main__":
    report(SCENARIOS)

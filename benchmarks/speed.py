"""Effective draws a second, beside emcee, NumPyro's NUTS and BlackJAX's tempered SMC.

python benchmarks/speed.py [logistic-10 logistic-50 mom-clean mom-dirty]

Effective draws are the posterior variance over the mean squared error of the posterior mean,
across seeds and against a long reference run, for the worst parameter, and never more than the
number of draws. Our time is that of the whole fit and its certificate.
"""

import sys
import time
import warnings
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import peers
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.preprocessing import scale

from skpacbayes import GibbsClassifier, MoMGibbsRegressor
from skpacbayes._core import run as core
from skpacbayes._models.linear.placed_prior import adapted_prior
from skpacbayes.samplers import TemperedSMC

N_ROWS, N_SEEDS, WANTED = 2000, 20, 4000
OURS = "skpacbayes, defaults"


def ours(estimator, X, y):
    """Return draws in the standardised coordinates that the peers use."""

    def run(seed):
        model = clone(estimator).set_params(random_state=seed).fit(X, y)
        model.bound()
        return model.posterior_._theta

    return run


def emcee_pair(estimator, X, y, plain_risk):
    """emcee on the risk as a user would vectorise it in NumPy, and on our own fast path."""
    with mock.patch.object(core, "seal", wraps=core.seal) as seal:
        model = clone(estimator).set_params(random_state=0).fit(X, y)
    fast, scaling = seal.call_args.args[1], model.posterior_._scaling
    X, y = X[~model.screened_], y[~model.screened_]
    Z = np.column_stack([(X - scaling.x_center) / scaling.x_scale, np.ones(len(X))])
    plain = replace(fast, risk=plain_risk(model, Z[fast.risk.order], y[fast.risk.order]))
    probes = model.posterior_._theta[:9]
    np.testing.assert_allclose(plain.risk(probes), fast.risk(probes), rtol=1e-5)
    return {
        "emcee, NumPy density": peers.vectorised_emcee(plain, 1500),
        "emcee, our density": peers.vectorised_emcee(fast, 1500),
    }


def plain_logistic(model, Z, y):
    signed = Z * (2 * y - 1)[:, None]
    return lambda theta: np.log1p(np.exp(-theta @ signed.T)).mean(axis=1)


def plain_median_of_means(model, Z, y):
    """The rows come in the order in which the blocks expect them."""
    scaling, (tuned,) = model.posterior_._scaling, model._fit_.density.risks
    made = tuned._blocks(np.ones(len(y)), tuned._suspects, float)
    cells = sparse.block_diag([stretch.cells for stretch in made.stretches], format="csr")
    Z, y = scaling.y_scale * Z, y - scaling.y_center

    def risk(theta):
        means = cells @ (y[:, None] - Z @ theta.T) ** 2
        if made.mixes:
            blocks = [(mix @ means).reshape(made.n_blocks, -1, len(theta)) for mix in made.mixes]
            return np.median(np.hstack(blocks), axis=0).mean(axis=0)
        return np.median(means.reshape(made.n_partitions, made.n_blocks, -1), axis=1).mean(axis=0)

    return risk


def logistic(d):
    rng = np.random.default_rng(0)
    X = scale(rng.normal(size=(N_ROWS, d)))
    y = (rng.random(N_ROWS) < expit(X @ rng.normal(size=d) * 2 / np.sqrt(d))).astype(int)
    # The peers are given the prior that we adapt to the data, so that all sample one posterior.
    fitted = GibbsClassifier(random_state=0).fit(X, y)
    scales = np.sqrt(adapted_prior(fitted.posterior_._scaling, fitted.prior_scale_).variances)
    samplers = {
        OURS: ours(GibbsClassifier(), X, y),
        "NumPyro NUTS": peers.numpyro_nuts(X, y, scales),
        "BlackJAX SMC": peers.blackjax_smc(X, y, scales),
        **emcee_pair(GibbsClassifier(), X, y, plain_logistic),
    }
    return samplers, peers.numpyro_nuts(X, y, scales, n_draws=200_000, n_warmup=2000)(99)


def median_of_means(share):
    """No gradient sampler applies, so the reference is a set of our own long runs."""
    rng = np.random.default_rng(0)
    X = scale(rng.normal(size=(N_ROWS, 10)))
    y = X @ rng.normal(size=10) * 2 / np.sqrt(10) + rng.normal(size=N_ROWS)
    y += y.std() * rng.uniform(10, 30, N_ROWS) * (np.arange(N_ROWS) < share * N_ROWS)
    samplers = {
        OURS: ours(MoMGibbsRegressor(), X, y),
        **emcee_pair(MoMGibbsRegressor(), X, y, plain_median_of_means),
    }
    long = ours(
        MoMGibbsRegressor(n_draws=1024, sampler=TemperedSMC(effort=10, ess_target=0.9)), X, y
    )
    return samplers, np.vstack([long(100 + seed) for seed in range(8)])


PROBLEMS = {
    "logistic-10": lambda: logistic(10),
    "logistic-50": lambda: logistic(50),
    "mom-clean": lambda: median_of_means(0.0),
    "mom-dirty": lambda: median_of_means(0.1),
}


def timed(sampler, seed):
    began = time.perf_counter()
    draws = sampler(seed)
    return time.perf_counter() - began, len(draws), draws.mean(axis=0)


def measure(samplers, reference):
    """The samplers take turns, so that a slow minute of the machine falls on all of them."""
    rounds = [[timed(run, seed) for run in samplers.values()] for seed in range(N_SEEDS + 1)]
    runs = zip(*rounds[1:], strict=True)  # the first round compiles
    return pd.DataFrame([summarise(each, reference) for each in runs], list(samplers))


def summarise(runs, reference):
    times, (n_draws, *_), means = zip(*runs, strict=True)
    errors = np.mean((np.array(means) - reference.mean(axis=0)) ** 2, axis=0)
    effective, seconds = min(np.min(reference.var(axis=0) / errors), n_draws), np.mean(times)
    return {
        "draws": n_draws,
        "effective": effective,
        "seconds": seconds,
        "a second": effective / seconds,
        # A run that falls short is scaled up in proportion.
        f"seconds to {WANTED}": seconds * max(1, WANTED / effective),
    }


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "This bound is on the loss capped")  # true of dirty rows
    for name in sys.argv[1:] or PROBLEMS:
        table = measure(*PROBLEMS[name]())
        table["ours ÷ this"] = table.loc[OURS, "a second"] / table["a second"]
        print(f"\n{name}\n{table.round(3).to_string()}", flush=True)

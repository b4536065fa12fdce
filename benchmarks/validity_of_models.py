"""validity.py for curves, raw tables and each kind of response, whose fits are slow.

python benchmarks/validity_of_models.py [repetitions]

The truth is measured on fresh rows.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, rel_entr
from validity import report

from skpacbayes import GibbsClassifier, GibbsCurveRegressor, GibbsRegressor, MoMGibbsRegressor

N_FRESH, LEVEL = 20_000, 0.7
ONE_DRAW = {"predict_with": "draw", "n_draws": 64}


def on_predict(fit, delta, losses, errors):
    """`losses` are not yet capped."""
    options = {"target": "predict"}
    capped = np.minimum(losses, fit.clip_**2).mean()
    quantile = fit.certificate(delta, metric="error_quantile", level=LEVEL, **options).value
    return {
        "capped loss": (fit.certificate(delta, **options).value, capped),
        "error_quantile": (quantile, np.quantile(np.abs(errors), LEVEL)),
    }


def hill(dose, top, ec50, slope):
    return top / (1 + (ec50 / dose) ** slope)


def curve(rng, seed, delta):
    dose = 10 ** rng.uniform(-1, 2, 200 + N_FRESH)
    y = (
        hill(dose, 100, 30, 1.3)
        + rng.normal(0, 5, len(dose))
        + 200 * (rng.random(len(dose)) < 0.05)
    )
    fit = GibbsCurveRegressor(hill, [1, 10, 1], risk="trimmed_mean", random_state=seed, **ONE_DRAW)
    errors = fit.fit(dose[:200], y[:200]).predict(dose[200:]) - y[200:]
    return on_predict(fit, delta, errors**2, errors)


def counts(rng, seed, delta):
    X, years = rng.normal(size=(400 + N_FRESH, 3)), rng.uniform(0.2, 3, 400 + N_FRESH)
    y = rng.poisson(years * np.exp(1 + X[:, 0] / 2) * rng.gamma(3, 1 / 3, len(X)))
    fit = MoMGibbsRegressor(loss="poisson", n_draws=64, random_state=seed)
    mean = fit.fit(X[:400], y[:400], exposure=years[:400]).predict(X[400:], exposure=years[400:])
    y = y[400:]
    return on_predict(fit, delta, 2 * (y * np.log(np.maximum(y, 1) / mean) - y + mean), y - mean)


def table(rng, seed, delta):
    """Many rare levels, each with an effect, and some that only the fresh rows hold."""
    n = 400 + N_FRESH
    towns, size = rng.geometric(0.05, n), rng.normal(size=n)
    y = np.sin(2 * size) + np.cos(towns**2) + rng.normal(0, 0.3, n)
    X = pd.DataFrame({"size": size, "town": towns.astype(str)})
    tight = {"prior": "anchor", "gamma": "bound"}
    fit = GibbsRegressor(features="flexible", random_state=seed, **tight, **ONE_DRAW)
    errors = fit.fit(X[:400], y[:400]).predict(X[400:]) - y[400:]
    return on_predict(fit, delta, errors**2, errors)


def sparse(rng, seed, delta):
    """The prior picks the columns that fit y by chance, and the bound must pay for that."""
    X, y = rng.normal(size=(150 + N_FRESH, 100)), rng.normal(size=150 + N_FRESH)
    fit = GibbsRegressor(prior="sparse", random_state=seed, **ONE_DRAW)
    errors = fit.fit(X[:150], y[:150]).predict(X[150:]) - y[150:]
    return on_predict(fit, delta, errors**2, errors)


def with_towns(rng):
    """Return 400 training rows and the fresh ones, with their scores. Many towns are rare."""
    n = 400 + N_FRESH
    towns, size = rng.geometric(0.15, n), rng.normal(size=n)
    return pd.DataFrame({"size": size, "town": towns.astype(str)}), 2 * size + np.cos(towns**2)


def ratings(rng, seed, delta, **settings):
    X, scores = with_towns(rng)
    y = np.digitize(2 * scores + rng.logistic(size=len(X)), [-4, -1, 0, 4])
    fit = GibbsClassifier(loss="ordinal", features="auto", random_state=seed, **settings)
    steps = np.abs(fit.fit(X[:400], y[:400]).predict(X[400:]) - y[400:])
    return {
        "error rate": (fit.bound(delta, target="predict"), np.mean(steps > 0)),
        "steps": (fit.bound(delta, target="predict", metric="steps"), steps.mean()),
    }


def shares(rng, seed, delta, **settings):
    X, scores = with_towns(rng)
    trials = rng.integers(1, 20, len(X))
    y = rng.binomial(trials, expit(scores + rng.normal(0, 0.5, len(X)))) / trials
    fit = GibbsRegressor(loss="binomial", features="auto", random_state=seed, **settings)
    mean, y = fit.fit(X[:400], y[:400], trials[:400]).predict(X[400:]), y[400:]
    return on_predict(fit, delta, 2 * (rel_entr(y, mean) + rel_entr(1 - y, 1 - mean)), y - mean)


def censored(rng, seed, delta, loss, **settings):
    """Rows are censored on both sides, and one in twenty is wrong."""
    X, scores = with_towns(rng)
    real = scores + np.log(rng.weibull(2, len(X))) + 9 * (rng.random(len(X)) < 0.05)
    linked = real.clip(-3, rng.uniform(0, 12, len(X)))
    sides, y = np.sign(real - linked), linked if loss == "squared_error" else np.exp(linked)
    fit = MoMGibbsRegressor(loss=loss, features="auto", random_state=seed, **settings)
    said = fit.fit(X[:400], y[:400], censored=sides[:400]).predict(X[400:])
    errors = linked[400:] - (said if loss == "squared_error" else np.log(said))
    shown = errors * sides[400:] >= 0
    return on_predict(fit, delta, errors**2 * shown, (y[400:] - said) * shown)


LIKELIHOODS = {
    "ordinal, one draw": partial(ratings, **ONE_DRAW),
    "ordinal, mean probabilities": partial(ratings, n_draws=64),
    "binomial, one draw": partial(shares, **ONE_DRAW),
    "binomial, mirrored pairs": partial(shares, n_draws=64),
    "weibull, one draw": partial(censored, loss="weibull", **ONE_DRAW),
    "lognormal, mirrored pairs": partial(censored, loss="lognormal", n_draws=64),
    "Tobit, one draw": partial(censored, loss="squared_error", **ONE_DRAW),
}

if __name__ == "__main__":
    models = {"robust curve": curve, "counts": counts, "flexible, rare levels": table}
    report(models | {"sparse prior on noise": sparse} | LIKELIHOODS)

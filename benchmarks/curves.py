"""GibbsCurveRegressor on NIST's problems, beside curve_fit, least_squares and emcee.

python benchmarks/curves.py [folder of NIST's .dat files]

nist.py says where the files come from.
"""

import time
import warnings

import emcee
import numpy as np
import pandas as pd
from nist import problems
from scipy import stats
from scipy.optimize import curve_fit, least_squares

from skpacbayes import GibbsCurveRegressor

N_WALKERS, N_STEPS = 32, 3000
N_REPEATS = 3
SPOILED_SHARE, LEAST_ROWS = 0.1, 50


def fit(problem, p0, y=None, **options):
    """Return the model, whether it warned, and its seconds of CPU."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        began = time.process_time()
        model = GibbsCurveRegressor(problem.func, p0, **options)
        model.fit(problem.X, problem.y if y is None else y)
    return model, bool(caught), time.process_time() - began


def distance(problem, params):
    """Return the largest error of a parameter, in certified sds."""
    return float(np.max(np.abs(params - problem.certified) / problem.sds))


def peer_finds(problem, p0):
    try:
        return distance(problem, curve_fit(problem.func, problem.x, problem.y, p0)[0]) < 2
    except RuntimeError:
        return False


def intervals(problem):
    reach = stats.t(len(problem.y) - len(problem.sds)).ppf(0.975) * problem.sds
    row = {"problem": problem.name, "lower difficulty": problem.is_easy}
    for number, p0 in enumerate(problem.starts, 1):
        model, warned, _ = fit(problem, p0, random_state=0)
        lower, upper = model.param_interval(0.95).T
        row[f"inside {number}"] = all((lower <= problem.certified) & (problem.certified <= upper))
        row[f"warns {number}"], row[f"curve_fit {number}"] = warned, peer_finds(problem, p0)
    widths = (upper - lower) / (2 * reach)
    return row | {"least width": widths.min(), "most width": widths.max()}


def spoiled(problem, seed):
    rng, y, p0 = np.random.default_rng(seed), problem.y.copy(), problem.starts[1]
    bad = rng.choice(len(y), round(SPOILED_SHARE * len(y)), replace=False)
    y[bad] += rng.choice([-1, 1], len(bad)) * rng.uniform(10, 30, len(bad)) * problem.noise

    def residuals(params):
        return problem.func(problem.x, *params) - y

    row = {"problem": problem.name}
    for risk in ("median_of_means", "trimmed_mean"):
        row[risk] = distance(problem, fit(problem, p0, y, risk=risk, random_state=0)[0].params_)
    for loss in ("soft_l1", "linear"):  # soft_l1 is told the true noise
        found = least_squares(residuals, p0, loss=loss, f_scale=problem.noise, x_scale="jac")
        row[loss] = distance(problem, found.x)
    good = ~np.isin(np.arange(len(y)), bad)
    oracle = curve_fit(problem.func, problem.x[..., good], y[good], problem.certified)[0]
    return row | {"good rows": distance(problem, oracle)}


def emcee_rate(problem):
    """Vectorised emcee with a flat prior and the true noise, in a small ball at the optimum."""

    def log_density(params):
        residuals = problem.y - problem.func(problem.x, *params.T[..., None])
        return np.fmax(-0.5 * np.sum(np.square(residuals / problem.noise), axis=1), -np.inf)

    size = len(problem.sds)
    ball = 1e-3 * problem.sds * np.random.default_rng(0).standard_normal((N_WALKERS, size))
    start = emcee.State(problem.certified + ball, random_state=np.random.RandomState(0).get_state())
    sampler = emcee.EnsembleSampler(N_WALKERS, size, log_density, vectorize=True)
    began = time.process_time()
    sampler.run_mcmc(start, N_STEPS, skip_initial_state_check=True)
    seconds = time.process_time() - began
    # Its burn-in is free, and a short chain underestimates the autocorrelation time.
    slowest = sampler.get_autocorr_time(discard=N_STEPS // 3, tol=0).max()
    return N_WALKERS * N_STEPS / slowest / seconds


def speed(problem):
    """Our time includes the search from start 2, and the certificate."""
    fits = [fit(problem, problem.starts[1], random_state=seed) for seed in range(N_REPEATS)]
    ours = np.median([model.posterior_.ess / seconds for model, _, seconds in fits])
    seconds, peer = np.median([seconds for *_, seconds in fits]), emcee_rate(problem)
    return {"problem": problem.name, "seconds": seconds, "ours": ours, "emcee": peer}


def show(title, table):
    print(f"\n{title}\n{table.to_string(float_format='{:.2f}'.format)}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peers overflow
    found = problems()
    table = pd.DataFrame(map(intervals, found)).set_index("problem")
    show("95% intervals from each start; widths from start 2, over those of NIST's t", table)
    print(table.select_dtypes(bool).sum().to_string())

    large = [problem for problem in found if len(problem.y) >= LEAST_ROWS]
    table = pd.DataFrame(spoiled(problem, seed) for problem in large for seed in range(N_REPEATS))
    title = "With 10% of y moved by 10 to 30 sd: the median error, in certified sds"
    show(title, table.groupby("problem").median())
    show(f"Fits within 2 sd, of {len(table)}", (table.set_index("problem") <= 2).sum())

    table = pd.DataFrame(map(speed, found)).set_index("problem")
    table["ratio"] = table["ours"] / table["emcee"]
    show("Effective draws for a second of CPU", table)
    print(f"Median ratio {table['ratio'].median():.1f}; 10 or more on {sum(table['ratio'] >= 10)}")

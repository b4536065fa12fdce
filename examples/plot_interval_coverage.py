"""
Three intervals under heavy tails
=================================

How often does each interval of :func:`~skpacbayes.bounds.mean_interval` miss the mean of a Pareto
distribution that has a variance but no third moment? All three are given the true standard
deviation.

The sub-Gaussian interval is the narrowest, but its assumption is false here: at high confidence it
misses far more often than ``delta``. Chebyshev's interval keeps its promise by growing very wide.
The median of means keeps it too, and grows slowly.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

from skpacbayes.bounds import mean_interval

n, n_trials = 400, 10_000
deltas = np.array([1e-1, 1e-2, 1e-3, 1e-4])
rng = np.random.RandomState(0)
population = stats.pareto(3)
mean, sigma = population.mean(), population.std()
samples = population.rvs((n_trials, n), random_state=rng)


def intervals(method, delta):
    """Return the lower and the upper ends, each of shape (n_trials,)."""
    setting = {"sigma": sigma, "delta": delta, "method": method, "random_state": rng}
    if method == "median_of_means":
        return np.transpose([mean_interval(sample=sample, **setting) for sample in samples])
    # The other two have a fixed width and are centred on the sample mean.
    return np.add.outer(mean_interval(sample=np.zeros(n), **setting), samples.mean(axis=1))


figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for method, marker in {"subgaussian": "o", "chebyshev": "s", "median_of_means": "x"}.items():
    low, high = np.stack([intervals(method, delta) for delta in deltas], axis=1)
    misses = np.sum((mean < low) | (mean > high), axis=1)
    print(f"{method:>16}: {misses} misses in {n_trials} trials, at delta = {deltas}")
    left.plot(deltas, misses / n_trials, marker=marker, label=method)
    right.loglog(deltas, np.mean(high - low, axis=1) / 2, marker=marker, label=method)

left.plot(deltas, deltas, "k--", label=r"promised: at most $\delta$")
left.set_yscale("symlog", linthresh=1 / n_trials)
left.set(xscale="log", ylim=(-0.2 / n_trials, 0.2), ylabel="share of intervals that miss")
left.set(title=f"Misses in {n_trials:,} samples of {n} values")
right.set(title="Width", ylabel="half-width")
for axes in (left, right):
    axes.set(xlabel=r"$\delta$")
    axes.legend()
plt.show()

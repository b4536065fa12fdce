"""
The price of assuming only a variance
=====================================

A confidence interval around the mean of n values has half-width ``sigma / sqrt(n)`` times a factor
that depends on ``delta``. The factor is ``2 sqrt(log(1 / delta))`` if the values are sub-Gaussian,
and ``1 / sqrt(delta)`` if only their variance is known.

The left panel is Figure 1 of Guedj and Pujol (2021). The right panel shows the factors of the three
intervals of :func:`~skpacbayes.bounds.mean_interval` at higher confidence. The median of means
assumes no more than Chebyshev's interval does, and yet grows like the sub-Gaussian one. Its larger
constant pays off once ``delta`` is below about 0.006.
"""

import matplotlib.pyplot as plt
import numpy as np

from skpacbayes.bounds import mean_interval

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")

deltas = np.linspace(0.002, 0.5, 500)
left.plot(deltas, 2 * np.sqrt(-np.log(deltas)), label=r"sub-Gaussian: $2\sqrt{\log(1/\delta)}$")
left.plot(deltas, 1 / np.sqrt(deltas), label=r"finite variance: $1/\sqrt{\delta}$")
left.set(title="The two factors of the paper", ylim=(0, None))

# With sigma = sqrt(n), the upper end of an interval around 0 is the factor itself.
n = 10_000
deltas = np.geomspace(1e-6, 0.5, 100)
for method in ("subgaussian", "chebyshev", "median_of_means"):
    factors = [
        mean_interval(sample=np.zeros(n), sigma=np.sqrt(n), delta=delta, method=method)[1]
        for delta in deltas
    ]
    right.loglog(deltas, factors, label=method)
right.set(title="The three intervals of mean_interval")

for axes in (left, right):
    axes.set(xlabel=r"$\delta$", ylabel=r"half-width, in units of $\sigma/\sqrt{n}$")
    axes.legend()
plt.show()

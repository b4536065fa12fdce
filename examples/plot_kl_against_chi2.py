"""
KL against chi-squared complexity
=================================

A PAC-Bayes bound for a sub-Gaussian loss charges the posterior its KL divergence from the prior.
If only the variance of the loss is known, the classical bound charges the chi-squared divergence.
For a posterior N(a, I) and a prior N(0, I) these are ``|a|^2 / 2`` and ``exp(|a|^2) - 1``
(Guedj and Pujol 2021, Proposition 3).

With 10,000 rows, a posterior three standard deviations from the prior adds 0.05 to the risk under
the first bound, and 4 under the second.
"""

import matplotlib.pyplot as plt
import numpy as np

from skpacbayes.bounds import gaussian_chi2, gaussian_kl, subgaussian_bound, variance_bound

shifts = np.linspace(0.1, 4, 100)
kl = [gaussian_kl(mean=shift) for shift in shifts]
chi2 = [gaussian_chi2(mean=shift) for shift in shifts]

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.semilogy(shifts, kl, label="KL")
left.semilogy(shifts, chi2, label=r"$\chi^2$")
left.set(title="Complexity", ylabel="divergence from the prior")

setting = {"empirical": 0, "n": 10_000, "delta": 0.05, "sigma": 1}
right.semilogy(shifts, [subgaussian_bound(kl=x, **setting) for x in kl], label="subgaussian_bound")
right.semilogy(shifts, [variance_bound(chi2=x, **setting) for x in chi2], label="variance_bound")
right.set(title=r"n = 10,000, $\delta$ = 0.05, $\sigma$ = 1", ylabel="bound minus empirical risk")

for axes in (left, right):
    axes.set(xlabel=r"distance $\Vert a \Vert$ of the posterior from the prior")
    axes.legend()
plt.show()

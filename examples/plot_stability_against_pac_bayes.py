"""
Stability against PAC-Bayes, for one linear SVM
===============================================

Two bounds on one number: the true mean of ``min(hinge, 1)`` for a linear SVM without intercept,
which minimises the mean hinge loss plus ``lam / 2 * |w|^2``. Every input of the *population* has
norm at most 1, because the generator makes it so; scaling by the sample's largest norm would not
do.

**Stability** (Bousquet and Elisseeff 2002). Replacing one row changes the loss anywhere by at most
``2 / (lam n)``. That is a fact about the exact minimiser. The solver's duality gap limits how far
its answer is from that, and the bound pays for the distance.

**PAC-Bayes.** The prior is ``N(0, s^2 I)`` and the posterior ``N(w, s^2 I)``, so KL is
``|w|^2 / (2 s^2)``. That bounds the loss of a noisy copy of the SVM. To reach the SVM itself, the
copy is given a ramp that is shifted and raised just enough for its mean over the noise to be at
least ``min(hinge, 1)`` at every margin. The pair of ``s`` and shift is the best of a fixed grid,
which the bound pays for.

Each point holds with probability 0.95 on its own. Stability knows the algorithm and not the data,
so it needs a strong penalty. PAC-Bayes pays for the norm that the solution really has, and stays
informative under a weak one.
"""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import lsq_linear
from scipy.stats import norm
from sklearn.svm import LinearSVC

from skpacbayes.bounds import kl_bound, stability_bound, svm_stability

n, delta = 20_000, 0.05
rng = np.random.default_rng(0)


def sample(size):
    """Return two overlapping classes on the unit sphere."""
    y = rng.choice([-1, 1], size)
    X = rng.normal(size=(size, 5)) + np.outer(y, [2, 0, 0, 0, 0])
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def ramp(margins):
    return np.clip(1 - margins, 0, 1)


X, y = sample(n)
X_test, y_test = sample(200_000)
signed = y[:, None] * X

# %%
# The stability bound
# -------------------
# The objective is ``lam``-strongly convex, so a duality gap g puts the solver within
# ``sqrt(2 g / lam)`` of the minimiser. No loss differs by more than that, on the training rows or
# on new ones.


def distance_to_minimiser(w, lam):
    margins = signed @ w
    is_edge = np.abs(margins - 1) < 1e-4
    duals = (margins < 1).astype(float)  # any values in [0, 1] give a lower bound
    if is_edge.any():
        rest = lam * n * w - duals[~is_edge] @ signed[~is_edge]
        duals[is_edge] = lsq_linear(signed[is_edge].T, rest, (0, 1), method="bvls").x.clip(0, 1)
    primal = np.maximum(1 - margins, 0).mean() + lam / 2 * w @ w
    dual = duals.mean() - np.sum((duals @ signed / n) ** 2) / (2 * lam)
    return np.sqrt(2 * max(primal - dual, 0) / lam)


def by_stability(w, lam):
    beta = svm_stability(radius=1, lam=lam, n=n)
    value = stability_bound(empirical=ramp(signed @ w).mean(), beta=beta, n=n, delta=delta)
    return min(value + 2 * distance_to_minimiser(w, lam), 1)


# %%
# The PAC-Bayes bound
# -------------------
# On a unit input, a draw's margin is the SVM's margin m plus ``N(0, s^2)``. Let ``smooth(m)`` be
# the mean of ``ramp(margin - shift)`` over that noise: a loss in [0, 1], which the kl bound covers.
# Then ``ramp(m) <= smooth(m) / smooth(0)`` at every m. Below 0 this is because ``smooth`` falls.
# From ``shift + 1/2`` on, the noise only raises the shifted ramp. In between, ``smooth`` is concave
# and the inequality holds at both ends.

grid = list(product([0.02, 0.04, 0.08, 0.16, 0.32], [0.0, 1.0, 2.0]))


def smooth(margins, s, shift):
    def positive_part(mean):
        return mean * norm.cdf(mean / s) + s * norm.pdf(mean / s)

    return positive_part(1 + shift - margins) - positive_part(shift - margins)


def by_pac_bayes(w):
    values = [1.0]
    for s, steps in grid:
        empirical = smooth(signed @ w, s, steps * s).mean()
        value = kl_bound(empirical=empirical, kl=w @ w / (2 * s**2), n=n, delta=delta / len(grid))
        values.append(value / smooth(0, s, steps * s))
    return min(values)


# %%
# Both, against the penalty
# -------------------------

lams = np.geomspace(1e-4, 1, 13)
curves = {"stability bound": [], "PAC-Bayes bound": [], "loss on 200,000 new rows": []}
for lam in lams:
    svm = LinearSVC(
        C=1 / (lam * n), loss="hinge", fit_intercept=False, tol=1e-7, max_iter=10**6, random_state=0
    )
    w = svm.fit(X, y).coef_[0]
    results = by_stability(w, lam), by_pac_bayes(w), ramp(y_test * (X_test @ w)).mean()
    for curve, result in zip(curves.values(), results, strict=True):
        curve.append(result)

_, ax = plt.subplots(layout="constrained")
for (label, curve), style in zip(curves.items(), ("o-", "s-", "k:"), strict=True):
    ax.semilogx(lams, curve, style, label=label)
ax.set(xlabel="penalty λ", ylabel="min(hinge, 1) of the SVM", ylim=(0, 1.05))
ax.legend()
plt.show()

"""Each beta is at least the change of loss that replacing a row really causes."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.svm import LinearSVC

from skpacbayes.bounds import gibbs_stability, mean_stability, svm_stability


def test_the_mean_nearly_attains_its_beta():
    n, radius = 100, 3.0
    before = np.full(n, radius)
    after = np.append(before[1:], -radius)
    change = (before.mean() + radius) ** 2 - (after.mean() + radius) ** 2
    assert 0.98 < change / mean_stability(radius=radius, n=n) <= 1


def test_the_svm_attains_its_beta_so_half_of_it_is_too_small():
    n, lam, radius = 20, 5.0, 2.0
    X = np.full((n, 1), radius)
    y = np.resize([1, -1], n)

    def hinge(labels):
        svm = LinearSVC(C=1 / (lam * n), loss="hinge", fit_intercept=False, random_state=0)
        return max(0, 1 - svm.fit(X, labels).decision_function(X[:1])[0])

    change = hinge(np.append(-1, y[1:])) - hinge(y)
    assert change == pytest.approx(svm_stability(radius=radius, lam=lam, n=n))


@pytest.mark.parametrize("gamma", [0.1, 2, 10, 1e6])
def test_the_gibbs_posterior_moves_by_less_than_its_beta(gamma):
    n, loss_range = 50, 2.0
    # Two hypotheses tie on the other rows, and the replaced row swaps which one it favours.
    before, after = (softmax(-gamma * loss_range * row / n) for row in np.eye(2))
    change = loss_range * abs(before[0] - after[0])
    assert change <= gibbs_stability(gamma=gamma, n=n, loss_range=loss_range) <= loss_range

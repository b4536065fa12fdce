"""Bounds written apart from the package."""

import math
from functools import cache

import numpy as np
from scipy import stats
from scipy.optimize import brentq
from scipy.special import rel_entr


@cache
def log_xi(n):
    k = np.arange(n + 1)
    return math.log(stats.binom.pmf(k, n, k / n).sum())


def largest_mean(mean, budget):
    def excess(p):
        return rel_entr(mean, p) + rel_entr(1 - mean, 1 - p) - budget

    return brentq(excess, mean, 1 - 1e-12) if mean < 1 and excess(1 - 1e-12) > 0 else 1.0


def seeger(mean, kl, n, delta):
    return largest_mean(mean, (kl + log_xi(n) - math.log(delta)) / n)

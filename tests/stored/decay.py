"""The functions of the stored estimators, which their pickles find by these names."""

import numpy as np


def decay(x, height, rate):
    return height * np.exp(-(rate**2) * x)


def median_loss(losses):
    return np.median(losses, axis=1)

"""The function of the stored curve, which its pickle finds by this name."""

import numpy as np


def decay(x, height, rate):
    return height * np.exp(-(rate**2) * x)

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def line(rng):
    """300 rows of y = 1 + x · (2, -1, 0.5) + N(0, 0.5²)."""
    X = rng.normal(size=(300, 3))
    return X, 1 + X @ [2.0, -1.0, 0.5] + rng.normal(scale=0.5, size=300)


@pytest.fixture
def two_classes(line):
    X, y = line
    return X, (y > 1).astype(int)


@pytest.fixture
def three_classes(line):
    X, y = line
    return X, np.digitize(y, [0, 2])

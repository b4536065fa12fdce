"""The quick part of benchmarks/validity.py."""

import numpy as np
import pytest

from benchmarks.validity import SCENARIOS, capped_square, failure_table
from skpacbayes._certification import options
from skpacbayes._estimators import linear


@pytest.mark.parametrize("name", SCENARIOS)
def test_no_method_fails_more_often_than_delta(name):
    assert failure_table(name, 15)["p_value"].min() > 0.01


def test_an_anchor_that_sees_the_certified_rows_is_caught(monkeypatch):
    monkeypatch.setattr(linear, "split_rows", lambda n, *_: (np.arange(n), np.arange(n)))
    assert failure_table("noise, wide", 15).loc["betting", "p_value"] < 1e-4


def test_ignoring_the_bad_rows_is_caught(monkeypatch):
    monkeypatch.setattr(
        options.Options, "n_bad", property(lambda self: 0, lambda self, value: None)
    )
    assert failure_table("flattering bad rows", 15).loc["betting, n_bad", "p_value"] < 0.01


def test_the_true_capped_risk(rng):
    simulated = np.minimum(rng.normal(0.7, 1.5, 400_000) ** 2, 4).mean()
    assert capped_square(0.7, 1.5**2, 2.0) == pytest.approx(simulated, rel=0.005)

"""What every `Quantity` must do. A new one joins the list here."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from skpacbayes._certificates.issue import issue_certificate
from skpacbayes._core.options import BOUNDED_METHODS, Options
from skpacbayes._quantities.class_metrics import AUC, BalancedError, Brier, ClassError
from skpacbayes._quantities.error_quantile import ErrorQuantile
from tests.certification.twins import fit_case

# None is the model's default quantity.
QUANTITIES = [
    *(
        ("probabilities", each)
        for each in (None, ClassError(1, 1), BalancedError(), Brier(), AUC())
    ),
    *(("regressor", each) for each in (None, ErrorQuantile(0.8))),
]
pytestmark = pytest.mark.parametrize(
    ("name", "quantity"), QUANTITIES, ids=lambda part: getattr(part, "name", part)
)


@cache
def evidence_of(name):
    return fit_case(name, predict_with="draw").model._measurement()


def looseness(measurement, quantity, **options):
    """Return how far the bound is from the measured figure, toward the worst value."""
    claim = (quantity or measurement.quantity).claim(measurement, Options(**options))
    return (claim.value - claim.empirical) * (-1 if claim.worst == 0 else 1)


@pytest.mark.parametrize("method", BOUNDED_METHODS)
def test_it_spends_its_budget_and_no_more(name, quantity, method):
    measurement = evidence_of(name)
    shared = looseness(measurement, quantity, method=method, delta=0.25, n_candidates=2**20)
    assert shared == looseness(measurement, quantity, method=method, delta=2.0**-22)
    assert shared > looseness(measurement, quantity, method=method, delta=0.25) > 0


@pytest.mark.parametrize("options", [{}, {"target": "predict"}, {"subgroup": (0, "one")}], ids=str)
def test_a_nat_of_complexity_costs_a_nat_of_delta(name, quantity, options):
    def value(extra, delta):
        measurement = evidence_of(name).recharged(lambda part: np.full(len(part.weights), extra))
        return issue_certificate(measurement, Options(delta, "kl", **options), quantity).value

    assert value(35, 0.05) == pytest.approx(value(5, 0.05 * np.exp(-30)))
    assert value(35, 0.05) != pytest.approx(value(5, 0.05))


def test_an_infinite_complexity_is_vacuous(name, quantity):
    measurement = evidence_of(name)
    lost = replace(measurement, complexities=measurement.complexities + np.inf)
    record = issue_certificate(lost, Options(), quantity)
    assert record.vacuous
    assert not record.informative


def test_its_record_is_printed_and_stored(name, quantity):
    record = issue_certificate(evidence_of(name), Options(target="predict"), quantity)
    assert record.informative
    assert str(record).startswith("With 95% confidence, ")
    assert pickle.loads(pickle.dumps(record)) == record

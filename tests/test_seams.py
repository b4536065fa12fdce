"""One contract for each kind of model, family and quantity. A new one joins a list here."""

import numpy as np
import pytest

from skpacbayes import losses
from skpacbayes._core.rows import Rows
from skpacbayes._families.classes import Classes
from skpacbayes._families.real import Real
from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._models.finite.model import FiniteModel
from skpacbayes._models.linear.model import LinearModel
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._quantities.capped_loss import CappedLoss
from skpacbayes._quantities.error_rate import ErrorRate

FAMILIES = [(Real(), losses.Huber()), (Classes(2), losses.LogLoss()), (Classes(3), losses.Hinge())]
QUANTITIES = [
    (Real(), CappedLoss(losses.Quantile(0.8), 1.5, 1.0)),
    (Classes(2), ErrorRate()),
    (Classes(3), ErrorRate()),
]


def responses(family, rng, n=40):
    return rng.integers(family.n_classes, size=n) if family.n_classes else 9 + rng.normal(size=n)


def linear(family, rng):
    """Return a model, the same in other coordinates, draws, rows, and their scores by hand."""
    rows = Rows.of(rng.normal(5, 3, size=(40, 2)), responses(family, rng), None, family)
    one, other = (
        fit_scaling(rows.take(part), fit_intercept=True, center=True)
        for part in (slice(9), slice(9, None))
    )
    theta = rng.normal(size=(6, one.n_parameters))
    coef, intercept = one.in_user_units(theta, True)
    expected = np.einsum("ij,skj->iks", rows.X, coef) + intercept.T
    return LinearModel(one), LinearModel(other), theta, rows, expected


def finite(family, rng):
    X = np.column_stack([responses(family, rng) for _ in range(7)])
    rows, theta = Rows.of(X, responses(family, rng), None, family), np.array([5, 0, 3, 4])
    picked = X[:, theta]
    by_hand = {0: picked[:, None], 2: np.where(picked, 1, -1)[:, None]}
    expected = by_hand.get(family.n_classes)
    if expected is None:
        expected = np.eye(3)[picked].transpose(0, 2, 1)
    return FiniteModel(), FiniteModel(), theta, rows, expected


CASES = [(make, family) for make in (linear, finite) for family, _ in FAMILIES]


@pytest.mark.parametrize(("make", "family"), CASES)
def test_a_models_scores(make, family, rng):
    model, other, theta, rows, expected = make(family, rng)
    scorer = model.scorer(theta, rows)
    scorer.scores(slice(None))[:] = 0  # a quantity may overwrite them
    np.testing.assert_allclose(scorer.scores(slice(None)), expected)
    alone = model.scorer(theta[2:3], rows.take(np.array([7, 3]))).scores(slice(1, 2))
    np.testing.assert_allclose(alone, expected[3:4, :, 2:3])
    converted = other.scorer(model.convert(theta, other), rows)
    np.testing.assert_allclose(converted.scores(slice(None)), expected)


@pytest.mark.parametrize(("make", "family"), [case for case in CASES if case[0] is not finite])
def test_a_models_jacobian(make, family, rng):
    model, other, theta, _, _ = make(family, rng)
    steps = 1e-5 * np.eye(theta.shape[1])
    slopes = model.convert(theta[0] + steps, other) - model.convert(theta[0] - steps, other)
    assert model.log_jacobian(other) == pytest.approx(np.linalg.slogdet(slopes / 2e-5)[1], abs=1e-6)


@pytest.mark.parametrize(("family", "plugin"), FAMILIES)
def test_a_family(family, plugin, rng):
    y, loss = responses(family, rng), WorkingLoss(plugin)
    scores = rng.normal(size=(40, family.n_outputs))
    assert sorted(np.concatenate(family.strata(y))) == list(range(40))
    plain = loss(family.arguments(loss, scores.copy(), y))
    floored = family.floored_losses(loss, scores.copy(), y)
    assert floored.min() > 0
    assert np.all(floored >= plain)
    assert floored.max() == plain.max()
    assert family.scaling(y[:1], np.ones(1), center=True)[1] > 0


@pytest.mark.parametrize(("family", "quantity"), QUANTITIES)
def test_a_quantity_reads_one_row_and_one_draw(family, quantity, rng):
    y, scores = responses(family, rng), rng.normal(size=(40, family.n_outputs, 5))
    whole = quantity.losses(scores.copy(), y)
    assert whole.shape == (40, 5)
    assert 0 <= whole.min() < whole.max()
    np.testing.assert_array_equal(
        quantity.losses(scores[4:9, :, 2:3].copy(), y[4:9]), whole[4:9, 2:3]
    )

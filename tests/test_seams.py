"""One contract for each kind of model, family and quantity. A new one joins a list here.

The contract of a quantity's bound is in certification/test_quantity_contract.py.
"""

from dataclasses import replace

import numpy as np
import pytest

from skpacbayes import losses
from skpacbayes._core.rows import Rows
from skpacbayes._families.classes import Classes
from skpacbayes._families.family import Units, WorkingLoss
from skpacbayes._families.positive import Positive
from skpacbayes._families.real import Real
from skpacbayes._models.curve.function import Curve
from skpacbayes._models.curve.model import Chart, CurveModel, Mixture, Shear
from skpacbayes._models.curve.search import least_squares
from skpacbayes._models.finite import FiniteModel
from skpacbayes._models.linear.design import LinearModel
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._quantities.capped_deviance import CappedDeviance
from skpacbayes._quantities.capped_loss import CappedLoss
from skpacbayes._quantities.error_rate import ErrorRate
from tests.test_toy_family import Noisy, NoisyLoss

FAMILIES = [(Real(), losses.Huber()), (Classes(2), losses.LogLoss()), (Classes(3), losses.Hinge())]
DEVIANCES = [
    (Positive(loss), loss) for loss in (losses.Poisson(), losses.Tweedie(), losses.Gamma())
]
QUANTITIES = [
    *((family, CappedDeviance(loss, 1.5, 1.0)) for family, loss in DEVIANCES),
    (Real(), CappedLoss(losses.Quantile(0.8), 1.5, 1.0)),
    (Classes(2), ErrorRate()),
    (Classes(3), ErrorRate()),
]


def responses(family, rng, n=40):
    if isinstance(family, Positive):
        return rng.poisson(1.5, n) + 0.5 * (family.power >= 2)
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
    if isinstance(family, Positive):
        rows = replace(rows, side={"exposure": rng.lognormal(size=40)})
        expected += rows.offset[:, None, None]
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


def decay(x, height, rate, base):
    return base + height * np.exp(-rate * x[0]) * x[1]


def curve_model(rows, rng, n_components):
    """Its amplitudes, height and base, are sheared."""
    far = np.full(3, np.inf)
    curve = Curve(decay, ["height", "rate", "base"], np.ones(3), -far, far, broadcasts=True)
    squares = least_squares(curve, rows.X.T, rows.y, np.ones(len(rows)))
    assert squares.amplitudes.tolist() == [0, 2]
    factors = np.triu(rng.normal(0, 0.3, (n_components, 3, 3)), 1) + np.diag([1, 4, -1.5])
    masses, means = rng.dirichlet(np.full(n_components, 5)), rng.normal(1, 0.3, (n_components, 3))
    tails = ((1.0, 2.0), (0.7, 0.3)) if n_components > 1 else ()
    return CurveModel(curve, Chart(Shear(squares), Mixture(masses, means, factors, *tails)))


def curve(family, rng):
    rows = Rows.of(rng.uniform(0, 2, size=(40, 2)), responses(family, rng), None, family)
    model, theta = curve_model(rows, rng, 3), rng.normal(size=(6, 4))
    expected = np.array([decay(rows.X.T, *params) for params in model.params(theta)]).T[:, None]
    return model, model, theta, rows, expected


CASES = [(make, family) for make in (linear, finite) for family, _ in FAMILIES] + [(curve, Real())]
CASES.append((linear, DEVIANCES[0][0]))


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


@pytest.mark.parametrize(("make", "family"), [case for case in CASES if case[0] is linear])
def test_a_models_jacobian(make, family, rng):
    model, other, theta, _, _ = make(family, rng)
    steps = 1e-5 * np.eye(theta.shape[1])
    slopes = model.convert(theta[0] + steps, other) - model.convert(theta[0] - steps, other)
    assert model.log_jacobian(other) == pytest.approx(np.linalg.slogdet(slopes / 2e-5)[1], abs=1e-6)


def test_a_curves_jacobian(rng):
    """With one component the map is a bijection, and the last coordinate stays normal."""
    _, _, theta, rows, _ = curve(Real(), rng)
    model, steps = curve_model(rows, rng, 1), 1e-5 * np.eye(4)[:3]
    for point, gain in zip(theta, model.log_jacobians(theta), strict=True):
        slopes = (model.params(point + steps) - model.params(point - steps)) / 2e-5
        spare = -(point[-1] ** 2 + np.log(2 * np.pi)) / 2
        assert gain == pytest.approx(np.linalg.slogdet(slopes)[1] + spare, abs=1e-5)


def test_a_density_keeps_its_mass_in_a_curves_coordinates(rng):
    model, _, _, rows, _ = curve(Real(), rng)
    other, theta = curve_model(rows, rng, 1).chart, rng.normal(size=(20_000, 4))
    moved = other.log_density(model.params(theta)) + model.log_jacobians(theta)
    ratios = np.exp(moved + np.sum(theta**2 + np.log(2 * np.pi), axis=1) / 2)
    error = ratios.std() / np.sqrt(len(ratios))
    assert abs(ratios.mean() - 1) < 4 * error < 0.06


@pytest.mark.parametrize(("family", "plugin"), FAMILIES + DEVIANCES)
def test_a_family(family, plugin, rng):
    rows = family.absorb_weights(Rows.of(None, responses(family, rng), rng.random(40), family))
    family.check(rows)
    y, loss = family.targets(rows, Units()), family.bind(WorkingLoss(plugin), rows, Units())
    scores = rng.normal(size=(40, family.n_outputs))
    assert sorted(np.concatenate(family.strata(rows))) == list(range(40))
    plain = loss(family.arguments(loss, scores.copy(), y))
    floored = family.floored_losses(loss, scores.copy(), y)
    assert floored.min() > 0
    assert np.all(floored >= plain)
    assert floored.max() == plain.max()
    assert family.units(rows.take(slice(1)), center=True).scale > 0
    part = slice(5, 12)
    alone = loss.at(part)(family.arguments(loss, scores[part].copy(), y[part]))
    np.testing.assert_allclose(alone, plain[part])
    assert np.all(np.diff(family.mean(np.array([-1e9, -1, 0, 1, 1e9]))) > 0)


@pytest.mark.parametrize(("family", "plugin"), [(Real(), losses.SquaredError()), *DEVIANCES])
def test_a_regressions_working_responses_have_the_slope_of_its_loss(family, plugin, rng):
    rows = family.absorb_weights(Rows.of(None, responses(family, rng), rng.random(40), family))
    y, loss = family.targets(rows, Units(0.4)), family.bind(WorkingLoss(plugin), rows, Units(0.4))
    scores = rng.normal(size=(40, 1))
    low, high = (loss(family.arguments(loss, scores + step, y)) for step in (-1e-6, 1e-6))
    working, weights = family.linearised(rows, Units(0.4), scores)
    np.testing.assert_allclose(2 * weights * (scores - working), (high - low)[:, None] / 2e-6, 1e-5)


@pytest.mark.parametrize(("family", "quantity"), QUANTITIES)
def test_a_quantity_reads_one_row_and_one_draw(family, quantity, rng):
    rows = Rows.of(None, responses(family, rng), None, family)
    scores = rng.normal(size=(40, family.n_outputs, 5))
    whole = quantity.losses(scores.copy(), rows)
    assert whole.shape == (40, 5)
    assert 0 <= whole.min() < whole.max()
    np.testing.assert_array_equal(
        quantity.losses(scores[4:9, :, 2:3].copy(), rows.take(slice(4, 9))), whole[4:9, 2:3]
    )


@pytest.mark.parametrize(
    "family", [Real(), Classes(2), Classes(3), *(each for each, _ in DEVIANCES), Noisy(NoisyLoss())]
)
def test_a_familys_derivatives_are_those_of_its_loss(family, rng):
    rows = replace(Rows.of(None, responses(family, rng), None, family), side={"reach": np.ones(40)})
    units = family.units(rows, center=True)
    y, loss = family.targets(rows, units), family.bind(WorkingLoss(family.first_loss), rows, units)
    scores = 0.3 * rng.normal(size=(40, family.n_outputs + len(family.extra_names), 1))
    values, slopes, hessians = family.derivatives(loss, scores.copy(), y, None)
    np.testing.assert_allclose(
        values, loss(family.arguments(loss, scores.copy(), y))[:, 0], 0, 1e-3
    )
    for j, step in enumerate(1e-4 * np.eye(scores.shape[1])[..., None]):
        low, high = (family.derivatives(loss, scores + each, y, None) for each in (-step, step))
        np.testing.assert_allclose(slopes[:, j], (high[0] - low[0]) / 2e-4, 1e-3, 1e-3)
        # A deviance's curvature is floored where it nears 0.
        np.testing.assert_allclose(hessians[:, j], (high[1] - low[1]) / 2e-4, 1e-3, 0.1)

"""A curve's certificates, against its true risk."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import logsumexp

from skpacbayes import GibbsCurveRegressor
from skpacbayes._core.rows import Rows
from skpacbayes._fitting import fit as curve_fit
from skpacbayes._models.curve.function import Curve
from skpacbayes._models.curve.model import CurveModel
from skpacbayes.priors import GaussianPrior


def saturation(x, top, rate):
    return top * (1 - np.exp(-rate * x))


def sample(rng, n):
    x = rng.uniform(0, 2, n)
    return x, saturation(x, 4, 0.6) + 0.2 * rng.standard_t(3, n)


def curve(**options):
    return GibbsCurveRegressor(saturation, [1, 1], **{"n_draws": 128, "random_state": 0, **options})


@pytest.fixture
def anchors(monkeypatch):
    found, fix_terms = [], curve_fit.fix_terms

    def recorded(rows, **more):
        found.append((rows, fix_terms(rows, **more)))
        return found[-1][1]

    monkeypatch.setattr(curve_fit, "fix_terms", recorded)
    return found


def test_bounds_hold_and_are_not_idle(rng):
    x_new, y_new = sample(rng, 4000)
    for seed in range(6):
        one = seed % 2 == 1
        model = curve(predict_with="draw" if one else "average", clip=0.6, random_state=seed)
        model.fit(*sample(rng, 400))
        errors = np.abs(y_new - model.predict(x_new))
        draws = np.mean(np.minimum(np.abs(y_new - model.predict_draws(x_new)), 0.6) ** 2)
        assert draws < model.bound() < 1.8 * draws
        fresh = {} if one else {"X_unlabeled": sample(rng, 1000)[0]}
        assert np.mean(np.minimum(errors, 0.6) ** 2) < model.bound(target="predict", **fresh) < 0.3
        if one:
            np.testing.assert_allclose(model.predict(x_new), saturation(x_new, *model.params_))
            reach = model.bound(target="predict", metric="error_quantile", level=0.8)
            assert 0.8 < np.mean(errors <= reach) < 0.96


def test_the_average_needs_unlabelled_rows(rng):
    model = curve().fit(*sample(rng, 50))
    with pytest.raises(ValueError, match="predict_with='draw'"):
        model.certificate(target="predict")
    assert any("func, p0, bounds" in each for each in model.certificate().assumptions)


def test_the_anchor_is_normalised_and_the_kl_is_that_of_quadrature(anchors, rng):
    x, y = sample(rng, 200)
    model = curve(n_draws=4096).fit(x, y)
    # The valley is straight in these coordinates, whose Jacobian is top.
    slopes, rates = np.meshgrid(np.linspace(0.5, 5, 200), np.geomspace(0.01, 4, 200))
    grid = np.column_stack([(slopes / rates).ravel(), rates.ravel()])
    cell = np.log(4.5 / 199 * np.log(400) / 199)
    anchor, heights = anchors[0][1].anchor.of_params(grid), model.log_posterior(grid, x, y)
    assert 0.7 < np.exp(logsumexp(anchor) + cell) <= 1
    heights -= logsumexp(heights)
    kl = np.exp(heights) @ (heights - cell - anchor)
    assert model.certificate().kl == pytest.approx(kl, abs=0.06)


@pytest.mark.parametrize("risk", ["mean", "median_of_means"])
def test_the_terms_ignore_the_certified_rows(risk, anchors, rng):
    x, y = sample(rng, 80)
    curve(risk=risk).fit(x, y)
    is_certified = ~np.isin(x, anchors[0][0].X)
    curve(risk=risk).fit(x * (1 + 0.1 * is_certified), y + 0.1 * is_certified)
    (_, one), (_, other) = anchors
    probes = rng.uniform([3, 0.3], [6, 0.9], (50, 2))
    np.testing.assert_array_equal(one.anchor.of_params(probes), other.anchor.of_params(probes))
    assert (one.stake, one.quantity.clip) == (other.stake, other.quantity.clip)
    assert one.quantity.scale == other.quantity.scale


def test_with_no_anchor_rows_the_prior_is_charged(rng):
    x, y = sample(rng, 100)
    with pytest.raises(ValueError, match="needs a number for clip"):
        curve(anchor_fraction=0).fit(x, y).certificate()
    prior = GaussianPrior([4, 1], [2, 1])
    model = curve(anchor_fraction=0, clip=1, prior=prior).fit(x, y)
    risk = np.mean(np.square(y - model.predict_draws(x)))
    certificate = model.certificate()
    assert certificate.kl == pytest.approx(-model.gamma_ * risk - model.posterior_.log_evidence)
    assert certificate.n_certified == 100


def test_groups_subgroups_and_a_gamma_for_the_bound(rng):
    x, y = sample(rng, 240)
    model = curve(gamma="bound").fit(x, y, groups=np.arange(240) // 4, subgroups=x > 1)
    whole, part = model.certificate(), model.certificate(subgroup=True)
    assert (whole.unit, whole.n_certified) == ("groups", 45)
    assert whole.empirical < whole.value < part.value * 1.2
    assert part.n_certified <= 45


def test_the_certified_loss_never_comes_from_a_batch_that_was_not_promised(rng):
    def flattering(x, slope):
        """In a batch it is the true line, whatever the slope."""
        return np.broadcast_to(2 * x, (len(slope), len(x))) if np.ndim(slope) else slope * x

    x, slopes = rng.normal(size=9), np.array([[2.0], [1.0], [3.0], [4.0]])
    limits = np.array([-np.inf]), np.array([np.inf])
    curve = Curve(flattering, ["slope"], np.ones(1), *limits, broadcasts=True)
    # The first draw, which a batch is checked against, is right.
    assert np.ptp(curve.values(x, slopes), axis=0).max() == 0
    chart = SimpleNamespace(place=lambda theta: (slopes, np.zeros(4)))
    scorer = CurveModel(curve, chart).scorer(np.zeros((4, 2)), Rows.of(x[:, None], x))
    np.testing.assert_array_equal(scorer.scores(slice(None))[:, 0], x[:, None] * slopes.T)

"""A new kind of response, written here alone, with a side input and an extra parameter."""

import pickle

import numpy as np
import pytest

from skpacbayes import GibbsRegressor, MoMGibbsRegressor
from skpacbayes._families.family import Units, family_of
from skpacbayes._families.likelihood import Likelihood
from skpacbayes._families.real import Real
from skpacbayes.losses import _ResponseLoss


class NoisyLoss(_ResponseLoss):
    pass


@family_of.register(NoisyLoss)
class Noisy(Likelihood):
    """Logistic noise, whose scale is an unknown factor times each row's `reach`."""

    side_inputs, extra_names = ("reach",), ("log scale",)

    def units(self, rows, *, center):
        plain = Real().units(rows, center=center)
        return Units(plain.center, plain.scale, np.log([plain.scale]))

    def log_density(self, scores, rows):
        log_scales = scores[:, 1] + np.log(rows.side.get("reach", np.ones(len(rows))))[:, None]
        sizes = np.abs(rows.y[:, None] - scores[:, 0]) * np.exp(-log_scales)
        return -sizes - 2 * np.log1p(np.exp(-sizes)) - log_scales


def sample(rng, n_rows, n_columns=2):
    X, reach = rng.normal(size=(n_rows, n_columns)), rng.choice([1.0, 3.0], n_rows)
    return X, 50 + X[:, :2] @ [20.0, -10.0] + 2 * reach * rng.logistic(size=n_rows), reach


def fit(kind, X, y, reach, **settings):
    model = kind(loss=NoisyLoss(), n_draws=256, random_state=0, **settings)
    return model._fit_or_stay(X, y, None, groups=None, subgroups=None, reach=reach)


def scales(model):
    return np.exp(model.posterior_._theta[:, -1] + model.posterior_._scaling.extras)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [GibbsRegressor, MoMGibbsRegressor])
def test_it_fits_finds_its_bad_rows_and_certifies(kind, rng):
    X, y, reach = sample(rng, 600)
    is_bad = (np.arange(600) < 30) & (kind is MoMGibbsRegressor)
    model = fit(kind, X, y + 500 * is_bad, reach)
    np.testing.assert_allclose([*model.coef_, model.intercept_], [20, -10, 50], atol=0.7)
    # The information in a logistic row is 1/3 on its centre, and 1.43 on its log scale.
    expected = 2 / np.sqrt(np.sum(reach**-2.0) / 3)
    np.testing.assert_allclose(model.posterior_.coef.std(axis=0), expected, rtol=0.3)
    assert scales(model).mean() == pytest.approx(2, rel=0.1)
    assert np.log(scales(model)).std() == pytest.approx((1.43 * 600) ** -0.5, rel=0.3)
    assert model.suspect_[is_bad].all()
    assert model.suspect_[~is_bad].mean() < 0.02
    X, y, _ = sample(rng, 5000)
    y[:250] += 500 * is_bad.any()
    true = np.minimum(np.square(y - model.predict(X)), model.clip_**2).mean()
    assert true < model.certificate(target="predict").value < 4 * true
    assert pickle.loads(pickle.dumps(model)).certificate() == model.certificate()


@pytest.mark.parametrize(
    "settings",
    [{"features": "flexible"}, {"prior": "anchor", "gamma": "bound"}, {"gamma": "calibrated"}],
    ids=str,
)
def test_it_takes_every_setting(settings, rng):
    model = fit(GibbsRegressor, *sample(rng, 200), **settings)
    X, y, _ = sample(rng, 500)
    assert np.sqrt(np.mean(np.square(y - model.predict(X)))) < 11
    assert not model.certificate().vacuous


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_it_takes_more_columns_than_rows(rng):
    X, y, reach = sample(rng, 40, 50)
    assert np.argmax(fit(GibbsRegressor, X, y, reach).coef_) == 0


def test_another_familys_side_input_is_refused(line):
    with pytest.raises(ValueError, match="log link"):
        GibbsRegressor(loss=NoisyLoss()).fit(*line, exposure=2)

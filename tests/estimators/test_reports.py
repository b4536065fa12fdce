import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

from skpacbayes import GibbsClassifier, GibbsRegressor
from skpacbayes.risks import MedianOfMeans
from skpacbayes.samplers import Emcee, TemperedSMC

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(150, 2)), columns=["<b>age</b>", "dose"])
y = 3 * X["dose"].to_numpy() + rng.normal(size=150)
THREE = np.array(["low", "mid", "top"])[np.digitize(y, [-1.5, 1.5])]
FAST = {"n_draws": 128, "random_state": 0}


@pytest.fixture(scope="module")
def model():
    return GibbsRegressor(**FAST).fit(X, y)


@pytest.fixture(scope="module")
def az():
    return pytest.importorskip("arviz")


def test_table_agrees_with_the_estimator(model):
    table = model.summary(level=0.8).to_frame()
    assert list(table.index) == [*X.columns, "intercept"]
    assert_allclose(table["mean"], [*model.coef_, model.intercept_])
    assert_allclose(table["sd"].iloc[:2], np.ptp(model.coef_interval(), axis=1) / 3.29, rtol=0.15)
    assert_allclose(table[["lower", "upper"]].iloc[:2], model.coef_interval(0.8))


def test_printout_holds_table_diagnostics_and_certificate(model):
    text = str(model.summary(level=0.95, delta=0.01))
    for part in ("dose", "2.5%", "97.5%", "ESS", str(model.certificate(0.01))):
        assert part in text


def test_html_is_escaped(model):
    html = model.summary()._repr_html_()
    assert "<td>&lt;b&gt;age&lt;/b&gt;</td>" in html
    assert "<b>" not in html


def test_a_huge_intercept_keeps_its_interval_readable():
    text = str(GibbsRegressor(**FAST).fit(X, y + 1e12).summary())
    _, mean, _, lower, upper = next(x for x in text.splitlines() if "intercept" in x).split()
    assert float(lower) < float(mean) < float(upper)


def test_classes_label_the_rows():
    model = GibbsClassifier(**FAST).fit(X, THREE)
    means = model.summary().to_frame()["mean"]
    assert means["top", "dose"] == pytest.approx(model.coef_[2, 1])
    assert means["low", "intercept"] == pytest.approx(model.intercept_[0])
    assert "class True against False" in str(GibbsClassifier(**FAST).fit(X, y > 0).summary())


@pytest.mark.parametrize(
    ("features", "names"),
    [
        (None, ["x0"]),
        (PolynomialFeatures(include_bias=False), ["x0", "x0^2"]),
        (make_pipeline(FunctionTransformer(np.tanh)), ["feature0"]),
    ],
)
def test_names_follow_the_features(features, names):
    model = GibbsRegressor(features=features, fit_intercept=False, **FAST)
    assert list(model.fit(X[["dose"]].to_numpy(), y).summary().to_frame().index) == names


def test_summary_says_why_there_is_no_certificate():
    summary = GibbsRegressor(anchor_fraction=0, **FAST).fit(X, y).summary()
    assert summary.certificate is None
    assert "anchor_fraction=0" in str(summary)


def test_bad_calls(model):
    for name in ("level", "delta"):
        with pytest.raises(ValueError, match=name):
            model.summary(**{name: 90})
    for method in (GibbsRegressor().summary, GibbsRegressor().to_arviz):
        with pytest.raises(NotFittedError):
            method()


def test_arviz_reads_and_plots_the_draws(model, az):
    data = model.to_arviz()
    assert_array_equal(data.posterior["coef"].values[0], model.posterior_.coef)
    mean = az.summary(data, round_to="none").loc["coef[dose]", "mean"]
    assert mean == pytest.approx(model.coef_[1])
    az.plot_trace(data)
    assert sum(len(axes.lines) for axes in plt.gcf().axes) >= 3
    plt.close("all")


@pytest.mark.parametrize(("labels", "extra"), [(y > 0, ()), (THREE, ("class",))])
def test_arviz_gets_the_walkers_and_the_sealed_draws(az, labels, extra):
    model = GibbsClassifier(sampler=Emcee(n_walkers=24, n_steps=120), **FAST).fit(X, labels)
    data = model.to_arviz()
    walkers = data.posterior["coef"]
    assert walkers.dims == ("chain", "draw", *extra, "feature")
    assert walkers.shape[:2] == (24, 60)
    assert_array_equal(walkers.values.ravel(), model.posterior_.diagnostics["emcee_coef"].ravel())
    assert_array_equal(data["sealed"]["coef"].values.ravel(), model.posterior_.coef.ravel())
    assert np.isfinite(az.summary(data, round_to="none")["r_hat"]).all()


@pytest.mark.filterwarnings("ignore")
def test_several_runs_give_an_r_hat_that_tells_a_good_sampler_from_a_starved_one(line):
    import arviz

    X, y = line
    good = GibbsRegressor(sampler=TemperedSMC(n_runs=4), n_draws=256, random_state=0).fit(X, y)
    once = GibbsRegressor(n_draws=256, random_state=0).fit(X, y)
    np.testing.assert_array_equal(good.posterior_.coef, once.posterior_.coef)
    assert good.certificate() == once.certificate()
    draws = good.to_arviz().posterior["coef"]
    assert draws.shape == (4, 256, 3)
    np.testing.assert_array_equal(draws[0], good.posterior_.coef)
    assert arviz.rhat(good.to_arviz())["coef"].max() < 1.02

    rough = MedianOfMeans(n_blocks=101, n_partitions=1)
    starved = TemperedSMC(n_runs=4, effort=0.05, n_moves=1)
    poor = GibbsRegressor(risk=rough, sampler=starved, temperature=0.01, n_draws=64, random_state=0)
    assert arviz.rhat(poor.fit(X, y).to_arviz())["coef"].max() > 1.2

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpacbayes import (
    GibbsClassifier,
    GibbsCurveRegressor,
    GibbsRegressor,
    GibbsVotingRegressor,
    MoMGibbsRegressor,
    compare_posteriors,
)
from skpacbayes.plotting import (
    CellDisplay,
    CertificateDisplay,
    ContaminationDisplay,
    EffectDisplay,
    GammaDisplay,
    OutlierDisplay,
    PosteriorDisplay,
    SamplerDisplay,
)
from skpacbayes.samplers import Emcee

AWKWARD = r"_cost $\nonsense{$"
FAST = {"n_draws": 128, "random_state": 0}
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(200, 2)), columns=[AWKWARD, "dose"])
X = X.rename(index={7: AWKWARD})
y = 3 * X["dose"].to_numpy() + rng.normal(size=200)


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    return GibbsRegressor(**FAST).fit(X, y)


def shown(display, texts):
    """Render the figure, which fails on bad mathematics, and return what the texts read."""
    display.figure_.canvas.draw()
    return [text.get_text().replace(r"\$", "$") for text in texts]


def legend(display):
    return shown(display, display.ax_.get_legend().get_texts())


def test_posteriors_side_by_side(model):
    other = GibbsRegressor(prior_scale=0.01, **FAST).fit(X, y)
    display = PosteriorDisplay.from_estimators({AWKWARD: model, 2: other}, level=0.5, scales=[1, 2])
    assert legend(display) == [AWKWARD, "2"]
    assert shown(display, display.ax_.get_yticklabels()) == [AWKWARD, "dose"]
    assert_allclose(display.ax_.lines[2].get_xdata(), other.coef_ * [1, 2])
    ends = np.array(display.ax_.collections[0].get_segments())[..., 0]
    assert_allclose(ends, model.coef_interval(0.5) * [[1], [2]])


def test_posterior_of_several_classes():
    model = GibbsClassifier(**FAST).fit(X, np.digitize(y, [-1.5, 1.5]))
    display = PosteriorDisplay.from_estimator(model, features=["dose"])
    assert display.labels == ["0: dose", "1: dose", "2: dose"]
    assert_allclose(display.ax_.lines[1].get_xdata(), model.coef_[:, 1])


def test_certificates_share_the_axes_they_are_given(model):
    figure, ax = plt.subplots()
    CertificateDisplay.from_estimator(model, name=AWKWARD, ax=ax)
    display = CertificateDisplay.from_estimator(model, deltas=[0.1, 0.01], method="kl", ax=ax)
    assert (display.ax_, display.figure_, len(plt.get_fignums())) == (ax, figure, 1)
    assert_allclose(display.line_.get_ydata(), [model.bound(d, method="kl") for d in (0.01, 0.1)])
    assert legend(display)[::2] == [AWKWARD, "kl bound"]
    assert "of the draws,\ncapped" in ax.get_ylabel()
    assert display.plot().ax_ is not ax


def test_an_uncertified_pipeline_is_not_drawn():
    pipeline = make_pipeline(PCA(), GibbsRegressor(**FAST)).fit(X, y)
    with pytest.raises(ValueError, match="PCA"):
        CertificateDisplay.from_estimator(pipeline)


def test_gamma_refits_and_pays_for_the_grid():
    template = GibbsRegressor(temperature=5, **FAST)
    display = GammaDisplay.from_estimator(template, X, y, gammas=[100, 10], delta=0.1)
    twins = [GibbsRegressor(gamma=gamma, **FAST).fit(X, y) for gamma in (10, 100)]
    assert_allclose(display.line_.get_xydata(), [(t.gamma_, t.bound(0.1)) for t in twins])
    assert_allclose(display.ax_.lines[1].get_ydata(), [twin.bound(0.05) for twin in twins])
    assert not hasattr(template, "gamma_")


def test_default_gammas_share_one_split():
    display = GammaDisplay.from_estimator(GibbsVotingRegressor([Ridge(), DummyRegressor()]), X, y)
    assert len({certificate.clip for certificate in display.certificates}) == 1
    assert display.gammas[-1] / display.gammas[0] == pytest.approx(1000)


def test_error_against_contamination():
    options = {"cv": 2, "verbose": 0, "random_state": 0}
    result = compare_posteriors(
        {AWKWARD: Ridge()}, X, y, corruption=["response", "leverage"], **options
    )
    display = ContaminationDisplay.from_comparison(result, corruption="leverage")
    table = result.to_frame().query("corruption != 'response'").groupby("fraction")["score"].mean()
    assert_allclose(display.lines_[0].get_xydata(), table.reset_index())
    assert_array_equal(table.index, [0, 0.1, 0.2])
    assert legend(display) == [AWKWARD]
    with pytest.raises(ValueError, match="leverage"):
        ContaminationDisplay.from_comparison(result)
    with pytest.raises(ValueError, match="Nothing was corrupted"):
        ContaminationDisplay.from_comparison(compare_posteriors({"a": Ridge()}, X, y, **options))


def test_outliers_are_marked_and_named():
    dirty = y + 50 * (np.arange(200) == 7) + 20 * (np.arange(200) == 9)
    model = MoMGibbsRegressor(**FAST).fit(X, dirty)
    display = OutlierDisplay.from_estimator(model, X, dirty, n_labels=1)
    assert_array_equal(display.ax_.lines[1].get_xdata(), [7, 9])
    assert shown(display, display.ax_.texts) == [AWKWARD]


def test_sampler_diagnostics():
    model = GibbsRegressor(sampler=Emcee(n_steps=100), **FAST).fit(X, y)
    ax = SamplerDisplay.from_estimator(model).ax_
    for line, name in zip(ax.lines, ("beta", "weight_ess", "acceptance"), strict=True):
        assert_array_equal(line.get_ydata(), model.posterior_.diagnostics[name])
    assert "emcee" in ax.get_title()


def test_bad_input_is_named_and_opens_no_figure(model):
    narrow = GibbsRegressor(**FAST).fit(X[["dose"]], y)
    calls = {
        "linear estimators": lambda: SamplerDisplay.from_estimator(Ridge()),
        "same columns": lambda: PosteriorDisplay.from_estimators({"a": model, "b": narrow}),
        "non-empty dict": lambda: PosteriorDisplay.from_estimators([model]),
        "features": lambda: PosteriorDisplay.from_estimator(model, features=["age"]),
        "scales": lambda: PosteriorDisplay.from_estimator(model, scales=[1]),
        "level": lambda: PosteriorDisplay.from_estimator(model, level=90),
        "deltas": lambda: CertificateDisplay.from_estimator(model, deltas=[1.5]),
        "gammas": lambda: GammaDisplay.from_estimator(model, X, y, gammas=[]),
        "occam": lambda: GammaDisplay.from_estimator(GibbsVotingRegressor(rule="occam"), X, y),
        "n_labels": lambda: OutlierDisplay.from_estimator(model, X, y, n_labels=-1),
        "ax must": lambda: SamplerDisplay.from_estimator(model, ax=[1, 2]),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(NotFittedError):
        SamplerDisplay.from_estimator(GibbsRegressor())
    assert not plt.get_fignums()


def test_contamination_from_an_estimator_is_that_of_its_comparison():
    options = {"cv": 2, "verbose": 0, "random_state": 0}
    display = ContaminationDisplay.from_estimator(Ridge(), X, y, **options)
    result = compare_posteriors({"Ridge": Ridge()}, X, y, corruption="response", **options)
    expected = ContaminationDisplay.from_comparison(result).curves["Ridge"]
    assert_allclose(display.curves["Ridge"], expected)
    labels = ContaminationDisplay.from_estimator(GibbsClassifier(**FAST), X, y > 0, **options)
    assert labels.corruption == "flip"


def test_plotting_and_matplotlib_load_on_first_use():
    code = "import skpacbayes as s, sys; assert 'matplotlib' not in sys.modules; s.plotting.__all__"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_display_opens_a_search_around_a_pipeline():
    inner = TransformedTargetRegressor(GibbsRegressor(**FAST), func=np.log, inverse_func=np.exp)
    grid = {"standardscaler__with_std": [True, False]}
    search = GridSearchCV(make_pipeline(StandardScaler(), inner), grid, cv=2).fit(X, np.exp(y))
    scaler, final = search.best_estimator_[0], search.best_estimator_[1].regressor_
    posterior = PosteriorDisplay.from_estimator(search)
    assert (posterior.labels, list(posterior.estimates)) == ([AWKWARD, "dose"], ["GibbsRegressor"])
    assert "log(y)" in posterior.xlabel
    scores = OutlierDisplay.from_estimator(search, X, np.exp(y)).scores
    assert_allclose(scores, final.outlier_scores(scaler.transform(X), y))
    assert SamplerDisplay.from_estimator(search).ess == final.posterior_.ess
    assert "on the scale of log(y)" in CertificateDisplay.from_estimator(search).ax_.get_ylabel()


def test_gamma_through_a_search_with_groups():
    groups, options = np.arange(200) // 2, {"metric": "error_quantile", "level": 0.5}
    search = GridSearchCV(make_pipeline(GibbsRegressor(**FAST)), {}, cv=GroupKFold(2))
    display = GammaDisplay.from_estimator(search, X, y, gammas=[50], groups=groups, **options)
    twin = GibbsRegressor(gamma=50, **FAST).fit(X, y, groups=groups)
    assert display.certificates == [twin.certificate(**options)]
    assert display.ax_.get_ylabel() == "50% error quantile of the draws in a new group"
    search.set_params(param_grid={"gibbsregressor__gamma": [1]}, cv=2)
    with pytest.raises(ValueError, match="search sets gamma"):
        GammaDisplay.from_estimator(search, X, y, gammas=[50])


def test_a_bound_on_auc_is_called_a_lower_one():
    display = CertificateDisplay.from_estimator(GibbsClassifier(**FAST).fit(X, y > 0), metric="auc")
    assert (legend(display)[0], display.ax_.get_ylabel()) == ("kl lower bound", "AUC of the draws")


def test_an_infinite_bound_is_marked(model):
    display = CertificateDisplay.from_estimator(
        model, deltas=[1e-6, 0.5], metric="error_quantile", level=0.999
    )
    assert "no finite bound" in legend(display)
    assert display.ax_.get_xlim()[0] < 1e-6


@pytest.mark.filterwarnings("error")
def test_displays_of_a_curve():
    dose = X["dose"]
    model = GibbsCurveRegressor(lambda x, base, slope: base + slope * x, [0, 1], **FAST)
    posterior = PosteriorDisplay.from_estimator(model.fit(dose, y))
    assert posterior.labels == ["base", "slope"]
    assert_allclose(posterior.estimates["GibbsCurveRegressor"][:, 1:], model.param_interval())
    effect = EffectDisplay.from_estimator(model, dose, "dose", n_points=5)
    assert_allclose(effect.curves["prediction"][:, 0], model.predict(effect.values))
    assert_allclose(
        OutlierDisplay.from_estimator(model, dose, y).scores, model.outlier_scores(dose, y)
    )
    assert SamplerDisplay.from_estimator(model).n_draws == FAST["n_draws"]


def test_the_legend_of_doubted_cells_explains_a_hollow_marker(line):
    X, y = line[0].copy(), line[1]
    model, X[3, 0] = GibbsRegressor(n_draws=64, random_state=0).fit(X, y), 1e6
    legend = CellDisplay.from_estimator(model, X).ax_.get_legend()
    assert legend.get_texts()[-1].get_text() == "hollow: not repaired"

"""The anchor is blind to the certified rows, normalised, and indifferent to units.

Each check is a function, and is also run against the fault that it is there to catch.
"""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.decomposition import PCA

from skpacbayes import GibbsClassifier, GibbsRegressor, MoMGibbsClassifier, MoMGibbsRegressor
from skpacbayes._core.anchor import Anchor, UnseenColumns
from skpacbayes._core.rows import split_rows
from skpacbayes._estimators import certified
from skpacbayes._fitting import fit
from skpacbayes._models.linear.design import LinearModel
from skpacbayes._models.linear.scaling import Scaling


@pytest.fixture
def anchors(monkeypatch):
    """Make the first 75 rows the anchor's, and collect the terms that are fixed on them."""
    learned, learn = [], fit.fix_terms
    monkeypatch.setattr(certified, "split_rows", lambda n, *_: (np.arange(75), np.arange(75, n)))
    monkeypatch.setattr(
        fit, "fix_terms", lambda *a, **k: learned.append(learn(*a, **k)) or learned[-1]
    )
    return learned


def is_blind(model, X, y, anchors):
    rng = np.random.default_rng(1)
    other_X, other_y, weights = X.copy(), y.copy(), np.ones(len(y))
    other_X[75:] = 9 * rng.standard_t(2, X[75:].shape) + 4
    other_y[75:] = rng.permutation(y[75:]) * (7 if y.dtype == float else rng.integers(2, size=225))
    other_weights = np.append(weights[:75], rng.uniform(0, 5, 225))
    model.set_params(random_state=0, n_draws=16)
    model.fit(X, y, weights).fit(other_X, other_y, other_weights)
    first, second = (terms.anchor for terms in anchors)
    probes, scaling = first.gaussian.color(rng.normal(size=(5, len(first.centers[0])))), first.model
    same_density = np.array_equal(
        first.log_density(probes, scaling), second.log_density(probes, scaling)
    )
    scales = [(a.stake, a.quantity.clip, getattr(a.quantity, "scale", None)) for a in anchors]
    return same_density and scales[0] == scales[1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (GibbsRegressor(), "line"),
        (GibbsRegressor(loss="huber", prior="laplace", standardize=False), "line"),
        (GibbsRegressor(gamma="calibrated", features=PCA(2)), "line"),
        (MoMGibbsRegressor(prior="anchor", gamma="bound"), "line"),
        (GibbsClassifier(loss="zero_one", prior="anchor"), "two_classes"),
        (MoMGibbsClassifier(class_weight="balanced"), "three_classes"),
    ],
    ids=str,
)
def test_nothing_in_the_certified_rows_reaches_the_anchor(model, data, anchors, request):
    assert is_blind(model, *request.getfixturevalue(data), anchors)


def test_an_anchor_that_sees_one_certified_row_is_caught(line, anchors, monkeypatch):
    monkeypatch.setattr(certified, "split_rows", lambda n, *_: (np.arange(76), np.arange(75, n)))
    assert not is_blind(GibbsRegressor(), *line, anchors)


def identity_z_score(line, anchors):
    """Compare the mean of Σ u h(θ) with π*[h], for the indicator h of a box, in user units."""
    X, y = 40 * line[0][:, :1] + 7, 300 * line[1]
    X[75:] *= 1.5  # so that the anchor's coordinates are not the posterior's
    fits = [GibbsRegressor(n_draws=64, random_state=seed).fit(X, y) for seed in range(60)]
    draws = np.array([np.column_stack([f.posterior_.coef, f.posterior_.intercept]) for f in fits])
    low, high = np.quantile(draws, [0.1, 0.9], axis=(0, 1))
    inside = np.all((low < draws) & (draws < high), axis=2)
    sums = np.mean(inside * np.exp([-fit._measurement().complexities for fit in fits]), axis=1)

    anchor = anchors[0].anchor
    to_raw = anchor.model.scaling.convert(
        np.vstack([np.zeros(2), np.eye(2)]), anchor.model.scaling.raw()
    )
    root = anchor.gaussian.root @ (to_raw[1:] - to_raw[0])
    points = low + (high - low) * stats.qmc.Sobol(2, seed=0).random(4096)
    centers = anchor.model.scaling.convert(anchor.centers, anchor.model.scaling.raw())
    densities = [stats.multivariate_t(c, root.T @ root, df=5).pdf(points) for c in centers]
    return abs(sums.mean() - np.mean(densities) * np.prod(high - low)) / stats.sem(sums)


def test_the_weights_u_integrate_the_anchor(line, anchors):
    assert identity_z_score(line, anchors) < 3.5


def test_a_dropped_jacobian_is_caught(line, anchors, monkeypatch):
    monkeypatch.setattr(Scaling, "log_jacobian", lambda self, other: 0.0)
    assert identity_z_score(line, anchors) > 6


def test_an_unnormalised_density_is_caught(line, anchors, monkeypatch):
    density = Anchor.log_density
    monkeypatch.setattr(Anchor, "log_density", lambda *args: density(*args) + 0.3)
    assert identity_z_score(line, anchors) > 6


@pytest.mark.parametrize("prior", ["gaussian", "anchor"])
def test_density_with_an_unseen_column_integrates_to_one(prior, line, anchors):
    X, y = line[0][:, :1] * (np.arange(300) >= 75)[:, None], line[1]
    model = GibbsRegressor(prior=prior, random_state=0).fit(X, y)
    anchor, scaling = anchors[0].anchor, model.posterior_._scaling
    assert anchor.unseen.tolist() == [[0]]
    logs, intercepts = np.arange(-45, 35, 0.2), np.arange(-12, 12, 0.04)
    total = 0.0
    for sign in (1, -1):
        slope, intercept = (a.ravel() for a in np.meshgrid(sign * np.exp(logs), intercepts))
        theta = anchor.model.scaling.convert(np.column_stack([slope, intercept]), scaling)
        density = anchor.log_density(
            theta, LinearModel(scaling)
        ) + anchor.model.scaling.log_jacobian(scaling)
        total += np.sum(np.exp(density) * np.abs(slope)) * 0.2 * 0.04
    assert total == pytest.approx(1, abs=0.01)


def test_a_further_unseen_column_leaves_the_density_of_the_others_alone():
    other = np.exp(np.arange(-60, 40, 0.05))
    for own in (1e-3, 0.7, 50.0):
        coef = np.column_stack([np.full(len(other), own), other])[:, None]
        joint = UnseenColumns(np.arange(2), coef, shared_mass=0.5).log_density(np.array([3.0, 5.0]))
        alone = UnseenColumns(np.arange(1), coef[:1, :, :1], shared_mass=0.5).log_density(3.0)
        assert special.logsumexp(joint + np.log(2 * other * 0.05)) == pytest.approx(alone[0])


@pytest.mark.parametrize("may_share", [False, True])
def test_unseen_density_of_several_outputs_integrates_to_one(may_share):
    radius = np.exp(np.arange(-45, 40, 0.05))
    coef = np.zeros((len(radius), 3, 1))
    coef[:, 1, 0] = radius
    density = UnseenColumns(np.array([0]), coef, may_share).log_density(np.array([5.0]))
    log_mass = special.logsumexp(density + np.log(4 * np.pi * radius**3 * 0.05))
    assert log_mass == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (GibbsRegressor(), "line"),
        (GibbsRegressor(loss="huber", prior="anchor"), "line"),
        (MoMGibbsRegressor(), "line"),
        (GibbsClassifier(), "two_classes"),
        (MoMGibbsClassifier(), "three_classes"),
    ],
    ids=str,
)
def test_kl_does_not_depend_on_units(model, data, request):
    X, y = request.getfixturevalue(data)
    X = np.column_stack([X, X[:, 0] > 1, np.exp(X[:, 1])])
    model.set_params(random_state=0)
    before = model.fit(X, y).certificate()
    moved_y = 1e-5 * (y + 300) if data == "line" else y
    after = model.fit(X * [1e-9, 3, 1e9, 70, 0.1] + [0, 1e3, 0, -5, 2], moved_y).certificate()
    assert after.kl == pytest.approx(before.kl, abs=1e-4)


def test_the_split_is_a_uniform_partition(rng):
    splits = [split_rows(20, 0.25, rng) for _ in range(2000)]
    assert all(sorted([*anchor, *rest]) == list(range(20)) for anchor, rest in splits)
    assert stats.chisquare(np.bincount(np.ravel([anchor for anchor, _ in splits]))).pvalue > 0.01

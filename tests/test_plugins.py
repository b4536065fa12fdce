"""One contract for each kind of plug-in, and each formula against an independent twin."""

import numpy as np
import pytest
from scipy import integrate, optimize, sparse, special, stats
from sklearn.metrics import mean_pinball_loss

from skpacbayes import GibbsClassifier, GibbsRegressor, losses, priors, risks
from skpacbayes._blocks import make_blocks, shuffled_order
from skpacbayes._traits import traits

RISKS = [
    risks.EmpiricalMean(),
    risks.MedianOfMeans(n_blocks=11),
    risks.TrimmedMean(trim=0.1),
    risks.Catoni(scale=2.0),
    risks.SoftTruncation(scale=20.0),
]
POINTS = np.linspace(-40, 40, 161)


@pytest.mark.parametrize(
    ("loss", "twin"),
    [
        (losses.SquaredError(), lambda r: r**2),
        (losses.AbsoluteError(), abs),
        (losses.Huber(), lambda r: 2 * special.huber(1.35, r)),
        (losses.Quantile(0.9), lambda r: mean_pinball_loss([r], [0], alpha=0.9)),
        (losses.LogLoss(), lambda m: -special.log_expit(m)),
        (losses.Hinge(), lambda m: max(0, 1 - m)),
        (losses.ZeroOne(), lambda m: float(m <= 0)),
    ],
)
def test_loss_matches_its_definition_and_keeps_its_input(loss, twin):
    points = POINTS.copy()
    np.testing.assert_allclose(loss(points), [twin(t) for t in POINTS], rtol=1e-12)
    np.testing.assert_array_equal(points, POINTS)
    assert loss(points.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize(
    ("kind", "degree"),
    [(kind, d) for kind in losses._REGRESSION_LOSSES.values() if (d := traits(kind()).degree)],
)
def test_built_in_losses_have_the_properties_that_certificates_use(kind, degree, rng):
    loss = kind(0.2) if kind is losses.Quantile else kind()
    a, b = 3 * rng.normal(size=(2, 2000))
    np.testing.assert_allclose(loss(7 * a, 7.0), 7**degree * loss(a))
    assert np.all(loss((a + b) / 2) <= (loss(a) + loss(b)) / 2 + 1e-12)
    roots = [loss(t) ** (1 / degree) for t in (a + b, a, b)]
    assert np.all(roots[0] <= roots[1] + roots[2] + 1e-12)


@pytest.mark.parametrize(
    ("prior", "twin"),
    [
        (priors.GaussianPrior(1.0, [2.0, 3.0]), stats.norm(1, [2, 3])),
        (priors.LaplacePrior(1.0, [2.0, 3.0]), stats.laplace(1, [2, 3])),
        (priors.StudentTPrior(1.0, [2.0, 3.0], df=4), stats.t(4, 1, [2, 3])),
    ],
)
def test_prior_density(prior, twin, rng):
    points = 5 * rng.normal(size=(20, 2))
    np.testing.assert_allclose(prior.log_density(points), twin.logpdf(points).sum(axis=1))
    mass = integrate.quad(lambda z: np.exp(prior.standard_log_density(z)), -np.inf, np.inf)[0]
    assert mass == pytest.approx(1)


@pytest.mark.parametrize("risk", RISKS)
def test_risk_contract(risk, rng):
    values = rng.exponential(size=(6, 100))
    original, estimates = values.copy(), risk(values)
    np.testing.assert_array_equal(values, original)
    np.testing.assert_allclose([risk(row[None])[0] for row in values], estimates, rtol=1e-10)
    np.testing.assert_allclose(risk(values, np.full(100, 3.0)), estimates, rtol=1e-10)
    assert np.all(risk(values + rng.exponential(size=values.shape)) > estimates)
    np.testing.assert_allclose(risk(np.ones((1, 100))), 1, rtol=1e-3)
    weights = np.append(np.ones(100), 0.0)
    np.testing.assert_allclose(risk(np.column_stack([values, np.full(6, 1e9)]), weights), estimates)


@pytest.mark.parametrize("risk", RISKS[1:])
def test_robust_risks_resist_a_few_huge_losses(risk, rng):
    values = rng.exponential(size=(1, 1000))
    values[0, :4] = 1e12
    assert risk(values)[0] < 1.7
    assert type(risk)()(values)[0] < 1.7


def test_risk_formulas(rng):
    values, counts = rng.pareto(2, size=50), rng.integers(1, 4, size=50)
    assert risks.TrimmedMean(0.2)([values])[0] == pytest.approx(np.sort(values)[:40].mean())
    assert risks.MedianOfMeans(1)([values])[0] == pytest.approx(values.mean())
    assert risks.MedianOfMeans(50)([values])[0] == pytest.approx(np.median(values))

    def balance(mu):
        x = (np.repeat(values, counts) - mu) / 0.7
        return np.sum(np.sign(x) * np.log(1 + abs(x) + x**2 / 2))

    root = optimize.brentq(balance, 0, values.max())
    assert risks.Catoni(0.7)([values], counts)[0] == pytest.approx(root)
    x = values / 0.7
    soft = 0.7 * np.where(x < np.sqrt(2), x - x**3 / 6, 2 * np.sqrt(2) / 3)
    assert risks.SoftTruncation(0.7)([values])[0] == pytest.approx(soft.mean())
    assert risks.TrimmedMean(0.5)([[1, 2, 3, 9]], [1, 2, 4, 1])[0] == pytest.approx(8 / 4)


def block_matrices(weights, n_blocks, n_partitions):
    """Return each partition as a sparse (n_blocks, n_rows) matrix."""
    made = make_blocks(weights, n_blocks, n_partitions)
    cells = [stretch.cells for stretch in made.stretches]
    if made.mixes:
        mixes = [(mix @ sparse.block_diag(cells)).tocsr() for mix in made.mixes]
        return [m[p::k] for m in mixes for k in [m.shape[0] // n_blocks] for p in range(k)]
    sizes = [each.shape[0] // n_partitions for each in cells]
    return [
        sparse.block_diag(
            [c[p * k : (p + 1) * k] for c, k in zip(cells, sizes, strict=True)], "csr"
        )
        for p in range(n_partitions)
    ]


@pytest.mark.parametrize(
    ("n", "n_blocks", "n_partitions"),
    [(10, 3, 3), (101, 101, 3), (10_000, 2000, 3), (333, 7, 5), (10_001, 101, 90), (20_000, 1, 2)],
)
def test_median_of_means_is_that_of_true_partitions(n, n_blocks, n_partitions, rng):
    weights, values, order = rng.uniform(0.1, 2, n), rng.pareto(1, (3, n)), shuffled_order(n)
    medians = []
    for blocks in block_matrices(weights[order], n_blocks, n_partitions):
        assert sorted(blocks.indices) == list(range(n))
        assert np.ptp(np.diff(blocks.indptr)) <= (1 if n < 16 * n_blocks else 4)
        members = np.split(order[blocks.indices], blocks.indptr[1:-1])
        means = [np.average(values[:, rows], axis=1, weights=weights[rows]) for rows in members]
        medians.append(np.median(means, axis=0))
    risk = risks.MedianOfMeans(n_blocks, n_partitions=n_partitions)
    np.testing.assert_allclose(risk(values, weights), np.mean(medians, axis=0))
    assert n_blocks in (1, n) or np.ptp(medians, axis=0).all()


@pytest.mark.parametrize(
    ("n", "n_blocks", "expected"),
    [(2500, 51, 100), (2500, 511, 16), (10**6, 1001, 131), (10**5, 40_001, 8), (99, 99, 1)],
)
def test_automatic_partitions_are_many_where_blocks_are_few(n, n_blocks, expected):
    risk = risks.MedianOfMeans(n_blocks, n_partitions="auto")
    assert risk.tune(np.ones(n), np.zeros(n, dtype=bool)).n_partitions == expected


@pytest.mark.parametrize("n_bad", [0, 1, 10, 100, 300])
def test_tuned_risks_withstand_the_outliers_found(n_bad):
    outliers = np.arange(1000) < n_bad
    for risk in (risks.MedianOfMeans(), risks.TrimmedMean()):
        assert risk.tune(np.ones(1000), outliers).tolerance(1000) >= n_bad
    assert risks.MedianOfMeans().tune(np.ones(1000), outliers).n_blocks % 2 == 1


class Cauchy(losses.RegressionLoss):
    def __call__(self, residuals, scale=1.0):
        return np.log1p(np.square(residuals / scale))


class SquaredHinge(losses.ClassificationLoss):
    def __call__(self, margins):
        return np.maximum(1 - margins, 0) ** 2


class Logistic(priors.Prior):
    def standard_log_density(self, z):
        return stats.logistic.logpdf(z)


class Winsorised(risks.Risk):
    def __call__(self, losses, weights=None):
        return np.minimum(losses, np.quantile(losses, 0.8, axis=1, keepdims=True)).mean(axis=1)


@pytest.mark.parametrize(
    "plugin",
    [{"loss": Cauchy()}, {"risk": Winsorised()}, {"risk": lambda L: np.median(L, axis=1)}],
)
def test_one_short_class_makes_a_robust_regressor(plugin, line):
    X, y = line
    y[:20] += 50
    model = GibbsRegressor(prior=Logistic(), random_state=0, **plugin).fit(X, y)
    np.testing.assert_allclose(model.coef_, [2, -1, 0.5], atol=0.2)
    assert not model.certificate().vacuous


@pytest.mark.parametrize("data", ["two_classes", "three_classes"])
def test_one_short_class_makes_a_classifier(data, request):
    X, y = request.getfixturevalue(data)
    assert GibbsClassifier(loss=SquaredHinge(), random_state=0).fit(X, y).score(X, y) > 0.85


def test_faulty_plugins_are_named(line):
    class Unnormalised(priors.Prior):
        def standard_log_density(self, z):
            return -0.5 * z**2

    class Negative(losses.RegressionLoss):
        def __call__(self, residuals, scale=1.0):
            return residuals**2 - scale**2 / 2

    class Relative(losses.RegressionLoss):
        def __call__(self, residuals, scale=1.0):
            return residuals**2 / np.abs(residuals).max(axis=0)

    def forgets_the_axis(losses):
        return np.minimum(losses, np.quantile(losses, 0.8)).mean(axis=1)

    def gives_nan(losses):
        return np.full(len(losses), np.nan)

    def wrong_axis(losses):
        return losses.mean(axis=0)

    for plugin, message in [
        ({"prior": Unnormalised()}, "Unnormalised.* integrates to 2.5"),
        ({"loss": Negative()}, "Negative.* non-negative"),
        ({"loss": Relative()}, "Relative.* each residual on its own"),
        ({"risk": forgets_the_axis}, "forgets_the_axis.* depends on the other draws"),
        ({"risk": gives_nan}, "gives_nan returned NaN"),
        ({"risk": wrong_axis}, "wrong_axis must map"),
    ]:
        with pytest.raises(ValueError, match=message):
            GibbsRegressor(**plugin).fit(*line)


def test_a_prior_need_not_call_its_parents_init(two_classes):
    class Heavy(priors.Prior):
        def __init__(self, df=4):
            self.df = df

        def standard_log_density(self, z):
            return stats.t.logpdf(z, self.df)

    class Placed(Heavy):
        __init__ = priors.Prior.__init__
        df = 4

    models = [GibbsClassifier(prior=kind(), n_draws=32, random_state=0) for kind in (Heavy, Placed)]
    own, inherited = (model.fit(*two_classes).bound() for model in models)
    assert own == inherited

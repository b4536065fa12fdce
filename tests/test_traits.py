"""A plug-in is known by its traits, never by its class."""

import numpy as np
import pytest

from skpacbayes import GibbsClassifier, GibbsRegressor, GibbsVotingRegressor, losses, priors, risks
from skpacbayes._traits import Traits, traits

TABLES = [
    (GibbsRegressor, "loss", losses._REGRESSION_LOSSES),
    (GibbsClassifier, "loss", losses._CLASSIFICATION_LOSSES),
    (GibbsRegressor, "risk", risks._RISKS),
    (GibbsClassifier, "risk", risks._RISKS),
    (GibbsRegressor, "prior", priors._PRIORS),
]
CASES = [(model, slot, kind) for model, slot, table in TABLES for kind in table.values()]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("model", "slot", "kind"), CASES)
def test_an_empty_subclass_gives_its_parents_posterior(model, slot, kind, line):
    X, y = line[0][:80], 9 + line[1][:80] + 40 * (np.arange(80) < 8)
    y = y / 60 if kind is losses.Binomial else y
    parent, child = (
        model(**{slot: each()}, n_draws=16, random_state=0).fit(
            X, y > 10 if model is GibbsClassifier else y
        )
        for each in (kind, type("Mine", (kind,), {}))
    )
    np.testing.assert_array_equal(child.posterior_.coef, parent.posterior_.coef)
    assert child.certificate() == parent.certificate()


def test_an_empty_subclass_gives_its_parents_vote(line):
    parent, child = (
        GibbsVotingRegressor(n_trees=2, risk=kind(), random_state=0).fit(*line)
        for kind in (risks.EmpiricalMean, type("Mine", (risks.EmpiricalMean,), {}))
    )
    assert child.gamma_ == parent.gamma_


def test_a_new_formula_inherits_no_trait(line):
    class Root:
        def __call__(self, residuals, scale=1.0):
            return np.sqrt(np.abs(residuals))

    class Mixed(Root, losses.SquaredError):
        pass

    assert traits(Mixed()) == Traits()
    model = GibbsRegressor(loss=Mixed(), random_state=0).fit(*line)
    with pytest.raises(ValueError, match="convex"):
        model.bound(target="predict", X_unlabeled=line[0])


def test_a_prior_is_divided_by_its_mass(line):
    def kl(excess):
        class Heavy(priors.Prior):
            def standard_log_density(self, z):
                return priors.GaussianPrior().standard_log_density(z) + excess

        fixed = {"anchor_fraction": 0, "standardize": False, "clip": 1, "random_state": 0}
        model = GibbsRegressor(prior=Heavy(), **fixed).fit(*line)
        return model.certificate().kl, model.posterior_.log_evidence

    np.testing.assert_allclose(kl(9e-4), kl(0), atol=1e-5, rtol=0)

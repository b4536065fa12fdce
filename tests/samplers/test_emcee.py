import pytest
from matplotlib.figure import Figure

from skpacbayes import GibbsRegressor
from skpacbayes.plotting import SamplerDisplay
from skpacbayes.samplers import Emcee


@pytest.mark.parametrize(("n_steps", "is_short"), [(100, True), (1600, False)])
def test_a_time_that_the_chain_is_too_short_to_show_is_marked(n_steps, is_short, line):
    sampler = Emcee(n_walkers=12, n_steps=n_steps)
    model = GibbsRegressor(sampler=sampler, fit_intercept=False, n_draws=64, random_state=0)
    record = model.fit(line[0][:, :1], line[1]).posterior_.diagnostics
    assert (n_steps / 2 < 50 * record["emcee_autocorrelation_time"]) is is_short
    assert record["emcee_is_short"] is is_short
    title = SamplerDisplay.from_estimator(model, ax=Figure().subplots()).ax_.get_title()
    for text in (str(model.summary()), title):
        assert ("raise n_steps" in text) is is_short

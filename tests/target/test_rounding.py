"""One θ has one log density, wherever it stands in a batch."""

from unittest import mock

import numpy as np
import pytest

from skpacbayes import GibbsClassifier, GibbsRegressor
from skpacbayes._core import run


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("temperature", [1, 0.03, 0.0015])
@pytest.mark.parametrize(
    "model",
    [
        GibbsRegressor(loss="absolute_error"),
        GibbsRegressor(loss="absolute_error", risk="median_of_means"),
        GibbsRegressor(loss="huber", risk="trimmed_mean"),
        GibbsClassifier(),
        GibbsClassifier(loss="hinge"),
    ],
    ids=str,
)
def test_the_slot_of_a_draw_does_not_matter(model, temperature, rng):
    X = rng.normal(size=(2000, 5))
    y = X[:, 0] + rng.normal(size=2000)
    model.set_params(temperature=temperature, n_draws=4, random_state=0)
    with mock.patch.object(run, "seal", wraps=run.seal) as seal:
        model.fit(X, y > 0 if isinstance(model, GibbsClassifier) else y)
    target = seal.call_args.args[1]
    for theta in target.guess.color(rng.normal(size=(4, 6))):
        assert np.ptp(target.log_density(np.tile(theta, (259, 1)))) < 0.01

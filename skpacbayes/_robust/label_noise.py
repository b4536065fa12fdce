"""Outliers of a classification: logistic regression in which some labels are drawn at random."""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from skpacbayes._core.gaussian import Gaussian
from skpacbayes._core.rows import Rows
from skpacbayes._families.classes import margins, soft_max, split_scores
from skpacbayes._families.working_loss import WorkingLoss
from skpacbayes._models.linear.design import Design, make_design
from skpacbayes._models.linear.placed_prior import standard_prior
from skpacbayes._models.linear.scaling import fit_scaling
from skpacbayes._models.linear.surrogate import make_surrogate
from skpacbayes._models.linear.variational import fit_gaussian
from skpacbayes._robust.leverage import far_rows
from skpacbayes._robust.suspects import Suspects
from skpacbayes._types import Array
from skpacbayes.losses import LogLoss

# Nats that label noise must gain. Without evidence for it, overlapping classes, and a rare class
# above all, would be explained away as noise.
_EVIDENCE = 4.0
_FAR_MARGIN = 1.0  # a far row fits when its label has at least these log odds


def classification_suspects(rows: Rows, fit_intercept: bool) -> Suspects:
    """Return the mask of rows whose label is more likely wrong than right."""
    far = far_rows(rows)
    near = rows.take(~far)
    scaling = fit_scaling(near, fit_intercept=fit_intercept, center=True, spare=rows)
    design, prior = make_design(near, scaling), standard_prior(scaling)
    surrogate = make_surrogate(design, WorkingLoss(LogLoss()), np.ones(len(near)))
    plain = fit_gaussian(surrogate, prior, len(near), prior.mean)
    cost, theta, _ = _fit_mixture(design, plain, most_noise=0.0)
    noisy_cost, noisy_theta, noise = _fit_mixture(design, plain, most_noise=0.8)
    if noisy_cost < cost - _EVIDENCE:
        theta = noisy_theta
    else:
        noise = 0.0
    random_label = max(noise / rows.n_classes, 0.05 / len(rows))
    least_margin = math.log(random_label / (1 - noise + random_label))
    fitted = margins(make_design(rows, scaling).scores(theta), rows.y, soft=True)
    outliers = fitted < np.where(far, _FAR_MARGIN, least_margin)
    # A class with no row left would vanish from the model.
    survivors = np.bincount(rows.y[~outliers], minlength=rows.n_classes)
    return Suspects(outliers & (survivors[rows.y] > 0), far)


def _fit_mixture(design: Design, plain: Gaussian, most_noise: float) -> tuple[float, Array, float]:
    """Maximise the posterior of P(label) = (1 - noise) softmax + noise / n_classes."""
    y, n_classes = design.rows.y, design.rows.n_classes
    unit = len(design) ** -0.5  # puts the noise on the scale of the whitened parameters

    def cost(point: Array) -> tuple[float, Array]:
        theta, noise = plain.color(point[:-1]), point[-1] * unit + 1e-12
        scores = design.scores(theta)
        if n_classes == 2:
            toward = (2.0 * y - 1)[:, None]
            right = expit(scores * toward)[:, 0]
        else:
            own = split_scores(scores, y)
            rival, shares = soft_max(scores)
            right, toward = expit(own - rival), -shares
            toward[np.arange(len(y)), y] = 1.0
        likelihood = (1 - noise) * right + noise / n_classes
        slopes = (1 - noise) * right * (1 - right) / likelihood
        gradient = plain.pull(theta - design.pull_back(toward * slopes[:, None]))
        by_noise = unit * np.sum((right - 1 / n_classes) / likelihood) if most_noise else 0.0
        return 0.5 * theta @ theta - np.log(likelihood).sum(), np.append(gradient, by_noise)

    n_parameters = len(plain.mean)
    least_noise = min(most_noise, 0.1 / len(design))
    found = minimize(
        cost,
        np.append(np.zeros(n_parameters), most_noise / 8 / unit),
        jac=True,
        method="L-BFGS-B",
        bounds=[(None, None)] * n_parameters + [(least_noise / unit, most_noise / unit)],
        options={"maxiter": 60, "gtol": 0.01},
    )
    return float(found.fun), plain.color(found.x[:-1]), float(found.x[-1] * unit)

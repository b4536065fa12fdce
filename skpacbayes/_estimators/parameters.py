"""The linear estimators' parameters: their checks, and their shared documentation."""

from typing import Any, TypeVar

from sklearn.base import is_classifier

from skpacbayes._checks import check_count, check_flag, check_number, check_plugin
from skpacbayes._fitting.settings import Settings
from skpacbayes._fitting.start import Model
from skpacbayes._types import Array
from skpacbayes.losses import (
    _CLASSIFICATION_LOSSES,
    _REGRESSION_LOSSES,
    ClassificationLoss,
    RegressionLoss,
)
from skpacbayes.priors import _PRIORS, GaussianPrior, Prior
from skpacbayes.risks import _RISKS, EmpiricalMean, Risk
from skpacbayes.samplers import _SAMPLERS
from skpacbayes.samplers._smc import Explorer

_AUTO = ("auto",)
_ANCHOR_FRACTION = 0.25
_PRIOR_ANCHOR_FRACTION = 0.4  # an anchor that is the prior does most of the learning
_Class = TypeVar("_Class", bound=type)


def check_risk(risk: Any) -> Any:
    """Return a fresh `Risk`, or the user's function."""
    if callable(risk) and not isinstance(risk, Risk | type):
        return risk
    checked = check_plugin("risk", risk, Risk, _RISKS)
    if type(checked) in _RISKS.values():
        checked.tolerance(1)  # checks its parameters before any work is done
    return checked


def check_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and check_count("n_jobs", n_jobs, -1024) == 0:
        raise ValueError(
            "n_jobs must be None, positive, or negative to count from all cores; got 0."
        )
    return n_jobs


def check_settings(estimator: Any, risk: Any, class_weight: Array | str | None) -> Settings:
    """Check every parameter but `anchor_fraction` and `features`."""
    if is_classifier(estimator):
        loss = check_plugin("loss", estimator.loss, ClassificationLoss, _CLASSIFICATION_LOSSES)
        clip = "auto"
    else:
        loss = check_plugin("loss", estimator.loss, RegressionLoss, _REGRESSION_LOSSES)
        clip = check_number("clip", estimator.clip, words=_AUTO)
    screen = check_flag("screen", estimator.screen, words=_AUTO)
    model = Model(
        loss=loss,
        risk=risk,
        prior=check_plugin("prior", estimator.prior, Prior, {**_PRIORS, "anchor": GaussianPrior}),
        prior_scale=check_number("prior_scale", estimator.prior_scale),
        screen=type(risk) is not EmpiricalMean if screen == "auto" else screen,
        fit_intercept=check_flag("fit_intercept", estimator.fit_intercept),
        standardize=check_flag("standardize", estimator.standardize),
        class_weight=class_weight,
    )
    n_draws = check_count("n_draws", estimator.n_draws, words=_AUTO)
    verbose = estimator.verbose
    return Settings(
        model=model,
        anchor_is_prior=estimator.prior == "anchor",
        gamma=check_number("gamma", estimator.gamma, words=("auto", "bound", "calibrated")),
        temperature=check_number("temperature", estimator.temperature),
        explorer=check_plugin("sampler", estimator.sampler, Explorer, _SAMPLERS),
        n_draws=None if n_draws == "auto" else n_draws,
        clip=None if clip == "auto" else float(clip),
        verbose=verbose if isinstance(verbose, bool) else check_count("verbose", verbose, 0) > 0,
    )


def check_anchor_fraction(estimator: Any) -> float:
    is_prior = estimator.prior == "anchor"
    fraction = check_number(
        "anchor_fraction", estimator.anchor_fraction, 0, 1, ends="[)", words=_AUTO
    )
    if fraction == "auto":
        return _PRIOR_ANCHOR_FRACTION if is_prior else _ANCHOR_FRACTION
    if fraction == 0 and (is_prior or estimator.features is not None):
        needs = "prior='anchor'" if is_prior else "features"
        raise ValueError(f"anchor_fraction=0 leaves no rows on which to fit {needs}.")
    return fraction


_DOCS = {
    "regression_loss": """loss : str or RegressionLoss, default="squared_error"
        "squared_error" (r², no ½), "absolute_error", "huber", "quantile", or an object of
        `skpacbayes.losses`.""",
    "classification_loss": """loss : str or ClassificationLoss, default="log_loss"
        "log_loss", "hinge", "zero_one", or an object of `skpacbayes.losses`. The certificate is
        about the error rate whatever the loss.""",
    "risk": """risk : str, Risk or callable, default="mean"
        The estimator R̂: "mean", "median_of_means", "trimmed_mean", "catoni", "soft_truncation",
        an object of `skpacbayes.risks`, or a function from losses (n_draws, n_rows) to
        (n_draws,) that treats each draw on its own. Any but the mean counts as robust, and gets
        the robust start.""",
    "blocks": """contamination : float in [0, 0.5) or "auto", default="auto"
        The share of bad rows to withstand; "auto" is the share that the robust start finds.
    n_blocks : int or "auto", default="auto"
        A number overrides the one that `contamination` implies.""",
    "clip": """clip : float or "auto", default="auto"
        The *certified* loss is capped at its value for a residual of this size. "auto" is twice a
        robust scale of y on the anchor rows.""",
    "class_weight": """class_weight : dict or "balanced", default=None
        As in scikit-learn. It shapes the posterior, and the certificate stays unweighted.""",
    "shared": """screen : bool or "auto", default="auto"
        Leave out of R̂ the far-out rows of X that the robust start does not fit, and the wrong
        labels of a class in which they are over a third. They are still certified. "auto" is on
        for robust risks.
    prior : str or Prior, default="gaussian"
        "gaussian", "laplace", "student_t", an object of `skpacbayes.priors`, or "anchor": the
        anchor serves as the prior, and R̂ uses the certified rows only.
    prior_scale : float, default=1.0
        Multiplies the prior's scale; smaller values regularise more.
    gamma : float, "auto", "bound" or "calibrated", default="auto"
        γ. A number multiplies R̂ in the units of the y given. "auto" is the Bayes-like value of
        the loss, "bound" minimises the default certificate, and "calibrated" makes the
        coefficients' intervals cover.
    temperature : float, default=1.0
        Divides γ, however it was set: the scale-free knob for a search.
    sampler : "smc", "emcee" or an object of `skpacbayes.samplers`, default="smc"
        The explorer that tunes the sealed run.
    n_draws : int or "auto", default="auto"
        Draws in the posterior. "auto" is from 256 to 4096, by the shape of the problem.
    fit_intercept : bool, default=True
    standardize : bool, default=True
        Place the prior on the standardised problem. Results are always in your units.
    features : transformer, default=None
        Cloned and fitted on the anchor rows only, so that the certificate covers it. The model is
        linear in its output.
    anchor_fraction : float in [0, 1) or "auto", default="auto"
        The share of the rows that the anchor is learned on; the others are certified. "auto" is
        0.25, or 0.4 with ``prior="anchor"``. With 0, complexity is charged against the prior, and
        a certificate needs ``standardize=False`` and a number for any `clip`.
    n_jobs : int, default=None
        Threads; -1 is all cores. The result does not depend on it.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the split, the sampler, and any seed that `features` leaves at None.""",
    "regression_attributes": """coef_ : ndarray of shape (n_columns,)
        The posterior mean; with `features`, in their space.
    intercept_ : float
    clip_ : float
        The residual at which the certified loss is capped.""",
    "classification_attributes": """classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_columns) or (n_classes, n_columns)
        The posterior mean; with `features`, in their space.
    intercept_ : ndarray of shape (1,) or (n_classes,)""",
    "attributes": """posterior_ : skpacbayes.samplers.Posterior
        The draws, the log evidence and the sampler's diagnostics.
    gamma_ : float
    screened_ : bool ndarray of shape (n_rows,)
        The training rows that the screen left out of R̂.
    contamination_ : float
        With a robust risk or the screen: the share of outliers found, or the share given.
    n_blocks_ : int
        With median of means: the number of blocks (for a classifier, the most in any class).
    features_ : transformer or None
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        If X had column names.""",
}


def documented(estimator: _Class) -> _Class:
    """Fill the ``{sections}`` of a class's docstring."""
    estimator.__doc__ = estimator.__doc__ and estimator.__doc__.format(**_DOCS)
    return estimator

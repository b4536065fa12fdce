"""The checks of the estimators' parameters."""

from typing import Any

from sklearn.base import is_classifier

from skpacbayes._checks import check_choice, check_count, check_flag, check_number, check_plugin
from skpacbayes._models.settings import Settings
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.losses import (
    _CLASSIFICATION_LOSSES,
    _REGRESSION_LOSSES,
    Ordinal,
    Quantile,
    _LabelLoss,
    _ResponseLoss,
)
from skpacbayes.priors import _PRIORS, GaussianPrior, Prior
from skpacbayes.risks import _RISKS, Risk, _RiskFunction
from skpacbayes.samplers import _SAMPLERS
from skpacbayes.samplers._smc import Explorer

_AUTO = ("auto",)
_LEARNED_PRIORS = {"anchor": GaussianPrior, "sparse": GaussianPrior}
_ANCHOR_FRACTION = 0.25
_LARGER_FRACTION = 0.4  # if the anchor rows must also learn the prior, or the repair of new rows


def check_risk(risk: Any) -> Risk:
    """Return a fresh `Risk`, which may wrap the user's function."""
    if callable(risk) and not isinstance(risk, Risk | type):
        return _RiskFunction(risk)
    checked = check_plugin("risk", risk, Risk, _RISKS)
    if traits(checked).formula:
        checked.tolerance(1)  # checks its parameters before any work is done
    return checked


def is_ordinal(loss: Any) -> bool:
    return isinstance(loss, Ordinal) or (isinstance(loss, str) and loss == "ordinal")


def check_regression_loss(loss: Any) -> Any:
    if is_ordinal(loss):
        raise ValueError("loss='ordinal' predicts a class, so it needs a classifier.")
    return check_plugin("loss", loss, _ResponseLoss, _REGRESSION_LOSSES)


def _check_quantile(regressor: Any, loss: Any) -> Any:
    if (quantile := getattr(regressor, "quantile", None)) is None:
        return loss
    if not (isinstance(regressor.loss, str) and isinstance(loss, Quantile)):
        raise ValueError(f"quantile={quantile!r} needs loss='quantile'; got {regressor.loss!r}.")
    return Quantile(check_number("quantile", quantile, 0, 1))


def check_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and check_count("n_jobs", n_jobs, -1024) == 0:
        raise ValueError(
            "n_jobs must be None, positive, or negative to count from all cores; got 0."
        )
    return n_jobs


def check_settings(estimator: Any, risk: Risk, class_weight: Array | str | None) -> Settings:
    """Check every parameter but `anchor_fraction` and `features`."""
    if is_classifier(estimator):
        loss = check_plugin("loss", estimator.loss, _LabelLoss, _CLASSIFICATION_LOSSES)
        clip = "auto"
    else:
        loss = _check_quantile(estimator, check_regression_loss(estimator.loss))
        clip = check_number("clip", estimator.clip, words=_AUTO)
    screen = check_flag("screen", estimator.screen, words=_AUTO)
    n_draws = check_count("n_draws", estimator.n_draws, words=_AUTO)
    verbose = estimator.verbose
    settings = Settings(
        loss=loss,
        risk=risk,
        prior=check_plugin("prior", estimator.prior, Prior, {**_PRIORS, **_LEARNED_PRIORS}),
        prior_scale=_check_prior_scale(estimator),
        screen=traits(risk).robust if screen == "auto" else screen,
        fit_intercept=check_flag("fit_intercept", estimator.fit_intercept),
        standardize=check_flag("standardize", estimator.standardize),
        class_weight=class_weight,
        anchor_is_prior=estimator.prior == "anchor",
        is_sparse=estimator.prior == "sparse",
        gamma=check_number("gamma", estimator.gamma, words=("auto", "bound", "calibrated")),
        temperature=check_number("temperature", estimator.temperature),
        explorer=check_plugin("sampler", estimator.sampler, Explorer, _SAMPLERS),
        n_draws=None if n_draws == "auto" else n_draws,
        clip=None if clip == "auto" else float(clip),
        verbose=verbose if isinstance(verbose, bool) else check_count("verbose", verbose, 0) > 0,
        ships_one_draw=check_one_draw(estimator),
        threshold=check_threshold(estimator) if is_classifier(estimator) else 0.5,
    )
    if isinstance(loss, Ordinal) and not settings.fit_intercept:
        raise ValueError("loss='ordinal' needs fit_intercept=True: its cut-points are intercepts.")
    if settings.is_sparse and not settings.standardize:
        raise ValueError(
            "prior='sparse' learns a scale for each standardised column, so it needs "
            "standardize=True. For a prior in your own units, use 'laplace' or 'student_t'."
        )
    if settings.ships_one_draw and settings.threshold != 0.5 and not loss.probabilistic:
        raise ValueError(
            f"threshold={settings.threshold:g} needs probabilities, and with predict_with='draw' "
            "this loss gives only one draw's vote. Use loss='log_loss', or class_weight."
        )
    return settings


def check_one_draw(estimator: Any) -> bool:
    return check_choice("predict_with", estimator.predict_with, ("average", "draw")) == "draw"


def check_threshold(classifier: Any) -> float:
    """Check the threshold of a classifier that has recorded its classes."""
    threshold = float(check_number("threshold", classifier.threshold, 0, 1))
    if threshold != 0.5 and len(classifier.classes_) > 2:
        raise ValueError(
            f"threshold={threshold:g} needs two classes, and y has {len(classifier.classes_)}. To "
            "favour a class, use class_weight."
        )
    return threshold


def _check_prior_scale(estimator: Any) -> float | None:
    """A prior adapts unless the user has shaped it, or the certificate needs it fixed."""
    scale = check_number("prior_scale", estimator.prior_scale, words=_AUTO)
    if scale != "auto":
        return scale
    adapts = isinstance(estimator.prior, str) and estimator.standardize
    return None if adapts and check_anchor_fraction(estimator) > 0 else 1.0


def check_anchor_fraction(estimator: Any, *, has_more_to_learn: bool = False) -> float:
    is_prior = estimator.prior == "anchor"
    fraction = check_number(
        "anchor_fraction", estimator.anchor_fraction, 0, 1, ends="[)", words=_AUTO
    )
    if fraction == "auto":
        return _LARGER_FRACTION if is_prior or has_more_to_learn else _ANCHOR_FRACTION
    if fraction == 0 and (is_prior or estimator.features is not None):
        needs = "prior='anchor'" if is_prior else "features"
        raise ValueError(f"anchor_fraction=0 leaves no rows on which to fit {needs}.")
    return fraction

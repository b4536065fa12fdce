"""The four linear estimators. scikit-learn needs each to spell out its own parameters."""

from typing import Any

from skpacbayes._estimators.classifier import LinearClassifier
from skpacbayes._estimators.parameters import check_risk
from skpacbayes._estimators.regressor import LinearRegressor
from skpacbayes.losses import ClassificationLoss, RegressionLoss, Tweedie
from skpacbayes.priors import Prior
from skpacbayes.risks import MedianOfMeans


class GibbsRegressor(LinearRegressor):
    """Linear regression with the Gibbs posterior ρ ∝ exp(-γR̂)π, and a PAC-Bayes certificate.

    Parameters
    ----------
    loss : str, RegressionLoss or Tweedie, default="squared_error"
        "squared_error" (r², no ½), "absolute_error", "huber", "quantile", or an object of
        `skpacbayes.losses`. "poisson", "gamma" and "tweedie" are deviances with a log link, for
        counts and positive amounts; `fit` and `predict` then take an ``exposure``.
    risk : str, Risk or callable, default="mean"
        The estimator R̂: "mean", "median_of_means", "trimmed_mean", "catoni", "soft_truncation",
        an object of `skpacbayes.risks`, or a function from losses (n_draws, n_rows) to
        (n_draws,) that treats each draw on its own. Any but the mean counts as robust, and gets
        the robust start.
    clip : float or "auto", default="auto"
        The *certified* loss is capped at its value for a residual of this size. "auto" is twice a
        robust scale of y on the anchor rows. For a deviance, it is the root of the cap on a row's
        deviance, and "auto" is one that a constant rate seldom exceeds on the anchor rows.
    screen : bool or "auto", default="auto"
        Leave out of R̂ the far-out rows of X that the robust start does not fit, and the wrong
        labels of a class in which they are over a third. They are still certified. "auto" is on
        for robust risks. It takes every suspect row if the risk's "auto" settings could not ignore
        those rows without harm to the others.
    prior : str or Prior, default="gaussian"
        "gaussian", "laplace", "student_t", an object of `skpacbayes.priors`, or "anchor": the
        anchor serves as the prior, and R̂ uses the certified rows only.
    prior_scale : float or "auto", default="auto"
        Multiplies the prior's scale; smaller values regularise more. "auto" is the scale under
        which the data are most likely, with a wide prior on the intercept. It is 1 with a prior
        object, ``standardize=False`` or ``anchor_fraction=0``.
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
    predict_with : {"average", "draw"}, default="average"
        "average" predicts with all the draws. "draw" predicts with one, chosen blind at fit, whose
        coefficients are `coef_`. It is a little less accurate, and ``target="predict"`` is then as
        tight as the bound on the draws. Intervals and `summary` still use all the draws.
    n_jobs : int, default=None
        Threads; -1 is all cores. The result does not depend on it.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the split, the sampler, and any seed that `features` leaves at None.

    Attributes
    ----------
    coef_ : ndarray of shape (n_columns,)
        The posterior mean; with `features`, on their output. Tools that would take it for the
        columns of X (``RFE``, ``SelectFromModel``, shap's linear explainer) then get an error.
    intercept_ : float
    clip_ : float
        The residual at which the certified loss is capped.
    posterior_ : skpacbayes.samplers.Posterior
        The draws, the log evidence and the sampler's diagnostics.
    gamma_, prior_scale_ : float
    suspect_ : bool ndarray of shape (n_rows,)
        The training rows that the robust start distrusts.
    screened_ : bool ndarray of shape (n_rows,)
        The training rows that the screen left out of R̂.
    contamination_ : float
        With a robust risk or the screen: the share of outliers found, or the share given.
    n_blocks_ : int
        With median of means: the number of blocks.
    features_ : transformer or None
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        If X had column names.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = GibbsRegressor(random_state=0).fit(X, y)
    >>> round(model.score(X, y), 2)
    0.52
    >>> model.bound(0.05) < model.clip_**2
    True
    """

    def __init__(
        self,
        *,
        loss: RegressionLoss | Tweedie | str = "squared_error",
        risk: Any = "mean",
        screen: bool | str = "auto",
        prior: Prior | str = "gaussian",
        prior_scale: float | str = "auto",
        gamma: float | str = "auto",
        temperature: float = 1.0,
        sampler: Any = "smc",
        n_draws: int | str = "auto",
        fit_intercept: bool = True,
        standardize: bool = True,
        features: Any = None,
        anchor_fraction: float | str = "auto",
        clip: float | str = "auto",
        predict_with: str = "average",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.loss = loss
        self.risk = risk
        self.screen = screen
        self.prior = prior
        self.prior_scale = prior_scale
        self.gamma = gamma
        self.temperature = temperature
        self.sampler = sampler
        self.n_draws = n_draws
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.features = features
        self.anchor_fraction = anchor_fraction
        self.clip = clip
        self.predict_with = predict_with
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _risk(self) -> Any:
        return check_risk(self.risk)


class MoMGibbsRegressor(LinearRegressor):
    """`GibbsRegressor` with median of means for R̂, and robust defaults throughout.

    Parameters
    ----------
    loss : str, RegressionLoss or Tweedie, default="squared_error"
        As in `GibbsRegressor`.
    contamination : float in [0, 0.5) or "auto", default="auto"
        The share of bad rows to withstand; "auto" is the share that the robust start finds.
    n_blocks : int or "auto", default="auto"
        A number overrides the one that `contamination` implies. "auto" takes the most blocks that
        leave the posterior of the trusted rows almost unchanged, which may be one.
    partition : {"auto", "packed", "random"}, default="auto"
        "packed" puts the rows that the robust start suspects into one block, and "random" deals
        out all rows alike. "auto" packs, unless `n_blocks` or `contamination` is a number.
    clip : float or "auto", default="auto"
        The residual at which the certified loss is capped, as in `GibbsRegressor`.
    screen, prior, prior_scale, gamma, temperature, sampler, n_draws
        The posterior and its sampler, as in `GibbsRegressor`.
    fit_intercept, standardize, features, anchor_fraction, predict_with
        As in `GibbsRegressor`.
    n_jobs, verbose, random_state
        As in `GibbsRegressor`.

    Attributes
    ----------
    coef_, intercept_, clip_, posterior_, gamma_, prior_scale_
        As in `GibbsRegressor`.
    suspect_, screened_, contamination_, n_blocks_, features_
        As in `GibbsRegressor`.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 1))
    >>> y = 2 * X[:, 0] + rng.normal(scale=0.1, size=300)
    >>> y[:30] += 100
    >>> model = MoMGibbsRegressor(random_state=0).fit(X, y)
    >>> model.coef_.round(1), model.contamination_
    (array([2.]), 0.1)
    """

    def __init__(
        self,
        *,
        loss: RegressionLoss | Tweedie | str = "squared_error",
        contamination: float | str = "auto",
        n_blocks: int | str = "auto",
        partition: str = "auto",
        screen: bool | str = "auto",
        prior: Prior | str = "gaussian",
        prior_scale: float | str = "auto",
        gamma: float | str = "auto",
        temperature: float = 1.0,
        sampler: Any = "smc",
        n_draws: int | str = "auto",
        fit_intercept: bool = True,
        standardize: bool = True,
        features: Any = None,
        anchor_fraction: float | str = "auto",
        clip: float | str = "auto",
        predict_with: str = "average",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.loss = loss
        self.contamination = contamination
        self.n_blocks = n_blocks
        self.partition = partition
        self.screen = screen
        self.prior = prior
        self.prior_scale = prior_scale
        self.gamma = gamma
        self.temperature = temperature
        self.sampler = sampler
        self.n_draws = n_draws
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.features = features
        self.anchor_fraction = anchor_fraction
        self.clip = clip
        self.predict_with = predict_with
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _risk(self) -> Any:
        risk = MedianOfMeans(self.n_blocks, self.contamination, "auto", partition=self.partition)
        return check_risk(risk)


class GibbsClassifier(LinearClassifier):
    """Linear classification with the Gibbs posterior ρ ∝ exp(-γR̂)π, and a PAC-Bayes certificate.

    Parameters
    ----------
    loss : str or ClassificationLoss, default="log_loss"
        "log_loss", "hinge", "zero_one", or an object of `skpacbayes.losses`. The certificate is
        about the error rate whatever the loss.
    risk : str, Risk or callable, default="mean"
        The estimator R̂, as in `GibbsRegressor`.
    class_weight : dict or "balanced", default=None
        As in scikit-learn. It shapes the posterior, and the certificate stays unweighted.
    threshold : float in (0, 1), default=0.5
        With two classes, `predict` says ``classes_[1]`` strictly above this probability, and
        certificates follow it. It is frozen at fit.
    screen, prior, prior_scale, gamma, temperature, sampler, n_draws
        The posterior and its sampler, as in `GibbsRegressor`.
    fit_intercept, standardize, features, anchor_fraction, predict_with
        As in `GibbsRegressor`.
    n_jobs, verbose, random_state
        As in `GibbsRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_columns) or (n_classes, n_columns)
        The posterior mean; with `features`, in their space.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    posterior_, gamma_, prior_scale_, suspect_, screened_, contamination_, features_
        As in `GibbsRegressor`.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    n_blocks_ : int
        With median of means: the most blocks in any class.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> GibbsClassifier(random_state=0).fit(X, y).bound(0.05) < 0.1
    True
    """

    def __init__(
        self,
        *,
        loss: ClassificationLoss | str = "log_loss",
        risk: Any = "mean",
        screen: bool | str = "auto",
        prior: Prior | str = "gaussian",
        prior_scale: float | str = "auto",
        gamma: float | str = "auto",
        temperature: float = 1.0,
        sampler: Any = "smc",
        n_draws: int | str = "auto",
        fit_intercept: bool = True,
        standardize: bool = True,
        features: Any = None,
        anchor_fraction: float | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        threshold: float = 0.5,
        predict_with: str = "average",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.loss = loss
        self.risk = risk
        self.screen = screen
        self.prior = prior
        self.prior_scale = prior_scale
        self.gamma = gamma
        self.temperature = temperature
        self.sampler = sampler
        self.n_draws = n_draws
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.features = features
        self.anchor_fraction = anchor_fraction
        self.class_weight = class_weight
        self.threshold = threshold
        self.predict_with = predict_with
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _risk(self) -> Any:
        return check_risk(self.risk)


class MoMGibbsClassifier(LinearClassifier):
    """`GibbsClassifier` with median of means for R̂, and robust defaults throughout.

    The median is taken within each class, so that a rare class is not outvoted.

    Parameters
    ----------
    loss : str or ClassificationLoss, default="log_loss"
        As in `GibbsClassifier`.
    contamination, n_blocks, partition
        As in `MoMGibbsRegressor`.
    class_weight : dict or "balanced", default=None
        As in scikit-learn. It shapes the posterior, and the certificate stays unweighted.
    threshold : float in (0, 1), default=0.5
        As in `GibbsClassifier`.
    screen, prior, prior_scale, gamma, temperature, sampler, n_draws
        The posterior and its sampler, as in `GibbsRegressor`.
    fit_intercept, standardize, features, anchor_fraction, predict_with
        As in `GibbsRegressor`.
    n_jobs, verbose, random_state
        As in `GibbsRegressor`.

    Attributes
    ----------
    classes_, coef_, intercept_
        As in `GibbsClassifier`.
    posterior_, gamma_, prior_scale_, suspect_, screened_, contamination_, features_
        As in `GibbsRegressor`.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    n_blocks_ : int
        With median of means: the most blocks in any class.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> MoMGibbsClassifier(random_state=0).fit(X, y).score(X, y) > 0.9
    True
    """

    def __init__(
        self,
        *,
        loss: ClassificationLoss | str = "log_loss",
        contamination: float | str = "auto",
        n_blocks: int | str = "auto",
        partition: str = "auto",
        screen: bool | str = "auto",
        prior: Prior | str = "gaussian",
        prior_scale: float | str = "auto",
        gamma: float | str = "auto",
        temperature: float = 1.0,
        sampler: Any = "smc",
        n_draws: int | str = "auto",
        fit_intercept: bool = True,
        standardize: bool = True,
        features: Any = None,
        anchor_fraction: float | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        threshold: float = 0.5,
        predict_with: str = "average",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.loss = loss
        self.contamination = contamination
        self.n_blocks = n_blocks
        self.partition = partition
        self.screen = screen
        self.prior = prior
        self.prior_scale = prior_scale
        self.gamma = gamma
        self.temperature = temperature
        self.sampler = sampler
        self.n_draws = n_draws
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.features = features
        self.anchor_fraction = anchor_fraction
        self.class_weight = class_weight
        self.threshold = threshold
        self.predict_with = predict_with
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _risk(self) -> Any:
        risk = MedianOfMeans(self.n_blocks, self.contamination, "auto", partition=self.partition)
        return check_risk(risk)

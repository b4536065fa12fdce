"""The four linear estimators. scikit-learn needs each to spell out its own parameters."""

from typing import Any

from skpacbayes._estimators.classifier import LinearClassifier
from skpacbayes._estimators.parameters import check_risk
from skpacbayes._estimators.regressor import LinearRegressor
from skpacbayes.losses import ClassificationLoss, Ordinal
from skpacbayes.priors import Prior
from skpacbayes.risks import MedianOfMeans


class GibbsRegressor(LinearRegressor):
    """Linear regression with uncertainty, and with a guarantee on the error on new rows.

    In place of one best model, `fit` learns a distribution over all the models that fit well, the
    *posterior*. It keeps some hundreds or thousands of random *draws* from it, and `predict`
    averages them. A model's probability is proportional to ``exp(-gamma * risk) * prior``, which is
    known as a Gibbs posterior.

    `certificate` gives the guarantee. For its sake, `fit` splits the rows at random. On the *anchor
    rows* it learns a reference for the posterior, and on the *certified rows* it measures the
    draws. The model itself learns from both.

    If some rows may be wrong, use `MoMGibbsRegressor`.

    Parameters
    ----------
    loss : str or loss object, default="squared_error"
        How badly a model does on one row: "squared_error", "absolute_error", "huber", "quantile",
        or an object of `skpacbayes.losses`. "poisson", "gamma" and "tweedie" are deviances with a
        log link, for counts and positive amounts; `fit` and `predict` then take an ``exposure``.
        "binomial" is for shares from 0 to 1. "weibull" and "lognormal" are for times, and predict
        their median. With those two and "squared_error", `fit` takes ``censored``.
    quantile : float in (0, 1), default=None
        The quantile that ``loss="quantile"`` estimates. None is the median.
    risk : str, Risk or callable, default="mean"
        How a model's losses on all rows are summed up in one score: "mean", "median_of_means",
        "trimmed_mean", "catoni", "soft_truncation", or an object of `skpacbayes.risks`. It may also
        be a function from losses (n_draws, n_rows) to (n_draws,) that treats each draw on its own.
        Any but the mean is *robust*, and makes `fit` look for suspect rows before it samples.
    clip : float or "auto", default="auto"
        In the certificate, an error larger than this counts as one of this size. The fitted loss
        is not capped. "auto" is twice a robust standard deviation of y on the anchor rows. For a
        deviance, it is the root of the cap on a row's deviance, and "auto" is one that a constant
        rate seldom exceeds on the anchor rows. A plain fit raises either until it hides at most 1%
        of the anchor rows' loss.
    screen : bool or "auto", default="auto"
        Whether to leave out of the fit the suspect rows that the risk would handle badly. These are
        the ones far out in X, the wrong labels of a class in which they are over a third, and all
        of them if no "auto" setting of the risk can ignore them without harm to the other rows.
        The certificate still counts them. "auto" is True for a robust risk.
    repair : bool or "auto", default="auto"
        Whether wrong cells of X, such as -999 or a misplaced decimal point, are repaired. Under a
        robust risk, "auto" repairs them for the fit. If training held any, `predict` and all that
        rests on it repair new rows too, and the certificate covers that; otherwise `predict` stays
        exactly linear. True always repairs, under any risk, and False never does. Dates, text and
        a sparse X are left alone.
    prior : str or Prior, default="gaussian"
        The penalty on the coefficients: "gaussian" (as in ridge), "laplace" (as in the lasso),
        "student_t", or an object of `skpacbayes.priors`. "anchor" centres it on a fit to the anchor
        rows, and scores the models on the other rows alone, which tightens the certificate.
        "sparse" is for tables in which few columns matter: each gets a Gaussian prior with a scale
        of its own, from a spike-and-slab fit, and `summary` gives its probability of mattering.
    prior_scale : float or "auto", default="auto"
        Multiplies the prior's scale; smaller values regularise more. "auto" is the scale under
        which the data are most likely, with a wide prior on the intercept. It is 1 with a prior
        object, ``standardize=False`` or ``anchor_fraction=0``.
    gamma : float, "auto", "bound" or "calibrated", default="auto"
        How much the score matters: a larger value gives a narrower posterior. "auto" gives about
        the width of Bayesian inference. "bound" gives the smallest default certificate.
        "calibrated" makes the draws themselves as wide, on average, as robust standard errors. A
        number multiplies the score in the units of the y given.
    temperature : float, default=1.0
        Divides `gamma`, however it was set. It has no units, so it is the easier to search over.
    sampler : "smc", "emcee" or an object of `skpacbayes.samplers`, default="smc"
        The algorithm that finds the posterior. No choice can make the certificate false.
    n_draws : int or "auto", default="auto"
        The number of draws. "auto" is from 256 to 4096, with fewer for a larger problem.
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    standardize : bool, default=True
        Whether the prior applies to the standardised X and y. Results are always in your units.
    features : transformer, "auto" or "flexible", default=None
        Preprocessing that the certificate covers, because it is learned on the anchor rows alone.
        The model is linear in its output. "auto" reads a table with text, dates and missing
        values: text becomes a random intercept, whose coefficients are contrasts with a reference
        level, dates become a trend and cycles, and gaps are filled and flagged. "flexible" also
        adds curves and interactions, with a prior scale for each group of them. Neither takes a
        sparse matrix.
    anchor_fraction : float in [0, 1) or "auto", default="auto"
        The share of the rows that are anchor rows. "auto" is 0.25. It is 0.4 with
        ``prior="anchor"``, and if `predict` repairs. With 0, new rows are not repaired, the prior
        itself is the reference, and a certificate needs ``standardize=False`` and a number for any
        `clip`.
    predict_with : {"average", "draw"}, default="average"
        "average" predicts with all the draws. "draw" predicts with one, picked at random in `fit`,
        whose coefficients are `coef_`. It is a little less accurate, but its certificate on
        `predict` is about as tight as the default one. Intervals and `summary` use all the draws.
    n_jobs : int, default=None
        Threads; -1 is all cores. The result does not depend on it.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the split, the sampler, and any seed that `features` leaves at None.

    Attributes
    ----------
    coef_ : ndarray of shape (n_columns,)
        The mean of the draws' coefficients. With "auto" or "flexible" they belong to the columns
        that `features_` makes. It is absent if `features` is a transformer, since ``RFE``,
        ``SelectFromModel`` and shap would take it for slopes on the columns of X.
    features_coef_ : ndarray of shape (n_columns,)
        The same coefficients, whatever `features` is. They belong to its output.
    intercept_ : float
    scale_ : float
        With "weibull", "lognormal" or ``censored``: the scale of the noise, of log(y) for a time.
    clip_ : float
        The size of error at which the certificate caps the loss.
    posterior_ : skpacbayes.samplers.Posterior
        The draws, and the sampler's diagnostics.
    gamma_, prior_scale_ : float
        The values that were used.
    suspect_ : bool ndarray of shape (n_rows,)
        The training rows with a value that `find_errors` lists.
    screened_ : bool ndarray of shape (n_rows,)
        The suspect rows that `screen` left out of the fit.
    contamination_ : float
        With a robust risk or `screen`: the share of suspect rows, or the share that you gave.
    n_blocks_ : int
        With median of means: the number of blocks.
    features_ : transformer or None
        The fitted `features`. With "auto" or "flexible" it has ``transform``,
        ``get_feature_names_out`` and ``reference_levels``.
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
        loss: Any = "squared_error",
        quantile: float | None = None,
        risk: Any = "mean",
        screen: bool | str = "auto",
        repair: bool | str = "auto",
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
        self.quantile = quantile
        self.risk = risk
        self.screen = screen
        self.repair = repair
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
    """Linear regression that withstands bad rows, with a guarantee on the error on new rows.

    This is `GibbsRegressor` with median of means (MoM) as its risk. It deals the rows into blocks,
    and scores a model by the median of the blocks' mean losses, so that a few spoiled blocks do not
    count. It first looks for the rows that the others cannot explain, and marks them in `suspect_`.

    Parameters
    ----------
    loss : str or loss object, default="squared_error"
        As in `GibbsRegressor`.
    quantile : float in (0, 1), default=None
        For ``loss="quantile"``, as in `GibbsRegressor`.
    contamination : float in [0, 0.5) or "auto", default="auto"
        The share of bad rows to withstand. "auto" is the share of suspect rows.
    n_blocks : int or "auto", default="auto"
        The number of blocks; a number overrides `contamination`. "auto" takes as many as it can
        without changing the fit of the good rows, which may be just one.
    partition : {"auto", "packed", "random"}, default="auto"
        "packed" puts all the suspect rows into one block, and "random" deals out all rows alike.
        "auto" packs, unless `n_blocks` or `contamination` is a number.
    clip : float or "auto", default="auto"
        The size of error at which the certificate caps the loss, as in `GibbsRegressor`.
    screen, repair, prior, prior_scale, gamma, temperature, sampler, n_draws
        The posterior and its sampler, as in `GibbsRegressor`.
    fit_intercept, standardize, features, anchor_fraction, predict_with
        As in `GibbsRegressor`.
    n_jobs, verbose, random_state
        As in `GibbsRegressor`.

    Attributes
    ----------
    coef_, features_coef_, intercept_, scale_, clip_, posterior_, gamma_, prior_scale_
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
        loss: Any = "squared_error",
        quantile: float | None = None,
        contamination: float | str = "auto",
        n_blocks: int | str = "auto",
        partition: str = "auto",
        screen: bool | str = "auto",
        repair: bool | str = "auto",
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
        self.quantile = quantile
        self.contamination = contamination
        self.n_blocks = n_blocks
        self.partition = partition
        self.screen = screen
        self.repair = repair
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
    """Linear classification with uncertainty, and with a guarantee on the error rate.

    By default this is Bayesian logistic regression. `fit` keeps many plausible models, called
    *draws*, and `predict_proba` averages them. `certificate` gives the guarantee. `GibbsRegressor`
    explains the terms, and most of the parameters.

    If some rows or labels may be wrong, use `MoMGibbsClassifier`.

    Parameters
    ----------
    loss : str or loss object, default="log_loss"
        "log_loss", "hinge", "zero_one", "ordinal" for classes that have an order, or an object of
        `skpacbayes.losses`. The default certificate is about the error rate whatever the loss.
    risk : str, Risk or callable, default="mean"
        How a model's losses on all rows are summed up, as in `GibbsRegressor`.
    class_weight : dict or "balanced", default=None
        As in scikit-learn. It changes the fit, but the certificate counts every row once.
    threshold : float in (0, 1), default=0.5
        With two classes, `predict` says ``classes_[1]``, or under "ordinal" the higher class,
        strictly above this probability, and certificates follow it. A change takes effect at the
        next `fit`.
    screen, repair, prior, prior_scale, gamma, temperature, sampler, n_draws
        The posterior and its sampler, as in `GibbsRegressor`.
    fit_intercept, standardize, features, anchor_fraction, predict_with
        As in `GibbsRegressor`.
    n_jobs, verbose, random_state
        As in `GibbsRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted, as are the columns of `predict_proba`.
    order_ : ndarray of shape (n_classes,)
        With "ordinal": the classes from the lowest to the highest.
    coef_, features_coef_ : ndarray of shape (1, n_columns) or (n_classes, n_columns)
        The mean of the draws' coefficients. With `features` they belong to its output.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    cut_points_ : ndarray of shape (n_classes - 1,)
        With "ordinal": the values of ``X @ coef_[0]`` at which each class gives way to the higher
        ones. `coef_` then has one row, and `intercept_` is 0.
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
        loss: ClassificationLoss | Ordinal | str = "log_loss",
        risk: Any = "mean",
        screen: bool | str = "auto",
        repair: bool | str = "auto",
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
        self.repair = repair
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
    """Linear classification that withstands bad rows, with a guarantee on the error rate.

    This is `GibbsClassifier` with median of means (MoM) as its risk, which `MoMGibbsRegressor`
    explains. The median is taken within each class, so that a rare class is not ignored.

    Parameters
    ----------
    loss : str or loss object, default="log_loss"
        As in `GibbsClassifier`.
    contamination, n_blocks, partition
        As in `MoMGibbsRegressor`.
    class_weight : dict or "balanced", default=None
        As in scikit-learn. It changes the fit, but the certificate counts every row once.
    threshold : float in (0, 1), default=0.5
        As in `GibbsClassifier`.
    screen, repair, prior, prior_scale, gamma, temperature, sampler, n_draws
        The posterior and its sampler, as in `GibbsRegressor`.
    fit_intercept, standardize, features, anchor_fraction, predict_with
        As in `GibbsRegressor`.
    n_jobs, verbose, random_state
        As in `GibbsRegressor`.

    Attributes
    ----------
    classes_, order_, coef_, features_coef_, intercept_, cut_points_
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
        loss: ClassificationLoss | Ordinal | str = "log_loss",
        contamination: float | str = "auto",
        n_blocks: int | str = "auto",
        partition: str = "auto",
        screen: bool | str = "auto",
        repair: bool | str = "auto",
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
        self.repair = repair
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

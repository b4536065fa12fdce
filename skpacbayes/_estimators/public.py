"""The four linear estimators. scikit-learn needs each to spell out its own parameters."""

from typing import Any

from skpacbayes._estimators.classifier import LinearClassifier
from skpacbayes._estimators.parameters import check_risk, documented
from skpacbayes._estimators.regressor import LinearRegressor
from skpacbayes.losses import ClassificationLoss, RegressionLoss
from skpacbayes.priors import Prior
from skpacbayes.risks import MedianOfMeans


@documented
class GibbsRegressor(LinearRegressor):
    """Linear regression with the Gibbs posterior ρ ∝ exp(-γR̂)π, and a PAC-Bayes certificate.

    Parameters
    ----------
    {regression_loss}
    {risk}
    {clip}
    {shared}

    Attributes
    ----------
    {regression_attributes}
    {attributes}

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
        loss: RegressionLoss | str = "squared_error",
        risk: Any = "mean",
        screen: bool | str = "auto",
        prior: Prior | str = "gaussian",
        prior_scale: float = 1.0,
        gamma: float | str = "auto",
        temperature: float = 1.0,
        sampler: Any = "smc",
        n_draws: int | str = "auto",
        fit_intercept: bool = True,
        standardize: bool = True,
        features: Any = None,
        anchor_fraction: float | str = "auto",
        clip: float | str = "auto",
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
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _risk(self) -> Any:
        return check_risk(self.risk)


@documented
class MoMGibbsRegressor(LinearRegressor):
    """`GibbsRegressor` with median of means for R̂, and robust defaults throughout.

    Parameters
    ----------
    {regression_loss}
    {blocks}
    {clip}
    {shared}

    Attributes
    ----------
    {regression_attributes}
    {attributes}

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
        loss: RegressionLoss | str = "squared_error",
        contamination: float | str = "auto",
        n_blocks: int | str = "auto",
        screen: bool | str = "auto",
        prior: Prior | str = "gaussian",
        prior_scale: float = 1.0,
        gamma: float | str = "auto",
        temperature: float = 1.0,
        sampler: Any = "smc",
        n_draws: int | str = "auto",
        fit_intercept: bool = True,
        standardize: bool = True,
        features: Any = None,
        anchor_fraction: float | str = "auto",
        clip: float | str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.loss = loss
        self.contamination = contamination
        self.n_blocks = n_blocks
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
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _risk(self) -> Any:
        return check_risk(MedianOfMeans(self.n_blocks, self.contamination, n_partitions="auto"))


@documented
class GibbsClassifier(LinearClassifier):
    """Linear classification with the Gibbs posterior ρ ∝ exp(-γR̂)π, and a PAC-Bayes certificate.

    Parameters
    ----------
    {classification_loss}
    {risk}
    {class_weight}
    {shared}

    Attributes
    ----------
    {classification_attributes}
    {attributes}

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
        prior_scale: float = 1.0,
        gamma: float | str = "auto",
        temperature: float = 1.0,
        sampler: Any = "smc",
        n_draws: int | str = "auto",
        fit_intercept: bool = True,
        standardize: bool = True,
        features: Any = None,
        anchor_fraction: float | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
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
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _risk(self) -> Any:
        return check_risk(self.risk)


@documented
class MoMGibbsClassifier(LinearClassifier):
    """`GibbsClassifier` with median of means for R̂, and robust defaults throughout.

    The median is taken within each class, so that a rare class is not outvoted.

    Parameters
    ----------
    {classification_loss}
    {blocks}
    {class_weight}
    {shared}

    Attributes
    ----------
    {classification_attributes}
    {attributes}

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
        screen: bool | str = "auto",
        prior: Prior | str = "gaussian",
        prior_scale: float = 1.0,
        gamma: float | str = "auto",
        temperature: float = 1.0,
        sampler: Any = "smc",
        n_draws: int | str = "auto",
        fit_intercept: bool = True,
        standardize: bool = True,
        features: Any = None,
        anchor_fraction: float | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.loss = loss
        self.contamination = contamination
        self.n_blocks = n_blocks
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
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _risk(self) -> Any:
        return check_risk(MedianOfMeans(self.n_blocks, self.contamination, n_partitions="auto"))

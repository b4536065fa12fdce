"""The summary and the intervals of an estimator that sits inside pipelines and searches."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from skpacbayes._errors.report import ErrorReport
from skpacbayes._estimators.certified import CertifiedEstimator
from skpacbayes._estimators.linear import LinearGibbs
from skpacbayes._estimators.reports import Summary, feature_names
from skpacbayes._features.frames import is_frame, row_labels
from skpacbayes._features.table import Table
from skpacbayes._types import Array
from skpacbayes.model_selection._certify import certify
from skpacbayes.model_selection._targets import interval_in_units_of_y, transform_name
from skpacbayes.model_selection._unwrap import Chain, is_identity, unwrap


def summary(fitted: Any, level: float = 0.9, delta: float = 0.05) -> Summary:
    """Return the summary of a fitted estimator, pipeline or search, with the certificate of all.

    The coefficients are those of the columns that the last step gives, under that step's names.
    After a scaler they are in its units.

    Parameters
    ----------
    fitted : estimator
        An estimator that has a `summary`, alone or within the wrappers that `certify` opens. If
        `certify` refuses a step, the summary gives the reason in place of a certificate.
    level : float in (0, 1), default=0.9
        Of the credible intervals.
    delta : float in (0, 1), default=0.05
        Of the certificate.

    Returns
    -------
    Summary

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from skpacbayes import GibbsRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = make_pipeline(StandardScaler(), GibbsRegressor(random_state=0)).fit(X, y)
    >>> summary(model).labels["feature"][:3]
    ['age', 'sex', 'bmi']
    """
    chain = open_up(fitted, "summary", "summary")
    own = chain.estimator.summary(level, delta)
    certificate, refusal = None, None
    try:
        certificate = certify(fitted, delta)
    except ValueError as error:
        refusal = str(error)
    title = own.title
    title += ", for the columns that the pipeline's steps give" * chain.has_steps
    title += f", on the scale of {transform_name(chain.targets)}(y)" * bool(chain.targets)
    labels = _renamed(own.labels, chain) if isinstance(chain.estimator, LinearGibbs) else own.labels
    return replace(own, title=title, labels=labels, certificate=certificate, refusal=refusal)


def predict_interval(
    fitted: Any, X: Any, level: float = 0.9, kind: str = "prediction", **options: Any
) -> Array:
    """Return the intervals of a fitted regressor, pipeline or search, in the units of y.

    Parameters
    ----------
    fitted : estimator
        A regressor that has a `predict_interval`, alone or within the wrappers that `certify`
        opens. Any step may come before it. A `TransformedTargetRegressor` maps the intervals back
        through its inverse, which should be monotone on each side of zero.
    X : array-like of shape (n_rows, n_columns)
        Rows as you would give them to ``fitted.predict``.
    level, kind, **options
        As in `GibbsRegressor.predict_interval`, such as `exposure`.

    Returns
    -------
    ndarray of shape (n_rows, 2)

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.compose import TransformedTargetRegressor
    >>> from sklearn.datasets import load_diabetes
    >>> from skpacbayes import GibbsRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> inner = GibbsRegressor(random_state=0)
    >>> model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp).fit(X, y)
    >>> bool(predict_interval(model, X).min() > 0)
    True
    """
    chain = open_up(fitted, "predict_interval", "predict_interval")
    ends = chain.estimator.predict_interval(chain.transform(X), level, kind, **options)
    return interval_in_units_of_y(chain.targets, ends) if chain.targets else ends


def find_errors(fitted: Any, X: Any, y: Any = None, **side: Any) -> ErrorReport:
    """List the values that a fitted estimator, pipeline or search takes to be wrong.

    Parameters
    ----------
    fitted : estimator
        An estimator that has `find_errors`, alone or within the wrappers that `certify` opens. The
        report is about the columns that the last step gives, and after a
        `TransformedTargetRegressor` about the transformed y.
    X, y, **side
        As in `GibbsRegressor.find_errors`. X is as you would give it to ``fitted.predict``.

    Returns
    -------
    ErrorReport

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skpacbayes import MoMGibbsRegressor
    >>> X = load_iris(as_frame=True).data
    >>> y = X.pop("petal width (cm)")
    >>> X.iloc[7, 0] = 50.0
    >>> model = MoMGibbsRegressor(n_draws=64, random_state=0)
    >>> search = GridSearchCV(model, {"temperature": [1.0]}, cv=2).fit(X, y)
    >>> find_errors(search, X).rows.tolist()
    [7]
    """
    chain = open_up(fitted, "find_errors", "find_errors")
    for target in chain.targets if y is not None else ():
        y = np.ravel(target.transform(np.reshape(y, (-1, 1))))
    table = chain.transform(X)
    report = chain.estimator.find_errors(table, y, **side)
    if is_frame(table):
        return report
    # A step that gives arrays has dropped the labels of the rows and of the columns.
    names, labels = report.names, row_labels(X)
    if isinstance(chain.estimator, LinearGibbs) and chain.estimator.features_ is None:
        own = coefficient_names(chain)
        names = [*own, *names[len(own) :]]
    rows, columns = report.positions.T
    labelled = np.fromiter((labels[row] for row in rows), object, len(rows))
    return replace(report, names=names, rows=labelled, columns=np.array(names, object)[columns])


def open_up(fitted: Any, method: str, purpose: str) -> Chain:
    """Unwrap down to a fitted estimator of this package, which must have `method`."""
    chain = unwrap(fitted)
    if not (isinstance(chain.estimator, CertifiedEstimator) and hasattr(chain.estimator, method)):
        raise ValueError(
            f"{purpose} needs an estimator of skpacbayes that has {method}, as its linear "
            f"{'regressors' if method == 'predict_interval' else 'estimators'} do, alone or within "
            f"pipelines and searches; got a {type(chain.estimator).__name__}."
        )
    check_is_fitted(chain.estimator)
    return chain


def _renamed(labels: dict[str, list[Any]], chain: Chain) -> dict[str, list[Any]]:
    """Each class lists its coefficients, and then its intercept or the like."""
    names = coefficient_names(chain)
    if names == feature_names(chain.estimator):
        return labels
    n_outputs = chain.estimator.posterior_._scaling.n_outputs
    names += [f"({name})" if name in names else name for name in chain.estimator._constants()]
    return {**labels, "feature": names * n_outputs}


def coefficient_names(chain: Chain) -> list[str]:
    """Return a name for each column in which the estimator is linear."""
    estimator, names = chain.estimator, None
    own = feature_names(estimator)
    if hasattr(estimator, "feature_names_in_"):
        return own
    for _, step in chain.steps:
        names = _names_after(step, names)
    if names is not None and estimator.features_ is not None:
        names = _names_after(estimator.features_, names)
    return own if names is None or len(names) != len(own) else [str(name) for name in names]


def _names_after(step: Any, names: Any) -> Any:
    """Return the names of a step's output, or None if it does not tell."""
    names = getattr(step, "feature_names_in_", names)
    if is_identity(step):
        return names
    if isinstance(step, Table):
        pairs = zip(step.encoders, names, strict=True)
        step = replace(step, encoders=tuple(replace(each, name=name) for each, name in pairs))
    if hasattr(step, "steps"):  # a Pipeline gives up at the first step that has no names
        for _, part in step.steps:
            names = _names_after(part, names)
        return names
    try:
        return step.get_feature_names_out(names)
    except AttributeError:
        is_by_cell = type(step) is FunctionTransformer and isinstance(step.func, np.ufunc)
        if is_by_cell and names is not None:
            return [f"{step.func.__name__}({name})" for name in names]
        return None

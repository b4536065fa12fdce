"""The documentation that the two voting estimators share."""

from typing import TypeVar

from skpacbayes._estimators.parameters import _DOCS as _LINEAR_DOCS

_Class = TypeVar("_Class", bound=type)

_DOCS = {
    "members": """estimators : list of models or of (name, model) pairs, default=None
        Cloned, and fitted on the anchor rows only. They get X as you give it, so pipelines work.
        Those whose `fit` names ``sample_weight`` get the rows' weights. None is `n_estimators`
        forests of bagged trees, which differ in leaf size and in the columns that a split tries.
    n_estimators : int, default=6
        The number of default members.
    n_trees : int, default=50
        Trees in each default member. The certificate is about one member drawn at random, and a
        single tree errs much more often than a forest.
    max_depth : int, default=None
        The depth of those trees; 1 gives stumps.
    rule : {"gibbs", "occam"}, default="gibbs"
        "occam" gives all the weight to the member with the least Occam bound at δ = 0.05, with R̂
        of the certified loss as its empirical term. It ignores `gamma` and `temperature`.
    risk : str, Risk or callable, default="mean"
        The estimator R̂, as in `GibbsRegressor`. It is taken on the certified rows, which no
        member has seen. A robust risk protects the weights, and not the members' own fits.""",
    "shared": """gamma : float, "auto" or "bound", default="auto"
        γ. "auto" is the Bayes-like value of the loss on the certified rows, and "bound" minimises
        the default certificate, at no cost to its validity.
    temperature : float, default=1.0
        Divides γ, however it was set.
    prior_masses : array-like of shape (n_members,), default=None
        Positive, fixed without the data, and scaled here to add up to 1. None is uniform.
    anchor_fraction : float in [0, 1) or "auto", default="auto"
        The share of the rows that the members are fitted on; "auto" is a half. 0 is for members
        that were fitted on other rows, each in a ``sklearn.frozen.FrozenEstimator``.
    n_jobs : int, default=None
        Members fitted or run at a time; -1 is all cores. The result does not depend on it.
    random_state : int, RandomState or None, default=None
        Seeds the split, and any seed that a member leaves at None.""",
    "attributes": """estimators_ : list of models
        The fitted members, without their names.
    weights_ : ndarray of shape (n_members,)
        The posterior. It adds up to 1.
    gamma_ : float
        Infinite with ``rule="occam"``.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        If X had column names.""",
}


def documented(estimator: _Class) -> _Class:
    """Fill the ``{sections}`` of a class's docstring."""
    estimator.__doc__ = estimator.__doc__ and estimator.__doc__.format(**(_LINEAR_DOCS | _DOCS))
    return estimator

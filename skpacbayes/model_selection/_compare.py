"""Cross-validate several estimators on the same splits, clean and corrupted."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    check_cv,
)
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state, indexable
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from skpacbayes._checks import check_choice, check_count, check_flag, check_number
from skpacbayes._estimators.inputs import labels, responses
from skpacbayes._estimators.labelling import read_labelling
from skpacbayes._estimators.parameters import check_jobs
from skpacbayes._families.censored import censoring
from skpacbayes._families.positive import exposures
from skpacbayes._types import Array
from skpacbayes._warnings import Held, holding_warnings, warn
from skpacbayes.datasets import _LABEL_KINDS, _RESPONSE_KINDS
from skpacbayes.exceptions import ContaminationWarning
from skpacbayes.model_selection._comparison import Comparison
from skpacbayes.model_selection._scores import check_question, class_scoring, regression_scoring
from skpacbayes.model_selection._trial import Split, run_trial

_FRACTIONS = (0.0, 0.1, 0.2)
_CORRUPTED = (
    "On corrupted folds the figure is about the corrupted distribution, bad rows included, {}. It "
    "is indicative: the corruption uses column statistics and a fixed count, so the rows are not "
    "exactly independent."
)
_TEST_FOLDS = {False: "and not about the clean test folds", True: "as the test scores are"}
_CHOSEN_FOLDS = (
    "These folds may depend on the rows. If they are stratified, or cut by size or in order, "
    "a training fold is not an independent sample, and the figure is no guarantee."
)


class _Bar(tqdm):  # type: ignore[type-arg]
    """Only this process draws the bar, so it needs no lock of multiprocessing, as tqdm's is."""

    _lock = threading.RLock()


def compare_posteriors(
    estimators: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    exposure: Any = None,
    censored: Any = None,
    cv: Any = 5,
    corruption: str | Sequence[str] | None = None,
    fractions: Sequence[float] | None = None,
    corrupt_test: bool = False,
    delta: float = 0.05,
    target: str = "draws",
    metric: str | None = None,
    label: Any = None,
    level: float | None = None,
    clip: float | str = "auto",
    n_jobs: int | None = None,
    verbose: int = 1,
    random_state: Any = None,
) -> Comparison:
    """Fit each estimator on the same splits, and gather test errors and certificates.

    Test errors are those of `predict`: the error rate, the RMSE, or the deviance that all the
    estimators of this package have as their loss. Certificates come from `certify`, and by default
    bound something else: the true error rate or capped loss of one fit's *draws*. Each holds on its
    own at `delta`, so after choosing among the estimators, certify the winner with
    ``n_candidates``.

    Parameters
    ----------
    estimators : dict of str to estimator
        All regressors or all classifiers. Any scikit-learn estimator may join as a baseline.
    X : array-like or sparse matrix of shape (n_rows, n_columns)
    y : array-like of shape (n_rows,)
    groups : array-like of shape (n_rows,), default=None
        A label for rows that may depend on each other. The folds keep each group whole, and every
        fit or search that asks for the groups gets them.
    exposure : float or array-like of shape (n_rows,), default=None
        As in `GibbsRegressor.fit`, for estimators that have a deviance as their loss. A baseline
        is fitted on ``y / exposure``, with the exposure as its `sample_weight`.
    censored : array-like of shape (n_rows,), default=None
        As in `GibbsRegressor.fit`. The score is then 1 less the concordance, and the robust score
        is `robust_scorer`'s for the first loss. A baseline is fitted on y as it was recorded.
    cv : int, splitter or iterable of (train, test), default=5
        A number gives shuffled folds that are *not* stratified, since a certificate needs
        independent rows. With anything but a shuffled `KFold`, `RepeatedKFold` or `ShuffleSplit`
        (with `groups`, a shuffled `GroupKFold` or `GroupShuffleSplit`), the certificates are
        marked as no guarantee.
    corruption : str, list of str or None, default=None
        Kinds of `skpacbayes.datasets.contaminate`, applied to the training folds. There a
        certificate is about the corrupted distribution, and is marked as indicative, because
        the corruption ties the rows together through their column statistics. For a model of counts
        or amounts, no response is taken below the fold's least.
    fractions : list of float in [0, 1], default=None
        The shares of rows to corrupt; None is 0, 0.1 and 0.2. For "cells" it is a share of each
        column's cells, of which 0.02 is already many.
    corrupt_test : bool, default=False
        Corrupt the test folds in the same way, as new rows are when they come from the same
        source. With "cells" and "units" their y stays right; other kinds spoil it there too.
    delta : float in (0, 1), default=0.05
    target, metric, label, level
        What to certify, as in `GibbsRegressor.certificate`. A `metric` is also measured on the
        test folds. Bad rows swamp the capped loss, so compare robust regressors by
        ``metric="error_quantile"``, at a `level` below the share of good rows.
    clip : float or "auto", default="auto"
        Replaces the `clip` of every regressor of this package, so that certificates compare.
        "auto" is twice a robust scale of y on each *test* fold, which holds no certified row.
        For a deviance it comes from that fold's deviances.
    n_jobs : int, default=None
        Fits to run at once, on joblib's current backend. The result does not depend on it.
    verbose : int, default=1
        1 shows a progress bar of the fits that have been handed to the workers.
    random_state : int, RandomState or None, default=None
        Seeds the folds of an integer `cv`, the corruption, and each estimator that has no seed.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skpacbayes import GibbsRegressor
    >>> models = {"gibbs": GibbsRegressor(), "ridge": Ridge()}
    >>> result = compare_posteriors(models, *load_diabetes(return_X_y=True), cv=2, verbose=0)
    >>> result.score_name, len(result.records)
    ('RMSE', 4)
    """
    classifies = _check_estimators(estimators)
    first = next(iter(estimators.values()))
    given = y
    X, y = indexable(X, labels(first, y) if classifies else responses(first, y))
    if classifies and exposure is not None:
        raise ValueError("exposure multiplies a regressor's predictions, not a classifier's.")
    if censored is not None and (classifies or exposure is not None):
        raise ValueError("censored is for regressors, and cannot be used with exposure.")
    side = {} if exposure is None else {"exposure": exposures(exposure, len(y))}
    side |= {} if censored is None else {"censored": censoring(censored, len(y))}
    if classifies:
        scoring = class_scoring(estimators.values(), given, np.unique(y))
    else:
        scoring = regression_scoring(estimators.values(), is_censored=censored is not None)
    conditions = _conditions(corruption, fractions, _LABEL_KINDS if classifies else _RESPONSE_KINDS)
    if (corrupt_test := check_flag("corrupt_test", corrupt_test)) and corruption is None:
        raise ValueError("corrupt_test needs a corruption, such as 'cells'.")
    question = check_question(scoring.order, delta, target, metric, label, level)
    clip = check_number("clip", clip, words=("auto",))
    if classifies and clip != "auto":
        raise ValueError("clip is for regressors; a classifier's certificate is an error rate.")
    verbose = verbose if isinstance(verbose, bool) else check_count("verbose", verbose, 0)
    rng = check_random_state(random_state)
    codes = read_labelling(groups, None, len(y)).groups
    if isinstance(cv, Integral):
        kind_of_folds, groups = KFold if codes is None else GroupKFold, codes
        cv = kind_of_folds(check_count("cv", cv, 2), shuffle=True, random_state=rng.randint(2**31))
    elif cv is None:
        raise ValueError("cv must be a number of folds, a splitter or a list of splits; got None.")
    folds = check_cv(cv).split(X, y, *([] if groups is None else [groups]))
    splits = [_split(train, test, y, codes, clip, rng) for train, test in folds]
    splits = [replace(split, corrupts_test=corrupt_test) for split in splits]
    if not splits:
        raise ValueError("cv gave no splits.")

    # The clean fits are the same for every kind, and are made once.
    rows = list(product(conditions, estimators, range(len(splits))))
    keys = [(name, i, kind if share else None, share) for (kind, share), name, i in rows]
    trials = list(dict.fromkeys(keys))
    # The bar counts fits as they are handed out, since not every backend yields them as they end.
    queue = _Bar(trials, desc="Comparing", unit=" fits") if verbose else trials
    quiet = delayed(_quiet_trial)
    measured = Parallel(n_jobs=check_jobs(n_jobs))(
        quiet(estimators[name], X, y, side, splits[i], kind, share, question, scoring)
        for name, i, kind, share in queue
    )
    results = dict(zip(trials, (record for record, _ in measured), strict=True))
    _warn_once(trials, [held for _, held in measured])

    records = []
    for ((kind, share), name, i), key in zip(rows, keys, strict=True):
        caveats = [_CORRUPTED.format(_TEST_FOLDS[corrupt_test])] * (share > 0)
        caveats += [_CHOSEN_FOLDS] * (not _is_blind(cv, codes))
        place = {"estimator": name, "corruption": kind, "fraction": share, "split": i}
        caveat = " ".join(caveats) if caveats and results[key]["refusal"] is None else None
        records.append({**place, **results[key], "caveat": caveat})
    has_slopes = any(record["coef"] is not None for record in records)
    return Comparison(
        records=records,
        score_name=scoring.names[0],
        robust_score_name=scoring.names[1],
        unit="rows" if codes is None else "groups",
        column_scales=_column_scales(X) if has_slopes else {},
        corrupt_test=corrupt_test,
        **vars(question),
    )


def _quiet_trial(*arguments: Any) -> tuple[dict[str, Any], Held]:
    with holding_warnings() as held:
        return run_trial(*arguments), held


def _warn_once(trials: list[tuple[str, int, Any, float]], warnings: list[Held]) -> None:
    """Give each kind of warning once for each estimator. Planted errors are no news."""
    found = defaultdict(list)
    for (name, _, kind, _), held in zip(trials, warnings, strict=True):
        for source, (message, category) in held.items():
            if kind is None or category is not ContaminationWarning:
                found[name, source, category].append(message)
    for (name, _, category), messages in found.items():
        warn(f"In {len(messages)} of the fits of {name!r}: {messages[0]}", category)


def _check_estimators(estimators: Any) -> bool:
    """Return whether they are classifiers."""
    if not isinstance(estimators, Mapping) or not estimators:
        raise ValueError(f"estimators must be a non-empty dict by name; got {estimators!r}.")
    for name, estimator in estimators.items():
        if not isinstance(estimator, BaseEstimator):
            raise ValueError(f"estimators[{name!r}] is not an estimator object: {estimator!r}.")
    if all(map(is_classifier, estimators.values())):
        return True
    if all(map(is_regressor, estimators.values())):
        return False
    raise ValueError("estimators must be all regressors or all classifiers.")


def _conditions(corruption: Any, fractions: Any, kinds: Sequence[str]) -> list[tuple[Any, float]]:
    if corruption is None:
        if fractions is not None:
            raise ValueError(f"fractions needs a corruption, such as {kinds[0]!r}.")
        return [(None, 0.0)]
    given = _FRACTIONS if fractions is None else fractions
    shares = [check_number("fractions", f, 0, 1, ends="[]") for f in np.ravel(given).tolist()]
    chosen = [check_choice("corruption", kind, kinds) for kind in np.ravel(corruption).tolist()]
    if not shares or not chosen:
        raise ValueError("corruption and fractions must not be empty.")
    return list(dict.fromkeys(product(chosen, shares)))


def _is_blind(cv: Any, groups: Array | None) -> bool:
    """Return whether the folds are drawn without regard to the rows or groups that fill them."""
    if groups is not None:
        return type(cv) is GroupShuffleSplit or (type(cv) is GroupKFold and cv.shuffle)
    return type(cv) in (RepeatedKFold, ShuffleSplit) or (type(cv) is KFold and cv.shuffle)


def _split(
    train: Any, test: Any, y: Array, groups: Array | None, clip: Any, rng: np.random.RandomState
) -> Split:
    train, test = np.arange(len(y))[train], np.arange(len(y))[test]
    if not len(train) or not len(test) or np.isin(test, train).any():
        raise ValueError("cv must give training and test folds that are disjoint and not empty.")
    if groups is not None and np.isin(groups[test], groups[train]).any():
        raise ValueError(
            "cv puts rows of one group in both a training fold and its test fold. With groups, "
            "give a number of folds, or a splitter such as GroupKFold."
        )
    own = None if groups is None else groups[train]
    return Split(train, test, own, clip, rng.randint(2**31), rng.randint(2**31))


def _column_scales(X: Any) -> dict[str, float]:
    scaler = StandardScaler(with_mean=False).fit(X)
    return dict(zip(scaler.get_feature_names_out().tolist(), scaler.scale_.tolist(), strict=True))

"""Signs that the classes of y are not those that the user meant: a slip, or a lost order."""

from difflib import get_close_matches

import numpy as np
from scipy import linalg, stats
from sklearn.isotonic import isotonic_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

from skpacbayes._families.noise import sample_positions
from skpacbayes._types import Array, Matrix
from skpacbayes._warnings import warn

_FEW, _RARER = 2, 20  # a slip has so few rows, or a like name, and is so many times rarer
_ALIKE = 0.65  # "yse" and "yes" share two letters in three
_CHANCE = 1e-4  # of so large a departure from an order that is right
_LEAST_GAIN = 0.01  # nats for each row
_MOST_ROWS, _STEPS = 3000, 20
ENCODED = (
    "scikit-learn's stacking, voting and cross_val_predict number text labels in alphabetical "
    "order, even those of an ordered category. Give those tools each label's rank as y, such as "
    "y.cat.codes, with loss='ordinal'."
)


def warn_of_slips(classes: Array, counts: Array) -> None:
    """Name the classes that are far rarer than all the others, or than one with a like name.

    They stay classes, because "atypical" is as near to "typical" as "yse" is to "yes".
    """
    names, is_few = classes.tolist(), counts <= _FEW
    stands_apart = np.sum(~is_few) > 1 and counts[~is_few].min() >= _RARER
    slips = []
    for name, count in zip(names, counts, strict=True):
        common = classes[counts >= _RARER * count].tolist() if isinstance(name, str) else []
        alike = get_close_matches(name, common, 1, _ALIKE) if common else []
        if len(names) > 2 and (alike or (stands_apart and count <= _FEW)):
            slips.append(f"{name!r} in {count}" + "".join(f" (like {each!r})" for each in alike))
    if slips:
        warn(
            f"y has {len(names)} classes, and some occur in very few of its {counts.sum():,} rows: "
            f"{', '.join(slips[:5])}. Each is fitted as a class of its own, with a column in "
            "predict_proba. If it is a typing error, correct it or drop its rows."
        )


def warn_of_order(order: Array, X: Matrix, codes: Array) -> None:
    """Warn if `order` may be an accident of the alphabet, and the rows contradict it.

    Each class is given the number that the columns predict best. That is done once freely, and once
    with numbers that follow the order, and the two fits are compared by their likelihood ratio.
    """
    names = order.tolist()
    is_text, some = isinstance(names[0], str), sample_positions(len(codes), _MOST_ROWS)
    present, codes = np.unique(codes[some], return_inverse=True)
    if len(present) < 3 or names != (sorted(names) if is_text else list(range(len(names)))):
        return
    # Predictions out of fold stand for the columns, of which many would fit any numbers.
    members, counts = np.eye(len(present))[codes], np.bincount(codes)
    Z = StandardScaler(with_mean=False).set_output(transform="default").fit_transform(X[some])
    folds = KFold(3, shuffle=True, random_state=0)
    guesses = cross_val_predict(Ridge(X.shape[1] / 4), Z, members, cv=folds)
    shared = members.T @ linalg.orth(guesses - guesses.mean(axis=0), 1e-6)
    explained, rising = shared @ shared.T, np.arange(len(counts), dtype=float)
    sizes, axes = linalg.eigh(explained, np.diag(counts))
    for _ in range(_STEPS):
        rising = isotonic_regression(explained @ rising / counts, sample_weight=counts)
        rising /= np.sqrt(counts @ rising**2) or 1.0
    ordered, free = np.clip([rising @ explained @ rising, sizes[-1]], 0, 1 - 1e-9)
    nats = len(codes) / 2 * np.log((1 - ordered) / (1 - free))
    if nats > max(stats.chi2.isf(_CHANCE, len(counts)) / 2, _LEAST_GAIN * len(codes)):
        better = order[present[np.argsort(axes[:, -1])]].tolist()
        advice = "List the categories from the lowest to the highest." if is_text else ENCODED
        warn(
            f"loss='ordinal' took the classes in the order {names}, but the columns put them in "
            f"the order {better}, or its reverse, so the fit may be poor. {advice} If the order is "
            "right, loss='log_loss' may suit these rows better."
        )

"""The warning for predictions that a log link has carried far above every training response."""

from typing import Any

import numpy as np
from scipy import sparse

from skpacbayes._estimators.reports import feature_names
from skpacbayes._types import Array, Matrix
from skpacbayes._warnings import warn

# A mean lies below most of its own tail, so one this far above the largest response has no support.
_FACTOR = 3.0


def warn_if_runaway(estimator: Any, X: Matrix, scores: Array, offset: Array | None) -> None:
    """`scores` are the log means of the rows of X, with `offset` added."""
    if (top := estimator._fit_.top_log_rate) is None:
        return
    excess = scores - (0.0 if offset is None else offset) - top
    if not (n_high := np.count_nonzero(excess > np.log(_FACTOR))):
        return
    worst = int(excess.argmax())
    row = X[[worst]].toarray()[0] if sparse.issparse(X) else X[worst]
    column = int(np.argmax(estimator.coef_ * (row - estimator.posterior_._scaling.x_center)))
    warn(
        f"The prediction for {n_high} of the {len(scores)} rows is over {_FACTOR:g} times the "
        f"highest rate in the training rows, and may be absurd. The worst is at position {worst}, "
        f"mostly because {feature_names(estimator)[column]!r} is {row[column]:.4g} there. A log "
        "link grows exponentially, so check that row. If the column has a long tail, fit on its "
        "logarithm."
    )

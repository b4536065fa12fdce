"""The exposure of each row, by which a mean with a log link is multiplied."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from skpacbayes._estimators.parts import fits, walk
from skpacbayes._families.family import Family
from skpacbayes._types import Array

_RANGE = (1e-30, 1e30)  # so that a rate, and its powers, stay within float64


def exposure_offset(family: Family, exposure: Any, n_rows: int) -> Array | None:
    """Return what the exposure adds to each row's score, or None if there is none."""
    if exposure is None:
        return None
    family.offset(np.ones(0))  # a family that takes none says so first
    return family.offset(exposures(exposure, n_rows))


def exposures(exposure: Any, n_rows: int) -> Array:
    """Return one positive number for each row."""
    if np.asarray(exposure).dtype.kind in "mM":
        raise ValueError("exposure must be numbers. Divide a duration by its unit, such as a day.")
    given = np.full(n_rows, exposure) if np.ndim(exposure) == 0 else exposure
    try:
        values = check_array(given, ensure_2d=False, dtype=float, input_name="exposure")
    except (TypeError, ValueError) as error:
        raise ValueError(f"exposure must hold a finite number for each row: {error}") from error
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"exposure has shape {values.shape}, and X has {n_rows} rows.")
    if values.min() <= 0:
        raise ValueError(
            f"exposure must be positive, and {np.count_nonzero(values <= 0)} of its values are not "
            f"(the least is {values.min():g}). Pass the exposure itself, not its logarithm, and "
            "drop rows that had none."
        )
    if not _RANGE[0] <= values.min() <= values.max() <= _RANGE[1]:
        raise ValueError(f"exposure must lie between {_RANGE[0]:g} and {_RANGE[1]:g}. Rescale it.")
    return values.ravel()


def check_needs_no_exposure(estimator: Any) -> None:
    """Refuse to compare totals with the rates of a model that was fitted with exposures."""
    if any(getattr(part, "_has_exposure_", False) for _, part in walk(estimator, fits)):
        raise ValueError(
            "This model was fitted with exposure, so y cannot be judged without it. "
            "Pass exposure=, or exposure=1 if y holds rates. In a search or a cross-validation, "
            "enable metadata routing and call set_score_request(exposure=True)."
        )

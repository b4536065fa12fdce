"""The chance that a row of the second class scores above one of the first. A tie counts half."""

from functools import reduce

import numpy as np

from skpacbayes._core.measurement import Draws, Measurement
from skpacbayes._core.methods import mean_bound
from skpacbayes._core.options import Options
from skpacbayes._core.quantity import Claim, Quantity
from skpacbayes._core.rows import Rows
from skpacbayes._quantities.error_rate import class_losses
from skpacbayes._threads import slices

# More matchings steady the estimate, and do not change the bound's form.
_COMPARISONS, _MOST_MATCHINGS = 2**21, 256


class AUC(Quantity):
    """Given the labels, a matching of each row of the smaller class with its own row of the larger
    gives independent pairs. By Jensen's inequality, the mean over several such matchings obeys
    any bound that needs only a mean.
    """

    @property
    def name(self) -> str:
        return "auc"

    def claim(self, measurement: Measurement, options: Options) -> Claim:
        options.require_plain("metric='auc'")
        options.refuse_bad_rows("AUC")
        if measurement.has_groups:
            raise ValueError(
                "metric='auc' needs independent rows, and this fit has groups. Use "
                "'balanced_error', 'class_error' or 'brier'."
            )
        if options.is_averaged(measurement):
            raise ValueError(
                "The AUC of the draws says nothing about that of their mean probabilities. For "
                "target='predict', fit with predict_with='draw'."
            )
        n = int(class_losses(measurement, options).tally.counts.min())
        misranked = measurement.reading("misranked")
        bound = mean_bound(misranked, n, measurement.kl, options, options.budget)
        details = {"metric": self.name, "method": options.method.replace("betting", "kl")}
        return Claim(1 - bound, 0.0, 1 - misranked, n, measurement.kl, 0.5, details)


def misranked_share(draws: Draws, rows: Rows) -> float:
    """Return the mean of 1 - AUC over equally weighted draws, on matchings that ignore X."""
    few, many = sorted((np.flatnonzero(rows.y == code) for code in (0, 1)), key=len)
    if not len(few):
        return np.nan
    n_matchings = int(np.clip(_COMPARISONS // (len(few) * len(draws.theta)), 1, _MOST_MATCHINGS))
    n_runs = min(len(many) // len(few), n_matchings)
    n_shifts = n_matchings // n_runs
    own, other = (draws.model.scorer(draws.theta, rows.take(each)) for each in (few, many))
    below = 0
    # A row with several readings takes the least favourable score.
    ends = (np.minimum, np.maximum) if rows.y[few[0]] == 1 else (np.maximum, np.minimum)
    for part in slices(len(few), own.tile_rows):
        scores = reduce(ends[0], own.readings(part))
        for start in len(few) * np.arange(n_runs):
            rivals = reduce(ends[1], other.readings(slice(start + part.start, start + part.stop)))
            for shift in range(n_shifts):
                rolled = np.roll(rivals, shift, axis=0) if shift else rivals
                below += int(np.count_nonzero(scores < rolled) + np.count_nonzero(scores <= rolled))
    share = below / (2 * len(few) * n_runs * n_shifts * len(draws.theta))
    return share if rows.y[few[0]] == 1 else 1 - share

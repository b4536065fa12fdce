"""The law of a cell given the rest of its row, and the accidents that compete with it.

A panel is a few columns that predict each other. Nothing here lets one row affect another.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from skpacbayes._errors.cells_margins import DECIMAL_FACTORS, FAR, Margins, wild_density
from skpacbayes._storage import stored
from skpacbayes._types import Array

# The accidents, in the order of `Panel.rates`: the decimal factors, then these.
SIGN, UNIT, ZERO, WILD, CODE = range(len(DECIMAL_FACTORS), len(DECIMAL_FACTORS) + 5)
LEAST_RATE = 1e-4
RARE = 3.0
_NOTABLE = 2.0  # scales of the residual, within which a cell is not examined
_ROW_DF = 8.0  # the row's Student-t: a row that is unusual elsewhere is predicted less sharply
_DECAY = 1.0  # beyond so many sds of its column, a right value's tail is exponential
_TIE_MASS = 0.2  # a common value keeps this part of its share in any row
_ROUNDS = 6


@stored("cell_gaussian")
@dataclass(frozen=True)
class Gaussian:
    """A normal law of the standardised columns ``(x - mean) / sd``."""

    mean: Array
    sd: Array
    precision: Array

    def predict(self, X: Array, hidden: Array) -> tuple[Array, Array, Array]:
        """Predict every cell from the other cells of its row that are not `hidden`.

        Returns the means, the variances, and the squared Mahalanobis lengths of those other cells.
        """
        P = self.precision
        Z = np.where(hidden, 0.0, (X - self.mean) / self.sd)
        pulls, sharpness = Z @ P, np.tile(P.diagonal(), (len(X), 1))
        counts = hidden.sum(axis=1)
        for count in np.flatnonzero(np.bincount(counts)[1:]) + 1:
            rows = np.flatnonzero(counts == count)
            at = np.nonzero(hidden[rows])[1].reshape(-1, count)
            block = P[at[:, :, None], at[:, None, :]]
            covariance = 1 / block if count == 1 else np.linalg.inv(block)
            cells, links = (rows[:, None], at), P[at]
            spill = covariance @ links
            Z[cells] = -(covariance @ pulls[cells][..., None])[..., 0]
            pulls[rows] = Z[rows] @ P
            sharpness[rows] -= np.einsum("rkd,rkd->rd", links, spill)
            sharpness[cells] = 1 / covariance.diagonal(axis1=1, axis2=2)
        residuals = pulls / sharpness
        lengths = np.einsum("rd,rd->r", Z, pulls)[:, None] - pulls * residuals
        return self.mean + self.sd * (Z - residuals), self.sd**2 / sharpness, lengths.clip(0)

    @property
    def least_variances(self) -> Array:
        return self.sd**2 / self.precision.diagonal()


@dataclass(frozen=True)
class Examined:
    """Some cells, with the Student-t that their rows give to their warped values."""

    rows: Array
    columns: Array
    values: Array
    means: Array
    scales: Array

    def take(self, chosen: Array) -> "Examined":
        return Examined(*(field[chosen] for field in vars(self).values()))


@stored("cell_panel")
@dataclass(frozen=True)
class Panel:
    """The model of the `judged` ones among a table's `columns`.

    A right cell's residual is Student's t with `tails` degrees of freedom, at `scales` times the
    normal law's sd. `units` is each column's own wrong factor, and `rates` (CODE, n_columns) the
    chance of each accident.
    """

    columns: Array
    judged: Array
    margins: Margins
    warped: Gaussian
    scales: Array
    tails: Array
    units: Array
    rates: Array

    def factors(self, at: Array) -> Array:
        """Return the factors of the accidents up to UNIT, for cells of the columns `at`."""
        factors = np.empty((UNIT + 1, len(at)))
        factors[:SIGN], factors[SIGN], factors[UNIT] = DECIMAL_FACTORS[:, None], -1, self.units[at]
        return factors

    def predict(self, scores: Array, hidden: Array) -> tuple[Array, Array]:
        """Return the centre and the scale of every warped cell's law."""
        means, variances, lengths = self.warped.predict(scores, hidden)
        n_others = (~hidden).sum(axis=1, keepdims=True) - ~hidden
        variances += (self.scales**2 - 1) * self.warped.least_variances
        return means, np.sqrt(variances * (_ROW_DF + lengths) / (_ROW_DF + n_others))

    def density(self, cells: Examined, values: Array) -> Array:
        """Return the density of `values` (..., n_cells) as the right contents of `cells`."""
        at, means, tails = cells.columns, cells.means, self.tails[cells.columns]
        scores = self.margins.warp(values, at)
        rarity, expected = self.margins.rarity(scores, at), self.margins.rarity(means, at)
        beyond = np.abs(rarity) - np.maximum(np.sign(rarity) * expected, 0)
        height = gammaln((tails + 1) / 2) - gammaln(tails / 2) - np.log(np.pi * tails) / 2
        fall = (tails + 1) / 2 * np.log1p(((scores - means) / cells.scales) ** 2 / tails)
        log_density = np.maximum(height - fall - _DECAY * beyond.clip(0), -200)
        return np.exp(log_density) * self.margins.slope(values, at) / cells.scales

    def likelihood_ratios(self, cells: Examined) -> Array:
        """Return the density of each cell under each accident ÷ that of its being right."""
        margins, at, values = self.margins, cells.columns, cells.values
        factors, spread = self.factors(at), margins.spread[at]
        densities = self.density(cells, np.vstack([values, values / factors]))
        ratios = np.empty((CODE, len(at)))
        ratios[:ZERO] = densities[1:] / np.abs(factors) * (values != 0)
        # Point masses are spread over the column's own width, to be compared with densities.
        ratios[ZERO] = (values == 0) / spread
        ratios[WILD] = wild_density(values, margins.median[at], spread)
        share = (margins.shares[:, at] * (margins.ties[:, at] == values)).sum(axis=0)
        return ratios / (densities[0] + _TIE_MASS * share / spread)

    def examine(self, X: Array) -> tuple[Examined, Array]:
        """Return the cells that stand out from their rows, and the mask of cells not to rely on.

        The cells that are extreme on their own are set aside first. Then each round clears those
        that the rest of the row explains, and accuses one more: else one bad cell would convict
        its neighbours.
        """
        scores, is_code = self.margins.warp(X), self.margins.is_code(X) & self.judged
        absent = np.isnan(X) | is_code
        is_open = self.judged & ~absent
        rarities = np.abs(self.margins.rarity(scores))
        hidden = absent | (is_open & (rarities > RARE))
        means, scales, active = np.empty_like(X), np.empty_like(X), np.arange(len(X))
        for rounds_left in range(_ROUNDS)[::-1]:
            means[active], scales[active] = self.predict(scores[active], before := hidden[active])
            rows, at = np.nonzero(
                (_notable(scores, means, scales, active) | (rarities[active] > 0)) & is_open[active]
            )
            place = active[rows], at
            cells = Examined(*place, X[place], means[place], scales[place])
            odds = np.zeros(before.shape)
            odds[rows, at] = (self.rates[:, at] * self.likelihood_ratios(cells)).sum(axis=0)
            after = absent[active] | (before & (odds > 1))
            fresh = np.where(before, 0, odds)
            worst = np.arange(len(active)), fresh.argmax(axis=1)
            after[worst] |= fresh[worst] > 1
            is_changed = (after != before).any(axis=1)
            if not (rounds_left and is_changed.any()):
                break
            hidden[active] = after
            active = active[is_changed]
        place = np.nonzero(
            (_notable(scores, means, scales, slice(None)) | (rarities > 0)) & is_open
        )
        return Examined(*place, X[place], means[place], scales[place]), hidden


def _notable(scores: Array, means: Array, scales: Array, rows: Array | slice) -> Array:
    return np.abs(scores[rows] - means[rows]) > _NOTABLE * np.minimum(scales[rows], FAR / _NOTABLE)

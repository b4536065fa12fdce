"""The law of a cell given the rest of its row, and the accidents that compete with it.

A panel is a few columns that predict each other. Nothing here lets one row affect another.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from skpacbayes._errors.cells_margins import (
    DECIMAL_FACTORS,
    FAR,
    RARE,
    Tails,
    Ties,
    Warps,
    chances_of_slips,
)
from skpacbayes._storage import stored
from skpacbayes._types import Array

# The accidents, in the order of `Panel.rates`: the decimal factors, and then these.
SIGN, UNIT, ZERO, WILD, N_ACCIDENTS = range(len(DECIMAL_FACTORS), len(DECIMAL_FACTORS) + 5)
# A wild value is often exactly one of these. A right one is only by chance, within a width of 1.
USUAL_CODES = (-999, -9999, -99999)
LEAST_RATE = 1e-4
MOST_ZEROS = 0.02  # the share of a column that accidents may set to 0, unless 0 is its code
_ROW_DF = 20.0  # of the row's Student-t: a row that is odd elsewhere is predicted less sharply
_TIE_MASS = 0.1  # a common value keeps this part of its share in any row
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
        Z = np.where(hidden, 0.0, (X - self.mean) / self.sd).clip(-1e30, 1e30)
        pulls, sharpness = Z @ P, np.tile(P.diagonal(), (len(X), 1))
        counts = hidden.sum(axis=1)
        for count in np.flatnonzero(np.bincount(counts)[1:]) + 1:
            rows = np.flatnonzero(counts == count)
            at = np.nonzero(hidden[rows])[1].reshape(-1, count)
            block = P[at[:, :, None], at[:, None, :]]
            covariance = 1 / block if count == 1 else np.linalg.inv(block)
            cells, links = (rows[:, None], at), P[at]
            Z[cells] = -(covariance @ pulls[cells][..., None])[..., 0]
            pulls[rows] = Z[rows] @ P
            sharpness[rows] -= np.einsum("rkd,rkd->rd", links, covariance @ links)
            sharpness[cells] = 1 / covariance.diagonal(axis1=1, axis2=2)
        residuals = pulls / sharpness
        lengths = np.einsum("rd,rd->r", Z, pulls)[:, None] - pulls * residuals
        return self.mean + self.sd * (Z - residuals), self.sd**2 / sharpness, np.abs(lengths)


@dataclass(frozen=True)
class Examined:
    """Some cells, with the centre and the scale that their rows give to their normal scores."""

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

    A right cell's residual is Student's t with `dfs` degrees of freedom, at `scales` times the
    normal law's sd, and thinned by the column's own tails. `units` is each column's own wrong
    factor, and `rates` (N_ACCIDENTS, n_columns) the chance of each accident.
    """

    columns: Array
    judged: Array
    warps: Warps
    tails: Tails
    ties: Ties
    law: Gaussian
    scales: Array
    dfs: Array
    units: Array
    rates: Array

    def factors(self, at: Array) -> Array:
        """Return the factors of the accidents before ZERO, for cells of the columns `at`."""
        factors = np.empty((ZERO, len(at)))
        factors[:SIGN], factors[SIGN], factors[UNIT] = DECIMAL_FACTORS[:, None], -1, self.units[at]
        return factors

    def predict(self, scores: Array, hidden: Array) -> tuple[Array, Array]:
        """Return the centre and the scale of every cell's score."""
        means, variances, lengths = self.law.predict(scores, hidden)
        n_others = hidden.shape[1] - 1 - hidden.sum(axis=1, keepdims=True) + hidden
        variances += (self.scales**2 - 1) * self.law.sd**2 / self.law.precision.diagonal()
        return means, np.sqrt(np.abs(variances) * (_ROW_DF + lengths) / (_ROW_DF + n_others))

    def density(self, cells: Examined, values: Array) -> Array:
        """Return the density of `values` (..., n_cells) as the right contents of `cells`."""
        at, means, dfs = cells.columns, cells.means, self.dfs[cells.columns]
        scores = self.warps.scores(values, at)
        rarity, expected = self.tails.rarity(scores, at), self.tails.rarity(means, at)
        surprise = np.maximum(np.abs(rarity) - np.maximum(np.sign(rarity) * expected, 0), 0)
        log_density = log_student((scores - means) / cells.scales, dfs) - surprise
        return np.exp(np.maximum(log_density, -200)) * self.warps.slopes(values, at) / cells.scales

    def likelihood_ratios(self, cells: Examined) -> Array:
        """Return the density of each cell under each accident ÷ that of its being right."""
        at, values = cells.columns, cells.values
        factors, spread = self.factors(at), self.warps.spread[at]
        densities = self.density(cells, np.vstack([values, values / factors]))
        ratios = np.empty((N_ACCIDENTS, len(at)))
        ratios[:ZERO] = densities[1:] / np.abs(factors) * (values != 0)
        ratios[:SIGN] *= chances_of_slips(values, self.ties.grid[at])
        # Point masses are spread over the column's own width, to be compared with densities.
        ratios[ZERO], ratios[WILD] = (values == 0) / spread, self.warps.wild_density(values, at)
        ratios[WILD] += np.isin(values, USUAL_CODES) / len(USUAL_CODES)
        # A right 0 is a floor, whose mass is that of the tail beyond it.
        tail = cells.scales / (FAR * self.warps.slopes(values, at))
        densities[0] *= np.where(values == 0, np.minimum(tail, spread) / spread, 1)
        # Of a heap of zeros, all that accidents cannot account for are right.
        shares = self.ties.share(values, at)
        spare = (values == 0) * (shares - MOST_ZEROS)
        return ratios / (densities[0] + np.maximum(_TIE_MASS * shares, spare) / spread)

    def odds(self, cells: Examined, ratios: Array) -> Array:
        """Return the odds of each accident against each cell's being right."""
        return self.rates[:, cells.columns] * ratios

    def examine(self, X: Array) -> tuple[Examined, Array]:
        """Return the cells that stand out from their rows, and their `likelihood_ratios`.

        The cells that are extreme on their own are set aside first. Then each round clears those
        that the rest of the row explains, and accuses one more: else one bad cell would convict
        its neighbours.
        """
        scores = self.warps.scores(X)
        absent = np.isnan(X) | (self.ties.is_code(X) & self.judged)
        is_open, rarities = self.judged & ~absent, np.abs(self.tails.rarity(scores))
        hidden, active, parts = absent | (is_open & (rarities > RARE)), np.arange(len(X)), []
        # Nearer than these many scales, a cell is right even if a rival explains it perfectly.
        limits = np.sqrt(
            self.dfs * ((FAR * self.rates.sum(axis=0)) ** (-2 / (self.dfs + 1)) - 1).clip(0)
        )
        bars = np.where(X == 0, FAR / 2, np.maximum(limits, FAR / 2)) * (rarities == 0)
        for rounds_left in range(_ROUNDS)[::-1]:
            means, scales = self.predict(scores[active], hidden)
            stands_out = np.abs(scores[active] - means) > bars[active] * scales
            rows, at = place = np.nonzero(stands_out & is_open[active])
            cells = Examined(active[rows], at, X[active[rows], at], means[place], scales[place])
            ratios, odds = self.likelihood_ratios(cells), np.zeros(hidden.shape)
            odds[place] = self.odds(cells, ratios).sum(axis=0)
            accused = absent[active] | (hidden & (odds > 1))
            blame = np.where(hidden | (odds <= 1), 0, odds)
            blame[place] *= self._to_one_law(cells, (~hidden).sum(axis=1)[rows] - 1)
            worst = np.arange(len(active)), blame.argmax(axis=1)
            accused[worst] |= blame[worst] > 0
            goes_on = (accused != hidden).any(axis=1) & (rounds_left > 0)
            is_final = ~goes_on[rows]
            parts.append((*vars(cells.take(is_final)).values(), ratios[:, is_final]))
            hidden, active = accused[goes_on], active[goes_on]
            if not len(active):
                break
        *fields, ratios = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        order = np.argsort(fields[0], kind="stable")
        return Examined(*fields).take(order), ratios[:, order]

    def _to_one_law(self, cells: Examined, n_others: Array) -> Array:
        """Return the factor that turns the cells' odds into those under the row's Student-t.

        A column's own law says whether a cell is wrong. Which of two is, only a joint law can say.
        """
        at = cells.columns
        sizes = (self.warps.scores(cells.values, at) - cells.means) / cells.scales
        joint = log_student(sizes * self.scales[at], _ROW_DF + n_others)
        return np.exp(np.minimum(log_student(sizes, self.dfs[at]) - joint, 200)) / self.scales[at]


def log_student(x: Array, dfs: Array) -> Array:
    """Return the log density of Student's t. scipy's takes several times as long to call."""
    height = gammaln((dfs + 1) / 2) - gammaln(dfs / 2) - np.log(np.pi * dfs) / 2
    return height - (dfs + 1) / 2 * np.log1p(x**2 / dfs)

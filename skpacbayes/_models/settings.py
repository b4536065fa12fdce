"""An estimator's parameters, checked, and the limits on a problem's size."""

from dataclasses import dataclass
from typing import Any

from skpacbayes._core.rows import Rows
from skpacbayes._traits import traits
from skpacbayes._types import Array
from skpacbayes.priors import Prior
from skpacbayes.risks import Risk
from skpacbayes.samplers._smc import Explorer

MOST_PARAMETERS = 20_000
MOST_DIRECTIONS = 3_000  # the proposal is dense in every direction that the rows can inform
MOST_CLOUD = 10**8  # draws times parameters
# A row costs its entries times the parameters in the curvature, and about as much in the sampler as
# 1,000 more parameters would. This many such products take some twenty minutes on one core.
MOST_WORK, _SAMPLING_WORK = 2 * 10**12, 1000
_STORED_PER_DRAW = 400  # block sums, while the draws are measured
# (draws, up to this many rows times outputs)
_DRAWS_BY_SIZE = ((4096, 5_000), (2048, 25_000), (1024, 100_000), (512, 250_000))


@dataclass(frozen=True)
class Settings:
    """The user's choices, which have seen no data.

    `prior_scale`, `clip` and `n_draws` are None for "auto".
    """

    loss: Any
    risk: Risk
    prior: Prior
    prior_scale: float | None
    screen: bool
    fit_intercept: bool
    standardize: bool
    class_weight: Array | str | None  # one weight for each class code, or "balanced"
    anchor_is_prior: bool
    is_sparse: bool
    gamma: float | str
    temperature: float
    explorer: Explorer
    n_draws: int | None
    clip: float | None
    verbose: bool
    ships_one_draw: bool
    threshold: float

    @property
    def is_robust(self) -> bool:
        return traits(self.risk).robust

    @property
    def is_rough(self) -> bool:
        """Whether a smooth fit is only a stand-in for the posterior."""
        return self.is_robust or traits(self.loss).flat

    @property
    def looks_for_outliers(self) -> bool:
        # A loss such as Huber's resists bad responses only if its scale does.
        needs_scale = self.loss._takes_scale and not traits(self.loss).quadratic
        return self.is_robust or self.screen or needs_scale

    @property
    def given_gamma(self) -> float | None:
        return None if isinstance(self.gamma, str) else self.gamma


def check_size(rows: Rows, settings: Settings) -> None:
    """Refuse a model that would not fit in ordinary time or memory."""
    n_rows, n_columns, n_outputs = len(rows), rows.n_columns, rows.n_outputs
    width = n_columns + settings.fit_intercept
    if (settings.n_draws or 0) * max(width * n_outputs, _STORED_PER_DRAW) > MOST_CLOUD:
        raise ValueError(
            f"n_draws={settings.n_draws:,} is too many: the limit is "
            f"{MOST_CLOUD // max(width * n_outputs, _STORED_PER_DRAW):,} for this model."
        )
    if width * n_outputs > MOST_PARAMETERS or min(width, n_rows) * n_outputs > MOST_DIRECTIONS:
        remedy = "Reduce the columns, for example with features=TruncatedSVD(n_components=300)."
        if n_outputs > width:
            remedy = f"y holds {n_outputs:,} classes: merge the rare ones."
        raise ValueError(
            f"This model has {width * n_outputs:,} parameters ({n_columns:,} columns, "
            f"{n_outputs} output(s)). The limit is {MOST_DIRECTIONS:,}, or {MOST_PARAMETERS:,} "
            f"when rows times outputs is at most {MOST_DIRECTIONS:,}. {remedy}"
        )
    n_entries = rows.X.size / rows.X.shape[0] + settings.fit_intercept  # a sparse row has few
    row_work = n_entries * n_outputs * (min(width, n_rows) * n_outputs + _SAMPLING_WORK)
    if n_rows * row_work > MOST_WORK:
        raise ValueError(
            f"{n_rows:,} rows would take too long with {width * n_outputs:,} parameters: the limit "
            f"is {int(MOST_WORK / row_work):,} rows. Fit a random sample, or use fewer columns."
        )


def count_draws(settings: Settings, rows: Rows) -> int:
    """Return many draws where one rung is likely to do, and fewer where each needs many moves."""
    if settings.n_draws is not None:
        return settings.n_draws
    n_scores = len(rows) * (rows.n_outputs + len(rows.family.extra_names))
    if not settings.is_rough and rows.n_columns * rows.n_outputs < min(64, len(rows)):
        return next((n for n, most in _DRAWS_BY_SIZE if n_scores <= most), 256)
    return 512 if n_scores <= 5_000 else 256

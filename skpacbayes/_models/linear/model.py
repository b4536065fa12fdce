"""The evidence of a sealed run over linear models."""

import numpy as np

from skpacbayes._core.evidence import LossSummary, summarise_losses
from skpacbayes._core.rows import Rows
from skpacbayes._core.seal import SealedRun
from skpacbayes._families.working_loss import soft_max, split_scores
from skpacbayes._models.linear.design import make_design
from skpacbayes._models.linear.scaling import TILE, Frame
from skpacbayes._quantities.capped_loss import CappedLoss
from skpacbayes._types import Array


def complexities(run: SealedRun, log_anchor: Array) -> Array:
    """Return c = -γR̂ + log π - log Ẑ - log π* at each draw, both densities being in one frame.

    The first three terms cancel, and where outliers overwhelm a risk they are large enough for
    rounding to take the rest. So c is raised by the most that the rungs can have rounded away.
    """
    size = np.abs(run.log_target) + abs(run.log_evidence)
    rounding = (len(run.weight_ess) + 8) * np.finfo(float).eps * size
    return run.log_target - run.log_evidence - log_anchor + rounding


def draw_columns(theta: Array, frame: Frame) -> Array:
    """Arrange draws so that Z times them reshapes to scores (n_rows, n_outputs, n_draws)."""
    shaped = theta.reshape(len(theta), frame.n_outputs, frame.width)
    return np.ascontiguousarray(shaped.transpose(2, 1, 0)).reshape(frame.width, -1)


def mean_doubts(margins: Array) -> Array:
    """Return an upper bound on each row's mean of 1 - p(y | x), from log odds (n_rows, n_draws).

    float32 is several times faster. Its cast, exponential and pairwise sum lose less than
    50 · 2⁻²⁴ in all, and the result is raised by more than three times that.
    """
    with np.errstate(over="ignore"):
        odds = margins.astype(np.float32, order="C")
        np.exp(odds, out=odds)
    odds += 1
    totals = np.divide(1, odds, out=odds).sum(axis=1).astype(float)
    return np.minimum(totals / margins.shape[1] + 1e-5, 1)


def measure_draws(
    theta: Array, frame: Frame, certified: Rows, loss: CappedLoss | None, *, soft: bool
) -> tuple[LossSummary, float | None]:
    """Return the draws' losses on every certified row and, if `soft`, the mean of 1 - p(y | x)."""
    design, columns = make_design(certified, frame), draw_columns(theta, frame)
    doubts, weights = np.zeros(len(certified)), np.full(len(theta), 1 / len(theta))

    def errors(part: slice) -> Array:
        y = certified.y[part]
        if frame.n_outputs == 1:
            margins = design.signed_dot(2.0 * y - 1, columns, part)
            wrong = margins <= 0
        else:
            scores = design.dot(columns, part).reshape(len(y), -1, len(theta))
            own = split_scores(scores, y)
            wrong = own <= scores.max(axis=1)
            margins = own - soft_max(scores)[0] if soft else own
        if soft:
            doubts[part] = mean_doubts(margins)
        return wrong

    if loss is None:
        losses_of = errors
    else:
        targets, cap = design.targets[:, None], loss.cap

        def losses_of(part: slice) -> Array:
            residuals = design.dot(columns, part)
            np.subtract(targets[part], residuals, out=residuals)
            residuals *= frame.y_scale
            with np.errstate(over="ignore"):
                return np.divide(loss(residuals), cap, out=residuals)

    tile_rows = max(design.least_tile // 8, TILE // columns.shape[1], frame.width // 8)
    summary = summarise_losses(losses_of, len(certified), weights, tile_rows)
    return summary, float(doubts.sum() / max(len(doubts), 1)) if soft else None

"""The record of a guarantee."""

from dataclasses import dataclass
from typing import Any

from skpacbayes._certificates.printout import printout, relative_error
from skpacbayes._storage import Stored


@dataclass(frozen=True)
class Certificate(Stored):
    """With probability ``1 - delta``, the true risk of `target` is at most `value`.

    For ``metric="auc"`` the true AUC is at least `value`. Print the certificate to read it in
    plain words.

    The probability is over the training rows and the fit's own randomness. The risk is under the
    distribution that those rows came from, outliers included, unless `assumptions` say otherwise.

    Attributes
    ----------
    value : float
        The bound: a share of rows, a score, or a loss or an error in the units of y.
    delta : float
        The probability that it fails.
    method : str
        The inequality behind it.
    target : {"draws", "predict"}
        "draws" is the mean risk of the posterior's draws, which is not the risk of ``predict``.
    loss : str
        The loss or the metric that is certified.
    clip : float or None
        The loss is capped at its value for a residual of this size. None if it is not capped.
    n_certified : int
        The number of rows, or of groups, that the bound rests on. The anchor saw none of them.
        For AUC and the balanced error it is that of the smallest class.
    empirical : float
        The draws' own figure on those rows.
    kl : float
        The complexity charged for the draws, in nats.
    assumptions : tuple of str
        What must be true for the guarantee to hold.
    vacuous : bool
        Whether `value` is the worst that it can be, and so says nothing.
    capped_share : float
        The share of the draws' losses on the certified rows that the cap cut.
    uncapped : float or None
        The draws' mean loss on those rows without the cap, if there is one. It is an estimate.
    baseline : float or None
        The same quantity for the best constant prediction. For one class's error, it is that of
        guessing the class as often as the model predicts it. It is an estimate from the certified
        rows, and never enters `value`.
    informative : bool or None
        Whether `value` beats `baseline`.
    metric, label, level, subgroup
        As they were asked for, or None.
    threshold : float or None
        The probability above which the second class is predicted, if it matters and is not 0.5.
    is_averaged : bool
        Whether the bound is on a `predict` that averages the draws.
    excuses_new_levels : bool
        Whether a row counts as no loss if it has a category that training never saw. This is so
        only behind a one-hot encoder, and only with ``anchor_fraction=0`` or a prior for each
        column.
    scope : tuple of str
        The clauses that limit the statement, such as the period that it is about.
    unit : {"rows", "groups"}
        With groups, the bound is about a new group, and each counts once whatever its size.
    transform : str or None
        The function of y that was modelled, or "transform" if it has no known name. Losses and
        errors, `value` among them, are on its scale.
    """

    value: float
    delta: float
    method: str
    target: str
    loss: str
    clip: float | None
    n_certified: int
    empirical: float
    kl: float
    assumptions: tuple[str, ...]
    vacuous: bool
    capped_share: float = 0.0
    uncapped: float | None = None
    baseline: float | None = None
    informative: bool | None = None
    metric: str | None = None
    label: Any = None
    level: float | None = None
    subgroup: Any = None
    threshold: float | None = None
    is_averaged: bool = False
    excuses_new_levels: bool = False
    unit: str = "rows"
    transform: str | None = None
    scope: tuple[str, ...] = ()

    @property
    def relative_error(self) -> float | None:
        """An error quantile of a logarithm as a share of the true y: 0.25 is "within 25%".

        After ``log1p`` it is a share of 1 + y. It is None for every other certificate.
        """
        return relative_error(self, self.value)

    def __str__(self) -> str:
        return printout(self)

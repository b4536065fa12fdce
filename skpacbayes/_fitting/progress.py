"""The progress bar of a fit."""

from dataclasses import replace

from tqdm import tqdm

from skpacbayes._core.plan import Plan
from skpacbayes._core.target import Target
from skpacbayes._types import Array


class Progress:
    """It counts evaluations of the risk.

    Even a disabled tqdm makes a multiprocessing lock, which fixes the process's start method.
    """

    def __init__(self, verbose: bool) -> None:
        self._bar = tqdm(desc="Exploring", unit=" sweeps") if verbose else None

    def counting(self, target: Target) -> Target:
        if (bar := self._bar) is None:
            return target

        def counted(theta: Array) -> Array:
            bar.update(bar.n != bar.total)
            return target.risk(theta)

        return replace(target, risk=counted)

    def sealing(self, plan: Plan) -> None:
        if self._bar is not None:
            self._bar.set_description("Sealing")
            self._bar.total = self._bar.n + 1 + sum(rung.n_moves for rung in plan.rungs)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

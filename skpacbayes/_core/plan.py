"""What exploring hands to the sealed run."""

from dataclasses import dataclass

from skpacbayes._core.proposal import Proposal


@dataclass(frozen=True)
class Rung:
    """The target ``proposal**(1 - beta) * posterior**beta``, and the moves made on it.

    A move is `n_leaps` steps through about `angle` that follow the target's force, or, with no
    leaps, one step that ignores it.
    """

    beta: float
    angle: float
    n_moves: int
    n_leaps: int = 0

    @property
    def work(self) -> int:
        """The cost of one move, in evaluations of the risk."""
        return 1 + 2 * self.n_leaps


@dataclass(frozen=True)
class Plan:
    """A proposal with an exact density, and a ladder of rungs that ends at beta = 1."""

    proposal: Proposal
    rungs: tuple[Rung, ...]
    n_draws: int

"""The fitted transformer behind ``features="auto"`` and ``features="flexible"``."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skpacbayes._features.cells import Cells, read_columns
from skpacbayes._features.dictionary import Part
from skpacbayes._features.encoders import Encoder, Levels
from skpacbayes._features.frames import is_frame
from skpacbayes._features.rules import Rules
from skpacbayes._models.linear.layout import NUMBERS, RULES, Layout
from skpacbayes._storage import stored
from skpacbayes._threads import slices
from skpacbayes._types import Array

_FEW_LEVELS, _OWN_SCALE = 1, 5  # the group of small categories, and the levels that earn one apart
_TILE_ROWS = 4096
# A level whose coefficient is this many times as uncertain as the usual one's has no trusted row.
# Its draws are the prior's, and say nothing about a new level.
_VAGUE = 30.0


@stored("table")
@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The table's own columns, one encoder after another, and then the dictionary's.

    The dictionary reads the own columns that were not appended. If the table was too wide, `kept`
    lists the own columns that remain. `guide` is that of the `Layout`.
    """

    encoders: tuple[Encoder, ...]
    is_named: bool
    dictionary: tuple[Part, ...] = ()
    kept: Array | None = None
    guide: dict[int, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<{len(self.encoders)} columns as {len(self.get_feature_names_out())} features>"

    @property
    def reference_levels(self) -> dict[str, str | None]:
        """The level of each category that has no column; None if that is a gap or the pool."""
        return {
            each.name: each.reference if isinstance(each.reference, str) else None
            for each in self.encoders
            if isinstance(each, Levels)
        }

    def transform(self, X: Any) -> Array:
        """Return the columns on which the model is linear, (n_rows, n_features)."""
        columns = read_columns(X)
        if len(columns) != len(self.encoders):
            raise ValueError(f"X has {len(columns)} columns, and fit had {len(self.encoders)}.")
        for cells, encoder in zip(columns, self.encoders, strict=True):
            if self.is_named and is_frame(X) and cells.name != encoder.name:
                raise ValueError(f"Column {cells.name!r} stands where {encoder.name!r} did in fit.")
        return self.encode(columns)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return a distinct name for each column of `transform`."""
        own = self._own([encoder.names for encoder in self.encoders])
        inputs = own[~self._appended].tolist()
        names = [*own, *(name for part in self.dictionary for name in part.names(inputs))]
        counts: Counter[str] = Counter()
        for j, name in enumerate(names):
            counts[name] += 1
            names[j] = name if counts[name] == 1 else f"{name} ({counts[name]})"
        return np.array(names, dtype=object)

    def unknown_variance(self, X: Any, coef: Array) -> Array:
        """Return what each row's new levels and new gaps add to the variance of its score.

        `coef` holds the draws, (n_draws, n_features). The dictionary's are not counted.
        """
        owners = self._own([[j] * len(each.names) for j, each in enumerate(self.encoders)])
        draws = coef[:, : len(owners)]
        shares = self._own([each.error_squares for each in self.encoders]) * np.square(draws).mean(
            axis=0
        )
        sds = draws.std(axis=0)
        for j, encoder in enumerate(self.encoders):
            if isinstance(encoder, Levels) and (own := owners == j).any():
                shares[own & (sds > _VAGUE * np.quantile(sds[own], 0.5, method="lower"))] = 0.0
        variances = np.bincount(owners.astype(int), shares.astype(float), len(self.encoders))
        pairs = zip(self.encoders, read_columns(X), strict=True)
        return variances @ np.array([each.unknown(cells) for each, cells in pairs])

    def encode(self, columns: Sequence[Cells]) -> Array:
        blocks = [each.encode(cells) for each, cells in zip(self.encoders, columns, strict=True)]
        own = np.hstack(blocks, dtype=float)
        return self.expand(own if self.kept is None else own[:, self.kept])

    def expand(self, own: Array) -> Array:
        """Return the table's own columns, followed by the dictionary's."""
        if not self.dictionary:
            return own
        whole, known = np.empty((len(own), len(self.layout().groups))), ~self._appended
        for tile in slices(len(own), _TILE_ROWS):
            inputs = np.asfortranarray(own[tile][:, known])
            np.concatenate([own[tile], *(f(inputs) for f in self.dictionary)], 1, out=whole[tile])
        return whole

    def with_appended(self, columns: Sequence[Cells]) -> "Table":
        """Add the levels and the gaps that the anchor rows lack, unless there is no room."""
        if self.kept is not None:
            return self
        pairs = zip(self.encoders, columns, strict=True)
        return replace(self, encoders=tuple(each.with_appended(cells) for each, cells in pairs))

    def layout(self) -> Layout:
        own = self._own([_groups(each, 2 + j) for j, each in enumerate(self.encoders)]).astype(int)
        inputs = [""] * len(own)
        added = [
            RULES if isinstance(part, Rules) else RULES - 1 - k
            for k, part in enumerate(self.dictionary)
            for _ in part.names(inputs)
        ]
        groups = np.append(own, added).astype(int)
        return Layout(groups, np.pad(self._appended, (0, len(added))), self.guide)

    @property
    def has_levels(self) -> bool:
        """Whether some column has indicators of levels or of gaps."""
        return any(isinstance(each, Levels) or each.flag for each in self.encoders)

    @property
    def _appended(self) -> Array:
        return self._own([encoder.appended for encoder in self.encoders]).astype(bool)

    def _own(self, entries: list[list[Any]]) -> Array:
        flat = np.array([entry for each in entries for entry in each], dtype=object)
        return flat if self.kept is None else flat[self.kept]


def _groups(encoder: Encoder, apart: int) -> list[int]:
    if isinstance(encoder, Levels):
        is_large = len(encoder.levels) - len(encoder.late) >= _OWN_SCALE
        return [apart if is_large else _FEW_LEVELS] * len(encoder.levels)
    return [NUMBERS] * len(encoder.names)

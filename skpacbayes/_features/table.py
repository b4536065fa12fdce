"""The fitted transformer behind ``features="auto"`` and ``features="flexible"``."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import sparse

from skpacbayes._features.cells import Cells, frame_or_array, named_columns, read_column, some
from skpacbayes._features.dictionary import Part, Rules
from skpacbayes._features.encoders import Dates, Encoder, Levels
from skpacbayes._features.frames import is_frame
from skpacbayes._models.linear.blocks import NUMBERS, RULES, Layout
from skpacbayes._models.linear.scaling import against_references
from skpacbayes._storage import stored
from skpacbayes._threads import slices
from skpacbayes._types import Array, Matrix
from skpacbayes._warnings import warn

_SPARSE_FROM = 10  # columns for each entry of a row, from which sparse products are the faster
_TILE_ROWS, _TILE_CELLS = 4096, 2**20
_MANY_NEW = 10  # rows with a new level, from which a majority suggests another spelling
MOST_INDICATOR_BYTES = 2e9  # if dense; a fit needs about as much again, and should stay within 4 GB
# Under a prior that the user has set, a level whose coefficient is this many times as uncertain as
# the usual one's has no trusted row. Its draws are the prior's, and say nothing about a new level.
_VAGUE = 30.0


@stored("table")
@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The table's own columns, one encoder after another, and then the dictionary's.

    The dictionary reads the own columns that were not appended. If the table was too wide, `kept`
    lists the own columns that remain. `guide` is that of the `Layout`.

    A model is fitted to what `read` and `encode` give, where a random intercept has an indicator
    for every level. Users see `transform`, where that of the reference marks new levels instead, so
    that the coefficients are contrasts.
    """

    encoders: tuple[Encoder, ...]
    is_named: bool
    dictionary: tuple[Part, ...]
    kept: Array | None
    guide: dict[int, float]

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

    @property
    def reference_names(self) -> list[str]:
        """Those levels as a column would be named, for the categories that have another."""
        return [
            each.describe(each.reference)
            for each in self.encoders
            if isinstance(each, Levels) and set(each.levels) - {each.reference}
        ]

    @property
    def periods(self) -> dict[str, tuple[str, str, bool]]:
        """Each column's first and last date in training, as text, and whether it had gaps."""
        return {
            each.name: (
                each.describe(each.period[0]),
                each.describe(each.period[1]),
                bool(each.flag),
            )
            for each in self.encoders
            if isinstance(each, Dates) and each.period
        }

    def transform(self, X: Any) -> Array:
        """Return the columns to which ``coef_`` applies, (n_rows, n_features)."""
        columns, references = self.read(X)[:], self.layout().references
        columns = columns.toarray() if sparse.issparse(columns) else columns
        for j in np.unique(references[references >= 0]):
            columns[:, j] = 1 - columns[:, references == j].sum(axis=1)
        return columns

    def read(self, X: Any) -> "CodedRows":
        """Read new rows once, and warn if a column's levels seem to be written in another way."""
        rows = self._coded(X)
        for each, codes in zip(self.encoders, rows.columns, strict=True):
            n_new = each.unknown(codes).sum()
            if isinstance(each, Levels) and n_new >= max(_MANY_NEW, len(rows) / 2):
                is_average = each.reference in each.levels
                like = "the average level" if is_average else f"if {each.describe(each.reference)}"
                warn(
                    f"In {n_new} of {len(rows)} rows, column {each.name!r} holds a level that fit "
                    f"did not see. They are predicted as {like}."
                )
        return rows

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return a distinct name for each column of `transform`."""
        own = self._own([encoder.names for encoder in self.encoders])
        inputs, is_reference = own[~self._appended].tolist(), self.layout().is_reference
        for j in np.flatnonzero(is_reference).tolist():
            own[j] = cast(Levels, self.encoders[self._owners[j]]).describe()
        names = [*own, *(name for part in self.dictionary for name in part.names(inputs))]
        counts: Counter[str] = Counter()
        for j, name in enumerate(names):
            counts[name] += 1
            names[j] = name if counts[name] == 1 else f"{name} ({counts[name]})"
        return np.array(names, dtype=object)

    def unknown_variance(self, X: Any, coef: Array) -> Array:
        """Return what each row's new levels and new gaps add to the variance of its score.

        `coef` holds the draws of ``coef_``. The dictionary's are not counted.
        """
        owners = self._owners
        draws = against_references(coef, self.layout().references)[0][:, : len(owners)]
        shares = self._own([each.error_squares for each in self.encoders]).astype(float)
        shares *= np.square(draws).mean(axis=0)
        sds = draws.std(axis=0)
        for j, encoder in enumerate(self.encoders):
            if isinstance(encoder, Levels) and not encoder.is_random and (own := owners == j).any():
                shares[own & (sds > _VAGUE * np.quantile(sds[own], 0.5, method="lower"))] = 0.0
        pairs = zip(self.encoders, self._coded(X).columns, strict=True)
        is_unknown = np.array([each.unknown(read) for each, read in pairs])
        return np.bincount(owners, shares, len(self.encoders)) @ is_unknown

    def level_sds(self, coef: Array) -> dict[str, float]:
        """Return the sd of each random intercept's levels, given the draws of ``coef_``."""
        layout = self.layout()
        draws = against_references(coef, layout.references)[0]
        draws = draws.reshape(len(draws), -1, draws.shape[-1])
        if draws.shape[1] > 1:  # a softmax ignores what all classes share
            draws = (draws - draws.mean(1, keepdims=True)) / np.sqrt(1 - 1 / draws.shape[1])
        members = {
            each.name: layout.blocks == NUMBERS + 1 + j for j, each in enumerate(self.encoders)
        }
        return {
            name: float(np.sqrt(draws[..., own].var(axis=-1, ddof=1).mean()))
            for name, own in members.items()
            if own.sum() > 1
        }

    def encode(self, columns: Sequence[Cells]) -> Matrix:
        pairs = zip(self.encoders, columns, strict=True)
        return CodedRows(self, tuple(each.read(cells) for each, cells in pairs))[:]

    def expand(self, own: Array) -> Array:
        """Return the table's own columns, followed by the dictionary's."""
        if not self.dictionary:
            return own
        whole, known = np.empty((len(own), self._width)), ~self._appended
        for tile in slices(len(own), _TILE_ROWS):
            inputs = np.asfortranarray(own[tile][:, known])
            np.concatenate([own[tile], *(f(inputs) for f in self.dictionary)], 1, out=whole[tile])
        return whole

    def with_appended(self, columns: Sequence[Cells]) -> "Table":
        """Add what the anchor rows lack, if there is room, and record the dates' periods."""
        encoders = []
        for each, cells in zip(self.encoders, columns, strict=True):
            each = each.with_appended(cells) if self.kept is None else each
            encoders.append(each.with_period(cells) if isinstance(each, Dates) else each)
        return replace(self, encoders=tuple(encoders))

    def check_room(self, n_rows: int, n_outputs: int, most: float, *, is_dense: bool) -> None:
        """Refuse levels or classes that make over `most` columns, or that take too much memory."""
        sizes = {each.name: len(each.names) for each in self.encoders if isinstance(each, Levels)}
        width, n_indicators = len(self._appended), sum(sizes.values())
        if width > most and n_outputs > width:
            raise ValueError(
                f"y holds {n_outputs:,} classes, and each needs a coefficient for each of the "
                f"{width} columns, which is beyond the limit on parameters. Merge the rare classes."
            )
        if width > most and 2 * n_indicators > width:
            trouble = f"and the limit on parameters leaves room for {most:,} columns"
        elif 8 * n_rows * n_indicators > MOST_INDICATOR_BYTES and is_dense:
            trouble = f"which would take {8e-9 * n_rows * n_indicators:.1f} GB in {n_rows:,} rows"
        else:
            return
        largest = sorted(sizes, key=lambda name: -sizes[name])
        raise ValueError(
            f"The text columns of X need {n_indicators:,} indicators of their levels, {trouble}. "
            f"Those with the most levels are {some(largest)}. Drop some columns, merge their rare "
            "levels, or pass as features a transformer that gives them to a TargetEncoder."
        )

    def layout(self) -> Layout:
        is_random = np.array(
            [isinstance(each, Levels) and each.is_random for each in self.encoders]
        )
        own = np.where(is_random[self._owners], NUMBERS + 1 + self._owners, NUMBERS)
        is_reference = self._own(list(map(_is_reference, self.encoders))).astype(bool)
        inputs = [""] * len(own)
        added = [
            RULES if isinstance(part, Rules) else RULES - 1 - k
            for k, part in enumerate(self.dictionary)
            for _ in part.names(inputs)
        ]
        masks = (np.pad(each, (0, len(added))) for each in (self._appended, is_reference))
        return Layout(np.append(own, added).astype(int), next(masks), next(masks), self.guide)

    @cached_property
    def is_sparse(self) -> bool:
        """Whether the columns are held sparsely. Those that were appended have no say."""
        is_level = np.array([isinstance(each, Levels) for each in self.encoders])
        owners = self._owners[~self._appended]
        n_entries = np.sum(~is_level[owners]) + len(set(owners[is_level[owners]]))
        return not self.dictionary and len(owners) > _SPARSE_FROM * (n_entries + 1)

    @property
    def has_levels(self) -> bool:
        """Whether some column has indicators of levels or of gaps."""
        return any(isinstance(each, Levels) or each.flag for each in self.encoders)

    def _coded(self, X: Any) -> "CodedRows":
        if (X := frame_or_array(X)).shape[1] != len(self.encoders):
            raise ValueError(f"X has {X.shape[1]} columns, and fit had {len(self.encoders)}.")
        columns, checks_names = [], self.is_named and is_frame(X)
        for (name, column), encoder in zip(named_columns(X), self.encoders, strict=True):
            if checks_names and name != encoder.name:
                raise ValueError(f"Column {name!r} stands where {encoder.name!r} did in fit.")
            columns.append(encoder.read(read_column(name, column)))
        return CodedRows(self, tuple(columns))

    @cached_property
    def _width(self) -> int:
        return len(self.layout().blocks)

    @cached_property
    def _owners(self) -> Array:
        """The encoder of each of the own columns."""
        return self._own([[j] * len(each.names) for j, each in enumerate(self.encoders)]).astype(
            int
        )

    @cached_property
    def _appended(self) -> Array:
        return self._own([encoder.appended for encoder in self.encoders]).astype(bool)

    def _own(self, entries: list[list[Any]]) -> Array:
        flat = np.array([entry for each in entries for entry in each], dtype=object)
        return flat if self.kept is None else flat[self.kept]


@dataclass(frozen=True, eq=False)
class CodedRows:
    """Rows as the encoders read them, in 4 to 16 bytes a cell. Indexing encodes some of them."""

    table: Table
    columns: tuple[Array, ...]

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.table._width

    def __getitem__(self, rows: slice | Array) -> Matrix:
        """Return the model's columns in these rows, (n_rows, n_features)."""
        table, columns = self.table, [read[rows] for read in self.columns]
        if table.is_sparse:
            pieces = [
                each.encode_sparsely(read)
                if isinstance(each, Levels)
                else sparse.csr_array(each.encode(read))
                for each, read in zip(table.encoders, columns, strict=True)
            ]
            joined = sparse.csr_array(sparse.hstack(pieces, format="csr"))
            return joined if table.kept is None else joined[:, table.kept]
        whole = np.empty((len(columns[0]), table._width))
        step = _TILE_ROWS if table.dictionary else max(_TILE_CELLS // max(table._width, 1), 256)
        for tile in slices(len(whole), step):
            pairs = zip(table.encoders, columns, strict=True)
            own = np.hstack([each.encode(read[tile]) for each, read in pairs])
            own = own if table.kept is None else own[:, table.kept]
            whole[tile] = table.expand(own.astype(float)) if table.dictionary else own
        return whole

    def beyond_period(self) -> dict[str, Array]:
        """Mark, for each column of dates, the rows that lie outside the training rows' period."""
        return {
            each.name: (read[:, 0] < each.period[0]) | (read[:, 0] > each.period[1])
            for each, read in zip(self.table.encoders, self.columns, strict=True)
            if isinstance(each, Dates) and each.period
        }


def _is_reference(encoder: Encoder) -> list[bool]:
    if isinstance(encoder, Levels):
        return [level == encoder.reference for level in encoder.levels]
    return [False] * len(encoder.names)

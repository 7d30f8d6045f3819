"""Reads ``--profiles``: a row a user, whose cells become numbered values."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, offsets_of, sorted_distinct, to_arrow, to_numpy
from nearkin.contract.budget import Budget
from nearkin.contract.inputs import InputFile
from nearkin.errors import InputError
from nearkin.formats.catalogues.id_column import ID
from nearkin.formats.columns.columns import Columns, listed
from nearkin.formats.columns.id_list import IdList
from nearkin.formats.columns.roles import USER, is_index, letters_of, words_of
from nearkin.formats.matching import keys_of, text_array
from nearkin.formats.sources.detect import open_table
from nearkin.formats.table import WHOLE, Kind
from nearkin.formats.values import is_filled, to_text
from nearkin.kernels.numbering import number
from nearkin.kernels.sparse import Rows

LEAST_USERS = 20
"""A value that fewer users with a history have is dropped: it teaches little, and would tell of individuals."""
MOST_VALUES = 1000
_BANDS = 5
_MOST_PLAIN_NUMBERS = 12
_CODES = frozenset({"id", "code", "postcode", "zipcode", "zip", "store", "region"})
"""The last words of the names of columns whose numbers are no amounts."""
_BYTES_PER_ROW = 250
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_SAMPLE = 10_000


def _parts(cell: str) -> list[str]:
    return [part for part in (one.strip().casefold() for one in cell.split("|")) if part]


@dataclass(frozen=True)
class Column:
    """How one column's cells become values."""

    name: str
    edges: list[float]
    """For a column of many numbers: where each band but the first starts."""
    values: dict[str, int]
    """The number of each value that counts."""

    def texts_of(self, cell: str) -> set[str]:
        """A cell's values between bars, in lower case. A number is spelled in one way, or gives its band."""
        return {self._numeric(float(part)) if _NUMBER.fullmatch(part) else part for part in _parts(cell)}

    def values_of(self, cell: str) -> list[int]:
        return [self.values[text] for text in self.texts_of(cell) if text in self.values]

    def _numeric(self, value: float) -> str:
        return f"band {bisect_right(self.edges, value)}" if self.edges else repr(value)


def values_of(columns: Sequence[Column], profile: Mapping[str, str]) -> Array:
    """Those of one profile, in order. Its columns may be named in any case and with any punctuation."""
    named, found = {letters_of(column.name): column for column in columns}, set()
    for name, cell in profile.items():
        if (column := named.get(letters_of(name))) is None:
            raise InputError(f"A profile has no column {name[:40]!r}. It has {listed([one.name for one in columns])}.")
        found.update(column.values_of(cell))
    return np.array(sorted(found), np.uint32)


@dataclass(frozen=True)
class People:
    ids: pa.Array
    """Distinct, as text, in order."""
    values: Rows
    """For each, in order."""
    columns: list[Column]

    @classmethod
    def read(
        cls, files: Sequence[InputFile], dropped: IdList, has_history: Callable[[pa.Array], Array], budget: Budget
    ) -> Self:
        """Of a user's several rows, the last counts. The files are read once for the ids, and once for each column."""
        tables = [_Profiles.open(file) for file in files]
        opened = [table for table in tables if table]
        written = pa.concat_arrays([text_array([]), *(ids for table in opened for ids in table.cells(table.id))])
        budget.require(len(written) * _BYTES_PER_ROW, f"Holding {len(written):,} profiles")
        rows = np.flatnonzero(is_filled(written) & ~dropped.holds(written))[::-1]
        rows = rows[np.unique(number(keys_of(written.take(to_arrow(rows))))[1], return_index=True)[1]]
        ids, order = number(written.take(to_arrow(rows)))
        rows, is_known = rows[np.argsort(order)], has_history(ids)
        names = dict.fromkeys(name for table in opened for name in table.names if name != table.id)
        columns, cells, width = [], [np.arange(0)], 0
        for name in names:
            text = pa.chunked_array([part for table in opened for part in table.cells(name)], pa.string())
            encoded = text.combine_chunks().take(to_arrow(rows)).dictionary_encode()
            codes = to_numpy(encoded.indices)
            column, by_code = _learned(name, encoded.dictionary, codes[is_known], width, MOST_VALUES // len(names))
            theirs = by_code.take(codes)
            cells.append(theirs.spread(np.arange(len(ids))) << 32 | theirs.columns)
            columns.append(column)
            width += len(column.values)
        every = sorted_distinct(np.concatenate(cells))
        values = Rows.of_ones(offsets_of(np.bincount(every >> 32, minlength=len(ids))), every.astype(np.uint32))
        return cls(ids, values, columns)

    @property
    def width(self) -> int:
        return sum(len(column.values) for column in self.columns)


def _learned(name: str, cells: pa.Array, known: Array, first: int, most: int) -> tuple[Column, Rows]:
    """A column whose values count from ``first``, and the values of each of its distinct ``cells``.

    ``known`` is the cell of each user with a history.
    """
    sample = cells.take(to_arrow(known[:: len(known) // _SAMPLE + 1])).to_pylist()
    numbers = [float(part) for cell in sample for part in _parts(cell) if _NUMBER.fullmatch(part)]
    is_amount = len(set(numbers)) > _MOST_PLAIN_NUMBERS and _CODES.isdisjoint(words_of(name)[-1:])
    edges = np.quantile(numbers, np.arange(1, _BANDS) / _BANDS, method="lower").tolist() if is_amount else []
    column, counts = Column(name, sorted(set(edges)), {}), dict[str, int]()

    def texts() -> Iterator[str]:
        return (cell for at in range(0, len(cells), _SAMPLE) for cell in cells[at : at + _SAMPLE].to_pylist())

    for cell, users in zip(texts(), np.bincount(known, minlength=len(cells)).tolist(), strict=True):
        for text in column.texts_of(cell) if users else ():
            counts[text] = counts.get(text, 0) + users
    common = sorted((text for text in counts if counts[text] >= LEAST_USERS), key=lambda text: (-counts[text], text))
    column.values.update(zip(common[:most], range(first, first + most), strict=False))
    lengths, values = np.zeros(len(cells), np.int64), []
    for place, cell in enumerate(texts() if common else ()):
        values += (found := column.values_of(cell))
        lengths[place] = len(found)
    # An edge is somebody's own number.
    column = column if common else Column(name, [], {})
    return column, Rows.of_ones(offsets_of(lengths), np.array(values, np.uint32))


@dataclass(frozen=True)
class _Profiles:
    """One file. Its id is the column that is named like a user or an id, or else the first."""

    columns: Columns
    names: list[str]
    id: str

    @classmethod
    def open(cls, file: InputFile) -> Self | None:
        if (table := open_table(file)) is None:
            return None
        columns = Columns(table, header=True)
        names = [name for at, name in enumerate(columns.names) if at or not is_index(name)]
        if len(names) < 2 or _NUMBER.fullmatch(names[0]):
            raise InputError(f"The profiles {file} need a header, a column of users' ids, and at least one more.")
        return cls(columns, names, max(names, key=lambda name: (USER.strength(name), ID.strength(name))))

    def cells(self, name: str) -> Iterator[pa.Array]:
        """Empty ones, if it lacks the column."""
        at = self.columns.names.index(name if name in self.names else self.id)
        kinds: dict[int, Kind] = {at: "text"}
        for batch in (batch for span in self.columns.table.spans(WHOLE) for batch in self.columns.batches(span, kinds)):
            yield to_text(batch.columns[at] if name in self.names else pa.nulls(len(batch.columns[at])))

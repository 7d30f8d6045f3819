"""Reads a catalogue: a row for each item, whose other columns are kept as text.

Only the ids are held in memory. The other columns wait in a temporary file, and come a few MiB at a time.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, offsets_of, to_arrow, to_numpy
from nearkin.contract.inputs import InputFile
from nearkin.errors import InputError
from nearkin.formats.catalogues.id_column import ID, NOTHING_SOLD, Sold, read_ids
from nearkin.formats.catalogues.spool import Spool
from nearkin.formats.columns.columns import Columns, Listed, listed
from nearkin.formats.columns.roles import HINTED, ITEM, Names, is_index, letters_of
from nearkin.formats.matching import as_text, matches, text_array
from nearkin.formats.sources.detect import open_table
from nearkin.formats.table import WHOLE, InputTable, Kind
from nearkin.formats.values import is_filled, to_text
from nearkin.units import counted

_TITLE = Names("title name", last_words="title name", hints="description label")
_BLOCK_BYTES = 8 << 20


class Catalogue:
    ids: pa.Array
    """Distinct, as text, in the order of their first rows."""
    id_name: str
    title_name: str
    """The column named so, or else the first of the others that has values."""
    names: list[str]
    """Of the columns besides the id. With no header they are numbers from 1."""
    merged_rows: int
    """How many rows repeat an item."""

    def __init__(self, tables: Sequence[InputTable], sold: Sold = NOTHING_SOLD) -> None:
        if not tables:
            raise InputError("The catalogue is empty. It needs a column of ids and a column of titles.")
        self.has_semicolons = any(table.has_semicolons for table in tables)
        self._spool = spool = Spool()
        names = list(dict.fromkeys(name for table in tables for name in _copy(table, spool, sold)))
        filled = [name for name in names if any(is_filled(column).any() for column in spool.batches(name))] or names
        title = max(filled, key=_TITLE.strength)
        if _TITLE.strength(title) > HINTED:
            _fill_continuations(spool, names, title)
        self.id_name, ids = read_ids(spool, filled, sold)
        self.names = [name for name in names if name != self.id_name]
        others = [name for name in filled if name != self.id_name] or self.names
        self.title_name = title if _TITLE.strength(title) else others[0]
        encoded, rows = ids.drop_null().dictionary_encode(), np.flatnonzero(to_numpy(ids.is_valid()))
        self.ids, items = encoded.dictionary, to_numpy(encoded.indices)
        if len(sold.ids) and not matches(sold.ids, self.ids).any():
            raise InputError(
                f"No column of the catalogue holds the input's items, such as {as_text(sold.ids)[0].as_py()!r}. It has "
                f"{counted(len(rows), 'row')} and the columns {listed(names)}. Export it with the input's ids."
            )
        self.merged_rows = len(rows) - len(self.ids)
        self._rows, self._offsets = rows[np.argsort(items, kind="stable")], offsets_of(np.bincount(items))

    @classmethod
    def read(cls, files: Sequence[InputFile], sold: Sold = NOTHING_SOLD) -> Self:
        return cls(list(filter(None, map(_open, files))), sold)

    def blocks(self, names: Sequence[str]) -> Iterator[list[pa.Array]]:
        """These columns, for a range of the ids at a time.

        An item with several rows has their first title and, between bars, their distinct values of each other column.
        """
        step = max(1, len(self._rows) * _BLOCK_BYTES // (self._spool.nbytes + 1))
        cuts = np.unique(np.searchsorted(self._offsets, [*range(0, len(self._rows), step), len(self._rows)]))
        for start, stop in pairwise(cuts.tolist()):
            offsets = self._offsets[start : stop + 1]
            rows, items = self._rows[offsets[0] : offsets[-1]], np.repeat(np.arange(stop - start), np.diff(offsets))
            yield [_merged(self._take(name, rows), items, only_first=name == self.title_name) for name in names]

    def column(self, name: str) -> pa.Array:
        return pa.concat_arrays([text_array([]), *(column for (column,) in self.blocks([name]))])

    def _take(self, name: str, rows: Array) -> pa.Array:
        firsts = offsets_of(np.array(self._spool.lengths))
        batches = np.searchsorted(firsts, rows, "right") - 1
        parts = [
            self._spool.get(batch, name).take(to_arrow(rows[batches == batch] - firsts[batch]))
            for batch in np.unique(batches).tolist()
        ]
        return pa.concat_arrays(parts).take(to_arrow(np.argsort(np.argsort(batches, kind="stable"))))


def name_among(names: Collection[str], name: str, option: str) -> str:
    """The catalogue's name for a column that a user names in any case and with any punctuation."""
    alike = [other for other in names if letters_of(other) == letters_of(name)]
    if name not in names and len(alike) != 1:
        raise InputError(f"The catalogue has no column {name!r}. In {option} give one of: {listed([*names], 60)}.")
    return name if name in names else alike[0]


def _open(file: InputFile) -> InputTable | None:
    table = open_table(file)
    if table and len(table.first_rows[0]) < 2 and file.notation.delimiter:
        # That one was given for the orders.
        return open_table(replace(file, notation=replace(file.notation, delimiter=None)))
    return table


def _copy(table: InputTable, spool: Spool, sold: Sold) -> Iterable[str]:
    """Adds the table's rows to the spool, and returns its columns' names."""
    first = table.first_rows[0]
    if len(first) < 2:
        raise InputError(f"The catalogue {table.file} needs a column of ids and a column of titles.")
    columns = Columns.of(table, "auto", (), (ITEM, ID, _TITLE))
    columns = columns or Columns(table, header=bool(len(sold.ids)) and not matches(text_array(first), sold.ids).any())
    names = {
        at: name if columns.names.index(name) == at else str(at + 1)
        for at, name in enumerate(columns.names)
        if at or len(first) < 3 or not is_index(name)
    }
    kinds: dict[int, Kind] = dict.fromkeys(names, "text")
    # A product's array of variants gives a row for each.
    variants = next((at for at in table.arrays if ITEM.strength(columns.names[at]) > HINTED), None)
    columns = replace(columns, listed=None if variants is None else Listed(variants, None)).settled(kinds)
    for batch in (batch for span in columns.table.spans(WHOLE) for batch in columns.batches(span, kinds)):
        spool.append({name: to_text(batch.columns[at]) for at, name in names.items()})
    return names.values()


def _fill_continuations(spool: Spool, names: list[str], title: str) -> None:
    """A row with no title that starts as the row above continues that product, as a variant or a picture does.

    A column that no such row fills describes the whole product, so they get its value.
    """
    continues, last = [], text_array([""])
    for starts, titles in zip(spool.batches(names[0]), spool.batches(title), strict=True):
        above = pa.concat_arrays([last, starts])
        continues.append(to_numpy(pc.equal(starts, above[:-1])) & is_filled(starts) & ~is_filled(titles))
        last = above[-1:]
    for name in names if any(marks.any() for marks in continues) else ():
        if any(is_filled(column)[marks].any() for column, marks in zip(spool.batches(name), continues, strict=True)):
            continue
        for batch, marks in enumerate(continues):
            sources = np.maximum.accumulate(np.where(marks, 0, np.arange(1, len(marks) + 1)))
            column = pa.concat_arrays([last, spool.get(batch, name)]).take(to_arrow(sources))
            spool.put(batch, name, column)
            last = column[-1:]


def _merged(cells: pa.Array, items: Array, *, only_first: bool) -> pa.Array:
    """One cell for each item, given each cell's item, in order and from 0."""
    count = int(items[-1]) + 1
    if count == len(items):
        return cells
    rows = np.flatnonzero(is_filled(cells))
    keys = items if only_first else items << 32 | to_numpy(cells.dictionary_encode().indices)
    kept = np.sort(rows[np.unique(keys[rows], return_index=True)[1]])
    offsets = to_arrow(offsets_of(np.bincount(items[kept], minlength=count)).astype(np.int32))
    return pc.binary_join(pa.ListArray.from_arrays(offsets, cells.take(to_arrow(kept))), text_array(["|"])[0])

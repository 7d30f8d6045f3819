"""Reads a catalogue: a row for each item, whose other columns are kept as text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import to_arrow, to_numpy
from nearkin.contract.inputs import InputFile
from nearkin.contract.settings import Header
from nearkin.errors import InputError
from nearkin.formats.columns.columns import Columns, listed
from nearkin.formats.columns.roles import HINTED, ITEM, Names, is_index, letters_of
from nearkin.formats.matching import match_places, text_array
from nearkin.formats.sources.detect import open_table
from nearkin.formats.table import WHOLE, InputTable, Kind
from nearkin.formats.values import to_text

_ID = Names("id")
_TITLE = Names("title name", last_words="title name", hints="description label")


class Catalogue:
    ids: pa.Array
    """Distinct, as text. Of an item's several rows, the last counts."""
    id_name: str
    columns: dict[str, pa.Array]
    """The others by name, as text with no nulls. With no header the names are 2, 3 and so on."""

    def __init__(self, tables: Sequence[InputTable], header: Header = "auto") -> None:
        if not tables:
            raise InputError("The catalogue is empty. It needs a column of ids and a column of titles.")
        for table in tables:
            if len(table.first_rows[0]) < 2:
                raise InputError(f"The catalogue {table.file} needs a column of ids and a column of titles.")
        parts = [_read(Columns.of(table, header, (), (ITEM, _ID, _TITLE)) or Columns(table, False)) for table in tables]
        ids = pa.concat_arrays([ids for ids, _, _ in parts])
        numbers = to_numpy(ids.dictionary_encode().indices)
        last = to_arrow(np.sort(len(ids) - 1 - np.unique(numbers[::-1], return_index=True)[1]))
        self.ids, self.id_name, self.columns = ids.take(last), parts[0][2], {}
        for name in dict.fromkeys(name for _, columns, _ in parts for name in columns):
            pieces = [columns.get(name, to_text(pa.nulls(len(ids)))) for ids, columns, _ in parts]
            self.columns[name] = pa.concat_arrays(pieces).take(last)

    @classmethod
    def read(cls, files: Sequence[InputFile], header: Header = "auto", table: InputTable | None = None) -> Self:
        """From these files, or from a database's table."""
        return cls([table] if table else list(filter(None, map(open_table, files))), header)

    def column(self, name: str, option: str) -> pa.Array:
        return column_named(self.columns, name, option)

    @property
    def title_name(self) -> str:
        """The column named so, or else the first after the id."""
        return max(self.columns, key=_TITLE.strength)

    def titles(self, ids: Iterable[str]) -> dict[str, str]:
        wanted, titles = list(ids), self.columns[self.title_name]
        places = match_places(text_array(wanted), self.ids).tolist()
        return {one: titles[place].as_py() for one, place in zip(wanted, places, strict=True) if place < len(titles)}


def column_named(columns: Mapping[str, pa.Array], name: str, option: str) -> pa.Array:
    """In any case and with any punctuation."""
    alike = [other for other in columns if letters_of(other) == letters_of(name)]
    if name not in columns and len(alike) != 1:
        raise InputError(f"The catalogue has no column {name!r}. In {option} give one of: {listed([*columns])}.")
    return columns[name if name in columns else alike[0]]


def _read(columns: Columns) -> tuple[pa.Array, dict[str, pa.Array], str]:
    names = columns.names
    kept = [at for at, name in enumerate(names) if at or len(names) < 3 or not is_index(name)]
    # An album's artist, or a variant's product, is named like an item too, but repeats.
    named = [at for at in kept if ITEM.strength(names[at]) > HINTED]
    distinct = [at for at in named if not columns.evidence[at].repeats]
    at = max(
        distinct or [at for at in kept if _ID.strength(names[at])] or named or kept[:1],
        key=lambda at: ITEM.strength(names[at]),
    )
    kinds: dict[int, Kind] = dict.fromkeys(kept, "text")
    columns = columns.settled(kinds | {at: "id"})
    pieces = {place: [text_array([])] for place in kept}
    for batch in (batch for span in columns.table.spans(WHOLE) for batch in columns.batches(span, kinds)):
        ids = batch.convert(at, "id", lambda column: columns.with_nulls(at, "auto", column))
        for place, column in (batch.columns | {at: ids}).items():
            if place in pieces:
                pieces[place].append(to_text(column.filter(pc.is_valid(ids))))
    joined = {place: pa.concat_arrays(arrays) for place, arrays in pieces.items()}
    return joined.pop(at), {names[place]: column for place, column in joined.items()}, names[at]

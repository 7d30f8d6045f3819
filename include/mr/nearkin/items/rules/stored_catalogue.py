"""Which of a catalogue's items pass a condition, and the catalogue as ``read_catalogue`` leaves it for later stages."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array
from nearkin.contract.block import Block
from nearkin.contract.inputs import Notation
from nearkin.contract.work import Work
from nearkin.errors import InputError
from nearkin.formats.catalogues.catalogue import name_among
from nearkin.formats.columns.lists import is_plural
from nearkin.formats.columns.roles import ITEM, LIKELY, is_id
from nearkin.formats.conditions import Condition
from nearkin.formats.ids import quote_id
from nearkin.formats.matching import text_array
from nearkin.formats.table import BadValueError
from nearkin.formats.text.numbers import Numbers
from nearkin.formats.times import Times
from nearkin.items.model.vectors import CATALOGUE
from nearkin.items.rules.cells import Cells, with_bars
from nearkin.storage import Location

COLUMNS = "columns"
"""For each range of the ids, a block of ``values`` for each column."""
_SAMPLE = 1000


class CatalogueColumns(ABC):
    """A catalogue's columns, wherever they are kept."""

    id: str
    title: str
    names: list[str]
    """Of the columns besides the id. All are text, with no nulls."""
    has_semicolons: bool

    @abstractmethod
    def ids(self) -> pa.Array: ...

    @abstractmethod
    def column(self, name: str) -> pa.Array:
        """With one more row, which is empty: that of an item which the catalogue lacks."""

    def cells(self, column: str, option: str) -> Cells:
        """Of the ``column`` that an option names."""
        name = self._named(column, option)
        return Cells.of(self.column(name)) if self._holds_ids(name) else Cells.read(name, self.column(name))

    def text(self, column: str, option: str) -> pa.Array:
        """The ``column`` that an option names, as it is written."""
        return self.column(self._named(column, option))

    def passing(self, conditions: Sequence[Condition], option: str, notation: Notation, timezone: str) -> Array:
        """For each row of a ``column``, whether it passes all."""
        passed = [self._passing(condition, option, notation, timezone) for condition in conditions]
        return np.asarray(np.logical_and.reduce(passed))

    def prepared(self, name: str, kind: str, splitting: str | None, notation: Notation) -> tuple[Cells, Times | None]:
        """A column, ready to be compared with any value of that ``kind``.

        ``splitting`` is the comparison, if commas or semicolons may separate a cell's values.
        """
        column, label = self.column(name), f"The catalogue's column {name!r}"
        # In doubt, an item is not offered.
        cells = Cells.of(with_bars(name, column, even_in_doubt=splitting == "not_equal") if splitting else column)
        if kind == "number" and not self._holds_ids(name):
            sample = cells.values[:: len(cells.values) // _SAMPLE + 1].to_pylist()
            numbers = Numbers.of(label, sample, notation, semicolons=self.has_semicolons)
            return cells._replace(values=numbers.standardised(cells.values)), None
        if kind == "time":
            batches = (cells.values[at : at + _SAMPLE].to_pylist() for at in range(0, len(cells.values), _SAMPLE))
            return cells, Times.of(label, [], notation.time_format, batches)
        return cells, None

    def _passing(self, condition: Condition, option: str, notation: Notation, timezone: str) -> Array:
        name = self._named(condition.column, option)
        are_ids = self._holds_ids(name)
        splits = condition.is_equality and condition.kind != "time" and not (are_ids or {",", ";"} & {*condition.value})
        cells, times = self.prepared(name, condition.kind, condition.function if splits else None, notation)
        try:
            passed = cells.passing(condition, timezone, times, are_ids=are_ids)
        except BadValueError as bad:
            item = quote_id(self.ids()[bad.row].as_py())
            raise InputError(f"For {option}: in the catalogue, the {condition.column} of {item} {bad}") from None
        if condition.function == "not_equal" and condition.kind == "text" and condition.value and is_plural(name):
            # In a column such as "tags", an empty cell is a list of none, and no unknown value.
            passed[:-1] |= cells.rows.lengths[:-1] == 0
        return passed

    def _named(self, column: str, option: str) -> str:
        return name_among([self.id, *self.names], column, option)

    def _holds_ids(self, name: str) -> bool:
        return name == self.id or (name != self.title and (is_id(name) or ITEM.strength(name) > LIKELY))


@dataclass(frozen=True)
class StoredCatalogue(CatalogueColumns):
    folder: Location
    id: str
    title: str
    names: list[str]
    places: list[list[int]]
    """For each range of the ids: where each column's block starts, and where the last ends."""
    has_semicolons: bool

    @classmethod
    def of(cls, work: Work) -> Self | None:
        """None if the run has no catalogue."""
        facts = work.facts
        if not facts["columns"]:
            return None
        return cls(work.folder, facts["id"], facts["title"], facts["columns"], facts["places"], facts["has_semicolons"])

    def ids(self) -> pa.Array:
        return Block.read(self.folder / CATALOGUE).arrow("ids")

    def blocks(self, names: Sequence[str]) -> Iterator[list[pa.Array]]:
        """Some of the ``names``, a few MiB at a time, in the order of the ids."""
        with (self.folder / COLUMNS).open() as file:

            def read(start: int, stop: int) -> pa.Array:
                file.seek(start)
                return Block.from_bytes(file.read(stop - start)).arrow("values")

            for starts in self.places:
                yield [read(starts[at], starts[at + 1]) for at in map(self.names.index, names)]

    def column(self, name: str) -> pa.Array:
        parts = [self.ids()] if name == self.id else [column for (column,) in self.blocks([name])]
        return pa.concat_arrays([*parts, text_array([""])])

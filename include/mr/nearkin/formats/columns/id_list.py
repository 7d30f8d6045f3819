"""Reads files of ids: one a line, or a user and an item a line."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.contract.inputs import InputFile
from nearkin.errors import InputError
from nearkin.formats.columns.opening import open_ratings
from nearkin.formats.columns.ratings import Choices
from nearkin.formats.columns.roles import USER_ITEM_PAIRS
from nearkin.formats.digests import Digests
from nearkin.formats.ids import to_ids, with_nulls
from nearkin.formats.matching import as_text, keys_of, loose_keys, of_type
from nearkin.formats.sources.detect import open_table
from nearkin.formats.table import WHOLE
from nearkin.formats.text.delimited import DelimitedTable, ListsTable
from nearkin.formats.text.dialect import SPACES

_IN_IDS = ("|", "::", SPACES)
"""Delimiters that ids hold, such as ``auth0|1``, so that a list of those only seems to have columns."""
_UNSALTED = Digests("")
_MARK = 24


class IdList:
    """The ids of some files, plain or of digests. A header is an id that matches nothing."""

    def __init__(self, files: Iterable[InputFile]) -> None:
        opened = [(file, Digests.read(file.location)) for file in files]
        self.digests = [digests for _, digests in opened if digests is not None]
        plain = (ids for file, digests in opened if digests is None for ids, _ in IdFile(file).pairs())
        self.ids = pa.concat_arrays([pa.nulls(0, pa.string()), *plain])
        """Those of the plain files, as they are written."""
        self._keys = keys_of(self.ids)
        self._typed: dict[pa.DataType, pa.Array] = {}

    def holds(self, column: pa.Array) -> Array:
        return reduce(np.logical_or, (digests.holds(column) for digests in self.digests), self.names(column))

    def marks(self, column: pa.Array) -> set[str]:
        """Short digests of the entries that these ids match. While a list has them all, it holds the same ids."""
        ids = column.unique()
        found = [(_UNSALTED, self.names(ids)), *((digests, digests.holds(ids)) for digests in self.digests)]
        return {
            line[:_MARK] for one, held in found for line in Digests(one.salt).with_ids(ids.filter(to_arrow(held))).lines
        }

    def all_marks(self) -> set[str]:
        return {line[:_MARK] for digests in (_UNSALTED.with_ids(self.ids), *self.digests) for line in digests.lines}

    def names(self, column: pa.Array) -> Array:
        """As ``holds``, for the plain files alone."""
        if not len(self.ids):
            return np.zeros(len(column), np.bool_)
        if pa.types.is_string(column.type):
            return to_numpy(pc.is_in(keys_of(column), self._keys))
        if column.type not in self._typed:
            self._typed[column.type] = of_type(self._keys, column.type)[0]
        return to_numpy(pc.is_in(column, self._typed[column.type]))

    def lookalikes(self, column: pa.Array) -> list[tuple[str, str]]:
        """Pairs of a plain id and an entry that it equals but for case, leading zeros or the like.

        The ``column`` is of the users who remain, so no id matches an entry outright.
        """
        if not len(self.ids):
            return []
        users = column.unique()
        forms = loose_keys(users)
        is_alike = pc.is_in(forms, self._loose_keys)
        places = to_numpy(pc.index_in(forms.filter(is_alike), self._loose_keys)).tolist()
        alike = as_text(users.filter(is_alike)).to_pylist()
        return [(self.ids[place].as_py(), user) for place, user in zip(places, alike, strict=True)]

    @cached_property
    def _loose_keys(self) -> pa.Array:
        return loose_keys(self.ids)


@dataclass(frozen=True)
class IdFile:
    file: InputFile

    def pairs(self) -> Iterator[tuple[pa.Array, pa.Array]]:
        """Batches of ids as text, each paired with itself."""
        table = open_table(replace(self.file, notation=replace(self.file.notation, delimiter=None)))
        if isinstance(table, ListsTable) or (isinstance(table, DelimitedTable) and table.dialect.delimiter in _IN_IDS):
            table = open_table(replace(self.file, notation=replace(self.file.notation, delimiter=",")))
        if table is None:
            return
        if len(table.first_rows[0]) != 1:
            raise InputError(f"{table.file} has {len(table.first_rows[0])} columns. Give one id a line.")
        for span in table.spans(WHOLE):
            for batch in table.read(span, {0: "text"}, header=table.has_names):
                ids = batch.convert(0, "id", _as_written)
                yield ids, ids


@dataclass(frozen=True)
class PairFile:
    """The columns that a header shows to be the user and the item, or else the first two."""

    file: InputFile

    def pairs(self) -> Iterator[tuple[pa.Array, pa.Array]]:
        tables = filter(None, [open_table(self.file)])
        for file in open_ratings(tables, Choices(USER_ITEM_PAIRS, keeps_first_row=True)):
            at = file.positions
            for span in file.table.spans(WHOLE):
                for batch in file.columns.batches(span, dict.fromkeys(at.values(), "text")):
                    yield batch.convert(at["user"], "user", _as_written), batch.convert(at["item"], "item", _as_written)


def _as_written(column: pa.Array) -> pa.Array:
    return as_text(to_ids(with_nulls(column, among_integers=False), "auto", from_text=False))

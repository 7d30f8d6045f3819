"""A table's columns: whether its first row names them, how a user picks one, and those that its folders add."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import takewhile
from typing import NamedTuple, Self
from urllib.parse import unquote

import pyarrow as pa

from nearkin.arrays import Array
from nearkin.contract.settings import Header, IdType
from nearkin.errors import InputError
from nearkin.formats.columns.evidence import Evidence
from nearkin.formats.columns.headers import has_second_header, starts_with_header
from nearkin.formats.columns.lists import split_ids
from nearkin.formats.columns.roles import Names, letters_of
from nearkin.formats.conditions import Condition
from nearkin.formats.filters import passes
from nearkin.formats.ids import are_integers, to_ids, with_nulls, without
from nearkin.formats.matching import text_array
from nearkin.formats.nested import unnested
from nearkin.formats.table import WHOLE, Batch, InputTable, Kind, Reject, Span, overlook, refuse
from nearkin.formats.times import Times
from nearkin.formats.values import to_text

_PARTITION = re.compile(r"(\w+)=(.*)")
_ROWS_TO_REPEAT = 100_000
_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL")


class Listed(NamedTuple):
    """The column whose cells list several items, each of which becomes a row."""

    position: int
    separator: str | None
    """None for an array."""


@dataclass(frozen=True)
class Columns:
    """With no header they are named 1, 2 and so on. Those of folders such as ``rating=5`` come last."""

    table: InputTable
    header: bool
    times: Mapping[int, Times] | None = None
    """How each column of times is written, once the columns are ``settled``."""
    ids: frozenset[int] = frozenset()
    """The columns of ids, likewise."""
    integers: frozenset[int] = frozenset()
    """Those of them that are text, and start as whole numbers."""
    listed: Listed | None = None
    blanks: Mapping[int, frozenset[str]] = field(default_factory=dict)
    """What stands for no id in a column, besides an empty cell."""

    @classmethod
    def of(cls, table: InputTable, header: Header, chosen: Iterable[str], known: Iterable[Names]) -> Self | None:
        """None if the first row could be names as well as data.

        ``chosen`` are the columns that the user's settings mention, and ``known`` the names to expect.
        """
        if table.has_names or header != "auto":
            return cls(table, table.has_names or header == "yes")
        first, known = table.first_rows[0], list(known)
        if has_second_header(table.first_rows, known):
            raise InputError(
                f"{table.file} has a header of two rows: {listed(first)}; and then {listed(table.first_rows[1])}. "
                "Remove the one that doesn't name the columns."
            )
        is_named = any(not column.isdecimal() and letters_of(column) in map(letters_of, first) for column in chosen)
        if (is_header := is_named or starts_with_header(table.first_rows, known)) is not None:
            return cls(table, is_header)
        ids, below = set(first[:2]), cls(table, header=True)
        recurs = any(not ids.isdisjoint(values) for at in range(len(ids)) for values in below.all_values(at))
        return cls(table, header=False) if recurs else None

    @property
    def has_rows(self) -> bool:
        batches = (batch for span in self.table.spans(WHOLE) for batch in self.batches(span, {0: "text"}))
        return len(self.table.first_rows) > self.header or any(batches)

    @property
    def width(self) -> int:
        """Of the file itself."""
        return len(self.table.first_rows[0])

    @cached_property
    def partitions(self) -> dict[str, str]:
        found = partitions_of(self.table.file) if self.header else {}
        return {key: value for key, value in found.items() if key not in self.table.first_rows[0]}

    @property
    def names(self) -> list[str]:
        return (
            [*self.table.first_rows[0], *self.partitions] if self.header else list(map(str, range(1, self.width + 1)))
        )

    def label(self, position: int) -> str:
        return repr(self.names[position][:60]) if self.header and self.names[position] else f"column {position + 1}"

    def find(self, column: str, option: str) -> int:
        names = self.names
        if names.count(column) == 1:
            return names.index(column)
        matches = [at for at, name in enumerate(names) if letters_of(name) == letters_of(column) != ""]
        if len(matches) == 1:
            return matches[0]
        if column.isdecimal() and len(column) < 9 and 1 <= int(column) <= len(names):
            return int(column) - 1
        raise InputError(
            f"{self.table.file} has {'more than one' if matches else 'no'} column {column!r}. Its first row is: "
            f"{listed(self.table.first_rows[0])}. In {option} give {'one of those names, or ' * self.header}a number "
            f"from 1 to {len(names)}."
        )

    def reference(self, position: int) -> str:
        """How an option can name this column."""
        name = self.names[position]
        is_usable = re.fullmatch(r"[^\s,=][^,=]*(?<!\s)", name) and name.isprintable() and self.names.count(name) == 1
        return name if is_usable else str(position + 1)

    def sample(self, position: int) -> list[str]:
        rows = [row for row in self.table.first_rows if not (self.header and row == self.table.first_rows[0])]
        if position >= self.width:
            return [self.partitions[self.names[position]]] * len(rows)
        cells = [row[position] for row in rows if position < len(row)]
        if self.listed and self.listed.separator and self.listed.position == position:
            return list(split_ids(text_array(cells), self.listed.separator).flatten().to_pylist())
        return cells

    @cached_property
    def evidence(self) -> list[Evidence]:
        return [Evidence(self.sample(position)) for position in range(len(self.names))]

    def further(self, position: int) -> Evidence:
        """From many more rows. A large shop's first ones may repeat no item, or be all of one user."""
        values: list[str] = []
        for batch in self.all_values(position):
            if len(values := values + batch) >= _ROWS_TO_REPEAT:
                break
        return Evidence(values[:_ROWS_TO_REPEAT])

    def repeats(self, position: int) -> bool:
        return self.evidence[position].repeats or self.further(position).repeats

    def is_constant(self, position: int) -> bool:
        return self.evidence[position].constant and self.further(position).constant

    def has_values(self, position: int) -> bool:
        """In any row of the table, if it has one."""
        seen = self.evidence[position]
        return bool(seen.filled or not seen.values) or any(Evidence(some).filled for some in self.all_values(position))

    def all_values(self, position: int) -> Iterator[list[str]]:
        """In batches, by reading the table."""
        for span in self.table.spans(WHOLE):
            for batch in self.batches(span, {position: "text"}, overlook):
                column = batch.columns[position]
                yield to_text(column.flatten() if pa.types.is_list(column.type) else column).to_pylist()

    def preview(self) -> str:
        """The first rows under each column, for a message."""
        lines = []
        for position in range(min(len(self.names), 24)):
            values = (value[:30] if value.isprintable() else repr(value[:30]) for value in self.sample(position)[:3])
            lines.append(f"  {self.label(position):<20} {' | '.join(values)}")
        return "\n".join(lines)

    def settled(self, kinds: Mapping[int, Kind]) -> Self:
        """With the way of writing each of these columns decided, and without the sample."""
        table, chosen = self.table, self.table.notation.time_format
        times = {
            at: Times.of(table.file, self.sample(at), chosen, self.all_values(at))
            for at in kinds
            if kinds[at] == "time"
        }
        ids = frozenset(at for at in kinds if kinds[at] == "id")
        integers = frozenset(at for at in ids if self._is_text(at) and are_integers(self.sample(at)))
        settled = replace(self, times=times, ids=ids, integers=integers)
        return replace(settled, table=table.settled(settled._stored(kinds), header=self.header))

    def batches(self, span: Span, kinds: Mapping[int, Kind], reject: Reject = refuse) -> Iterator[Batch]:
        added = {at: text_array([self.partitions[self.names[at]]])[0] for at in kinds if at >= self.width}
        for batch in self.table.read(span, self._stored(kinds), header=self.header, reject=reject):
            columns = batch.columns | {at: pa.repeat(value, len(batch)) for at, value in added.items()}
            yield self._unlisted(replace(batch, columns=columns))

    def with_nulls(self, position: int, id_type: IdType, column: pa.Array) -> pa.Array:
        column = with_nulls(column, among_integers=position in self.integers and id_type != "string")
        blanks = self.blanks.get(position, ())
        return without(column, [blank for blank in blanks if id_type != "string" or blank[-1].isdigit()])

    def to_ids(self, position: int, id_type: IdType, column: pa.Array) -> pa.Array:
        return to_ids(self.with_nulls(position, id_type, column), id_type, from_text=self._is_text(position))

    def passing(self, batch: Batch, conditions: Sequence[tuple[int, Condition]], timezone: str) -> Batch:
        """The rows that pass all. Those that fail one needn't be sound for the next."""
        for at, condition in conditions:
            batch = batch.narrowed(self.passes(batch, at, condition, timezone))
        return batch

    def passes(self, batch: Batch, position: int, condition: Condition, timezone: str) -> Array:
        """For each row: whether its value in that column passes."""
        times, label = (self.times or {}).get(position), f"value {'of' if self.header else 'in'} {self.label(position)}"
        test = partial(passes, condition=condition, timezone=timezone, times=times, are_ids=position in self.ids)
        return batch.convert(position, label, test)

    def _unlisted(self, batch: Batch) -> Batch:
        if self.listed is None or (position := self.listed.position) not in batch.columns:
            return batch
        if self.listed.separator:
            lists = split_ids(batch.columns[position], self.listed.separator)
            return unnested(replace(batch, columns=batch.columns | {position: lists}), [position])
        arrays = self.table.arrays
        return unnested(batch, [at for at in batch.columns if arrays.get(at) == arrays[position]])

    def _is_text(self, position: int) -> bool:
        is_split = self.listed is not None and self.listed.separator is not None and self.listed.position == position
        return self.table.numeric is None or position >= self.width or is_split

    def _stored(self, kinds: Mapping[int, Kind]) -> dict[int, Kind]:
        """Those to read from the file, which must have one to count its rows by."""
        in_words = {at for at, times in (self.times or {}).items() if times.layouts}
        in_words |= {self.listed.position} if self.listed and self.listed.separator else set()
        return {at: "text" if at in in_words else kind for at, kind in kinds.items() if at < self.width} or {0: "text"}


def partitions_of(file: object) -> dict[str, str]:
    """The value that each folder just above a file, if it is named like ``rating=5``, gives the file's rows."""
    folders = list(takewhile(bool, map(_PARTITION.fullmatch, reversed(str(file).split("/")[:-1]))))
    return {match[1]: "" if match[2] in _NO_VALUE else unquote(match[2]) for match in reversed(folders) if match}


def listed(names: Sequence[str], most: int = 12) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:60] for name in names[:most]) + rest

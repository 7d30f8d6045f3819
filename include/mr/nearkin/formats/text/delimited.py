"""Reads delimited text a chunk at a time, and names the line of whatever is wrong."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import offsets_of, to_arrow, to_numpy
from nearkin.contract.inputs import Notation
from nearkin.errors import InputError
from nearkin.formats.matching import text_array
from nearkin.formats.table import SAMPLE_ROWS, WHOLE, BadRowError, Batch, InputTable, Kind, Reject, Span, refuse
from nearkin.formats.text.chunk_parser import ChunkParser
from nearkin.formats.text.dialect import SPACES, Dialect, Row, are_lists, rows_of, sniff, with_one_character
from nearkin.formats.text.lines import Chunk, TextFile
from nearkin.units import counted


def open_delimited(text: TextFile, sample: bytes, notation: Notation) -> InputTable | None:
    """None if the sample of whole lines is blank."""
    if not (sniffed := sniff(sample, notation.delimiter)):
        return None
    dialect, rows = sniffed
    if dialect.delimiter == SPACES and are_lists(rows):
        pairs = [[row[0], item] for row in rows for item in row[1:]][:SAMPLE_ROWS]
        return ListsTable(text.file, [["user", "item"], *pairs], notation, text, dialect.first_row_start)
    return DelimitedTable(text.file, rows, notation, text, dialect)


@dataclass(frozen=True)
class DelimitedTable(InputTable):
    text: TextFile
    dialect: Dialect
    parser: ChunkParser | None = None

    @property
    def has_names(self) -> bool:
        return False

    @property
    def may_be_lists(self) -> bool:
        return self.dialect.delimiter == SPACES and not self.notation.delimiter

    @property
    def has_semicolons(self) -> bool:
        return self.dialect.delimiter == ";"

    def spans(self, span_bytes: int) -> list[Span]:
        return [(0, WHOLE)] if self.dialect.multiline else self.text.spans(span_bytes)

    def settled(self, kinds: Mapping[int, Kind], *, header: bool) -> Self:
        return replace(self, first_rows=self.first_rows[:1], parser=self._parser(kinds, header))

    def read(self, span: Span, kinds: Mapping[int, Kind], *, header: bool, reject: Reject = refuse) -> Iterator[Batch]:
        dialect, parser = self.dialect, self._parser(kinds, header)
        first = dialect.second_row_start if header else dialect.first_row_start
        for chunk in self.text.chunks(span, first, dialect.character.encode() if dialect.quotes else None):
            if header and dialect.first_line in chunk.data:
                again = rb"(?<![^\r\n])(?:\xef\xbb\xbf)?" + re.escape(dialect.first_line) + rb"(?![^\r\n])"
                chunk.data = re.sub(again, b"", chunk.data)
            rows = _ChunkRows(chunk, dialect)
            columns = parser.parse_clean(chunk.data, kinds) or rows.parse_untidy(parser, kinds, reject)
            if len(batch := Batch(columns, rows.place)):
                yield batch

    def _parser(self, kinds: Mapping[int, Kind], header: bool) -> ChunkParser:
        return self.parser or ChunkParser.of(self.file, self.dialect, self.notation, kinds, self.first_rows[header:])


@dataclass
class _ChunkRows:
    chunk: Chunk
    dialect: Dialect

    def parse_untidy(self, parser: ChunkParser, kinds: Mapping[int, Kind], reject: Reject) -> dict[int, pa.Array]:
        try:
            columns, skipped = parser.parse_untidy(self.chunk.data, kinds)
        except (pa.ArrowInvalid, UnicodeDecodeError) as error:
            self.chunk.require_utf8()
            raise InputError(f"{self.chunk.place(0)} or soon after: {error}") from None
        malformed = [row for row in self._rows if len(row.values) != self.dialect.width] if skipped else []
        if len(malformed) != skipped:
            raise InputError(f"{self.chunk.place(0)} or soon after: quotes are misplaced. Mend the file.")
        for row in malformed:
            reason = (
                f"the row has {counted(len(row.values), 'value')}, but the first row has {self.dialect.width}. "
                f"Mend or remove the row, and quote any value that holds {self.dialect.delimiter!r}."
            )
            reject(BadRowError(self.chunk.place(row.line), reason))
        return columns

    def place(self, row: int) -> str:
        return self.chunk.place(self._sound_lines[row] if row < len(self._sound_lines) else 0)

    @cached_property
    def _rows(self) -> list[Row]:
        return list(rows_of(self.chunk.data, self.dialect.delimiter))

    @cached_property
    def _sound_lines(self) -> list[int]:
        return [row.line for row in self._rows if len(row.values) == self.dialect.width]


@dataclass(frozen=True)
class ListsTable(InputTable):
    """Each line is a user and then its items, between spaces. It gives a row for each of those items."""

    text: TextFile
    first_row_start: int

    def spans(self, span_bytes: int) -> list[Span]:
        return self.text.spans(span_bytes)

    def read(self, span: Span, kinds: Mapping[int, Kind], *, header: bool, reject: Reject = refuse) -> Iterator[Batch]:
        for chunk in self.text.chunks(span, self.first_row_start):
            chunk.require_utf8()
            if len(batch := _pairs(chunk)):
                yield Batch({position: batch.columns[position] for position in kinds}, batch.place)


def _pairs(chunk: Chunk) -> Batch:
    text = text_array([with_one_character(chunk.data, SPACES).decode().replace("\r\n", "\n")])
    lists = pc.split_pattern(pc.split_pattern(text, chunk.text.line_end).flatten(), SPACES)
    values, lines = lists.flatten(), to_numpy(pc.list_parent_indices(lists))
    firsts = offsets_of(to_numpy(pc.list_value_length(lists)))[lines]
    items = np.flatnonzero(firsts != np.arange(len(values)))
    columns = {0: values.take(to_arrow(firsts[items])), 1: values.take(to_arrow(items))}
    return Batch(columns, lambda row: chunk.place(int(lines[items[row]])))

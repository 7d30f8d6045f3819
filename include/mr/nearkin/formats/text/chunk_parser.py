"""Parses one chunk of delimited text with Arrow: straight into numbers if it is clean, and as text if not."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nearkin.arrays import to_numpy
from nearkin.contract.inputs import Notation
from nearkin.formats.table import Kind
from nearkin.formats.text.dialect import Dialect, with_one_character
from nearkin.formats.text.numbers import Numbers
from nearkin.formats.text.plain_numbers import parse_plain
from nearkin.storage import Location

_INTEGER = re.compile(r"-?\d+")
_SCAN_BYTES = 128 << 10
# A smaller chunk would not repay loading a kernel.
_LEAST_PLAIN_BYTES = 64 << 10


@dataclass(frozen=True)
class ChunkParser:
    dialect: Dialect
    integers: frozenset[int]
    """The columns that start with nothing else."""
    numbers: Numbers

    @classmethod
    def of(
        cls, file: Location, dialect: Dialect, notation: Notation, kinds: Mapping[int, Kind], rows: list[list[str]]
    ) -> Self:
        samples = {at: [row[at] for row in rows if len(row) == dialect.width] for at in kinds}
        amounts = [value for at, kind in kinds.items() if kind == "number" for value in samples[at]]
        integers = frozenset(at for at in kinds if all(map(_INTEGER.fullmatch, samples[at])))
        return cls(dialect, integers, Numbers.of(file, amounts, notation, semicolons=dialect.delimiter == ";"))

    def parse_clean(self, chunk: bytes, kinds: Mapping[int, Kind]) -> dict[int, pa.Array] | None:
        """None if anything in the chunk needs a closer look."""
        chunk = with_one_character(chunk, self.dialect.delimiter) or b"\n"
        text = dict.fromkeys(kinds, pa.string())
        numbers = text | {at: pa.float64() for at, kind in kinds.items() if kind == "number"}
        if self.numbers.doubts_points and b"." in chunk:
            numbers = text
        integers = [at for at, kind in kinds.items() if kind in ("id", "time") and at in self.integers]
        if len(chunk) >= _LEAST_PLAIN_BYTES and self.numbers.decimal_mark == ".":
            plain = numbers | dict.fromkeys(integers, pa.int64())
            if columns := parse_plain(chunk, self.dialect.character, self.dialect.width, plain):
                return columns
        if integers and may_hold_odd_integers(chunk):
            integers = [at for at in integers if kinds[at] == "time"]
        likely = numbers | dict.fromkeys(integers, pa.int64())
        for types in dict.fromkeys(tuple(types.items()) for types in (likely, numbers, text)):
            with suppress(pa.ArrowInvalid):
                columns = self._parse(chunk, dict(types))
                return self._standardised(columns, kinds) if _is_tidy(chunk, list(columns.values())) else None
        return None

    def parse_untidy(self, chunk: bytes, kinds: Mapping[int, Kind]) -> tuple[dict[int, pa.Array], int]:
        """The columns as text, without blank rows or the spaces around values; and how many rows didn't fit them."""
        skipped = 0

        def skip(_: Any) -> str:
            nonlocal skipped
            skipped += 1
            return "skip"

        tidy = _tidied(with_one_character(chunk, self.dialect.delimiter), self.dialect) or b"\n"
        text = dict.fromkeys(kinds, pa.string())
        try:
            columns = self._parse(tidy, text)
        except pa.ArrowInvalid:
            # Arrow would print a traceback of its own for a row that it can't decode for the handler.
            tidy.decode()
            columns = self._parse(tidy, text, skip)
        return self._standardised(columns, kinds), skipped

    def _standardised(self, columns: dict[int, pa.Array], kinds: Mapping[int, Kind]) -> dict[int, pa.Array]:
        written = [at for at, kind in kinds.items() if kind == "number" and columns[at].type == pa.string()]
        return columns | {at: self.numbers.standardised(columns[at]) for at in written}

    def _parse(
        self, chunk: bytes, types: dict[int, pa.DataType], on_malformed: Callable[[Any], str] | None = None
    ) -> dict[int, pa.Array]:
        table = csv.read_csv(
            pa.BufferReader(chunk),
            csv.ReadOptions(
                column_names=[str(position) for position in range(self.dialect.width)],
                use_threads=False,
                block_size=len(chunk) + 1,
            ),
            csv.ParseOptions(
                delimiter=self.dialect.character,
                quote_char='"' if self.dialect.quotes else False,
                invalid_row_handler=on_malformed,
            ),
            csv.ConvertOptions(
                column_types={str(position): kind for position, kind in types.items()},
                include_columns=[str(position) for position in types],
                null_values=[],
                decimal_point=self.numbers.decimal_mark,
            ),
        )
        return {position: _one_array(table[str(position)]) for position in types}


def _is_tidy(chunk: bytes, columns: list[pa.Array]) -> bool:
    """Whether no row may be blank, and no value has spaces around it."""
    texts = [column for column in columns if column.type == pa.string()]
    if len(texts) == len(columns) and not np.any([to_numpy(pc.binary_length(text)) for text in texts], axis=0).all():
        return False
    may_be_padded = b" " in chunk or b"\t" in chunk
    return not may_be_padded or all(pc.ascii_trim(text, " \t").equals(text) for text in texts)


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _tidied(chunk: bytes, dialect: Dialect) -> bytes:
    delimiter = re.escape(dialect.character.encode())
    space = {"\t": b" ", " ": b"\t"}.get(dialect.character, rb"[ \t]")
    value_start = rb"(?<![^\r\n" + delimiter + b"])"
    blank_row = rb'(?<![^\r\n])(?:[ \t]|""|' + delimiter + rb")++(?=[\r\n]|\Z)"
    quoted = value_start + space + rb'*+("(?:[^"]++|"")*+")' if dialect.quotes else rb"(?!)()"
    padding = value_start + space + b"++|" + space + b"++(?=" + delimiter + rb"|[\r\n]|\Z)"
    return re.sub(b"|".join([blank_row, quoted, padding]), rb"\1", chunk)


def may_hold_odd_integers(chunk: bytes) -> bool:
    """Whether some value might be one that Arrow reads as an integer but that isn't plain: 007, 0x7, +7 or -0."""
    if b"+" in chunk or (b"-" in chunk and b"-0" in chunk) or (chunk[:1] == b"0" and chunk[1:2].isalnum()):
        return True
    data = np.frombuffer(chunk, np.uint8)
    zero = np.uint8(ord("0"))
    for start in range(0, len(data), _SCAN_BYTES):
        window = data[start : start + _SCAN_BYTES + 2]
        in_number = (window - zero < 10) | (window == ord("."))
        continues = (window[2:] - zero < 10) | (window[2:] | 32 == ord("x"))
        if ((window[1:-1] == zero) & continues & ~in_number[:-2]).any():
            return True
    return False

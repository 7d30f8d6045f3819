"""Cuts a text file into chunks of whole records, and finds a chunk's line numbers when a message needs them."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, BinaryIO, Self

import pyarrow as pa

from nearkin.errors import InputError
from nearkin.formats.table import WHOLE, Span
from nearkin.formats.text.json_array import array_lines
from nearkin.formats.text.workbook import sheet_lines
from nearkin.storage import Location

LONGEST_LINE = 1 << 20
WORKBOOK = "xlsx"
_CHUNK_BYTES = 4 << 20
_SAMPLE_BYTES, _LEAST_SAMPLE_LINES = 64 << 10, 8
_MARKS = {
    (codecs.BOM_UTF8,): "utf-8",
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}
_UNPACKERS: dict[str, Callable[[BinaryIO], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda stream: io.BufferedReader(pa.CompressedInputStream(pa.PythonFile(stream, "r"), "zstd")),
}


def is_corrupt(error: Exception) -> bool:
    """Libraries report corrupt data as an OSError with no number. A failing disk's or cluster's has one, or a class."""
    return not isinstance(error, OSError) or (type(error) in (OSError, gzip.BadGzipFile) and not error.errno)


class _Pieces(io.RawIOBase):
    """A stream of the bytes that an iterator gives."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._waiting = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._waiting = self._waiting or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._waiting))
        buffer[:count], self._waiting = self._waiting[:count], self._waiting[count:]
        return count


@dataclass(frozen=True)
class TextFile:
    file: Location
    size: int
    packing: str | None = None
    """The compression, or ``WORKBOOK``."""
    encoding: str = "utf-8"
    sheet: str | None = None
    line_end: bytes = b"\n"
    is_array: bool = False
    """Whether it is a JSON array, whose entries are then its lines."""

    @property
    def is_divisible(self) -> bool:
        return not (self.packing or self.is_array) and self.encoding == "utf-8"

    @contextmanager
    def open(self, start: int = 0, expected: int = 0) -> Iterator[BinaryIO]:
        """The text as UTF-8. All offsets are into that. The arguments are ``open_at``'s, if it ``is_divisible``."""
        with self.file.open_at(start, expected) as stream:
            if self.packing == WORKBOOK:
                yield io.BufferedReader(_Pieces(sheet_lines(self.file, stream, self.sheet)))
                return
            try:
                text = _UNPACKERS[self.packing](stream) if self.packing else stream
                if self.encoding != "utf-8":
                    text = io.BufferedReader(
                        pa.transcoding_input_stream(pa.PythonFile(text, "r"), self.encoding, "utf8")
                    )
                yield io.BufferedReader(_Pieces(array_lines(self.file, text, LONGEST_LINE))) if self.is_array else text
            except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
                if not (self.packing and is_corrupt(error)):
                    raise
                raise InputError(f"{self.file} is not a whole {self.packing} file ({error}). Copy it again.") from error
            except UnicodeError as error:
                raise InputError(f"{self.file} is not {self.encoding} text ({error}). See --encoding.") from error

    def in_encoding(self, chosen: str) -> Self:
        """The file in its own encoding. A run has one ``chosen`` for all its files, so it is for those that need it."""
        with self.open() as stream:
            chunk = stream.read(_SAMPLE_BYTES) + stream.readline(LONGEST_LINE)
            if marked := next((name for marks, name in _MARKS.items() if chunk.startswith(marks)), None):
                return replace(self, encoding=marked)
            while chosen != "utf-8" and chunk:
                if not chunk.isascii() or b"\0" in chunk or b"\x1b" in chunk:
                    lines = chunk.splitlines()
                    are_utf8 = [line.decode(errors="ignore").encode() == line for line in lines if not line.isascii()]
                    return (
                        self
                        if 2 * sum(are_utf8) > len(are_utf8) and b"\0" not in chunk
                        else replace(self, encoding=chosen)
                    )
                chunk = stream.read(_CHUNK_BYTES) + stream.readline(LONGEST_LINE)
        return self

    def sampled(self) -> tuple[Self, bytes, bool]:
        """The file with its kind of line end; its start, of several lines even if they are long; and if that is all."""
        with self.open() as stream:
            sample = stream.read(_SAMPLE_BYTES)
            while max(map(sample.count, b"\r\n")) < _LEAST_SAMPLE_LINES and len(sample) < 2 * LONGEST_LINE:
                if not (more := stream.read(len(sample))):
                    break
                sample += more
            ended = not stream.read(1)
        return replace(self, line_end=b"\r" if b"\r" in sample and b"\n" not in sample else b"\n"), sample, ended

    def spans(self, span_bytes: int) -> list[Span]:
        if not self.is_divisible:
            return [(0, WHOLE)]
        count = max(1, round(self.size / span_bytes))
        return list(pairwise([*(self.size * number // count for number in range(count)), WHOLE]))

    def chunks(self, span: Span, first: int = 0, delimiter: bytes | None = None) -> Iterator["Chunk"]:
        """The lines that start within the span, from the offset of the ``first`` that is wanted.

        Given the ``delimiter`` that may precede a quote, no chunk ends inside a quoted value.
        """
        position, stop, starts_line = max(span[0], first), span[1], span[0] <= first
        first_line = None
        start = (position if starts_line else position - 1) * self.is_divisible
        with self.open(start, max(0, stop - start)) as stream:
            if not self.is_divisible:
                stream.read(position)
            if not starts_line:
                position += len(self._rest_of_line(stream, position)) - 1
            while position < stop and (chunk := stream.read(min(_CHUNK_BYTES, stop - position))):
                if not chunk.endswith(self.line_end):
                    chunk += self._rest_of_line(stream, position + len(chunk))
                if delimiter and b'"' in chunk and chunk.count(b'"') % 2:
                    chunk += self._rest_of_value(stream, chunk, position, stop, delimiter)
                yield (given := Chunk(self, position, chunk, first_line))
                # Lines are counted only once a row has been bad, and from then on without rereading the file.
                first_line = given.first_line and given.first_line + chunk.count(self.line_end)
                position += len(chunk)

    def place(self, offset: int) -> str:
        return self.place_of_line(self.line_at(offset))

    def place_of_line(self, line: int) -> str:
        return f"{self.file}, {'entry' if self.is_array else 'line'} {line}"

    def line_at(self, offset: int) -> int:
        line = 1
        with self.open() as stream:
            while offset > 0 and (piece := stream.read(min(_CHUNK_BYTES, offset))):
                line += piece.count(self.line_end)
                offset -= len(piece)
        return line

    def _rest_of_line(self, stream: BinaryIO, position: int) -> bytes:
        rest = bytearray()
        if self.line_end == b"\n":
            rest += stream.readline(LONGEST_LINE + 1)
        else:
            while len(rest) <= LONGEST_LINE and not rest.endswith(self.line_end) and (byte := stream.read(1)):
                rest += byte
        if len(rest) > LONGEST_LINE:
            raise InputError(f"{self.place(position)}: the line is longer than 1 MiB. Is this a file of rows?")
        return bytes(rest)

    def _rest_of_value(self, stream: BinaryIO, chunk: bytes, position: int, stop: int, delimiter: bytes) -> bytes:
        opened = open_quote(chunk, delimiter)
        if opened is None:
            return b""
        rest = bytearray()
        still_open = True
        while still_open:
            end = position + len(chunk) + len(rest)
            line = self._rest_of_line(stream, end)
            if not line or len(rest) > LONGEST_LINE:
                raise InputError(f"{self.place(position + opened)}: a quote is never closed. Close or remove it.")
            if end >= stop:
                raise InputError(
                    f"{self.place(position + opened)}: a quoted value runs over several lines, where the file is "
                    "divided between tasks. Gzip the file, so that one task reads it, or save it as Parquet."
                )
            rest += line
            still_open = open_quote(b'"' + line, delimiter) is not None
        return bytes(rest)


@dataclass
class Chunk:
    text: TextFile
    offset: int
    data: bytes
    first_line: int | None

    def place(self, lines_before: int) -> str:
        self.first_line = self.first_line or self.text.line_at(self.offset)
        return self.text.place_of_line(self.first_line + lines_before)

    def require_utf8(self) -> None:
        try:
            self.data.decode()
        except UnicodeDecodeError as error:
            place = self.place(self.data.count(self.text.line_end, 0, error.start))
            raise InputError(
                f"{place}: not UTF-8. Name the file's encoding, as in --encoding cp1252. If its other lines are UTF-8, "
                "mend this one."
            ) from None


def open_quote(text: bytes, delimiter: bytes) -> int | None:
    """Where the quoted value that is still open at the end of the text starts."""
    quoted = re.compile(rb"(?<![^\r\n" + re.escape(delimiter) + rb'])"(?:[^"]++|"")*+("?)')
    return next((value.start() for value in quoted.finditer(text) if not value[1]), None)

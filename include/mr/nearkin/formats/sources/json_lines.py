"""Reads JSON Lines: an object a line."""

import codecs
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import pyarrow as pa

from nearkin.contract.inputs import Notation
from nearkin.errors import InputError
from nearkin.formats.matching import text_array
from nearkin.formats.nested import DEEPEST, Path, arrays_of, as_lists, column_at, name_of
from nearkin.formats.sources.json_keys import KeyFinder
from nearkin.formats.table import (
    MOST_COLUMNS,
    SAMPLE_ROWS,
    WHOLE,
    BadRowError,
    Batch,
    InputTable,
    Kind,
    Reject,
    Span,
    overlook,
    refuse,
    too_many_columns,
)
from nearkin.formats.text.lines import Chunk, TextFile
from nearkin.formats.values import value_text

# An object whose keys are data, such as ids, has no end of them.
_MOST_NESTED_COLUMNS = 2048


class _Fraction(str):
    """A number as it was written, so that no digit is lost."""


_TYPES = {int: pa.int64(), _Fraction: pa.float64(), str: pa.string(), bool: pa.bool_()}
_decode = json.JSONDecoder(parse_float=_Fraction, parse_constant=_Fraction).decode


@dataclass(frozen=True)
class JsonLines(InputTable):
    text: TextFile
    start: int
    paths: list[Path]
    types: list[pa.DataType | None]
    """What each column starts with, if that is one type and a plain one."""

    @classmethod
    def open(cls, text: TextFile, sample: bytes, notation: Notation, *, has_more: bool) -> Self:
        """The ``sample`` is its first lines. If it ``has_more``, those that bring a new key join the sample."""
        start = len(codecs.BOM_UTF8) * sample.startswith(codecs.BOM_UTF8)
        rows = [row for _, row in _objects(Chunk(text, start, sample[start:], 1), overlook)]
        if not rows:
            raise InputError(f"{text.file} is JSON, but not an object on each line. Save it as JSON Lines.")
        keys = _Keys(text.file)
        telling = [row for number, row in enumerate(rows) if keys.add(row) or number < SAMPLE_ROWS]
        if has_more:
            telling += _with_new_keys(text, start, keys)
        if not (paths := list(keys.paths.values())):
            raise InputError(f"{text.file} is JSON, but none of its objects has a value.")
        texts = ([value_text(next(iter(_values(row, path)), None)) for path in paths] for row in telling)
        return cls(text.file, [list(keys.paths), *texts], notation, text, start, paths, list(map(keys.type_of, paths)))

    @property
    def arrays(self) -> dict[int, str]:
        return arrays_of(self.paths)

    def spans(self, span_bytes: int) -> list[Span]:
        return self.text.spans(span_bytes)

    def read(self, span: Span, kinds: Mapping[int, Kind], *, header: bool, reject: Reject = refuse) -> Iterator[Batch]:
        for chunk in self.text.chunks(span, self.start):
            chunk.require_utf8()
            if len(batch := self._parse_clean(chunk, kinds) or self._parse_as_text(chunk, kinds, reject)):
                yield batch

    def _parse_clean(self, chunk: Chunk, kinds: Mapping[int, Kind]) -> Batch | None:
        """None unless every line is an object whose values have the types of the first rows'."""
        from pyarrow import json as arrow_json

        types = {self.paths[at]: self.types[at] for at in kinds}
        may_round = any(self.types[at] == pa.float64() and kind == "id" for at, kind in kinds.items())
        if may_round or None in types.values() or not chunk.data.lstrip().startswith(b"{"):
            return None
        try:
            table = arrow_json.read_json(
                pa.BufferReader(chunk.data),
                arrow_json.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1),
                arrow_json.ParseOptions(pa.schema(_fields(types)), unexpected_field_behavior="ignore"),
            )
        except pa.ArrowInvalid:
            return None
        paths = {at: self.paths[at] for at in kinds}
        columns = {at: column_at(table[path[0]].combine_chunks(), path[1:]) for at, path in paths.items()}
        lines = cache(lambda: [number for number, line in enumerate(chunk.data.splitlines()) if line.strip()])
        return Batch(columns, lambda row: chunk.place(lines()[min(row, len(lines()) - 1)]))

    def _parse_as_text(self, chunk: Chunk, kinds: Mapping[int, Kind], reject: Reject) -> Batch:
        lines, cells = [], {at: list[list[Any]]() for at in kinds}
        for line, row in _objects(chunk, reject):
            found = {at: _values(row, self.paths[at]) for at in kinds}
            ids = ((at, value) for at, values in found.items() if kinds[at] == "id" for value in values)
            if several := [at for at, value in ids if isinstance(value, list | dict)]:
                reason = f"{self.first_rows[0][several[0]]!r} holds several values, not an id. Save a line for each."
                reject(BadRowError(chunk.place(line), reason))
                continue
            lines.append(line)
            for at, values in found.items():
                cells[at].append(values)
        columns = {at: text_array(value_text(value) for cell in cells[at] for value in cell) for at in kinds}
        columns |= {at: as_lists(columns[at], list(map(len, cells[at]))) for at in kinds if None in self.paths[at]}
        return Batch(columns, partial(_place, chunk, lines))


class _Keys:
    """The columns that some objects have."""

    def __init__(self, file: object) -> None:
        self.paths: dict[str, Path] = {}
        """By name. Whether a key holds an array is as it first does."""
        self._file, self._types = file, dict[Path, set[type]]()

    @property
    def takes_nested(self) -> bool:
        return len(self.paths) < _MOST_NESTED_COLUMNS

    def add(self, row: dict[str, Any]) -> bool:
        """Whether it has a new one."""
        before = len(self.paths)
        for path, value in _leaves(row):
            if name_of(path) in self.paths or len(path) == 1 or self.takes_nested:
                self._types.setdefault(self.paths.setdefault(name_of(path), path), set()).add(type(value))
        if len(self.paths) > MOST_COLUMNS:
            raise too_many_columns(self._file)
        return len(self.paths) > before

    def type_of(self, path: Path) -> pa.DataType | None:
        kinds = self._types[path]
        if kinds == {int, _Fraction} and None not in path:
            return pa.float64()
        return _TYPES.get(next(iter(kinds))) if len(kinds) == 1 and None not in path else None


def _with_new_keys(text: TextFile, start: int, keys: _Keys) -> Iterator[dict[str, Any]]:
    finder = KeyFinder()
    for chunk in text.chunks((0, WHOLE), start):
        stop = 0
        while line := finder.next_line(chunk.data, stop, nested=keys.takes_nested):
            first, stop = line
            for _, row in _objects(Chunk(text, 0, chunk.data[first:stop], 1), overlook):
                finder.learn(chunk.data[first:stop])
                if keys.add(row):
                    yield row


def _place(chunk: Chunk, lines: list[int], row: int) -> str:
    return chunk.place(lines[row])


def _values(row: dict[str, Any], path: Path) -> list[Any]:
    """One, or if the path leads through an array, one for each of its entries."""
    values: list[Any] = [row]
    for key in path:
        if key is None:
            values = values[0] if isinstance(values[0], list) else [] if values[0] is None else values
        else:
            values = [value.get(key) if isinstance(value, dict) else None for value in values]
    return values


def _objects(chunk: Chunk, reject: Reject) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(chunk.data.splitlines()):
        try:
            row = _decode(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            row = None
        if isinstance(row, dict):
            yield number, row
        elif line.strip():
            reject(BadRowError(chunk.place(number), "the line is not a whole JSON object. Mend or remove it."))


def _leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict) and len(path) < DEEPEST:
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key))
    elif isinstance(value, list) and None not in path:
        for entry in value:
            yield from _leaves(entry, (*path, None))
    elif value is not None:
        yield path, value


def _fields(types: Mapping[Path, pa.DataType]) -> list[pa.Field]:
    fields = []
    for key in dict.fromkeys(path[0] for path in types):
        inner = {path[1:]: kind for path, kind in types.items() if path[0] == key}
        fields.append(pa.field(key, inner[()] if () in inner else pa.struct(_fields(inner))))
    return fields

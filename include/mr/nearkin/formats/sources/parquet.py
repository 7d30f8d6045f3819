"""Reads Parquet input."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nearkin.arrays import to_arrow, to_numpy
from nearkin.contract.inputs import Notation
from nearkin.errors import InputError
from nearkin.formats.matching import as_text
from nearkin.formats.nested import Path, arrays_of, as_lists, column_at, first_values, leaves, name_of
from nearkin.formats.table import SAMPLE_ROWS, Batch, InputTable, Kind, Reject, Span, refuse
from nearkin.formats.text.lines import is_corrupt
from nearkin.storage import Location

_BATCH_ROWS, _BATCH_BYTES = 256 * 1024, 16 << 20
# A compressed, encoded row is this many bytes of text, which is what span sizes are reckoned in.
_TEXT_BYTES_PER_ROW = 16
_UUID_DIGITS = np.delete(np.arange(36), [8, 13, 18, 23])


@dataclass(frozen=True)
class TypedTable(InputTable):
    """A table with an Arrow schema, whose columns may be nested."""

    paths: list[Path]
    numbers: list[bool]

    @property
    def numeric(self) -> list[bool]:
        return self.numbers

    @property
    def arrays(self) -> dict[int, str]:
        return arrays_of(self.paths)


@dataclass(frozen=True)
class ParquetTable(TypedTable):
    group_rows: list[int]

    @classmethod
    def open(cls, file: Location, notation: Notation) -> Self:
        with _reading(file) as reader:
            groups = [reader.metadata.row_group(group).num_rows for group in range(reader.num_row_groups)]
            columns = dict(leaves(reader.schema_arrow))
            first = next(_batches(reader, range(len(groups)), list(columns), SAMPLE_ROWS), [])
        return cls(file, sample_of(columns, first), notation, list(columns), are_numbers(columns), groups)

    def spans(self, span_bytes: int) -> list[Span]:
        spans, start, rows = [], 0, 0
        for stop, group_rows in enumerate(self.group_rows, 1):
            rows += group_rows
            if rows * _TEXT_BYTES_PER_ROW >= span_bytes or stop == len(self.group_rows):
                spans.append((start, stop))
                start, rows = stop, 0
        return spans

    def read(self, span: Span, kinds: Mapping[int, Kind], *, header: bool, reject: Reject = refuse) -> Iterator[Batch]:
        first = sum(self.group_rows[: span[0]])
        with _reading(self.file) as reader:
            for columns in _batches(reader, range(*span), [self.paths[at] for at in kinds], _BATCH_ROWS):
                yield Batch(dict(zip(kinds, columns, strict=True)), partial(self._place, first))
                first += len(columns[0])

    def _place(self, first: int, row: int) -> str:
        return f"{self.file}, row {first + row + 1}"


def sample_of(paths: Iterable[Path], first: list[pa.Array]) -> list[list[str]]:
    """The ``first_rows`` of a table with these columns."""
    return [list(map(name_of, paths)), *map(list, zip(*map(first_values, first), strict=True))]


def are_numbers(columns: Mapping[Path, pa.DataType]) -> list[bool]:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return [None not in path and any(test(kind) for test in tests) for path, kind in columns.items()]


def _batches(reader: pq.ParquetFile, groups: range, paths: list[Path], most_rows: int) -> Iterator[list[pa.Array]]:
    """Of bounded size, however long the values are."""
    names = [str(path[0]) for path in paths]
    read = [at for at, column in enumerate(reader.schema) if {column.path, column.path.split(".")[0]} & {*names}]
    # Spark, Hive and Impala write instants so, and name no zone.
    instants = {column.path for column in reader.schema if column.physical_type == "INT96"}
    for group in groups:
        stored = reader.metadata.row_group(group)
        size = sum(stored.column(at).total_uncompressed_size for at in read)
        count = min(most_rows, max(1, stored.num_rows * _BATCH_BYTES // (size + 1)))
        for rows in reader.iter_batches(count, [group], list(dict.fromkeys(names)), use_threads=False):
            tops = (rows.column(rows.schema.get_all_field_indices(name)[0]) for name in names)
            columns = [column_at(top, path[1:]) for top, path in zip(tops, paths, strict=True)]
            step = max(1, _BATCH_BYTES // (1 + sum(map(_longest_entry, columns))))
            for start in range(0, len(rows), step):
                yield [
                    plain(column[start : start + step], name_of(path) in instants)
                    for path, column in zip(paths, columns, strict=True)
                ]


def _longest_entry(column: pa.Array) -> int:
    column = column.flatten() if pa.types.is_list(column.type) else column
    if not (pa.types.is_dictionary(column.type) and len(column.dictionary)):
        return 0
    entries = column.dictionary
    is_long = pa.types.is_string(entries.type) or pa.types.is_binary(entries.type) or "large" in str(entries.type)
    return int(pc.max(pc.binary_length(entries)).as_py() or 0) if is_long else 0


def plain(column: pa.Array, is_instant: bool = False) -> pa.Array:
    """In the one type that readers know for each kind of value."""
    if pa.types.is_list(column.type):
        return as_lists(plain(column.flatten()), to_numpy(pc.list_value_length(column)))
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if isinstance(column, pa.ExtensionArray):
        column = _dashed(column.storage) if column.type == pa.uuid() else column.storage
    if column.type in (pa.large_string(), pa.string_view()):
        return column.cast(pa.string())
    if column.type in (pa.large_binary(), pa.binary_view()):
        return column.cast(pa.binary())
    return column.cast(pa.timestamp("us", "UTC")) if is_instant else column


def _dashed(uuids: pa.Array) -> pa.Array:
    """As every database and tool writes a UUID. Such text orders as the bytes do."""
    digits = as_text(uuids.fill_null(bytes(16)) if uuids.null_count else uuids).buffers()[2]
    letters = np.full((len(uuids), 36), ord("-"), np.uint8)
    letters[:, _UUID_DIGITS] = np.frombuffer(digits, np.uint8).reshape(-1, 32)
    offsets = to_arrow(np.arange(len(uuids) + 1, dtype=np.int32) * 36).buffers()[1]
    text = pa.Array.from_buffers(pa.string(), len(uuids), [None, offsets, pa.py_buffer(letters.ravel())])
    return pc.if_else(uuids.is_valid(), text, pa.nulls(len(uuids), pa.string())) if uuids.null_count else text


@contextmanager
def _reading(file: Location) -> Iterator[pq.ParquetFile]:
    with file.open() as stream:
        try:
            metadata = pq.read_metadata(stream)
            # Left as a dictionary, a long value that every row repeats takes its room once.
            texts = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
            yield pq.ParquetFile(
                stream,
                metadata=metadata,
                read_dictionary=texts,
                buffer_size=1 << 20,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",
            )
        except (pa.ArrowInvalid, OSError) as error:
            if not is_corrupt(error):
                raise
            raise InputError(f"{file} is not a whole Parquet file ({error}). Write or copy it again.") from error

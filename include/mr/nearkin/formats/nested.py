"""Nested values as columns, named like ``user.id``. The cells of one that lies inside an array are lists."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, offsets_of, to_arrow, to_numpy
from nearkin.formats.table import Batch
from nearkin.formats.values import to_text

Path = tuple[str | None, ...]
"""The keys that lead to a column. None stands for each entry of an array, at most once."""

DEEPEST = 6


def name_of(path: Path) -> str:
    return ".".join(key for key in path if key is not None)


def arrays_of(paths: Sequence[Path]) -> dict[int, str]:
    return {at: name_of(path[: path.index(None)]) for at, path in enumerate(paths) if None in path}


def leaves(fields: Iterable[pa.Field], above: Path = ()) -> Iterator[tuple[Path, pa.DataType]]:
    """The columns of a schema."""
    for field in fields:
        path, kind = (*above, field.name), field.type
        if is_list(kind) and None not in path:
            path, kind = (*path, None), kind.value_type
        if pa.types.is_struct(kind) and kind.num_fields and len(path) < DEEPEST:
            yield from leaves(kind, path)
        else:
            yield path, kind


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def column_at(top: pa.Array, path: Path) -> pa.Array:
    """What the rest of a path leads to, from the column of its first key."""
    if not path:
        return top
    if path[0] is not None:
        return column_at(pc.struct_field(top, [path[0]]), path[1:])
    return as_lists(column_at(top.flatten(), path[1:]), _lengths(top))


def as_lists(values: pa.Array, lengths: Sequence[int] | Array) -> pa.Array:
    return pa.ListArray.from_arrays(to_arrow(offsets_of(np.asarray(lengths, np.int64)).astype(np.int32)), values)


def first_values(column: pa.Array) -> list[str]:
    """A sample's cells as text."""
    if is_list(column.type):
        return ["".join(to_text(cell.values[:1]).to_pylist()) if cell.is_valid else "" for cell in column]
    return list(to_text(column).to_pylist())


def unnested(batch: Batch, together: Collection[int]) -> Batch:
    """A row for each entry of these columns, whose lists are alike in length. An empty list gives one row, of nulls."""
    lengths = _lengths(batch.columns[next(iter(together))])
    rows = np.repeat(np.arange(len(lengths)), np.maximum(lengths, 1))
    is_entry = lengths[rows] > 0
    entries = pc.if_else(to_arrow(is_entry), to_arrow(np.cumsum(is_entry) - 1), pa.nulls(len(rows), pa.int64()))
    columns = {
        at: column.flatten().take(entries) if at in together else column.take(to_arrow(rows))
        for at, column in batch.columns.items()
    }
    return Batch(columns, lambda row: batch.place(int(rows[row])))


def _lengths(lists: pa.Array) -> Array:
    lengths = np.zeros(len(lists), np.int64)
    lengths[to_numpy(lists.is_valid())] = to_numpy(pc.list_value_length(lists).drop_null())
    return lengths

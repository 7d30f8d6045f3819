"""Writes items' neighbours as a table.

Without rules that is ``similar_items``. With rules it is ``neighbours``, from which a job makes ``similar_items``.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow
from nearkin.contract.task import Task
from nearkin.formats.writers.parquet import TableWriter, table_schema
from nearkin.kernels.grouping import rows_and_ranks
from nearkin.kernels.numbering import named
from nearkin.kernels.sparse import Rows

# Explaining a list reads a row group for each of its user's items, so they are small.
_GROUP_ROWS = 1 << 15


class ColumnsTable:
    """One open part of the table, with the columns item, rank, neighbour and similarity."""

    def __init__(self, writer: TableWriter, ids: pa.Array, shown: pa.Array) -> None:
        self._writer = writer
        self._ids = ids
        self._shown = shown

    def write(self, first_item: int, columns: Rows, starts_with_own: Array) -> None:
        """Append the neighbours of the items from ``first_item`` on, a row of ``columns`` each.

        ``starts_with_own`` marks the items that come first among their own neighbours, where they get the rank 0.
        """
        rows, ranks = rows_and_ranks(columns.offsets)
        if starts_with_own.any():
            ranks -= starts_with_own[rows].astype(np.int32)
        for group in (slice(first, first + _GROUP_ROWS) for first in range(0, len(rows), _GROUP_ROWS)):
            items = named(rows[group], self._ids[first_item:])
            neighbours = named(columns.columns[group], self._shown)
            self._writer.write(items, to_arrow(ranks[group]), neighbours, to_arrow(columns.values[group]))


@contextmanager
def columns_table(name: str, ids: pa.Array, task: Task) -> Iterator[ColumnsTable]:
    """Open this task's part of the table ``name``. ``ids`` has all items' ids, by number."""
    with task.create_part(name) as part, columns_in(part, ids, ids) as table:
        yield table


@contextmanager
def columns_in(part: BinaryIO, ids: pa.Array, shown: pa.Array) -> Iterator[ColumnsTable]:
    """Write such a table to an open file. ``shown`` has the ids by which items go as neighbours."""
    schema = table_schema(item=ids.type, rank=pa.int32(), neighbour=ids.type, similarity=pa.float64())
    with TableWriter(part, schema, keys=["item"], repeating=["item", "rank", "similarity"]) as writer:
        yield ColumnsTable(writer, ids, shown)

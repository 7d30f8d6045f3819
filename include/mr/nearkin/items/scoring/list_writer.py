"""Writes a partition's lists as its parts of the result's tables, and counts what they are made of."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, offsets_of, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.task import Task
from nearkin.formats.matching import text_array
from nearkin.formats.writers.parquet import TableWriter, table_schema
from nearkin.items.scoring import bestsellers
from nearkin.items.tables import POPULAR_ITEMS, SHELF_LISTS, UNSERVED
from nearkin.kernels.grouping import add_counts, rows_and_ranks
from nearkin.kernels.numbering import named
from nearkin.kernels.sparse import Rows, beside

LISTED = "listed-"
"""For each partition, a bitmap of the ``items`` on its lists."""
_ROWS_AT_ONCE = 1 << 17

Lists = Callable[[int, int], Rows]
"""The lists of a range of users."""


def write_lists(
    users: pa.Array, items: pa.Array, lists: Lists, top: int, by_popularity: Array, task: Task, *, fallback: bool
) -> None:
    """Write a part of ``recommendations``, the users who got no list, and the bitmap of the items listed."""
    marks = {"fallback": pa.bool_()} if fallback else {}
    schema = table_schema(user=users.type, rank=pa.int32(), item=items.type, score=pa.float64(), **marks)
    step, listings, served = (
        max(1, _ROWS_AT_ONCE // top),
        np.zeros(len(items), np.uint32),
        np.empty(len(users), np.bool_),
    )
    with (
        task.create_part("recommendations") as part,
        TableWriter(part, schema, keys=["user"], repeating=["user", "rank"]) as table,
    ):
        for first in range(0, len(users), step):
            task.heartbeat()
            offsets, best, scores = lists(first, min(first + step, len(users)))
            rows, ranks = rows_and_ranks(offsets)
            table.write(
                named(rows, users[first:]),
                to_arrow(ranks),
                named(best, items),
                to_arrow(scores),
                *(to_arrow(scores == 0) for _ in marks),
            )
            add_counts(best, listings)
            served[first : first + step] = np.diff(offsets) > 0
            if fallback:
                task.count("FALLBACKS", int(np.count_nonzero(scores == 0)))
    task.count("RECOMMENDATIONS", listings.sum())
    task.count("BESTSELLERS_LISTED", listings[bestsellers.among(by_popularity, top)].sum())
    task.count("USERS_WITH_LIST", served.sum())
    task.count("USERS_WITHOUT_LIST", len(users) - served.sum())
    task.save(f"{LISTED}{task.number:06d}", Block(items=np.packbits(listings > 0)))
    if fallback or not served.all():
        write_unserved([users.filter(to_arrow(~served))], users.type, task)


def write_unserved(users: Iterable[pa.Array], kind: pa.DataType, task: Task, number: int = 0) -> None:
    """Write a part of the table of users who are known and have no list, so aren't to be taken for strangers."""
    with task.create_part(UNSERVED, number) as part, TableWriter(part, table_schema(user=kind), keys=["user"]) as table:
        for some in users:
            table.write(some.cast(kind))


def write_shelves(
    users: pa.Array, items: pa.Array, shelves: Mapping[str, Lists], top: int, task: Task, *, fallback: bool
) -> None:
    """Write a part of the table of shelves' lists, ordered by user and then by shelf."""
    marks = {"fallback": pa.bool_()} if fallback else {}
    schema = table_schema(
        user=users.type, shelf=pa.string(), rank=pa.int32(), item=items.type, score=pa.float64(), **marks
    )
    step, names = max(1, _ROWS_AT_ONCE // (top * len(shelves))), text_array(shelves)
    with (
        task.create_part(SHELF_LISTS) as part,
        TableWriter(part, schema, keys=["user"], repeating=["user", "rank"]) as table,
    ):
        for first in range(0, len(users), step):
            task.heartbeat()
            parts = [lists(first, min(first + step, len(users))) for lists in shelves.values()]
            lengths, listed = np.column_stack([one.lengths for one in parts]).reshape(-1), beside(parts)
            places, ranks = rows_and_ranks(offsets_of(lengths))
            rows, shelf = np.divmod(places, np.uint32(len(shelves)))
            table.write(
                named(rows, users[first:]),
                named(shelf, names),
                to_arrow(ranks),
                named(listed.columns, items),
                to_arrow(listed.values),
                *(to_arrow(listed.values == 0) for _ in marks),
            )
            task.count("SHELF_ROWS", len(rows))


def write_popular(leading: Rows, items: pa.Array, task: Task) -> None:
    """Write the table of popular items, from one row of them with their shares."""
    schema = table_schema(rank=pa.int32(), item=items.type, share=pa.float64())
    with task.create_part(POPULAR_ITEMS) as part, TableWriter(part, schema, keys=["item"]) as table:
        table.write(to_arrow(leading.ranks), items.take(to_arrow(leading.columns)), to_arrow(leading.values))

"""The arms' results and each user's arm in; the table ``recommendations`` out, with each list from its user's arm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, chunk_ranges, to_arrow, to_numpy
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Inspection, Record
from nearkin.contract.inputs import InputFile
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.columns.id_list import IdList
from nearkin.formats.matching import matches, text_array
from nearkin.formats.writers.parquet import TableWriter, table_schema
from nearkin.items.strangers import items_for_strangers, serves_strangers
from nearkin.items.tables import ITEMS, POPULAR_ITEMS, TITLE
from nearkin.kernels.sparse import Rows
from nearkin.results.export_log import COPIED_INTO, log_export
from nearkin.results.result import Result
from nearkin.split.arms import Division
from nearkin.split.popular import Bestsellers
from nearkin.split.results import LISTS, WITHHELD, arms_of, known_users, results_of, shared_type, typed, users_in
from nearkin.split.settings import SplitSettings
from nearkin.split.stages.assign import ASSIGNED
from nearkin.storage import Location

_ROWS_AT_ONCE = 1 << 17

Columns = list[pa.Array]
"""``user``, ``rank``, ``item``, ``score`` and ``fallback``."""


@dataclass(frozen=True)
class Gather(Job[int]):
    """A mapper writes one arm's part of each table."""

    division: Division
    results: list[Result]
    bestsellers: Bestsellers | None
    assigned: Location
    dropped: Sequence[InputFile]

    def splits(self) -> list[int]:
        return list(range(len(self.results)))

    def map(self, split: int, task: Task) -> Note:
        arm, result, assigned = self.division.arms[split], self.results[split], Block.read(self.assigned)
        members = assigned.arrow("users").filter(to_arrow(assigned["arms"] == split))
        item_type = shared_type(one.schema(LISTS).field("item").type for one in self.results)
        types = {"user": members.type, "rank": pa.int32(), "item": item_type, "score": pa.float64()}
        schema = table_schema(**types, fallback=pa.bool_(), arm=pa.string())
        popular = typed(items_for_strangers(result), item_type)[: None if serves_strangers(result.manifest) else 0]
        strangers = members.filter(to_arrow(~matches(members, known_users(result))))
        own = self._bestsellers(members, item_type, task) if arm.is_popular else self._published(split)
        with (
            task.create_part(LISTS) as part,
            TableWriter(part, schema, keys=["user"], repeating=["user", "rank"]) as table,
        ):
            for batches in (own, _alike(strangers, popular)):
                for columns in batches:
                    task.heartbeat()
                    columns = [typed(column, kind) for column, kind in zip(columns, schema.types, strict=False)]
                    table.write(*columns, _repeated(arm.label, len(columns[0])))
                    task.count("RECOMMENDATIONS", len(columns[0]))
                    task.count("USERS_WITH_LIST", (to_numpy(columns[1]) == 1).sum())
        schema = table_schema(arm=pa.string(), rank=pa.int32(), item=item_type)
        with task.create_part(POPULAR_ITEMS) as part, TableWriter(part, schema, keys=["item"]) as table:
            ranks = np.arange(1, len(popular) + 1, dtype=np.int32)
            table.write(_repeated(arm.label, len(popular)), to_arrow(ranks), popular)
        if not split:
            self._write_titles(item_type, task)

    def _published(self, number: int) -> Iterator[Columns]:
        dropped = IdList(self.dropped)
        for rows in self.results[number].batches(LISTS):
            users = rows["user"].combine_chunks()
            rows = rows.filter(to_arrow((arms_of(self.division, users) == number) & ~dropped.holds(users)))
            columns = [rows[name].combine_chunks() for name in ("user", "rank", "item", "score")]
            is_filled = rows["fallback"].combine_chunks() if "fallback" in rows.column_names else None
            yield [*columns, to_arrow(np.zeros(len(rows), np.bool_)) if is_filled is None else is_filled]

    def _bestsellers(self, members: pa.Array, item_type: pa.DataType, task: Task) -> Iterator[Columns]:
        """For those to whom the first folder gives a list, so that the two arms reach the same people."""
        assert self.bestsellers
        served, items = users_in(self.bestsellers.result, LISTS), self.bestsellers.result.read(ITEMS)["item"]
        ids = typed(items.combine_chunks(), item_type)
        schema = table_schema(user=members.type, item=item_type, as_repurchase=pa.bool_())
        with task.create_part(WITHHELD) as part, TableWriter(part, schema, keys=["user"], repeating=["user"]) as table:
            for users, lists, withheld in self.bestsellers.lists(served.filter(to_arrow(matches(served, members)))):
                for some, rows in _batches(typed(users, members.type), withheld):
                    table.write(some, ids.take(to_arrow(rows.columns)), to_arrow(rows.values > 0))
                for some, rows in _batches(users, lists):
                    yield _unscored(some, rows.ranks, ids.take(to_arrow(rows.columns)))

    def _write_titles(self, item_type: pa.DataType, task: Task) -> None:
        """The table ``items``, with the share and the title that each has in the first result to know it."""
        tables = []
        for rows in (result.read(ITEMS) for result in self.results):
            titles = rows[TITLE] if TITLE in rows.column_names else _repeated("", len(rows))
            tables.append(
                pa.table(
                    [typed(rows["item"].combine_chunks(), item_type), rows["share"], titles], ["item", "share", TITLE]
                )
            )
        rows = pa.concat_tables(table.cast(tables[0].schema) for table in tables)
        ids = rows["item"].combine_chunks()
        rows = rows.take(pc.index_in(ids.unique().sort(), ids))
        with task.create_part(ITEMS) as part, TableWriter(part, rows.schema, keys=["item"]) as table:
            table.write(*(column.combine_chunks() for column in rows.columns))


def _batches(users: pa.Array, rows: Rows) -> Iterator[tuple[pa.Array, Rows]]:
    """A row group's worth of whole rows at a time, with the user of each entry."""
    for first, last in chunk_ranges(rows.lengths / _ROWS_AT_ONCE):
        some = rows.part(first, last)
        yield users.take(to_arrow(some.spread(np.arange(first, last)))), some


def _alike(users: pa.Array, items: pa.Array) -> Iterator[Columns]:
    """The same list for each of the users."""
    step = _ROWS_AT_ONCE // max(1, len(items))
    for first in range(0, len(users) if len(items) else 0, step):
        rows, places = np.divmod(np.arange(len(users[first : first + step]) * len(items)), len(items))
        yield _unscored(users.take(to_arrow(first + rows)), places + 1, items.take(to_arrow(places)))


def _unscored(users: pa.Array, ranks: Array, items: pa.Array) -> Columns:
    return [users, to_arrow(ranks), items, to_arrow(np.zeros(len(users))), to_arrow(np.ones(len(users), np.bool_))]


def _repeated(text: str, count: int) -> pa.Array:
    return text_array([text]).take(to_arrow(np.zeros(count, np.int32)))


def run(context: Context[SplitSettings]) -> None:
    division, results = context.settings.division, results_of(context)
    popular = [result for arm, result in zip(division.arms, results, strict=True) if arm.is_popular]
    bestsellers = Bestsellers.of(popular[0], context.locate) if popular else None
    for result in results:
        log_export(result.output, f"{COPIED_INTO}{context.output.resolved()}")
    assigned = context.work("assign").file(ASSIGNED)
    context.run(Gather(division, results, bestsellers, assigned, context.files("drop_users")), on_driver=True)


def records(inspection: Inspection) -> Iterator[Record]:
    for counter, value in inspection.works["lists"].counters.items():
        yield Record(counter, value)

"""Gives every variant the rows of its product, in a table of items and their neighbours."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.arrays import offsets_of, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.writers.parquet import TableWriter, table_schema
from nearkin.items.model.products import VARIANTS, Products
from nearkin.items.rules.rule_files import RuleFiles
from nearkin.items.settings import RecommendSettings
from nearkin.kernels.numbering import cut_points, number
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location

_BY_PRODUCT = "by-product-"
_BYTES_PER_ROW = 200
_GROUP_ROWS = 1 << 15


def create_part(table: str, rules: RuleFiles, task: Task) -> AbstractContextManager[BinaryIO]:
    """The task's part of the table. With ``--product`` it is a draft, from which ``for_every_variant`` makes that."""
    return task.create(f"{_BY_PRODUCT}{task.number:06d}") if rules.index else task.create_part(table)


@dataclass(frozen=True)
class ForEveryVariant(Job[Location]):
    """A reducer writes the rows of a range of items, in id order."""

    table: str
    drafts: Sequence[Location]
    index: Location
    ranges: int

    @property
    def keys(self) -> int:
        return self.ranges

    def splits(self) -> Sequence[Location]:
        return self.drafts

    def side_inputs(self) -> list[Location]:
        return [self.index]

    def map(self, split: Location, task: Task) -> Note:
        index = Block.from_bytes(task.side_input(self.index))
        products, items = Products.of(index), index.arrow("items")
        assert products is not None
        every = number(pa.concat_arrays([items, products.variants]))[0]
        boundaries = every.take(to_arrow(np.arange(1, self.ranges) * len(every) // self.ranges))
        with split.open() as file:
            draft = pq.ParquetFile(file)
            types = {field.name: field.type for field in draft.schema_arrow} | dict.fromkeys(
                ("item", "neighbour"), items.type
            )
            # The table must have a part even if it has no rows.
            task.emit(0, Block(**{name: pa.nulls(0, kind) for name, kind in types.items()}))
            for batch in draft.iter_batches(_GROUP_ROWS, use_threads=False):
                task.heartbeat()
                rows = _repeated(batch.cast(pa.schema(types)), products)
                for key, (first, last) in enumerate(pairwise(cut_points(rows["item"], boundaries))):
                    if first < last:
                        task.emit(key, Block(**{name: rows[name][first:last] for name in types}))

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        rows = pa.concat_tables(pa.table({name: block.arrow(name) for name in block.names}) for block in blocks)
        rows = rows.sort_by([("item", "ascending"), ("rank", "ascending")])
        schema = table_schema(**{field.name: field.type for field in rows.schema})
        with (
            task.create_part(self.table) as part,
            TableWriter(part, schema, keys=["item"], repeating=["item", "rank"]) as table,
        ):
            for first in range(0, len(rows), _GROUP_ROWS):
                table.write(*(column.combine_chunks() for column in rows[first : first + _GROUP_ROWS].columns))


def _repeated(batch: pa.RecordBatch, products: Products) -> pa.RecordBatch:
    """From rows in the order of their products' leads: those of each variant, in its order."""
    leads, owners = number(batch["item"])
    variants, offsets = products.among(leads), offsets_of(np.bincount(owners))
    order = np.argsort(number(variants.ids)[1])
    spans = Rows.of_spans(offsets[variants.products[order]], np.diff(offsets)[variants.products[order]])
    return batch.take(to_arrow(spans.columns)).set_column(0, "item", variants.ids.take(to_arrow(spans.spread(order))))


def for_every_variant(context: Context[RecommendSettings], table: str, rules: RuleFiles, tasks: Iterable[int]) -> None:
    """With ``--product``, write the table from the drafts of the tasks with these numbers."""
    if rules.index is None:
        return
    drafts, index = [context.file(f"{_BY_PRODUCT}{task:06d}") for task in tasks], Block.read(rules.index)
    rows = 0
    for draft in drafts:
        with draft.open() as file:
            rows += pq.ParquetFile(file).metadata.num_rows
    variants_each = 1 + len(index.arrow(VARIANTS)) // len(index.arrow("items"))
    ranges = context.budget.partitions_for(rows * variants_each * _BYTES_PER_ROW)
    context.run(ForEveryVariant(table, drafts, rules.index, ranges))
    context.discard(_BY_PRODUCT)

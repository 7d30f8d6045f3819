"""Parsed rows in; the items in id order out, with the user ids at which each partition of users starts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import to_arrow
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.matching import matches, of_type
from nearkin.ingest.events.parsed import Parsed, StoredBlock, joined_ids, shares
from nearkin.items.model.products import VARIANTS, Products
from nearkin.items.model.vectors import CATALOGUE, INDEX, item_ids
from nearkin.items.settings import RecommendSettings
from nearkin.kernels.numbering import distinct, number
from nearkin.storage import Location
from nearkin.units import counted

_SAMPLES_PER_PARTITION = 512
_EARLY_BLOCKS_SAMPLED = 2
_MERGE_BYTES = 8 << 20
# The widest use of the items is in scoring: an accumulator, a reference to a column, and the id.
_BYTES_PER_ITEM = 48


@dataclass(frozen=True)
class IndexItems(Job[list[StoredBlock]]):
    """Collects the distinct items, and cuts the users into partitions by a sample of their rows."""

    is_bookkeeping = True
    parsed: Parsed
    partitions: int
    catalogue: Location | None
    with_unsold: bool
    """Whether the catalogue's other items are numbered too, so that the ranker can recommend them."""
    variants: Location | None
    """The file of the ``Products``, which the index then holds too."""

    def splits(self) -> list[list[StoredBlock]]:
        return shares(self.parsed.blocks, self.partitions)

    def map(self, split: list[StoredBlock], task: Task) -> Note:
        stride = max(1, sum(block.rows for block in self.parsed.blocks) // (self.partitions * _SAMPLES_PER_PARTITION))
        # The sample only balances the partitions; no result depends on it. So some early blocks stand for the others.
        early = shares([stored for stored in split if stored.before_window], _EARLY_BLOCKS_SAMPLED)
        for alike in (*early, *([stored] for stored in split if not stored.before_window)):
            stored, rows = max(alike, key=lambda one: one.rows), sum(one.rows for one in alike)
            block = stored.read()
            items = block.arrow("items")[: 0 if stored.before_window else None]
            sample = block.arrow("users").take(to_arrow(np.arange(0, rows, stride) * stored.rows // rows))
            task.emit(0, Block(items=distinct(items), users=sample))

    def combine(self, key: int, blocks: Iterable[Block]) -> Iterator[Block]:
        waiting: list[Block] = []
        room = _MERGE_BYTES
        for block in blocks:
            waiting.append(block)
            room -= block.nbytes
            if room < 0:
                waiting = [self._merged(waiting)]
                room = max(_MERGE_BYTES, waiting[0].nbytes)
        yield self._merged(waiting)

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        (merged,) = self.combine(key, blocks)
        items = number(merged.arrow("items"))[0].cast(self.parsed.item_type)
        task.count("ITEMS", len(items))
        products = Products.of(Block.read(self.variants)) if self.variants else None
        if self.catalogue:
            listed = Block.read(self.catalogue).arrow("ids")
            task.count("ITEMS_NOT_IN_CATALOGUE", (~matches(items, listed)).sum())
            if self.with_unsold:
                listed = products.matching_leads(listed) if products else listed
                unsold = distinct(of_type(listed.filter(to_arrow(~matches(listed, items))), items.type)[0])
                task.count("ITEMS_WITHOUT_RATINGS", len(unsold))
                items = number(pa.concat_arrays([items, unsold]))[0]
        sample = merged.arrow("users").sort()
        cuts = to_arrow(np.arange(self.partitions) * len(sample) // self.partitions)
        boundaries = pc.unique(sample.take(cuts))[1:].cast(self.parsed.user_type)
        task.save(INDEX, Block(items=items, boundaries=boundaries, **products.arrays if products else {}))
        return {"items": len(items), "item_bytes": items.nbytes, "user_partitions": len(boundaries) + 1}

    def _merged(self, blocks: list[Block]) -> Block:
        return Block(
            items=distinct(joined_ids([block.arrow("items") for block in blocks], self.parsed.item_type)),
            users=joined_ids([block.arrow("users") for block in blocks], self.parsed.user_type),
        )


def run(context: Context[RecommendSettings], with_unsold: bool = True) -> Facts:
    parsed = Parsed.of(context.work("read_ratings"))
    catalogue = next(iter(context.work("read_catalogue").files(CATALOGUE)), None)
    partitions = context.budget.partitions_for(parsed.working_bytes)
    products = context.work("products")
    variants = next(iter(products.files(VARIANTS)), None)
    job = IndexItems(parsed, partitions, catalogue, with_unsold and context.settings.may_rank, variants)
    facts: Facts = context.run(job).reduced[0]
    if variants:
        found = counted(products.counters["VARIANTS"], "item"), counted(products.counters["PRODUCTS"], "product")
        context.tell("--product finds {} to be the variants of {}. Any other stands alone.".format(*found))
    if missing := context.counter("ITEMS_NOT_IN_CATALOGUE"):
        context.tell(f"The catalogue lacks {missing:,} of the input's {counted(context.counter('ITEMS'), 'item')}.")
    context.budget.require(facts["items"] * _BYTES_PER_ITEM + facts["item_bytes"], f"Holding {facts['items']:,} items")
    return facts


def records(inspection: Inspection) -> Iterator[Record]:
    """Each item's number."""
    for position, item in enumerate(item_ids(inspection.works["item_index"]).to_pylist()):
        yield Record(item, position)

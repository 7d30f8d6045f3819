"""The jobs that count the baskets which two items share, and list each item's surest companions."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, even_cuts, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.writers.parquet import TableWriter, table_schema
from nearkin.items.rules.rule_files import RuleFiles
from nearkin.items.rules.variant_tables import create_part
from nearkin.items.similarity.item_ranges import ByItemRange
from nearkin.items.tables import BOUGHT_TOGETHER
from nearkin.kernels.grouping import rows_and_ranks
from nearkin.kernels.numbering import named
from nearkin.kernels.sparse import Accumulator, Rows, chunks, visits
from nearkin.storage import Location

STORE = {"store-offsets": np.int64, "store-items": np.uint32, "store-ones": np.uint16}
"""The files that hold all baskets as sparse rows, with each one's type."""
COUNTS = "store-counts"
"""The file of how many baskets hold each item."""
_DOUBT = 0.05
"""The chance, for each item, that its list holds a pair which is only luck."""
_ROWS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class StoreBaskets(Job[None]):
    """Joins all baskets into one side input. Notes ranges of items that cost about the same, and that each fit."""

    baskets: list[Location]
    item_count: int
    partitions: int
    most_entries_per_partition: int

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        counts, costs = np.zeros((2, self.item_count))
        written = 0
        offsets_name, items_name, ones_name = STORE
        with task.create(offsets_name) as offsets, task.create(items_name) as items, task.create(ones_name) as ones:
            offsets.write(np.int64(0).tobytes())
            for block in map(Block.read, self.baskets):
                task.heartbeat()
                lengths = np.diff(block["offsets"])
                offsets.write((block["offsets"][1:] + written).data)
                items.write(block["items"].data)
                ones.write(np.ones(len(block["items"]), np.uint16).data)
                written += len(block["items"])
                counts += np.bincount(block["items"], minlength=self.item_count)
                costs += np.bincount(block["items"], np.repeat(lengths, lengths), self.item_count)
        task.save(COUNTS, Block(baskets=counts))
        by_memory = -(-written // self.most_entries_per_partition)
        return {"cuts": sorted({*even_cuts(costs, self.partitions), *even_cuts(counts, by_memory)})}


@dataclass(frozen=True)
class CountPairs(ByItemRange):
    """Counts the baskets that each item of a range shares with every other, and writes that part of the table.

    It uses the shuffle of ``cooccurrence``, with a basket in the place of a user.
    """

    needs_ratings = False
    store: list[Location]
    counts: Location
    items: Location
    rules: RuleFiles
    min_baskets: int
    top: int

    def side_inputs(self) -> list[Location]:
        return [*self.store, self.counts, self.items, *self.rules.all]

    def take(self, first: int, raters: Rows, task: Task) -> Note:
        ids = Block.from_bytes(task.side_input(self.items)).arrow("items")
        counts = Block.from_bytes(task.side_input(self.counts))["baskets"]
        baskets = Rows(*map(np.frombuffer, map(task.side_input, self.store), STORE.values()))
        holding = raters.with_values(np.ones(len(raters.columns)))
        rules = self.rules.open(ids, task)
        accumulator = Accumulator(len(ids))
        parts = [Rows.empty(0)]
        for start, stop in chunks(visits(holding, baskets), len(ids)):
            task.heartbeat()
            shared = accumulator.multiply(holding.part(start, stop), baskets)
            own = np.arange(start, stop) + first
            partners = shared.lengths - 1
            shared = shared.where((shared.values >= self.min_baskets) & (shared.columns != shared.spread(own)))
            usual = counts[shared.columns] / baskets.height
            merits = sure_gain(shared.values, shared.spread(counts[own]), usual, shared.spread(_margins(partners)))
            best = rules.best(shared.with_values(merits), self.top, accumulator)
            parts.append(best.with_values(accumulator.look_up(shared, best)))
        lists = Rows.stack(parts)
        task.count("PAIRS", len(lists.columns))
        task.count("ITEMS_WITH_LIST", (lists.lengths > 0).sum())
        self._write(first, lists, ids, rules.shown_ids(ids), counts, baskets.height, task)

    def _write(
        self, first: int, lists: Rows, ids: pa.Array, shown: pa.Array, counts: Array, total: int, task: Task
    ) -> None:
        """Write the lists of the items from ``first`` on. Their values count shared baskets, of ``total`` in all."""
        figures = {"baskets": pa.int64(), "confidence": pa.float64(), "lift": pa.float64()}
        schema = table_schema(item=ids.type, rank=pa.int32(), neighbour=ids.type, **figures)
        rows, ranks = rows_and_ranks(lists.offsets)
        confidence = lists.values / counts[first:][rows]
        numbers = lists.values.astype(np.int64), confidence, confidence * total / counts[lists.columns]
        with (
            create_part(BOUGHT_TOGETHER, self.rules, task) as part,
            TableWriter(part, schema, keys=["item"], repeating=["item", "rank", "baskets"]) as table,
        ):
            for some in (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(rows), _ROWS_AT_ONCE)):
                pairs = named(rows[some], ids[first:]), to_arrow(ranks[some]), named(lists.columns[some], shown)
                table.write(*pairs, *(to_arrow(column[some]) for column in numbers))


def _margins(partners: Array) -> Array:
    """For each item, how many standard errors below the confidence its lower bound lies.

    An item with many ``partners`` has many chances of a lucky pair, so they share the doubt.
    """
    sizes, places = np.unique(partners.clip(1), return_inverse=True)
    margins: Array = np.array([NormalDist().inv_cdf(1 - _DOUBT / size) for size in sizes.tolist()])[places]
    return margins


def sure_gain(shared: Array, baskets: Array, usual: Array, margins: Array) -> Array:
    """The merit of each pair (A, B): c × ln(c / usual), where c is Wilson's lower bound on the confidence.

    The arrays have an entry a pair: the baskets with both, those with A, and B's share of all baskets. A merit is
    above 0 only for a sure lift. Confidence alone would lead with bestsellers, and lift alone with rarities.
    """
    spread = margins * np.sqrt(shared * (baskets - shared) / baskets + margins**2 / 4)
    low = (shared + margins**2 / 2 - spread) / (baskets + margins**2)
    gains: Array = low * np.log(low / usual)
    return gains

"""Parsed rows with baskets in, guests' too; the table ``bought_together`` out.

Rows are grouped by basket, and baskets turned into each item's. A reducer takes a range of items and sums their
baskets, which it reads from one memory-mapped side input, as ``cooccurrence`` does with users.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from nearkin.contract.context import Context, Inspection, Record
from nearkin.ingest.events.parsed import Parsed
from nearkin.items.model.vectors import INDEX
from nearkin.items.settings import RecommendSettings
from nearkin.items.tables import BOUGHT_TOGETHER
from nearkin.units import counted

_BYTES_PER_ENTRY = 48
_BYTES_PER_ITEM, _BYTES_PER_PAIR = 80, 64


def run(context: Context[RecommendSettings]) -> None:
    parsed = Parsed.of(context.work("read_ratings"))
    if parsed.basket_type is None:
        return
    _list_pairs(context, parsed)
    context.discard("store-")
    context.discard("baskets-")
    settings = context.settings
    if large := context.counter("BASKETS_TOO_LARGE"):
        context.tell(
            f"Bought together leaves out {counted(large, 'basket')} with more than {settings.max_basket:,} items, "
            f"and counts {context.counter('BASKETS'):,}. See --max-basket."
        )
    if not context.counter("PAIRS"):
        context.tell(f"No two items are in {counted(settings.min_baskets, 'basket')} together and beyond chance.")


def _list_pairs(context: Context[RecommendSettings], parsed: Parsed) -> None:
    """Run the jobs: group the rows by basket, store the baskets, and count each item's pairs."""
    from nearkin.items.baskets.floods import without_floods
    from nearkin.items.baskets.grouping import ALL_ITEMS, BASKETS, AddGuestsItems, GroupBaskets
    from nearkin.items.baskets.pairs import COUNTS, STORE, CountPairs, StoreBaskets
    from nearkin.items.rules.rule_files import RuleFiles
    from nearkin.items.rules.variant_tables import for_every_variant

    index, settings, budget = context.work("item_index"), context.settings, context.budget
    guests = [block for block in parsed.guest_blocks if not block.before_window]
    blocks = [*(block for block in parsed.blocks if not block.before_window), *guests]
    items, item_count = index.file(INDEX), index.facts["items"]
    if guests:
        (item_count,), items = context.run(AddGuestsItems(guests, items)).mapped, context.file(ALL_ITEMS)
    budget.require(item_count * _BYTES_PER_ITEM, f"Counting the baskets of {item_count:,} items")
    partitions = budget.partitions_for(4 * replace(parsed, blocks=blocks).working_bytes)
    events = [parsed.events.names.index(name) for name in parsed.events.goals] or None
    sizes = context.run(GroupBaskets(parsed, blocks, items, events, settings.max_basket, partitions, budget)).reduced
    files = {context.file(f"{BASKETS}{key:06d}"): size for key, size in sizes.items() if size}
    files = without_floods(context, files, item_count)
    if not files:
        return
    entries = sum(block.rows for block in blocks)
    ranges = budget.partitions_for(
        entries * _BYTES_PER_ENTRY + min(item_count, entries) * settings.top * _BYTES_PER_PAIR
    )
    (stored,) = context.run(StoreBaskets([*files], item_count, ranges, budget.task_bytes // _BYTES_PER_ENTRY)).mapped
    rules = RuleFiles.of(context)
    counted_pairs = context.run(
        CountPairs(
            vectors=list(zip(files, accumulate(files.values(), initial=0), strict=False)),
            cuts=stored["cuts"],
            store=[context.file(name) for name in STORE],
            counts=context.file(COUNTS),
            items=items,
            rules=rules,
            min_baskets=settings.min_baskets,
            top=settings.top,
        )
    )
    for_every_variant(context, BOUGHT_TOGETHER, rules, counted_pairs.reduced)


def records(inspection: Inspection) -> Iterator[Record]:
    """The stage's counters. The pairs themselves are in its table."""
    for name, count in inspection.works["bought_together"].counters.items():
        yield Record(name, count)

"""Parsed rows and the catalogue in; the same rows out, with each variant's id replaced by that of its product's lead.

Under ``--product`` it stands in for ``read_ratings``, so that the stages after it see products alone.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.matching import match_places, matches, of_type
from nearkin.formats.values import is_filled
from nearkin.ingest.events.parsed import BLOCK_KINDS, Parsed, StoredBlock, is_timed, shares, times_of
from nearkin.ingest.events.returns import with_whole_returns
from nearkin.items.model.products import VARIANTS, Products
from nearkin.items.rules.stored_catalogue import StoredCatalogue
from nearkin.items.settings import RecommendSettings
from nearkin.kernels.numbering import ABSENT, number
from nearkin.storage import Location

_NEVER = np.iinfo(np.int64).max


def _by_item(ids: pa.Array, sales: Array, times: Array) -> Block:
    """The distinct ``items`` in order, with the sum of their ``sales`` and the least of their ``times``."""
    items, numbers = number(ids)
    earliest = np.full(len(items), _NEVER)
    np.minimum.at(earliest, numbers, times)
    return Block(items=items, sales=np.bincount(numbers, sales, len(items)).astype(np.int64), times=earliest)


@dataclass(frozen=True)
class FindVariants(Job[list[StoredBlock]]):
    """Saves the ``Products``. The lead is the variant that the input has first, so a new one changes no earlier row."""

    is_bookkeeping = True
    parsed: Parsed
    catalogue: StoredCatalogue
    column: str
    mappers: int

    def splits(self) -> list[list[StoredBlock]]:
        return shares([*self.parsed.blocks, *self.parsed.guest_blocks, *self.parsed.return_blocks], self.mappers)

    def map(self, split: list[StoredBlock], task: Task) -> Note:
        parsed, timed = self.parsed, is_timed(self.parsed)
        unsold = {(stored.file, stored.start) for stored in parsed.return_blocks}
        for stored in split:
            task.heartbeat()
            block = stored.read()
            is_sale = parsed.events.is_goal[block["events"]] if "events" in block else np.ones(stored.rows, np.bool_)
            is_sale &= not stored.before_window and (stored.file, stored.start) not in unsold
            times = times_of(stored, block) if timed else np.zeros(stored.rows, np.int64)
            task.emit(0, _by_item(block.arrow("items").cast(parsed.item_type), is_sale, times))

    def combine(self, key: int, blocks: Iterable[Block]) -> Iterator[Block]:
        waiting: list[Block] = []
        for block in blocks:
            waiting.append(block)
            if sum(one.nbytes for one in waiting) > 4 * waiting[0].nbytes:
                waiting = [self._merged(waiting)]
        yield self._merged(waiting)

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        (seen,), listed = self.combine(key, blocks), self.catalogue.ids()
        unseen = of_type(listed.filter(to_arrow(~matches(listed, seen.arrow("items")))), self.parsed.item_type)[0]
        new = Block(items=unseen, sales=np.zeros(len(unseen), np.int64), times=np.full(len(unseen), _NEVER))
        every = self._merged([seen, new])
        names = self.catalogue.text(self.column, "--product")
        rows = match_places(every.arrow("items"), listed)
        chosen = np.flatnonzero(is_filled(names)[np.where(rows == ABSENT, len(listed), rows)])
        groups = to_numpy(names.take(to_arrow(rows[chosen])).dictionary_encode().indices)
        is_shared = np.bincount(groups)[groups] > 1
        chosen, groups = chosen[is_shared], np.unique(groups[is_shared], return_inverse=True)[1]
        order = np.argsort(every["times"][chosen], kind="stable")
        leads = chosen[order[np.unique(groups[order], return_index=True)[1]]]
        ids = every.arrow("items")
        products = Products(ids.take(to_arrow(chosen)), ids.take(to_arrow(leads[groups])), every["sales"][chosen])
        task.save(VARIANTS, Block(**products.arrays))
        task.count("VARIANTS", len(chosen))
        task.count("PRODUCTS", len(leads))

    @staticmethod
    def _merged(blocks: list[Block]) -> Block:
        ids = pa.concat_arrays([block.arrow("items") for block in blocks])
        return _by_item(ids, *Block.concatenate(blocks, "sales", "times"))


@dataclass(frozen=True)
class RenameRows(Job[list[StoredBlock]]):
    """Copies blocks with their items renamed, and notes where each lies now."""

    is_bookkeeping = True
    blocks: list[StoredBlock]
    variants: Location
    piece: str
    mappers: int

    def splits(self) -> list[list[StoredBlock]]:
        return shares(self.blocks, self.mappers)

    def side_inputs(self) -> list[Location]:
        return [self.variants]

    def map(self, split: list[StoredBlock], task: Task) -> Note:
        products, name = Products.of(Block.from_bytes(task.side_input(self.variants))), f"rows-{task.number:06d}"
        assert products is not None
        places = []
        with task.create(f"{self.piece}/{name}") as file:
            for stored in split:
                task.heartbeat()
                block, start = Block.from_bytes(stored.file.view(stored.start, stored.stop)), file.tell()
                items = products.leads_of(block.arrow("items").cast(products.variants.type))
                Block(**{name: block.arrow(name) for name in block.names} | {"items": items}).write(file)
                places.append(
                    (self.piece, name, start, file.tell(), stored.rows, stored.before_window, stored.day_start)
                )
        return places


def run(context: Context[RecommendSettings]) -> Facts:
    rows, catalogue = context.work("read_ratings"), StoredCatalogue.of(context.work("read_catalogue"))
    assert catalogue is not None and context.settings.product is not None
    # Returns are settled anew: whoever bought two sizes and sent one back has the product.
    facts = rows.facts | {"blocks": rows.facts["blocks"][: rows.facts.get("blocks_as_read")]}
    parsed = Parsed.in_pieces(facts, rows.piece)
    mappers = context.budget.partitions_for(parsed.working_bytes)
    context.run(FindVariants(parsed, catalogue, context.settings.product, mappers))
    sources = rows.manifest.fingerprint, context.work("read_catalogue").manifest.fingerprint
    piece = context.piece_key(sources, context.settings.product, mappers)
    blocks = [stored for kind in BLOCK_KINDS for stored in getattr(parsed, kind)]
    notes = context.run(RenameRows(blocks, context.file(VARIANTS), piece, mappers)).mapped
    places, folder = (place for note in notes for place in note), context.commit_piece(piece, {}).folder
    facts |= {kind: [next(places) for _ in facts[kind]] for kind in BLOCK_KINDS}
    return with_whole_returns(context, Parsed.in_pieces(facts, lambda _: folder), facts)

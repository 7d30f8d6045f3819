"""The jobs that turn rows into baskets of distinct, numbered items."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, offsets_of, sorted_distinct, to_arrow, to_numpy
from nearkin.contract.block import Block
from nearkin.contract.budget import Budget
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.ingest.events.parsed import Parsed, StoredBlock, joined_ids, shares
from nearkin.kernels.chance import hash_ids
from nearkin.kernels.numbering import distinct, number, positions
from nearkin.storage import Location

ALL_ITEMS, BASKETS = "items", "baskets-"
_COPIES = 8
_REMEDY = "Raise --memory. If baskets are numbered anew for each user, give each an id of its own."


@dataclass(frozen=True)
class AddGuestsItems(Job[None]):
    """The index knows only what users with an id have. Notes the number of items."""

    guest_blocks: list[StoredBlock]
    index: Location

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        items = Block.read(self.index).arrow("items")
        for stored in self.guest_blocks:
            task.heartbeat()
            items = distinct(joined_ids([items, distinct(stored.read().arrow("items"))], items.type))
        task.save(ALL_ITEMS, Block(items=number(items)[0]))
        return len(items)


@dataclass(frozen=True)
class GroupBaskets(Job[list[StoredBlock]]):
    """A reducer saves its baskets as ``offsets`` and ``items``, and notes how many it has."""

    parsed: Parsed
    blocks: list[StoredBlock]
    items: Location
    events: list[int] | None
    """Those that count, if not all do."""
    max_basket: int
    partitions: int
    budget: Budget

    @property
    def keys(self) -> int:
        return self.partitions

    def splits(self) -> list[list[StoredBlock]]:
        return shares(self.blocks, self.partitions)

    def side_inputs(self) -> list[Location]:
        return [self.items]

    def map(self, split: list[StoredBlock], task: Task) -> Note:
        known = Block.from_bytes(task.side_input(self.items)).arrow("items")
        for block in (stored.read() for stored in split):
            task.heartbeat()
            baskets = block.arrow("baskets").cast(self.parsed.basket_type)
            if not len(rows := np.flatnonzero(to_numpy(baskets.is_valid()) & self._is_bought(block))):
                continue
            items = positions(joined_ids([block.arrow("items")], known.type), known)
            keys = (
                hash_ids(baskets.take(to_arrow(rows)), 0) % np.uint64(self.partitions)
                if self.partitions > 1
                else 0 * rows
            )
            order = np.argsort(keys, kind="stable")
            present, starts = np.unique(keys[order], return_index=True)
            for key, theirs in zip(present.tolist(), np.split(rows[order], starts[1:]), strict=True):
                users = block.arrow("users").take(to_arrow(theirs)) if "users" in block else None
                task.emit(key, Block(baskets=baskets.take(to_arrow(theirs)), users=users, items=items[theirs]))

    def _is_bought(self, block: Block) -> Array:
        bought = block["ratings"] > 0 if "ratings" in block else np.ones(len(block.arrow("items")), np.bool_)
        return bought if self.events is None else bought & np.isin(block["events"], self.events)

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        held = self.budget.gather(blocks, _COPIES, "Holding one share of the baskets", _REMEDY)
        held.sort(key=lambda block: "users" not in block)
        baskets = number(pa.concat_arrays([block.arrow("baskets") for block in held]))[1]
        if users := [block.arrow("users") for block in held if "users" in block]:
            baskets = _told_apart(baskets, number(joined_ids(users, self.parsed.user_type))[1])
        cells = sorted_distinct(baskets.astype(np.int64) << 32 | Block.concatenate(held, "items")[0])
        lengths = np.bincount(cells >> 32)
        fits = lengths <= self.max_basket
        items = cells[fits[cells >> 32]].astype(np.uint32)
        task.count("BASKETS", fits.sum())
        task.count("BASKETS_TOO_LARGE", (~fits).sum())
        task.save(f"{BASKETS}{key:06d}", Block(offsets=offsets_of(lengths[fits]), items=items))
        return int(fits.sum())


def _told_apart(baskets: Array, users: Array) -> Array:
    """An id that several users have is a basket for each of them, and one for guests, whose rows come last.

    Otherwise guests' rows join their basket's one user, who signed in on the way.
    """
    count, theirs = int(baskets.max()) + 1, baskets[: len(users)]
    someone, is_shared = np.zeros(count, np.uint32), np.zeros(count, np.bool_)
    someone[theirs] = users
    is_shared[theirs[someone[theirs] != users]] = True
    if not is_shared.any():
        return baskets
    owners = np.zeros(len(baskets), np.int64)
    owners[: len(users)] = (users + 1) * is_shared[theirs]
    return np.unique(baskets.astype(np.int64) << 32 | owners, return_inverse=True)[1]

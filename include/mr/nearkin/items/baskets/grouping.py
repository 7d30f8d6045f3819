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
from nearkin.ingest.events.returns import ledger_of, whole_returns
from nearkin.kernels.chance import hash_ids
from nearkin.kernels.numbering import ABSENT, distinct, number, positions
from nearkin.storage import Location

ALL_ITEMS = "items"
BASKETS = "baskets-"
_COPIES = 8
_REMEDY = "Raise --memory. If baskets are numbered anew for each user, give each an id of its own."


@dataclass(frozen=True)
class AddGuestsItems(Job[None]):
    """Saves the ids of all items: those of the index, and those that only guests have. Notes their number."""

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
    """Groups rows by basket. Each reducer saves a file of baskets, and notes how many it has.

    Basket b holds ``items[offsets[b]:offsets[b + 1]]``: item numbers, ascending. ``owners[b]`` is the position of its
    user among the ids ``users``, or ``ABSENT`` for a guest's.
    """

    parsed: Parsed
    blocks: list[StoredBlock]
    items: Location
    """The file of all items' ids."""
    events: list[int] | None
    """The codes of the events that count as a purchase, or None if all do."""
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
        returned = whole_returns(self.parsed)
        for stored in split:
            task.heartbeat()
            is_bought = self._is_bought(block := stored.read())
            if returned and "users" in block:
                is_bought = is_bought & ~returned.follows(ledger_of(self.parsed, stored, block))
            baskets = block.arrow("baskets").cast(self.parsed.basket_type)
            if not len(rows := np.flatnonzero(to_numpy(baskets.is_valid()) & is_bought)):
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
        """A mask of the rows that count: rated above 0, and of a purchase's event."""
        bought = block["ratings"] > 0 if "ratings" in block else np.ones(len(block.arrow("items")), np.bool_)
        return bought if self.events is None else bought & np.isin(block["events"], self.events)

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        held = self.budget.gather(blocks, _COPIES, "Holding one share of the baskets", _REMEDY)
        held.sort(key=lambda block: "users" not in block)
        baskets = number(pa.concat_arrays([block.arrow("baskets") for block in held]))[1]
        user_ids = pa.nulls(0, self.parsed.user_type)
        users = np.empty(0, np.uint32)
        if columns := [block.arrow("users") for block in held if "users" in block]:
            user_ids, users = number(joined_ids(columns, self.parsed.user_type))
            baskets = _told_apart(baskets, users)
        cells = sorted_distinct(baskets.astype(np.int64) << 32 | Block.concatenate(held, "items")[0])
        lengths = np.bincount(cells >> 32)
        fits = lengths <= self.max_basket
        items = cells[fits[cells >> 32]].astype(np.uint32)
        task.count("BASKETS", fits.sum())
        task.count("BASKETS_TOO_LARGE", (~fits).sum())
        owners = np.full(len(lengths), ABSENT)
        owners[baskets[: len(users)]] = users
        user_ids = user_ids.cast(self.parsed.user_type)
        saved = Block(offsets=offsets_of(lengths[fits]), items=items, owners=owners[fits], users=user_ids)
        task.save(f"{BASKETS}{key:06d}", saved)
        return int(fits.sum())


def _told_apart(baskets: Array, users: Array) -> Array:
    """Each row's basket number, after splitting the baskets whose id several users have.

    ``users`` is shorter than ``baskets``: guests' rows come last. A shared id becomes a basket for each of its users,
    and one for guests. Otherwise guests' rows join their basket's one user, who signed in on the way.
    """
    count = int(baskets.max()) + 1
    theirs = baskets[: len(users)]
    someone = np.zeros(count, np.uint32)
    is_shared = np.zeros(count, np.bool_)
    someone[theirs] = users
    is_shared[theirs[someone[theirs] != users]] = True
    if not is_shared.any():
        return baskets
    owners = np.zeros(len(baskets), np.int64)
    owners[: len(users)] = (users + 1) * is_shared[theirs]
    return np.unique(baskets.astype(np.int64) << 32 | owners, return_inverse=True)[1]

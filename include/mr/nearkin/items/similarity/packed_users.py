"""Packs all user vectors into the side input from which co-occurrence is counted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.arrays import Array, even_cuts
from nearkin.contract.block import Block
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.items.model.item_statistics import POPULARITY
from nearkin.items.similarity.cooccurrence_kernels import STRIPE, STRIPE_WORDS, PackedUsers, pack
from nearkin.kernels.grouping import add_counts
from nearkin.ranking.popular import by_popularity
from nearkin.storage import Location

PACKED = "packed-"
# A stripe costs every user a cache line, and pays once it takes this many entries out of the average list.
_LEAST_ENTRIES_PER_STRIPE = 5
# The cost of one of an item's users and of one kept neighbour, in visits to an entry of a tail.
_USER_COST = 24
_NEIGHBOUR_COST = 12


@dataclass(frozen=True)
class PackedFiles:
    """The files that hold a ``PackedUsers``."""

    bits: Location
    offsets: Location
    tails: Location
    items: Location

    @classmethod
    def at(cls, file: Callable[[str], Location]) -> Self:
        return cls(*(file(PACKED + name) for name in ("bits", "offsets", "tails", "items")))

    @property
    def all(self) -> list[Location]:
        return [self.bits, self.offsets, self.tails, self.items]

    def open(self, task: Task) -> PackedUsers:
        items = Block.from_bytes(task.side_input(self.items))
        offsets = np.frombuffer(task.side_input(self.offsets), np.int64)
        words = (len(items["most_users"]) - 1) * STRIPE_WORDS
        return PackedUsers(
            head_bits=np.frombuffer(task.side_input(self.bits), np.uint64).reshape(len(offsets) - 1, words),
            head_items=items["head_items"],
            tail_offsets=offsets,
            tail_items=np.frombuffer(task.side_input(self.tails), np.uint32),
            most_users=items["most_users"],
            tail_visits=items["tail_visits"],
        )


@dataclass(frozen=True)
class PackUsers(Job[None]):
    """Writes the ``PackedFiles`` and the items' popularity.

    It notes ``cuts``, ranges of items that cost about the same to count, and a bound on the number of neighbours.
    """

    is_bookkeeping = True
    vectors: list[Location]
    user_count: int
    item_count: int
    keep: int
    partitions: int
    most_ratings_per_partition: int

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        user_counts = np.zeros(self.item_count, np.int64)
        for file in self.vectors:
            task.heartbeat()
            add_counts(Block.read(file)["items"], user_counts)
        order = by_popularity(user_counts)
        descending = user_counts[order]
        stripe_entries = np.add.reduceat(descending, np.arange(0, self.item_count, STRIPE))
        stripes = int((stripe_entries >= _LEAST_ENTRIES_PER_STRIPE * self.user_count).sum())
        head_items = order[: stripes * STRIPE]
        tail_visits = self._write_rows(head_items, stripes, task)
        most_users = np.append(descending[::STRIPE], 0)[: stripes + 1]
        task.save(PACKED + "items", Block(head_items=head_items, most_users=most_users, tail_visits=tail_visits))
        task.save(POPULARITY, Block(order=order, recent=user_counts))

        most_kept = np.minimum(tail_visits + len(head_items), self.keep)
        cost = tail_visits + _USER_COST * user_counts + _NEIGHBOUR_COST * most_kept
        by_memory = -(-int(user_counts.sum()) // self.most_ratings_per_partition)
        cuts = {*even_cuts(cost, self.partitions), *even_cuts(user_counts, by_memory)}
        return {"cuts": sorted(cuts), "most_neighbours": int(most_kept.sum())}

    def _write_rows(self, head_items: Array, stripes: int, task: Task) -> Array:
        """Write every user's bits and tail. Returns, for each item, the total length of its users' tails."""
        head_place = np.full(self.item_count, stripes * STRIPE, np.uint32)
        head_place[head_items] = np.arange(len(head_items))
        tail_visits = np.zeros(self.item_count, np.int64)
        with (
            task.create(PACKED + "bits") as bits_file,
            task.create(PACKED + "offsets") as offsets_file,
            task.create(PACKED + "tails") as tails_file,
        ):
            written = 0
            offsets_file.write(np.int64(0).tobytes())
            for vectors in map(Block.read, self.vectors):
                task.heartbeat()
                bits, ends, tails = pack(
                    vectors["offsets"], vectors["items"], head_place, stripes * STRIPE_WORDS, tail_visits
                )
                bits_file.write(bits.reshape(-1).data)
                offsets_file.write((ends + written).data)
                tails_file.write(tails.data)
                written += len(tails)
        return tail_visits

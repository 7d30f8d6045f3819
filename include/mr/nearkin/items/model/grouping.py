"""The shuffle that brings each user's rows together, in partitions that are ranges of user ids."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, offsets_of, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.ingest.events.parsed import Parsed, StoredBlock, is_timed, joined_ids, shares, times_of
from nearkin.kernels.grouping import group_by, merge_runs
from nearkin.kernels.numbering import ABSENT, cut_points, number, positions
from nearkin.storage import Location

# Mappers group this many rows at a time: enough to repay a look-up table of the items, and bounded.
_ROWS_AT_ONCE = 1 << 20
_COPIES = 6


def ratings_of(stored: StoredBlock, block: Block) -> Array:
    """A block's ratings, which are all 1 if the input has none."""
    return block["ratings"] if "ratings" in block else np.ones(stored.rows, np.float32)


@dataclass(frozen=True)
class Grouped:
    """Some users in id order, with their rows in input order. User u's are those from ``offsets[u]`` to the next."""

    users: pa.Array
    offsets: Array
    columns: dict[str, Array]
    """``items`` and, for rows in the window, ``ratings`` and whatever else the input has."""

    def only(self, chosen: Array) -> "Grouped":
        """The users that the mask ``chosen`` marks, with their rows."""
        lengths = np.diff(self.offsets)
        columns = {name: values[np.repeat(chosen, lengths)] for name, values in self.columns.items()}
        return Grouped(self.users.filter(to_arrow(chosen)), offsets_of(lengths[chosen]), columns)

    def where(self, kept: Array) -> "Grouped":
        """Only the rows marked so. Every user stays."""
        columns = {name: values[kept] for name, values in self.columns.items()}
        return Grouped(self.users, offsets_of(kept)[self.offsets], columns)

    def part(self, first: int, last: int) -> Block:
        """The users from ``first`` up to ``last``, as a block of ``users``, their rows' ``lengths`` and the columns."""
        rows = slice(self.offsets[first], self.offsets[last])
        lengths = np.diff(self.offsets[first : last + 1])
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Block(users=self.users[first:last], lengths=lengths.astype(np.uint32), **columns)


@dataclass(frozen=True)
class ByUser(Job[list[StoredBlock]]):
    """Sends each user's rows to the reducer of that user's range. A subclass reduces them, through ``gathered``."""

    is_quick = True
    carried: ClassVar[tuple[str, ...]] = ("ratings", "times", "marks")
    """The columns that travel along with the items."""
    parsed: Parsed
    index: Location
    partitions: int
    mappers: int
    task_bytes: int

    @abstractmethod
    def shrink(self, rows: Grouped, task: Task) -> Grouped:
        """Reduce each user's rows to fewer that mean the same, such as by settling repeats.

        Shrinking some rows, and then those together with later ones, must equal shrinking all at once.
        """

    @property
    def keys(self) -> int:
        return self.partitions

    def splits(self) -> list[list[StoredBlock]]:
        return shares(self.parsed.blocks, self.mappers)

    def side_inputs(self) -> list[Location]:
        return [self.index]

    def map(self, split: list[StoredBlock], task: Task) -> Note:
        index = Block.from_bytes(task.side_input(self.index))
        for before_window in (False, True):
            chosen = [block for block in split if block.before_window == before_window]
            for share in shares(chosen, sum(block.rows for block in chosen) // _ROWS_AT_ONCE + 1):
                rows = self._grouped(share, index.arrow("items"))
                for key, (first, last) in enumerate(pairwise(cut_points(rows.users, index.arrow("boundaries")))):
                    if first < last:
                        task.emit(key, rows.part(first, last))

    def _grouped(self, share: list[StoredBlock], known: pa.Array) -> Grouped:
        """Some blocks' rows by user, with each item as its position in ``known``."""
        blocks = [stored.read() for stored in share]
        users, keys = number(joined_ids([block.arrow("users") for block in blocks], self.parsed.user_type))
        items = positions(joined_ids([block.arrow("items") for block in blocks], self.parsed.item_type), known)
        events = Block.concatenate(blocks, "events")[0] if len(self.parsed.events.names) > 1 else None
        if share[0].before_window:
            if events is not None:
                items = np.where(self.parsed.events.is_evidence[events], np.uint32(ABSENT), items)
            if self.parsed.events.returns:
                offsets, items, marks = group_by(keys, len(users), items, self.parsed.events.marks[events])
                return Grouped(users, offsets, {"items": items, "marks": marks})
            offsets, items, _ = group_by(keys, len(users), items, np.empty(0, np.float32))
            return Grouped(users, offsets, {"items": items})
        given = {"ratings": np.concatenate(list(map(ratings_of, share, blocks)))}
        if is_timed(self.parsed):
            given["times"] = np.concatenate(list(map(times_of, share, blocks)))
        if events is not None:
            given |= {"events": events} if "events" in self.carried else {"marks": self.parsed.events.marks[events]}
        columns = {}
        for name, values in given.items():
            offsets, columns["items"], columns[name] = group_by(keys, len(users), items, values)
        return Grouped(users, offsets, columns)

    def gathered(self, blocks: Iterable[Block], task: Task) -> Iterator[Grouped | None]:
        """A reducer's rows, shrunk: first those in the window and then those before it, or None where there are none.

        They are shrunk as they come, since one user may have most of them.
        """
        held: dict[bool, list[Block]] = {True: [], False: []}
        sizes = dict.fromkeys(held, 0)
        limits = dict.fromkeys(held, self.task_bytes // _COPIES)
        for block in blocks:
            side = "ratings" in block
            if sizes[side] > limits[side]:
                task.heartbeat()
                rows = self.shrink(self._merged(held[side]), task)
                held[side] = [Block.from_bytes(rows.part(0, len(rows.users)).to_bytes())]
                sizes[side] = held[side][0].nbytes
                limits[side] = max(limits[side], 2 * sizes[side])
            held[side].append(block)
            sizes[side] += block.nbytes
        for side in (True, False):
            yield self.shrink(self._merged(held.pop(side)), task) if sizes[side] else None

    def _merged(self, blocks: list[Block]) -> Grouped:
        """The mappers' blocks as one, in which each user appears once."""
        users, keys = number(joined_ids([block.arrow("users") for block in blocks], self.parsed.user_type))
        (lengths,) = Block.concatenate(blocks, "lengths")
        columns = {}
        for name in ("items", *self.carried):
            if name in blocks[0]:
                offsets, columns[name] = merge_runs(keys, lengths, len(users), Block.concatenate(blocks, name)[0])
        return Grouped(users.cast(self.parsed.user_type), offsets, columns)

"""Jobs that split parsed rows into those to learn from, in the same form, and those held out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, sorted_distinct
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.contract.work import Work
from nearkin.ingest.events.parsed import Parsed, StoredBlock, is_timed, shares, times_of
from nearkin.items.settings import RecommendSettings
from nearkin.items.tuning.holdout import LoadedRows, first_held_time, held_by_user, held_last, sorted_by
from nearkin.kernels.chance import hash_ids
from nearkin.storage import Location

_ROWS_A_BLOCK = 1 << 18
_NEVER = 2**63 - 1

Part = tuple[LoadedRows, LoadedRows | None]
"""Rows to learn from and rows held out; or else rows from before the window, and None."""


@dataclass(frozen=True)
class HeldFile:
    file: Location

    def pairs(self) -> Iterator[tuple[pa.Array, pa.Array]]:
        for block in Block.read_all(self.file.view()):
            yield block.arrow("users"), block.arrow("items")


def held_files(work: Work) -> list[HeldFile]:
    return [HeldFile(file) for file in work.files("held-")]


def write_parts(parts: Iterable[Part], piece: str, name: str, task: Task) -> Note:
    """Notes the blocks, as ``Parsed`` lists them."""
    blocks = []
    with task.create(f"{piece}/rows-{name}") as rows_file, task.create(f"held-{name}") as held_file:
        for kept, held in parts:
            task.heartbeat()
            if len(kept.users):
                start = rows_file.tell()
                kept.block.write(rows_file)
                task.count("ROWS_KEPT", len(kept.users) * (held is not None))
                blocks.append((piece, f"rows-{name}", start, rows_file.tell(), len(kept.users), held is None, None))
            if held is not None and len(held.users):
                wanted = held.liked()
                Block(users=wanted.users, items=wanted.items).write(held_file)
                task.count("ROWS_HELD_OUT", len(wanted.users))
                task.count("ROWS_DISLIKED", len(held.users) - len(wanted.users))
    return blocks


def parsed_facts(context: Context[RecommendSettings], piece: str, notes: Iterable[Note]) -> Facts:
    """Those of a stage that stands in for ``read_ratings``."""
    rows = context.work("read_ratings")
    context.commit_piece(piece, {})
    timed = is_timed(Parsed.of(rows))
    # Rows from before the window have no times of their own here, so they need a day to take one from.
    blocks = [(*block[:-1], 0 if timed else None) for note in notes for block in note]
    changes = {"blocks": blocks, "guest_blocks": [], "basket_type": None, "has_times": timed}
    return rows.facts | changes | {"ends_early": True}


@dataclass(frozen=True)
class SplitByTime(Job[None]):
    """One task, which holds a block at a time. It notes None if there is too little on one side of the cut."""

    parsed: Parsed
    piece: str
    fold: int
    """Each further fold holds out the last of the rows that the one before learns from."""
    least_users: int
    given_cuts: list[int] | None = None
    """Where the held-out rows start, and where they end if that is not at the last."""

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        current = [stored for stored in self.parsed.blocks if not stored.before_window]
        cuts = [_NEVER]

        def times_left() -> Iterator[Array]:
            return (times[times < cuts[-1]] for times in (times_of(stored, stored.read()) for stored in current))

        if self.given_cuts:
            cuts += self.given_cuts[::-1]
        for _ in range(0 if self.given_cuts else self.fold + 1):
            if (cut := first_held_time(times_left)) is None:
                return None
            cuts.append(cut)
        if self.least_users and not self._enough_return(self._parts(current, cuts[-1], cuts[-2]), current, cuts[-1]):
            return None
        return write_parts(self._parts(self.parsed.blocks, cuts[-1], cuts[-2]), self.piece, "all", task)

    def _parts(self, blocks: list[StoredBlock], start: int, stop: int) -> Iterator[Part]:
        for rows in (LoadedRows.read(self.parsed, stored) for stored in blocks):
            if (times := rows.times) is None:
                yield rows, None
            else:
                yield rows.where(times < start), rows.where((times >= start) & (times < stop))

    def _enough_return(self, parts: Iterable[Part], blocks: list[StoredBlock], start: int) -> bool:
        later = sorted_distinct(np.concatenate([sorted_distinct(hash_ids(held.users, 0)) for _, held in parts if held]))
        seen = np.zeros(len(later), np.bool_)
        for kept, _ in self._parts(blocks, start, start):
            seen |= np.isin(later, hash_ids(kept.users, 0))
            if seen.sum() >= self.least_users:
                return True
        return False


@dataclass(frozen=True)
class SplitByUser(Job[list[StoredBlock]]):
    parsed: Parsed
    piece: str
    partitions: int
    seed: int
    repeats_apart: bool
    take_last: bool

    @property
    def keys(self) -> int:
        return self.partitions

    def splits(self) -> list[list[StoredBlock]]:
        return shares(self.parsed.blocks, self.partitions)

    def map(self, split: list[StoredBlock], task: Task) -> Note:
        earlier = (LoadedRows.read(self.parsed, stored) for stored in split if stored.before_window)
        for rows in (LoadedRows.read(self.parsed, stored) for stored in split if not stored.before_window):
            keys = (hash_ids(rows.users, 0) % np.uint64(self.partitions)).astype(np.uint32)
            by_key = np.split(sorted_by(keys, np.arange(len(keys))), np.cumsum(np.bincount(keys))[:-1])
            for key, theirs in enumerate(by_key):
                if len(theirs):
                    task.emit(key, rows.take(theirs).block)
        return write_parts(((rows, None) for rows in earlier), self.piece, f"earlier-{task.number:06d}", task)

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        rows = LoadedRows.joined(list(blocks))
        held = held_last(rows) if self.take_last else held_by_user(rows, self.seed, repeats_apart=self.repeats_apart)
        numbers = np.arange(len(held)) // _ROWS_A_BLOCK
        chunks = (numbers == chunk for chunk in range(numbers[-1] + 1))
        return write_parts(
            ((rows.where(one & ~held), rows.where(one & held)) for one in chunks), self.piece, f"{key:06d}", task
        )

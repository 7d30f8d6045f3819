"""Jobs that split parsed rows into those to learn from, in the same form, and those held out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.contract.work import Work
from nearkin.ingest.events.kinds import EventKinds
from nearkin.ingest.events.parsed import Parsed, StoredBlock, is_timed, shares
from nearkin.ingest.events.returns import Latest, Ledger, pair_keys
from nearkin.items.settings import RecommendSettings
from nearkin.items.tuning.holdout import LoadedRows, held_at_random, held_last, sorted_by
from nearkin.items.tuning.time_cuts import NEVER
from nearkin.kernels.chance import hash_ids
from nearkin.storage import Location

_ROWS_A_BLOCK = 1 << 18

Part = tuple[LoadedRows, LoadedRows | None]
"""Rows to learn from and rows held out; or else rows from before the window, and None."""


@dataclass(frozen=True)
class HeldFile:
    """Held-out rows, of which those with a goal's event and a rating above 0 are wanted."""

    file: Location
    events: EventKinds

    def rows(self) -> Iterator[LoadedRows]:
        return (LoadedRows.joined([block]) for block in Block.read_all(self.file.view()))

    def pairs(self) -> Iterator[tuple[pa.Array, pa.Array]]:
        returned = Latest(Ledger.joined(map(_ledger, self._returns()))) if self.events.returns else None
        for rows in self.rows():
            wanted = rows.where(rows.is_goal(self.events)).liked()
            wanted = wanted.where(~returned.follows(_ledger(wanted))) if returned else wanted
            yield wanted.users, wanted.items

    def _returns(self) -> Iterator[LoadedRows]:
        return (rows.where(self.events.is_return[rows.events]) for rows in self.rows())


def _ledger(rows: LoadedRows) -> Ledger:
    return Ledger.of(pair_keys(rows.users, rows.items), rows.times, None)


def held_files(work: Work) -> list[HeldFile]:
    return [HeldFile(file, EventKinds.of(work.facts["events"])) for file in work.files("held-")]


def held_rows(work: Work) -> Parsed:
    """All the rows that a ``hold_out`` took away, whatever their events."""
    day_start = 0 if work.facts["has_times"] else None
    blocks = [
        StoredBlock(work.file(name), start, stop, rows, False, day_start)
        for name, start, stop, rows in work.facts["held_blocks"]
    ]
    return replace(Parsed.of(work), blocks=blocks)


def write_parts(parts: Iterable[Part], events: EventKinds, piece: str, name: str, task: Task) -> Note:
    """Notes where the kept blocks lie, as ``Parsed`` lists them, and where the held ones do."""
    blocks, held_blocks = [], []
    with task.create(f"{piece}/rows-{name}") as rows_file, task.create(f"held-{name}") as held_file:
        for kept, held in parts:
            task.heartbeat()
            if len(kept.users):
                start = rows_file.tell()
                kept.block.write(rows_file)
                task.count("ROWS_KEPT", len(kept.users) * (held is not None))
                blocks.append((piece, f"rows-{name}", start, rows_file.tell(), len(kept.users), held is None, None))
            if held is not None and len(held.users):
                start = held_file.tell()
                held.block.write(held_file)
                held_blocks.append((f"held-{name}", start, held_file.tell(), len(held.users)))
                task.count("ROWS_HELD_OUT", len(held.where(held.is_goal(events)).liked().users))
    return {"blocks": blocks, "held_blocks": held_blocks}


def parsed_facts(context: Context[RecommendSettings], piece: str, notes: Sequence[Note]) -> Facts:
    """Commits the kept rows, and returns the facts with which their stage stands in for ``read_ratings``."""
    rows = context.work("read_ratings")
    context.commit_piece(piece, {})
    timed = is_timed(Parsed.of(rows))
    # Rows from before the window have no times of their own here, so they need a day to take one from.
    blocks = [(*block[:-1], 0 if timed else None) for note in notes for block in note["blocks"]]
    changes: Facts = {
        "blocks": blocks,
        "guest_blocks": [],
        "return_blocks": [],
        "basket_type": None,
        "has_times": timed,
    }
    changes |= {"has_ratings": True, "weighs_late": False, "ends_early": True, "blocks_as_read": len(blocks)}
    held = [block for note in notes for block in note["held_blocks"]]
    return {name: value for name, value in rows.facts.items() if name != "report"} | changes | {"held_blocks": held}


@dataclass(frozen=True)
class SplitByTime(Job[list[StoredBlock]]):
    """Keeps the rows before ``start``, and holds out those from there up to ``stop``."""

    is_quick = True
    parsed: Parsed
    piece: str
    mappers: int
    start: int
    stop: int = NEVER

    def splits(self) -> list[list[StoredBlock]]:
        return shares(self.parsed.blocks, self.mappers)

    def map(self, split: list[StoredBlock], task: Task) -> Note:
        return write_parts(self._parts(split), self.parsed.events, self.piece, f"{task.number:06d}", task)

    def _parts(self, blocks: list[StoredBlock]) -> Iterator[Part]:
        for rows in (LoadedRows.read(self.parsed, stored) for stored in blocks):
            if (times := rows.times) is None:
                yield rows, None
            else:
                yield rows.where(times < self.start), rows.where((times >= self.start) & (times < self.stop))


@dataclass(frozen=True)
class SplitByUser(Job[list[StoredBlock]]):
    """A reducer has all the rows of some users, and holds out each one's last steps, or some items at random."""

    parsed: Parsed
    piece: str
    partitions: int
    seed: int
    repeats_apart: bool
    take_last: bool
    fold: int | None
    """As for ``held_last``."""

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
        parts = ((rows, None) for rows in earlier)
        return write_parts(parts, self.parsed.events, self.piece, f"earlier-{task.number:06d}", task)

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        rows = LoadedRows.joined(list(blocks))
        is_goal = rows.is_goal(self.parsed.events)
        if self.take_last:
            kept, held = held_last(rows, is_goal, self.fold)
        else:
            kept = ~(held := held_at_random(rows, is_goal, self.seed, repeats_apart=self.repeats_apart))
        numbers = np.arange(len(held)) // _ROWS_A_BLOCK
        chunks = (numbers == chunk for chunk in range(numbers[-1] + 1))
        parts = ((rows.where(one & kept), rows.where(one & held)) for one in chunks)
        return write_parts(parts, self.parsed.events, self.piece, f"{key:06d}", task)

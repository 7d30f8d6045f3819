"""Jobs that split parsed rows into those to learn from, in the same form, and those held out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, sorted_distinct
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.contract.work import Work
from nearkin.ingest.events.kinds import EventKinds
from nearkin.ingest.events.parsed import Parsed, StoredBlock, is_timed, shares, times_of
from nearkin.ingest.events.returns import Latest, Ledger, pair_keys
from nearkin.items.settings import RecommendSettings
from nearkin.items.tuning.holdout import LoadedRows, Turnout, first_held_time, held_at_random, held_last, sorted_by
from nearkin.kernels.chance import hash_ids
from nearkin.storage import Location

_ROWS_A_BLOCK = 1 << 18
_NEVER = 2**63 - 1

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
class SplitByTime(Job[None]):
    """One task, which holds a block at a time. It notes no blocks if there is no cut, or none that ``suits``."""

    parsed: Parsed
    piece: str
    fold: int
    """Each further fold holds out the last of the rows that the one before learns from."""
    suits: Callable[[Turnout], bool] | None
    """Judges the last cut, which is the first fold's."""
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
        turnout = None
        for _ in range(0 if self.given_cuts else self.fold + 1):
            if (cut := first_held_time(times_left)) is None:
                return {"turnout": turnout}
            cuts.append(cut)
            if self.suits and not turnout and not self.suits(turnout := self._turnout(current, cut)):
                return {"turnout": turnout}
        parts = self._parts(self.parsed.blocks, cuts[-1], cuts[-2])
        return write_parts(parts, self.parsed.events, self.piece, "all", task) | {"turnout": turnout}

    def _parts(self, blocks: list[StoredBlock], start: int, stop: int) -> Iterator[Part]:
        for rows in (LoadedRows.read(self.parsed, stored) for stored in blocks):
            if (times := rows.times) is None:
                yield rows, None
            else:
                yield rows.where(times < start), rows.where((times >= start) & (times < stop))

    def _turnout(self, blocks: list[StoredBlock], cut: int) -> Turnout:
        def timed_users() -> Iterator[tuple[Array, Array, Array]]:
            for rows in (LoadedRows.read(self.parsed, stored) for stored in blocks):
                assert rows.times is not None
                yield hash_ids(rows.users, 0), rows.times, rows.is_goal(self.parsed.events)

        found = (sorted_distinct(users[is_goal & (times >= cut)]) for users, times, is_goal in timed_users())
        if not len(later := sorted_distinct(np.concatenate(list(found)))):
            return Turnout(0, 0, 0)
        first, last_goal = np.full(len(later), _NEVER), np.full(len(later), -_NEVER)
        steps = []
        for users, times, is_goal in timed_users():
            steps.append(sorted_distinct((users + times.view(np.uint64))[is_goal & (times >= cut)]))
            places = np.searchsorted(later, users).clip(max=len(later) - 1)
            is_later = later[places] == users
            np.minimum.at(first, places[is_later], times[is_later])
            np.maximum.at(last_goal, places[is_later & is_goal], times[is_later & is_goal])
        return Turnout(
            int((first < cut).sum()), int((first < last_goal).sum()), len(sorted_distinct(np.concatenate(steps)))
        )


def turnout_of(context: Context[RecommendSettings], parsed: Parsed) -> Turnout | None:
    """At the usual cut by time, if the rows have one. Nothing is held out."""
    turnout = context.run(SplitByTime(parsed, "", 0, _never)).mapped[0]["turnout"]
    return Turnout(*turnout) if turnout else None


def _never(turnout: Turnout) -> bool:
    return False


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

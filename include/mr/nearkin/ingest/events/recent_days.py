"""Counts the rows of an input's last days, and how many of the newest day's ids the earlier days have."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.contract.block import Block
from nearkin.contract.contents import DAYS_BACK, KnownIds, RecentDays
from nearkin.contract.context import Context
from nearkin.contract.job import Job, Note
from nearkin.contract.settings import JobSettings
from nearkin.contract.task import Task
from nearkin.formats.values import start_of_day
from nearkin.ingest.events.parsed import StoredBlock, joined_ids, shares
from nearkin.storage import Location

_SAMPLE = "day-sample-"
_SAVED_ROWS, _SAMPLED_ROWS = 65_536, 4096
_COLUMNS = ("users", "items")
_ROWS_A_TASK = 2_000_000


@dataclass(frozen=True)
class _OverDays(Job[list[StoredBlock]]):
    is_bookkeeping = True
    blocks: list[StoredBlock]
    types: tuple[pa.DataType, pa.DataType]
    midnights: list[int]
    """The instants at which the days start, oldest first. The last is the run's day."""
    workers: int

    def splits(self) -> list[list[StoredBlock]]:
        return shares(self.blocks, min(self.workers, 1 + sum(block.rows for block in self.blocks) // _ROWS_A_TASK))

    def ages(self, stored: StoredBlock, block: Block) -> Array:
        """For each row, how many days before the run's it is. All that are older than ``DAYS_BACK`` have one more."""
        times = block["times"] if stored.day_start is None else np.array([stored.day_start])
        return np.broadcast_to(len(self.midnights) - np.searchsorted(self.midnights, times, "right"), stored.rows)


@dataclass(frozen=True)
class SampleDay(_OverDays):
    """A task notes its rows by age, and saves the ids of evenly spaced rows of the run's day."""

    def map(self, split: list[StoredBlock], task: Task) -> Note:
        counts, sampled = np.zeros(DAYS_BACK + 2, np.int64), list[Block]()
        for stored in split:
            task.heartbeat()
            block = stored.read()
            ages = self.ages(stored, block)
            counts += np.bincount(ages, minlength=len(counts))
            rows = np.flatnonzero(ages == 0)
            if len(rows):
                rows = to_arrow(rows[:: 1 + len(rows) * len(self.blocks) // _SAVED_ROWS])
                sampled.append(Block(**{name: block.arrow(name).take(rows) for name in _COLUMNS}))
        if sampled:
            task.save(f"{_SAMPLE}{task.number}", _joined(sampled, self.types))
        return counts.tolist()


@dataclass(frozen=True)
class FindEarlier(_OverDays):
    """For each column of the sample and each column of the input, a task notes the age of each id's oldest row."""

    samples: list[Location]

    def side_inputs(self) -> Sequence[Location]:
        return self.samples

    def map(self, split: list[StoredBlock], task: Task) -> Note:
        sample = _joined([Block.from_bytes(task.side_input(file)) for file in self.samples], self.types)
        length = len(sample.arrow("users"))
        rows = to_arrow(np.arange(0, length, 1 + length // _SAMPLED_ROWS))
        wanted = [sample.arrow(name).take(rows).cast(kind) for name, kind in zip(_COLUMNS, self.types, strict=True)]
        oldest = np.zeros((2, 2, len(rows)), np.int64)
        for column, (name, kind) in enumerate(zip(_COLUMNS, self.types, strict=True)):
            comparable = [side for side in range(2) if self.types[side] == kind]
            encoded = pa.concat_arrays([wanted[side] for side in comparable]).dictionary_encode()
            found = np.zeros(len(encoded.dictionary), np.int64)
            for stored in split:
                task.heartbeat()
                block = stored.read()
                places, ages = pc.index_in(block.arrow(name).cast(kind), encoded.dictionary), self.ages(stored, block)
                ages = ages[to_numpy(places.is_valid())]
                np.maximum.at(found, to_numpy(places.drop_null()), np.where(ages > DAYS_BACK, 0, ages))
            oldest[comparable, column] = found[to_numpy(encoded.indices)].reshape(len(comparable), -1)
        users, items = (to_numpy(sample.arrow(name).dictionary_encode().indices).astype(np.int64) for name in _COLUMNS)
        return {
            "oldest": oldest.tolist(),
            "distinct": [len(ids.unique()) for ids in wanted],
            "rows": length,
            "pairs": len(np.unique(users * length + items)),
        }


def _joined(blocks: list[Block], types: tuple[pa.DataType, pa.DataType]) -> Block:
    columns = zip(_COLUMNS, types, strict=True)
    return Block(**{name: joined_ids([block.arrow(name) for block in blocks], kind) for name, kind in columns})


def recent_days(
    context: Context[JobSettings],
    source: str,
    day: date,
    blocks: list[StoredBlock],
    types: tuple[pa.DataType, pa.DataType],
    roles: tuple[str, str],
) -> RecentDays:
    """Every block must have a day, or times. ``types`` and ``roles`` are those of the two columns of ids."""
    days = (date.fromordinal(max(1, day.toordinal() - age)) for age in range(DAYS_BACK, -1, -1))
    midnights = [start_of_day(one, context.settings.timezone) for one in days]
    workers, rows = context.budget.workers, np.zeros(DAYS_BACK + 2, np.int64)
    today = [block for block in blocks if block.day_start in (None, midnights[-1])]
    earlier = [block for block in blocks if block.day_start is None or midnights[0] <= block.day_start < midnights[-1]]
    notes = context.run(SampleDay(today, types, midnights, workers)).mapped
    for note in notes:
        rows += note
    for block in blocks:
        if block.day_start is not None and block.day_start < midnights[-1]:
            rows[len(midnights) - np.searchsorted(midnights, block.day_start, "right")] += block.rows
    ids, pairs = {}, None
    if rows[0] and rows[1:-1].any():
        samples = [context.file(f"{_SAMPLE}{number}") for number, note in enumerate(notes) if note[0]]
        notes = context.run(FindEarlier(earlier, types, midnights, workers, samples)).mapped
        oldest = np.max([note["oldest"] for note in notes], axis=0)
        pairs = notes[0]["pairs"] if notes[0]["rows"] == rows[0] else None
        for side, role in enumerate(roles):
            by_age = np.bincount(oldest[side, side]).tolist()
            ids[role] = KnownIds(notes[0]["distinct"][side], by_age, int(np.count_nonzero(oldest[side, 1 - side])))
    context.discard(_SAMPLE)
    return RecentDays(source, np.trim_zeros(rows, "b")[: DAYS_BACK + 1].tolist(), ids, pairs)

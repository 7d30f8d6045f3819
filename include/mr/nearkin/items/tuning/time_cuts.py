"""Finds where a cut by time holds out the last tenth of the rows, and how many users have rows around it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array, run_starts
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.ingest.events.parsed import Parsed, StoredBlock, shares
from nearkin.items.settings import RecommendSettings
from nearkin.items.tuning.holdout import TIME_SHARE, LoadedRows, Turnout
from nearkin.kernels.chance import hash_ids, mixed

NEVER = 2**63 - 1
_MOST_ROWS = 500_000
"""Of more, a sample of this size decides."""
_MERGED = {"first": np.minimum, "last_goal": np.maximum, "rows": np.add}


class TimeCuts(NamedTuple):
    times: list[int]
    """From which rows are held out, for one fold after another. Each takes the last of what the one before keeps."""
    turnout: Turnout | None
    """At the first cut, if there is one."""


@dataclass(frozen=True)
class FindCuts(Job[list[StoredBlock]]):
    """Mappers sum up a ``share`` of the steps and of the users, drawn by their hashes. One reducer judges by those."""

    is_quick = True
    parsed: Parsed
    mappers: int
    share: float
    count: int

    def splits(self) -> list[list[StoredBlock]]:
        return shares([stored for stored in self.parsed.blocks if not stored.before_window], self.mappers)

    def map(self, split: list[StoredBlock], task: Task) -> Note:
        for rows in (LoadedRows.read(self.parsed, stored) for stored in split):
            assert rows.times is not None
            users, goals = hash_ids(rows.users, 0), np.where(rows.is_goal(self.parsed.events), rows.times, -NEVER)
            for kind, keys in (("steps", mixed(users + rows.times.view(np.uint64))), ("users", users)):
                drawn = np.flatnonzero(keys <= self.share * 2.0**64)
                totals = _by_key(keys[drawn], rows.times[drawn], goals[drawn], np.ones(len(drawn), np.int64))
                task.emit(0, Block(**dict(zip((kind, *_MERGED), totals, strict=True))))

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        held = list(blocks)
        (_, times, goals, rows), (_, firsts, last_goals, _) = (
            _by_key(*Block.concatenate((one for one in held if kind in one), kind, *_MERGED))
            for kind in ("steps", "users")
        )
        order, cuts = np.argsort(times), [NEVER]
        for _ in range(self.count):
            order = order[times[order] < cuts[-1]]
            if (cut := first_held_time(times[order], rows[order])) is None:
                break
            cuts.append(cut)
        if len(cuts) == 1:
            return [], None
        is_later = last_goals >= cuts[1]
        counted = is_later & (firsts < cuts[1]), is_later & (firsts < last_goals), goals >= cuts[1]
        return cuts[1:], [round(int(marks.sum()) / self.share) for marks in counted]


def _by_key(keys: Array, *columns: Array) -> list[Array]:
    """Each distinct key, with its values of the ``_MERGED`` columns."""
    order = np.argsort(keys)
    starts = np.flatnonzero(run_starts(keys[order]))
    merged = (merge.reduceat(column[order], starts) for merge, column in zip(_MERGED.values(), columns, strict=True))
    return [keys[order[starts]], *merged]


def first_held_time(times: Array, rows: Array) -> int | None:
    """The time from which rows are held out, given times in order with their counts of rows. None if all are one.

    Rows of one time stay together.
    """
    if not len(times) or times[0] == times[-1]:
        return None
    kept = rows.sum() - max(1, round(rows.sum() * TIME_SHARE))
    return int(times[max(np.cumsum(rows).searchsorted(kept, "right"), times.searchsorted(times[0], "right"))])


def find_cuts(context: Context[RecommendSettings], parsed: Parsed, count: int = 1) -> TimeCuts:
    """Up to ``count`` of them."""
    rows = sum(stored.rows for stored in parsed.blocks if not stored.before_window)
    job = FindCuts(
        parsed, context.budget.partitions_for(parsed.working_bytes), min(1, _MOST_ROWS / max(rows, 1)), count
    )
    times, turnout = context.run(job).reduced.get(0, ([], None))
    return TimeCuts(times, turnout and Turnout(*turnout))

"""The job that gathers users' histories from parsed rows, in the partitions of the vectors."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, offsets_of
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.job import Note
from nearkin.contract.settings import JobSettings
from nearkin.contract.task import Task
from nearkin.contract.work import Work
from nearkin.ingest.events.kinds import EventKinds
from nearkin.ingest.events.parsed import Parsed, StoredBlock
from nearkin.items.model.grouping import ByUser, Grouped
from nearkin.items.model.histories import EARLIER, Histories
from nearkin.items.model.returned import returns_in
from nearkin.items.model.vectors import INDEX, owned, partition_key, rated, vector_files
from nearkin.kernels.grouping import order_within
from nearkin.storage import Location

MOST_ROWS = 20_000
"""Of one user: the latest."""
HISTORIES = "histories-"


@dataclass(frozen=True)
class MakeHistories(ByUser):
    """Saves a block of histories for each partition. Given ``vectors``, it holds their users, and nobody else."""

    carried = ("ratings", "times", "events")
    vectors: dict[int, Location] | None
    prefix: str

    def shrink(self, rows: Grouped, task: Task) -> Grouped:
        lengths = np.diff(rows.offsets)
        owners = np.repeat(np.arange(len(lengths)), lengths)
        order = order_within(rows.offsets, rows.columns["times"]) if "times" in rows.columns else np.arange(len(owners))
        order = order[rows.offsets[1:][owners] - np.arange(len(owners)) <= MOST_ROWS]
        columns = {name: values[order] for name, values in rows.columns.items()}
        return Grouped(rows.users, offsets_of(np.minimum(lengths, MOST_ROWS)), columns)

    def map(self, split: list[StoredBlock], task: Task) -> Note:
        super().map(split, task)
        # A partition may hold only users from before the window, and must still reach its reducer.
        for key in self.vectors if self.vectors and not task.number else ():
            task.emit(key, Block(nothing=np.empty(0)))

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        users = pa.nulls(0, self.parsed.user_type)
        histories = Histories.empty(0)
        if rows := next(self.gathered((block for block in blocks if "users" in block), task)):
            count = len(rows.columns["items"])
            users = rows.users
            absent: dict[str, Array] = {"times": np.zeros(count, np.int64), "events": np.zeros(count, np.uint16)}
            histories = Histories(rows.offsets, **absent | rows.columns)
        if self.vectors is not None:
            if key not in self.vectors:
                return False
            vectors = Block.read(self.vectors[key])
            users, histories = (
                vectors.arrow("users"),
                _completed(histories.for_users(users, vectors.arrow("users")), vectors, self.parsed.events),
            )
        task.save(f"{self.prefix}{key:06d}", histories.to_block(users))
        task.count("HISTORY_ROWS", len(histories.items))
        return True


def _completed(histories: Histories, vectors: Block, events: EventKinds) -> Histories:
    """Without the rows of users that the model leaves out, and with all that each user has besides."""
    histories = histories.take(np.arange(histories.height), histories.lengths * (rated(vectors).lengths > 0))
    in_window, earlier = owned(vectors)
    cut_off = in_window.where(in_window.spread(histories.lengths == MOST_ROWS))
    histories = returns_in(vectors, events).followed_by(histories)
    return Histories.marking(earlier, EARLIER).followed_by(Histories.marking(cut_off, EARLIER), histories)


def make_histories(
    context: Context[JobSettings], parsed: Parsed, index: Work, vectors: Work | None, prefix: str = HISTORIES
) -> dict[int, Location]:
    """Each partition's file, by its key. Without ``vectors``, an item that the index lacks is ``ABSENT``."""
    parsed = replace(parsed, blocks=[one for one in parsed.blocks if not one.before_window])
    budget = context.budget
    files = {partition_key(file): file for file in vector_files(vectors)} if vectors else None
    partitions = index.facts["user_partitions"]
    mappers = budget.partitions_for(parsed.working_bytes)
    job = MakeHistories(parsed, index.file(INDEX), partitions, mappers, budget.task_bytes, files, prefix)
    return {key: context.file(f"{prefix}{key:06d}") for key, saved in sorted(context.run(job).reduced.items()) if saved}

"""Where a job's tasks run. Containers take seconds to start, which a small job would never win back."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, Self

from nearkin.contract.budget import Budget
from nearkin.contract.job import Job
from nearkin.engines.hadoop.budget import container_megabytes
from nearkin.engines.hadoop.bundle import files_named_by
from nearkin.storage import Location

# One core needs a few seconds for these: for the first if the job is quick, and for the second even if it compares
# every user with every other.
_SMALL_IF_QUICK_BYTES = 256 << 20
_SMALL_BYTES = 256 << 10
_SMALL_FILES = 1000
# A queue keeps only a share of its memory for masters, and each lingers for five seconds after its job.
_SMALL_TASK_BYTES = 192 << 20
# A container runs several splits or keys in turn; a failure loses no more than these.
_MOST_TASKS_A_CONTAINER = 16


@dataclass(frozen=True)
class Containers:
    """How many containers a job's splits, and its keys, are dealt out to."""

    mappers: int
    reducers: int
    at_once: int
    megabytes: int
    in_master: bool = False
    """Hadoop's uber mode: the application master's own container runs the mapper, and then the reducer."""


@dataclass(frozen=True)
class Needs:
    splits: int
    keys: int
    side_input_bytes: int
    is_small: bool

    @classmethod
    def of(cls, job: Job[Any], splits: Sequence[Any]) -> Self:
        """It refuses a job that the nodes couldn't run, even one that will never reach them."""
        side_inputs = set(job.side_inputs())
        files = files_named_by((job, splits, side_inputs))
        return cls(
            len(splits),
            job.keys if job.reduces else 0,
            sum(entry.size for file in side_inputs if (entry := file.stat())),
            _hold_at_most(files, _SMALL_IF_QUICK_BYTES if job.is_quick else _SMALL_BYTES),
        )

    def in_master(self, budget: Budget) -> Containers | None:
        """For a small job, and for one of any size that has no two tasks to run at once."""
        if self.is_small:
            budget = replace(budget, task_bytes=min(budget.task_bytes, _SMALL_TASK_BYTES))
        elif max(self.splits, self.keys) > 1:
            return None
        return replace(self.in_containers(budget), mappers=1, reducers=min(self.keys, 1), in_master=True)

    def in_containers(self, budget: Budget) -> Containers:
        def needed_for(tasks: int) -> int:
            waves = ceil(tasks / _MOST_TASKS_A_CONTAINER / budget.workers)
            return min(tasks, max(waves * budget.workers, budget.partitions or 1))

        megabytes = container_megabytes(budget, self.side_input_bytes)
        return Containers(needed_for(self.splits), needed_for(self.keys), budget.workers, megabytes)


def _hold_at_most(files: Collection[Location], room: int) -> bool:
    """A folder may hold any amount."""
    if len(files) > _SMALL_FILES:
        return False
    for entry in filter(None, (file.stat() for file in files)):
        room -= entry.size
        if room < 0 or entry.is_folder:
            return False
    return True

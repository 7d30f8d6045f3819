"""What runs jobs. An engine knows no stage by name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from nearkin.contract.job import Job, Note
from nearkin.contract.progress import Progress
from nearkin.contract.task import TaskReport
from nearkin.contract.work import Destination


@dataclass(frozen=True)
class JobResult:
    mappers: list[TaskReport]
    """In the order of the splits."""
    reducers: dict[int, TaskReport]
    """By key, ascending."""
    engine_counters: dict[str, int] = field(default_factory=dict)
    """How the job ran, such as bytes shuffled. Unlike the tasks' counters, these differ between engines."""

    @property
    def mapped(self) -> list[Note]:
        return [report.note for report in self.mappers]

    @property
    def reduced(self) -> dict[int, Note]:
        return {key: report.note for key, report in self.reducers.items()}

    @property
    def reports(self) -> list[TaskReport]:
        return [*self.mappers, *self.reducers.values()]


class Engine(ABC):
    @abstractmethod
    def run(self, job: Job[Any], destination: Destination, progress: Progress) -> JobResult:
        """Run every task, or raise the first failure once no task is running. Several threads may call this at once.

        A task's ``InputError`` arrives as an ``InputError``. The job has at least one split.
        """

    @abstractmethod
    def cancel(self) -> None:
        """From any thread or a signal handler: stop running jobs and refuse new ones, with ``CancelledError``."""

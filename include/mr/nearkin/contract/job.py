"""One MapReduce job: how a stage says what to compute."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

from nearkin.contract.block import Block
from nearkin.contract.task import Task
from nearkin.storage import Location

Split = TypeVar("Split")

Note = Any
"""A little JSON that a task hands back to its stage's driver. Never bulk data."""


class Job(ABC, Generic[Split]):
    """Subclass this as a frozen dataclass. A job and its splits are pickled to wherever the tasks run.

    Every method must be deterministic, because an engine may run a task twice and keep either attempt.
    A job that doesn't override ``reduce`` is map-only, and one with a single split is a single task.
    """

    @abstractmethod
    def splits(self) -> Sequence[Split]:
        """A small description for each mapper, from which it reads its own data."""

    def side_inputs(self) -> Sequence[Location]:
        """The files that tasks open with ``Task.side_input``."""
        return ()

    @abstractmethod
    def map(self, split: Split, task: Task) -> Note: ...

    def combine(self, key: int, blocks: Iterable[Block]) -> Iterable[Block]:
        """Shrink consecutive blocks of one mapper and key. It may run any number of times, or never."""
        return blocks

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        """Called once for each key that has blocks. They come by split, then in the order emitted, and only once."""
        raise NotImplementedError

    @property
    def keys(self) -> int:
        """Mappers emit keys from 0 up to this."""
        return 1

    @property
    def is_quick(self) -> bool:
        """Whether it gets through tens of MiB of the files that it names in a second, so that they tell its time."""
        return self.is_bookkeeping

    @property
    def is_bookkeeping(self) -> bool:
        """Whether it only parses, numbers or repacks. While its files are small, a cluster leaves it to the driver."""
        return False

    @property
    def packages(self) -> Sequence[str]:
        """The packages besides Nearkin that its tasks import, and that a cluster's nodes must therefore be sent."""
        return ()

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def combines(self) -> bool:
        return type(self).combine is not Job.combine

    @property
    def reduces(self) -> bool:
        return type(self).reduce is not Job.reduce

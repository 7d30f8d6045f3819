"""What a mapper or a reducer can do."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO, cast

from nearkin.contract.block import Block
from nearkin.contract.checksums import ChecksumWriter
from nearkin.contract.work import Destination
from nearkin.storage import Location

_SLOW_TO_SYNC_BYTES = 1 << 20


@dataclass(frozen=True)
class TaskReport:
    """All that outlives a task besides its files. It is plain JSON, and only one attempt's report counts."""

    note: Any
    counters: dict[str, int]
    parts: dict[str, int]
    """The size of each file written, by its name in the destination."""
    checksums: dict[str, str] = field(default_factory=dict)


class Task(ABC):
    """One call of ``Job.map`` or ``Job.reduce``. An engine supplies the shuffle and the side inputs."""

    def __init__(self, number: int, destination: Destination) -> None:
        self.number = number
        """The split's position, or the reducer's key."""
        self._destination = destination
        self._counters: Counter[str] = Counter()
        self._parts: dict[str, int] = {}
        self._checksums: dict[str, str] = {}

    @property
    def threads(self) -> int:
        """How many threads the task may keep busy. It gets more than one only while no other of its job is left."""
        return 1

    @abstractmethod
    def emit(self, key: int, block: Block) -> None:
        """Send a block to the reducer of ``key``. Its arrays must not change afterwards."""

    @abstractmethod
    def side_input(self, file: Location) -> memoryview:
        """One of the job's side inputs, memory-mapped from this machine's disk."""

    @abstractmethod
    def heartbeat(self) -> None:
        """Call between steps of long work: it shows the task to be alive, and raises if the run was stopped."""

    def advance(self, done: float) -> None:
        """A heartbeat that also says what share of a long task is done."""
        self.heartbeat()

    def count(self, counter: str, amount: int = 1) -> None:
        self._counters[counter] += int(amount)

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """Write a file of the stage's work, from start to end. No other task may use the name."""
        with self._destination.writing(name) as file:
            writer = ChecksumWriter(file)
            yield cast(BinaryIO, writer)
            size = file.tell()
        self._parts[name], self._checksums[name] = size, writer.checksum
        # Publishing syncs the tables, and no task runs beside it.
        if name.endswith(".parquet") and size >= _SLOW_TO_SYNC_BYTES:
            (self._destination.folder / name).start_sync()

    def create_part(self, table: str, number: int = 0) -> AbstractContextManager[BinaryIO]:
        """Write this task's part of a result table. Parts sort by task, then by ``number``."""
        # With the fingerprint in the name, a reader that straddles a publish fails instead of mixing results.
        return self.create(f"{table}/part-{self.number:06d}-{number:04d}-{self._destination.fingerprint[:8]}.parquet")

    def save(self, name: str, block: Block) -> None:
        with self.create(name) as file:
            block.write(file)

    def report(self, note: Any) -> TaskReport:
        # Through JSON on every engine, so that no stage comes to rely on a type that a cluster would lose.
        return TaskReport(json.loads(json.dumps(note)), dict(self._counters), dict(self._parts), dict(self._checksums))

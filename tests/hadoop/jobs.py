"""Jobs for the engine's tests. This module is shipped to the nodes, so it imports nothing from the tests."""

import hashlib
import os
import signal
import time
from dataclasses import dataclass

import numpy as np

from nearkin.contract.block import Block
from nearkin.contract.job import Job
from nearkin.errors import InputError
from nearkin.storage import Location

# Some keys get nothing, and as text these would sort wrongly.
KEYS = (0, 2, 9, 10, 16, 17, 31)


@dataclass(frozen=True)
class Digests(Job):
    """Each reducer's file and note depend on every byte that it gets, and on their order."""

    salt: Location
    large_bytes: int = 0

    keys = 32

    def splits(self):
        return list("abcde")

    def side_inputs(self):
        return [self.salt]

    def map(self, split, task):
        salt = np.frombuffer(task.side_input(self.salt), np.uint8)
        for turn in range(20):
            for key in KEYS:
                task.emit(key, Block(values=np.array([ord(split), turn, key]) + salt.sum(dtype=np.int64)))
                task.count("BLOCKS")
            if turn == 10:
                self.midway(f"map-{split}", task)
        if split == "c":
            task.emit(2, Block(values=np.arange(self.large_bytes // 8)))
        task.save(f"mapped/{split}", Block(values=salt))
        return split

    def reduce(self, key, blocks, task):
        digest = hashlib.sha256()
        for block in blocks:
            digest.update(block["values"].tobytes())
            task.count("VALUES", len(block["values"]))
        with task.create_part("digests") as file:
            file.write(digest.digest())
        self.midway(f"reduce-{key}", task)
        return digest.hexdigest()

    def midway(self, where, task):
        pass


@dataclass(frozen=True)
class Bookkeeping(Digests):
    is_bookkeeping = True


@dataclass(frozen=True)
class Unlucky(Digests):
    """The master that runs it dies. Then a container dies, a Python dies, and a task is so slow that it gets a twin."""

    marks: Location | None = None

    def midway(self, where, task):
        if os.environ["CONTAINER_ID"].endswith("_000001"):
            os.killpg(0, signal.SIGKILL)
        if where not in ("map-a", "map-b", "reduce-9"):
            return
        mark, again = self.marks / where, self.marks / f"{where}-again"
        # Twins may arrive together and both find no mark. If both then waited, the job would never end.
        is_first = task._context.attempt.endswith("_0") if where == "map-b" else not mark.exists()
        (mark if is_first else again).write_bytes(b"")
        if is_first and where == "map-a":
            os.killpg(0, signal.SIGKILL)
        if is_first and where == "reduce-9":
            os.kill(os.getpid(), signal.SIGKILL)
        give_up = time.monotonic() + 300
        while not again.exists() and time.monotonic() < give_up:
            task.heartbeat()
            time.sleep(0.1)


@dataclass(frozen=True)
class Silent(Job):
    """Gives no heartbeat, while it works or while it is stuck."""

    works: bool

    def splits(self):
        return [0]

    def map(self, split, task):
        end = time.monotonic() + 8
        while (left := end - time.monotonic()) > 0:
            time.sleep(0.01 if self.works else left)


@dataclass(frozen=True)
class Waiting(Job):
    """Says that it has started, and never ends."""

    started: Location

    def splits(self):
        return [0]

    def map(self, split, task):
        self.started.write_bytes(b"")
        time.sleep(600)


@dataclass(frozen=True)
class Faulty(Job):
    """Writes a file in each task, then fails at the named place."""

    place: str | None
    error: type = ZeroDivisionError

    def splits(self):
        return [0]

    def map(self, split, task):
        task.save("mapped", Block(values=np.arange(3)))
        for _ in range(2):
            task.emit(0, Block(values=np.arange(3)))
        self._pass("map")
        if self.place == "import":
            import nowhere_to_be_found  # noqa: F401
        with task.create("closed") as file:
            if self.place == "closing a file":
                file.write(b"held in the buffer")
                os.close(file._file.fileno())
        return object() if self.place == "commit" else None

    def combine(self, key, blocks):
        self._pass("combine")
        return blocks

    def reduce(self, key, blocks, task):
        task.save("reduced", next(iter(blocks)))
        self._pass("reduce")

    def _pass(self, place):
        if place == self.place:
            raise self.error("ratings.csv, line 7: «é» is no rating." if self.error is InputError else f"in {place}")

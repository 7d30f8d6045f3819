"""Runs a job's tasks on a pool of threads. Kernels and Arrow release the GIL, so the threads run at once."""

import mmap
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from threading import Event, Lock
from typing import Any

from nearkin.contract.block import Block
from nearkin.contract.budget import Budget
from nearkin.contract.engine import Engine, JobResult
from nearkin.contract.job import Job
from nearkin.contract.progress import Progress
from nearkin.contract.task import Task, TaskReport
from nearkin.contract.work import Destination
from nearkin.engines.local.budget import shuffle_bytes
from nearkin.engines.local.shuffle import Allowance, Shuffle
from nearkin.engines.outbox import Outbox
from nearkin.errors import CancelledError
from nearkin.storage import Location
from nearkin.storage.local import LocalLocation


@dataclass
class _Phase:
    """A job's mappers, or its reducers."""

    tasks: int
    workers: int
    advance: Callable[[float], None]
    finished: int = 0


class LocalEngine(Engine):
    def __init__(self, budget: Budget) -> None:
        # Stages that run side by side share the pool, and so the budget.
        self._pool = ThreadPoolExecutor(budget.workers, "nearkin-task")
        self._workers = budget.workers
        self._allowance = Allowance(shuffle_bytes(budget))
        self._cancelled = Event()

    def cancel(self) -> None:
        self._cancelled.set()

    def run(self, job: Job[Any], destination: Destination, progress: Progress) -> JobResult:
        with closing(Shuffle(self._allowance, _spill_folder(destination.folder))) as shuffle:
            running = _RunningJob(job, destination, shuffle, self._cancelled)
            mappers = self._run_all(
                [partial(running.map, number, split) for number, split in enumerate(job.splits())],
                lambda done: progress.advance(job.name, done, 0.0 if job.reduces else None),
            )
            keys = shuffle.filled_keys()
            reducers = self._run_all(
                [partial(running.reduce, key) for key in keys], partial(progress.advance, job.name, 1.0)
            )
        running.release_side_inputs()
        counters = {"SHUFFLE_BYTES": shuffle.shuffled_bytes, "SPILLED_BYTES": shuffle.spilled_bytes}
        return JobResult(mappers, dict(zip(keys, reducers, strict=True)), counters)

    def _run_all(
        self, tasks: list[Callable[[_Phase], TaskReport]], advance: Callable[[float], None]
    ) -> list[TaskReport]:
        """A job keeps no more tasks in the pool than can run, so another stage's never wait behind all of its own."""
        futures: list[Future[TaskReport]] = []
        running: set[Future[TaskReport]] = set()
        phase = _Phase(len(tasks), self._workers, advance)
        try:
            while running or len(futures) < len(tasks):
                for task in tasks[len(futures) : len(futures) + self._workers - len(running)]:
                    futures.append(self._pool.submit(task, phase))
                    running.add(futures[-1])
                done, running = wait(running, return_when=FIRST_COMPLETED)
                if any(future.exception() for future in done):
                    break
                phase.finished = len(futures) - len(running)
                advance(phase.finished / len(tasks))
        except BaseException:
            self.cancel()
            raise
        finally:
            wait([future for future in reversed(futures) if not future.cancel()])
        # Tasks start in order, so this raises the earliest split's failure whichever thread was quicker.
        return [future.result() for future in futures]


def _spill_folder(folder: Location) -> str | None:
    """Beside the work where that is local: the system's temporary folder is often small, or is memory itself."""
    if isinstance(folder, LocalLocation):
        return str(next(path for path in folder.path.parents if path.exists()))
    return None


class _RunningJob:
    def __init__(self, job: Job[Any], destination: Destination, shuffle: Shuffle, cancelled: Event) -> None:
        self.job = job
        self.destination = destination
        self.shuffle = shuffle
        self.cancelled = cancelled
        self._declared = set(job.side_inputs())
        self._side_inputs: dict[Location, memoryview] = {}
        self._lock = Lock()

    def map(self, number: int, split: Any, phase: _Phase) -> TaskReport:
        task = _LocalTask(number, self, phase, may_emit=self.job.reduces)
        task.heartbeat()
        note = self.job.map(split, task)
        task.outbox.flush()
        return task.report(note)

    def reduce(self, key: int, phase: _Phase) -> TaskReport:
        task = _LocalTask(key, self, phase, may_emit=False)
        task.heartbeat()
        return task.report(self.job.reduce(key, self.shuffle.take(key), task))

    def side_input(self, file: Location) -> memoryview:
        if file not in self._declared:
            raise LookupError(f"{self.job.name} doesn't declare {file} as a side input")
        with self._lock:
            if file not in self._side_inputs:
                self._side_inputs[file] = _mapped(file)
            return self._side_inputs[file]

    def release_side_inputs(self) -> None:
        """Garbage in a cycle can keep a mapping alive, and its pages would count as resident beside the next job's."""
        for view in self._side_inputs.values():
            if isinstance(view.obj, mmap.mmap):
                view.obj.madvise(mmap.MADV_DONTNEED)


def _mapped(file: Location) -> memoryview:
    if isinstance(file, LocalLocation):
        return file.view()
    with file.open() as source, NamedTemporaryFile() as copy:
        shutil.copyfileobj(source, copy, 4 << 20)
        copy.flush()
        return LocalLocation(Path(copy.name)).view()


class _LocalTask(Task):
    def __init__(self, number: int, running: _RunningJob, phase: _Phase, *, may_emit: bool) -> None:
        super().__init__(number, running.destination)
        self._running = running
        self._phase = phase
        self.outbox = Outbox(running.job, self._shuffle, may_emit=may_emit)

    @property
    def threads(self) -> int:
        return self._phase.workers if self._phase.tasks - self._phase.finished == 1 else 1

    def emit(self, key: int, block: Block) -> None:
        self.outbox.put(key, block)

    def side_input(self, file: Location) -> memoryview:
        return self._running.side_input(file)

    def heartbeat(self) -> None:
        if self._running.cancelled.is_set():
            raise CancelledError("The run was stopped.")

    def advance(self, done: float) -> None:
        super().advance(done)
        if self._phase.tasks == 1:
            self._phase.advance(done)

    def _shuffle(self, key: int, blocks: Iterable[Block]) -> None:
        self.heartbeat()
        for block in blocks:
            self._running.shuffle.put(key, self.number, block)

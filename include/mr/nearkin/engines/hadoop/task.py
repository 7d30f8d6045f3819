"""The Pydoop program: one attempt at a mapper or a reducer, started by launcher.sh in its container's folder."""

import gc
import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path
from threading import Event, RLock, Thread, main_thread
from typing import Any, cast

from pydoop import sercore
from pydoop.mapreduce import api, connections, pipes

from nearkin.contract.block import Block
from nearkin.contract.task import Task, TaskReport
from nearkin.contract.work import Destination
from nearkin.engines.hadoop import shuffle
from nearkin.engines.hadoop.bundle import ORDER, Order, side_input_name
from nearkin.engines.hadoop.scratch import Exit, Outcome, task_name
from nearkin.engines.outbox import Outbox
from nearkin.errors import InputError
from nearkin.kernels.compile import compiled
from nearkin.storage import Location
from nearkin.storage.local import LocalLocation

_LAUNCHER_SOCKET = 3
_ALIVE_SECONDS = 20


class _Context(pipes.TaskContext):  # type: ignore[misc]
    """Tells Java that the attempt is done only after it has committed."""

    def __init__(self, order: Order) -> None:
        factory = pipes.Factory(_Mapper, _Reducer, partitioner_class=_Partitioner, record_reader_class=_Splits)
        # Pickled keys would neither sort nor group as numbers do.
        super().__init__(factory, private_encoding=False, auto_serialize=False)
        self.order = order
        self.reports: dict[int, TaskReport] = {}
        self._input_ended = Event()
        self._uplink_lock = RLock()

    @property
    def attempt(self) -> str:
        return str(self.job_conf["mapreduce.task.attempt.id"])

    def emit(self, key: bytes, value: bytes) -> None:
        with self._uplink_lock:
            super().emit(key, value)

    def progress(self) -> None:
        with self._uplink_lock:
            super().progress()

    def keep_alive(self) -> None:
        """Hadoop kills a task that is silent for ten minutes. One kernel may run longer, but a stuck task must die."""
        clock = time.pthread_getcpuclockid(cast(int, main_thread().ident))
        worked = time.clock_gettime_ns(clock)
        while not self._input_ended.wait(_ALIVE_SECONDS):
            before, worked = worked, time.clock_gettime_ns(clock)
            if worked > before:
                self.progress()

    def close(self) -> None:
        """Pydoop calls this where it swallows exceptions and reports success, so the real work is in ``finish``."""
        self._input_ended.set()

    def finish(self, counters: dict[str, int]) -> None:
        if not self._input_ended.is_set():
            raise RuntimeError("Pydoop stopped before the end of the task's input")
        task = task_name(self.task_type, self.get_task_partition())
        self.order.scratch.commit(self.attempt, task, Outcome(self.reports, counters))
        with self._uplink_lock:
            super().close()

    def perform(self, number: int, work: Callable[[Task], Any]) -> None:
        task = _HadoopTask(number, self)
        try:
            note = work(task)
            task.outbox.flush()
        except StopIteration as error:  # Pydoop would take it for the end of the input
            raise RuntimeError("the task raised StopIteration") from error
        self.reports[number] = task.report(note)


class _HadoopTask(Task):
    def __init__(self, number: int, context: _Context) -> None:
        order = context.order
        folder = order.scratch.attempt_files(context.attempt)
        super().__init__(number, Destination(folder, order.fingerprint, order.plan))
        self._context = context
        self._sequence = count()
        self._side_inputs = {file: position for position, file in enumerate(order.job.side_inputs())}
        self.outbox = Outbox(order.job, self._shuffle, may_emit=order.job.reduces and context.task_type == "m")

    def emit(self, key: int, block: Block) -> None:
        self.outbox.put(key, block)

    def side_input(self, file: Location) -> memoryview:
        if file not in self._side_inputs:
            raise LookupError(f"{self._context.order.job.name} doesn't declare {file} as a side input")
        return LocalLocation.of(side_input_name(self._side_inputs[file])).view()

    def heartbeat(self) -> None:
        self._context.progress()

    def _shuffle(self, key: int, blocks: Iterable[Block]) -> None:
        for block in blocks:
            for value in shuffle.to_values(block):
                self._context.emit(shuffle.record_key(key, self.number, next(self._sequence)), value)


class _Splits(api.RecordReader):  # type: ignore[misc]
    """The splits that this container runs, each with its number."""

    def __init__(self, context: _Context) -> None:
        super().__init__(context)
        self._splits: list[tuple[int, Any]] = pickle.loads(context.input_split.payload)
        self._waiting: Iterator[tuple[int, Any]] = iter(self._splits)

    def next(self) -> tuple[int, Any]:
        return next(self._waiting)

    def get_progress(self) -> float:
        return len(self.context.reports) / len(self._splits)


class _Mapper(api.Mapper):  # type: ignore[misc]
    def map(self, context: _Context) -> None:
        context.perform(context.key, lambda task: context.order.job.map(context.value, task))


class _Partitioner(api.Partitioner):  # type: ignore[misc]
    def partition(self, key: bytes, reducers: int) -> int:
        return shuffle.key_of(key) % reducers


class _Reducer(api.Reducer):  # type: ignore[misc]
    def reduce(self, context: _Context) -> None:
        key = shuffle.key_of(context.key)
        context.perform(key, lambda task: context.order.job.reduce(key, shuffle.to_blocks(context.values), task))


def _connect(context: _Context) -> Any:
    if "mapreduce.pipes.commandfile" in os.environ:
        return connections.get_connection(context)
    os.environ["hadoop.pipes.shared.secret.location"] = os.environ["NEARKIN_SECRET_FILE"]  # noqa: SIM112
    streams = sercore.FileInStream(_LAUNCHER_SOCKET), sercore.FileOutStream(_LAUNCHER_SOCKET)
    return connections.Connection(context, *streams)


def _attempt() -> None:
    context = _Context(pickle.loads(Path(ORDER).read_bytes()))
    started = time.process_time()
    with _connect(context) as connection:
        Thread(target=context.keep_alive, daemon=True).start()
        for _ in connection.downlink:
            pass
        context.finish(
            {
                "KERNELS_COMPILED": len(compiled),
                "PYTHON_CPU_MS": round((time.process_time() - started) * 1000),
            }
        )


def main() -> int:
    gc.set_threshold(500_000)  # imports make many lasting objects, which the default walks again and again
    try:
        _attempt()
    except InputError as error:
        Path("bad-input").write_text(str(error), errors="backslashreplace")
        return Exit.BAD_INPUT
    except Exception as error:
        traceback.print_exc()
        java_gave_up = error.args == ("received ABORT command",)
        return Exit.MAY_PASS if java_gave_up or isinstance(error, OSError | MemoryError) else Exit.BUG
    return 0


if __name__ == "__main__":
    status = main()
    sys.stdout.flush()
    os._exit(status)  # Java waits for this process, and taking its modules apart takes a while

import time
from dataclasses import dataclass
from threading import Barrier

import numpy as np
import pyarrow as pa
import pytest

from nearkin.contract.block import Block
from nearkin.contract.budget import Budget
from nearkin.contract.job import Job
from nearkin.contract.progress import Progress
from nearkin.contract.work import Destination
from nearkin.engines.local.engine import LocalEngine
from nearkin.errors import CancelledError, InputError
from nearkin.storage import locate


@dataclass(frozen=True)
class Relay(Job):
    failing: tuple = ()
    keys = 3

    def splits(self):
        return list(range(20))

    def map(self, split, task):
        if split in self.failing:
            raise InputError(f"split {split}")
        for step in range(2):
            task.emit(split % 2, Block(values=np.full(100, 10 * split + step)))
        task.count("SPLITS")

    def reduce(self, key, blocks, task):
        return [int(block["values"][0]) for block in blocks]


class Summed(Relay):
    def combine(self, key, blocks):
        return [Block(values=sum(block["values"] for block in blocks))]


def run(job, folder, task_bytes=1 << 20, engine=None):
    engine = engine or LocalEngine(Budget(3, task_bytes, task_bytes))
    return engine.run(job, Destination(locate(str(folder / "draft")), "f" * 24), Progress())


@pytest.mark.parametrize("task_bytes", [1 << 20, 5000])
def test_blocks_arrive_by_split_whether_or_not_they_spill(tmp_path, task_bytes):
    result = run(Relay(), tmp_path, task_bytes)
    assert result.reduced == {
        key: [10 * split + step for split in range(key, 20, 2) for step in (0, 1)] for key in (0, 1)
    }
    assert (result.engine_counters["SPILLED_BYTES"] > 0) == (task_bytes == 5000)
    assert sum(report.counters["SPLITS"] for report in result.mappers) == 20
    assert list(tmp_path.iterdir()) == []


def test_the_combiner_sees_one_mappers_blocks(tmp_path):
    assert run(Summed(), tmp_path).reduced[0] == [20 * split + 1 for split in range(0, 20, 2)]


def test_the_earliest_failure_is_the_one_reported(tmp_path):
    with pytest.raises(InputError, match="split 7"):
        run(Relay(failing=(7, 8, 9)), tmp_path)


def test_a_lone_task_has_all_the_threads_and_shows_its_progress(tmp_path):
    class Long(Job):
        def splits(self):
            return [None]

        def map(self, split, task):
            task.advance(0.25)
            return task.threads

    class Heard(Progress, list):
        def advance(self, job, mapped, reduced):
            self.append(mapped)

    heard, engine = Heard(), LocalEngine(Budget(3, 1 << 20, 1 << 20))
    assert engine.run(Long(), Destination(locate(str(tmp_path / "draft")), "f" * 24), heard).mapped == [3]
    assert heard == [0.25, 1.0]


def test_the_last_task_of_a_job_gets_the_threads_that_the_others_leave(tmp_path):
    both_started = Barrier(2, timeout=60)

    class Uneven(Job):
        def splits(self):
            return [False, True]

        def map(self, is_long, task):
            at_first, deadline = task.threads, time.monotonic() + 60
            both_started.wait()
            while is_long and task.threads == 1 and time.monotonic() < deadline:
                time.sleep(0.001)
            return [at_first, task.threads]

    engine, draft = LocalEngine(Budget(3, 1 << 20, 1 << 20)), Destination(locate(str(tmp_path / "draft")), "f" * 24)
    assert engine.run(Uneven(), draft, Progress()).mapped == [[1, 1], [1, 3]]


def test_a_cancelled_engine_runs_nothing(tmp_path):
    engine = LocalEngine(Budget(1, 1 << 20, 1 << 20))
    engine.cancel()
    with pytest.raises(CancelledError):
        run(Relay(), tmp_path, engine=engine)


def test_blocks_of_different_shapes_follow_each_other():
    ids = pa.array(["a", "é", "ccc"])[1:]
    data = Block(ids=ids, numbers=np.arange(9)[::2], absent=None).to_bytes() + Block(empty=np.zeros(0)).to_bytes()
    first, second = Block.read_all(data)
    assert (first.arrow("ids"), first["numbers"].tolist(), "absent" in first) == (ids, [0, 2, 4, 6, 8], False)
    assert second["empty"].dtype == np.float64
